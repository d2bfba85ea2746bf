"""Where lab results are filed: paired now or when their frames come, then judged."""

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
from streamproc.station.lifecycle.policy import Policy
from streamproc.station.quality.checks import ProbeChecks
from streamproc.station.state import AnalyteState

MAX_ANALYTES = 64
_LOOK_BACK = 2_000  # results
# Short of proven fouling, a call to clean may be a false alarm: it holds a re-tune back for so many results.
_AWAIT_CLEANING = 4


class LabProcessor:
    def __init__(self, book: StationContext, checks: ProbeChecks, watch: FrameAlarms, policy: Policy) -> None:
        self._book, self._checks, self._watch, self._policy = book, checks, watch, policy

    def take(self, result: LabResult) -> None:
        if result.time is None:
            raise InputError(f"the lab result of sample {result.sample!r} needs its sampling time")
        earlier = self._book.history.record(LabRecord, result.key)
        if earlier is not None and result.withdrawn:
            result = replace(earlier.result, withdrawn=True)  # keep the value that was withdrawn
        if earlier is not None and earlier.result == result:
            return
        record = self._file(result, earlier)
        if not result.withdrawn:
            self._watch.note_sample(record.time)
            self.await_frames(record, after=self._book.frames.newest)

    def near_late_frames(self, times: Times, late: Mask) -> dict[int, list[LabRecord]]:
        """The results that each late frame may belong to."""
        if not late.any():
            return {}
        settings, rows = self._book.settings, np.flatnonzero(late)
        sampled, window = times[rows] - settings.clock_offset, settings.pairing_window
        start, end = int(sampled.min()) - window, int(sampled.max()) + window
        near: dict[int, list[LabRecord]] = {}
        for record in self._book.history.records(LabRecord, start, end):
            for row in rows[abs(sampled - record.time) <= window].tolist():
                near.setdefault(row, []).append(record)
        return near

    def await_frames(self, record: LabRecord, after: int) -> None:
        """Pair again once frames reach the sampling time, and for good once they are past its window."""
        settings, due = self._book.settings, self._book.state.pairings_due
        moment = record.time + settings.clock_offset
        for time in (moment, moment + settings.pairing_window + 1):
            entry = (time, record.time)
            at = bisect_right(due, entry)
            if time > after and not (at and due[at - 1] == entry):
                insort(due, entry)
                self._book.changed = True

    def pair_due(self, frame_time: int) -> None:
        due = self._book.state.pairings_due
        count = bisect_right(due, (frame_time, LATEST))
        settled = sorted({sampled for _, sampled in due[:count]})
        del due[:count]
        for sampled in settled:
            self.pair_again(sampled, sampled)

    def pair_again(self, start: int, end: int) -> None:
        history = self._book.history
        for record in sorted(history.records(LabRecord, start, end), key=lambda one: (one.time, one.key)):
            self._file(record.result, history.record(LabRecord, record.key))

    def _file(self, result: LabResult, earlier: LabRecord | None) -> LabRecord:
        book, tracks = self._book, self._book.state.tracks
        if result.withdrawn and earlier is not None and earlier.result == result:
            return earlier
        assert result.time is not None
        if result.analyte not in tracks and len(tracks) >= MAX_ANALYTES:
            note = f"a station follows at most {MAX_ANALYTES} analytes"
            book.history.add(record := LabRecord(result.time, result, LabState.UNPAIRED, note))
            return record
        track = tracks.setdefault(result.analyte, AnalyteState())
        record = pair_result(book, track, result)
        if earlier is not None and (record == earlier or _same_pairing(record, earlier)):
            return earlier
        book.history.add(record)
        was_paired = earlier is not None and bool(earlier.spectrum)
        # A withdrawal may concern a sample of the installed model, which was never paired here.
        if record.spectrum or was_paired or result.withdrawn:
            self._judge(track, record, was_paired)
        if result.withdrawn and track.standing is None and self._all_withdrawn(result.analyte):
            del tracks[result.analyte]
        return record

    def _all_withdrawn(self, analyte: str) -> bool:
        return all(record.result.withdrawn for record in self._book.lab_records(analyte, _LOOK_BACK))

    def _judge(self, track: AnalyteState, record: LabRecord, was_paired: bool) -> None:
        analyte, checks = record.result.analyte, self._checks
        track.since_cleaning_due = track.since_cleaning_due + 1 if checks.cleaning_due else 0
        fouling = checks.fouled or 0 < track.since_cleaning_due <= _AWAIT_CLEANING
        assess(self._book, analyte, track, record.time, fouling)
        record = self._book.history.record(LabRecord, record.key) or record
        track.stale |= was_paired or record.state is not LabState.QUERIED
        track.since_search += not was_paired and record.state is LabState.PAIRED
        self._policy.after_result(track, record, fouling)


def _same_pairing(record: LabRecord, earlier: LabRecord) -> bool:
    return bool(record.spectrum) and (record.result, record.spectrum) == (earlier.result, earlier.spectrum)
