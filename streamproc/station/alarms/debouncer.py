"""Hysteresis over frames."""

from collections.abc import Callable
from typing import NamedTuple

from msgspec import Struct


class Patience(NamedTuple):
    """Frames in a row that it takes to turn a latch."""

    on: int
    off: int


class Turn(NamedTuple):
    """A latch has turned at a frame, and there is something to write down for it."""

    time: int
    write: Callable[[], None]


class Debouncer(Struct, array_like=True, gc=False):
    active: bool = False
    streak: int = 0  # frames in a row that have pulled it the other way

    def follow(self, pulled: bool, frames: int, patience: Patience) -> int | None:
        """Take a run of frames that all pull it the other way, or all do not. Gives the one that turns it."""
        if not pulled:
            self.streak = 0
            return None
        needed = (patience.off if self.active else patience.on) - self.streak
        if frames < needed:
            self.streak += frames
            return None
        self.active, self.streak = not self.active, 0
        return needed - 1
