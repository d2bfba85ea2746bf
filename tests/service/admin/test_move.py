"""Moving a station between two services on one broker."""

import gzip
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace

import pytest

from streamproc.domain import times
from streamproc.domain.alarms import Alarm
from streamproc.domain.records import Decision, LabRecord
from streamproc.formats import wire
from streamproc.runtime.mqtt.broker import Broker
from streamproc.runtime.mqtt.connection import Connection, Message
from streamproc.runtime.mqtt.publisher import Publisher
from streamproc.service.admin import move
from streamproc.service.config import Config, InfluxSection, load_config
from streamproc.service.health.alarms import AlarmMonitor
from streamproc.service.sinks.influxdb.resend import reading_pages, record_pages
from streamproc.service.sinks.influxdb.sink import InfluxSink
from streamproc.service.startup import load_stations
from streamproc.store import moves, quarantine, refusals
from streamproc.store.database import MemoryStore, Store
from streamproc.store.history import StoredHistory
from streamproc.store.models import model_versions
from streamproc.store.station_copy import copy_station
from tests.support.alarms import check_alarms
from tests.support.fleet import frame_message, frames, lab_message, open_fleet, river, take
from tests.support.servers import wait_for
from tests.support.service import ServiceProcess, running, write_config

FRAMES = 1400


def section(name):
    return f'[stations.{name}]\nmodel = "../up.model"\nlimits = {{cod = 0.5}}\n'


@pytest.fixture
def configure(tmp_path, modelled, mosquitto):
    def write(service, *stations, influxdb=None, mqtt='subscribe = "configured"'):
        extra = "".join(map(section, stations))
        return write_config(tmp_path / service, mosquitto, influxdb, extra, mqtt)

    return write


@pytest.fixture
def do(cli):
    def succeed(config, *arguments):
        finished = cli(*arguments, "--config", config)
        assert finished.code == 0, finished.err
        return finished.out

    return succeed


def send(broker, station, *messages):
    """Returns once the station's service has stored them all, and run the fits that follow."""
    with Publisher(Broker(broker.url), [station]) as publisher:
        for message in messages:
            publisher.publish(wire.topic(station, message.topic.split("/")[2]), message.payload)
        last = wire.encode_frames(frames(0), receipt="end", await_fits=True)
        publisher.publish(wire.topic(station, "spectrum"), last)
        assert publisher.await_receipt("end", 120)


def history(config, station):
    """All that a store has of a station, without its name."""
    with Store(config.parent / "state") as store:
        history = StoredHistory(store, station)
        models = [history.model(version.model) for version in model_versions(store, history.id)]
        return {
            "frames": [part.absorbance.tobytes() for part in history.stream_spectra(0, times.LATEST)],
            "count": store.station(station).frames,
            "points": sorted(  # the order in which records were made depends on where batches were cut
                line.replace(f"station={station}", "")
                for pages in (reading_pages, record_pages)
                for lines in pages(store, station, 0, times.LATEST)
                for line in lines
            ),
            "labs": repr(history.records(LabRecord)),
            "decisions": repr([replace(one, recorded=0) for one in history.records(Decision)]),
            "alarms": [replace(alarm, recorded=0) for alarm in history.records(Alarm)],  # by the wall clock
            "models": [(model.id, model.samples.spectra.absorbance.tobytes()) for model in models],
        }


def test_a_station_that_moves_while_its_frames_flow_ends_like_one_that_stayed(
    tmp_path, configure, mosquitto, influxdb, do
):
    old, new = (
        configure("old", "mover", "twin", influxdb=influxdb),
        configure("new", "other", influxdb=influxdb),
    )
    labs = [lab_message(lab) for lab in river().labs[50:52]]
    with running(new):  # it has cursors, grids and sample spectra of its own
        send(mosquitto, "other", frame_message(0, 30))
    configure("new", "other", "mover", influxdb=influxdb)
    sent, allowed, stop = [700], [0], threading.Event()

    def flow():
        with Publisher(Broker(mosquitto.url), stop=stop) as publisher:
            while sent[0] < FRAMES and not stop.is_set():
                if sent[0] < allowed[0]:
                    for station in ("mover", "twin"):
                        publisher.publish(*frame_message(sent[0], station=station)[:2])
                    sent[0] += 1
                publisher.idle(0.01)

    def flow_on(until):
        """Returns with a hundred frames still to come, so that the next step runs among them."""
        allowed[0] = until
        wait_for(lambda: sent[0] >= until - 100)

    with ServiceProcess(old) as leaving, ThreadPoolExecutor() as threads:
        for station in ("mover", "twin"):
            send(mosquitto, station, frame_message(0, 700, compact=True), labs[0])
        alarms = Connection(Broker(mosquitto.url), ["streamproc/mover/alarm"])
        flowing = threads.submit(flow)
        try:
            flow_on(850)
            do(new, "move", "expect", "mover")
            flow_on(1000)
            leaving.wait_for_count("frames", 2 * 900)
            do(old, "move", "out", "mover", tmp_path / "mover.station")
            flow_on(1150)
            do(new, "move", "in", tmp_path / "mover.station")
            wait_for(lambda: alarms.poll(0.05) or alarms.ready)
            flow_on(1300)
            with ServiceProcess(new) as taking:
                flow_on(FRAMES)
                flowing.result(120)
                for station in ("mover", "twin"):
                    send(mosquitto, station, labs[1])
                wait_for(lambda: influxdb.count() == 2 * (2 * FRAMES + 30))
                assert taking.counters()["repeats"] > 40  # the two services did overlap
                assert "quarantined" not in taking.counters() | leaving.counters()
        finally:
            stop.set()

    assert history(new, "mover") == history(old, "twin")
    assert history(old, "mover")["count"] <= 1000 < history(new, "mover")["count"] == FRAMES
    query = "SELECT value, lower, upper, flag, model FROM reading WHERE station = '{}' GROUP BY analyte"
    assert influxdb.query(query.format("mover")) == influxdb.query(query.format("twin"))
    assert "limit_exceeded" in [alarm.kind for alarm in history(new, "mover")["alarms"]]
    assert not [one for one in alarms.poll(0.2) if b"limit_exceeded" in one.payload]


