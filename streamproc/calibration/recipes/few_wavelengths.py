"""The recipes that fit PLS on a few wavelengths.

`ga-pls` chooses them by a genetic algorithm (Hua, Zhao and Song). Its baselines are `correlation-pls`, which
takes those most correlated with the analyte, and `uv254`, a straight line on the absorbance at 254 nm.
"""

from typing import Annotated, Any

import msgspec
import numpy as np

from streamproc.calibration.equation import Equation
from streamproc.calibration.recipe import (
    Count,
    FittedEquation,
    Positive,
    Recipe,
    SearchContext,
    SearchResult,
    Settings,
)
from streamproc.calibration.training import Band, TrainingSet
from streamproc.chemometrics.genetic import Evolution, select_channels
from streamproc.chemometrics.pls import cross_validated_rmse, pls_path
from streamproc.chemometrics.preprocessing import standardise
from streamproc.chemometrics.resampling import resample
from streamproc.domain.arrays import Floats, Indices
from streamproc.domain.errors import InputError
from streamproc.domain.grid import Grid

WavelengthCount = Annotated[int, msgspec.Meta(ge=1, le=64)]


class FewWavelengthsSettings(Settings, frozen=True):
    band: Band | None = (190.0, 400.0)
    max_components: Count = 12


def _check_enough(data: TrainingSet, count: int) -> None:
    if count > len(data.grid):
        raise InputError(
            f"cannot choose {count} wavelengths from {data.grid}: ask for fewer, or a wider band"
        )


def _with_best_components(
    data: TrainingSet, channels: Indices, settings: FewWavelengthsSettings, convergence: Floats | None
) -> SearchResult:
    """These channels, with the number of components that predicts best."""
    most = min(len(channels), settings.max_components)
    errors = cross_validated_rmse(data.absorbance[:, channels], data.values, most, data.blocks())
    return SearchResult(
        {"wavelengths": data.wavelengths[channels], "components": errors.argmin() + 1}, convergence
    )


def fit(data: TrainingSet, _: Settings, chosen: dict[str, Any]) -> FittedEquation:
    grid = Grid(chosen["wavelengths"])
    absorbance = resample(data.absorbance, data.wavelengths, grid.wavelengths)
    if missed := ", ".join(f"{nm:g}" for nm in grid.wavelengths[np.isnan(absorbance[0])]):
        raise InputError(f"the spectra miss {missed} nm, which the recipe reads: calibrate with another")
    coefficients, intercepts = pls_path(absorbance, data.values, chosen["components"])
    return FittedEquation(Equation(grid, coefficients[-1], float(intercepts[-1])))


Probability = Annotated[float, msgspec.Meta(ge=0, le=1)]


class GeneticSettings(FewWavelengthsSettings, frozen=True):
    wavelengths: WavelengthCount | None = None  # how many; None tries each number up to `max_wavelengths`
    max_wavelengths: WavelengthCount = 10
    population: Annotated[int, msgspec.Meta(ge=2, le=1000)] = Evolution.population
    generations: Count = Evolution.generations
    crossover: Probability = Evolution.crossover
    mutation: Probability = Evolution.mutation


def search_genetic(data: TrainingSet, settings: GeneticSettings, context: SearchContext) -> SearchResult:
    # Among thousands of sets, some fit a handful of samples by chance: keep three samples to a wavelength.
    most = settings.wavelengths or min(settings.max_wavelengths, len(data.grid), max(len(data) // 3, 1))
    _check_enough(data, most)
    best = select_channels(
        data.absorbance,
        data.values,
        data.blocks(),
        range(settings.wavelengths or 1, most + 1),
        settings.max_components,
        Evolution(settings.population, settings.generations, settings.crossover, settings.mutation),
        context.seed,
        context.progress,
    )
    return _with_best_components(data, best.channels, settings, best.convergence)


GA_PLS = Recipe(GeneticSettings, search_genetic, fit)


class CorrelationSettings(FewWavelengthsSettings, frozen=True):
    wavelengths: WavelengthCount = 6  # how many


def search_correlated(data: TrainingSet, settings: CorrelationSettings, _: SearchContext) -> SearchResult:
    _check_enough(data, settings.wavelengths)
    strength = np.abs(data.values @ standardise(data.absorbance)(data.absorbance))
    strongest = np.argsort(-strength, kind="stable")[: settings.wavelengths]
    return _with_best_components(data, np.sort(strongest), settings, None)


CORRELATION_PLS = Recipe(CorrelationSettings, search_correlated, fit)


class LineSettings(Settings, frozen=True):
    wavelength: Positive = 254.0  # nm


def choose_wavelength(_: TrainingSet, settings: LineSettings, __: SearchContext) -> SearchResult:
    return SearchResult({"wavelengths": [settings.wavelength], "components": 1})


UV254 = Recipe(LineSettings, choose_wavelength, fit, deep_uv=True)
