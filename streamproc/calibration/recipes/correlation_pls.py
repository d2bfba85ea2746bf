"""`correlation-pls`: PLS on the wavelengths most correlated with the analyte, the baseline for `ga-pls`."""

import numpy as np

from streamproc.calibration.recipe import Choice, Recipe, Search
from streamproc.calibration.recipes.few_wavelengths import Few, FewSettings, check_enough, choose, fit
from streamproc.calibration.training import Training
from streamproc.chemometrics.preprocessing import standardise


class CorrelationSettings(FewSettings, frozen=True):
    wavelengths: Few = 6  # how many


def search(data: Training, settings: CorrelationSettings, _: Search) -> Choice:
    check_enough(data, settings.wavelengths)
    strength = np.abs(data.values @ standardise(data.absorbance)(data.absorbance))
    strongest = np.argsort(-strength, kind="stable")[: settings.wavelengths]
    return choose(data, np.sort(strongest), settings, None)


RECIPE = Recipe(CorrelationSettings, search, fit)
