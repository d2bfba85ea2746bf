"""The state of a service, running or stopped, and the round trips that try its servers."""

import secrets
import time
from dataclasses import dataclass, field

from streamproc.domain.alarms import Alarm
from streamproc.formats.wire import CHECK_TOPIC
from streamproc.runtime.mqtt.broker import Broker
from streamproc.service.admin.control import HealthRequest, ServiceHealth, ask
from streamproc.service.config import Config
from streamproc.service.health.overview import StationOverview, fleet_overview, service_alarms
from streamproc.service.sinks.registry import configured_sinks
from streamproc.store import moves
from streamproc.store.database import FILE_NAME, Store

_TIMEOUT_S = 5.0
_NO_ANSWER = "it takes the connection but does not answer: is that the broker's port?"


@dataclass
class Status:
    health: ServiceHealth | None  # None while the service is stopped
    round_trips: dict[str, str]  # for each server tried, what is wrong, or ""
    counts: dict[str, int] = field(default_factory=dict)
    alarms: list[Alarm] = field(default_factory=list)  # the service's own
    stations: list[StationOverview] = field(default_factory=list)
    moved: bool = False  # the one station that was asked for


def read_status(config: Config, station: str | None, check: bool) -> Status:
    # A running service makes the round trips, since its environment may hold secrets that ours does not.
    answer = ask(config.state_dir, HealthRequest(check))
    if isinstance(answer, ServiceHealth):
        status = Status(answer, answer.round_trips)
    else:
        status = Status(None, round_trips(config.mqtt.broker, config) if check else {})
    if station or (config.state_dir / FILE_NAME).exists():
        with Store(config.state_dir) as store:
            status.counts = dict.fromkeys(("frames", "repeats", "quarantined"), 0) | store.counters()
            status.counts |= {
                f"{sink.name}_backlog": sink.backlog(store) for sink in configured_sinks(config)
            }
            status.alarms = service_alarms(store)
            status.stations = fleet_overview(store, config, station)
            status.moved = station in moves.stations_at(store, "gone")
    return status


def round_trips(broker: Broker | None, config: Config) -> dict[str, str]:
    """For the broker, and each sink that can be tried, what is wrong with it, or "" if nothing is."""
    problems = {"broker": check_broker(broker)} if broker else {}
    for sink in configured_sinks(config):
        if (problem := sink.round_trip(_TIMEOUT_S)) is not None:
            problems[sink.name] = problem
    return problems


def check_broker(broker: Broker) -> str:
    """Publish a message and wait for it to come back, since Mosquitto does not report a refusal by its ACL."""
    from streamproc.runtime.mqtt.connection import UNTRIED, Connection

    connection, token = Connection(broker, [CHECK_TOPIC], quiet=True), secrets.token_hex(8).encode()
    deadline = time.monotonic() + _TIMEOUT_S
    try:
        while not connection.ready:
            if connection.connection_count > 1 or time.monotonic() > deadline:
                return _NO_ANSWER if connection.problem == UNTRIED else connection.problem
            connection.poll(0.05)
        connection.publish(CHECK_TOPIC, token)
        while time.monotonic() < deadline:
            if any(message.payload == token for message in connection.poll(0.05)):
                return ""
        return f"a message on {CHECK_TOPIC} did not come back: this user must read and write streamproc/#"
    finally:
        connection.close()
