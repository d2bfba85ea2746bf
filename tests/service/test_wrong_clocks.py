"""Wrong clocks and visits, from the message to the overview."""

from dataclasses import replace

import numpy as np
import pytest

from streamproc.calibration.model import linear_model
from streamproc.domain.events import Event, EventKind
from streamproc.domain.flags import Flag
from streamproc.domain.times import DAY, HOUR, SECOND
from streamproc.formats import wire
from streamproc.runtime.mqtt.connection import Message
from streamproc.service.health.alarms import AlarmMonitor
from streamproc.service.health.overview import fleet_overview
from streamproc.service.ingest.handler import MessageHandler
from streamproc.store import quarantine
from tests.support.alarms import check_alarms
from tests.support.fleet import frames, open_fleet, river
from tests.support.service import write_config

START = int(river().times[0])


class Logger:
    """Sends a frame an hour, which the station's equation reads as a given value."""

    def __init__(self, fleet):
        self.fleet, self.sent = fleet, 0
        self.monitor = AlarmMonitor(fleet.store, fleet.config, START - DAY)
        with fleet.transaction():
            fleet.stations.get("up").station.install([linear_model("cod", "mg/L", {360.0: 1.0}, 0.0, 1.0)])

    @property
    def now(self):
        return START + self.sent * HOUR

    def send(self, count, shift=0, value=10, compact=False):
        for _ in range(count):
            self.sent += 1
            frame = frames(self.sent, times=np.array([self.now + shift]))
            absorbance = np.where(frame.grid.wavelengths == 360, np.float32(value), frame.absorbance)
            self.last = Message(
                "streamproc/up/spectrum", wire.encode_frames(replace(frame, absorbance=absorbance), compact)
            )
            self.deliver(self.last)

    def deliver(self, *messages):
        with self.fleet.transaction():
            MessageHandler(self.fleet, self.now + SECOND).take(messages)
            check_alarms(self.monitor, self.now + 2 * SECOND)

    def wait(self, hours):
        self.sent += hours
        self.deliver()

    def log(self, kind, hours_ahead=0):
        with self.fleet.transaction():
            self.fleet.stations.get("up").station.take_event(Event(self.now + hours_ahead * HOUR, kind))

    @property
    def overview(self):
        return fleet_overview(self.fleet.store, self.fleet.config, "up")[0]

    @property
    def alarms(self):
        return {alarm.kind for alarm in self.overview.alarms}


@pytest.fixture
def logger(tmp_path):
    path = write_config(tmp_path)
    path.write_text(path.read_text().partition("[stations")[0] + "[stations.up]\nlimits = { cod = 100 }\n")
    with open_fleet(path) as fleet:
        yield Logger(fleet)


def test_true_frames_are_kept_beside_those_that_a_fast_clock_gave_their_times(logger):
    logger.send(30, 8 * HOUR)
    assert logger.alarms == {"clock_fault"}
    logger.send(3, value=200)
    logger.deliver(logger.last)
    latest = logger.overview.readings["cod"]
    assert (latest.value, latest.time) == (pytest.approx(200), logger.now + 1)
    assert logger.alarms == {"limit_exceeded"}
    assert logger.fleet.store.counters() == {"frames": 33, "repeats": 1}


@pytest.mark.parametrize("shift", [-5 * HOUR, -START + 946_684_800 * SECOND - 11 * HOUR])
def test_a_clock_that_goes_back_shows_the_latest_value_and_counts_as_silence(logger, shift):
    logger.send(10)
    logger.send(2, shift, 200)
    assert {"clock_fault", "limit_exceeded"} <= logger.alarms
    logger.send(4, shift, 50)
    assert logger.alarms == {"clock_fault", "station_silent"}
    latest = logger.overview.readings["cod"]
    assert (latest.value, latest.flag) == (pytest.approx(50), Flag.SUSPECT)
    logger.send(3)
    assert not logger.alarms
    assert logger.overview.frames + len(quarantine.held(logger.fleet.store)) == logger.sent


@pytest.mark.parametrize("compact", [False, True])
@pytest.mark.parametrize("shift", [-START, 3 * DAY])
def test_frames_refused_for_their_time_still_raise_alarms(logger, shift, compact):
    logger.send(5)
    logger.send(2, shift, 200, compact)
    assert {"clock_fault", "limit_exceeded"} <= logger.alarms
    assert (logger.overview.frames, len(quarantine.held(logger.fleet.store))) == (5, 2)
    logger.send(3)
    assert not logger.alarms


def test_a_station_is_not_silent_during_maintenance_unless_nobody_ends_it(logger):
    logger.send(3)
    logger.log(EventKind.MAINTENANCE_START)
    logger.wait(20)
    assert not logger.alarms
    logger.wait(10)
    assert "has no end" in logger.overview.alarms[0].text
    logger.log(EventKind.MAINTENANCE_END, 100)
    logger.wait(101)
    assert not logger.alarms
    logger.wait(2)
    assert logger.alarms == {"station_silent"}


def test_an_impossible_value_is_within_no_class(logger):
    logger.send(1, value=150)
    assert logger.overview.readings["cod"].limit_class == "above the limit"
    logger.send(1, value=-21.5)
    assert logger.overview.readings["cod"].limit_class == ""


def test_a_retained_event_does_not_undo_its_withdrawal(logger):
    event = Event(START, EventKind.MAINTENANCE_START)
    retained = Message("streamproc/up/event", wire.encode_event(event), True)
    logger.deliver(retained)
    with logger.fleet.transaction():
        logger.fleet.stations.get("up").station.take_event(replace(event, withdrawn=True))
    logger.deliver(retained)
    assert logger.fleet.stations.loaded["up"].history.events() == []
