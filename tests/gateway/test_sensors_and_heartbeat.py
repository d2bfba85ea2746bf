"""Sensor values and heartbeats, from the gateway through Mosquitto into a running service."""

import json
import random
import struct
import urllib.request
from contextlib import closing

import msgspec
import pytest

from simulators.modbus_probe import Probe, on_tcp
from streamproc.console.server import ConsoleServer, listen
from streamproc.domain import times
from streamproc.domain.errors import InputError
from streamproc.formats import wire
from streamproc.gateway.config import SensorFilesSection, load_gateway_config
from streamproc.gateway.maintenance import spool_status
from streamproc.gateway.registers import SensorRegister
from streamproc.gateway.watched_folder import WatchedFolder
from streamproc.runtime.mqtt.broker import Broker
from streamproc.runtime.mqtt.connection import Connection
from streamproc.service.config import Config
from streamproc.service.health.alarms import AlarmMonitor
from streamproc.service.health.overview import alarms_on_at, fleet_overview
from streamproc.service.ingest.heartbeats import keep_heartbeat
from streamproc.service.sinks.influxdb.snapshots import Snapshots
from streamproc.store.database import MemoryStore, Store
from streamproc.store.gateways import read_gateways
from tests.support.alarms import check_alarms
from tests.support.gateway import (
    FOLDER,
    append,
    fp_header,
    fp_rows,
    running_gateway,
    serving,
    write_gateway_config,
)
from tests.support.servers import Mosquitto, free_port, wait_for
from tests.support.service import running, write_config

START = 1_780_000_000 * times.SECOND
LOGGER = '[sensor_files]\npath = "probe"\npattern = "*.dat"\ntz = "UTC"\ninterval = "0.05s"'
SONDE = """[modbus]
address = "127.0.0.1:{}"
device_id = 4
timeout = "0.2s"
sensor_interval = "0.1s"
sensors = [
  {{ name = "temperature", address = 10, unit = "degF" }},
  {{ name = "pH", address = 12, type = "uint16", scale = 0.1 }},
  {{ name = "turbidity", address = 60000 }},
]"""


def toa5_header(*names):
    units = {"WaterTemp": "Deg C", "Stage": "cm", "BattV": "Volts"}
    rows = (
        ("TOA5", "Weir", "CR1000", "1", "Std", "CPU:a.CR1", "1", "Table"),
        ("TIMESTAMP", "RECORD", *names),
        ("TS", "RN", *map(units.get, names)),
        ("", "", *["Smp"] * len(names)),
    )
    return "".join('"' + '","'.join(row) + '"\r\n' for row in rows)


def toa5_rows(numbers, *values):
    cells = ",".join(map(str, values))
    return "".join(
        f'"{times.to_datetime(START + number * times.MINUTE):%Y-%m-%d %H:%M:%S}",{number},{cells}\r\n'
        for number in numbers
    )


def configure(folder, url, source):
    path = write_gateway_config(folder, url, source)
    path.write_text('heartbeat = "0.5s"\n' + path.read_text())
    return path


def overview(service):
    with Store(service.config.state_dir) as store:
        return next(iter(fleet_overview(store, service.config)), None)


def stored_rows(service):
    with Store(service.config.state_dir) as store:
        return store.value("SELECT count(*) FROM sensor_values")


@pytest.mark.parametrize("seed", range(3))
def test_a_logger_file_gives_each_row_once_wherever_its_writes_are_cut(tmp_path, spool, seed):
    text = toa5_header("WaterTemp", "Stage") + toa5_rows(range(12), 12.5, 150)
    text += toa5_header("BattV", "WaterTemp") + toa5_rows(range(12, 20), 12.1, '"NAN"')
    settings = SensorFilesSection(path=tmp_path, pattern="*.dat", tz="UTC")
    folder, cuts = WatchedFolder(settings, spool, tmp_path / "spool"), random.Random(seed)
    while text:
        cut = cuts.choice([7, 40, 90, 700])
        append(tmp_path / "a.dat", text[:cut])
        text = text[cut:]
        list(folder.read())
        assert not folder.state.problem
    rows = [(row.time, msgspec.msgpack.decode(row.values)) for row in spool.waiting(100).values()]
    values = [{"temperature": 12.5, "level": 1.5}] * 12 + [{"battery": 12.1, "temperature": None}] * 8
    assert rows == [(START + number * times.MINUTE, own) for number, own in enumerate(values)]


