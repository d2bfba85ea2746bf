import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import msgspec
import numpy as np
import pytest

from streamproc.domain.labs import LabResult
from streamproc.domain.spectra import concatenate
from streamproc.domain.timeline import in_arrival_order
from streamproc.domain.times import DAY, HOUR, SECOND, now
from streamproc.formats import wire
from streamproc.formats.writers.csv_tables import write_labs, write_spectra
from streamproc.runtime.mqtt.broker import Broker
from streamproc.runtime.mqtt.connection import Connection
from streamproc.simulation import sender
from streamproc.simulation.fleet import play_fleet
from streamproc.simulation.playback import Playback, play
from streamproc.simulation.river import simulate_station
from tests.support.servers import wait_for
from tests.support.service import running, write_config


@pytest.fixture(autouse=True)
def short_first_wait(monkeypatch):
    monkeypatch.setattr(sender, "_FIRST_RECEIPT_S", 0.05)


class Listener:
    """Stands where the service would."""

    def __init__(self, url):
        self.connection = Connection(Broker(url), [wire.topic("+", kind) for kind in wire.INWARD], "listener")
        self.items, self.stations, self.sizes = [], [], []
        wait_for(lambda: self.poll() or self.connection.ready)

    def poll(self):
        messages = self.connection.poll(0.05)
        self.connection.acknowledge(messages)
        for message in messages:
            _, station, kind = message.topic.split("/")
            items = wire.decode(kind, message.payload, now())
            self.items += items
            self.stations += [station] * len(items)
            self.sizes.append(len(items))

    def hear(self, count):
        while len(self.items) < count:
            self.poll()
        return [item.content for item in self.items]

    def confirm(self, row):
        echo = wire.Receipt(self.items[row].envelope.receipt, "stored")
        self.connection.publish(wire.topic(self.stations[row], "stored"), msgspec.json.encode(echo))
        self.connection.flush()

    def hears_nothing_more(self):
        heard = len(self.items)
        for _ in range(4):
            self.poll()
        return len(self.items) == heard


@pytest.fixture
def listener(mosquitto):
    listener = Listener(mosquitto.url)
    yield listener
    listener.connection.close()


@pytest.fixture
def background(mosquitto):
    """Play a station from another thread."""
    stop = threading.Event()

    def start(station, **settings):
        return pool.submit(play_fleet, {"a": station}, Broker(mosquitto.url), Playback(**settings), stop=stop)

    start.stop = stop
    with ThreadPoolExecutor() as pool:
        yield start
        stop.set()


def spectra_in(contents):
    return concatenate(
        list(wire.gather([content for content in contents if isinstance(content, wire.Frame)]))
    )


@pytest.mark.parametrize("options", [(), ("--compact", "--batch", 10, "--speed", "1e9")])
def test_replay_sends_every_frame_and_each_lab_result_after_its_delay(
    cli, mosquitto, listener, tmp_path, options
):
    station = simulate_station(days=4, analytes=["cod"])
    write_spectra(tmp_path / "spectra.csv", station.spectra)
    write_labs(tmp_path / "labs.csv", station.labs)
    finished = cli(
        *("replay", tmp_path / "spectra.csv", "--station", "a", "--broker", mosquitto.url),
        *("--labs", tmp_path / "labs.csv", "--lab-delay", "1d", *options),
    )
    assert finished.code == 0 and "96 frames, 4 lab results" in finished.out
    assert "nothing confirmed that they were stored" in finished.out and "has run before" in finished.out
    contents = listener.hear(100)
    assert np.array_equal(spectra_in(contents).absorbance, station.spectra.absorbance)
    assert max(listener.sizes) == (10 if options else 1)
    places = [contents.index(result) for result in station.labs]
    assert places[-1] == 99
    for place in places[:-1]:
        assert contents[place - 1].time <= contents[place].time + DAY < contents[place + 1].time


def test_replay_sends_a_simulations_events_among_its_frames(cli, mosquitto, listener, tmp_path):
    (tmp_path / "visited.toml").write_text('days = 2\ncleaning_every = "1d"')
    assert cli("simulate", tmp_path / "visited.toml", "--out", tmp_path).code == 0
    files = (tmp_path / "river" / "spectra.csv", "--events", tmp_path / "river" / "events.csv")
    assert "3 events" in cli("replay", *files, "--station", "a", "--broker", mosquitto.url).out
    times = [content.time for content in listener.hear(51)]
    assert times == sorted(times)


@pytest.mark.field
def test_replay_reads_a_probes_own_file(cli, mosquitto, listener, field_data):
    path = field_data / "files" / "scan" / "809102E9.FP"
    assert cli("replay", path, "--station", "a", "--broker", mosquitto.url, "--tz", "Etc/GMT+4").code == 0
    assert spectra_in(listener.hear(17)).absorbance.shape == (17, 221)


@pytest.mark.parametrize(
    ("table", "options", "cause"),
    [
        ("sample,200,202,204\ns1,3,2,1\n", (), "no times"),
        (None, ("--unit", "au"), "--path-mm"),
        (None, ("--speed", "-1"), "not a speed"),
        (None, ("--batch", 0), "a batch holds"),
        (None, ("--batch", 5, "--lockstep"), "one frame at a time"),
        (None, ("--lab-delay", "-1d"), "negative"),
        (None, ("--station", "a/b"), "not a station id"),
    ],
)
def test_replay_refuses_what_it_cannot_publish(cli, mosquitto, tmp_path, table, options, cause):
    (tmp_path / "s.csv").write_text(table or "time,200,202,204\n2024-01-01T00:00:00Z,3,2,1\n")
    finished = cli("replay", tmp_path / "s.csv", "--station", "a", "--broker", mosquitto.url, *options)
    assert finished.code == 2 and cause in finished.err


