"""`auto`: an LSSVM with a linear plus a Gaussian kernel, tuned by a swarm on blocks of time."""

from dataclasses import replace
from typing import Any

import numpy as np

from streamproc.calibration.equation import Equation, Kernel, Member
from streamproc.calibration.recipe import Choice, Fit, Recipe, Search, Settings
from streamproc.calibration.training import Training
from streamproc.chemometrics.lssvm import solve, squared_distances
from streamproc.chemometrics.preprocessing import principal_components, standardise
from streamproc.chemometrics.swarm import Swarm, minimise
from streamproc.domain.arrays import Floats


def _kernel(data: Training) -> Any:
    scaled = standardise(data.absorbance, each=False)
    reduced = scaled.then(principal_components(scaled(data.absorbance), 6)[0])
    features, scores = scaled(data.absorbance), reduced(data.absorbance)
    return scaled, reduced, features @ features.T, squared_distances(scores, scores)


def search(data: Training, _: Settings, how: Search) -> Choice:
    *_, linear, distances = _kernel(data)
    blocks = data.blocks()

    def error(position: Floats) -> float:
        penalty, share, width = 10**position
        solution = solve(linear + share * np.exp(-distances / width), data.values, penalty)
        return float(np.abs(solution.leave_blocks_out(blocks)).mean())

    swarm = Swarm(particles=10, iterations=10)
    best = minimise(
        lambda all_: np.array([error(at) for at in all_]), [0, -4, -1], [7, 1, 2], swarm, how.seed
    )
    return Choice(dict(zip(("penalty", "share", "width"), 10**best.position, strict=True)), best.convergence)


def fit(data: Training, _: Settings, chosen: dict[str, Any]) -> Fit:
    scaled, reduced, linear, distances = _kernel(data)
    share, width = chosen["share"], chosen["width"]
    solution = solve(linear + share * np.exp(-distances / width), data.values, chosen["penalty"])
    member = Member.linear(scaled, solution.alpha @ scaled(data.absorbance), solution.bias)
    kernel = Kernel.gaussian(reduced, reduced(data.absorbance), share * solution.alpha, width)
    return Fit(Equation(data.grid, (replace(member, kernel=kernel),)))


RECIPE = Recipe(Settings, search, fit)
