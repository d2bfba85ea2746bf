"""What one instrument would have measured, given another's spectrum (Wang, Veltkamp and Kowalski, 1991)."""

from dataclasses import dataclass

import numpy as np

from streamproc.domain.arrays import Floats, Indices

_TAPS = 7  # channels of a window, however fine the grid


@dataclass(frozen=True, eq=False)
class Standardisation:
    """`target = source + offset + a weighted sum over the window of (source - mean)`, at each channel."""

    mean: Floats
    offset: Floats  # NaN at a channel that no pair has
    windows: Indices  # (taps, channels)
    weights: Floats  # the same shape

    def __call__(self, source: Floats) -> Floats:
        centred, target = np.nan_to_num(source - self.mean), source + self.offset
        for channels, weights in zip(self.windows, self.weights, strict=True):
            target += weights * centred[:, channels]
        return target


def learn_standardisation(
    wavelengths: Floats, source: Floats, target: Floats, window_nm: float = 0.0, ridge: float | None = None
) -> Standardisation:
    """The mean difference between paired spectra on one grid; with a `ridge`, piecewise direct standardisation.

    The ridge is a share of the window's variance. It draws towards the offset alone, not towards zero, so
    whatever the pairs did not vary in passes through unchanged. NaN channels take no part.
    """
    known = np.isfinite(source + target)
    mean, offset = (known_mean(np.where(known, rows, np.nan)) for rows in (source, target - source))
    channels = len(wavelengths)
    if ridge is None:
        return Standardisation(mean, offset, np.empty((0, channels), np.intp), np.empty((0, channels)))
    reach = np.ceil(window_nm / 2 * (channels - 1) / (np.ptp(wavelengths) or 1.0))
    taps = np.unique(np.linspace(-reach, reach, _TAPS).round().astype(np.intp))
    windows = np.clip(taps[:, None] + np.arange(channels), 0, channels - 1)
    design = (np.nan_to_num(source - mean)[:, windows] * known[:, None]).T  # channels, taps, pairs
    gram = design @ design.transpose(0, 2, 1)
    gram += (ridge * np.trace(gram, axis1=1, axis2=2) + 1e-30)[:, None, None] * np.eye(len(taps))
    weights = np.linalg.solve(gram, design @ np.nan_to_num(target - source - offset).T[..., None])
    return Standardisation(mean, offset, windows, weights[..., 0].T.astype(float))


def known_mean(rows: Floats) -> Floats:
    """The mean of each channel's numbers; NaN, and no warning, where it has none."""
    with np.errstate(invalid="ignore"):
        mean: Floats = np.nansum(rows, axis=0) / (~np.isnan(rows)).sum(axis=0)
    return mean
