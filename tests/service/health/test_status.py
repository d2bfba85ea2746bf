import json
import socket

from streamproc.service.config import MqttSection
from streamproc.service.health.status import check_broker
from tests.support.service import running, write_config


def test_a_port_that_is_not_the_brokers_is_named(monkeypatch):
    monkeypatch.setattr("streamproc.service.health.status._TIMEOUT_S", 0.1)
    with socket.create_server(("127.0.0.1", 0)) as mute:
        broker = MqttSection(url=f"mqtt://127.0.0.1:{mute.getsockname()[1]}").broker
        assert "does not answer" in check_broker(broker)


def test_the_json_keeps_its_public_keys(tmp_path, modelled, cli):
    config = write_config(tmp_path, extra=modelled)
    with running(config):
        status = json.loads(cli("status", "--config", config, "--json", "--no-check").out)
    assert list(status) == ["running", "vitals", "round_trips", "counts", "alarms", "stations", "moved"]
    problems = {f"{part}_problem" for part in ("broker", "influxdb", "mqtt", "webhook", "store")}
    assert set(status["vitals"]) >= {"started", "broker", "fits_pending", "dead_workers", *problems}
    (station,) = status["stations"]
    assert (station["verdict"]["headline"], station["also"]) == ("Waiting for its first frame", [])
