"""Playing inputs through a station in their order of arrival, as the service would."""

from dataclasses import dataclass, field, replace
from functools import lru_cache
from itertools import groupby
from unittest.mock import patch

import numpy as np

from benchmarks.mistakes.inputs import Inputs, Scenario
from streamproc.domain.alarms import Alarm
from streamproc.domain.arrays import Floats, Mask
from streamproc.domain.flags import Flag
from streamproc.domain.readings import Readings, join_readings
from streamproc.domain.records import Record
from streamproc.domain.times import LATEST
from streamproc.station.backtest import run
from streamproc.station.history import Published
from streamproc.station.lifecycle.fits import FitRequest, FitResult, run_fit
from streamproc.station.memory_history import MemoryHistory
from streamproc.station.settings import StationSettings
from streamproc.station.station import Station


@dataclass(frozen=True, eq=False)
class Outcome:
    """What was published at the time. Arrays have a row for each analyte and a column for each frame."""

    value: Floats
    good: Mask
    model: np.ndarray
    alarms: list[tuple[int, str]]  # the true time at which each went on, and its kind

    def count(self, kind: str) -> int:
        return sum(kind == raised for _, raised in self.alarms)


class _WatchedHistory(MemoryHistory):
    def __init__(self) -> None:
        super().__init__()
        self.true_time = 0
        self.published: list[Readings] = []
        self.raised: list[tuple[int, str]] = []

    def add_frames(self, published: Published) -> None:
        super().add_frames(published)
        self.published.append(published.readings)

    def add(self, record: Record) -> None:
        if isinstance(record, Alarm) and record.active:
            before = self.record(Alarm, record.key)
            if not (before and before.active):
                self.raised.append((self.true_time, str(record.kind)))
        super().add(record)


def play(scenario: Scenario, inputs: Inputs, recipe: str, until: int = LATEST) -> Outcome:
    history = _WatchedHistory()
    station = Station(history, StationSettings(recipe=recipe, limits=(scenario.limit,)))
    dated, stored = inputs.spectra.times.tolist(), {}
    frames = [(time, row) for row, time in enumerate(inputs.arrives.tolist()) if row not in inputs.unsent]
    arrivals = sorted([*frames, *inputs.entries], key=lambda arrival: arrival[0])
    with patch.object(run, "run_fit", _remembered_fit):
        for time, together in groupby(arrivals, key=lambda arrival: arrival[0]):
            if time > until:
                break
            history.true_time, items = time, [item for _, item in together]
            # The service refuses a frame whose time is stored already.
            rows = [
                row for row in items if isinstance(row, int) and stored.setdefault(dated[row], row) == row
            ]
            if rows:
                run.feed(station, inputs.spectra.take(np.array(rows)), received=time)
            for item in items:
                if not isinstance(item, int):
                    run.feed(station, item, received=time)
    return _outcome(scenario, history, stored)


def _outcome(scenario: Scenario, history: _WatchedHistory, row_at: dict[int, int]) -> Outcome:
    analytes = list(scenario.truth)
    shape = len(analytes), len(scenario.times)
    outcome = Outcome(
        np.full(shape, np.nan), np.zeros(shape, bool), np.full(shape, "", object), history.raised
    )
    for (names, models), alike in groupby(history.published, key=lambda part: (part.analytes, part.models)):
        readings = join_readings(list(alike))
        rows, good = [row_at[time] for time in readings.times.tolist()], readings.flags == Flag.GOOD
        for at, name in enumerate(names):
            cells = analytes.index(name), rows
            outcome.value[cells], outcome.good[cells], outcome.model[cells] = (
                readings.value[at],
                good[at],
                models[at],
            )
    return outcome


@dataclass(frozen=True)
class _Fit:
    digest: bytes
    request: FitRequest = field(compare=False)


@lru_cache(maxsize=600)  # several runs' worth, so the fits that runs share before their mistake stay in it
def _fit(fit: _Fit) -> FitResult:
    return run_fit(fit.request)


def _remembered_fit(request: FitRequest) -> FitResult:
    return replace(_fit(_Fit(request.digest, request)), number=request.number)
