"""Models for a past period from the lab results on both sides of it, and a test of them on held-out results."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from msgspec import structs

from streamproc.calibration.fitting import try_search, tune
from streamproc.calibration.model import Model
from streamproc.calibration.pairing import sampling_period
from streamproc.calibration.samples import CENSORING, Samples
from streamproc.domain.arrays import Floats, Indices, Mask, Times
from streamproc.domain.errors import InputError
from streamproc.domain.events import EventKind
from streamproc.domain.records import Decision, LabRecord
from streamproc.domain.spectra import Spectra
from streamproc.domain.timeline import frame_times
from streamproc.domain.times import DAY, LATEST
from streamproc.record.foreseen import foreseen_results
from streamproc.runtime.workers import Workers
from streamproc.station.context import StationContext
from streamproc.station.labs.pairing import pair_published
from streamproc.station.lifecycle.analyte_state import AnalyteState
from streamproc.station.lifecycle.fits import FitRequest, trusted_results
from streamproc.station.lifecycle.jobs import FitKind
from streamproc.station.lifecycle.training import join_samples, load_request, plan_job, same_unit
from streamproc.station.quality.correction import FoulingCorrection
from streamproc.station.quality.visits import with_late_maintenance

_BLOCK = 7 * DAY  # results are held out a week at a time, since those of one storm share their error
_MARGIN = 3 * DAY  # on each side of them, which is about as fresh as a result can be for a live model
_FOLDS = 10  # each leaves out every tenth block
_FEWEST_BLOCKS = 8
_WANTED_BLOCKS = 26  # a month has too few results for a verdict, so the nearest outside it are added
_CONFLICT_REACH = 31 * DAY


@dataclass(frozen=True, eq=False)
class Trial:
    """All that the fits of one analyte need, so that they can run in any process."""

    start: int  # the part of the period that its samples' probe measured
    end: int
    disputed: bool  # whether a result near it still waits for a person's decision
    request: FitRequest
    trusted: Mask  # over the request's samples
    judged: Samples
    published: Floats  # for each of those
    blocks: Indices


class Outcome(NamedTuple):
    verdict: str
    results: int = 0
    published_error: float | None = None
    hindsight_error: float | None = None
    model: Model | None = None  # only if it is to be used


class _Paired(NamedTuple):
    record: LabRecord
    sample: Samples
    span: tuple[int, int]
    published: float


def plan_trial(context: StationContext, analyte: str, start: int, end: int) -> Trial | Outcome:
    """Load an analyte's samples, or say why it has no hindsight. It only reads. The period leaves `end` out."""
    state = context.state.analytes[analyte]
    if not state.has_own_calibration:
        return Outcome("The station has too few results for a calibration of its own.")
    if state.rebuilding:
        return Outcome("Its model is being rebuilt: try again when that is done.")
    first, last = _probe_period(context, state)
    start, end = max(start, first), min(end, last)
    if start >= end:
        return Outcome("Another probe measured this period than the one that its model was calibrated on.")
    job = plan_job(context, analyte, state, FitKind.RETUNE, 0)
    request = load_request(context, state, structs.replace(job, analyte=analyte))
    records = [one for one in context.history.records(LabRecord) if one.result.analyte == analyte]
    paired = _pair_nearest(context, records, job.unit, (first, last), (start, end), request.lag or 0)
    judged, blocks = _choose_judged(paired, start, end)
    if (count := len(set(blocks.tolist()))) < _FEWEST_BLOCKS:
        return Outcome(
            f"Too little evidence: {count} weeks have a lab result with a published reading from this probe, "
            f"and {_FEWEST_BLOCKS} are needed. Results on which an installed model was calibrated do not count.",
            len(judged),
        )
    own = [result.time for result in job.results] + [one.span[0] for one in paired]
    parts, believed = [one.sample for one in paired], [*job.confirmed]
    if (times := request.samples.spectra.times) is not None:
        parts.insert(0, request.samples.take(~np.isin(times, own)))  # those of an installed model
        believed += times[trusted_results(request)].tolist()
    samples = join_samples(analyte, job.unit, parts)
    near = (one for one in records if start - _CONFLICT_REACH <= one.time < end + _CONFLICT_REACH)
    return Trial(
        start,
        end,
        state.conflict or any(one.held for one in near),
        structs.replace(request, samples=samples, nearby=None),
        np.isin(frame_times(samples.spectra), believed),
        join_samples(analyte, job.unit, [one.sample for one in judged]),
        np.array([one.published for one in judged]),
        blocks,
    )


def _probe_period(context: StationContext, state: AnalyteState) -> tuple[int, int]:
    """Give the time in which the probe of the model in force was in the water."""
    assert state.champion is not None
    last = LATEST if state.probe_changed is None else state.probe_changed
    events = context.history.events()
    swaps = [one.time for one in events if one.kind is EventKind.PROBE_SWAP and one.time < last]
    return max([state.champion.since, *swaps]), last


def _distance(span: tuple[int, int], start: int, end: int) -> int:
    return max(start - span[1], span[0] - end, 0)


