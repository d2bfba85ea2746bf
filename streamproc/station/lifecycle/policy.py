"""When to refit, re-tune or calibrate, and what to do with the outcome."""

from typing import NamedTuple

from msgspec.structs import replace

from streamproc.domain.alarms import AlarmKind
from streamproc.domain.errors import InputError
from streamproc.domain.records import DecisionKind, LabRecord, LabState
from streamproc.station.context import StationContext
from streamproc.station.lifecycle import training
from streamproc.station.lifecycle.fits import FitJob, FitResult
from streamproc.station.lifecycle.registry import ModelRegistry
from streamproc.station.state import AnalyteState, Champion, FitKind, Job

_GATE_SAMPLES = 5  # the fewest that a challenger is judged on
# Results to wait for while drift lasts, by the challengers that have lost. The first ones often lose because
# all that is known of the new water is held back to judge them.
_PATIENCE = (1, 3, 3, 6, 12, 20)
_TRIES_WITHOUT_RESIDUALS = 3  # when only the spectra, not the lab, say that something has changed
_GATE_MARGIN = 0.01  # a tie is no reason to change


class _Review(NamedTuple):
    """After so many results, a re-tuned model goes if it is worse than its predecessor by this margin."""

    results: int
    margin: float


_REVIEWS = (_Review(2, 0.6), _Review(5, 0.15))


