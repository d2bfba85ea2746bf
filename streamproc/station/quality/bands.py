"""Which of a grid's channels the checks read."""

from functools import lru_cache

import numpy as np

from streamproc.domain.arrays import Floats
from streamproc.domain.grid import Grid
from streamproc.station.quality.kernel import ROUGH, Channels

# In the order of the kernel's rows. Nothing below 215 nm: sound probes saturate there in nitrate-rich water.
_BANDS_NM = ((216, 224), (233, 241), (250, 258), (340, 360), (635, 665))
_MOST_CHANNELS = 12
_SMOOTH_NM = (450, 710)  # water has no fine structure here, so any is the probe's own


@lru_cache(maxsize=2048)
def band_channels(grid: Grid) -> Channels:
    bands = [
        np.flatnonzero((grid.wavelengths >= low) & (grid.wavelengths <= high)) for low, high in _BANDS_NM
    ]
    read = np.concatenate(bands)  # in the processor's cache already
    bands.append(read if len(read) >= _MOST_CHANNELS else np.arange(len(grid)))
    table = np.zeros((len(bands) + 1, 1 + _MOST_CHANNELS), np.uint32)
    for row, inside in zip(table[:ROUGH], bands, strict=True):
        count = min(len(inside), _MOST_CHANNELS)
        row[0] = count
        row[1 : 1 + count] = inside[np.linspace(0, len(inside) - 1, count).round().astype(int)]
    table[ROUGH, :2] = np.searchsorted(grid.wavelengths, _SMOOTH_NM)
    return table


def band_level(grid: Grid, spectrum: Floats, band: int) -> float | None:
    count, *channels = band_channels(grid)[band]
    values = spectrum[channels[:count]]
    values = values[np.isfinite(values)]
    return float(values.mean()) if len(values) else None
