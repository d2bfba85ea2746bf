"""Loading the stations and everything slow before the first frame, so that no frame waits for it."""

import importlib
import logging

from streamproc.calibration import scorer
from streamproc.domain.errors import InputError
from streamproc.service.fleet import Fleet
from streamproc.station.quality import checks
from streamproc.store import moves

log = logging.getLogger(__name__)


def load_stations(fleet: Fleet) -> None:
    """Call it inside a transaction. A bad model file shows now, and not at some station's first frame."""
    config, stations = fleet.config, fleet.stations
    if expected := min(moves.stations_at(fleet.store, "expected"), default=None):
        raise InputError(
            f"{expected} is on its way here, and its frames must wait for its history: "
            f"run `streamproc move in FILE` first, or `streamproc move cancel {expected}`"
        )
    if config.defaults.model:
        stations.configured_models.load(config.defaults.model)
    for name in (*config.stations, *(row.name for row in fleet.store.stations())):
        if name not in stations.elsewhere and config.serves(name):
            loaded = stations.get(name)
            stations.configured_models.install_if_rewritten(name, loaded.station, loaded.history)


def warm_up(fleet: Fleet) -> None:
    """Compile the kernels, and each station's models for the grid that it last sent."""
    scorer.warm_up()
    checks.warm_up()
    importlib.import_module("river.drift")
    for name, loaded in fleet.stations.loaded.items():
        latest = loaded.history.frames(loaded.history.latest_time, loaded.history.latest_time)
        try:
            loaded.station.prepare(latest[0].spectra.grid if latest else None)
        except InputError as error:  # its messages will be quarantined, and the others go on
            log.error("%s cannot score: %s", name, error)
