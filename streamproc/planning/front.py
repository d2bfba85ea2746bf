"""The Pareto front: settings of the controllable inputs that no other setting beats on every output."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from pymoo.algorithms.moo.nsga2 import NSGA2
from pymoo.core.problem import Problem
from pymoo.operators.crossover.sbx import SBX
from pymoo.operators.mutation.pm import PM
from scipy.spatial.distance import cdist

from streamproc.domain.arrays import Floats, Mask
from streamproc.planning.settings import PlanSettings
from streamproc.planning.sites import Sites
from streamproc.planning.surrogate import Surrogate

NEGLIGIBLE = 0.01  # of an output's observed range: a front shorter than this is one point
DISTRIBUTION_INDEX = 20  # of both operators: NSGA-II's own (Deb et al., 2002); the study gives none


@dataclass(frozen=True, eq=False, slots=True)
class Quadratic:
    """An output along the front, against the first output."""

    output: str
    coefficients: Floats  # constant, linear, square
    r: float

    def __call__(self, x: Floats) -> Floats:
        return np.asarray(np.polynomial.polynomial.polyval(x, self.coefficients))

    def __str__(self) -> str:
        constant, linear, square = self.coefficients
        return f"y = {constant:.6g} {_term(linear)} x {_term(square)} x², R = {self.r:.3f}"


def _term(coefficient: float) -> str:
    return f"{'−' if coefficient < 0 else '+'} {abs(coefficient):.6g}"


@dataclass(frozen=True, eq=False, slots=True)
class Front:
    """A row per point, from the best value of the first output to its worst."""

    inputs: Floats  # the controllable ones
    outputs: Floats
    nearest: tuple[str, ...]  # the most similar site
    unlike_any_site: Mask  # farther from every site than any site is from its neighbour
    beyond_observed: Mask  # an output is predicted outside its observed range
    quadratics: tuple[Quadratic, ...]

    def __len__(self) -> int:
        return len(self.inputs)

    @property
    def cautions(self) -> list[str]:
        words = ("unlike any site", "outside the observed outputs")
        return [
            "; ".join(text for text, applies in zip(words, flags, strict=True) if applies)
            for flags in zip(self.unlike_any_site, self.beyond_observed, strict=True)
        ]


def find_front(
    sites: Sites, model: Surrogate, held: Floats, settings: PlanSettings, advance: Callable[[], None]
) -> Front:
    """Search the observed ranges of the controllable inputs, with the fixed ones at `held`."""
    controllable = sites.inputs[:, : len(sites.roles.controllable)]
    signs, ranges = sites.roles.signs, np.ptp(sites.outputs, axis=0)

    def complete(points: Floats) -> Floats:
        return np.hstack([points, np.tile(held, (len(points), 1))])

    def costs(points: Floats) -> Floats:
        return np.asarray(model.predict(complete(points)) * signs / ranges)

    box = _BoxProblem(costs, controllable.min(axis=0), controllable.max(axis=0))
    points = _non_dominated(box, settings, advance)
    found = costs(points)
    single = np.ptp(found, axis=0).max() < NEGLIGIBLE
    points = points[[found.sum(axis=1).argmin()] if single else found[:, 0].argsort()]
    outputs = model.predict(complete(points))

    spread = np.ptp(sites.inputs, axis=0)
    known = sites.inputs / spread
    to_sites, between_sites = cdist(complete(points) / spread, known), cdist(known, known)
    between_sites[between_sites == 0] = np.inf
    beyond = (outputs < sites.outputs.min(axis=0)) | (outputs > sites.outputs.max(axis=0))
    return Front(
        inputs=points,
        outputs=outputs,
        nearest=tuple(sites.names[row] for row in to_sites.argmin(axis=1)),
        unlike_any_site=to_sites.min(axis=1) > between_sites.min(axis=1).max(),
        beyond_observed=beyond.any(axis=1),
        quadratics=_quadratics(sites.roles.outputs, outputs),
    )


def _quadratics(names: tuple[str, ...], outputs: Floats) -> tuple[Quadratic, ...]:
    x = outputs[:, 0]
    if np.unique(x).size <= 3:  # any three points have a parabola through them
        return ()
    found = []
    for name, y in zip(names[1:], outputs.T[1:], strict=True):
        if np.ptp(y) > 0:
            fit, _ = np.polynomial.Polynomial.fit(x, y, 2, full=True)
            coefficients = fit.convert().coef
            r = float(np.sqrt(max(1 - np.var(y - fit(x)) / np.var(y), 0)))
            found.append(Quadratic(name, np.pad(coefficients, (0, 3 - coefficients.size)), r))
    return tuple(found)


class _BoxProblem(Problem):  # type: ignore[misc]
    """Costs to minimise, as a function of a batch of points, between lower and upper bounds."""

    def __init__(self, costs: Callable[[Floats], Floats], lowest: Floats, highest: Floats) -> None:
        super().__init__(n_var=lowest.size, n_obj=costs(lowest[None]).shape[1], xl=0.0, xu=1.0)
        self.costs, self.lowest, self.highest = costs, lowest, highest

    def points(self, shares: Floats) -> Floats:
        return np.clip(self.lowest + shares * (self.highest - self.lowest), self.lowest, self.highest)

    def _evaluate(self, x: Floats, out: dict[str, Any], *_: Any, **__: Any) -> None:
        out["F"] = self.costs(self.points(x))


def _non_dominated(box: _BoxProblem, settings: PlanSettings, advance: Callable[[], None]) -> Floats:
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
