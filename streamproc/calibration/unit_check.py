"""Limits that tell a spectrum in a wrong unit from one of unusual water. The scoring kernel applies them."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from streamproc.domain.arrays import Floats

_FEWEST_FOR_SHAPE = 12  # channels needed to tell scatter and noise from dissolved matter
# Beyond the calibration's weakest or strongest sample. The smallest mistake to catch is AU over 100 mm taken
# for Abs/m, a factor of 10, which leaves the water a factor of 2.5 to vary in.
_BEYOND = 4.0


@dataclass(frozen=True, eq=False)
class SizeLimits:
    """Limits on the norm of a spectrum's dissolved part, which is what `Scatter` cannot explain.

    A wrong unit scales the whole spectrum, whereas a storm mostly adds scatter and clear water keeps the
    probe's noise. So a spectrum beyond these limits fails only if its noise has moved the same way, and it
    either has the calibration's shape or is scaled in most channels.
    """

    smallest: float
    largest: float
    turbid: float  # a spectrum whose whole norm is over this many times its dissolved part is a storm,
    largest_turbid: float  # and may grow to this
    quiet: float  # a small spectrum fails if its noise is at most this,
    noisy: float  # and a large one if its noise is at least this


class Scatter(NamedTuple):
    """Three orthonormal shapes that span attenuation by particles: a quadratic in 1 / wavelength.

    They are `level`, `line`, and `bend * (line² - skew * line - level²)`, so a scorer keeps one row for all.
    """

    level: float
    line: Floats
    skew: float
    bend: float

    @classmethod
    def on(cls, wavelengths: Floats) -> "Scatter":
        """With too few channels, nothing counts as scatter."""
        if len(wavelengths) < _FEWEST_FOR_SHAPE:
            return cls(0.0, np.zeros(len(wavelengths)), 0.0, 0.0)
        line = 1 / wavelengths
        line -= line.sum() / len(line)
        line /= math.sqrt(line @ line)
        level, skew = len(line) ** -0.5, float(line**2 @ line)
        curve = line**2 - skew * line - level**2
        return cls(level, line, skew, 1 / math.sqrt(curve @ curve))

    def amounts(self, band: Floats) -> tuple[Floats, Floats, Floats]:
        level, slope = self.level * band.sum(axis=-1), band @ self.line
        return level, slope, self.bend * (band @ self.line**2 - self.skew * slope - self.level * level)


def learn_size_limits(wavelengths: Floats, band: Floats) -> SizeLimits:
    whole = np.linalg.norm(band, axis=1)
    if len(wavelengths) < _FEWEST_FOR_SHAPE:
        # With only size to go by, the limits are wide: the longest usual path, 35 mm, is a factor of 29.
        smallest = float(min(np.median(whole) / 15, whole.min() / 8))
        largest = 100 * float(whole.max())
        return SizeLimits(smallest, largest, turbid=2.0, largest_turbid=largest, quiet=1e29, noisy=0.0)
    scattered = np.square(Scatter.on(wavelengths).amounts(band)).sum(axis=0)
    rounding = 1e-6 * whole + 1e-15
    dissolved = np.maximum(np.sqrt(np.abs(whole**2 - scattered)), rounding)
    noise = float(np.median(np.abs(np.diff(band[:, len(wavelengths) // 2 :], n=2)).sum(axis=1)))
    return SizeLimits(
        smallest=float((dissolved - rounding).min() / _BEYOND),  # zero with a blank among the samples
        largest=float(dissolved.max() * _BEYOND),
        turbid=float(min(1.1 * (whole / dissolved).max(), 3 * np.median(whole / dissolved))),
        largest_turbid=float(max(np.median(dissolved) * 20, dissolved.max() * 12)),
        quiet=noise / 3,
        noisy=noise * 4,
    )
