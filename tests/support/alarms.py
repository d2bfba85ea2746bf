"""Stations whose COD is whatever a test says, on a service clock that the test moves."""

from contextlib import ExitStack
from dataclasses import replace

import numpy as np

from streamproc.calibration.model import linear_model
from streamproc.calibration.model_file import save_models
from streamproc.domain import times
from streamproc.formats import wire
from streamproc.runtime.mqtt.connection import Message
from streamproc.service.admin.operations import execute
from streamproc.service.health.alarms import AlarmMonitor
from streamproc.service.startup import load_stations
from streamproc.store.alarms import live_alarms_between
from tests.support.fleet import frames, open_fleet, take
from tests.support.service import write_config

STEP = 15 * times.MINUTE


def limited_config(folder, extra):
    save_models(folder / "cod.model", [linear_model("cod", "mg/L", {360.0: 1.0}, 0.0, 1.0)])
    defaults = 'model = "cod.model"\nlab_overdue = "0"\nlimits = { cod = { III = 20, IV = 30 } }'
    return write_config(folder, extra=f"[alarms]\ndisk_low_mb = 0\n[defaults]\n{defaults}\n{extra}")


def cod_message(values, last, station="weir", first_row=0):
    """Frames a quarter of an hour apart, up to the time `last`."""
    spectra = frames(first_row, first_row + len(values))
    absorbance = spectra.absorbance.copy()
    absorbance[:, np.searchsorted(spectra.grid.wavelengths, 360.0)] = values
    spectra = replace(spectra, absorbance=absorbance, times=last - STEP * np.arange(len(values))[::-1])
    return Message(wire.topic(station, "spectrum"), wire.encode_frames(spectra))


def check_alarms(monitor, now):
    """The two steps of a subscribed service's housekeeping, at a time of the test's choosing."""
    list(monitor.confirm_old_alarms(now, subscribed=True))
    monitor.run_checks(now, subscribed=True)


class AlarmRig:
    """A service without its threads and its broker."""

    def __init__(self, folder, monkeypatch):
        self.folder, self.now, self._rows, self._open = folder, times.now(), 0, ExitStack()
        monkeypatch.setattr(times, "now", lambda: self.now)

    def start(self, extra=""):
        self.stop()
        self.path = limited_config(self.folder, extra)
        self.fleet = self._open.enter_context(open_fleet(self.path))
        self.store, self.config = self.fleet.store, self.fleet.config
        self._monitor = AlarmMonitor(self.store, self.config, 2**62)  # too young to call a station silent
        load_stations(self.fleet)
        self.housekeeping()
        return self

    def stop(self):
        self._open.close()

    def housekeeping(self):
        with self.fleet.transaction():
            check_alarms(self._monitor, self.now)

    def send(self, *values, age=0, station="weir"):
        take(self.fleet, cod_message(values, self.now - age, station, self._rows))
        self._rows += len(values)
        self.housekeeping()

    def live(self, *values, station="weir"):
        self.now += STEP * len(values)
        self.send(*values, station=station)

    def do(self, command):
        with self.fleet.transaction():
            return execute(self.fleet, command)

    def news(self):
        return [(one.alarm.active, one.alarm.text) for one in live_alarms_between(self.store, 0, 2**62, 999)]