@pytest.mark.parametrize(
    ("keys", "content", "value"),
    [
        ({}, struct.pack(">f", 7.8), 7.8),
        ({}, struct.pack(">f", float("nan")), None),
        ({"type": "int32", "word_order": "little", "scale": 0.01}, struct.pack(">Hh", 0xFF85, -1), -1.23),
        ({"type": "uint16", "unit": "cm", "offset": -100}, struct.pack(">H", 40_000), 399),
    ],
)
def test_registers_become_values_in_the_fixed_unit(keys, content, value):
    assert SensorRegister(name="level", address=0, **keys).value(content) == value


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        (SONDE.format(1).replace("degF", "furlong"), "modbus.sensors.0: 'furlong' is not a unit"),
        (SONDE.format(1).replace('"pH"', '"water temp"'), "two sensors would both be temperature"),
        ('[modbus]\naddress = "127.0.0.1:1"', "or ..modbus.sensors"),
        (FOLDER + '\n[sensor_files]\npath = "probe"', "sensor_files.pattern"),
    ],
)
def test_a_mistake_in_the_sensors_is_named(tmp_path, source, cause):
    with pytest.raises(InputError, match=cause):
        load_gateway_config(write_gateway_config(tmp_path, "mqtt://127.0.0.1:1", source))


def test_a_sonde_without_a_probe_and_its_death_show_at_the_centre(tmp_path, mosquitto, cli):
    sonde, port, config = Probe(), free_port(), write_config(tmp_path / "service", mosquitto)
    sonde.put(10, struct.pack(">fH", 50.0, 78))
    gateway = configure(tmp_path, mosquitto.url, SONDE.format(port))
    with running(config) as service, listen(service.config.console) as listener:
        with running_gateway(gateway):
            with serving(on_tcp(sonde, port)):
                wait_for(lambda: stored_rows(service) > 1 and overview(service).gateway)
                station = overview(service)
            values = {name: sensor.value for name, sensor in station.sensors.items()}
            assert (values["temperature"], values["ph"]) == (10.0, 7.8)
            assert "does not give the registers of turbidity" in station.gateway.sensor_problem
            assert abs(station.gateway.clock_offset) < 30 and station.gateway.free_mb > 0
            wait_for(lambda: "cannot connect" in overview(service).gateway.sensor_problem)
            assert "sensors: device 4: cannot connect" in cli("gateway", "status", "-c", gateway).out
        wait_for(lambda: overview(service).gateway.link_down)
        assert "the link or the gateway is down" in cli("status", "--no-check", "-c", config).out
        shown = json.loads(cli("status", "--no-check", "--json", "-c", config).out)["stations"][0]["gateway"]
        assert shown["link_down"] and shown["version"] and shown["received"].endswith("Z")
        console = ConsoleServer(listener, service)
        console.start()
        try:
            with urllib.request.urlopen(console.url + "metrics") as reply:
                assert 'streamproc_gateway_link_up{station="up"} 0.0' in reply.read().decode()
        finally:
            console.stop()
        with Store(service.config.state_dir) as store:
            lines = Snapshots(service.config, service.health, lambda _: 0).lines(store, times.now())
        assert any(line.startswith("gateway,station=up link_down=1i") for line in lines)


def test_logger_rows_go_beside_frames_and_survive_a_refusal_and_a_lost_store(
    tmp_path, mosquitto, spectra, cli
):
    gateway, sensors = configure(tmp_path, mosquitto.url, f"{FOLDER}\n{LOGGER}"), tmp_path / "spool/sensors"
    append(
        tmp_path / "probe/a.fp", fp_header(spectra.grid) + fp_rows(spectra.times[:5], spectra.absorbance[:5])
    )
    append(tmp_path / "probe/a.dat", toa5_header("WaterTemp", "Stage") + toa5_rows(range(50), 12.5, 150))
    with running(write_config(tmp_path / "first", mosquitto)) as service, running_gateway(gateway) as status:
        wait_for(lambda: status().stored == 5 and spool_status(sensors).stored == 50)
        # The first row has a second temperature for its time, and a sensor that is new.
        rows = toa5_rows([3], 99, 12.0) + toa5_rows([50], 12.5, 12.0)
        append(tmp_path / "probe/b.dat", toa5_header("WaterTemp", "BattV") + rows)
        wait_for(lambda: spool_status(sensors).stored == 51)
        assert stored_rows(service) == 52 and not spool_status(sensors).waiting
    shown = cli("gateway", "status", "-c", gateway)
    assert shown.code == 1 and "different temperature" in shown.out and "not read" not in shown.out
    assert (
        "1 rows of sensor values" in cli("gateway", "refused", "-c", gateway, "--out", tmp_path / "mend").out
    )
    assert (tmp_path / "mend/refused-sensors-1.csv").read_text().endswith("Z,99.0,12.0\n")
    with running(write_config(tmp_path / "second", mosquitto)) as service, running_gateway(gateway):
        append(tmp_path / "probe/b.dat", toa5_rows([51], 12.5, 12.0))
        wait_for(lambda: stored_rows(service) == 52)


