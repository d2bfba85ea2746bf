"""The state of a service, running or stopped."""

from dataclasses import dataclass, field

from streamproc.domain.alarms import Alarm
from streamproc.service.admin.control import Enquiry, Vitals, ask
from streamproc.service.config import Config
from streamproc.service.health.overview import StationOverview, fleet_overview, service_alarms
from streamproc.service.sinks.influxdb.cursors import backlog
from streamproc.store import moves
from streamproc.store.database import FILE_NAME, Store


@dataclass
class Status:
    vitals: Vitals | None  # None while the service is stopped
    round_trips: dict[str, str]  # for each server tried, what is wrong, or ""
    counts: dict[str, int] = field(default_factory=dict)
    alarms: list[Alarm] = field(default_factory=list)  # the service's own
    stations: list[StationOverview] = field(default_factory=list)
    moved: bool = False  # the one station that was asked for


def read_status(config: Config, station: str | None, check: bool) -> Status:
    # A running service makes the round trips, since its environment may hold secrets that ours does not.
    answer = ask(config.state_dir, Enquiry(check))
    if isinstance(answer, Vitals):
        status = Status(answer, answer.round_trips)
    elif check:
        from streamproc.service.health.round_trip import round_trips

        status = Status(None, round_trips(config.mqtt.broker, config.influxdb))
    else:
        status = Status(None, {})
    if station or (config.state_dir / FILE_NAME).exists():
        with Store(config.state_dir) as store:
            status.counts = dict.fromkeys(("frames", "repeats", "quarantined"), 0) | store.counters()
            if config.influxdb:
                status.counts["influxdb_backlog"] = backlog(store, config.influxdb)
            status.alarms = service_alarms(store)
            status.stations = fleet_overview(store, config, station)
            status.moved = station in moves.stations_at(store, "gone")
    return status
