"""Driving the probe checks as a station does."""

import numpy as np

from streamproc.domain.readings import Readings
from streamproc.domain.spectra import Spectra
from streamproc.domain.timeline import in_arrival_order
from streamproc.station.context import StationContext
from streamproc.station.history import Published
from streamproc.station.memory_history import MemoryHistory
from streamproc.station.quality.checks import ProbeChecks

COARSE = {"channels": 100, "step_nm": 5}
FAULTY = {
    "bubbles_per_month": 20,
    "dry_spells_per_month": 2,
    "stuck_spells_per_month": 3,
    "status_faults_per_month": 2,
    "outages_per_month": 1,
}


def feed(history, batches, events=(), restart=False):
    """The reasons of every frame. With `restart`, the checks are rebuilt from the history after each input."""
    book, found = StationContext(history), []
    checks = ProbeChecks(book)
    for _, content in in_arrival_order(batches, events=events):
        if isinstance(content, Spectra):
            found.append(checks.check(content))
            none = np.empty((0, len(content)))
            unscored = Readings((), (), none, none, none, none.astype(np.uint32), content.times)
            history.add_frames(Published(content, found[-1], unscored))
        else:
            history.add(content)
            checks.take_event(content)
        checks.checkpoint()
        book.checkpoint()
        if restart:
            book = StationContext(history)
            checks = ProbeChecks(book)
    return np.concatenate(found)


def flag(station, history=None):
    return feed(history or MemoryHistory(), [station.spectra], station.events)
