"""The genetic choice of wavelengths as a scikit-learn selector."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.feature_selection import SelectorMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from streamproc.chemometrics.estimators import as_seed
from streamproc.chemometrics.genetic import Evolution, select_channels
from streamproc.domain.arrays import Mask


@dataclass(eq=False, repr=False)
class GASelector(SelectorMixin, BaseEstimator):  # type: ignore[misc]
    """Keeps the channels on which PLS predicts best, as a genetic algorithm finds them (Hua, Zhao and Song).

    Without `n_features_to_select`, each number up to `max_features` is tried. The `cv` folds are runs of
    rows, so rows in time order are judged by blocks of time.
    """

    n_features_to_select: int | None = None
    _: KW_ONLY
    max_features: int = 10
    population: int = Evolution.population
    generations: int = Evolution.generations
    crossover: float = Evolution.crossover
    mutation: float = Evolution.mutation
    cv: int = 5
    random_state: int | None = 0

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Sets `rmse_`, which the choice flatters, and `convergence_`."""
        features, values = validate_data(self, X, y, dtype=np.float64, y_numeric=True, ensure_min_samples=2)
        given = self.n_features_to_select
        most = min(self.max_features, features.shape[1]) if given is None else given
        if min(most, self.generations) < 1 or min(self.population, self.cv) < 2:
            raise ValueError("expected at least 1 feature and generation, and a population and cv of 2")
        folds = np.arange(len(values)) * self.cv // len(values)
        evolution = Evolution(self.population, self.generations, self.crossover, self.mutation)
        counts = range(given or 1, most + 1)
        channels, self.rmse_, self.convergence_ = select_channels(
            features, values.astype(float), folds, counts, most, evolution, as_seed(self.random_state)
        )
        self.support_ = np.isin(np.arange(features.shape[1]), channels)
        return self

    def _get_support_mask(self) -> Mask:
        check_is_fitted(self)
        return self.support_

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags
