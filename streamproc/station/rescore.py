"""A revised series for a past period, from the stored frames."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from streamproc.calibration.model import Model
from streamproc.domain.errors import InputError
from streamproc.domain.flags import Reason
from streamproc.domain.readings import Readings
from streamproc.domain.times import DAY
from streamproc.station.ledger import Ledger
from streamproc.station.lineup import Lineup, Seat, seats_in_force
from streamproc.station.logbook import Logbook
from streamproc.station.pairing import with_late_maintenance
from streamproc.station.quality.correction import FoulingCorrection
from streamproc.station.settings import StationSettings
from streamproc.station.watch import FrameWatch

_CHANGED = int(Reason.PROBE_CHANGED)


def rescore(
    ledger: Ledger,
    settings: StationSettings,
    start: int,
    end: int,
    models: Sequence[Model] = (),
    correct_fouling: bool = False,
) -> Iterator[Readings]:
    """Readings by `models`, or by those now in force, a day at a time. It writes nothing to the ledger."""
    book = Logbook(ledger, settings)
    if start > end:
        raise InputError("the period ends before it starts")
    if models:
        load = {model.id: model for model in models}.__getitem__
        lineup, trusted = Lineup([Seat.of(model) for model in models], load), {}
    else:
        # Which frames came from another probe than the model's is judged below, frame by frame.
        seats = seats_in_force(book.state.tracks)
        lineup = Lineup([replace(seat, reasons=seat.reasons & ~_CHANGED) for seat in seats], ledger.model)
        trusted = {
            name: (track.standing.since, track.probe_changed)
            for name, track in book.state.tracks.items()
            if track.standing is not None
        }
    if not lineup.seats:
        raise InputError("this station has no model yet: install one, or give it more lab results")
    if book.state.first_frame is None:
        return
    start, end = max(start, book.state.first_frame), min(end, FrameWatch(book).newest)
    correction = FoulingCorrection(ledger, start, end) if correct_fouling else None
    for day in range(start, end + 1, DAY):
        for published in with_late_maintenance(ledger, ledger.frames(day, min(end, day + DAY - 1))):
            spectra, checks = published.spectra, published.checks
            readings = lineup.read(*(correction.apply(spectra, checks) if correction else (spectra, checks)))
            for analyte, (since, until) in trusted.items():
                other_probe = (published.times < since) | (published.times >= (until or end + 1))
                readings.reasons[readings.analytes.index(analyte), other_probe] |= np.uint32(_CHANGED)
            yield readings
