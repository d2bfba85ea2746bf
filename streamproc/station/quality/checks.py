"""One station's probe checks. They look only back, and do not depend on where batches are cut."""

import math

import msgspec
import numpy as np

from streamproc.domain.arrays import Reasons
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
    maintenance_periods,
    measure_step,
)
from streamproc.station.state import FrameState, load_state, save_state

_WINDOW_NAME = "probe_window"
_CEILING_AU = 2.0
_DUE_FROM, _DUE_UNTIL = 0.7, 0.4  # shares of the limit
_PAST_MARKS, _MOST_MARKS = 24, 1000  # those ahead of the frames are needed yet


class _Window(msgspec.Struct):
    """What changes only once a day, or at a visit."""

    visible: DailyMinima = msgspec.field(default_factory=DailyMinima)
    uv: DailyMinima = msgspec.field(default_factory=DailyMinima)
    due: bool = False
    day_ends: int = EARLIEST
    marks: list[tuple[int, EventKind]] = []  # the latest starts and ends of maintenance
    renewals: list[tuple[int, EventKind]] = []  # cleanings and swaps that the frames have yet to reach
    unmeasured: list[int] = []  # cleanings whose step is still to be measured


class ProbeChecks:
    """Without a context nothing is recorded or saved."""

    __slots__ = ("_history", "_periods", "_state", "_window", "_window_changed")

    def __init__(self, context: StationContext | None = None) -> None:
        self._history = context.history if context else None
        frames = context.frames if context else FrameState()
        frames.scan += kernel.new_state().tobytes()[len(frames.scan) :]  # an older release had fewer slots
        self._state = np.frombuffer(frames.scan, "<f8")  # a view, so the context's checkpoint keeps it
        self._window = (context and load_state(context.history, _WINDOW_NAME, _Window)) or _Window()
        self._periods = maintenance_periods(self._window.marks)
        self._window_changed = False

    @property
    def fouled(self) -> bool:
        """Whether the water was last seen through a fouled window that has not been cleaned since."""
        return bool(self._state[kernel.IS_FOULED]) and not self._window.renewals

    @property
    def cleaning_due(self) -> bool:
        """Comes on some days before `fouled`, and also for a coating that shows only in the UV."""
        return (self._window.due and not self._window.renewals) or self.fouled

    def check(self, spectra: Spectra) -> Reasons:
        """What is wrong with each spectrum. Call it before the frames are added to the history."""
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
        scan, times = kernel.compiled_scan(), np.ascontiguousarray(spectra.times, np.int64)
        row = scan(absorbance, times, channels, self._periods, self._state, reasons, 0)
        while row < len(times):
            self._catch_up(int(times[row]), (spectra, reasons, row))
            row = scan(absorbance, times, channels, self._periods, self._state, reasons, row)
        return reasons

    def take_event(self, event: Event) -> None:
        """Events may come in any order, before their frames or after them."""
        window, mark = self._window, (event.time, event.kind)
        newest = int(max(self._state[kernel.PREVIOUS_TIME], EARLIEST - 1))
        if event.kind in MAINTENANCE_MARKS:
            marks = sorted({*window.marks, mark})
            past = sum(time <= newest for time, _ in marks)
            window.marks = marks[max(0, past - _PAST_MARKS) :][-_MOST_MARKS:]
            self._periods = maintenance_periods(window.marks)
        elif event.kind in RENEWALS:
            window.renewals = sorted({*window.renewals, mark})[-_MOST_MARKS:]
            if event.kind is EventKind.CLEANING:
                window.unmeasured = sorted({*window.unmeasured, event.time})[-_MOST_MARKS:]
            self._catch_up(newest)
        self._window_changed = True

    def checkpoint(self) -> None:
        if self._window_changed and self._history is not None:
            save_state(self._history, _WINDOW_NAME, self._window)
            self._window_changed = False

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
