"""`svr`: epsilon-SVR on principal components, with its kernel, C and epsilon chosen on blocks of time."""

import itertools
import warnings
from typing import Any, Literal

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.svm import SVR

from streamproc.calibration.equation import Equation, Kernel
from streamproc.calibration.recipe import (
    FittedEquation,
    NotNegative,
    Positive,
    Progress,
    Recipe,
    SearchContext,
    SearchResult,
)
from streamproc.calibration.recipes.published_features import FeatureSettings, learn_features, show_features
from streamproc.calibration.training import TrainingSet
from streamproc.chemometrics.gaussian_search import usual_distance
from streamproc.chemometrics.projection import Projection
from streamproc.domain.arrays import Floats, Indices

_DEGREE = 2
_HOPELESS = 1.5  # about two standard errors of a mean absolute error: a candidate so far behind is dropped
_STEPS_PER_SAMPLE = 300  # libsvm can take minutes over a large C on noisy data, for a fit that then loses


class SvrSettings(FeatureSettings, frozen=True):
    """The search chooses each setting that is None."""

    components: NotNegative = 8.0
    kernel: Literal["linear", "poly", "rbf"] | None = None
    penalty: Positive | None = None  # C
    epsilon: NotNegative | None = None  # in standard deviations of the analyte
    width: Positive | None = None  # as a multiple of the samples' mean squared distance


def _solve(features: Floats, values: Floats, chosen: dict[str, Any]) -> tuple[Any, float]:
    """Fit an SVR to the values scaled to unit spread, and give it with that spread."""
    spread = float(values.std()) or 1.0
    machine = SVR(
        kernel=chosen["kernel"],
        C=chosen["penalty"],
        epsilon=chosen["epsilon"],
        gamma=1.0,
        degree=_DEGREE,
        coef0=1.0,
        max_iter=_STEPS_PER_SAMPLE * len(values),
    )
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return machine.fit(features * _scale(features, chosen), values / spread), spread


def _scale(features: Floats, chosen: dict[str, Any]) -> float:
    return float((chosen["width"] * usual_distance(features)) ** -0.5)


def choose_svr(
    features: Floats, values: Floats, folds: Indices, candidates: list[dict[str, Any]], progress: Progress
) -> SearchResult:
    """The candidate (kernel, penalty, epsilon, width) with the least held-out absolute error."""
    errors, leading = np.full(len(candidates), np.inf), np.full(len(values), np.inf)
    for number, candidate in enumerate(candidates):
        misses, seen = np.zeros(len(values)), np.zeros(len(values), bool)
        for held in (folds == fold for fold in np.unique(folds)):
            machine, spread = _solve(features[~held], values[~held], candidate)
            predicted = spread * machine.predict(features[held] * _scale(features[~held], candidate))
            misses[held], seen[held] = np.abs(predicted - values[held]), True
            if misses.sum() > leading[seen].sum() * (1 + _HOPELESS / np.sqrt(seen.sum())):
                break
        else:
            errors[number] = misses.mean()
            leading = min(leading, misses, key=np.sum)
        progress((number + 1) / len(candidates))
    return SearchResult(candidates[errors.argmin()], np.minimum.accumulate(errors))


def svr_equation(steps: Projection, data: TrainingSet, chosen: dict[str, Any]) -> Equation:
    """An SVR on the features that `steps` give."""
    features = steps(data.absorbance)
    machine, spread = _solve(features, data.values, chosen)
    scale, intercept = _scale(features, chosen), float(spread * machine.intercept_[0])
    centres, weights = machine.support_vectors_, spread * machine.dual_coef_[0]
    if chosen["kernel"] == "linear" or not len(weights):
        return Equation.linear(data.grid, steps, scale * weights @ centres, intercept)
    projection, shift = steps.fold()
    degree = _DEGREE if chosen["kernel"] == "poly" else 0
    kernel = Kernel(scale * projection, scale * shift, centres, weights, degree)
    return Equation(data.grid, np.zeros(len(data.grid)), intercept, (kernel,))


def list_candidates(
    settings: Any, penalties: tuple[float, ...], epsilons: tuple[float, ...]
) -> list[dict[str, Any]]:
    """Every combination of whichever of kernel, penalty, epsilon and width the settings leave open."""
    return [
        {"kernel": kernel, "penalty": penalty, "epsilon": epsilon, "width": width}
        for kernel in ([settings.kernel] if settings.kernel else ["linear", "poly", "rbf"])
        for penalty, epsilon, width in itertools.product(
            [settings.penalty] if settings.penalty else penalties,
            epsilons if settings.epsilon is None else [settings.epsilon],
            [settings.width] if settings.width else [1.0, 10.0] if kernel == "rbf" else [1.0],
        )
    ]


def search(data: TrainingSet, settings: SvrSettings, context: SearchContext) -> SearchResult:
    candidates = list_candidates(settings, (3.0, 30.0, 300.0, 3000.0), (0.02, 0.2))
    return choose_svr(
        learn_features(data, settings).values, data.values, data.blocks(), candidates, context.progress
    )


def fit(data: TrainingSet, settings: SvrSettings, chosen: dict[str, Any]) -> FittedEquation:
    steps, _, shares = learn_features(data, settings)
    return FittedEquation(svr_equation(steps, data, chosen), explained_variance=shares)


RECIPE = Recipe(SvrSettings, search, fit, show_features)