def _pair_nearest(
    context: StationContext,
    records: list[LabRecord],
    unit: str,
    probe: tuple[int, int],
    period: tuple[int, int],
    lag: int,
) -> list[_Paired]:
    """Pair the results nearest to a period afresh, with frames that are corrected as the period's will be.

    Results from a fouled window, which the station had to pass over, then serve too.
    """
    history, settings, window = context.history, context.settings, context.settings.pairing_window
    spans = [
        (span, one)
        for one in records
        if not (one.result.withdrawn or one.held) and same_unit(one.result.unit, unit)
        if probe[0] <= (span := sampling_period(one.result, settings.clock_offset))[0] and span[1] < probe[1]
    ]
    spans = sorted(spans, key=lambda one: _distance(one[0], *period))[: settings.max_samples]
    if not spans:
        return []
    spans.sort(key=lambda one: one[0])
    reach = window + abs(lag)
    correction = FoulingCorrection(history, spans[0][0][0] - reach, max(one[0][1] for one in spans) + reach)
    paired = []
    foreseen = foreseen_results(history, [record for _, record in spans], history.records(Decision))
    for (span, record), known in zip(spans, foreseen, strict=True):
        result, parts = record.result, []
        around = history.frames(max(span[0] - reach, probe[0]), min(span[1] + reach, probe[1] - 1))
        for part in with_late_maintenance(history, around):
            spectra, checks = correction.apply(part.spectra, part.checks)
            parts.append(replace(part, spectra=spectra, checks=checks))
        # As in the station's own fits, a grab sample keeps its own time only if it has no frames at the lag.
        tries = [replace(result, time=record.time + lag)] * bool(lag and not result.end) + [result]
        pairs = (pair_published(context, parts, one) for one in tries if parts)
        if pair := next((one for one in pairs if not isinstance(one, str)), None):
            spectra = Spectra(pair.grid, pair.absorbance[None], np.array([span[0]]))
            censored = np.array([CENSORING[result.censored]])
            sample = Samples(result.analyte, unit, spectra, np.array([result.value]), censored)
            paired.append(_Paired(record, sample, span, np.nan if known else pair.reading))
    return paired


def _choose_judged(paired: list[_Paired], start: int, end: int) -> tuple[list[_Paired], Indices]:
    """Give the results on which hindsight is judged, in time order, and the block of each."""
    blocks: list[list[_Paired]] = []
    for one in paired:
        if np.isfinite(one.published) and not one.record.result.censored:
            if not blocks or one.span[0] >= blocks[-1][0].span[0] + _BLOCK:
                blocks.append([])
            blocks[-1].append(one)
    distances = np.array([min(_distance(one.span, start, end) for one in block) for block in blocks])
    nearest = np.argsort(distances, kind="stable")[: max(_WANTED_BLOCKS, int((distances == 0).sum()))]
    chosen = [blocks[at] for at in np.sort(nearest)]
    sizes = np.array([len(block) for block in chosen], np.intp)
    return [one for block in chosen for one in block], np.repeat(np.arange(len(chosen)), sizes)


def run_trials(trials: Sequence[Trial], workers: Workers) -> list[Outcome]:
    """Judge each trial on its held-out results, and fit a model to all the samples of those that gain."""
    folds = [(trial, fold) for trial in trials for fold in np.unique(trial.blocks % _FOLDS).tolist()]
    held_out = {trial: np.full(len(trial.judged), np.nan) for trial in trials}
    for (trial, fold), predicted in zip(folds, workers.map(_predict_fold, folds), strict=True):
        held_out[trial][trial.blocks % _FOLDS == fold] = predicted
    return list(workers.map(_conclude, list(held_out.items())))


def _recipe(request: FitRequest) -> Model:
    assert request.champion is not None
    return request.champion


def _predict_fold(task: tuple[Trial, int]) -> Floats:
    """The search too is repeated without the held-out blocks, and without the neighbours' samples of those days."""
    trial, fold = task
    request, model, held = trial.request, _recipe(trial.request), trial.blocks % _FOLDS == fold
    times = frame_times(trial.judged.spectra)
    blocks = [times[trial.blocks == block] for block in np.unique(trial.blocks[held])]

    def outside(samples: Samples) -> Mask:
        at = samples.spectra.times
        return np.ones(len(samples), bool) if at is None else ~_near_any(at, blocks)

    rows = outside(request.samples)
    borrowed = {name: kept for name, one in request.borrowed.items() if len(kept := one.take(outside(one)))}
    try:
        equation = try_search(
            request.samples.take(rows),
            model.recipe,
            model.seed,
            model.settings,
            trial.trusted[rows],
            borrowed,
        )
    except InputError:  # too few samples are left, so these blocks are no evidence
        return np.full(int(held.sum()), np.nan)
    return equation.predict(trial.judged.spectra.take(held))


def _near_any(times: Times, blocks: list[Times]) -> Mask:
    return np.asarray(
        np.any([(one[0] - _MARGIN <= times) & (times <= one[-1] + _MARGIN) for one in blocks], 0)
    )


def _conclude(task: tuple[Trial, Floats]) -> Outcome:
    trial, held_out = task
    request, champion, read = trial.request, _recipe(trial.request), np.isfinite(held_out)
    if len(set(trial.blocks[read].tolist())) < _FEWEST_BLOCKS:
        return Outcome("Too little evidence: too few results are left to fit once some are held out.")
    published, hindsight = (abs(one - trial.judged.values)[read] for one in (trial.published, held_out))
    measured = Outcome("", int(read.sum()), float(published.mean()), float(hindsight.mean()))
    gains = np.bincount(trial.blocks[read], published - hindsight)
    if gains.sum() <= 0:
        return measured._replace(verdict="No gain: the published values are as close to the lab, or closer.")
    if gains.sum() <= gains.max():
        return measured._replace(verdict="Too little evidence: all the gain comes from one week's results.")
    try:
        model = tune(
            request.samples,
            champion.recipe,
            champion.seed,
            champion.settings,
            accuracy=champion.accuracy,
            trusted=trial.trusted,
            borrowed=request.borrowed,
        )
    except InputError as error:
        return measured._replace(verdict=f"No model could be fitted: {error}.")
    if model.validation and not model.fit_for_use:
        return measured._replace(verdict=f"The new model is not used. {model.validation.verdict}")
    gain = 1 - hindsight.sum() / published.sum()
    return measured._replace(verdict=f"Hindsight is {gain:.0%} closer to held-out lab results.", model=model)
