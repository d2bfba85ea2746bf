"""Writing float32 values with no more digits than they need."""

import numpy as np

from streamproc.domain.arrays import Absorbance, Floats


def short_decimals(absorbance: Absorbance) -> Floats:
    """Return doubles that print briefly and round to the same float32 values. Probes give four decimals or fewer."""
    exact = absorbance.astype(np.float64)
    short = np.round(exact, 4)
    for decimals in (5, 6, 7, 8, 9, 10, 12, None):
        if not (wrong := (short.astype(np.float32) != absorbance) & ~np.isnan(absorbance)).any():
            break
        short = np.where(wrong, exact if decimals is None else np.round(exact, decimals), short)
    return short
