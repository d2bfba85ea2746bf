"""The features of Ding et al. (2002): the first derivative over a 10 nm gap, every 5 nm from 190 to 240."""

from typing import Annotated, Any

import msgspec
import numpy as np

from streamproc.calibration.recipe import Preprocessed, Settings
from streamproc.calibration.training import Band, Training
from streamproc.chemometrics.preprocessing import gap_derivative, standardise
from streamproc.chemometrics.projection import Projection
from streamproc.domain.arrays import Floats
from streamproc.domain.errors import InputError

Nanometres = Annotated[float, msgspec.Meta(ge=0.5, le=200)]


class DerivativeSettings(Settings, frozen=True):
    band: Band | None = (190.0, 240.0)
    gap_nm: Nanometres = 10.0
    step_nm: Nanometres = 5.0


def _derivative(data: Training, settings: DerivativeSettings) -> tuple[Floats, Projection]:
    first, last = data.wavelengths[[0, -1]] / settings.step_nm
    wanted = settings.step_nm * np.arange(np.ceil(first), np.floor(last) + 1)
    centres, steps = gap_derivative(data.wavelengths, wanted, settings.gap_nm)
    if len(centres) < 2:
        raise InputError(
            f"the spectra miss most of the recipe's band, and leave only {data.grid}: "
            "use another recipe, or --set band=LOW,HIGH"
        )
    return centres, steps


def learn_steps(data: Training, settings: DerivativeSettings) -> Projection:
    steps = _derivative(data, settings)[1]
    return steps.then(standardise(steps(data.absorbance), each=False))


def show_derivative(data: Training, settings: DerivativeSettings, _: dict[str, Any]) -> Preprocessed:
    centres, steps = _derivative(data, settings)
    return Preprocessed(centres, steps(data.absorbance), f"first derivative over {settings.gap_nm:g} nm")
