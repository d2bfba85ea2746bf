"""One station's probe checks. They look only back, and do not depend on where batches are cut."""

import math
from itertools import pairwise

import msgspec
import numpy as np

from streamproc.domain.arrays import Absorbance, Reasons, Times
from streamproc.domain.events import Event, EventKind
from streamproc.domain.flags import Reason
from streamproc.domain.records import ProbeHealth
from streamproc.domain.spectra import Spectra
from streamproc.domain.times import DAY, EARLIEST
from streamproc.domain.units import AbsorbanceUnit
from streamproc.station.context import StationContext
from streamproc.station.quality import kernel
from streamproc.station.quality.bands import band_channels, band_level
from streamproc.station.quality.film import IN_UV, IN_VISIBLE, DailyMinima, FilmCriteria
from streamproc.station.quality.probe import reports_fault
from streamproc.station.quality.visits import (
    MAINTENANCE_MARKS,
    RENEWALS,
    STEP_WINDOW,
    as_periods,
    find_visits,
    measure_step,
)
from streamproc.station.state import FrameState, load_state, save_state

_WINDOW_NAME = "probe_window"
_BACKLOG_NAME = "backlog_scan"
_BACKLOG_GAP = 7 * DAY  # late frames further apart belong to different backlogs
_LEAST_EDGE = 0.6  # of the river's usual one, for a probe to count as back: a bucket holds cleaner water
_TIME_SLOTS = [
    kernel.PREVIOUS_TIME,
    kernel.LAST_TIME,
    kernel.WATER_TIME,
    kernel.GAIN_CHANGED,
    kernel.VISIBLE_MIN_TIME,
    kernel.UV_MIN_TIME,
]
_CEILING_AU = 2.0
_DUE_FROM, _DUE_UNTIL = 0.7, 0.4  # shares of the limit
_PAST_MARKS, _MOST_MARKS = 24, 1000  # those ahead of the frames are needed yet


class _Window(msgspec.Struct):
    """What changes only once a day, or at a visit."""

    visible: DailyMinima = msgspec.field(default_factory=DailyMinima)
    uv: DailyMinima = msgspec.field(default_factory=DailyMinima)
    due: bool = False
    day_ends: int = EARLIEST
    marks: list[
        tuple[int, EventKind]
    ] = []  # the latest starts and ends of maintenance, in the order of entry
    renewals: list[tuple[int, EventKind]] = []  # cleanings and swaps that the frames have yet to reach
    unmeasured: list[int] = []  # cleanings whose step is still to be measured
    returned: int = EARLIEST  # the start of the last visit with no end, after which the water was seen again


