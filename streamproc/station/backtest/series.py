"""One analyte's values over time, from any source."""

from dataclasses import dataclass

import numpy as np

from streamproc.domain.arrays import Floats, Indices, Times


@dataclass(frozen=True, eq=False)
class Series:
    """In time order. NaN is no value."""

    name: str
    times: Times
    value: Floats
    lower: Floats | None = None
    upper: Floats | None = None


def nearest(times: Times, wanted: Times, window: int) -> Indices:
    """For each wanted time the index of the nearest of the sorted `times`, or -1 if none is in the window."""
    if not len(times):
        return np.full(len(wanted), -1)
    after = np.minimum(np.searchsorted(times, wanted), len(times) - 1)
    before = np.maximum(after - 1, 0)
    best = np.where(abs(times[before] - wanted) <= abs(times[after] - wanted), before, after)
    return np.where(abs(times[best] - wanted) <= window, best, -1)
