"""`derivative-linear`: least squares on the features of `derivative-svr`, its linear baseline."""

from typing import Any

import numpy as np

from streamproc.calibration.equation import Equation
from streamproc.calibration.recipe import Choice, Fit, Recipe
from streamproc.calibration.recipes.derivative_features import (
    DerivativeSettings,
    learn_steps,
    show_derivative,
)
from streamproc.calibration.training import Training


def fit(data: Training, settings: DerivativeSettings, _: dict[str, Any]) -> Fit:
    steps, mean = learn_steps(data, settings), float(data.values.mean())
    coefficients = np.linalg.lstsq(steps(data.absorbance), data.values - mean, rcond=1e-7)[0].astype(float)
    return Fit(Equation.linear(data.grid, steps, coefficients, mean))


RECIPE = Recipe(DerivativeSettings, lambda *_: Choice(), fit, show_derivative, deep_uv=True)
