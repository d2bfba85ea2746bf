"""Technicians' visits: when the probe was in their hands, and what a cleaning took off."""

import warnings
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from streamproc.domain.arrays import Absorbance, Floats, Reasons, Times
from streamproc.domain.events import Event, EventKind
from streamproc.domain.flags import NOT_THE_WATER, Reason
from streamproc.domain.grid import Grid
from streamproc.domain.spectra import Spectra, concatenate
from streamproc.domain.timeline import frame_times
from streamproc.domain.times import DAY, HOUR, MINUTE
from streamproc.station.history import History, Published

MAINTENANCE_MARKS = (EventKind.MAINTENANCE_START, EventKind.MAINTENANCE_END)
RENEWALS = (EventKind.CLEANING, EventKind.PROBE_SWAP)  # after which the window is clean
LONGEST_VISIT = DAY  # a forgotten maintenance_end must not fail every later reading
STEP_WINDOW = 6 * HOUR
_LOGGED_WITHIN = 30 * MINUTE
_MAINTENANCE = np.uint32(Reason.MAINTENANCE)
_SPOILS_STEP = NOT_THE_WATER | int(Reason.SPIKE)  # a bubble is as grey as a film


def maintenance_periods(marks: Sequence[tuple[int, EventKind]]) -> Times:
    """A row of start and end for each period, from events in time order."""
    ends = [time for time, kind in marks if kind is EventKind.MAINTENANCE_END]
    periods = [
        (start, min([start + LONGEST_VISIT, *(end for end in ends if end >= start)]))
        for start, kind in marks
        if kind is EventKind.MAINTENANCE_START
    ]
    return np.array(periods, dtype=np.int64).reshape(-1, 2)


@dataclass(frozen=True, eq=False)
class CleaningStep:
    grid: Grid
    removed: Floats  # Abs/m at each wavelength
    scatter: Floats  # how far the water itself moved in an hour, and about its trend


def measure_step(cleaned: int, frames: Iterable[tuple[Spectra, Reasons]]) -> CleaningStep | None:
    """The step across a cleaning, if one probe saw the water in the hours before and after."""
    before: list[Spectra] = []
    after: list[Spectra] = []
    for spectra, reasons in frames:
        since = frame_times(spectra) - cleaned
        near = (abs(since) >= _LOGGED_WITHIN) & (abs(since) <= STEP_WINDOW) & (reasons & _SPOILS_STEP == 0)
        for side, rows in ((before, near & (since < 0)), (after, near & (since > 0))):
            if rows.any():
                side.append(spectra.take(rows))
    if not (before and after) or len({(part.grid, part.serial) for part in before + after}) > 1:
        return None
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # edge channels are all NaN
        return _step(cleaned, concatenate(before), concatenate(after))


def _step(cleaned: int, *sides: Spectra) -> CleaningStep | None:
    """The water goes on changing across a visit, so its trend on both sides is taken out first."""
    if min(map(len, sides)) < 2:
        return None
    hours = [(frame_times(side) - cleaned) / HOUR for side in sides]
    slopes = [_slope(at, side.absorbance) for at, side in zip(hours, sides, strict=True)]
    trend = np.mean(slopes, axis=0)
    dirty, clean = (side.absorbance - np.outer(at, trend) for at, side in zip(hours, sides, strict=True))
    scatter = np.nanstd(dirty, axis=0) + np.nanstd(clean, axis=0) + abs(trend)
    return CleaningStep(sides[0].grid, np.nanmedian(dirty, axis=0) - np.nanmedian(clean, axis=0), scatter)


def _slope(hours: Floats, absorbance: Absorbance) -> Floats:
    late = hours > hours.mean()
    rise = np.nanmedian(absorbance[late], axis=0) - np.nanmedian(absorbance[~late], axis=0)
    return np.asarray(rise / (np.median(hours[late]) - np.median(hours[~late])))


def with_late_maintenance(history: History, parts: list[Published]) -> list[Published]:
    """The frames with their checks as they stand now: a visit, or its end, is often logged afterwards."""
    if not parts:
        return parts
    events = history.records(
        Event, int(parts[0].times[0]) - LONGEST_VISIT, int(parts[-1].times[-1]) + LONGEST_VISIT
    )
    periods = maintenance_periods([(one.time, one.kind) for one in events if one.kind in MAINTENANCE_MARKS])
    starts, ends = periods.T[:, :, None]
    revised = []
    for part in parts:
        during = ((starts <= part.times) & (part.times < ends)).any(axis=0)
        revised.append(replace(part, checks=part.checks & ~_MAINTENANCE | during * _MAINTENANCE))
    return revised
