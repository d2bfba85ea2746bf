"""Checking the broker's and InfluxDB's settings by using them. Mosquitto hides a refusal by its ACL otherwise."""

import secrets
import time

from streamproc.formats.wire import CHECK_TOPIC
from streamproc.runtime.mqtt.broker import Broker
from streamproc.runtime.mqtt.connection import UNTRIED, Connection
from streamproc.service.config import InfluxSection
from streamproc.service.sinks.sink import Undeliverable

_PATIENCE_S = 5.0
_SILENT = "it takes the connection but does not answer: is that the broker's port?"


def check_broker(broker: Broker) -> str:
    """What is wrong, or "" if a message published on an inward topic came back."""
    connection, token = Connection(broker, [CHECK_TOPIC], quiet=True), secrets.token_hex(8).encode()
    deadline = time.monotonic() + _PATIENCE_S
    try:
        while not connection.ready:
            if connection.links > 1 or time.monotonic() > deadline:
                return _SILENT if connection.problem == UNTRIED else connection.problem
            connection.poll(0.05)
        connection.publish(CHECK_TOPIC, token)
        while time.monotonic() < deadline:
            if any(message.payload == token for message in connection.poll(0.05)):
                return ""
        return f"a message on {CHECK_TOPIC} did not come back: this user must read and write streamproc/#"
    finally:
        connection.close()


def check_influxdb(settings: InfluxSection) -> str:
    """What is wrong, or "" if a point could be written."""
    from streamproc.service.sinks.influxdb.writer import InfluxWriter

    try:
        InfluxWriter(settings, _PATIENCE_S).round_trip()
    except Undeliverable as trouble:
        return str(trouble)
    return ""


def round_trips(broker: Broker | None, influxdb: InfluxSection | None) -> dict[str, str]:
    return ({"broker": check_broker(broker)} if broker else {}) | (
        {"influxdb": check_influxdb(influxdb)} if influxdb else {}
    )
