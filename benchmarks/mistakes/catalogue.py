"""The mistakes. Each turns a scenario's inputs into those that the station gets instead."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import partial
from typing import Literal

import numpy as np

from benchmarks.mistakes.inputs import LAB_DELAY, NITRATE, Entry, Inputs, Scenario
from streamproc.domain.alarms import AlarmKind
from streamproc.domain.events import Event, EventKind
from streamproc.domain.labs import LabResult
from streamproc.domain.times import DAY, HOUR, LATEST, MINUTE, from_datetime

WEEK = 7 * DAY
ION_PER_N = 62.004 / 14.007
PLAUSIBLE = "every result so far is wrong in the same plausible way"

Change = Callable[[Scenario, LabResult], LabResult]
Period = Callable[[Scenario], tuple[int, int]]


@dataclass(frozen=True)
class Mistake:
    name: str
    make: Callable[[Scenario], Inputs]
    undo: Literal["", "correct", "withdraw"] = ""
    alarm: AlarmKind | None = None  # one that it must raise
    of_clock: bool = False  # then every spill must still raise its alarm
    unnoticeable: str = ""  # why nothing can show it before the first right lab result arrives
    without: Callable[[Scenario], Inputs] = lambda scenario: scenario.inputs


# What the lab gets wrong.


def scaled(factor: float, nitrate: bool = False) -> Change:
    def change(scenario: Scenario, result: LabResult) -> LabResult:
        return (
            replace(result, value=result.value * factor) if (result.analyte == NITRATE) == nitrate else result
        )

    return change


def false_less_than(scenario: Scenario, result: LabResult) -> LabResult:
    limit = float(np.nanmedian(scenario.truth[scenario.organic])) / 4
    return replace(result, value=limit, censored="<") if result.analyte == scenario.organic else result


def another_station(scenario: Scenario, result: LabResult) -> LabResult:
    """Its water has three times the carbon and a third of the nitrate, and varies in its own way."""
    own = scenario.results(result.analyte)
    other = own[own.index(result) - len(own) // 2]
    return replace(result, value=other.value * (1 / 3 if result.analyte == NITRATE else 3))


def swapped_columns(scenario: Scenario, result: LabResult) -> LabResult:
    others = scenario.results(scenario.organic if result.analyte == NITRATE else NITRATE)
    return next((replace(result, value=other.value) for other in others if other.time == result.time), result)


# When it does so.


def first_month(scenario: Scenario) -> tuple[int, int]:
    return 0, scenario.first_month_end


def six_weeks(scenario: Scenario) -> tuple[int, int]:
    return scenario.later, scenario.later + 6 * WEEK


def for_good(scenario: Scenario) -> tuple[int, int]:
    return scenario.later, LATEST


def in_a_row(count: int, early: bool) -> Period:
    """Early results are among the 15 of the first calibration."""

    def period(scenario: Scenario) -> tuple[int, int]:
        times = [result.time for result in scenario.results(scenario.organic)]
        among_first = np.random.default_rng(scenario.seed).integers(15 - count + 1)
        first = among_first if early else np.searchsorted(times, scenario.later)
        return times[first], times[first + count - 1] + 1

    return period


def _changed(change: Change, period: Period, scenario: Scenario) -> list[LabResult]:
    start, end = period(scenario)
    results = (item for _, item in scenario.inputs.entries if start <= item.time < end)
    return [wrong for result in results if (wrong := change(scenario, result)) != result]


def wrong_results(change: Change, period: Period, scenario: Scenario) -> Inputs:
    wrong = _changed(change, period, scenario)
    inputs = scenario.inputs.without({result.key for result in wrong})
    return inputs.with_mistaken(*(Entry(result.time + LAB_DELAY, result) for result in wrong))


def overwriting_import(weeks: int, scenario: Scenario) -> Inputs:
    """Another station's sheet has the same sampling times, so it replaces this station's results."""
    end = scenario.later - LAB_DELAY
    wrong = _changed(another_station, lambda _: (end - weeks * WEEK, end), scenario)
    return scenario.inputs.with_mistaken(*(Entry(scenario.later, result) for result in wrong))


def _lab_mistakes() -> Iterator[Mistake]:
    conflict = AlarmKind.LAB_CONFLICT
    for name, change, undo, plausible in (
        ("x1000", scaled(1000), "correct", False),
        ("div1000", scaled(0.001), "correct", False),
        ("x10", scaled(10), "withdraw", True),
        ("nitrate-as-ion", scaled(ION_PER_N, nitrate=True), "correct", True),
        ("zeros", scaled(0), "withdraw", False),
        ("false-less-than", false_less_than, "correct", False),
        ("another-station", another_station, "withdraw", True),
        ("swapped-columns", swapped_columns, "correct", True),
    ):
        first, later = (partial(wrong_results, change, period) for period in (first_month, six_weeks))
        yield Mistake(f"{name}-first", first, undo, unnoticeable=PLAUSIBLE * plausible)
        # Nitrate and carbon may happen to be alike, and a swap then shows no gross disagreement.
        yield Mistake(f"{name}-later", later, undo, None if change is swapped_columns else conflict)
    for when, early in (("first", True), ("later", False)):
        for name, factor, count, undo in (
            ("two-in-a-row", 5, 2, "withdraw"),
            ("two-x100", 100, 2, "correct"),
            ("decimal-up", 10, 1, "correct"),
            ("decimal-down", 0.1, 1, "withdraw"),
        ):
            yield Mistake(
                f"{name}-{when}", partial(wrong_results, scaled(factor), in_a_row(count, early)), undo
            )
    for name, change in (("x1000", scaled(1000)), ("nitrate-as-ion", scaled(ION_PER_N, nitrate=True))):
        yield Mistake(f"{name}-for-good", partial(wrong_results, change, for_good), alarm=conflict)
    yield Mistake("import-over-a-month", partial(overwriting_import, 4), "correct", conflict)
    yield Mistake("import-over-all", partial(overwriting_import, 100), "correct", conflict)


# Clocks.


def frame_ahead(by: int, scenario: Scenario) -> Inputs:
    return scenario.inputs.with_clock_error(scenario.next_spill[:1] - 1, by)


def wrong_zone(by: int, corrected: bool, scenario: Scenario) -> Inputs:
    """It lasts two weeks. Either its start or its correction comes just before a spill."""
    spill = scenario.times[scenario.next_spill[0] - 1]
    return scenario.inputs.with_clock_error(scenario.rows(spill - 2 * WEEK * corrected, 2 * WEEK, 0), by)


def clock_reset(year: int, scenario: Scenario) -> Inputs:
    """The logger counts on from New Year for three weeks. An old record goes back as far as a new one would."""
    rows = scenario.rows(scenario.times[scenario.next_spill[0] - 1], 3 * WEEK)
    start = int(scenario.times[rows[0]])
    new_year = from_datetime(datetime(year, 1, 1, tzinfo=UTC))
    error = new_year - start if new_year < start else -4 * 365 * DAY
    return scenario.inputs.with_clock_error(rows, error).spoiling(rows)


def backlog(stuck: bool, scenario: Scenario) -> Inputs:
    """The link is down for ten days. What the logger kept comes after the live frames, just before a spill."""
    end = scenario.next_spill[0] - 4
    rows = np.arange(min(np.searchsorted(scenario.times, scenario.times[end] - 10 * DAY), end - 40), end)
    arrives = scenario.times.copy()
    arrives[rows] = scenario.times[end + 2] + 1
    inputs = replace(scenario.inputs, arrives=arrives)
    if not stuck:
        return inputs
    # It is stuck on cleaner water, so that its readings are far off and raise no limit alarm of their own.
    return inputs.with_absorbance(rows, 0.4 * inputs.spectra.absorbance[rows[0]]).spoiling(rows)


def _clock_mistakes() -> Iterator[Mistake]:
    clock = partial(Mistake, of_clock=True)
    yield clock("frame-8h-ahead", partial(frame_ahead, 8 * HOUR))
    yield clock("frame-23h-ahead", partial(frame_ahead, 23 * HOUR + 7 * MINUTE))
    for name, by in (("ahead", 8 * HOUR), ("behind", -5 * HOUR)):
        yield clock(f"zone-{name}", partial(wrong_zone, by, False))
        yield clock(f"zone-{name}-corrected", partial(wrong_zone, by, True))
    for year in (2000, 2020):
        yield clock(f"reset-{year}", partial(clock_reset, year), alarm=AlarmKind.CLOCK_FAULT)
    yield clock("backlog", partial(backlog, False))
    yield clock("backlog-stuck", partial(backlog, True))


# The probe, and visits to it.


def wrong_path_length(factor: float, scenario: Scenario) -> Inputs:
    inputs, rows = scenario.inputs, scenario.rows(scenario.later, 4 * WEEK)
    return inputs.with_absorbance(rows, factor * inputs.spectra.absorbance[rows]).spoiling(rows)


def compensation_on(scenario: Scenario) -> Inputs:
    rows = scenario.rows(scenario.later, 4 * WEEK, at_least=120)
    unknown = rows[np.isnan(scenario.compensated[rows]).all(axis=1)]
    inputs = scenario.inputs.with_absorbance(rows, scenario.compensated[rows])
    return replace(inputs, unsent=frozenset(unknown.tolist())).spoiling(np.setdiff1d(rows, unknown))


def _baseline(scenario: Scenario) -> np.ndarray:
    """Abs/m that aged windows or a poor zero add to every frame."""
    return 15 + 100 * np.exp((200 - scenario.inputs.spectra.grid.wavelengths) / 40)


def high_baseline(scenario: Scenario) -> Inputs:
    inputs = scenario.inputs
    return inputs.with_absorbance(slice(None), inputs.spectra.absorbance + _baseline(scenario))


def in_air(scenario: Scenario) -> Inputs:
    rows, baseline = scenario.rows(scenario.later, WEEK), _baseline(scenario)
    reflection = np.random.default_rng(scenario.seed).normal(6, 0.06, (len(rows), len(baseline)))
    return high_baseline(scenario).with_absorbance(rows, baseline + reflection).spoiling(rows)


def long_maintenance(planned: bool, scenario: Scenario) -> Inputs:
    """The probe stands in cleaner water for five days. The end is logged with the start, or when it comes."""
    inputs, rows = scenario.inputs, scenario.rows(scenario.later, 5 * DAY)
    start, end = int(scenario.times[rows[0]]) - MINUTE, int(scenario.times[rows[-1]]) + MINUTE
    inputs = inputs.with_absorbance(rows, 0.4 * inputs.spectra.absorbance[rows]).spoiling(rows)
    return inputs.with_entries(
        Entry(start, Event(start, EventKind.MAINTENANCE_START)),
        Entry(start if planned else end, Event(end, EventKind.MAINTENANCE_END)),
    )


def mistaken_event(kind: EventKind, scenario: Scenario) -> Inputs:
    """It comes an hour before a sample is taken, so that it bears on the model."""
    time = in_a_row(1, early=False)(scenario)[0] - HOUR
    return scenario.inputs.with_mistaken(Entry(time, Event(time, kind)))


MISTAKES = (
    *_lab_mistakes(),
    *_clock_mistakes(),
    Mistake("absorbance-halved", partial(wrong_path_length, 0.5)),
    Mistake("absorbance-doubled", partial(wrong_path_length, 2)),
    Mistake("compensation-on", compensation_on),
    Mistake("air-on-high-baseline", in_air, alarm=AlarmKind.PROBE_FAULT, without=high_baseline),
    Mistake("long-maintenance", partial(long_maintenance, False)),
    Mistake("long-maintenance-planned", partial(long_maintenance, True)),
    *(
        Mistake(f"mistaken-{kind.replace('_', '-')}", partial(mistaken_event, kind), "withdraw")
        for kind in (EventKind.PROBE_SWAP, EventKind.MAINTENANCE_START, EventKind.CLEANING)
    ),
)
