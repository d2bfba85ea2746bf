"""What the visible part of a spectrum shows of how it was processed. The scoring kernel applies these limits.

Turbidity compensation pins the visible to zero, whereas raw water, however clear, still falls towards the red.
A wrong path length scales the probe's own roughness there, which no water does. The limits are derived from a
model's samples whenever it is compiled, so they are not stored, and they do not depend on its band.
"""

import math
from typing import NamedTuple

import numpy as np

from streamproc.domain.arrays import Floats, Mask
from streamproc.domain.grid import Grid
from streamproc.domain.spectra import Spectra
from streamproc.domain.units import IMPOSSIBLE

_RUNS_NM = {"uv": (248, 260), "green": (485, 515), "red": (645, 675), "visible": (450, 710)}
_FEWEST_FOR_ROUGHNESS = 40  # channels
# Shares of the rise from red to UV. Humic matter alone leaves about 2% at 500 nm, and most is gone in the red.
_PINNED_LEVEL, _LEAST_FALL = 0.02, 0.01
_DECIDING = 29  # the newest samples, so that 15 of the other kind take over, as after a change of probe
# Ratios to the samples' roughness. A sample between two frames is up to √2 smoother than either.
_SMOOTHER, _ROUGHER = 0.68, 1.7


class ProcessingLimits(NamedTuple):
    """A spectrum is pinned if its green level, and its fall from green to red, are within these shares."""

    compensated: bool = False
    green_share: float = -math.inf  # by default nothing is pinned
    fall_share: float = 0.0
    green_noise: float = 0.0  # added to the limits, in the spectra's unit
    fall_noise: float = 0.0
    channel_noise: float = 0.0  # how far single channels may be from the means of their runs
    roughness: float = math.nan  # the samples' mean absolute second difference
    smoothest: float = 0.0
    roughest: float = math.inf

    def pinned(self, uv: Floats, green: Floats, red: Floats) -> Mask:
        size = uv - red
        level = np.abs(green) < self.green_share * np.maximum(size, 1e-30) + self.green_noise
        return np.asarray(level & (green - red < self.fall_share * size + self.fall_noise))


def channel_runs(grid: Grid) -> dict[str, slice]:
    wavelengths = grid.wavelengths
    return {
        name: slice(int(wavelengths.searchsorted(low)), int(wavelengths.searchsorted(high, "right")))
        for name, (low, high) in _RUNS_NM.items()
    }


def learn_processing(spectra: Spectra) -> tuple[ProcessingLimits, Mask]:
    """Limits for the kind that most of the newest spectra are, and which spectra are of the other kind."""
    runs, other = channel_runs(spectra.grid), np.zeros(len(spectra), bool)
    *bands, visible = (spectra.absorbance[:, run].astype(float) for run in runs.values())
    known = np.all(np.abs(np.hstack([bands[0], visible])) < IMPOSSIBLE, axis=1)
    if not (known.any() and all(band.size for band in bands) and visible.shape[1] > 2):
        return ProcessingLimits(), other
    uv, green, red = (band[known].mean(axis=1) for band in bands)
    roughness = np.abs(np.diff(visible[known], n=2)).mean(axis=1)
    noise, size = float(np.median(roughness)), np.maximum(uv - red, 1e-30)
    # White noise has a roughness of twice its standard deviation, so this is 2.5 deviations of the fall.
    fall_noise = 1.8 * noise / math.sqrt(bands[1].shape[1])
    limits = ProcessingLimits(False, _PINNED_LEVEL, _LEAST_FALL, 0.0, -fall_noise)
    pinned, fall = limits.pinned(uv, green, red), (green - red) / size
    newest = slice(None) if spectra.times is None else np.argsort(spectra.times[known])[-_DECIDING:]
    if pinned[newest].mean() > 0.5:
        fall_share = max(float(fall[pinned].max()), 0.0) + 2 * _LEAST_FALL
        limits = ProcessingLimits(True, 2 * _PINNED_LEVEL, fall_share, 3 * noise, fall_noise)
    elif (flattest := float(np.sort(fall[~pinned])[np.count_nonzero(~pinned) // 20])) < 2 * _LEAST_FALL:
        # The baseline may rise towards the red, so allow for the fall of a pure water that is zero in the green.
        design = np.column_stack([np.ones_like(size), size, green])[~pinned]
        pure = min(float(np.linalg.lstsq(design, (green - red)[~pinned])[0][0]), 0.0)
        limits = limits._replace(fall_share=flattest - _LEAST_FALL, fall_noise=pure - fall_noise)
    limits = limits._replace(channel_noise=3 * noise)
    other[known] = limits.pinned(uv, green, red) != limits.compensated
    if visible.shape[1] >= _FEWEST_FOR_ROUGHNESS and noise > 0:
        low, high = np.sort(roughness)[[len(roughness) // 20, -1 - len(roughness) // 20]].tolist()
        limits = limits._replace(
            roughness=noise,
            smoothest=min(_SMOOTHER * noise, 0.85 * low),
            roughest=max(_ROUGHER * noise, 1.25 * high),
        )
    return limits, other
