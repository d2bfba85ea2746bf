"""How each simulated station is doing, from the store and the simulator's true values."""

from dataclasses import dataclass

import numpy as np

from streamproc.domain.alarms import Alarm
from streamproc.domain.arrays import Floats, Times
from streamproc.domain.flags import Flag
from streamproc.domain.records import Decision, DecisionKind
from streamproc.domain.times import DAY, EARLIEST
from streamproc.simulation.river import SimulatedStation
from streamproc.store.database import Store
from streamproc.store.history import StoredHistory
from streamproc.store.readings import readings_between

ANALYTE = "cod"
_RECENT = 14 * DAY


@dataclass
class StationProgress:
    name: str
    times: Times
    truth: Floats
    value: Floats  # NaN where there is no usable reading, or none yet
    decisions: list[Decision]
    alarms: list[Alarm]
    frames: int = 0
    scored_until: int = EARLIEST

    @classmethod
    def of(cls, name: str, river: SimulatedStation) -> "StationProgress":
        return cls(name, river.times, river.truth[ANALYTE], np.full(len(river.times), np.nan), [], [])

    def update(self, store: Store) -> None:
        history = StoredHistory(store, self.name)
        for readings in readings_between(store, history.id, self.scored_until + 1):
            assert readings.times is not None
            if ANALYTE in readings.analytes:
                row = readings.analytes.index(ANALYTE)
                usable = np.where(readings.flags[row] == Flag.FAIL, np.nan, readings.value[row])
                self.value[np.searchsorted(self.times, readings.times)] = usable
            self.scored_until = int(readings.times[-1])
        self.frames = store.station(self.name).frames
        self.decisions = [
            decision for decision in history.records(Decision) if decision.analyte in (ANALYTE, "")
        ]
        self.alarms = [alarm for alarm in history.records(Alarm) if alarm.active]

    def when(self, kind: DecisionKind) -> list[int]:
        return [decision.time for decision in self.decisions if decision.kind is kind]

    def day(self, time: int) -> int:
        return max(0, int((time - self.times[0]) // DAY))

    def error_before(self, time: int) -> float | None:
        """Mean absolute error against the truth over the fortnight up to a time."""
        errors = np.abs(self.value - self.truth)[(self.times > time - _RECENT) & (self.times <= time)]
        return float(np.nanmean(errors)) if np.isfinite(errors).any() else None
