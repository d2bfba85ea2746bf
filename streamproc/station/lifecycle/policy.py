"""When to refit, re-tune or calibrate, and what to do with the outcome."""

from msgspec.structs import replace

from streamproc.domain.errors import InputError
from streamproc.domain.records import DecisionKind, LabRecord, LabState
from streamproc.station.context import StationContext
from streamproc.station.lifecycle import training
from streamproc.station.lifecycle.analyte_state import AnalyteState, Champion, Phase
from streamproc.station.lifecycle.fits import FitResult
from streamproc.station.lifecycle.jobs import FitJob, FitKind
from streamproc.station.lifecycle.registry import ModelRegistry

_HELD_OUT = 16  # samples that a challenger is judged on, if the station has enough
# Results to wait for while drift lasts, by the challengers that have lost. The first ones often lose because
# little is known of the new water yet.
_WAITS = (1, 3, 3, 6, 12, 20)
_AFTER_CHANGE = 5  # results to wait for after a re-tune for a change. Each later wait doubles
_RETUNE_MARGIN = 0.01  # a tie is no reason to change


class UpdatePolicy:
    def __init__(self, context: StationContext, registry: ModelRegistry) -> None:
        self._context, self._registry = context, registry
        self._handed_out: dict[str, int] = {}  # each analyte's last job

    def after_result(self, state: AnalyteState, record: LabRecord, fouling: bool) -> None:
        """Decide whether the result just taken calls for more than a refit."""
        analyte, too_few = record.result.analyte, state.usable < self._context.settings.min_samples
        if state.phase.awaits_calibration and (too_few or record.state is not LabState.PAIRED):
            state.set_usable(training.count_usable(self._context, analyte, state))
        may_search = state.has_own_calibration and not (
            state.pinned or fouling or state.searching or record.held
        )
        if may_search and self._context.settings.retune and (why := _reason_to_retune(state, record)):
            self._want_retune(analyte, state, why)

    def retune(self, analyte: str, why: str) -> None:
        state, _ = self._registry.in_force(analyte)
        if state.pinned:
            raise InputError(f"the {analyte} model is pinned: unpin it first")
        if not state.has_own_calibration:
            needed = max(1, self._context.settings.min_samples - state.usable)
            source = "provisional" if state.phase is Phase.PROVISIONAL else "the network's"
            raise InputError(f"the {analyte} model is {source}: {needed} more lab results are needed")
        if not state.searching:
            self._want_retune(analyte, state, why)

    def _want_retune(self, analyte: str, state: AnalyteState, why: str) -> None:
        state.want_retune()
        self._context.decide(DecisionKind.RETUNE_REQUESTED, analyte, f"re-tuning by PSO: {why}")

    @property
    def pending(self) -> int:
        fewest, states = self._context.settings.min_samples, self._context.state.analytes.values()
        return sum(bool(state.job or state.rebuilding or state.next_fit(fewest)) for state in states)

    def new_jobs(self) -> list[FitJob]:
        """One fit at a time for each analyte: what comes meanwhile goes into the next."""
        jobs = []
        for analyte, state in self._context.state.analytes.items():
            if state.job is None and (kind := state.next_fit(self._context.settings.min_samples)):
                state.start_job(self._plan(analyte, state, kind))
            if state.job is not None and self._handed_out.get(analyte) != state.job.number:
                self._handed_out[analyte] = state.job.number
                jobs.append(replace(state.job, analyte=analyte))
        return jobs

    def _plan(self, analyte: str, state: AnalyteState, kind: FitKind) -> FitJob:
        context = self._context
        context.state.jobs += 1
        context.changed = True
        job = training.plan_job(context, analyte, state, kind, context.state.jobs)
        job = replace(job, causes=state.causes)
        if kind is FitKind.RETUNE:
            return _as_retune(job, state)
        if kind is FitKind.REVIEW:
            margin = state.next_review.margin
            return replace(job, challenger_id=state.replaced, holdout=state.since_search, margin=margin)
        return job

    def take_fit(self, result: FitResult) -> None:
        context, analyte, model, won = self._context, result.analyte, result.model, result.challenger_won
        state = training.awaiting(context, analyte, result.number)
        if state is None or (job := state.job) is None:
            return
        current, count = state.champion, len(model.samples.values)
        now = state.clock(context.now)
        state.finish_job(won, now)
        if current is None and job.kind is FitKind.BORROW:
            self._registry.start_from_network(model, result.evidence)
            return
        if current is None or job.kind in (FitKind.CALIBRATE, FitKind.RECALIBRATE):
            origin = current.origin if current and job.kind is FitKind.RECALIBRATE else ""
            champion = Champion(model.id, model.unit, origin=origin, since=job.since, searched_on=count)
            self._registry.promote(state, model, champion)
            self._registry.start_afresh(analyte, state, now + 1)
            context.decide(DecisionKind.CALIBRATED, analyte, result.evidence, model.id, job.causes)
            return
        kind, evidence = DecisionKind.REFITTED, result.evidence
        if job.kind is FitKind.RETUNE and not won:
            if job.refit_due:
                evidence = f"{evidence.rstrip('.')}. It was refitted on the new results"
            else:  # a refit would bring back the very samples that an operator has rolled back from
                model = context.history.model(current.model)
        champion = replace(current, model=model.id)
        if job.kind is FitKind.RETUNE:
            kind = DecisionKind.RETUNED if won else DecisionKind.CHALLENGER_REJECTED
            count = min(count, job.searched_on)
            champion = replace(champion, searched_on=count, searched_width=0.0)
        elif job.kind is FitKind.REVIEW:
            kind = DecisionKind.ROLLED_BACK if won else kind
        elif model.id == current.model:
            return
        self._registry.promote(state, model, champion)
        context.decide(kind, analyte, evidence, model.id if model.id != current.model else "", job.causes)

    def fit_failed(self, job: FitJob, why: str) -> None:
        if state := training.awaiting(self._context, job.analyte, job.number):
            state.fail_job()
            outcome = (
                f"{state.champion.model} stays in force" if state.champion else "there is still no model"
            )
            self._context.decide(
                DecisionKind.FIT_FAILED, job.analyte, f"the {job.kind} failed ({why}): {outcome}"
            )


