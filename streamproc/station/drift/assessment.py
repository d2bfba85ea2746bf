"""Judging an analyte's model after each change to its lab results, from the stored residuals alone."""

from dataclasses import replace
from itertools import takewhile
from statistics import fmean, median

from streamproc.domain.alarms import AlarmKind
from streamproc.domain.records import DecisionKind, DriftStatus, LabRecord, LabState
from streamproc.domain.times import format_time
from streamproc.station.context import CLEANING_CALL, StationContext
from streamproc.station.drift.detectors import ALARM_LEVEL, DriftLevel, judge_residuals
from streamproc.station.labs import residuals
from streamproc.station.state import AnalyteState

_RECORDS = 64  # over a year of weekly results; no detector remembers as much
_STRETCHES_KEPT = 48
_SHOWN = 5  # residuals in a decision's evidence
_CALM_LEVEL = 0.5  # of the threshold
_PROOF = 3  # results that it takes to believe that all is well again


def assess(book: StationContext, analyte: str, track: AnalyteState, sampled: int, fouling: bool) -> None:
    """`sampled` is the time of the result that came, changed or went."""
    if track.standing is None:
        return
    recent = book.lab_records(analyte, _RECORDS, track.judged_from)
    records = [record for record in recent if record.standardised is not None]
    if not track.standing.provisional:  # a borrowed model is in no position to doubt the lab
        _query_suspects(book, track, records)
    stretch = residuals.interval_stretch(records)
    if stretch != track.stretch:
        earlier = [entry for entry in track.stretches if entry[0] < book.state.now]
        track.stretches = [*earlier[1 - _STRETCHES_KEPT :], (book.state.now, stretch)]
    _check_new_probe(book, analyte, track, records)
    values = residuals.standardised(records, track.watched_from)
    verdict = judge_residuals(values)
    if verdict.drifting:
        _on_drift(book, analyte, track, _evidence(verdict, records, values), fouling)
    elif track.drifting and verdict.level < _CALM_LEVEL and len(values) >= _PROOF:
        track.drifting = track.awaits_cleaning = False
        book.clear_alarm(AlarmKind.DRIFT, analyte, "readings agree with the lab again")
    if records:
        time, coverage = max(sampled, records[-1].time), residuals.coverage(records)
        book.history.add(DriftStatus(time, analyte, verdict.level, ALARM_LEVEL, track.drifting, coverage))


def _query_suspects(book: StationContext, track: AnalyteState, records: list[LabRecord]) -> None:
    """Revises `records` in place, and in the history."""
    # The oldest of a full window has lost its earlier neighbour, so its verdict stands.
    for index in range(int(len(records) > _RECORDS // 2), len(records)):
        record, suspect = records[index], residuals.is_suspect(records, index)
        if suspect and record.state is LabState.PAIRED:
            result = record.result
            note = (
                f"{result.value:g} {result.unit} is {abs(record.standardised or 0):.1f} standard deviations from "
                f"the reading of {record.reading:.3g}: check it with the lab. It trains no model unless the "
                "next result bears it out"
            )
            records[index] = replace(record, state=LabState.QUERIED, note=note)
            book.history.add(records[index])
            book.decide(
                DecisionKind.LAB_QUERIED, result.analyte, f"sample of {format_time(record.time)}: {note}"
            )
        elif not suspect and record.state is LabState.QUERIED:
            records[index] = replace(record, state=LabState.PAIRED, note="borne out by a neighbouring result")
            book.history.add(records[index])
            track.stale = True


def _check_new_probe(
    book: StationContext, analyte: str, track: AnalyteState, records: list[LabRecord]
) -> None:
    if track.probe_changed is None:
        return
    on_new_probe = [record for record in records if record.time >= track.probe_changed]
    recent = residuals.occasions(on_new_probe)[-_PROOF:]
    inside = [
        median(abs(one.residual or 0) - (one.own_half_width or 0) for one in group) <= 0 for group in recent
    ]
    if len(inside) == _PROOF and all(inside):
        track.probe_changed = None
        text = (
            f"{_PROOF} results in a row on the new probe lie inside the model's interval: it is trusted again"
        )
        book.decide(DecisionKind.PROBE_CHANGED, analyte, text)


def _on_drift(book: StationContext, analyte: str, track: AnalyteState, evidence: str, fouling: bool) -> None:
    if not track.drifting:
        track.drifting, track.rejections = True, 0
        book.decide(DecisionKind.DRIFT, analyte, evidence)
        book.raise_alarm(AlarmKind.DRIFT, analyte, f"{evidence}, as of {format_time(book.state.now)}")
    if fouling and not track.awaits_cleaning:
        text = "the window is fouling, which would explain the drift: clean the probe. No re-tune until then"
        book.decide(DecisionKind.FOULING, analyte, text)
        book.raise_alarm(AlarmKind.CLEANING_DUE, "", CLEANING_CALL)
    track.awaits_cleaning = fouling


def _evidence(verdict: DriftLevel, records: list[LabRecord], values: list[float]) -> str:
    """Shows the latest run of residuals on one side, or the last few if they straddle zero."""
    run = len(list(takewhile(lambda value: value * values[-1] > 0, reversed(values))))
    shown = values[-(min(run, _SHOWN) if run > 1 else _SHOWN) :]
    last = [record for group in residuals.occasions(records)[-len(shown) :] for record in group]
    gap = fmean(record.residual or 0.0 for record in last)
    spreads = ", ".join(f"{value:+.1f}" for value in shown)
    return (
        f"{verdict.finding}: the last {len(last)} lab results differ from their readings by {gap:+.3g} "
        f"{last[-1].result.unit} on average ({spreads} standard deviations)"
    )
