"""Driving the probe checks as a station does."""

import numpy as np

from streamproc.domain.readings import Readings
from streamproc.domain.spectra import Spectra
from streamproc.domain.timeline import in_arrival_order
from streamproc.station.ledger import Published
from streamproc.station.logbook import Logbook
from streamproc.station.memory_ledger import MemoryLedger
from streamproc.station.quality.checks import ProbeChecks

COARSE = {"channels": 100, "step_nm": 5}
FAULTY = {
    "bubbles_per_month": 20,
    "dry_spells_per_month": 2,
    "stuck_spells_per_month": 3,
    "status_faults_per_month": 2,
    "outages_per_month": 1,
}


def feed(ledger, batches, events=(), restart=False):
    """The reasons of every frame. With `restart`, the checks are rebuilt from the ledger after each input."""
    book, found = Logbook(ledger), []
    checks = ProbeChecks(book)
    for _, content in in_arrival_order(batches, events=events):
        if isinstance(content, Spectra):
            found.append(checks.check(content))
            none = np.empty((0, len(content)))
            unscored = Readings((), (), none, none, none, none.astype(np.uint32), content.times)
            ledger.add_frames(Published(content, found[-1], unscored))
        else:
            ledger.add(content)
            checks.take_event(content)
        checks.checkpoint()
        book.checkpoint()
        if restart:
            book = Logbook(ledger)
            checks = ProbeChecks(book)
    return np.concatenate(found)


def flag(station, ledger=None):
    return feed(ledger or MemoryLedger(), [station.spectra], station.events)