def test_a_fleet_is_published_in_time_order(cli, mosquitto, listener, tmp_path):
    (tmp_path / "fleet.toml").write_text("days = 0.125\nchannels = 5\n[stations.s]\ncount = 120")
    assert cli("simulate", tmp_path / "fleet.toml", "--broker", mosquitto.url, "--history", "3h").code == 0
    times = [content.time for content in listener.hear(360)]
    assert times == sorted(times) and now() - 2 * HOUR < times[-1] < now()
    assert len(set(listener.stations)) == 120


def test_a_batch_never_outgrows_the_message_limit(mosquitto, listener):
    spectra = simulate_station(days=2, channels=16_000, step_nm=0.03).spectra
    play({"a": in_arrival_order([spectra])}, Broker(mosquitto.url), Playback(batch=5000, compact=True))
    assert np.array_equal(spectra_in(listener.hear(48)).absorbance, spectra.absorbance)


def test_a_broker_that_is_down_is_waited_for(mosquitto, listener, background, caplog):
    mosquitto.stop()
    playing = background(simulate_station(days=1, analytes=["cod"]))
    wait_for(lambda: "waiting for the broker" in caplog.text)
    assert not playing.done()
    mosquitto.start()
    assert playing.result().frames == 24
    assert len(spectra_in(listener.hear(25))) == 24


def test_lockstep_waits_for_each_receipt_and_asks_again(listener, background, monkeypatch):
    playing = background(simulate_station(days=0.125), lockstep=True)
    listener.hear(1)
    assert listener.items[0].envelope.await_fits and listener.hears_nothing_more()
    monkeypatch.setattr(sender, "_RESEND_S", 0.05)
    listener.confirm(0)
    _, second, again, *_ = listener.hear(3)
    assert second == again
    while not playing.done():
        listener.confirm(-1)
        listener.poll()
    assert playing.result().frames == 3


def test_a_service_that_falls_behind_holds_the_playback_back(listener, background, monkeypatch):
    monkeypatch.setattr(sender, "_FIRST_RECEIPT_S", 600)
    background(simulate_station(days=1, interval="1min", channels=3))
    listener.hear(400)
    assert len(listener.items) == 400 and listener.hears_nothing_more()
    listener.confirm(199)
    assert len(listener.hear(600)) == 600


def test_without_a_service_the_playback_goes_on_and_says_so(background, caplog):
    assert background(simulate_station(days=1, interval="1min", channels=3)).result().frames == 1440
    assert caplog.text.count("no service confirms") == 1


@pytest.mark.parametrize("options", [(), ("--lockstep",), ("--batch", 10)])
def test_replay_counts_every_refusal_and_fails(cli, mosquitto, tmp_path, monkeypatch, options):
    monkeypatch.setattr(sender, "_FIRST_RECEIPT_S", 600)
    replay = ("replay", tmp_path / "s.csv", "--station", "a", "--broker", mosquitto.url, *options)
    finished = []
    with running(write_config(tmp_path, mosquitto)):
        for years in ([2024], [1990, 1991, 1992, 2024]):
            rows = "".join(f"{year}-01-01T00:00:00Z,3,2,1\n" for year in years)
            (tmp_path / "s.csv").write_text("time,200,202,204\n" + rows)
            finished.append(cli(*replay))
    good, bad = finished
    assert good.code == 0 and "stored them all" in good.out
    assert bad.code == 1 and "refused 3 of them" in bad.out and "3 refused: 'clock fault" in bad.err


def test_frames_wait_for_a_lab_results_fits_but_not_for_a_service_that_has_gone(
    listener, background, monkeypatch
):
    monkeypatch.setattr(sender, "_FIRST_RECEIPT_S", 600)
    monkeypatch.setattr(sender, "_LATER_RECEIPT_S", 1)
    playing = background(simulate_station(days=2, analytes=["cod"], lab_delay="0"))
    wait_for(lambda: listener.poll() or any(item.envelope.await_fits for item in listener.items))
    count = len(listener.items)
    listener.confirm(0)
    listener.hear(count + 1)
    listener.confirm(count)  # still here, and still fitting
    lab, *repeats = listener.hear(count + 2)[count - 1 : count + 2]
    assert isinstance(lab, LabResult) and repeats == [lab, lab]
    assert playing.result().frames == 48


def test_a_slow_playback_holds_frames_back_until_it_is_stopped(listener, background):
    playing = background(simulate_station(days=1), speed=1)
    listener.hear(1)
    assert listener.hears_nothing_more()
    background.stop.set()
    assert playing.result().frames == 1


def test_no_frame_is_sent_before_its_time(listener, background):
    background(simulate_station(days=0.2, start=(now() - 2 * HOUR) // SECOND))
    assert len(listener.hear(3)) == 3 and listener.hears_nothing_more()


def test_the_stand_alone_publisher_speaks_the_wire_format(mosquitto, listener):
    script = Path(__file__).parents[2] / "simulators" / "publish.py"
    subprocess.run([sys.executable, script, "127.0.0.1", str(mosquitto.port), "a"], check=True)
    *frames, lab, event = listener.hear(12)
    assert spectra_in(frames).absorbance.shape == (10, 221)
    assert isinstance(lab, LabResult) and event.kind == "cleaning"
