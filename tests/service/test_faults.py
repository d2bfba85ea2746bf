"""One fault must not stop the rest, and must show."""

import json
import sqlite3
import threading
from contextlib import closing
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace

import pytest

from streamproc import save_models
from streamproc.domain import times
from streamproc.domain.alarms import Alarm
from streamproc.domain.errors import InputError
from streamproc.domain.records import Decision
from streamproc.domain.times import DAY
from streamproc.formats import wire
from streamproc.runtime.mqtt.connection import Connection
from streamproc.runtime.mqtt.publisher import Publisher
from streamproc.service.admin.commands import ModelAction
from streamproc.service.admin.operations import execute
from streamproc.service.health.alarms import AlarmMonitor
from streamproc.service.ingest.consumer import Consumer
from streamproc.service.jobs.fit_task import run_fit_task
from streamproc.service.retention import Retention
from streamproc.service.startup import load_stations
from streamproc.station.station import Station
from streamproc.store import quarantine
from streamproc.store.database import SERVICE, Store
from streamproc.store.history import StoredHistory
from streamproc.store.rollups import RollupBuilder, mark_all_days_stale
from tests.support.alarms import check_alarms
from tests.support.console import serving, station_config
from tests.support.damage import overwrite, pages_of
from tests.support.fleet import frame_message, lab_message, open_fleet, river, river_models, take
from tests.support.servers import wait_for
from tests.support.service import write_config


@pytest.fixture(autouse=True)
def quick_housekeeping(monkeypatch):
    monkeypatch.setattr("streamproc.service.service._HOUSEKEEPING_EVERY_S", 0.1)
    monkeypatch.setattr("streamproc.service.health.checks.faults._STEADY", 0)


@pytest.fixture
def config(tmp_path):
    """Stations `up` and `down`, which started from the default model."""
    save_models(tmp_path / "first.model", river_models())
    path = write_config(tmp_path, top='keep_frames = "30d"', extra='[defaults]\nmodel = "first.model"')
    with open_fleet(path) as fleet:
        take(fleet, *(frame_message(0, 900, name, compact=True) for name in ("up", "down")))
    return path


