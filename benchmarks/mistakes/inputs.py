"""What reaches a station and when, and the two rivers that it comes from."""

from dataclasses import dataclass, replace
from functools import cache, cached_property
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from streamproc.domain.arrays import Absorbance, Floats, Indices, Times
from streamproc.domain.events import Event
from streamproc.domain.labs import LabResult
from streamproc.domain.spectra import Spectra
from streamproc.domain.times import DAY, MINUTE
from streamproc.formats.labs.files import read_labs
from streamproc.formats.spectra.files import read_spectra
from streamproc.simulation.river import simulate_station
from streamproc.station.settings import Limit

LAB_DELAY = 3 * DAY
NITRATE = "no3_n"
SPILL_PEAK = 1.25  # times the limit: whether a lower peak alarms depends on the model's ordinary error

# Coarse frames keep the drill quick, and a spill still lasts two or three of them.
_SITE = {"interval": "2h", "step_nm": 5, "channels": 105, "analytes": ("cod", NITRATE), "spills_per_month": 2}


class Entry(NamedTuple):
    arrives: int
    item: LabResult | Event


@dataclass(frozen=True, eq=False)
class Inputs:
    """Frames keep their rows through every mistake, so a row always has the same truth."""

    spectra: Spectra  # dated by the logger's clock
    arrives: Times  # by the true clock
    entries: tuple[Entry, ...]
    unsent: frozenset[int] = frozenset()  # rows
    spoilt: frozenset[int] = frozenset()  # rows that no reading should vouch for, however near the truth
    mistaken: tuple[Entry, ...] = ()  # those of the entries that are wrong

    def with_absorbance(self, rows: Indices, values: Absorbance) -> Self:
        absorbance = self.spectra.absorbance.copy()
        absorbance[rows] = values
        return replace(self, spectra=replace(self.spectra, absorbance=absorbance))

    def with_clock_error(self, rows: Indices, error: int) -> Self:
        times = self.spectra.times.copy()
        times[rows] += error
        return replace(self, spectra=replace(self.spectra, times=times))

    def with_entries(self, *entries: Entry) -> Self:
        return replace(self, entries=(*self.entries, *entries))

    def with_mistaken(self, *entries: Entry) -> Self:
        return replace(self.with_entries(*entries), mistaken=entries)

    def without(self, keys: set[str]) -> Self:
        return replace(self, entries=tuple(entry for entry in self.entries if entry.item.key not in keys))

    def spoiling(self, rows: Indices) -> Self:
        return replace(self, spoilt=frozenset(rows.tolist()))


@dataclass(frozen=True, eq=False)
class Scenario:
    """A record without mistakes, its truth, and the places where a seed puts the mistakes."""

    name: str
    seed: int
    inputs: Inputs
    truth: dict[str, Floats]  # at each row; NaN where it is not known
    limit: Limit  # on the organic analyte
    compensated: Absorbance  # with the probe's turbidity compensation; NaN in rows where it is not known
    first_month_end: int
    later: int  # when mistakes begin at a station that is established

    @property
    def times(self) -> Times:
        return self.inputs.arrives

    @property
    def organic(self) -> str:
        return self.limit.analyte

    def results(self, analyte: str) -> list[LabResult]:
        return [item for _, item in self.inputs.entries if getattr(item, "analyte", "") == analyte]

    def rows(self, start: int, duration: int, at_least: int = 12) -> Indices:
        """The rows of a period, which is made longer where frames are sparse."""
        first, end = np.searchsorted(self.times, [start, start + duration])
        return np.arange(first, min(max(end, first + at_least), len(self.times)))

    @cached_property
    def spills(self) -> list[Indices]:
        """Runs of frames truly above the limit, storms among them."""
        truth = self.truth[self.organic]
        above = np.flatnonzero(truth > self.limit.above)
        runs = np.split(above, np.flatnonzero(np.diff(above) > 1) + 1)
        return [run for run in runs if len(run) > 1 and truth[run].max() > SPILL_PEAK * self.limit.above]

    @property
    def next_spill(self) -> Indices:
        """Clocks go wrong just before this one, where a blind station would cost most."""
        return next((run for run in self.spills if self.times[run[0]] > self.later), self.spills[-1])


@cache
def simulator(seed: int, days: int = 200, organic_change: float = 0) -> Scenario:
    site = _SITE | {"seed": seed, "days": days}
    if organic_change:
        site |= {"organic_change_day": 0.45 * days, "organic_change": organic_change}
    station = simulate_station(**site)
    first, truth = int(station.times[0]), {name: station.truth[name] for name in site["analytes"]}
    return Scenario(
        "simulator",
        seed,
        _on_time(station.spectra, station.labs),
        truth,
        Limit("cod", 30),
        _compensated(station.spectra),
        first + 30 * DAY,
        first + round(np.random.default_rng(seed).uniform(0.35, 0.5) * days * DAY),
    )


def _compensated(spectra: Spectra) -> Absorbance:
    """As probes do it: less an offset and a term in 1 / wavelength that are fitted in the visible."""
    shapes, visible = np.vander(550 / spectra.grid.wavelengths, 2), spectra.grid.wavelengths >= 450
    scatter = spectra.absorbance[:, visible] @ np.linalg.pinv(shapes[visible]).T @ shapes.T
    return np.float32(spectra.absorbance - scatter)


@cache
def river(field_data: Path, seed: int) -> Scenario:
    folder, random = field_data / "river", np.random.default_rng(seed)
    (spectra,), (some,) = (read_spectra(folder / f"spectra{end}.csv") for end in ("", "-compensated"))
    times = spectra.times
    compensated = np.full_like(spectra.absorbance, np.nan)
    compensated[np.searchsorted(times, some.times)] = some.absorbance
    truth = {name: np.full(len(times), np.nan) for name in ("doc", NITRATE)}
    for result in read_labs(folder / "labs-all.csv"):
        row = np.abs(times - result.time).argmin()
        if abs(times[row] - result.time) <= 30 * MINUTE:
            truth[result.analyte][row] = result.value
    # The record has a gap from about day 250, and later mistakes must be over by then.
    first_month_end, later = (times[0] + random.uniform([25, 65], [40, 170]) * DAY).astype(np.int64).tolist()
    inputs = _on_time(spectra, read_labs(folder / "labs-weekly.csv"))
    return Scenario("river", seed, inputs, truth, Limit("doc", 10), compensated, first_month_end, later)


def _on_time(spectra: Spectra, labs: list[LabResult]) -> Inputs:
    return Inputs(spectra, spectra.times, tuple(Entry(result.time + LAB_DELAY, result) for result in labs))
