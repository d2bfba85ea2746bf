"""What technicians do at a station."""

from dataclasses import dataclass
from enum import StrEnum


class EventKind(StrEnum):
    CLEANING = "cleaning"
    MAINTENANCE_START = "maintenance_start"
    MAINTENANCE_END = "maintenance_end"
    PROBE_SWAP = "probe_swap"
    NOTE = "note"


@dataclass(frozen=True, slots=True)
class Event:
    time: int
    kind: EventKind
    text: str = ""
    withdrawn: bool = False

    @property
    def key(self) -> str:
        # A visit may leave several notes under one time.
        return f"{self.kind}/{self.time}/{self.text if self.kind is EventKind.NOTE else ''}"
