"""`auto`: robust LSSVMs on several bands and derivatives, found by a swarm and averaged by their evidence.

docs/auto.md gives the method and the reasons for it.
"""

import math
from dataclasses import asdict
from typing import Any

import numpy as np

from streamproc.calibration.recipe import Choice, Count, Fit, Recipe, Search, Settings
from streamproc.calibration.recipes.auto_candidates import (
    DIMENSIONS,
    Candidate,
    candidate_at,
    curved_positions,
    standing_positions,
)
from streamproc.calibration.recipes.auto_ensemble import Ensemble
from streamproc.calibration.recipes.auto_evidence import Evidence
from streamproc.calibration.training import Training
from streamproc.chemometrics.swarm import Swarm, minimise
from streamproc.domain.arrays import Floats, Indices

_MOST_SEARCHED = 256  # samples; a solve costs their cube
_MOST_SOLVED = 500
_KEPT = 8  # of the swarm's best
_PILOTS = 4  # candidates that decide which lab results are outliers
_TEMPERATURE = 4.0  # evidence is trusted a quarter as much as it claims, since no candidate is the truth
_MOST_MEMBERS = 12
_MOST_CURVED = 3


class AutoSettings(Settings, frozen=True, kw_only=True):
    particles: Count = 20
    iterations: Count = 12


def search(data: Training, settings: AutoSettings, how: Search) -> Choice:
    evidence = Evidence(data.take(_parts(data, _MOST_SEARCHED)[0]))

    def candidates(positions: Floats) -> list[Candidate]:
        return [candidate_at(position, data.wavelengths) for position in positions]

    def ranked(positions: Floats) -> Floats:
        return positions[np.argsort([evidence.surprise(each)[0] for each in candidates(positions)])]

    leaders = [(math.inf, math.inf)]

    def cost(positions: Floats) -> Floats:
        results = [evidence.surprise(each) for each in candidates(positions)]
        leaders.append(min(leaders[-1], *results))
        return np.array([surprise for surprise, _ in results])

    standing = standing_positions()
    evidence.reweigh(candidates(standing[:_PILOTS]))
    start = np.vstack([ranked(standing)[:_PILOTS], curved_positions()])
    evidence.reweigh(candidates(ranked(start)[:2]))
    iterations = math.ceil(settings.iterations / 2) if how.in_fold else settings.iterations
    swarm = Swarm(settings.particles, iterations, 1.5, 1.5, 0.7, 0.5, velocity_cap=0.3)
    best = minimise(cost, np.zeros(DIMENSIONS), np.ones(DIMENSIONS), swarm, how.seed, how.progress, start)
    chosen = {"candidates": [asdict(each) for each in candidates(best.positions[:_KEPT])]}
    return Choice(chosen, np.array([error for _, error in leaders[1:]]))


def fit(data: Training, _: AutoSettings, chosen: dict[str, Any]) -> Fit:
    found = [Candidate(**fields) for fields in chosen["candidates"]]
    candidates = found + [candidate_at(position, data.wavelengths) for position in standing_positions()]
    ensemble, weights = Ensemble(data), np.empty(len(data))
    members: list[tuple[Candidate, float]] = []
    parts = _parts(data, _MOST_SOLVED)
    for rows in parts:
        evidence = Evidence(data.take(rows))
        evidence.reweigh(found[:_PILOTS])
        weights[rows] = evidence.weights
        members = members or _members(evidence, candidates)
        for candidate, share in members:
            ensemble.add(evidence, candidate, share / len(parts))
    return Fit(ensemble.equation(), weights)


def _parts(data: Training, most: int) -> list[Indices]:
    """Rows in time order, dealt into parts that each span the whole record."""
    # Bench samples often come sorted by concentration, and must not be predicted in that order.
    keys = np.random.default_rng(0).permutation(len(data)) if data.times is None else data.times
    order = np.argsort(keys, kind="stable")
    count = math.ceil(len(data) / most)
    return [order[first::count] for first in range(count)]


def _members(evidence: Evidence, candidates: list[Candidate]) -> list[tuple[Candidate, float]]:
    """The likeliest candidates, each with its share of the average."""
    surprises = np.array([evidence.surprise(candidate)[0] for candidate in candidates])
    odds = np.exp((surprises.min() - surprises) / _TEMPERATURE)
    ranked = [int(at) for at in np.argsort(surprises) if odds[at] > 0.02]
    curved = [at for at in ranked if candidates[at].curved]
    kept = [at for at in ranked if at not in curved[_MOST_CURVED:]][:_MOST_MEMBERS]
    return [(candidates[at], float(odds[at] / odds[kept].sum())) for at in kept]


RECIPE = Recipe(AutoSettings, search, fit)
