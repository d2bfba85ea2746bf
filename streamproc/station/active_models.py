"""The models in force, ready to turn spectra into readings."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any
from weakref import WeakValueDictionary

import numba
import numpy as np

from streamproc.calibration.model import Model
from streamproc.calibration.scorer import Scorer
from streamproc.chemometrics.compiling import compile_kernel, reads
from streamproc.domain.arrays import Floats, Reasons
from streamproc.domain.flags import Reason
from streamproc.domain.grid import Grid
from streamproc.domain.readings import Readings
from streamproc.domain.spectra import Spectra
from streamproc.station.context import StationContext

_BELOW_ZERO = int(Reason.BELOW_ZERO)  # compiled in, since a reason's bit never changes

# Stations that run the same models on the same grid share one scorer.
_SCORERS: WeakValueDictionary[tuple[tuple[str, ...], Grid], Scorer] = WeakValueDictionary()


@dataclass(frozen=True, slots=True)
class ActiveModel:
    """One analyte's model, and what the station knows of it that the model does not."""

    analyte: str
    model: str
    stretch: float = 1.0
    reasons: int = 0

    @classmethod
    def of(cls, model: Model) -> "ActiveModel":
        """A model as just installed. An equation with no samples behind it is provisional."""
        return cls(model.analyte, model.id, reasons=0 if len(model.samples) else int(Reason.PROVISIONAL))


def models_in_force(context: StationContext) -> list[ActiveModel]:
    return [
        ActiveModel(analyte, state.champion.model, state.stretch_at(), state.doubts)
        for analyte, state in context.state.analytes.items()
        if state.champion is not None
    ]


class ActiveModels:
    """Holds a compiled scorer and no model: `load` fetches those when a grid is first seen."""

    __slots__ = ("_analytes", "_load", "_models", "_reasons", "_scorers", "_stretch", "entries")

    def __init__(
        self,
        entries: Sequence[ActiveModel],
        load: Callable[[str], Model],
        earlier: "ActiveModels | None" = None,
    ) -> None:
        self.entries = tuple(sorted(entries, key=lambda entry: entry.analyte))
        self._analytes = tuple(entry.analyte for entry in self.entries)
        self._models = tuple(entry.model for entry in self.entries)
        self._stretch = np.array([entry.stretch for entry in self.entries], np.float64)
        self._reasons = np.array([entry.reasons for entry in self.entries], np.uint32)
        self._load = load
        self._scorers: dict[Grid, Scorer] = earlier._scorers if earlier else {}  # perhaps of older models

    def read(self, spectra: Spectra, checks: Reasons) -> Readings:
        if not self.entries:
            none = np.empty((0, len(spectra)))
            return Readings((), (), none, none, none, none.astype(np.uint32), spectra.times, spectra.samples)
        scorer = self._scorers.get(spectra.grid)
        if scorer is None or scorer.ids != self._models:
            scorer = self._compile(spectra.grid)
        scores = scorer.score(spectra.absorbance, spectra.times)
        value, reasons = scores.value, scores.reasons
        lower, upper = np.empty(value.shape), np.empty(value.shape)
        _compiled()(value, scores.half_width, self._stretch, checks, self._reasons, lower, upper, reasons)
        return Readings(
            self._analytes, self._models, value, lower, upper, reasons, spectra.times, spectra.samples
        )

    def prepare(self, grid: Grid | None) -> None:
        if self.entries:
            self._compile(grid or self._load(self._models[0]).samples.spectra.grid)

    def _compile(self, grid: Grid) -> Scorer:
        grid = Grid.shared(grid.key)
        scorer = _SCORERS.get((self._models, grid))
        if scorer is None:
            earlier = self._scorers.get(grid) or Scorer((), grid)
            scorer = _SCORERS[self._models, grid] = earlier.with_models(self._models, self._load)
        _compiled()  # so that the first frame does not wait for it
        # Two grids at most: an old probe's backlog may mix with its successor's frames.
        others = [entry for entry in self._scorers.items() if entry[0] != grid]
        self._scorers = dict([*others[-1:], (grid, scorer)])
        return scorer


def _bound_and_flag(
    value: Floats,
    half_width: Floats,
    stretch: Floats,
    checks: Reasons,
    model_reasons: Reasons,
    lower: Floats,
    upper: Floats,
    reasons: Reasons,
) -> None:
    """Fill `lower` and `upper`, and add to `reasons`. In NumPy this costs a live frame more than its scoring."""
    for row in range(len(value)):
        for frame in range(len(checks)):
            reach = half_width[row, frame] * stretch[row]
            lower[row, frame], upper[row, frame] = value[row, frame] - reach, value[row, frame] + reach
            reasons[row, frame] |= checks[frame] | model_reasons[row]
            if upper[row, frame] < 0:
                reasons[row, frame] |= _BELOW_ZERO


@cache
def _compiled() -> Any:
    numbers, bits, bounds = reads(numba.float64, 2), reads(numba.uint32, 1), numba.float64[:, ::1]
    signature = (numbers, numbers, reads(numba.float64, 1), bits, bits, bounds, bounds, numba.uint32[:, ::1])
    return compile_kernel(_bound_and_flag, signature)
