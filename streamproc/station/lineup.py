"""The models in force, ready to turn spectra into readings."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from weakref import WeakValueDictionary

import numpy as np

from streamproc.calibration.model import Model
from streamproc.calibration.scorer import Scorer
from streamproc.domain.arrays import Reasons
from streamproc.domain.flags import Reason
from streamproc.domain.grid import Grid
from streamproc.domain.readings import Readings
from streamproc.domain.spectra import Spectra
from streamproc.station.state import Track

_BELOW_ZERO = np.uint32(Reason.BELOW_ZERO)

# Stations that run the same models on the same grid share one scorer.
_SCORERS: WeakValueDictionary[tuple[tuple[str, ...], Grid], Scorer] = WeakValueDictionary()


@dataclass(frozen=True, slots=True)
class Seat:
    """One analyte's model, and what the station knows of it that the model does not."""

    analyte: str
    model: str
    stretch: float = 1.0
    reasons: int = 0

    @classmethod
    def of(cls, model: Model) -> "Seat":
        """A model as just installed. An equation with no samples behind it is provisional."""
        return cls(model.analyte, model.id, reasons=0 if len(model.samples) else int(Reason.PROVISIONAL))


def seats_in_force(tracks: dict[str, Track]) -> list[Seat]:
    return [
        Seat(
            analyte,
            track.standing.model,
            track.stretch,
            int(Reason.PROVISIONAL) * track.standing.provisional
            | int(Reason.PROBE_CHANGED) * (track.probe_changed is not None),
        )
        for analyte, track in tracks.items()
        if track.standing is not None
    ]


class Lineup:
    """Holds a compiled scorer and no model: `load` fetches those when a grid is first seen."""

    def __init__(
        self, seats: Sequence[Seat], load: Callable[[str], Model], earlier: "Lineup | None" = None
    ) -> None:
        self.seats = tuple(sorted(seats, key=lambda seat: seat.analyte))
        self._analytes = tuple(seat.analyte for seat in self.seats)
        self._models = tuple(seat.model for seat in self.seats)
        self._stretch = np.array([seat.stretch for seat in self.seats]).reshape(-1, 1)
        self._reasons = np.array([seat.reasons for seat in self.seats], dtype=np.uint32).reshape(-1, 1)
        self._load = load
        self._scorers: dict[Grid, Scorer] = (
            earlier._scorers if earlier and earlier._models == self._models else {}
        )

    def read(self, spectra: Spectra, checks: Reasons) -> Readings:
        if not self.seats:
            none = np.empty((0, len(spectra)))
            return Readings((), (), none, none, none, none.astype(np.uint32), spectra.times, spectra.samples)
        scorer = self._scorers.get(spectra.grid) or self._compile(spectra.grid)
        scores = scorer.score(spectra.absorbance, spectra.times)
        half_width = scores.half_width * self._stretch
        lower, upper = scores.value - half_width, scores.value + half_width
        reasons = scores.reasons | checks
        reasons |= self._reasons
        reasons[upper < 0] |= _BELOW_ZERO
        return Readings(
            self._analytes, self._models, scores.value, lower, upper, reasons, spectra.times, spectra.samples
        )

    def prepare(self, grid: Grid | None) -> None:
        if self.seats:
            self._compile(grid or self._load(self._models[0]).samples.spectra.grid)

    def _compile(self, grid: Grid) -> Scorer:
        scorer = _SCORERS.get((self._models, grid))
        if scorer is None:
            scorer = _SCORERS[self._models, grid] = Scorer([self._load(name) for name in self._models], grid)
        # Two grids at most: an old probe's backlog may mix with its successor's frames.
        self._scorers = {**dict(list(self._scorers.items())[-1:]), grid: scorer}
        return scorer