class Policy:
    def __init__(self, book: StationContext, succession: ModelRegistry) -> None:
        self._book, self._succession = book, succession
        self._handed_out: dict[str, int] = {}  # each analyte's last job

    def after_result(self, track: AnalyteState, record: LabRecord, fouling: bool) -> None:
        """Decide whether the result just taken calls for more than a refit."""
        analyte, standing = record.result.analyte, track.standing
        counting = standing is None or standing.provisional or track.probe_changed is not None
        too_few = track.usable < self._book.settings.min_samples
        if counting and (too_few or record.state is not LabState.PAIRED):
            track.usable = training.count_usable(self._book, analyte, track)
        if standing is None or standing.provisional or track.pinned or fouling or _searching(track):
            return
        if why := _reason_to_retune(track, standing, record):
            self._want_retune(analyte, track, why)

    def retune(self, analyte: str, why: str) -> None:
        track, standing = self._succession.in_force(analyte)
        if track.pinned:
            raise InputError(f"the {analyte} model is pinned: unpin it first")
        if standing.provisional:
            needed = max(1, self._book.settings.min_samples - track.usable)
            raise InputError(f"the {analyte} model is provisional: {needed} more lab results are needed")
        if not _searching(track):
            self._want_retune(analyte, track, why)

    def _want_retune(self, analyte: str, track: AnalyteState, why: str) -> None:
        track.retune_wanted = True
        self._book.decide(DecisionKind.RETUNE_REQUESTED, analyte, f"re-tuning by PSO: {why}")

    @property
    def pending(self) -> int:
        tracks = self._book.state.tracks.values()
        return sum(track.job is not None or self._next_kind(track) is not None for track in tracks)

    def orders(self) -> list[FitJob]:
        """One fit at a time for each analyte: what comes meanwhile goes into the next."""
        orders = []
        for analyte, track in self._book.state.tracks.items():
            if track.job is None and (kind := self._next_kind(track)):
                track.job = self._plan(analyte, track, kind)
            if track.job is not None and self._handed_out.get(analyte) != track.job.number:
                self._handed_out[analyte] = track.job.number
                orders.append(FitJob(analyte, track.job.number, track.job.kind))
        return orders

    def _next_kind(self, track: AnalyteState) -> FitKind | None:
        if track.pinned or not (track.stale or track.retune_wanted):
            return None
        standing, enough = track.standing, track.usable >= self._book.settings.min_samples
        if enough and (standing is None or standing.provisional or track.probe_changed is not None):
            return FitKind.CALIBRATE
        if standing is None:
            return None
        if standing.provisional:
            return FitKind.CORRECT
        if track.retune_wanted:
            return FitKind.RETUNE
        on_trial = track.replaced and track.since_search >= _REVIEWS[track.reviews].results
        return FitKind.REVIEW if on_trial else FitKind.REFIT

    def _plan(self, analyte: str, track: AnalyteState, kind: FitKind) -> Job:
        book = self._book
        book.state.jobs += 1
        book.changed = True
        track.stale = track.retune_wanted = False
        job = training.plan_job(book, analyte, track, kind, book.state.jobs)
        if kind is FitKind.RETUNE:
            return replace(job, holdout=max(_GATE_SAMPLES, track.since_search // 4), margin=_GATE_MARGIN)
        if kind is FitKind.REVIEW:
            margin = _REVIEWS[track.reviews].margin
            return replace(job, rival=track.replaced, holdout=track.since_search, margin=margin)
        return job

    def _claim(self, analyte: str, number: int) -> tuple[AnalyteState, Job] | None:
        """None for a fit that an operator's command has overtaken."""
        track = self._book.state.tracks.get(analyte)
        if track is None or track.job is None or track.job.number != number:
            return None
        job, track.job = track.job, None
        return track, job

    def take_fit(self, result: FitResult) -> None:
        analyte, model = result.analyte, result.model
        if (claimed := self._claim(analyte, result.number)) is None:
            return
        (track, job), book = claimed, self._book
        current, count = track.standing, len(model.samples.values)
        if current is None or job.kind is FitKind.CALIBRATE:
            self._succession.adopt(
                track, model, Champion(model.id, model.unit, since=job.since, searched_on=count)
            )
            self._succession.start_afresh(analyte, track, book.state.now + 1)
            book.decide(DecisionKind.CALIBRATED, analyte, result.evidence, model.id)
            return
        kind, standing = DecisionKind.REFITTED, replace(current, model=model.id)
        if job.kind is FitKind.RETUNE:
            kind = DecisionKind.RETUNED if result.challenger_won else DecisionKind.CHALLENGER_REJECTED
            self._after_search(track, current.model if result.challenger_won else "")
            standing = replace(standing, searched_on=count)
        elif job.kind is FitKind.REVIEW:
            track.reviews += 1
            if result.challenger_won:
                kind = DecisionKind.ROLLED_BACK
                self._after_search(track, "")
            if result.challenger_won or track.reviews == len(_REVIEWS):
                track.replaced = ""
        elif model.id == current.model:
            return
        self._succession.adopt(track, model, standing)
        book.decide(kind, analyte, result.evidence, model.id if model.id != current.model else "")

    def _after_search(self, track: AnalyteState, replaced: str) -> None:
        track.since_search = 0
        track.rejections = 0 if replaced else track.rejections + 1
        track.unfamiliar &= 0 < track.rejections < _TRIES_WITHOUT_RESIDUALS
        if replaced:
            track.replaced, track.reviews = replaced, 0
            track.watched_from = self._book.state.now + 1

    def fit_failed(self, order: FitJob, why: str) -> None:
        if (claimed := self._claim(order.analyte, order.number)) is None:
            return
        track, job = claimed
        if job.kind is FitKind.RETUNE:
            self._after_search(track, "")
        if job.kind is FitKind.REVIEW:
            track.replaced = ""
        if job.kind in (FitKind.RETUNE, FitKind.REVIEW):
            track.stale = True  # the results that it would have folded in still want a plain refit
        outcome = f"{track.standing.model} stays in force" if track.standing else "there is still no model"
        self._book.decide(DecisionKind.FIT_FAILED, order.analyte, f"the {job.kind} failed ({why}): {outcome}")

    def after_cleaning(self, time: int) -> None:
        """Drift that was put down to fouling is judged anew from here."""
        for analyte, track in self._book.state.tracks.items():
            if track.awaits_cleaning:
                track.awaits_cleaning = track.drifting = False
                track.watched_from = max(track.watched_from, time)
                self._book.clear_alarm(AlarmKind.DRIFT, analyte, "the probe was cleaned")


def _reason_to_retune(track: AnalyteState, standing: Champion, record: LabRecord) -> str:
    if track.probe_changed is not None and record.spectrum and record.model and record.reading is None:
        return "the model cannot read the new probe's spectra"
    waited = track.since_search
    if track.replaced:
        return ""  # the last re-tune is still on probation
    rested = waited >= _PATIENCE[min(track.rejections, len(_PATIENCE) - 1)]
    if track.drifting and rested:
        return "drift, and no sign of fouling to explain it"
    if track.unfamiliar and rested:
        return "the spectra have left the calibration"
    if waited >= standing.searched_on:
        return f"{waited} results have come since the last search, which saw {standing.searched_on}"
    return ""


def _searching(track: AnalyteState) -> bool:
    return track.retune_wanted or (
        track.job is not None and track.job.kind in (FitKind.RETUNE, FitKind.CALIBRATE)
    )
