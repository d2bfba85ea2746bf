"""Whether a concentration is physically possible in water with a given spectrum. It needs no model.

The ranges are far wider than rivers are, so they catch a wrong unit and not a poor result.
"""

from typing import NamedTuple

import numpy as np

from streamproc.calibration.samples import ABOVE, BELOW, Samples
from streamproc.chemometrics.resampling import resample
from streamproc.domain.arrays import Floats
from streamproc.domain.units import AbsorbanceUnit

_WEAKEST = 3.0  # Abs/m at 254 nm. Below it, a probe's zero error rules, or the spectrum is really in AU
_WRONG_UNIT = 50.0  # times the usual; a wrong path length gives less, and harms nothing while it stays


class _Range(NamedTuple):
    """In mg/L for each Abs/m at a wavelength."""

    nm: float
    lowest: float
    usual: float
    highest: float
    background: float = 0.0  # `lowest` counts only the absorbance beyond so many times that at 254 nm


# River carbon absorbs 1 to 6 per metre for each mg/L at 254 nm, and takes about 2.7 times its mass of oxygen.
# Particles and carbon that does not absorb can move that a good deal either way.
_CARBON, _OXYGEN_DEMAND = _Range(254, 0.004, 0.3, 4), _Range(254, 0.008, 0.8, 12)
# Nitrate-N alone absorbs at least 4 per metre for each mg/L at 230 nm, which leaves room for stray light.
# Organic matter absorbs under twice as much there as at 254 nm, so what is beyond that is mostly nitrate.
_NITRATE_N = _Range(230, 0.005, 0.1, 0.4, 2.5)
_RANGES = {
    **dict.fromkeys(("doc", "toc"), _CARBON),
    **dict.fromkeys(("cod", "cod_dissolved"), _OXYGEN_DEMAND),
    **dict.fromkeys(("cod_mn", "bod"), _Range(254, 0.001, 0.2, 12)),
    **dict.fromkeys(("no3_n", "nox_n"), _NITRATE_N),
    **dict.fromkeys(("no3", "nox"), _Range(230, 0.02, 0.44, 1.8, 2.5)),
    "no2_n": _Range(230, 0, 0.002, 0.15),
    "no2": _Range(230, 0, 0.007, 0.5),
    "tss": _Range(254, 0, 0.4, 30),
}


def implausible_ratios(samples: Samples) -> Floats:
    """For each impossible result, its ratio to what is usual for its spectrum. NaN for the others."""
    spectra, known = samples.spectra, _RANGES.get(samples.analyte)
    if known is None or samples.unit.lower() != "mg/l" or spectra.unit is not AbsorbanceUnit.PER_METRE:
        return np.full(len(samples), np.nan)
    at_254, absorbance = (
        resample(spectra.absorbance, spectra.grid.wavelengths, np.array([float(nm)]))[:, 0]
        for nm in (254, known.nm)
    )
    per_absorbance = samples.values / np.maximum(absorbance, _WEAKEST)
    too_high = (per_absorbance > known.highest) & (samples.censored != BELOW)
    least = known.lowest * (absorbance - known.background * at_254)
    too_low = (least > 0) & (samples.values < least) & (samples.censored != ABOVE)
    return np.where((too_high | too_low) & (at_254 >= _WEAKEST), per_absorbance / known.usual, np.nan)


def wrong_unit_ratio(samples: Samples) -> float | None:
    """How far off most results are, if only a wrong unit explains it. Such results agree with each other."""
    ratios = implausible_ratios(samples)
    far = ratios[(ratios > _WRONG_UNIT) | (ratios < 1 / _WRONG_UNIT)]
    return float(np.median(far)) if len(far) > len(samples) / 2 else None
