"""Taking lab results: each is paired now or when its frames come, and then the model is judged by it."""

from bisect import bisect_right, insort
from dataclasses import replace

import numpy as np

from streamproc.calibration.pairing import LONGEST_COMPOSITE, sampling_period
from streamproc.domain.arrays import Mask, Times
from streamproc.domain.errors import InputError
from streamproc.domain.events import Event, EventKind
from streamproc.domain.labs import LabResult
from streamproc.domain.marks import VERDICTS, Mark, rejected
from streamproc.domain.records import DecisionKind, LabRecord, LabState
from streamproc.domain.references import reference_to
from streamproc.domain.times import LATEST
from streamproc.station.alarms.frames import FrameAlarms
from streamproc.station.alarms.limits import end_limit_alarm
from streamproc.station.context import StationContext
from streamproc.station.drift.assessment import announce_drift, assess
from streamproc.station.labs.conflicts import (
    LOOK_BACK,
    judge_conflict,
    note_overwritten,
    query_contradicted,
    record_query,
    release_mispaired,
    screen,
    vouch_for_gain,
)
from streamproc.station.labs.pairing import pair_result, with_residual
from streamproc.station.lifecycle.analyte_state import AnalyteState
from streamproc.station.lifecycle.fits import FitResult
from streamproc.station.lifecycle.policy import UpdatePolicy
from streamproc.station.lifecycle.registry import ensure_analyte, follow_probe, rewind
from streamproc.station.lifecycle.training import has_changed_results, rests_on_changed_results
from streamproc.station.lifecycle.turns import Turn, give_turn, load_turn, take_turn
from streamproc.station.quality.checks import ProbeChecks

