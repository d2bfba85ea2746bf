"""Tuning a Gaussian LSSVM's penalty and width by a swarm, on the exact leave-one-out error."""

from collections.abc import Callable
from dataclasses import replace
from typing import Literal, NamedTuple

import numpy as np

from streamproc.chemometrics.lssvm import PenaltyPath, squared_distances
from streamproc.chemometrics.swarm import Swarm, minimise
from streamproc.domain.arrays import Floats

Method = Literal["auto", "published", "quick"]

PENALTIES = (0.1, 1e7)
WIDTHS = (0.01, 1000.0)  # as multiples of the mean squared distance between samples
MOST_FOR_PUBLISHED = 64  # samples; at this many its 100,000 fits take about two seconds
_PENALTY_STEPS = 81


class TunedGaussian(NamedTuple):
    penalty: float
    width: float
    rmse: float
    convergence: Floats


def usual_distance(features: Floats) -> float:
    """The mean squared distance between two samples, or 1 if they differ by rounding alone."""
    distance = 2 * float(features.var(axis=0).sum())
    return distance if distance > 1e-20 * float((features**2).max()) else 1.0


def tune_gaussian(
    features: Floats,
    values: Floats,
    swarm: Swarm,
    seed: int = 0,
    method: Method = "auto",
    progress: Callable[[float], None] | None = None,
    penalties: tuple[float, float] = PENALTIES,
    widths: tuple[float, float] = WIDTHS,
) -> TunedGaussian:
    """Find the penalty and the width with the least leave-one-out error.

    The method `published` runs `swarm` over both. `quick` runs a small swarm over the width alone, and gets the
    best penalty for each width from one eigendecomposition. `auto` chooses by the number of samples.
    """
    distances = squared_distances(features, features)
    lower, upper = np.log10([sorted(penalties), usual_distance(features) * np.sort(widths)]).T
    if method == "published" or (method == "auto" and len(values) <= MOST_FOR_PUBLISHED):
        from streamproc.chemometrics.leave_one_out_kernel import swarm_rmse  # numba is slow to import

        best = minimise(
            lambda at: swarm_rmse(distances, values, *(10**at).T), lower, upper, swarm, seed, progress
        )
        penalty, width = (float(10**exponent) for exponent in best.position)
        return TunedGaussian(penalty, width, best.cost, best.convergence)

    steps = np.logspace(lower[0], upper[0], _PENALTY_STEPS)
    errors: dict[float, Floats] = {}

    def least_errors(positions: Floats) -> Floats:
        for position in set(positions[:, 0]) - set(errors):
            residuals = PenaltyPath(np.exp(-distances / 10**position), values).leave_one_out(steps)
            errors[position] = np.sqrt((residuals**2).mean(axis=1))
        return np.array([errors[position].min() for position in positions[:, 0]])

    small = replace(swarm, particles=5, iterations=min(swarm.iterations, 8), patience=3, velocity_cap=0.1)
    best = minimise(least_errors, lower[1:], upper[1:], small, seed, progress)
    penalty = float(steps[errors[best.position[0]].argmin()])
    return TunedGaussian(penalty, float(10 ** best.position[0]), best.cost, best.convergence)