def test_a_station_leaves_a_service_that_takes_all_and_can_come_back(tmp_path, configure, mosquitto, do, cli):
    old, new = configure("old", "up", mqtt=""), configure("new", "up")
    with running(old):
        send(mosquitto, "up", frame_message(0, 20), Message("streamproc/up/lab", b"junk"))
        do(old, "rescore", "-s", "up")
        do(new, "move", "expect", "up")
        send(mosquitto, "up", lab_message(river().labs[0]))  # which both services get
        do(old, "move", "out", "up", tmp_path / "there")
        for order in (("events", "add", "cleaning"), ("rescore",)):
            assert "another service has" in cli(*order, "-s", "up", "--config", old).err
        do(new, "move", "in", tmp_path / "there")
        with running(new):
            send(mosquitto, "up", frame_message(20, 40))
            assert "Revision 2" in do(new, "rescore", "-s", "up")
    with running(old):
        assert "up" not in do(old, "status", "--no-check").split()
        assert "has moved" in do(old, "status", "--no-check", "--station", "up")
    assert history(old, "up")["count"] == 20
    with Store(tmp_path / "old/state") as before, Store(tmp_path / "new/state") as after:
        labs = [StoredHistory(store, "up").records(LabRecord) for store in (before, after)]
        assert len(labs[0]) == len(labs[1]) == 1
    with Store(tmp_path / "new/state") as store:
        assert [entry.topic for entry in quarantine.held(store)] == ["streamproc/up/lab"]
        assert moves.move_id(store, "awaited", "up") is None  # its own marker is no leave to go

    with running(new):
        do(old, "move", "expect", "up")
        do(new, "move", "out", "up", tmp_path / "back")
    assert "another move" in cli("move", "in", tmp_path / "there", "--config", old).err
    do(old, "move", "in", tmp_path / "back")
    assert history(old, "up") == history(new, "up")
    with running(old):
        send(mosquitto, "up", frame_message(40, 50))
    assert history(old, "up")["count"] == 50


def test_a_fit_under_way_is_finished_by_the_new_service_which_needs_no_model_file(
    tmp_path, configure, mosquitto, do, monkeypatch
):
    old, new = configure("old", "up"), configure("new", "up")
    with running(old) as service:
        monkeypatch.setattr(service._fits, "submit", lambda *_: None)
        send(mosquitto, "up", frame_message(0, 20))
        do(old, "models", "retune", "-s", "up", "-a", "cod")
        do(new, "move", "expect", "up")
        do(old, "move", "out", "up", tmp_path / "file")
    (tmp_path / "up.model").unlink()
    do(new, "move", "in", tmp_path / "file")
    with running(new):
        send(mosquitto, "up")
    assert "challenger" in history(new, "up")["decisions"]
    assert "challenger" not in history(old, "up")["decisions"]


