"""What to forget after a change that the spectra do not show, such as a new laboratory method.

The results from before it are brought to today's scale, and may lose weight.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np

from streamproc.calibration.recipes.auto_candidates import Candidate, change_at
from streamproc.calibration.recipes.auto_evidence import CandidateEvaluator, error_costs, forward_errors
from streamproc.chemometrics.swarm import Swarm, minimise
from streamproc.domain.arrays import Floats

_WEIGHTS = (1.0, 1.0, 1.0, 1 / 4, 1 / 16, 1 / 64, 1 / 256, 1 / 1024)  # most often the gain alone has changed
_LOG_GAINS = np.linspace(-1, 1, 57) * np.log(2)  # the station holds back results that are further off
_PRIOR = np.exp(-((_LOG_GAINS / 0.4) ** 2) / 2)
_PRIOR /= _PRIOR.sum()


@dataclass(frozen=True)
class Forgetting:
    change: int  # the time of the first sample after it
    weight: float  # that the earlier results keep


class Rescaling(NamedTuple):
    gain: float  # of the earlier results against the later ones
    cost: float  # negative log evidence


def search_forgetting(
    evaluator: CandidateEvaluator, candidates: Sequence[Candidate], swarm: Swarm, seed: int
) -> Forgetting:
    """Search the time of the change and the earlier results' weight. Each fit finds their gain afresh."""

    def at(position: Floats) -> Forgetting:
        assert evaluator.data.times is not None
        change, weight = position.tolist()
        return Forgetting(
            change_at(change, evaluator.data.times), _WEIGHTS[round(weight * (len(_WEIGHTS) - 1))]
        )

    @cache
    def cost(forgetting: Forgetting) -> float:
        return rescale(evaluator, candidates, forgetting).cost

    def costs(positions: Floats) -> Floats:
        return np.array([cost(at(position)) for position in positions])

    return at(minimise(costs, (0, 0), (1, 1), swarm, seed).position)


def rescale(
    evaluator: CandidateEvaluator, candidates: Sequence[Candidate], forgetting: Forgetting
) -> Rescaling:
    """Find the gain by how well the later results are predicted, with the candidate that predicts them best.

    The earlier ones count as they were predicted before the change, so that all times of change are comparable.
    """
    data, found = evaluator.data, []
    assert data.times is not None
    earlier = data.times < forgetting.change
    noise = evaluator.noise / np.where(earlier, forgetting.weight, 1.0)
    parts = np.column_stack([data.values - np.median(data.values), earlier * data.values])
    for candidate in candidates:
        errors, spreads = forward_errors(*evaluator.system(candidate))
        both, later_spreads = forward_errors(evaluator.system(candidate, noise)[0], parts)
        later = both[:, 0] + np.outer(np.expm1(-_LOG_GAINS), both[:, 1])
        costs = error_costs(
            np.where(earlier, errors, later), np.where(earlier, spreads, later_spreads), evaluator.importance
        )
        odds = _PRIOR * np.exp(costs.min() - costs)
        gain = np.exp(odds @ _LOG_GAINS / odds.sum())
        found.append(Rescaling(float(gain), float(costs.min() - np.log(odds.sum()))))
    return min(found, key=lambda one: one.cost)
