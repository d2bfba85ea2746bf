"""How well the models predict sites that they have not seen."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from streamproc.domain.arrays import Floats, Indices
from streamproc.planning.settings import PlanSettings
from streamproc.planning.sites import Sites
from streamproc.planning.surrogate import Surrogate, fit_surrogate, fold_labels

RESAMPLES = 2_000


@dataclass(frozen=True, eq=False, slots=True)
class Skill:
    """R² is 1 for perfect predictions, and 0 for those no better than the mean of the sites."""

    output: str
    held_out: Floats  # each site's prediction by a model that was scaled, tuned and fitted without it
    rmse: float
    r: float
    r_squared: float
    r_squared_range: tuple[float, float]  # 90%, from resampling the sites
    fitted_rmse: float  # on the very sites that the model was fitted to, which flatters it
    fitted_r: float

    @property
    def shown(self) -> bool:
        """Whether the model beats the mean by more than the luck of these sites explains."""
        return self.r_squared_range[0] > 0


@dataclass(frozen=True, eq=False, slots=True)
class ValidatedSurrogate:
    """The models of the outputs on one choice of inputs, with each one's skill."""

    sites: Sites
    model: Surrogate
    skills: tuple[Skill, ...]

    @property
    def basis(self) -> str:
        inputs, kept = len(self.sites.roles.inputs), self.model.components
        words = f"{inputs} input{'s' * (inputs > 1)}"
        return f"{words} as {kept} component{'s' * (kept > 1)}" if kept < inputs else words


def fit_and_validate(sites: Sites, settings: PlanSettings, advance: Callable[[], None]) -> ValidatedSurrogate:
    """Fit the models and cross-validate them. `advance` is called after each fold."""
    model = fit_surrogate(sites, settings)
    held_out, folds = np.empty_like(sites.outputs), fold_labels(sites, settings)
    for fold in np.unique(folds):
        rest = sites.take(np.flatnonzero(folds != fold))
        held_out[folds == fold] = fit_surrogate(rest, settings).predict(sites.inputs[folds == fold])
        advance()
    groups = sites.groups
    skills = tuple(
        Skill(
            output=name,
            held_out=unseen,
            rmse=_rmse(observed, unseen),
            r=_correlation(observed, unseen),
            r_squared=1 - _rmse(observed, unseen) ** 2 / float(observed.var()),
            r_squared_range=_r_squared_range(observed, unseen, groups, settings.seed),
            fitted_rmse=_rmse(observed, seen),
            fitted_r=_correlation(observed, seen),
        )
        for name, observed, unseen, seen in zip(
            sites.roles.outputs, sites.outputs.T, held_out.T, model.predict(sites.inputs).T, strict=True
        )
    )
    return ValidatedSurrogate(sites, model, skills)


def _rmse(observed: Floats, predicted: Floats) -> float:
    return float(np.sqrt(np.mean((observed - predicted) ** 2)))


def _correlation(observed: Floats, predicted: Floats) -> float:
    return float(np.corrcoef(observed, predicted)[0, 1]) if np.ptp(predicted) > 0 else 0.0


def _r_squared_range(observed: Floats, predicted: Floats, groups: Indices, seed: int) -> tuple[float, float]:
    errors = np.bincount(groups, (observed - predicted) ** 2)
    spreads = np.bincount(groups, (observed - observed.mean()) ** 2)
    drawn = np.random.default_rng(seed).integers(errors.size, size=(RESAMPLES, errors.size))
    totals = np.maximum(spreads[drawn].sum(axis=1), 1e-9 * spreads.sum())
    low, high = np.quantile(1 - errors[drawn].sum(axis=1) / totals, [0.05, 0.95])
    return float(low), float(high)
