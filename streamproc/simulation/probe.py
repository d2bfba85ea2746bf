"""The optics: Beer and Lambert's law, then stray light and noise."""

from collections.abc import Iterator
from functools import lru_cache

import numpy as np
from numpy.random import Generator

from streamproc.domain.arrays import Absorbance, Floats, Mask
from streamproc.domain.grid import Grid
from streamproc.simulation import absorptivity
from streamproc.simulation.faults import Faults
from streamproc.simulation.site import Site
from streamproc.simulation.water import Water

_AIR_AU = 0.03  # two windows reflect more light in air than in the water that the probe was zeroed in
_SHAPES = (*absorptivity.CONSTITUENTS, absorptivity.film, absorptivity.lamp_drift, np.ones_like)


def measure(site: Site, water: Water, faults: Faults, random: Generator, size: int) -> Iterator[Absorbance]:
    """Spectra in Abs/m, `size` at a time."""
    last = np.zeros((1, site.channels), dtype=np.float32)
    for start in range(0, len(water.days), size):
        rows = slice(start, start + size)
        seen = _expose(site, water, faults, random, rows)
        if (stuck := faults.stuck[rows]).any():
            newest_sound = np.maximum.accumulate(np.where(stuck, 0, np.arange(1, len(seen) + 1)))
            seen = np.vstack([last, seen])[newest_sound]
        last = seen[-1:].copy()
        yield seen


def _expose(site: Site, water: Water, faults: Faults, random: Generator, rows: slice) -> Absorbance:
    lamp = (1 - site.lamp_loss_per_year) ** (water.days[rows, None] / 365)
    true_au = _amounts(site, water, faults, rows).T @ _shapes(site.grid)
    light = (10.0**-true_au + site.stray_light) / (1 + site.stray_light)
    # Shot noise grows as the light fades. The last column is the flash's own flicker.
    draws = random.standard_normal((len(light), site.channels + 1), dtype=np.float32)
    noise = site.noise_au * (draws[:, :-1] / np.sqrt(light * lamp + 1e-6) + draws[:, -1:])
    return np.round((noise - np.log10(light + 1e-6)) * 1000 / site.path_mm, 3).astype(np.float32)


def saturated(site: Site, water: Water, faults: Faults) -> Mask:
    """Where less light than the stray light gets through at 254 nm."""
    true_au = _amounts(site, water, faults, slice(None)).T @ _shapes(Grid([254.0]))[:, 0]
    return np.asarray(10.0**-true_au < site.stray_light)


def _amounts(site: Site, water: Water, faults: Faults, rows: slice) -> Floats:
    """What to multiply each of the shapes by, to get AU."""
    in_air = faults.dry[rows] | faults.visit[rows]
    metres = site.path_mm / 1000
    lamp_loss = 1 - (1 - site.lamp_loss_per_year) ** (water.days[rows] / 365)
    grey = np.where(in_air, _AIR_AU, faults.bubbles[rows])
    in_path = water.constituents[:, rows] * ~in_air * metres
    return np.vstack([in_path, faults.fouling[rows] * metres, lamp_loss, grey])


@lru_cache(maxsize=16)
def _shapes(grid: Grid) -> Floats:
    return np.array([shape(grid.wavelengths) for shape in _SHAPES])
