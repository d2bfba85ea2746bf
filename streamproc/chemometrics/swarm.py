"""Particle swarm optimisation with falling inertia (Shi and Eberhart, 1998), seeded."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from streamproc.domain.arrays import Floats


@dataclass(frozen=True)
class Swarm:
    """The defaults are those of Tang et al. (2015), who give no figure for their cap on velocity."""

    particles: int = 100
    iterations: int = 1000
    c1: float = 1.8
    c2: float = 1.8
    inertia_start: float = 0.94
    inertia_end: float = 0.4
    velocity_cap: float = 0.2  # as a share of each dimension's range
    patience: int = 0  # stop after this many iterations that gain under `tolerance`; 0 runs them all
    tolerance: float = 1e-3


@dataclass(frozen=True, eq=False)
class Optimum:
    position: Floats
    cost: float
    convergence: Floats  # the best cost after each iteration
    positions: Floats  # each particle's own best, best first


def minimise(
    cost: Callable[[Floats], Floats],
    lower: ArrayLike,
    upper: ArrayLike,
    swarm: Swarm,
    seed: int = 0,
    progress: Callable[[float], None] | None = None,
    start: Floats | None = None,
) -> Optimum:
    """Search a box. `cost` takes all particles, a row each; `start` places the first few of them."""
    random = np.random.default_rng(seed)
    low, high = np.asarray(lower, dtype=float), np.asarray(upper, dtype=float)
    shape = (swarm.particles, len(low))
    # A Latin hypercube, so that even a small swarm covers each dimension.
    strata = random.random(shape).argsort(axis=0)
    positions = low + (high - low) * (strata + random.random(shape)) / swarm.particles
    if start is not None:
        positions[: len(start)] = np.clip(start[: swarm.particles], low, high)
    cap = swarm.velocity_cap * (high - low)
    velocities = cap * random.uniform(-1, 1, shape)
    bests, best_costs = positions.copy(), np.full(swarm.particles, np.inf)
    history: list[float] = []
    for inertia in np.linspace(swarm.inertia_start, swarm.inertia_end, swarm.iterations):
        costs = cost(positions)
        better = costs < best_costs  # false for NaN, so a failed evaluation never leads
        bests[better], best_costs[better] = positions[better], costs[better]
        leader = best_costs.argmin()
        history.append(float(best_costs[leader]))
        if progress:
            progress(len(history) / swarm.iterations)
        if _stalled(history, swarm):
            break
        own, shared = random.random((2, *shape))
        pull = swarm.c1 * own * (bests - positions) + swarm.c2 * shared * (bests[leader] - positions)
        velocities = (inertia * velocities + pull).clip(-cap, cap)
        positions = (positions + velocities).clip(low, high)
    order = np.argsort(best_costs, kind="stable")
    return Optimum(bests[order[0]], history[-1], np.array(history), bests[order])


def _stalled(history: list[float], swarm: Swarm) -> bool:
    if not 0 < swarm.patience < len(history):
        return False
    return history[-1 - swarm.patience] - history[-1] <= swarm.tolerance * abs(history[-1])
