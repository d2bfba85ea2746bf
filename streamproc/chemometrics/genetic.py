"""A genetic algorithm that picks a few channels for PLS (Hua, Zhao and Song), seeded."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from streamproc.domain.arrays import Floats, Indices

Cost = Callable[[Indices], Floats]  # of each row of channels
_WORTH_A_CHANNEL = 1.05  # a search gains about this much from one more channel by chance alone


@dataclass(frozen=True)
class Evolution:
    """The defaults are the published ones."""

    population: int = 10
    generations: int = 1000
    crossover: float = 0.5  # the chance for a pair of parents
    mutation: float = 0.02  # the chance for a bit


class Selection(NamedTuple):
    channels: Indices  # rising
    cost: float
    convergence: Floats  # the best cost after each generation


def evolve(
    cost: Cost,
    channels: int,
    count: int,
    evolution: Evolution,
    seed: int = 0,
    progress: Callable[[float], None] | None = None,
) -> Selection:
    """Find the `count` distinct channels of least cost. An individual is their indices, coded in binary."""
    from streamproc.chemometrics.genetic_kernels import breeder  # numba is slow to import

    if not 1 <= count <= channels:
        raise ValueError(f"cannot choose {count} of {channels} channels")
    random, breed = np.random.default_rng(seed), breeder()
    genes = random.random((evolution.population, count * channels.bit_length())) < 0.5
    chosen, costs = np.empty((evolution.population, count), np.intp), np.ones(evolution.population)
    convergence = np.empty(evolution.generations)
    for generation in range(evolution.generations):
        chances = random.random((len(genes), genes.shape[1] + 3))
        breed(genes, costs, chances, evolution.crossover, evolution.mutation, channels, chosen)
        costs = cost(chosen)
        convergence[generation] = costs.min()
        if progress:
            progress((generation + 1) / evolution.generations)
    return Selection(np.sort(chosen[costs.argmin()]), float(costs.min()), convergence)


def select_channels(
    features: Floats,
    values: Floats,
    folds: Indices,
    counts: range,
    components: int,
    evolution: Evolution,
    seed: int = 0,
    progress: Callable[[float], None] | None = None,
) -> Selection:
    """Evolve each number of channels in `counts`, and keep the fewest that do nearly as well as any.

    The cost is the held-out RMSE of PLS, with the best number of components up to `components`.
    """
    from streamproc.chemometrics.genetic_kernels import pls_cost

    cost, found = pls_cost(features, values, folds, components), list[Selection]()

    def report(share: float) -> None:
        if progress:
            progress((len(found) + share) / len(counts))

    for count in counts:
        found.append(evolve(cost, features.shape[1], count, evolution, seed, report))
    enough = _WORTH_A_CHANNEL * min(each.cost for each in found)
    return next(each for each in found if each.cost <= enough)
