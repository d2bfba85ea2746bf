"""`ga-pls`: PLS on a few wavelengths that a genetic algorithm chooses (Hua, Zhao and Song)."""

from typing import Annotated

import msgspec

from streamproc.calibration.recipe import Choice, Count, Recipe, Search
from streamproc.calibration.recipes.few_wavelengths import Few, FewSettings, check_enough, choose, fit
from streamproc.calibration.training import Training
from streamproc.chemometrics.genetic import Evolution, select_channels

Chance = Annotated[float, msgspec.Meta(ge=0, le=1)]


class GeneticSettings(FewSettings, frozen=True):
    wavelengths: Few | None = None  # how many; None tries each number up to `max_wavelengths`
    max_wavelengths: Few = 10
    population: Annotated[int, msgspec.Meta(ge=2, le=1000)] = Evolution.population
    generations: Count = Evolution.generations
    crossover: Chance = Evolution.crossover
    mutation: Chance = Evolution.mutation


def search(data: Training, settings: GeneticSettings, how: Search) -> Choice:
    # Among thousands of sets, some fit a handful of samples by chance: keep three samples to a wavelength.
    most = settings.wavelengths or min(settings.max_wavelengths, len(data.grid), max(len(data) // 3, 1))
    check_enough(data, most)
    best = select_channels(
        data.absorbance,
        data.values,
        data.blocks(),
        range(settings.wavelengths or 1, most + 1),
        settings.max_components,
        Evolution(settings.population, settings.generations, settings.crossover, settings.mutation),
        how.seed,
        how.progress,
    )
    return choose(data, best.channels, settings, best.convergence)


RECIPE = Recipe(GeneticSettings, search, fit)
