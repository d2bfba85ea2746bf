"""The alarms that frames raise. A late frame is news to none of them."""

from functools import partial

import numpy as np
from msgspec import Struct

from streamproc.domain.arrays import Mask, Reasons, Times
from streamproc.domain.flags import NO_VALUE, PROBE_FAULTS, Reason, explain
from streamproc.domain.records import AlarmKind, DecisionKind
from streamproc.domain.times import DAY, EARLIEST, format_time
from streamproc.station.drift import spectra_have_moved
from streamproc.station.latch import Latch, Turn, follow_named
from streamproc.station.ledger import Published
from streamproc.station.limits import LimitWatch
from streamproc.station.logbook import Logbook
from streamproc.station.state import recall, remember

_FOULED = int(Reason.FOULED)
_OUTSIDE = int(Reason.OUTSIDE_CALIBRATION)
_UNTRUSTED = PROBE_FAULTS | NO_VALUE
_FAULTS = _UNTRUSTED & ~int(Reason.FOULED | Reason.MAINTENANCE)

_CONDITION_FRAMES = (3, 6)  # in a row, to turn an alarm on and to turn it off
_DAYS_KEPT = 60
_BETWEEN_REQUESTS = 3 * DAY  # one storm is one request


class _WatchState(Struct):
    newest: int = EARLIEST
    day_end: int = EARLIEST
    sound_today: int = 0
    outside_today: int = 0
    daily_percent: bytes = b""  # of sound frames that were outside the calibration
    latches: dict[str, Latch] = {}  # only those not at rest
    limits: dict[str, Latch] = {}


class FrameWatch:
    def __init__(self, book: Logbook) -> None:
        self._book = book
        self._state = recall(book.ledger, "watch", _WatchState) or _WatchState()
        self._changed = False
        self._limits = LimitWatch(book, self._state.limits)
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
        turns: list[Turn] = []
        if present & (_UNTRUSTED | _OUTSIDE) or state.latches:
            turns += self._follow_conditions(times, reasons)
        else:
            state.sound_today += len(times)
        if self._limits.ladders:
            turns += self._limits.follow(readings, times)
        for time, act in sorted(turns, key=lambda turn: turn[0]):
            self._book.advance(time)
            act()
        state.newest = int(times[-1])
        self._book.advance(state.newest)

    def _follow(self, name: str, raising: Mask) -> list[tuple[int, bool]]:
        return follow_named(self._state.latches, name, raising, ~raising, _CONDITION_FRAMES)

    def _follow_conditions(self, times: Times, reasons: Reasons) -> list[Turn]:
        faulty, fouled = (reasons & _FAULTS) != 0, (reasons & _FOULED) != 0
        sound = (reasons & _UNTRUSTED) == 0
        outside = (reasons[sound] & _OUTSIDE) != 0
        self._state.sound_today += len(outside)
        self._state.outside_today += int(np.count_nonzero(outside))
        turns: list[Turn] = [
            (int(times[at]), partial(self._turn_fault, on, int(reasons[at])))
            for at, on in self._follow("fault", faulty)
        ]
        turns += [
            (int(times[at]), partial(self.note_cleaning, due=True))
            for at, on in self._follow("fouled", fouled)
            if on
        ]
        turns += [
            (int(times[sound][at]), partial(self._turn_unusual, on))
            for at, on in self._follow("unusual", outside)
        ]
        return turns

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
        elif book.alarmed(AlarmKind.LAB_OVERDUE):
            self._look_for_overdue()
        if state.samples_asked and time >= state.samples_asked[-1]:
            book.clear_alarm(AlarmKind.SAMPLE_WANTED, "", text)

    def close_day(self, cleaning_due: bool) -> None:
        """The checks that need no more than one look a day."""
        state = self._state
        state.day_end = (state.newest // DAY + 1) * DAY
        self.note_cleaning(cleaning_due)
        self._look_for_overdue()
        self._limits.forget_removed()
        if state.sound_today:
            percent = 100 * state.outside_today // state.sound_today
            state.daily_percent = state.daily_percent[1 - _DAYS_KEPT :] + bytes([percent])
            state.sound_today = state.outside_today = 0
            self._judge_spectra(cleaning_due)

    def _look_for_overdue(self) -> None:
        book = self._book
        since = max(book.state.first_frame or 0, book.state.last_sampled or 0)
        if 0 < book.settings.lab_overdue < self._state.newest - since:
            text = f"no lab result since {format_time(since)}"
            book.raise_alarm(AlarmKind.LAB_OVERDUE, "", text, again=text not in book.state.alarms.values())
        else:
            book.clear_alarm(AlarmKind.LAB_OVERDUE, "", "no lab result is overdue")

    def _judge_spectra(self, cleaning_due: bool) -> None:
        book, days = self._book, self._state.daily_percent
        if book.alarmed(AlarmKind.DRIFT):
            if max(days[-3:]) < 20:
                book.clear_alarm(AlarmKind.DRIFT, "", "spectra have been inside the calibration for 3 days")
                self._state.daily_percent = days[-3:]
        elif not cleaning_due and spectra_have_moved(days):
            text = (
                f"{sum(days[-5:]) // len(days[-5:])}% of the spectra in the days up to "
                f"{format_time(book.state.now)} lay outside the calibration (ADWIN on T² and Q), "
                "with no sign of fouling then"
            )
            book.decide(DecisionKind.DRIFT, "", text)
            book.raise_alarm(AlarmKind.DRIFT, "", text)
            self._ask_for_sample("the water has changed")
            for track in book.state.tracks.values():
                track.unfamiliar, track.rejections = True, 0
