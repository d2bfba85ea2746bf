"""The LSSVM recipes of Tang et al. (2015).

`lssvm` is their untuned baseline. In `pso-lssvm` a particle swarm chooses the penalty and the width.
`pca-pso-lssvm`, their whole method, does the same on principal components.
"""

from dataclasses import fields, replace
from typing import Any, Literal

import msgspec
import numpy as np

from streamproc.calibration.equation import Equation, Kernel
from streamproc.calibration.recipe import (
    Count,
    FittedEquation,
    NotNegative,
    Positive,
    Recipe,
    SearchContext,
    SearchResult,
)
from streamproc.calibration.recipes.published_features import FeatureSettings, learn_features, show_features
from streamproc.calibration.training import TrainingSet
from streamproc.chemometrics.gaussian_search import PENALTIES, WIDTHS, Method, tune_gaussian, usual_distance
from streamproc.chemometrics.lssvm import TREND_WEIGHT, solve, squared_distances
from streamproc.chemometrics.swarm import Swarm


class LssvmSettings(FeatureSettings, frozen=True):
    kernel: Literal["linear", "rbf", "linear+rbf"] = "rbf"
    penalty: Positive = 10.0
    width: Positive | None = None  # of exp(-distance² / width); None is the samples' mean squared distance


def choose_defaults(data: TrainingSet, settings: LssvmSettings, _: SearchContext) -> SearchResult:
    width = settings.width or usual_distance(learn_features(data, settings).values)
    return SearchResult({"kernel": settings.kernel, "penalty": settings.penalty, "width": width})


def fit(data: TrainingSet, settings: FeatureSettings, chosen: dict[str, Any]) -> FittedEquation:
    # A refit keeps the number of components, for which the width was chosen.
    settings = msgspec.structs.replace(settings, components=chosen.get("components", settings.components))
    steps, features, shares = learn_features(data, settings)
    gaussian = "rbf" in chosen["kernel"]
    linear = ("linear" in chosen["kernel"]) * (TREND_WEIGHT if gaussian else 1) / usual_distance(features)
    kernel = linear * features @ features.T
    if gaussian:
        kernel += np.exp(-squared_distances(features, features) / chosen["width"])
    solution = solve(kernel, data.values, chosen["penalty"])
    equation = Equation.linear(data.grid, steps, linear * solution.alpha @ features, solution.bias)
    if gaussian:
        curvature = Kernel.gaussian(steps, features, solution.alpha, chosen["width"])
        equation = replace(equation, kernels=(curvature,))
    return FittedEquation(equation, explained_variance=shares)


LSSVM = Recipe(LssvmSettings, choose_defaults, fit, show_features)


class SwarmSettings(FeatureSettings, frozen=True):
    particles: Count = Swarm.particles
    iterations: Count = Swarm.iterations
    c1: NotNegative = Swarm.c1
    c2: NotNegative = Swarm.c2
    inertia_start: NotNegative = Swarm.inertia_start
    inertia_end: NotNegative = Swarm.inertia_end
    velocity_cap: Positive = Swarm.velocity_cap
    penalties: tuple[Positive, Positive] = PENALTIES
    widths: tuple[Positive, Positive] = WIDTHS
    method: Method = "auto"


def search_by_swarm(data: TrainingSet, settings: SwarmSettings, context: SearchContext) -> SearchResult:
    features = learn_features(data, settings).values
    names = {field.name for field in fields(Swarm)}.intersection(settings.__struct_fields__)
    swarm = Swarm(**{name: getattr(settings, name) for name in names})
    best = tune_gaussian(
        features,
        data.values,
        swarm,
        context.seed,
        settings.method,
        context.progress,
        settings.penalties,
        settings.widths,
    )
    chosen = {"kernel": "rbf", "penalty": best.penalty, "width": best.width}
    return SearchResult(
        chosen | ({"components": features.shape[1]} if settings.components else {}), best.convergence
    )


PSO_LSSVM = Recipe(SwarmSettings, search_by_swarm, fit, show_features)


class PcaSwarmSettings(SwarmSettings, frozen=True):
    components: Positive = 0.95


PCA_PSO_LSSVM: Recipe[PcaSwarmSettings] = Recipe(PcaSwarmSettings, search_by_swarm, fit, show_features)
