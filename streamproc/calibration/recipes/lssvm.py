"""`lssvm`: an LSSVM that nothing has tuned, the baseline of Tang et al. (2015)."""

from dataclasses import replace
from typing import Any, Literal

import msgspec
import numpy as np

from streamproc.calibration.equation import Equation, Kernel
from streamproc.calibration.recipe import Choice, Fit, Positive, Recipe, Search
from streamproc.calibration.recipes.published_features import FeatureSettings, learn_features, show_features
from streamproc.calibration.training import Training
from streamproc.chemometrics.gaussian_search import usual_distance
from streamproc.chemometrics.lssvm import TREND_WEIGHT, solve, squared_distances


class LssvmSettings(FeatureSettings, frozen=True):
    kernel: Literal["linear", "rbf", "linear+rbf"] = "rbf"
    penalty: Positive = 10.0
    width: Positive | None = None  # of exp(-distance² / width); None is the samples' mean squared distance


def search(data: Training, settings: LssvmSettings, _: Search) -> Choice:
    width = settings.width or usual_distance(learn_features(data, settings).values)
    return Choice({"kernel": settings.kernel, "penalty": settings.penalty, "width": width})


def fit(data: Training, settings: FeatureSettings, chosen: dict[str, Any]) -> Fit:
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
    return Fit(equation, explained_variance=shares)


RECIPE = Recipe(LssvmSettings, search, fit, show_features)
