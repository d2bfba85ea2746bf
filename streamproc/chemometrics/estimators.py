"""The LSSVM and the swarm search as scikit-learn estimators."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, MetaEstimatorMixin, RegressorMixin, clone
from sklearn.model_selection import check_cv, cross_val_score
from sklearn.utils import check_array, check_random_state, get_tags
from sklearn.utils.validation import check_is_fitted, validate_data

from streamproc.chemometrics.gaussian_search import Method, tune_gaussian
from streamproc.chemometrics.lssvm import TREND_WEIGHT, solve, squared_distances
from streamproc.chemometrics.swarm import Swarm, minimise
from streamproc.domain.arrays import Floats

KERNELS = ("linear", "rbf", "linear+rbf")


@dataclass(eq=False, repr=False)
class LSSVM(RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """Least-squares support vector regression (Suykens et al., 2002), solved as one linear system.

    The `rbf` kernel is `exp(-|a - b|² / width)`; without a `width`, the mean squared distance between samples
    is taken. Alone it falls back to the mean outside the samples; `linear+rbf` extrapolates.

    >>> model = LSSVM(kernel="linear", penalty=1e6).fit([[0], [1], [2]], [1, 3, 5])
    >>> model.predict([[10]]).round(2)
    array([21.])
    """

    kernel: str = "linear+rbf"
    penalty: float = 100.0
    width: float | None = None

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Sets `leave_one_out_` too: each sample's value less its prediction by all the others."""
        if self.kernel not in KERNELS or self.penalty <= 0 or (self.width is not None and self.width <= 0):
            raise ValueError(f"kernel must be one of {KERNELS}, and penalty and width above zero")
        features, values = validate_data(self, X, y, dtype=np.float64, y_numeric=True)
        weights = np.ones(len(values))
        if sample_weight is not None:
            weights = check_array(sample_weight, ensure_2d=False, dtype=np.float64, ensure_non_negative=True)
        if weights.shape != values.shape or not weights.any():
            raise ValueError("sample_weight needs a weight for each sample, and not all of them zero")
        used = weights > 0
        self.mean_ = np.average(features, axis=0, weights=weights)
        self.support_vectors_ = features[used] - self.mean_
        spread = np.average((self.support_vectors_**2).sum(axis=1), weights=weights[used])
        usual_distance = 2 * float(spread) or 1.0
        self.width_ = self.width or usual_distance
        self.linear_scale_ = TREND_WEIGHT / usual_distance if "rbf" in self.kernel else 1.0
        solution = solve(self._similarity(features[used]), values[used], self.penalty, weights[used])
        self.dual_coef_, self.intercept_ = solution.alpha, solution.bias
        self.leave_one_out_ = values - self._similarity(features) @ solution.alpha - solution.bias
        self.leave_one_out_[used] = solution.leave_one_out() if used.sum() > 1 else np.nan
        return self

    def predict(self, X: ArrayLike) -> Floats:
        check_is_fitted(self)
        features = validate_data(self, X, dtype=np.float64, reset=False)
        values: Floats = self._similarity(features) @ self.dual_coef_ + self.intercept_
        return values

    def _similarity(self, features: Floats) -> Floats:
        centred = features - self.mean_
        similarity = np.zeros((len(features), len(self.support_vectors_)))
        if "linear" in self.kernel:
            similarity += self.linear_scale_ * centred @ self.support_vectors_.T
        if "rbf" in self.kernel:
            similarity += np.exp(-squared_distances(centred, self.support_vectors_) / self.width_)
        return similarity


@dataclass(eq=False, repr=False)
class PSOLSSVM(RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """An RBF LSSVM whose penalty and width a swarm tunes by exact leave-one-out (Tang et al., 2015).

    Hundreds of times quicker than `PSOSearch` around an `LSSVM`. `method` is as in `tune_gaussian`.
    """

    particles: int = 100
    iterations: int = 1000
    method: Method = "auto"
    random_state: int | None = 0

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        features, values = validate_data(self, X, y, dtype=np.float64, y_numeric=True, ensure_min_samples=2)
        swarm = Swarm(self.particles, self.iterations)
        best = tune_gaussian(features, values.astype(float), swarm, as_seed(self.random_state), self.method)
        self.best_params_ = {"penalty": best.penalty, "width": best.width}
        self.best_estimator_ = LSSVM("rbf", best.penalty, best.width).fit(features, values)
        self.convergence_ = best.convergence
        return self

    def predict(self, X: ArrayLike) -> Floats:
        check_is_fitted(self)
        return np.asarray(self.best_estimator_.predict(validate_data(self, X, reset=False)))


@dataclass(eq=False, repr=False)
class PSOSearch(MetaEstimatorMixin, RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """Like `GridSearchCV` for any regressor or pipeline, but a swarm searches between `bounds`.

    `bounds` maps a parameter to `(low, high)`: two ints give whole numbers, and two positive floats a
    logarithmic scale. The default folds are unshuffled, so rows in time order are judged by blocks of time.
    """

    estimator: Any
    bounds: Mapping[str, tuple[float, float]]
    _: KW_ONLY
    cv: Any = 5
    scoring: Any = "neg_mean_absolute_error"
    particles: int = 12
    iterations: int = 15
    random_state: int | None = 0

    def fit(self, X: ArrayLike, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        if not self.bounds or any(low > high for low, high in self.bounds.values()):
            raise ValueError("bounds must map each parameter to (low, high)")
        validate_data(self, X, y, y_numeric=True, ensure_all_finite=False)
        folds = list(check_cv(self.cv).split(X, y, groups))

        def errors(positions: Floats) -> Floats:
            candidates = (clone(self.estimator).set_params(**self._parameters(at)) for at in positions)
            score = partial(cross_val_score, X=X, y=y, cv=folds, scoring=self.scoring, error_score="raise")
            return -np.array([score(candidate).mean() for candidate in candidates])

        box = np.zeros(len(self.bounds)), np.ones(len(self.bounds))
        swarm = Swarm(self.particles, self.iterations)
        best = minimise(errors, *box, swarm, as_seed(self.random_state))
        self.best_params_ = self._parameters(best.position)
        self.best_score_, self.convergence_ = -best.cost, -best.convergence
        self.best_estimator_ = clone(self.estimator).set_params(**self.best_params_).fit(X, y)
        return self

    def predict(self, X: ArrayLike) -> Floats:
        check_is_fitted(self)
        return np.asarray(self.best_estimator_.predict(X))

    def _parameters(self, position: Floats) -> dict[str, float]:
        parameters: dict[str, float] = {}
        for (name, (low, high)), share in zip(self.bounds.items(), position.tolist(), strict=True):
            if isinstance(low, int) and isinstance(high, int):
                parameters[name] = min(low + int(share * (high - low + 1)), high)
            else:
                parameters[name] = low * (high / low) ** share if low > 0 else low + (high - low) * share
        return parameters

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = get_tags(self.estimator).input_tags.allow_nan
        return tags


def as_seed(random_state: Any) -> int:
    if isinstance(random_state, int):
        return random_state
    return int(check_random_state(random_state).randint(2**31))
