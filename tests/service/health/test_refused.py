import json
from types import SimpleNamespace

import pytest

from streamproc.console.station_page import status_cards
from streamproc.domain import times
from streamproc.domain.alarms import Alarm, Cause
from streamproc.domain.times import DAY, HOUR, MINUTE
from streamproc.runtime.mqtt.connection import Message
from streamproc.service.admin.commands import AcknowledgeAlarms
from streamproc.service.admin.operations import execute
from streamproc.service.health.alarms import AlarmMonitor
from streamproc.service.health.overview import fleet_overview
from streamproc.service.ingest.consumer import Consumer
from streamproc.service.ingest.refusals import MOST_UNPROVEN
from streamproc.store.database import SERVICE
from streamproc.store.history import StoredHistory
from tests.support.alarms import check_alarms
from tests.support.fleet import frame_message, open_fleet, river, take
from tests.support.service import write_config


@pytest.fixture
def rig(tmp_path, modelled, monkeypatch):
    """`after(wait, *messages)` moves the clock on, takes the messages, and evaluates the alarms."""
    clock, config = [int(river().times[10])], write_config(tmp_path, top="max_stations = 2", extra=modelled)
    monkeypatch.setattr(times, "now", lambda: clock[0])
    with open_fleet(config) as fleet:
        consumer = Consumer(fleet, SimpleNamespace(acknowledge=lambda _: None))
        monitor = AlarmMonitor(fleet.store, fleet.config, clock[0] - DAY)

        def after(wait, *messages):
            clock[0] += wait
            consumer.take(list(messages))
            check_alarms(monitor, clock[0])

        def alarms(station="up"):
            return {
                one.kind: one.text for one in StoredHistory(fleet.store, station).records(Alarm) if one.active
            }

        after(0, frame_message(0, 11))
        yield SimpleNamespace(fleet=fleet, config=config, after=after, alarms=alarms)


def garbage(station="up", payload=b"ERROR", **more):
    return Message(f"streamproc/{station}/spectrum", payload, **more)


def test_a_station_whose_frames_are_all_refused_is_neither_silent_nor_working(rig):
    for _ in range(5):
        rig.after(HOUR, garbage())
    assert list(rig.alarms()) == ["messages_refused"]
    assert "malformed" in rig.alarms()["messages_refused"]
    (station,) = fleet_overview(rig.fleet.store, rig.fleet.config)
    assert (
        station.main_finding.headline
        == status_cards(station, {}, set())[Cause.PROBE].headline
        == "Messages refused"
    )
    rig.after(HOUR, garbage(payload=frame_message(11).payload.replace(b"abs/m", b"volts")))
    assert "volts" in rig.alarms()["messages_refused"]
    rig.after(3 * HOUR)
    assert list(rig.alarms()) == ["station_silent"]


def test_a_stored_frame_clears_it_but_it_does_not_flicker(rig):
    rig.after(MINUTE, garbage())
    rig.after(HOUR, frame_message(11))
    assert rig.alarms() == {}
    rig.after(MINUTE, garbage())
    rig.after(HOUR, frame_message(12))
    assert list(rig.alarms()) == ["messages_refused"]
    rig.after(HOUR + MINUTE, frame_message(13))
    assert rig.alarms() == {}
    rig.after(MINUTE, garbage(retained=True))
    assert rig.alarms() == {}


def test_made_up_names_are_bounded_keep_no_station_out_and_go_again(rig):
    rig.after(MINUTE, *(garbage(f"ghost{number}") for number in range(500)))
    assert len(rig.fleet.store.stations()) == 1 + MOST_UNPROVEN
    assert list(rig.alarms("ghost0")) == ["messages_refused"]
    assert "ghost499" in rig.alarms(SERVICE)["messages_refused"]
    with rig.fleet.transaction():
        execute(rig.fleet, AcknowledgeAlarms("ada", station="ghost3"))
    rig.after(MINUTE, frame_message(10, station="ghost1"), frame_message(10, station="ghost2"))
    rig.after(3 * HOUR)
    assert rig.alarms("ghost0") == {}
    assert "messages_refused" not in rig.alarms(SERVICE)
    rig.after(2 * DAY)
    assert {row.name: row.frames for row in rig.fleet.store.stations()} == {"up": 11, "ghost1": 1}


def test_frames_for_the_services_own_row_are_refused(fleet):
    (sent,) = take(fleet, frame_message(0, station=SERVICE, receipt="r")).receipts
    assert (sent.receipt.outcome, fleet.store.station(SERVICE).frames) == ("quarantined", 0)


def test_status_fails_until_refused_messages_are_dismissed(rig, cli):
    def status(*more):
        return cli("status", "--no-check", "--config", rig.config, *more)

    assert status().code == 0
    rig.after(MINUTE, garbage(), garbage("new"))
    assert (status().code, "streamproc/new/spectrum" in status().err) == (1, True)
    assert cli("quarantine", "dismiss", "-s", "up", "--config", rig.config).out == "Dismissed 1.\n"
    rig.after(MINUTE)
    assert (rig.alarms(), status("-s", "up").code, status().code) == ({}, 0, 1)
    cli("quarantine", "dismiss", "--all", "--config", rig.config)
    rig.after(MINUTE)
    assert status().code == 0
    assert len(json.loads(cli("quarantine", "list", "--json", "--config", rig.config).out)) == 2


def test_old_data_is_never_all_well_even_before_the_alarm_for_silence(rig, monkeypatch, cli):
    def station():
        return fleet_overview(rig.fleet.store, rig.fleet.config)[0]

    assert station().main_finding.headline == "All well"
    later = times.now() + DAY
    monkeypatch.setattr(times, "now", lambda: later)
    cards = status_cards(station(), {}, set())
    assert (cards[Cause.PROBE].headline, cards[Cause.RIVER].headline) == ("No recent data", "Not known")
    assert cli("status", "--no-check", "--config", rig.config).code == 1
    take(rig.fleet, frame_message(11))
    assert station().main_finding.headline == "Catching up"


def test_a_number_beyond_64_bits_names_no_entry_of_the_quarantine(rig, cli):
    rig.after(MINUTE, garbage())
    shown = cli("quarantine", "show", str(2**63 + 1), "--config", rig.config)
    assert (shown.code, "there is no entry" in shown.err) == (2, True)
