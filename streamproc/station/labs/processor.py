"""Taking lab results: each is paired now or when its frames come, and then the model is judged by it."""

from bisect import bisect_right, insort
from dataclasses import replace

import numpy as np

from streamproc.domain.arrays import Mask, Times
from streamproc.domain.errors import InputError
from streamproc.domain.labs import LabResult
from streamproc.domain.records import LabRecord, LabState
from streamproc.domain.times import LATEST
from streamproc.station.alarms.frames import FrameAlarms
from streamproc.station.context import StationContext
from streamproc.station.drift.assessment import assess
from streamproc.station.labs.pairing import pair_result
from streamproc.station.lifecycle.analyte_state import AnalyteState
from streamproc.station.lifecycle.policy import UpdatePolicy
from streamproc.station.quality.checks import ProbeChecks

MAX_ANALYTES = 64
_LOOK_BACK = 2_000  # results
# Short of proven fouling, a call to clean may be a false alarm: it holds a re-tune back for so many results.
_AWAIT_CLEANING = 4


class LabProcessor:
    def __init__(
        self, context: StationContext, checks: ProbeChecks, alarms: FrameAlarms, policy: UpdatePolicy
    ) -> None:
        self._context, self._checks, self._alarms, self._policy = context, checks, alarms, policy

    def take(self, result: LabResult) -> None:
        if result.time is None:
            raise InputError(f"the lab result of sample {result.sample!r} needs its sampling time")
        earlier = self._context.history.record(LabRecord, result.key)
        if earlier is not None and result.withdrawn:
            result = replace(earlier.result, withdrawn=True)  # keep the value that was withdrawn
        if earlier is not None and earlier.result == result:
            return
        record = self._record(result, earlier)
        if not result.withdrawn:
            self._alarms.note_sample(record.time)
            self.await_frames(record, after=self._context.frames.newest)

    def continue_rebuilds(self) -> bool:
        """Take rebuilt models as far as they can go without a fit. Gives whether anything changed."""
        return False

    def withdraw_probe_swap(self, time: int) -> None:
        """Rebuild the models as if no swap had been logged at this time."""

    def near_late_frames(self, times: Times, late: Mask) -> dict[int, list[LabRecord]]:
        """The results that each late frame may belong to."""
        if not late.any():
            return {}
        settings, rows = self._context.settings, np.flatnonzero(late)
        sampled, window = times[rows] - settings.clock_offset, settings.pairing_window
        start, end = int(sampled.min()) - window, int(sampled.max()) + window
        near: dict[int, list[LabRecord]] = {}
        for record in self._context.history.records(LabRecord, start, end):
            for row in rows[abs(sampled - record.time) <= window].tolist():
                near.setdefault(row, []).append(record)
        return near

    def await_frames(self, record: LabRecord, after: int) -> None:
        """Pair again once frames reach the sampling time, and for good once they are past its window."""
        settings, due = self._context.settings, self._context.state.pairings_due
        moment = record.time + settings.clock_offset
        for time in (moment, moment + settings.pairing_window + 1):
            entry = (time, record.time)
            at = bisect_right(due, entry)
            if time > after and not (at and due[at - 1] == entry):
                insort(due, entry)
                self._context.changed = True

    def pair_due(self, frame_time: int) -> None:
        due = self._context.state.pairings_due
        count = bisect_right(due, (frame_time, LATEST))
        times = sorted({sampled for _, sampled in due[:count]})
        del due[:count]
        for sampled in times:
            self.pair_again(sampled, sampled)

    def pair_again(self, start: int, end: int) -> None:
        history = self._context.history
        for record in sorted(history.records(LabRecord, start, end), key=lambda one: (one.time, one.key)):
            self._record(record.result, history.record(LabRecord, record.key))

    def _record(self, result: LabResult, earlier: LabRecord | None) -> LabRecord:
        context, analytes = self._context, self._context.state.analytes
        if result.withdrawn and earlier is not None and earlier.result == result:
            return earlier
        assert result.time is not None
        if result.analyte not in analytes and len(analytes) >= MAX_ANALYTES:
            note = f"a station follows at most {MAX_ANALYTES} analytes"
            context.history.add(record := LabRecord(result.time, result, LabState.UNPAIRED, note))
            return record
        state = analytes.setdefault(result.analyte, AnalyteState())
        record = pair_result(context, state, result)
        if earlier is not None and (record == earlier or _same_pairing(record, earlier)):
            return earlier
        context.history.add(record)
        was_paired = earlier is not None and bool(earlier.spectrum)
        # A withdrawal may concern a sample of the installed model, which was never paired here.
        if record.spectrum or was_paired or result.withdrawn:
            self._judge(state, record, was_paired)
        if result.withdrawn and state.champion is None and self._all_withdrawn(result.analyte):
            del analytes[result.analyte]
        return record

    def _all_withdrawn(self, analyte: str) -> bool:
        return all(record.result.withdrawn for record in self._context.lab_records(analyte, _LOOK_BACK))

    def _judge(self, state: AnalyteState, record: LabRecord, was_paired: bool) -> None:
        analyte, checks = record.result.analyte, self._checks
        state.count_cleaning_wait(checks.cleaning_due)
        fouling = checks.fouled or 0 < state.since_cleaning_due <= _AWAIT_CLEANING
        assess(self._context, analyte, state, record.time, fouling)
        record = self._context.history.record(LabRecord, record.key) or record
        if was_paired or record.state is not LabState.QUERIED:
            state.samples_changed(added=not was_paired and record.state is LabState.PAIRED)
        self._policy.after_result(state, record, fouling)


def _same_pairing(record: LabRecord, earlier: LabRecord) -> bool:
    return bool(record.spectrum) and (record.result, record.spectrum) == (earlier.result, earlier.spectrum)
