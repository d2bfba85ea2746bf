"""The multi-objective search NSGA-II within bounds, by pymoo."""

from collections.abc import Callable
from typing import Any

import numpy as np
from pymoo.algorithms.moo.nsga2 import NSGA2
from pymoo.core.problem import Problem
from pymoo.operators.crossover.sbx import SBX
from pymoo.operators.mutation.pm import PM

from streamproc.domain.arrays import Floats
from streamproc.planning.settings import PlanSettings

DISTRIBUTION_INDEX = 20  # of both operators: NSGA-II's own (Deb et al., 2002); the study gives none


class BoxProblem(Problem):  # type: ignore[misc]
    """Costs to minimise, as a function of a batch of points, between lower and upper bounds."""

    def __init__(self, costs: Callable[[Floats], Floats], lowest: Floats, highest: Floats) -> None:
        super().__init__(n_var=lowest.size, n_obj=costs(lowest[None]).shape[1], xl=0.0, xu=1.0)
        self.costs, self.lowest, self.highest = costs, lowest, highest

    def points(self, shares: Floats) -> Floats:
        return np.clip(self.lowest + shares * (self.highest - self.lowest), self.lowest, self.highest)

    def _evaluate(self, x: Floats, out: dict[str, Any], *_: Any, **__: Any) -> None:
        out["F"] = self.costs(self.points(x))


def non_dominated(box: BoxProblem, settings: PlanSettings, advance: Callable[[], None]) -> Floats:
    """The undominated points of NSGA-II's last generation. `advance` is called after each generation."""
    algorithm = NSGA2(
        pop_size=settings.population,
        crossover=SBX(prob=settings.crossover, eta=DISTRIBUTION_INDEX),
        mutation=PM(prob=1.0, prob_var=settings.mutation, eta=DISTRIBUTION_INDEX),
        # As in the original algorithm. Mating again until no child is a copy takes three times as long.
        eliminate_duplicates=False,
    )
    algorithm.setup(box, termination=("n_gen", settings.generations), seed=settings.seed)
    while algorithm.has_next():
        algorithm.next()
        advance()
    return box.points(np.unique(algorithm.opt.get("X"), axis=0))
