"""`auto`: robust LSSVMs on several bands and derivatives, found by swarms and averaged by their evidence.

docs/auto.md gives the method and the reasons for it.
"""

import math
from collections.abc import Callable
from dataclasses import asdict, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from streamproc.calibration.equation import FormerScale
from streamproc.calibration.recipe import (
    Count,
    FittedEquation,
    Preprocessed,
    Recipe,
    SearchContext,
    SearchResult,
    Settings,
)
from streamproc.calibration.recipes.auto_candidates import (
    DERIVATIVES,
    DIMENSIONS,
    FEWEST_AFTER,
    FEWEST_BEFORE,
    HINGE_DIMENSIONS,
    Candidate,
    bent_candidate_at,
    candidate_at,
    fixed_candidates,
    hinged_candidate_at,
    starting_positions,
)
from streamproc.calibration.recipes.auto_ensemble import average
from streamproc.calibration.recipes.auto_evidence import CandidateEvaluator, ensemble_shares
from streamproc.calibration.recipes.auto_forgetting import Forgetting, rescale, search_forgetting
from streamproc.calibration.training import TrainingSet
from streamproc.chemometrics.swarm import Optimum, Swarm, minimise
from streamproc.domain.arrays import Floats, Indices

_MOST_SEARCHED = 256  # samples; a solve costs their cube
_MOST_SOLVED = 500
_KEPT = 3  # of each swarm's best
_OUTLIER_CANDIDATES = 4  # candidates that decide which lab results are outliers
_OPTIMISM = 6.0  # log evidence that a swarm gains by chance alone, from nine free settings
_BENT_OPTIMISM = (
    1.0  # less, because the peaks that show a bend or hinge lose weight as outliers in the search
)
_FORGETTING_OPTIMISM = 2.0  # from two settings
_HINGED = 8  # of the best fixed candidates, which may get a hinge
_RESCALED = 2  # of them, which judge what to forget


class AutoSettings(Settings, frozen=True, kw_only=True):
    particles: Count = 10  # in each swarm
    iterations: Count = 12
    # If these are left out, a station turns them on once its lab results have shown a change.
    bend: bool | None = None  # whether to search bent scales too
    change: bool | None = None  # whether to search for a time of change: for a hinge, and for what to forget


class _Space(NamedTuple):
    candidate: Callable[[Floats], Candidate]  # at a position in a unit cube
    dimensions: int
    start: Floats | None = None


def search(data: TrainingSet, settings: AutoSettings, context: SearchContext) -> SearchResult:
    """Run a swarm for each derivative, because a single swarm would settle on whichever looked best first.

    With `bend`, a further swarm searches on bent scales of the concentration. With `change`, one searches for a
    hinge, and the last for what to forget.
    """
    evaluator = CandidateEvaluator(data.take(_interleaved_parts(data, _MOST_SEARCHED)[0]))
    fixed = fixed_candidates(data.wavelengths)
    evaluator.downweight_outliers(fixed[:_OUTLIER_CANDIDATES])
    evaluator.downweight_outliers(evaluator.ranked(fixed)[:_OUTLIER_CANDIDATES])
    iterations = math.ceil(settings.iterations / 2) if context.in_fold else settings.iterations
    swarm = Swarm(settings.particles, iterations, 1.5, 1.5, 0.7, 0.4, velocity_cap=0.3)

    plain = [
        partial(candidate_at, derivative=derivative, wavelengths=data.wavelengths)
        for derivative in range(DERIVATIVES)
    ]
    plain += [partial(bent_candidate_at, wavelengths=data.wavelengths)] * bool(settings.bend)
    spaces = [_Space(candidate, DIMENSIONS, starting_positions()) for candidate in plain]
    times = evaluator.data.times if settings.change and len(data) >= FEWEST_BEFORE + FEWEST_AFTER else None
    if times is not None:
        hinged = partial(hinged_candidate_at, plain=evaluator.ranked(fixed)[:_HINGED], times=times)
        spaces.append(_Space(hinged, HINGE_DIMENSIONS))

    def run_swarm(number: int, space: _Space) -> Optimum:
        def cost(positions: Floats) -> Floats:
            return evaluator.neg_log_evidences([space.candidate(at) for at in positions])

        def report(share: float) -> None:
            context.progress((number + share) / len(spaces))

        box = np.zeros(space.dimensions), np.ones(space.dimensions)
        return minimise(cost, *box, swarm, context.seed * DERIVATIVES + number, report, space.start)

    optima = [run_swarm(number, space) for number, space in enumerate(spaces)]
    found = [
        space.candidate(position)
        for space, optimum in zip(spaces, optima, strict=True)
        for position in optimum.positions[:_KEPT]
    ]
    chosen: dict[str, Any] = {"candidates": [asdict(each) for each in evaluator.ranked(found)]}
    if times is not None:
        judges = evaluator.ranked(fixed)[:_RESCALED]
        chosen["forgetting"] = asdict(search_forgetting(evaluator, judges, swarm, context.seed))
    return SearchResult(
        chosen, evaluator.typical_error(np.min([each.convergence for each in optima], axis=0))
    )


