"""`uv254`: a straight line on the absorbance at 254 nm, as single-wavelength meters use."""

from streamproc.calibration.recipe import Choice, Positive, Recipe, Search, Settings
from streamproc.calibration.recipes.few_wavelengths import fit
from streamproc.calibration.training import Training


class LineSettings(Settings, frozen=True):
    wavelength: Positive = 254.0  # nm


def search(_: Training, settings: LineSettings, __: Search) -> Choice:
    return Choice({"wavelengths": [settings.wavelength], "components": 1})


RECIPE = Recipe(LineSettings, search, fit, deep_uv=True)
