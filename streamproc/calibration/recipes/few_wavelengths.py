"""PLS on a few chosen wavelengths: the fit that `ga-pls`, `correlation-pls` and `uv254` share."""

from typing import Annotated, Any

import msgspec
import numpy as np

from streamproc.calibration.equation import Equation
from streamproc.calibration.recipe import Choice, Count, Fit, Settings
from streamproc.calibration.training import Band, Training
from streamproc.chemometrics.pls import cross_validated_rmse, pls_path
from streamproc.chemometrics.resampling import resample
from streamproc.domain.arrays import Floats, Indices
from streamproc.domain.errors import InputError
from streamproc.domain.grid import Grid

Few = Annotated[int, msgspec.Meta(ge=1, le=64)]


class FewSettings(Settings, frozen=True):
    band: Band | None = (190.0, 400.0)
    max_components: Count = 12


def check_enough(data: Training, count: int) -> None:
    if count > len(data.grid):
        raise InputError(
            f"cannot choose {count} wavelengths from {data.grid}: ask for fewer, or a wider band"
        )


def choose(data: Training, channels: Indices, settings: FewSettings, convergence: Floats | None) -> Choice:
    """These channels, with the number of components that predicts best."""
    most = min(len(channels), settings.max_components)
    errors = cross_validated_rmse(data.absorbance[:, channels], data.values, most, data.blocks())
    return Choice({"wavelengths": data.wavelengths[channels], "components": errors.argmin() + 1}, convergence)


def fit(data: Training, _: Settings, chosen: dict[str, Any]) -> Fit:
    grid = Grid(chosen["wavelengths"])
    absorbance = resample(data.absorbance, data.wavelengths, grid.wavelengths)
    if missed := ", ".join(f"{nm:g}" for nm in grid.wavelengths[np.isnan(absorbance[0])]):
        raise InputError(f"the spectra miss {missed} nm, which the recipe reads: calibrate with another")
    coefficients, intercepts = pls_path(absorbance, data.values, chosen["components"])
    return Fit(Equation(grid, coefficients[-1], float(intercepts[-1])))
