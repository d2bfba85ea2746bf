"""The alarms that frames raise. A late frame is news to none of them."""

from collections.abc import Callable
from functools import partial

import numpy as np
from msgspec import Struct

from streamproc.domain.arrays import Floats, Mask, Reasons, Times
from streamproc.domain.flags import NO_VALUE, PROBE_FAULTS, Reason, explain
from streamproc.domain.records import AlarmKind, DecisionKind
from streamproc.domain.times import DAY, EARLIEST, format_duration, format_time
from streamproc.station.drift import spectra_have_moved
from streamproc.station.latch import Latch
from streamproc.station.ledger import Published
from streamproc.station.logbook import Logbook
from streamproc.station.settings import Limit
from streamproc.station.state import recall, remember

_FOULED = int(Reason.FOULED)
_OUTSIDE = int(Reason.OUTSIDE_CALIBRATION)
_UNTRUSTED = PROBE_FAULTS | NO_VALUE
_FAILED = _UNTRUSTED & ~_FOULED
_FAULTS = _FAILED & ~int(Reason.MAINTENANCE)

# Frames in a row that turn an alarm on, and off.
_LIMIT_FRAMES = (2, 3)
_CONDITION_FRAMES = (3, 6)
_DEADBAND = 0.05  # of a limit
_DAYS_KEPT = 60
_BETWEEN_REQUESTS = 3 * DAY  # one storm is one request

_Turn = tuple[int, Callable[[], None]]


class _WatchState(Struct):
    newest: int = EARLIEST
    first: int | None = None
    day_end: int = EARLIEST
    sound_today: int = 0
    outside_today: int = 0
    daily_percent: bytes = b""  # of sound frames that were outside the calibration
    latches: dict[str, Latch] = {}  # only those not at rest


