"""A model's limits of validity: which spectra are like those it was calibrated on."""

from dataclasses import dataclass

import numpy as np

from streamproc.calibration.equation import check_numbers
from streamproc.chemometrics.components import principal_axes, scatter_basis
from streamproc.domain.arrays import Floats, Indices
from streamproc.domain.errors import InputError

_MOST_COMPONENTS = 5  # nitrate, two kinds of organic matter and two of scatter; each costs a row to score
_FEWEST_FOR_SHAPE = 12  # channels needed to tell scatter and noise from dissolved matter
_MARGIN = 4.0  # on squared distances: a spectrum twice as far out as the calibration's edge is outside


@dataclass(frozen=True, eq=False)
class Size:
    """Tells another unit or path length from other water.

    A wrong unit scales everything alike. A storm mostly adds scatter, and clear water keeps the probe's
    noise. So a spectrum is judged by the norm of its dissolved part (what `scatter` cannot explain), and
    fails only if its noise has moved the same way, and it either has the calibration's shape or is scaled
    throughout. Water with far more or less nitrate has another shape, and differs in a few channels only.
    """

    scatter: Floats  # orthonormal rows
    smallest: float
    largest: float
    turbid: float  # a spectrum whose whole norm is over this many times its dissolved part is a storm,
    largest_turbid: float  # and may grow to this
    quiet: float  # a small spectrum fails if its noise is at most this,
    noisy: float  # and a large one if its noise is at least this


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
    size: Size

    def __post_init__(self) -> None:
        channels, size = self.mean.size, self.size
        check_numbers("mean absorbances", self.mean, channels)
        check_numbers("variances", self.variances, self.variances.size)
        check_numbers("principal axes", self.axes, self.variances.size, channels)
        check_numbers("scatter shapes", size.scatter, size.scatter.size // max(channels, 1), channels)
        limits = [size.smallest, size.largest, size.turbid, size.largest_turbid, size.quiet, size.noisy]
        check_numbers("limits", np.array([*limits, self.lowest, self.highest]), 8)
        if not np.all(np.array([*self.variances, self.t2_limit, self.q_limit]) > 1e-100):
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
    size = _learn_size(wavelengths, band)
    validity = Validity(mean, axes[:count], variances[:count], t2_limit, q_limit, lowest, highest, size)
    return validity, t2 / t2_limit, q / q_limit


def _distances(centred: Floats, axes: Floats, variances: Floats) -> tuple[Floats, Floats]:
    squares = (centred @ axes.T) ** 2
    return (squares / variances).sum(axis=1), np.maximum((centred**2).sum(axis=1) - squares.sum(axis=1), 0.0)


def _learn_size(wavelengths: Floats, band: Floats) -> Size:
    whole = np.linalg.norm(band, axis=1)
    if len(wavelengths) < _FEWEST_FOR_SHAPE:
        # With only size to go by, the limits are wide: the longest usual path, 35 mm, is a factor of 29.
        smallest = float(min(np.median(whole) / 15, whole.min() / 8))
        largest = 100 * float(whole.max())
        return Size(np.empty((0, len(wavelengths))), smallest, largest, 2.0, largest, 1e29, 0.0)
    scatter = scatter_basis(wavelengths)
    dissolved = np.maximum(np.linalg.norm(band - band @ scatter.T @ scatter, axis=1), 1e-6 * whole + 1e-15)
    usual = np.median(dissolved)
    noise = float(np.median(np.abs(np.diff(band[:, len(wavelengths) // 2 :], n=2)).sum(axis=1)))
    # The smallest mistake that must be caught is AU over 100 mm taken for Abs/m, a factor of 10.
    return Size(
        scatter,
        smallest=float(min(usual / 8, dissolved.min() / 4)),
        largest=float(max(usual * 6, dissolved.max() * 4)),
        turbid=float(min(1.1 * (whole / dissolved).max(), 3 * np.median(whole / dissolved))),
        largest_turbid=float(max(usual * 20, dissolved.max() * 12)),
        quiet=noise / 3,
        noisy=noise * 4,
    )
