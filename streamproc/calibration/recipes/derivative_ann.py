"""`derivative-ann`: a neural network on the features of `derivative-svr`. It serves comparisons only."""

import warnings
from dataclasses import dataclass
from typing import Annotated, Any

import msgspec
import numpy as np
from sklearn.compose import TransformedTargetRegressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPRegressor
from sklearn.preprocessing import StandardScaler

from streamproc.calibration.recipe import Choice, Count, Fit, NotNegative, Recipe, Search
from streamproc.calibration.recipes.derivative_features import DerivativeSettings, learn_steps
from streamproc.calibration.training import Training
from streamproc.chemometrics.projection import Projection
from streamproc.domain.arrays import Floats, Times
from streamproc.domain.grid import Grid


class NetworkSettings(DerivativeSettings, frozen=True):
    """The paper does not describe its network. This one has a single layer of tanh units."""

    hidden: Annotated[int, msgspec.Meta(ge=1, le=256)] = 6
    weight_decay: NotNegative = 1e-4
    iterations: Count = 500


@dataclass(frozen=True, eq=False)
class _Network:
    grid: Grid
    steps: Projection
    machine: Any

    def __call__(self, band: Floats, times: Times | None = None) -> Floats:
        return np.asarray(self.machine.predict(self.steps(band)))


def search(_: Training, __: NetworkSettings, how: Search) -> Choice:
    return Choice({"seed": how.seed % 2**32})


def fit(data: Training, settings: NetworkSettings, chosen: dict[str, Any]) -> Fit:
    network = MLPRegressor(
        hidden_layer_sizes=(settings.hidden,),
        activation="tanh",
        solver="lbfgs",
        alpha=settings.weight_decay,
        max_iter=settings.iterations,
        tol=1e-7,
        random_state=chosen["seed"],
    )
    steps = learn_steps(data, settings)
    machine = TransformedTargetRegressor(network, transformer=StandardScaler())
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return Fit(_Network(data.grid, steps, machine.fit(steps(data.absorbance), data.values)))


RECIPE = Recipe(NetworkSettings, search, fit, deep_uv=True)
