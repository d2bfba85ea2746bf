"""`pls`: partial least squares on the centred spectrum, as chemists calibrate today."""

from typing import Any

from streamproc.calibration.equation import Equation
from streamproc.calibration.recipe import Count, FittedEquation, Recipe, SearchContext, SearchResult, Settings
from streamproc.calibration.training import TrainingSet
from streamproc.chemometrics.pls import cross_validated_rmse, pls_path


class PlsSettings(Settings, frozen=True):
    components: Count | None = None  # None: the best of 1 to `max_components`, by blocks of time
    max_components: Count = 12


def search(data: TrainingSet, settings: PlsSettings, _: SearchContext) -> SearchResult:
    most = min(len(data) - 1, len(data.grid), settings.components or settings.max_components)
    if settings.components:
        return SearchResult({"components": most})
    errors = cross_validated_rmse(data.absorbance, data.values, most, data.blocks())
    return SearchResult({"components": int(errors.argmin()) + 1}, errors)


def fit(data: TrainingSet, _: PlsSettings, chosen: dict[str, Any]) -> FittedEquation:
    coefficients, intercepts = pls_path(data.absorbance, data.values, chosen["components"])
    return FittedEquation(Equation(data.grid, coefficients[-1], float(intercepts[-1])))


RECIPE = Recipe(PlsSettings, search, fit)
