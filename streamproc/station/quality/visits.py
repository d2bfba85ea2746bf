"""Technicians' visits: when the probe was in their hands, and what a cleaning took off."""

import warnings
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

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
UNENDED_VISIT = DAY  # a forgotten maintenance_end must not fail every later reading
_UNSTARTED_VISIT = HOUR
_LONGEST_EXTENSION = 7 * DAY  # an end that follows another by more belongs to a visit of its own
LONGEST_GROWTH = 180 * DAY  # of a film
STEP_WINDOW = 6 * HOUR
_LOGGED_WITHIN = 30 * MINUTE
_MAINTENANCE = np.uint32(Reason.MAINTENANCE)
_SPOILS_STEP = NOT_THE_WATER | int(Reason.SPIKE | Reason.CLOCK_FAULT)  # a bubble is as grey as a film


class Visit(NamedTuple):
    """A period of maintenance. The frame at its end is outside it."""

    start: int
    end: int
    ended: bool = True  # False where no end is logged, so that `end` is only assumed


def find_visits(marks: Sequence[tuple[int, EventKind]]) -> list[Visit]:
    """The visits in time order, from their starts and ends in the order of entry.

    An end closes the last start before it. Of several ends of one visit, the one entered last counts.
    """
    visits: list[Visit] = []
    entered = -1  # the place in `marks` of the last visit's end
    in_order = sorted(
        enumerate(marks), key=lambda mark: (mark[1][0], mark[1][1] is EventKind.MAINTENANCE_END)
    )
    for place, (time, kind) in in_order:
        if kind is EventKind.MAINTENANCE_START:
            visits.append(Visit(time, time + UNENDED_VISIT, ended=False))
            entered = -1
        elif (
            len(visits) > 1 and visits[-1].start == time and not visits[-2].ended
        ):  # one visit follows another
            visits[-2] = Visit(visits[-2].start, time)
        elif not visits or (place > entered >= 0 and time - visits[-1].end > _LONGEST_EXTENSION):
            visits.append(Visit(time - _UNSTARTED_VISIT, time))
            entered = place
        elif place > entered:
            visits[-1], entered = Visit(visits[-1].start, time), place
    for at in reversed(range(len(visits) - 1)):  # a start that was logged twice ends with the later one
        if not visits[at].ended and visits[at + 1].start < visits[at].end:
            visits[at] = visits[at + 1]._replace(start=visits[at].start)
            del visits[at + 1]
    return visits


def logged_visits(events: Iterable[Event]) -> list[Visit]:
    """The visits among the events that a history gives."""
    return find_visits([(event.time, event.kind) for event in events if event.kind in MAINTENANCE_MARKS])


def as_periods(visits: Sequence[Visit]) -> Times:
    """A row of start and end for each visit."""
    return np.array([visit[:2] for visit in visits], dtype=np.int64).reshape(-1, 2)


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
    periods = as_periods(logged_visits(history.events()))
    starts, ends = periods.T[:, :, None]
    revised = []
    for part in parts:
        during = ((starts <= part.times) & (part.times < ends)).any(axis=0)
        revised.append(replace(part, checks=part.checks & ~_MAINTENANCE | during * _MAINTENANCE))
    return revised
