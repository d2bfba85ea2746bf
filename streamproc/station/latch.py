"""Hysteresis over frames."""

from msgspec import Struct

from streamproc.domain.arrays import Mask

_YES = b"\x01"


class Latch(Struct, array_like=True):
    """Turns on after so many raising frames in a row, and off after so many clearing ones."""

    active: bool = False
    streak: int = 0

    @property
    def at_rest(self) -> bool:
        return not (self.active or self.streak)

    def follow(self, raising: Mask, clearing: Mask, on_after: int, off_after: int) -> list[tuple[int, bool]]:
        """Where in these frames it turns, and which way."""
        turns = []
        done = 0
        while True:
            contrary, needed = (clearing, off_after) if self.active else (raising, on_after)
            ahead = _YES * self.streak + contrary[done:].tobytes()
            found = ahead.find(_YES * needed)
            if found < 0:
                self.streak = len(ahead) - len(ahead.rstrip(_YES))
                return turns
            done += found + needed - self.streak
            self.active, self.streak = not self.active, 0
            turns.append((done - 1, self.active))
