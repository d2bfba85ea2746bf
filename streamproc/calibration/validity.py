"""A model's limits of validity: which spectra are like those it was calibrated on."""

from dataclasses import dataclass

import numpy as np

from streamproc.calibration.equation import check_numbers
from streamproc.calibration.unit_check import SizeLimits, learn_size_limits
from streamproc.chemometrics.components import principal_axes
from streamproc.domain.arrays import Floats, Indices
from streamproc.domain.errors import InputError

_MOST_COMPONENTS = 5  # nitrate, two kinds of organic matter and two of scatter; each costs a row to score
_MARGIN = 4.0  # on squared distances: a spectrum twice as far out as the calibration's edge is outside


@dataclass(frozen=True, eq=False)
class Validity:
    """Hotelling's T² within the calibration's principal components, and the squared residual Q off them."""

    mean: Floats
    axes: Floats
    variances: Floats
    t2_limit: float
    q_limit: float
    lowest: float  # values beyond these two are far outside the lab results
    highest: float
    size: SizeLimits

    def __post_init__(self) -> None:
        check_numbers("mean absorbances", self.mean, self.mean.size)
        check_numbers("variances", self.variances, self.variances.size)
        check_numbers("principal axes", self.axes, self.variances.size, self.mean.size)
        check_numbers("limits", np.array([*vars(self.size).values(), self.lowest, self.highest]), 8)
        if not all(limit > 1e-100 for limit in (*self.variances.tolist(), self.t2_limit, self.q_limit)):
            raise InputError("the model's limits of validity must be above zero")

    def distances(self, band: Floats) -> tuple[Floats, Floats]:
        """T² and Q, each as a ratio to its limit."""
        t2, q = _distances(band - self.mean, self.axes, self.variances)
        return t2 / self.t2_limit, q / self.q_limit


def learn_validity(
    wavelengths: Floats, band: Floats, values: Floats, blocks: Indices
) -> tuple[Validity, Floats, Floats]:
    """The limits, and each sample's T² and Q ratios as seen from the other blocks.

    Limits come from those held-out distances, since samples always lie close to their own components.
    """
    mean = band.mean(axis=0)
    axes, variances = principal_axes(band - mean)
    count = min(_MOST_COMPONENTS, max(len(band) // 4, 1))
    # Held-out fits are made in the leading components, which is far cheaper and changes little.
    leading = (band - mean) @ axes[: 4 * _MOST_COMPONENTS].T
    t2 = np.zeros(len(band))
    q = np.maximum(((band - mean) ** 2).sum(axis=1) - (leading**2).sum(axis=1), 0.0)
    for block in np.unique(blocks) if len(axes) else ():
        held = blocks == block
        centre = leading[~held].mean(axis=0)
        other_axes, other_variances = principal_axes(leading[~held] - centre)
        t2[held], off = _distances(leading[held] - centre, other_axes[:count], other_variances[:count])
        q[held] += off
    rounding = 1e-10 * float((band**2).sum(axis=1).mean()) + 1e-30
    t2_limit = _MARGIN * max(float(np.quantile(t2, 0.9)), 2.0 * count)
    q_limit = _MARGIN * max(float(np.quantile(q, 0.9)), rounding)
    span = float(np.ptp(values))
    lowest, highest = float(values.min()) - span, float(values.max()) + span
    size = learn_size_limits(wavelengths, band)
    validity = Validity(mean, axes[:count], variances[:count], t2_limit, q_limit, lowest, highest, size)
    return validity, t2 / t2_limit, q / q_limit


def _distances(centred: Floats, axes: Floats, variances: Floats) -> tuple[Floats, Floats]:
    squares = (centred @ axes.T) ** 2
    return (squares / variances).sum(axis=1), np.maximum((centred**2).sum(axis=1) - squares.sum(axis=1), 0.0)
