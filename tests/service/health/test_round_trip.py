import socket

from streamproc.service.config import MqttSection
from streamproc.service.health.round_trip import check_broker


def test_a_port_that_is_not_the_brokers_is_named(monkeypatch):
    monkeypatch.setattr("streamproc.service.health.round_trip._PATIENCE_S", 0.1)
    with socket.create_server(("127.0.0.1", 0)) as mute:
        broker = MqttSection(url=f"mqtt://127.0.0.1:{mute.getsockname()[1]}").broker
        assert "does not answer" in check_broker(broker)