def _as_retune(job: FitJob, state: AnalyteState) -> FitJob:
    assert state.champion is not None
    seen = state.champion.searched_on
    # A champion that results speak against, or whose search saw little of a change, gets no benefit of the doubt.
    doubted = state.shows_change or (state.change_seen and seen < _HELD_OUT)
    return replace(
        job,
        holdout=max(_HELD_OUT, state.since_search // 4),
        margin=0.0 if doubted else _RETUNE_MARGIN,
        changed=state.change_seen,
        searched_on=_AFTER_CHANGE if state.shows_change else seen + state.since_search,
        refit_due=state.stale or state.rebuilding,
    )


def _reason_to_retune(state: AnalyteState, record: LabRecord) -> str:
    if state.phase is Phase.NEW_PROBE and record.spectrum and record.model and record.reading is None:
        return "the model cannot read the new probe's spectra"
    if state.replaced or state.champion is None:
        return ""  # the last re-tune is still on probation
    waited, searched_on = state.since_search, state.champion.searched_on
    rested = waited >= _WAITS[min(state.rejections, len(_WAITS) - 1)]
    if state.drifting and rested:
        return "drift, and no sign of fouling to explain it"
    if state.champion.errors_have_grown and rested:
        return "the model's errors have grown by half since the last search"
    if state.unfamiliar and rested:
        return "the spectra have left the calibration"
    if waited >= searched_on:
        samples = "the samples since the model's errors grew" if state.change_seen else "the samples"
        return f"{samples} have doubled, with {waited} results since the last search"
    return ""
