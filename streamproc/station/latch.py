"""Hysteresis over frames."""

from collections.abc import Callable

from msgspec import Struct

from streamproc.domain.arrays import Mask

_YES = b"\x01"

Turn = tuple[int, Callable[[], None]]  # a frame's time, and what to write down for it


class Latch(Struct, array_like=True):
    """Turns on after so many raising frames in a row, and off after so many clearing ones."""

    active: bool = False
    streak: int = 0

    def follow(self, raising: Mask, clearing: Mask, on_after: int, off_after: int) -> list[tuple[int, bool]]:
        """Where in these frames it turns, and which way."""
        turns: list[tuple[int, bool]] = []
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


def follow_named(
    latches: dict[str, Latch], name: str, raising: Mask, clearing: Mask, frames: tuple[int, int]
) -> list[tuple[int, bool]]:
    """`latches` holds only those that are on or about to be, so an empty one means that all is calm."""
    latch = latches.pop(name, None) or Latch()
    turns = latch.follow(raising, clearing, *frames)
    if latch.active or latch.streak:
        latches[name] = latch
    return turns
