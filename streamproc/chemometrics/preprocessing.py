"""The linear steps between a spectrum and a regression's features, each as a `Projection`."""

import math

import numpy as np
from scipy import sparse

from streamproc.chemometrics.components import principal_axes
from streamproc.chemometrics.projection import Projection
from streamproc.chemometrics.resampling import interpolation_taps
from streamproc.domain.arrays import Floats, Indices


def select(channels: int, chosen: Indices) -> Projection:
    """Keep the chosen channels."""
    rows = np.arange(len(chosen))
    return Projection.linear(sparse.csr_array((np.ones(len(chosen)), (rows, chosen)), (len(rows), channels)))


def window_channels(wavelengths: Floats, width_nm: float, polyorder: int = 2) -> int:
    """The odd number of channels nearest to a width, and enough for the polynomial."""
    step = float(np.median(np.diff(wavelengths))) if len(wavelengths) > 1 else math.inf
    return max(2 * round(width_nm / step / 2) + 1, polyorder + 1 + polyorder % 2)


def savitzky_golay(wavelengths: Floats, window_length: int, polyorder: int = 2, deriv: int = 0) -> Projection:
    """Smooth or differentiate (per nm) by local polynomials (Savitzky and Golay, 1964).

    On an even grid this is SciPy's `savgol_filter`. Fitting on the true wavelengths keeps it right on the
    uneven grids of array spectrometers too.
    """
    channels = len(wavelengths)
    window = min(window_length, channels)
    order = min(polyorder, window - 1)
    if deriv > order:
        return Projection.linear(sparse.csr_array((channels, channels)))
    starts = np.clip(np.arange(channels) - window // 2, 0, channels - window)
    columns = starts[:, None] + np.arange(window)
    distance = wavelengths[columns] - wavelengths[:, None]
    reach = np.maximum(np.abs(distance).max(axis=1, keepdims=True), 1e-9)
    powers = (distance / reach)[:, None, :] ** np.arange(order + 1)[:, None]
    taps = np.linalg.solve(powers @ powers.transpose(0, 2, 1), powers)[:, deriv]
    taps *= math.factorial(deriv) / reach**deriv
    pointers = np.arange(channels + 1) * window
    matrix = sparse.csr_array((taps.ravel(), columns.ravel(), pointers), (channels, channels))
    return Projection.linear(matrix)


def gap_derivative(wavelengths: Floats, centres: Floats, gap_nm: float) -> tuple[Floats, Projection]:
    """The centres that the grid covers, and the slope per nm across each. The grid's ends cut a gap short."""
    ends = np.clip(centres[:, None] + [-gap_nm / 2, gap_nm / 2], wavelengths[0], wavelengths[-1])
    left, right, share, covered = (
        tap.reshape(-1, 2) for tap in interpolation_taps(wavelengths, ends.ravel())
    )
    rows = np.flatnonzero(covered.all(axis=1) & (ends[:, 0] < ends[:, 1]))
    signs = [-1, 1] / np.diff(ends[rows])
    taps = np.hstack([signs * (1 - share[rows]), signs * share[rows]])
    columns = np.hstack([left, right])[rows]
    places = (np.arange(len(rows)).repeat(4), columns.ravel())
    slopes = sparse.csr_array((taps.ravel(), places), (len(rows), len(wavelengths)))
    return centres[rows], Projection.linear(slopes)


def turbidity_correction(wavelengths: Floats, from_nm: float, exponent: float = 1.0) -> Projection:
    """Subtract an offset and a power law, both fitted where only particles attenuate.

    The two fitted amounts follow the corrected channels as features, because particles carry COD too.
    """
    shapes = np.column_stack([np.ones(len(wavelengths)), (wavelengths / wavelengths[-1]) ** -exponent])
    amounts = np.linalg.pinv(shapes * (wavelengths >= from_nm)[:, None])
    identity = sparse.eye_array(len(wavelengths))
    measure = sparse.vstack([identity, sparse.csr_array(amounts)], format="csr")
    subtract = sparse.block_array([[identity, -shapes], [None, sparse.eye_array(2)]], format="csr")
    return Projection.linear(measure, subtract)


def standardise(features: Floats, each: bool = True) -> Projection:
    """Centre, and scale `each` feature to unit variance, or else all alike to a total variance of one."""
    spread = features.std(axis=0)
    if not each:
        spread = np.full_like(spread, np.linalg.norm(spread))
    # A feature that varies by rounding alone must not be blown up to the size of the others.
    varies = spread > 1e-9 * np.abs(features).max()
    scale = np.divide(1.0, spread, out=np.zeros_like(spread), where=varies)
    return Projection((sparse.diags_array(scale, format="csr"),), -features.mean(axis=0) * scale)


def principal_components(features: Floats, keep: float) -> tuple[Projection, Floats]:
    """PCA to `keep` components, or below 1 up to that share of the variance; and every component's share."""
    mean = features.mean(axis=0)
    axes, variances = principal_axes(features - mean)
    if not len(axes):
        return Projection.linear(np.zeros((1, len(mean)))), np.zeros(1)
    shares = variances / variances.sum()
    count = int(keep) if keep >= 1 else int(np.searchsorted(np.cumsum(shares), keep)) + 1
    return Projection((axes[:count],), -axes[:count] @ mean), shares