class FrameWatch:
    def __init__(self, book: Logbook) -> None:
        self._book = book
        self._state = recall(book.ledger, "watch", _WatchState) or _WatchState()
        self._changed = False
        self._ladders: dict[str, list[Limit]] = {}
        for limit in sorted(book.settings.limits, key=lambda limit: limit.above):
            self._ladders.setdefault(limit.analyte, []).append(limit)
        book.advance(self._state.newest)

    @property
    def newest(self) -> int:
        return self._state.newest

    @property
    def day_end(self) -> int:
        """`close_day` is due after the first frame at or past this time."""
        return self._state.day_end

    def checkpoint(self) -> None:
        if self._changed:
            remember(self._book.ledger, "watch", self._state)
            self._changed = False

    def take(self, published: Published) -> None:
        """Frames in time order, all newer than any before."""
        state, readings, times = self._state, published.readings, published.times
        self._changed = True
        reasons = np.bitwise_or.reduce(readings.reasons) if readings.analytes else published.checks
        present = int(np.bitwise_or.reduce(reasons))
        turns: list[_Turn] = []
        if present & (_UNTRUSTED | _OUTSIDE) or state.latches:
            turns += self._follow_conditions(times, reasons)
        else:
            state.sound_today += len(times)
        for analyte, ladder in self._ladders.items():
            if analyte in readings.analytes:
                row = readings.analytes.index(analyte)
                turns += self._follow_limits(ladder, times, readings.value[row], readings.reasons[row])
        for time, act in sorted(turns, key=lambda turn: turn[0]):
            self._book.advance(time)
            act()
        state.newest = int(times[-1])
        self._book.advance(state.newest)

    def _follow(
        self, name: str, raising: Mask, clearing: Mask, frames: tuple[int, int]
    ) -> list[tuple[int, bool]]:
        latch = self._state.latches.pop(name, None) or Latch()
        turns = latch.follow(raising, clearing, *frames)
        if not latch.at_rest:
            self._state.latches[name] = latch
        return turns

    def _follow_conditions(self, times: Times, reasons: Reasons) -> list[_Turn]:
        faulty, fouled = (reasons & _FAULTS) != 0, (reasons & _FOULED) != 0
        sound = (reasons & _UNTRUSTED) == 0
        outside = (reasons[sound] & _OUTSIDE) != 0
        self._state.sound_today += len(outside)
        self._state.outside_today += int(np.count_nonzero(outside))
        turns: list[_Turn] = [
            (int(times[at]), partial(self._turn_fault, on, int(reasons[at])))
            for at, on in self._follow("fault", faulty, ~faulty, _CONDITION_FRAMES)
        ]
        turns += [
            (int(times[at]), partial(self.note_cleaning, due=True))
            for at, on in self._follow("fouled", fouled, ~fouled, _CONDITION_FRAMES)
            if on
        ]
        turns += [
            (int(times[sound][at]), partial(self._turn_unusual, on))
            for at, on in self._follow("unusual", outside, ~outside, _CONDITION_FRAMES)
        ]
        return turns

    def _follow_limits(
        self, ladder: list[Limit], times: Times, value: Floats, reasons: Reasons
    ) -> list[_Turn]:
        counted = (reasons & _FAILED) == 0
        value = value[counted]
        names = [f"{limit.analyte}>{limit.above}" for limit in ladder]
        held = [name in self._state.latches and self._state.latches[name].active for name in names]
        rungs_turned: dict[int, list[tuple[int, bool]]] = {}
        for rung, (name, limit) in enumerate(zip(names, ladder, strict=True)):
            below = value < limit.above - _DEADBAND * abs(limit.above)
            for at, on in self._follow(name, value > limit.above, below, _LIMIT_FRAMES):
                rungs_turned.setdefault(at, []).append((rung, on))
        turns: list[_Turn] = []
        for at in sorted(rungs_turned):
            for rung, on in rungs_turned[at]:
                held[rung] = on
            exceeded = [limit for limit, on in zip(ladder, held, strict=True) if on]
            turns.append((int(times[counted][at]), partial(self._turn_limit, ladder[0], exceeded, value[at])))
        return turns

    def _turn_limit(self, lowest: Limit, exceeded: list[Limit], value: float) -> None:
        limit = exceeded[-1] if exceeded else lowest
        standing = self._book.state.tracks[limit.analyte].standing
        reading = f"{limit.analyte} is {value:.3g} {standing.unit if standing else ''}".strip()
        named = f"{limit.name or 'the limit'} ({limit.above:g})"
        if exceeded:
            self._book.raise_alarm(
                AlarmKind.LIMIT_EXCEEDED, limit.analyte, f"{reading}, above {named}", again=True
            )
        else:
            self._book.clear_alarm(AlarmKind.LIMIT_EXCEEDED, limit.analyte, f"{reading}, back under {named}")

    def _turn_fault(self, on: bool, reasons: int) -> None:
        if on:
            self._book.raise_alarm(AlarmKind.PROBE_FAULT, "", explain(reasons & _FAULTS)[1])
        else:
            self._book.clear_alarm(AlarmKind.PROBE_FAULT, "", "frames are sound again")

    def _turn_unusual(self, on: bool) -> None:
        text = "the water is unlike any that the model was calibrated on"
        if on:
            self._book.raise_alarm(AlarmKind.UNUSUAL_SPECTRUM, "", text)
            self._ask_for_sample(text)
        else:
            self._book.clear_alarm(AlarmKind.UNUSUAL_SPECTRUM, "", "the water is familiar again")
            self._book.clear_alarm(AlarmKind.SAMPLE_WANTED, "", "the unfamiliar water has passed")

    def _ask_for_sample(self, why: str) -> None:
        book, now = self._book, self._book.state.now
        asked = [time for time in book.state.samples_asked if now - time < 30 * DAY]
        budget = book.settings.samples_per_month
        if len(asked) >= budget or (asked and now - asked[-1] < _BETWEEN_REQUESTS):
            return
        book.state.samples_asked = [*asked, now]
        text = f"a grab sample now would help: {why}"
        book.decide(
            DecisionKind.SAMPLE_WANTED, "", f"{text} (request {len(asked) + 1} of {budget} in 30 days)"
        )
        book.raise_alarm(AlarmKind.SAMPLE_WANTED, "", text)

    def note_cleaning(self, due: bool) -> None:
        if due:
            self._book.raise_alarm(AlarmKind.CLEANING_DUE, "", "clean the probe: its window is fouling")
        else:
            self._book.clear_alarm(AlarmKind.CLEANING_DUE, "", "the window is clean")

    def note_sample(self, time: int) -> None:
        book, state = self._book, self._book.state
        state.last_sampled = max(time, state.last_sampled or time)
        text = f"a sample was taken at {format_time(time)}"
        if state.now - time <= book.settings.lab_overdue:
            book.clear_alarm(AlarmKind.LAB_OVERDUE, "", text)
        if state.samples_asked and time >= state.samples_asked[-1]:
            book.clear_alarm(AlarmKind.SAMPLE_WANTED, "", text)

    def close_day(self, cleaning_due: bool) -> None:
        """The checks that need no more than one look a day."""
        book, state = self._book, self._state
        state.day_end = (state.newest // DAY + 1) * DAY
        state.first = state.first or state.newest
        self.note_cleaning(cleaning_due)
        waited = state.newest - max(state.first, book.state.last_sampled or EARLIEST)
        if 0 < book.settings.lab_overdue < waited:
            book.raise_alarm(AlarmKind.LAB_OVERDUE, "", f"no lab result for {format_duration(waited)}")
        if state.sound_today:
            percent = 100 * state.outside_today // state.sound_today
            state.daily_percent = state.daily_percent[1 - _DAYS_KEPT :] + bytes([percent])
            state.sound_today = state.outside_today = 0
            self._judge_spectra(cleaning_due)

    def _judge_spectra(self, cleaning_due: bool) -> None:
        book, days = self._book, self._state.daily_percent
        if book.alarmed(AlarmKind.DRIFT):
            if max(days[-3:]) < 20:
                book.clear_alarm(AlarmKind.DRIFT, "", "spectra have been inside the calibration for 3 days")
                self._state.daily_percent = days[-3:]
        elif not cleaning_due and spectra_have_moved(days):
            text = (
                f"{sum(days[-5:]) // len(days[-5:])}% of the last days' spectra lie outside the calibration "
                "(ADWIN on T² and Q), and the window is not fouled"
            )
            book.decide(DecisionKind.DRIFT, "", text)
            book.raise_alarm(AlarmKind.DRIFT, "", text)
            self._ask_for_sample("the water has changed")
            for track in book.state.tracks.values():
                track.unfamiliar = True