@pytest.mark.parametrize("protocol", ["5", "3.1.1"])
def test_frames_flow_under_an_acl_that_denies_sensors_and_heartbeats(tmp_path, spectra, protocol):
    (tmp_path / "acl").write_text(
        "topic readwrite streamproc/up/spectrum\ntopic readwrite streamproc/up/stored\n"
    )
    with (
        Mosquitto(tmp_path / "broker", f"acl_file {tmp_path / 'acl'}") as broker,
        closing(Connection(Broker(broker.url), ["streamproc/up/spectrum"])) as service,
    ):
        wait_for(lambda: service.poll(0.05) or service.ready)
        gateway = configure(tmp_path, broker.url, f'protocol = "{protocol}"\n{FOLDER}\n{LOGGER}')
        append(tmp_path / "probe/a.dat", toa5_header("Stage") + toa5_rows(range(5), 150))
        append(
            tmp_path / "probe/a.fp",
            fp_header(spectra.grid) + fp_rows(spectra.times[:200], spectra.absorbance[:200]),
        )

        def confirm_all():
            service.acknowledge(messages := service.poll(0.02))
            for message in messages:
                receipt = wire.decode("spectrum", message.payload, times.now())[-1].envelope.receipt
                service.publish("streamproc/up/stored", msgspec.json.encode(wire.Receipt(receipt, "stored")))
            return status().stored == 200 and spool_status(tmp_path / "spool/sensors").waiting == 5

        with running_gateway(gateway) as status:
            wait_for(confirm_all)
            assert not status().send_problem


def test_the_silence_alarm_tells_a_dead_probe_from_a_dead_link():
    store, later = MemoryStore(), START + 3 * times.HOUR
    store.add_station("up")
    store.count_frames(1, 1, START, START)
    monitor = AlarmMonitor(store, Config(), START)

    def alarm_after(now, **fields):
        if fields:
            keep_heartbeat(store, 1, wire.Heartbeat(times.to_datetime(now), 300, **fields), now)
        check_alarms(monitor, now)
        (alarm,) = alarms_on_at(store, 1)
        return alarm

    first = alarm_after(later, probe_problem="no answer")
    assert "the link works, but the probe cannot be read: no answer" in first.text
    assert alarm_after(later + times.MINUTE, probe_problem="no answer, again") == first
    assert "the link or the gateway is down" in alarm_after(later + times.HOUR).text
    assert "the probe gives nothing new" in alarm_after(later + 2 * times.HOUR, version="1").text
    store.add_station("new")  # as by its first heartbeat; it gets its full time
    check_alarms(monitor, later + 2 * times.HOUR)
    assert not alarms_on_at(store, 2)


def test_heartbeats_that_waited_at_the_broker_are_not_taken_for_a_slow_clock():
    store, offsets = MemoryStore(), []
    for sent, came in [(60, 0), (360, 900), (660, 900), (960, 901), (1260, 1201), (1500, 1500), (1800, 1800)]:
        now = START + came * times.SECOND
        keep_heartbeat(store, 1, wire.Heartbeat(times.to_datetime(START + sent * times.SECOND), 300), now)
        offsets.append(read_gateways(store, [1], now)[1].clock_offset)
    assert offsets == [60, 60, 60, 60, 59, 59, 0]


@pytest.mark.parametrize(
    "payload", [b"", b"[]", b'{"time": "2026-05-01T12:00:00Z", "interval": 0}', b"[" * 20_000]
)
def test_a_bad_heartbeat_is_refused_with_a_reason(payload):
    with pytest.raises(InputError, match="heartbeat"):
        wire.decode_heartbeat(payload)