MAX_ANALYTES = 64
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
        # A sheet that is imported again must not undo a confirmation.
        if earlier is not None and earlier.result in (result, replace(result, confirmed=True)):
            return
        record = self._record(result, earlier)
        if not result.withdrawn:
            self._alarms.note_sample(record.time)
            self.await_frames(record, after=self._context.frames.newest)

    def near_late_frames(self, times: Times, late: Mask) -> dict[int, list[LabRecord]]:
        """The results that each late frame may belong to."""
        if not late.any():
            return {}
        settings, rows = self._context.settings, np.flatnonzero(late)
        sampled, window = times[rows] - settings.clock_offset, settings.pairing_window
        start, end = int(sampled.min()) - window, int(sampled.max()) + window
        near: dict[int, list[LabRecord]] = {}
        for record in self.sampled_between(start, end):
            first, last = sampling_period(record.result)
            for row in rows[(first - window <= sampled) & (sampled <= last + window)].tolist():
                near.setdefault(row, []).append(record)
        return near

    def sampled_between(self, start: int, end: int = LATEST) -> list[LabRecord]:
        """Return the grab samples of a period, and the composites that overlap it."""
        records = self._context.history.records(LabRecord, start - LONGEST_COMPOSITE, end)
        return [record for record in records if sampling_period(record.result)[1] >= start]

    def await_frames(self, record: LabRecord, after: int) -> None:
        """Pair again once frames reach the end of the sampling, and for good once they are past its window."""
        settings, due = self._context.settings, self._context.state.pairings_due
        _, moment = sampling_period(record.result, settings.clock_offset)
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
            self._pair(self._context.history.records(LabRecord, sampled, sampled))

    def pair_again(self, start: int, end: int) -> None:
        self._pair(self.sampled_between(start, end))

    def _pair(self, records: list[LabRecord]) -> None:
        history = self._context.history
        for record in sorted(records, key=lambda one: (one.time, one.key)):
            self._record(record.result, history.record(LabRecord, record.key))

    def _record(self, result: LabResult, earlier: LabRecord | None) -> LabRecord:
        context, analytes, analyte = self._context, self._context.state.analytes, result.analyte
        if result.withdrawn and earlier is not None and earlier.result == result:
            return earlier
        assert result.time is not None
        if analyte not in analytes and len(analytes) >= MAX_ANALYTES:
            note = f"a station follows at most {MAX_ANALYTES} analytes"
            context.history.add(record := LabRecord(result.time, result, LabState.UNPAIRED, note))
            return record
        state = ensure_analyte(context, analyte)
        record, has_frames = pair_result(context, state, result)
        if earlier is not None and _same_pairing(record, earlier):
            return earlier
        if earlier is not None and self._has_had_turn(earlier):
            record = note_overwritten(state, replace(record, turn=earlier.turn), earlier)
            self._revise(state, record, earlier)
        elif has_frames or result.withdrawn:  # a withdrawal may concern a sample of the installed model
            turn = Turn(record.key, fouled=self._checks.fouled, cleaning_due=self._checks.cleaning_due)
            context.history.add(record := replace(record, turn=give_turn(context, analyte, turn)))
            if not state.rebuilding:
                self._judge(state, record, turn)
        else:
            context.history.add(record)
        if not (state.rebuilding and record.turn > state.first_turn):  # or its turn will come
            self._check_installed_model(state, record)
        if state.has_changes and (record.spectrum or result.withdrawn or (earlier and earlier.spectrum)):
            state.note_cause(reference_to(record))
        if result.withdrawn:
            self._forget_if_empty(analyte)
        return record

    def _was_reviewed(self, result: LabResult) -> bool:
        """Whether a verdict touches its frames, or did before it was undone."""
        settings, marks = self._context.settings, self._context.history.marks()
        start, end = sampling_period(result, settings.clock_offset)
        start, end = start - settings.pairing_window, end + settings.pairing_window + 1
        return any(
            mark.kind in VERDICTS and mark.concerns(result.analyte) and mark.overlaps(start, end)
            for mark in marks
        )

    def _has_had_turn(self, record: LabRecord) -> bool:
        """Results that release 0.1.0 paired have had one, though it has no number."""
        turn = load_turn(self._context, record.result.analyte, record.turn)
        return turn.result == record.key if turn else bool(record.spectrum)

    def _revise(self, state: AnalyteState, record: LabRecord, earlier: LabRecord) -> None:
        context, champion = self._context, state.champion
        context.history.add(record)
        restores_installed = (
            earlier.result.withdrawn and champion and champion.origin
        )  # it needs no frames here
        if record.turn > state.turns_taken or not (record.spectrum or earlier.spectrum or restores_installed):
            return
        better_frames = record.spectrum and earlier.spectrum and record.result == earlier.result
        better_frames = better_frames and not self._was_reviewed(record.result)
        if not (better_frames or (champion and record.time < champion.since)):
            state.want_rebuild(record.turn)
        if state.rebuild_from is None or state.pinned:
            turn = Turn(fouled=self._checks.fouled, cleaning_due=self._checks.cleaning_due)
            self._judge(state, record, turn, again=True)
        if state.pinned:
            self._check_model_in_force(state)

    def _judge(self, state: AnalyteState, record: LabRecord, turn: Turn, again: bool = False) -> None:
        context, analyte = self._context, record.result.analyte
        if not (record.spectrum or again):
            return
        if record.spectrum and (screened := screen(context, state, record)) != record:
            context.history.add(record := screened)
            if record.held:
                record_query(context, record)
        state.count_cleaning_wait(turn.cleaning_due)
        fouling = turn.fouled or 0 < state.since_cleaning_due <= _AWAIT_CLEANING
        assess(context, analyte, state, record.time, fouling)
        judge_conflict(context, analyte, state)
        if record.gain_step and not state.rebuilding and vouch_for_gain(context, analyte, state):
            self._checks.settle_gain()
        record = context.history.record(LabRecord, record.key) or record
        if again or record.state is not LabState.QUERIED:
            state.samples_changed(added=not again and record.state is LabState.PAIRED)
        self._policy.after_result(state, record, fouling)

    def _check_installed_model(self, state: AnalyteState, record: LabRecord) -> None:
        """The station has no turns for the results behind an installed model, so it calibrates that again."""
        context, champion, offset = self._context, state.champion, self._context.settings.clock_offset
        early = record.time + offset < state.judged_from and record.state is not LabState.UNPAIRED
        if champion and champion.origin and state.is_fitted_here and early:
            installed = context.history.model(champion.origin)
            samples = installed.samples
            if samples.spectra.times is not None:
                own = samples.take(samples.spectra.times == record.time + offset)
                if has_changed_results(context.history, own, offset):
                    state.want_recalibration()
                    self._check_model_in_force(state)

    def follow_mark(self, mark: Mark) -> None:
        """Calibrate again each installed model that has samples from the period of a verdict, or of its undoing."""
        history = self._context.history
        others = [one for one in history.marks() if one.number != mark.number]
        with_it = sorted([*others, replace(mark, undone=None)], key=lambda one: one.number)
        for analyte, state in self._context.state.analytes.items():
            if mark.concerns(analyte) and state.champion and state.champion.origin and state.is_fitted_here:
                times = history.model(state.champion.origin).samples.spectra.times
                if (
                    times is not None
                    and (rejected(others, analyte, times) != rejected(with_it, analyte, times)).any()
                ):
                    state.want_recalibration()
                    self._check_model_in_force(state)

    def _check_model_in_force(self, state: AnalyteState) -> None:
        history, offset = self._context.history, self._context.settings.clock_offset
        if state.champion and state.has_own_model:
            state.set_outdated(rests_on_changed_results(history, history.model(state.champion.model), offset))

    def _forget_if_empty(self, analyte: str) -> None:
        """An analyte that was only ever a typing mistake goes with its last result."""
        context, state = self._context, self._context.state.analytes[analyte]
        if state.champion or state.rebuilding:
            return
        if all(record.result.withdrawn for record in context.lab_records(analyte, LOOK_BACK)):
            del context.state.analytes[analyte]

    def take_fit(self, result: FitResult) -> None:
        state = self._context.state.analytes.get(result.analyte)
        lag = state and state.lag
        self._policy.take_fit(result)
        if state and state.lag != lag:
            release_mispaired(self._context, result.analyte, state)
        if state and state.recalibration_wanted:  # the fit may have begun before the change
            self._check_model_in_force(state)
        if state and state.champion and state.champion.model == result.model.id and not state.rebuilding:
            query_contradicted(self._context, result.analyte, state, result.model)

    def withdraw_probe_swap(self, time: int) -> None:
        """Rebuild the models as if no swap had been logged at this time."""
        for analyte, state in self._context.state.analytes.items():
            if state.probe_changed == time:  # at once, for a pinned model
                state.trust_new_probe()
            for number in range(state.turns_taken, state.first_turn, -1):
                if (turn := load_turn(self._context, analyte, number)) and turn.probe_swap == time:
                    state.want_rebuild(number)

    def continue_rebuilds(self) -> bool:
        """Take rebuilds as far as they can go without a fit. Gives whether there are any."""
        analytes = self._context.state.analytes
        rebuilding = [analyte for analyte, state in analytes.items() if state.rebuilding]
        for state in analytes.values():
            self._context.changed |= not state.fits_asked
            state.note_fits_asked()
        for analyte in rebuilding:
            self._rebuild(analyte)
        return bool(rebuilding)

    def _rebuild(self, analyte: str) -> None:
        context = self._context
        state = rewind(context, analyte)
        while True:
            turn = load_turn(context, analyte, state.turns_taken + 1)
            fitting = state.job or state.next_fit(context.settings.min_samples)
            if fitting and (turn is None or turn.after_fits):
                return
            if turn is None:
                break
            take_turn(context, analyte, turn)
            self._take_again(analyte, state, turn)
        causes = state.causes
        follow_probe(context, analyte, context.state.probe_changes.since)
        state.end_rebuild(context.now)
        self._check_model_in_force(state)
        if state.champion:
            query_contradicted(context, analyte, state, context.history.model(state.champion.model))
        else:
            end_limit_alarm(context, analyte, f"too few results are left for a model of {analyte}")
        announce_drift(context, analyte, state)
        judge_conflict(context, analyte, state)
        model = state.champion.model if state.champion else ""
        outcome = (
            "the model is as if they had been so from the start" if model else "too few results are left"
        )
        context.decide(
            DecisionKind.REBUILT,
            analyte,
            f"rebuilt after a change to lab results or events: {outcome}",
            model,
            causes,
        )
        self._forget_if_empty(analyte)

    def _take_again(self, analyte: str, state: AnalyteState, turn: Turn) -> None:
        history = self._context.history
        follow_probe(self._context, analyte, turn.probe_seen)
        if turn.probe_swap is not None:
            swap = history.record(Event, Event(turn.probe_swap, EventKind.PROBE_SWAP).key)
            if swap and not swap.withdrawn:
                follow_probe(self._context, analyte, turn.probe_seen, turn.probe_swap)
                if state.champion:
                    state.doubt_probe(turn.probe_swap, may_return=False)
        elif record := history.record(LabRecord, turn.result):
            if record.spectrum:
                if (revised := with_residual(self._context, state, record)) != record:
                    history.add(revised)
                self._judge(state, revised, turn)
            self._check_installed_model(state, record)


def _same_pairing(record: LabRecord, earlier: LabRecord) -> bool:
    if replace(record, turn=earlier.turn) == earlier:
        return True
    return bool(record.spectrum) and (record.result, record.spectrum) == (earlier.result, earlier.spectrum)