def fit(data: TrainingSet, _: AutoSettings, chosen: dict[str, Any]) -> FittedEquation:
    rows = _interleaved_parts(data, _MOST_SOLVED)
    found = [Candidate(**fields) for fields in chosen["candidates"]]
    # Candidates from the search are penalised, because they were tuned on these same samples.
    optimism = {each: _BENT_OPTIMISM if each.bend or each.hinge else _OPTIMISM for each in found}
    optimism |= dict.fromkeys(fixed_candidates(data.wavelengths), 0.0)
    former, kept = None, np.ones(len(data))
    if "forgetting" in chosen and data.times is not None:
        forgetting = Forgetting(**chosen["forgetting"])
        if former := _former_scale(data.take(rows[0]), optimism, forgetting):
            kept[data.times < forgetting.change] = forgetting.weight
    data = data.on_present_scale(former)
    parts = [CandidateEvaluator(data.take(part), kept[part]) for part in rows]
    likeliest = _likeliest(parts[0], optimism)
    weights = np.empty(len(data))
    for part, evaluator in zip(rows, parts, strict=True):
        evaluator.downweight_outliers(likeliest[:_OUTLIER_CANDIDATES])
        weights[part] = kept[part] * evaluator.weights
    shares = ensemble_shares(_costs(parts[0], {candidate: optimism[candidate] for candidate in likeliest}))
    equation, errors = average(data, parts, shares)
    errors = errors[np.argsort(np.concatenate(rows))]
    return FittedEquation(replace(equation, former=former), weights, leave_one_out=errors)


def _likeliest(evaluator: CandidateEvaluator, optimism: dict[Candidate, float]) -> list[Candidate]:
    """Give today's best candidates, to judge the outliers afresh: the search may be years old."""
    evaluator.downweight_outliers(list(optimism)[:_OUTLIER_CANDIDATES])
    return list(ensemble_shares(_costs(evaluator, optimism)))


def _former_scale(
    data: TrainingSet, optimism: dict[Candidate, float], forgetting: Forgetting
) -> FormerScale | None:
    """Give None unless the change explains these samples better than any candidate does without it."""
    evaluator = CandidateEvaluator(data)
    likeliest = _likeliest(evaluator, optimism)
    evaluator.downweight_outliers(likeliest[:_OUTLIER_CANDIDATES])
    costs = _costs(evaluator, optimism)
    judges = sorted((each for each in optimism if not optimism[each]), key=costs.__getitem__)[:_RESCALED]
    gain, cost = rescale(evaluator, judges, forgetting)
    return FormerScale(forgetting.change, gain) if cost + _FORGETTING_OPTIMISM < min(costs.values()) else None


def preprocess(data: TrainingSet, _: AutoSettings, chosen: dict[str, Any]) -> Preprocessed:
    best = Candidate(**chosen["candidates"][0])
    evaluator = CandidateEvaluator(data)
    step = ("smoothed", "first derivative", "second derivative")[best.derivative]
    description = f"{step}, centred and scaled, as in the search's best candidate"
    return Preprocessed(evaluator.wavelengths(best), evaluator.features(best), description)


def _interleaved_parts(data: TrainingSet, most: int) -> list[Indices]:
    """Split the rows into parts of at most `most`. Each is in time order and spans the whole record."""
    order = data.sequence()
    count = math.ceil(len(data) / most)
    return [order[first::count] for first in range(count)]


def _costs(evaluator: CandidateEvaluator, optimism: dict[Candidate, float]) -> dict[Candidate, float]:
    costs = evaluator.neg_log_evidences(list(optimism)) + list(optimism.values())
    return dict(zip(optimism, costs.tolist(), strict=True))


RECIPE = Recipe(AutoSettings, search, fit, preprocess)
