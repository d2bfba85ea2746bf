"""The wavelengths at which a probe measures."""

from functools import lru_cache

import numpy as np
from numpy.typing import ArrayLike

from streamproc.domain.arrays import Floats
from streamproc.domain.errors import InputError

MAX_CHANNELS = 16_384  # four times the largest detector array in common use


class Grid:
    """Wavelengths in nm, strictly rising. Equal grids hash alike, so a grid can key a cache."""

    __slots__ = ("key", "wavelengths")

    def __init__(self, wavelengths: ArrayLike) -> None:
        values = np.asarray(wavelengths, dtype=np.float64)
        if values.ndim != 1 or not 1 <= values.size <= MAX_CHANNELS:
            raise InputError(f"a grid needs 1 to {MAX_CHANNELS} wavelengths, not {values.size}")
        if not (np.all((values > 0) & (values < 1e7)) and np.all(np.diff(values) > 1e-6)):
            raise InputError("wavelengths must be positive numbers in nm that rise, with no repeats")
        # Rounding makes start + i * step the same grid as its decimal spelling.
        self.key: bytes = np.round(values, 6).astype("<f8").tobytes()
        self.wavelengths: Floats = np.frombuffer(self.key, dtype="<f8")

    @classmethod
    def regular(cls, start: float, step: float, channels: int) -> "Grid":
        return cls(start + step * np.arange(channels))

    @staticmethod
    @lru_cache(maxsize=256)
    def shared(key: bytes) -> "Grid":
        """The grid with this key, as one object for all who ask."""
        return Grid(np.frombuffer(key, "<f8"))

    def __len__(self) -> int:
        return self.wavelengths.size

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Grid) and self.key == other.key

    def __hash__(self) -> int:
        return hash(self.key)

    def __repr__(self) -> str:
        return f"Grid({self.wavelengths[0]:g} to {self.wavelengths[-1]:g} nm, {len(self)} channels)"
