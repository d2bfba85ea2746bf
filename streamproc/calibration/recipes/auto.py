"""`auto`: robust LSSVMs on several bands and derivatives, found by swarms and averaged by their evidence.

docs/auto.md gives the method and the reasons for it.
"""

import math
from dataclasses import asdict
from typing import Any

import numpy as np

from streamproc.calibration.recipe import Choice, Count, Fit, Preprocessed, Recipe, Search, Settings
from streamproc.calibration.recipes.auto_candidates import (
    DERIVATIVES,
    DIMENSIONS,
    Candidate,
    candidate_at,
    standing_candidates,
    starting_positions,
)
from streamproc.calibration.recipes.auto_ensemble import average
from streamproc.calibration.recipes.auto_evidence import Evidence
from streamproc.calibration.training import Training
from streamproc.chemometrics.swarm import Optimum, Swarm, minimise
from streamproc.domain.arrays import Floats, Indices

_MOST_SEARCHED = 256  # samples; a solve costs their cube
_MOST_SOLVED = 500
_KEPT = 3  # of each swarm's best
_PILOTS = 4  # candidates that decide which lab results are outliers
_OPTIMISM = 6.0  # log evidence that a swarm gains by chance alone, from nine free settings
_TEMPERATURE = 4.0  # evidence is trusted a quarter as much as it claims, since no candidate is the truth
_LEAST_ODDS = 0.02
_MOST_MEMBERS = 12
_MOST_CURVED = 3


class AutoSettings(Settings, frozen=True, kw_only=True):
    particles: Count = 10  # in each swarm
    iterations: Count = 12


def search(data: Training, settings: AutoSettings, how: Search) -> Choice:
    """A swarm for each derivative. A single one would settle on whichever looked best first."""
    evidence = Evidence(data.take(_parts(data, _MOST_SEARCHED)[0]))
    standing = standing_candidates(data.wavelengths)
    evidence.reweigh(standing[:_PILOTS])
    evidence.reweigh(sorted(standing, key=evidence.neg_log_evidence)[:_PILOTS])
    iterations = math.ceil(settings.iterations / 2) if how.in_fold else settings.iterations
    swarm = Swarm(settings.particles, iterations, 1.5, 1.5, 0.7, 0.4, velocity_cap=0.3)

    def fly(derivative: int) -> Optimum:
        def cost(positions: Floats) -> Floats:
            return np.array(
                [
                    evidence.neg_log_evidence(candidate_at(at, derivative, data.wavelengths))
                    for at in positions
                ]
            )

        def report(share: float) -> None:
            how.progress((derivative + share) / DERIVATIVES)

        box = np.zeros(DIMENSIONS), np.ones(DIMENSIONS)
        return minimise(cost, *box, swarm, how.seed * DERIVATIVES + derivative, report, starting_positions())

    optima = [fly(derivative) for derivative in range(DERIVATIVES)]
    found = [
        candidate_at(position, derivative, data.wavelengths)
        for derivative, optimum in enumerate(optima)
        for position in optimum.positions[:_KEPT]
    ]
    chosen = {"candidates": [asdict(each) for each in sorted(found, key=evidence.neg_log_evidence)]}
    return Choice(chosen, evidence.typical_error(np.min([each.convergence for each in optima], axis=0)))


def fit(data: Training, _: AutoSettings, chosen: dict[str, Any]) -> Fit:
    found = [Candidate(**fields) for fields in chosen["candidates"]]
    handicaps = dict.fromkeys(found, _OPTIMISM) | dict.fromkeys(standing_candidates(data.wavelengths), 0.0)
    rows = _parts(data, _MOST_SOLVED)
    parts = [Evidence(data.take(part)) for part in rows]
    parts[0].reweigh(found[:_PILOTS])
    # The search may be years old, so today's best candidates judge the outliers afresh.
    likeliest = list(_shares(parts[0], handicaps))
    weights = np.empty(len(data))
    for part, evidence in zip(rows, parts, strict=True):
        evidence.reweigh(likeliest[:_PILOTS])
        weights[part] = evidence.weights
    shares = _shares(parts[0], {candidate: handicaps[candidate] for candidate in likeliest})
    return Fit(average(data, parts, shares), weights)


def preprocess(data: Training, _: AutoSettings, chosen: dict[str, Any]) -> Preprocessed:
    best = Candidate(**chosen["candidates"][0])
    evidence = Evidence(data)
    step = ("smoothed", "first derivative", "second derivative")[best.derivative]
    description = f"{step}, centred and scaled, as in the search's best candidate"
    return Preprocessed(evidence.wavelengths(best), evidence.features(best), description)


def _parts(data: Training, most: int) -> list[Indices]:
    """Rows in time order, dealt into parts that each span the whole record."""
    # Bench samples often come sorted by concentration, and must not be predicted in that order.
    keys = np.random.default_rng(0).permutation(len(data)) if data.times is None else data.times
    order = np.argsort(keys, kind="stable")
    count = math.ceil(len(data) / most)
    return [order[first::count] for first in range(count)]


def _shares(evidence: Evidence, handicaps: dict[Candidate, float]) -> dict[Candidate, float]:
    """The likeliest candidates, best first, each with its share of the average."""
    surprises = {each: evidence.neg_log_evidence(each) + handicap for each, handicap in handicaps.items()}
    ranked = sorted(surprises, key=surprises.__getitem__)
    odds = {each: math.exp((surprises[ranked[0]] - surprises[each]) / _TEMPERATURE) for each in ranked}
    surplus = [each for each in ranked if each.curved][_MOST_CURVED:]
    kept = [each for each in ranked if odds[each] > _LEAST_ODDS and each not in surplus][:_MOST_MEMBERS]
    total = sum(odds[each] for each in kept)
    return {each: odds[each] / total for each in kept}


RECIPE = Recipe(AutoSettings, search, fit, preprocess)