class ProbeChecks:
    """Without a context nothing is recorded or saved."""

    __slots__ = (
        "_backlog",
        "_backlog_changed",
        "_history",
        "_periods",
        "_state",
        "_visits",
        "_window",
        "_window_changed",
    )

    def __init__(self, context: StationContext | None = None) -> None:
        self._history = context.history if context else None
        frames = context.frames if context else FrameState()
        frames.scan += kernel.new_state().tobytes()[len(frames.scan) :]  # an older release had fewer slots
        self._state = np.frombuffer(frames.scan, "<f8")  # a view, so the context's checkpoint keeps it
        self._window = (context and load_state(context.history, _WINDOW_NAME, _Window)) or _Window()
        self._find_visits()
        self._backlog: kernel.State | None = None  # the scan of late frames, loaded when one comes
        self._window_changed = self._backlog_changed = False

    @property
    def fouled(self) -> bool:
        """Whether the water was last seen through a fouled window that has not been cleaned since."""
        return bool(self._state[kernel.IS_FOULED]) and not self._window.renewals

    @property
    def cleaning_due(self) -> bool:
        """Comes on some days before `fouled`, and also for a coating that shows only in the UV."""
        return (self._window.due and not self._window.renewals) or self.fouled

    def check(self, spectra: Spectra, in_order: bool = False, doubted: bool = False) -> Reasons:
        """What is wrong with each spectrum. Call it before the frames are added to the history.

        `in_order` promises that no frame is late. `doubted` says that the times are estimates.
        """
        absorbance = np.ascontiguousarray(spectra.absorbance, np.float32)
        channels = band_channels(spectra.grid)
        reasons = np.zeros(len(absorbance), np.uint32)
        if spectra.status and any(map(reports_fault, set(spectra.status))):
            reasons[list(map(reports_fault, spectra.status))] = Reason.PROBE_STATUS
        in_au = spectra.unit is AbsorbanceUnit.AU
        if spectra.times is None or in_au:
            ceiling = _CEILING_AU if in_au else kernel.LOWEST_CEILING
            kernel.compiled_bench_scan()(absorbance, channels, ceiling, reasons)
            return reasons
        times = np.ascontiguousarray(spectra.times, np.int64)
        if in_order:
            self._scan(spectra, absorbance, times, channels, reasons, 0, doubted)
            return reasons | np.uint32(Reason.CLOCK_FAULT) if doubted else reasons
        late = times <= np.maximum.accumulate(np.concatenate(([self._newest], times)))[:-1]
        steps = np.diff(times)
        cuts = np.flatnonzero(np.diff(late) | late[1:] & ((steps <= 0) | (steps > _BACKLOG_GAP))) + 1
        for start, end in pairwise([0, *cuts.tolist(), len(times)] if len(times) else []):
            if late[start]:
                scan, state = kernel.compiled_scan(), self._backlog_state(int(times[start]))
                scan(absorbance, times[:end], channels, self._periods, state, reasons, start)
                factor, since = kernel.gain_step(self._state)
                if factor != 1:
                    reasons[start:end][times[start:end] >= since] |= np.uint32(Reason.GAIN_STEP)
            else:
                self._scan(spectra, absorbance, times[:end], channels, reasons, start, False)
        return reasons

    @property
    def _newest(self) -> int:
        return int(max(self._state[kernel.PREVIOUS_TIME], EARLIEST - 1))

    def _scan(
        self,
        spectra: Spectra,
        absorbance: Absorbance,
        times: Times,
        channels: kernel.Channels,
        reasons: Reasons,
        row: int,
        doubted: bool,
    ) -> None:
        scan = kernel.compiled_scan()
        while (row := scan(absorbance, times, channels, self._periods, self._state, reasons, row)) < len(
            times
        ):
            if self._is_still_out(int(times[row]), spectra, row):
                reasons[row] |= np.uint32(Reason.DRY)
            self._catch_up(int(times[row]), None if doubted else (spectra, reasons, row))

    def _backlog_state(self, time: int) -> kernel.State:
        """Late frames are compared with one another, and with the present only for its levels and its film."""
        state = self._backlog
        if state is None and self._history is not None:
            saved = load_state(self._history, _BACKLOG_NAME, bytearray)
            state = np.frombuffer(saved, "<f8") if saved and len(saved) == self._state.nbytes else None
        if state is None or not 0 < time - state[kernel.PREVIOUS_TIME] <= _BACKLOG_GAP:
            state, usual = kernel.new_state(), [kernel.USUAL_220, kernel.USUAL_EDGE]
            state[usual], state[kernel.PAUSE_AT] = self._state[usual], math.inf
        film = [kernel.FOULED_FROM, kernel.FOULED_LEVEL]
        state[film] = self._state[film]
        self._backlog, self._backlog_changed = state, True
        return state

    def rewind(self, time: int) -> None:
        """Take frames from `time` on as new, because later ones turned out to have wrong times."""
        state, window = self._state, self._window
        state[_TIME_SLOTS] = np.minimum(state[_TIME_SLOTS], time - 1)
        for minima in (window.visible, window.uv):
            minima.rising = [point for point in minima.rising if point[0] < time - 1]
        window.day_ends = min(window.day_ends, (time // DAY + 1) * DAY)
        self._catch_up(time - 1)

    def take_event(self, event: Event) -> None:
        """Events may come in any order, before their frames or after them."""
        window, mark, newest = self._window, (event.time, event.kind), self._newest
        standing = [] if event.withdrawn else [mark]
        if event.kind in MAINTENANCE_MARKS:
            marks = [other for other in window.marks if other != mark] + standing
            past = sorted(time for time, _ in marks if time <= newest)[-_PAST_MARKS:]
            window.marks = [other for other in marks if not past or other[0] >= past[0]][-_MOST_MARKS:]
            self._find_visits()
        elif event.kind in RENEWALS:
            window.renewals = sorted({*window.renewals} - {mark} | {*standing})[-_MOST_MARKS:]
            if event.kind is EventKind.CLEANING:
                others = {*window.unmeasured} - {event.time}
                window.unmeasured = sorted(others | {time for time, _ in standing})[-_MOST_MARKS:]
        self._catch_up(newest)

    def adopt(self, other: "ProbeChecks", with_gain: bool) -> None:
        """Take over what other checks have learned of the water and the film from the same frames."""
        learned = slice(kernel.USUAL_220, None if with_gain else kernel.ROUGHNESS)
        self._state[learned] = other._state[learned]
        window, theirs = self._window, other._window
        window.visible, window.uv, window.due = theirs.visible, theirs.uv, theirs.due
        self._catch_up(self._newest)

    def settle_gain(self) -> None:
        """Take the spectra's present scale for the right one."""
        kernel.settle_gain(self._state)

    def checkpoint(self) -> None:
        if self._window_changed and self._history is not None:
            save_state(self._history, _WINDOW_NAME, self._window)
            self._window_changed = False
        if self._backlog_changed and self._history is not None and self._backlog is not None:
            save_state(self._history, _BACKLOG_NAME, self._backlog.tobytes())
            self._backlog_changed = False

    def _find_visits(self) -> None:
        self._visits = find_visits(self._window.marks)
        self._periods = as_periods(self._visits)

    def _is_still_out(self, now: int, spectra: Spectra, row: int) -> bool:
        """After a visit with no end, the probe counts as out until water's steep edge below 254 nm is back."""
        visit = next((visit for visit in reversed(self._visits) if visit.start <= now), None)
        if visit is None or visit.ended or now < visit.end or visit.start == self._window.returned:
            return False
        spectrum = spectra.absorbance[row].astype(np.float64)
        far, uv = (band_level(spectra.grid, spectrum, band) for band in (kernel.AT_220, kernel.AT_254))
        usual = self._state[kernel.USUAL_EDGE]
        if far is not None and uv is not None and usual > 0 and far - uv < _LEAST_EDGE * usual:
            return True
        self._window.returned = visit.start
        return False

    def _catch_up(self, now: int, batch: tuple[Spectra, Reasons, int] | None = None) -> None:
        """Do what has fallen due by `now`. The rows of `batch` checked so far are not in the history yet."""
        window, state = self._window, self._state
        while window.renewals and window.renewals[0][0] <= now:
            self._renew(*window.renewals.pop(0))
        new_day = now >= window.day_ends
        if new_day:
            for minima, _, minimum, seen in self._bands():
                if state[minimum] < math.inf:
                    minima.add(int(state[seen]), float(state[minimum]))
                state[minimum] = math.inf
            window.day_ends = (now // DAY + 1) * DAY
        visible, uv = window.visible.film(IN_VISIBLE), window.uv.film(IN_UV)
        state[kernel.FOULED_FROM] = visible.passes_limit_at
        state[kernel.FOULED_LEVEL] = visible.level_at_limit
        share = max(visible.thickness / visible.limit, uv.thickness / uv.limit)
        window.due = share >= (_DUE_UNTIL if window.due else _DUE_FROM)
        if new_day and self._history is not None:
            self._history.add(ProbeHealth(now, visible.thickness, uv_fouling=uv.thickness))
        while window.unmeasured and window.unmeasured[0] + STEP_WINDOW < now:
            self._record_step(window.unmeasured.pop(0), batch)
        waits = [time for time, _ in window.renewals] + [time + STEP_WINDOW + 1 for time in window.unmeasured]
        begun = sum(visit.start <= now for visit in self._visits)
        for visit in self._visits[max(begun - 1, 0) :]:
            if not visit.ended and visit.start != window.returned:
                waits.append(max(visit.end, now + 1))
        state[kernel.PAUSE_AT] = min([window.day_ends, *waits])
        self._window_changed = True

    def _bands(self) -> tuple[tuple[DailyMinima, FilmCriteria, int, int], ...]:
        """Each band's past minima, and the slots that hold today's minimum and its time."""
        return (
            (self._window.visible, IN_VISIBLE, kernel.VISIBLE_MIN, kernel.VISIBLE_MIN_TIME),
            (self._window.uv, IN_UV, kernel.UV_MIN, kernel.UV_MIN_TIME),
        )

    def _renew(self, time: int, kind: EventKind) -> None:
        """Forget what was seen through the old window."""
        state = self._state
        for minima, criteria, minimum, seen in self._bands():
            minima.renew(time, criteria)
            if state[seen] <= time:
                state[minimum] = math.inf
        state[kernel.IS_FOULED] = 0
        if state[kernel.LAST_TIME] <= time:
            state[kernel.LAST_TIME] = -math.inf
        if kind is EventKind.PROBE_SWAP:
            state[[kernel.USUAL_220, kernel.USUAL_EDGE]] = 0

    def _record_step(self, cleaned: int, batch: tuple[Spectra, Reasons, int] | None) -> None:
        if self._history is None:
            return
        stored = self._history.frames(cleaned - STEP_WINDOW, cleaned + STEP_WINDOW)
        frames = [(published.spectra, published.checks) for published in stored]
        if batch is not None:
            spectra, reasons, checked = batch
            frames.append((spectra.take(slice(checked)), reasons[:checked]))
        steps: list[float | None] = [None, None]
        if step := measure_step(cleaned, frames):
            steps = [band_level(step.grid, step.removed, band) for band in (kernel.VISIBLE, kernel.AT_254)]
        self._history.add(ProbeHealth(cleaned, 0.0, cleaning_step=steps[0], uv_cleaning_step=steps[1]))


def warm_up() -> None:
    """Compile the kernel, or load it from numba's cache."""
    kernel.compiled_scan()
