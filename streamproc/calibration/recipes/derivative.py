"""The recipes for nitrate and nitrite of Ding et al. (2002).

Their features are the first derivative over a 10 nm gap, every 5 nm from 190 to 240. `derivative-svr` fits an
epsilon-SVR to them. Its baselines are `derivative-linear`, by least squares, and `derivative-ann`, a neural
network that serves comparisons only.
"""

import warnings
from dataclasses import dataclass
from typing import Annotated, Any, Literal

import msgspec
import numpy as np
from sklearn.compose import TransformedTargetRegressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPRegressor
from sklearn.preprocessing import StandardScaler

from streamproc.calibration.equation import Equation
from streamproc.calibration.recipe import (
    Count,
    FittedEquation,
    NotNegative,
    Positive,
    Preprocessed,
    Recipe,
    SearchContext,
    SearchResult,
    Settings,
)
from streamproc.calibration.recipes.svr import choose_svr, list_candidates, svr_equation
from streamproc.calibration.training import Band, TrainingSet
from streamproc.calibration.validation import BLOCKS
from streamproc.chemometrics.preprocessing import gap_derivative, standardise
from streamproc.chemometrics.projection import Projection
from streamproc.domain.arrays import Floats, Times
from streamproc.domain.errors import InputError
from streamproc.domain.grid import Grid

Nanometres = Annotated[float, msgspec.Meta(ge=0.5, le=200)]


class DerivativeSettings(Settings, frozen=True):
    band: Band | None = (190.0, 240.0)
    gap_nm: Nanometres = 10.0
    step_nm: Nanometres = 5.0


def _derivative(data: TrainingSet, settings: DerivativeSettings) -> tuple[Floats, Projection]:
    first, last = data.wavelengths[[0, -1]] / settings.step_nm
    wanted = settings.step_nm * np.arange(np.ceil(first), np.floor(last) + 1)
    centres, steps = gap_derivative(data.wavelengths, wanted, settings.gap_nm)
    if len(centres) < 2:
        raise InputError(
            f"the spectra miss most of the recipe's band, and leave only {data.grid}: "
            "use another recipe, or --set band=LOW,HIGH"
        )
    return centres, steps


def learn_steps(data: TrainingSet, settings: DerivativeSettings) -> Projection:
    steps = _derivative(data, settings)[1]
    return steps.then(standardise(steps(data.absorbance), each=False))


def show_derivative(data: TrainingSet, settings: DerivativeSettings, _: dict[str, Any]) -> Preprocessed:
    centres, steps = _derivative(data, settings)
    return Preprocessed(centres, steps(data.absorbance), f"first derivative over {settings.gap_nm:g} nm")


# Around the published C of 20 and epsilon of 0.001, which come first so that they win a tie.
_PENALTIES, _EPSILONS = (20.0, 2.0, 200.0, 2000.0), (0.001, 0.05)
_MOST_LEFT_OUT_SINGLY = 25  # bench samples; leave-one-out costs a fit of every candidate for each


class DerivativeSvrSettings(DerivativeSettings, frozen=True):
    """The search chooses each setting that is None. The first four are as in `svr`."""

    kernel: Literal["linear", "poly", "rbf"] | None = None
    penalty: Positive | None = None
    epsilon: NotNegative | None = None
    width: Positive | None = None
    folds: Annotated[int, msgspec.Meta(ge=2, le=10_000)] | None = None  # as many as samples: leave-one-out


def search_svr(data: TrainingSet, settings: DerivativeSvrSettings, context: SearchContext) -> SearchResult:
    singly = data.times is None and len(data) <= _MOST_LEFT_OUT_SINGLY
    folds = data.blocks(settings.folds or (len(data) if singly else BLOCKS))
    features = learn_steps(data, settings)(data.absorbance)
    candidates = list_candidates(settings, _PENALTIES, _EPSILONS)
    return choose_svr(features, data.values, folds, candidates, context.progress)


def fit_svr(data: TrainingSet, settings: DerivativeSvrSettings, chosen: dict[str, Any]) -> FittedEquation:
    return FittedEquation(svr_equation(learn_steps(data, settings), data, chosen))


SVR = Recipe(DerivativeSvrSettings, search_svr, fit_svr, show_derivative, deep_uv=True)


def fit_linear(data: TrainingSet, settings: DerivativeSettings, _: dict[str, Any]) -> FittedEquation:
    steps, mean = learn_steps(data, settings), float(data.values.mean())
    coefficients = np.linalg.lstsq(steps(data.absorbance), data.values - mean, rcond=1e-7)[0].astype(float)
    return FittedEquation(Equation.linear(data.grid, steps, coefficients, mean))


LINEAR = Recipe(DerivativeSettings, lambda *_: SearchResult(), fit_linear, show_derivative, deep_uv=True)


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


def choose_seed(_: TrainingSet, __: NetworkSettings, context: SearchContext) -> SearchResult:
    return SearchResult({"seed": context.seed % 2**32})


def fit_network(data: TrainingSet, settings: NetworkSettings, chosen: dict[str, Any]) -> FittedEquation:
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
        return FittedEquation(_Network(data.grid, steps, machine.fit(steps(data.absorbance), data.values)))


ANN = Recipe(NetworkSettings, choose_seed, fit_network, deep_uv=True)
