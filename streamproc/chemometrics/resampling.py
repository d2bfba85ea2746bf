"""Carrying spectra from one grid to another by linear interpolation."""

from typing import NamedTuple

import numpy as np

from streamproc.domain.arrays import Absorbance, Floats, Indices, Mask
from streamproc.domain.units import IMPOSSIBLE

WIDEST_GAP_NM = 12.0  # absorption bands in water are 20 nm wide or more, so a wider gap could hide one
_SAME_NM = 1e-3


class Taps(NamedTuple):
    """Each target channel is `(1 - share) * source[left] + share * source[right]`."""

    left: Indices
    right: Indices  # equal to `left` on an exact match, so that a neighbour's NaN stays out
    share: Floats
    covered: Mask


def interpolation_taps(source: Floats, target: Floats) -> Taps:
    left = np.clip(np.searchsorted(source, target + _SAME_NM) - 1, 0, len(source) - 1)
    exact = np.abs(source[left] - target) <= _SAME_NM
    right = np.where(exact, left, np.minimum(left + 1, len(source) - 1))
    gap = source[right] - source[left]
    between = (source[left] < target) & (gap > 0) & (gap <= WIDEST_GAP_NM)
    share = np.where(between, (target - source[left]) / np.where(between, gap, 1.0), 0.0)
    return Taps(left, right, share, exact | between)


def resample(absorbance: Absorbance | Floats, source: Floats, target: Floats) -> Floats:
    """Spectra on the target wavelengths, with NaN where the source does not reach or has an overflow code."""
    left, right, share, covered = interpolation_taps(source, target)
    known = np.where(np.abs(absorbance) < IMPOSSIBLE, absorbance, np.nan)
    resampled: Floats = (1 - share) * known[:, left] + share * known[:, right]
    resampled[:, ~covered] = np.nan
    return np.ascontiguousarray(resampled)
