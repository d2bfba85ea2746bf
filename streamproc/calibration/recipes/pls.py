"""`pls`: partial least squares on the centred spectrum, as chemists calibrate today."""

from typing import Any

from streamproc.calibration.equation import Equation
from streamproc.calibration.recipe import Choice, Count, Fit, Recipe, Search, Settings
from streamproc.calibration.training import Training
from streamproc.chemometrics.pls import cross_validated_rmse, pls_path


class PlsSettings(Settings, frozen=True):
    components: Count | None = None  # None: the best of 1 to `max_components`, by blocks of time
    max_components: Count = 12


def search(data: Training, settings: PlsSettings, _: Search) -> Choice:
    most = min(len(data) - 1, len(data.grid), settings.components or settings.max_components)
    if settings.components:
        return Choice({"components": most})
    errors = cross_validated_rmse(data.absorbance, data.values, most, data.blocks())
    return Choice({"components": int(errors.argmin()) + 1}, errors)


def fit(data: Training, _: PlsSettings, chosen: dict[str, Any]) -> Fit:
    coefficients, intercepts = pls_path(data.absorbance, data.values, chosen["components"])
    return Fit(Equation(data.grid, coefficients[-1], float(intercepts[-1])))


RECIPE = Recipe(PlsSettings, search, fit)