@pytest.fixture
def receiver():
    """A webhook, which keeps the alarms that it gets in `bodies`."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            server.bodies.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(204)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.bodies, server.url = [], f"http://127.0.0.1:{server.server_port}/"
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.shutdown()


def consume(fleet, *messages):
    Consumer(fleet, SimpleNamespace(acknowledge=lambda _: None)).take(list(messages))


def alarms(store, station):
    return {one.kind: one.text for one in StoredHistory(store, station).records(Alarm) if one.active}


def evaluate(fleet):
    check_alarms(AlarmMonitor(fleet.store, fleet.config, times.now(), fleet.faults), times.now())


def frame_counts(store):
    return {row.name: row.frames for row in store.stations()}


def test_a_lab_result_for_damaged_frames_is_quarantined_and_the_service_goes_on(tmp_path, cli):
    config = station_config(tmp_path)
    overwrite(tmp_path / "state", pages_of(tmp_path / "state", "frames")[:100])
    with serving(config) as console, Store(tmp_path / "state") as store:
        wait_for(lambda: console.service.connection.ready)
        with Publisher(console.service.connection.broker) as publisher:
            for message in (lab_message(river().labs[0]), frame_message(900)):
                publisher.publish(message.topic, message.payload)
        wait_for(lambda: frame_counts(store) == {"up": 901} and "store_damaged" in alarms(store, SERVICE))
        (entry,) = quarantine.held(store)
        assert "store salvage" in entry.reason
        assert 'streamproc_alarms{kind="store_damaged"} 1.0' in console.http.get("/metrics").text
        assert "store salvage" in console.http.get("/").text
        status = cli("status", "--no-check", "--config", config)
        assert (status.code, "the store is damaged" in status.err) == (1, True)
    assert cli("store", "salvage", tmp_path / "new" / "streamproc.sqlite", "--config", config).code == 0
    with Store(tmp_path / "new") as store:
        assert "store_damaged" not in alarms(store, SERVICE)


def test_a_missing_model_file_stops_only_the_new_station_until_it_is_back(config):
    model = config.with_name("first.model")
    model.rename(aside := model.with_suffix(".aside"))
    with open_fleet(config) as fleet:
        load_stations(fleet)
        consume(fleet, frame_message(0, station="new"), frame_message(1, station="new"))
        with pytest.raises(InputError), fleet.transaction():
            execute(fleet, ModelAction("new", "cod", "pin"))
        fleet.reload()
        consume(fleet, frame_message(900))
        evaluate(fleet)
        assert frame_counts(fleet.store) == {"up": 901, "down": 900, "new": 0}
        assert "defaults.model" in alarms(fleet.store, "new")["processing_fault"]
        assert "defaults.model" in alarms(fleet.store, "new")["messages_refused"]
        aside.rename(model)
        fleet.retry_failed()
        evaluate(fleet)
        assert "processing_fault" not in alarms(fleet.store, "new")


def test_a_damaged_saved_state_stops_neither_the_start_nor_status_nor_the_console(config, cli):
    with open_fleet(config) as fleet:
        StoredHistory(fleet.store, "down").save_state("station", b"\x01garbled")
    with serving(config) as console, Store(config.parent / "state") as store:
        wait_for(lambda: console.service.connection.ready)
        with Publisher(console.service.connection.broker) as publisher:
            for message in (frame_message(900, station="down"), frame_message(900)):
                publisher.publish(message.topic, message.payload)
        wait_for(lambda: {"processing_fault", "messages_refused"} <= alarms(store, "down").keys())
        wait_for(lambda: frame_counts(store) == {"up": 901, "down": 900})
        assert "Processing fault" in console.http.get("/").text
        assert console.http.get("/stations/down").status_code == 200
        status = cli("status", "--no-check", "--json", "--config", config)
    down, up = json.loads(status.out)["stations"]
    assert (status.code, down["verdict"]["headline"], len(up["readings"])) == (1, "Processing fault", 2)


def test_one_stations_damaged_page_hides_no_other_from_status(config, cli):
    overwrite(config.parent / "state", pages_of(config.parent / "state", "readings")[-1:])
    status = cli("status", "--no-check", "--json", "--config", config)
    down, up = json.loads(status.out)["stations"]
    assert (status.code, down["verdict"]["headline"], len(up["readings"])) == (1, "Processing fault", 2)


def test_an_exception_in_one_stations_logic_stays_its_own_also_in_a_retry(config, cli, monkeypatch):
    usual = Station.take_frames

    def take_frames(self, spectra, received=None):
        if river().times[905] in spectra.times:
            raise ZeroDivisionError("a bug")
        return usual(self, spectra, received)

    monkeypatch.setattr(Station, "take_frames", take_frames)
    with open_fleet(config) as fleet:
        consume(fleet, frame_message(900), frame_message(905, station="down"), frame_message(901))
        assert frame_counts(fleet.store) == {"up": 902, "down": 900}
        quarantine.hold(fleet.store, 0, "streamproc/up/spectrum", "mended since", frame_message(902).payload)
    retried = cli("quarantine", "retry", "--all", "--config", config)
    assert (retried.code, "ZeroDivisionError" in retried.err) == (1, True)
    with Store(config.parent / "state") as store:
        assert frame_counts(store) == {"up": 903, "down": 900}


def test_a_fit_that_breaks_its_station_is_recorded_as_failed_and_not_asked_for_again(config, monkeypatch):
    with open_fleet(config) as fleet:
        take(fleet, lab_message(river().labs[55]))
        (task,) = fleet.new_fit_tasks()
        monkeypatch.setattr(Station, "take_fit", lambda *_: 1 / 0)
        fleet.settle_fit(task.station, task.job, run_fit_task(task))
        fleet.reload()
        assert (fleet.new_fit_tasks(), fleet.is_fitting("up")) == ([], False)
        assert "ZeroDivisionError" in StoredHistory(fleet.store, "up").records(Decision)[-1].evidence


def test_one_stations_damaged_readings_hold_up_no_others_rollups_or_retention(config):
    state = config.parent / "state"
    overwrite(state, pages_of(state, "readings")[1:2])
    with open_fleet(config) as fleet:
        store, down = fleet.store, fleet.store.station("down").id
        for row in store.stations():
            mark_all_days_stale(store, row.id)
        builder = RollupBuilder(store)
        for _ in range(200):
            with fleet.faults.contained(SERVICE, "rollups"):
                builder.step()
        built = dict(store.sql.execute("SELECT station, count(content) FROM outlines GROUP BY station"))
        assert built[down] > built[store.station("up").id] > 30
        assert list(fleet.faults.failing) == [("up", "rollups")]
    overwrite(state, pages_of(state, "frames")[1:2])
    with open_fleet(config) as fleet:
        retention = Retention(fleet.store, fleet.config)
        for _ in range(3):
            with fleet.faults.contained(SERVICE, "retention"), fleet.store.transaction():
                retention.step()
        assert list(fleet.faults.failing) == [("up", "retention")]
        oldest = fleet.store.value("SELECT min(time) FROM frames WHERE station = ?", down)
        assert oldest == river().times[899] - 30 * DAY


def test_one_stations_garbled_event_hides_no_others_silence(config):
    with open_fleet(config) as fleet:
        down = fleet.store.station("down").id
        fleet.store.sql.execute("INSERT INTO records VALUES (NULL, ?, 'event', 'x', 0, 1, '{')", (down,))
        monitor = AlarmMonitor(fleet.store, fleet.config, times.now(), fleet.faults)
        check_alarms(monitor, times.now() + DAY)
        assert "station_silent" in alarms(fleet.store, "up")
        assert "processing_fault" in alarms(fleet.store, "down")


def test_a_full_disk_is_announced_past_the_store_and_commands_fail_at_once(tmp_path, cli, receiver):
    notify = f'[[notify]]\nurl = "{receiver.url.replace("http", "json")}"'
    config = station_config(tmp_path, extra=f'[alarms]\nwebhook = "{receiver.url}"\n{notify}')
    lab = ["labs", "add", "-s", "up", "--analyte", "cod", "--time", "now", "--value", "9", "--config", config]

    def states(bodies):
        return [body["active"] for body in bodies if body.get("kind") == "store_unwritable"]

    with serving(config) as console:
        service, heard = console.service, []
        wait_for(lambda: service.connection.ready)

        with closing(Connection(service.connection.broker, [wire.topic(SERVICE, "alarm")])) as listener:

            def listen():
                heard.extend(json.loads(message.payload) for message in listener.poll(0.05))
                return heard

            wait_for(lambda: listen() or listener.ready)
            with closing(sqlite3.connect(tmp_path / "state" / "streamproc.sqlite")) as other:
                service._write_queue.put(
                    lambda: service._store.sql.execute("PRAGMA busy_timeout = 0")
                ).result()
                other.execute(
                    "BEGIN IMMEDIATE"
                )  # like a full disk, it fails every write; the drill fills one
                listener.publish("streamproc/up/spectrum", frame_message(900).payload)
                wait_for(lambda: states(listen()) == states(receiver.bodies) == [True])
                wait_for(
                    lambda: any("cannot be written" in body.get("title", "") for body in receiver.bodies)
                )
                added, status = cli(*lab), cli("status", "--no-check", "--config", config)
                assert (added.code, "changed nothing" in added.err) == (1, True)
                assert (status.code, "store_unwritable" in status.out) == (1, True)
                assert console.http.get("/healthz").status_code == 503
                assert 'streamproc_alarms{kind="store_unwritable"} 1.0' in console.http.get("/metrics").text
                assert console.http.get("/").text.count("store cannot be written") == 1
            wait_for(lambda: False in states(listen()) and False in states(receiver.bodies))
        assert (cli(*lab).code, console.http.get("/healthz").status_code) == (0, 200)
        with Store(tmp_path / "state") as store:
            assert frame_counts(store) == {"up": 901}
