"""Models compiled for one probe grid."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import ArrayLike

from streamproc.calibration.model import Model
from streamproc.calibration.packing import pack
from streamproc.chemometrics.scoring_kernel import compiled
from streamproc.domain.arrays import Floats, Reasons
from streamproc.domain.errors import InputError
from streamproc.domain.grid import Grid

_NO_TIMES = np.empty(0, np.int64)


class Scores:
    """Arrays with a row per model and a column per spectrum; NaN where `reasons` allow no value."""

    __slots__ = ("half_width", "q", "reasons", "t2", "value")

    def __init__(self, numbers: Floats, reasons: Reasons) -> None:
        self.value: Floats = numbers[0]
        self.half_width: Floats = numbers[1]  # of the 90% interval
        self.t2: Floats = numbers[2]  # as a ratio to its limit, and so is Q
        self.q: Floats = numbers[3]
        self.reasons = reasons


class Scorer:
    """Keeps only the numbers that scoring needs, and no state: threads and stations can share one."""

    def __init__(self, models: Iterable[Model], grid: Grid) -> None:
        models = tuple(models)
        self.grid = grid
        self.analytes = tuple(model.analyte for model in models)
        self.ids = tuple(model.id for model in models)
        packed = [pack(model, grid) for model in models]
        self._scratch = max((model.scratch for model in packed), default=0)
        self._layout = np.concatenate([np.empty(0, np.int64), *(model.layout for model in packed)])
        self._numbers = np.concatenate([np.empty(0), *(model.numbers for model in packed)])
        self._row_shape = (len(grid),)
        self._kernel = compiled()

    def score(self, absorbance: ArrayLike, times: ArrayLike | None = None) -> Scores:
        """Score a row per spectrum. Times are in microseconds; only a model with an offset reads them."""
        frames = np.ascontiguousarray(absorbance, np.float32)
        if frames.shape[1:] != self._row_shape:
            raise InputError(f"expected spectra in rows of {len(self.grid)} channels, not {frames.shape}")
        moments = _NO_TIMES
        if times is not None:
            moments = np.ascontiguousarray(times, np.int64)
            if moments.shape != (len(frames),):
                raise InputError(f"expected a time for each of {len(frames)} spectra, not {moments.shape}")
        numbers = np.empty((4, len(self.ids), len(frames)))
        reasons = np.empty((len(self.ids), len(frames)), np.uint32)
        self._kernel(frames, moments, self._layout, self._numbers, np.empty(self._scratch), numbers, reasons)
        return Scores(numbers, reasons)


def warm_up() -> None:
    """Compile the kernel, or load it from numba's cache, so that the first frame does not wait."""
    Scorer((), Grid([254.0])).score([[0.0]])
