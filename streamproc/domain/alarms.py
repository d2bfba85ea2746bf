"""The kinds of alarm, and the record of one going on or off."""

from dataclasses import dataclass
from enum import StrEnum


class AlarmKind(StrEnum):
    LIMIT_EXCEEDED = "limit_exceeded"
    UNUSUAL_SPECTRUM = "unusual_spectrum"
    STATION_SILENT = "station_silent"
    DRIFT = "drift"
    CLEANING_DUE = "cleaning_due"
    PROBE_FAULT = "probe_fault"
    LAB_OVERDUE = "lab_overdue"
    SAMPLE_WANTED = "sample_wanted"
    INFLUXDB_BACKLOG = "influxdb_backlog"
    DISK_LOW = "disk_low"


@dataclass(frozen=True, slots=True)
class Alarm:
    """An alarm going on or off. The newest record of a key is that alarm's present state."""

    time: int
    kind: AlarmKind
    analyte: str
    active: bool
    text: str

    @property
    def key(self) -> str:
        return f"{self.kind}/{self.analyte}"
