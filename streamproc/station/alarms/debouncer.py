"""Debouncing: a condition counts only once it has held for some frames in a row."""

from collections.abc import Callable
from typing import NamedTuple

from msgspec import Struct


class Delays(NamedTuple):
    """Frames in a row that it takes to switch a debouncer on, and off."""

    on: int
    off: int


class Transition(NamedTuple):
    """A debouncer has switched at the frame of this time. `write` records it."""

    time: int
    write: Callable[[], None]


class Debouncer(Struct, array_like=True, gc=False):
    active: bool = False
    streak: int = 0  # frames in a row that disagreed with `active`

    def follow(self, opposed: bool, frames: int, delays: Delays) -> int | None:
        """Take a run of frames that all disagree with `active`, or all agree. Gives the one that switches it."""
        if not opposed:
            self.streak = 0
            return None
        needed = (delays.off if self.active else delays.on) - self.streak
        if frames < needed:
            self.streak += frames
            return None
        self.active, self.streak = not self.active, 0
        return needed - 1