def test_steps_out_of_order_are_refused_and_a_move_can_be_called_off(
    tmp_path, configure, mosquitto, do, cli, monkeypatch
):
    monkeypatch.setattr(move, "_MARKER_S", 0)
    old, new, file = configure("old", "up"), configure("new", "up"), tmp_path / "up.station"

    def refusal(config, *arguments):
        finished = cli("move", *arguments, "--config", config)
        assert finished.code == 2
        return finished.err

    with running(old):
        send(mosquitto, "up", frame_message(0, 5))
        assert "is in use" in refusal(old, "expect", "up")
        assert "no [stations.down]" in refusal(new, "expect", "down")
        assert "would be lost" in refusal(old, "out", "up", file)
        assert "not there yet" in refusal(old, "out", "up", old)
        do(new, "move", "expect", "up")
        with pytest.raises(ValueError, match="up is on its way"), running(new):
            pass
        send(mosquitto, "up", frame_message(5, 9))
        do(new, "move", "cancel", "up")
        send(mosquitto, "up", frame_message(9, 12))
        assert "would be lost" in refusal(old, "out", "up", file)
    assert not file.exists()
    assert history(old, "up")["count"] == 12
    assert "already" in refusal(old, "expect", "up")
    with running(configure("new", "up", "down")):
        send(mosquitto, "down", frame_message(0, 3))
    with Store(tmp_path / "new/state") as store:
        assert [row.name for row in store.stations()] == ["down"]


def test_a_bad_file_or_a_failure_midway_leaves_the_new_store_as_it_was(
    tmp_path, configure, do, cli, monkeypatch
):
    old, new, file = configure("old", "up"), configure("new", "up"), tmp_path / "up.station"
    with running(old) as service:
        send(service.connection.broker, "up", frame_message(0, 50))
        do(new, "move", "expect", "up")
        do(old, "move", "out", "up", file)
    whole, newer = file.read_bytes(), tmp_path / "newer"
    newer.write_bytes(gzip.decompress(whole))
    with closing(sqlite3.connect(newer)) as sql:
        sql.execute("PRAGMA user_version = 99")
    spectrum = whole.index(frames(7).absorbance.tobytes()[:16])

    def dump():
        with Store(tmp_path / "new/state") as store:
            return list(store.sql.iterdump())

    before = dump()
    for content, why in (
        (whole[:spectrum] + bytes([whole[spectrum] ^ 1]) + whole[spectrum + 1 :], "is damaged"),
        (whole[:-100], "is damaged"),
        (b"", "is damaged"),
        (gzip.decompress(whole), "is damaged"),
        (gzip.compress(b"text" * 100), "is not a database"),
        (gzip.compress(newer.read_bytes()), "format 99"),
    ):
        (tmp_path / "bad").write_bytes(content)
        finished = cli("move", "in", tmp_path / "bad", "--config", new)
        assert (finished.code, why in finished.err, str(tmp_path / "bad") in finished.err) == (2, True, True)
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(moves, "unmark", lambda *_: 1 / 0)
        cli("move", "in", file, "--config", new)
    assert dump() == before
    do(old, "move", "out", "up", tmp_path / "again")  # with the old service stopped by now
    do(new, "move", "in", tmp_path / "again")
    assert history(new, "up") == history(old, "up")
    assert "already" in cli("move", "in", file, "--config", new).err
    spare = configure("spare", "up")  # as if the new machine were lost
    assert "does not expect" in cli("move", "in", file, "--config", spare).err
    do(spare, "move", "expect", "up")
    do(spare, "move", "in", file, "--force")
    assert history(spare, "up") == history(old, "up")
    with Store(tmp_path / "new/state") as store:  # an InfluxDB that is added later gets the history too
        assert InfluxSink(Config(influxdb=InfluxSection())).backlog(store) == 50


@pytest.mark.parametrize("moved", [True, False])
def test_a_station_that_is_no_longer_served_leaves_memory_and_raises_no_alarm(configure, moved):
    with open_fleet(configure("old", "up", "stays")) as fleet:
        take(fleet, frame_message(0, 5), frame_message(0, 5, station="stays"))
        if moved:
            take(fleet, Message(wire.MOVE_TOPIC, moves.encode_marker("up", "some-move")))
            with fleet.transaction():
                move.release_station(fleet, "up")
            assert set(fleet.stations.loaded) == {"stays"}
            assert not take(fleet, frame_message(5, receipt="r")).receipts
    path = configure("old", *["up"] * moved, "stays")
    with open_fleet(path) as fleet:
        load_stations(fleet)
        check_alarms(AlarmMonitor(fleet.store, load_config(path), times.now()), times.now() + times.DAY)
        assert set(fleet.stations.loaded) == {"stays"}
        silent = {
            name: any(
                alarm.kind == "station_silent" for alarm in StoredHistory(fleet.store, name).records(Alarm)
            )
            for name in ("up", "stays")
        }
    assert silent == {"up": False, "stays": True}


def test_a_stations_refused_messages_from_an_input_move_with_it():
    old, archive, new = MemoryStore(), MemoryStore(), MemoryStore()
    old.add_station("weir")
    for station in ("weir", "lake"):
        quarantine.hold(old, 1, f"loggers/{station}/data", "no time", b"{}")
        refusals.note_refusal(old, station, refusals.LatestRefusal(1, f"loggers/{station}/data", "no time"))
    copy_station(old, archive, "weir")
    copy_station(archive, new, "weir")
    assert quarantine.undismissed(new) == quarantine.undismissed(new, "weir") == {"loggers/weir/data": 1}
