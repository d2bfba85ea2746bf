"""`/healthz` and `/metrics`, for programs that watch the service."""

from collections import Counter
from collections.abc import Iterator
from types import SimpleNamespace
from typing import TYPE_CHECKING

from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response

from streamproc.domain.alarms import AlarmKind
from streamproc.domain.times import SECOND
from streamproc.service.admin.control import Vitals
from streamproc.service.health.overview import StationOverview, service_alarms
from streamproc.service.service import Service
from streamproc.service.sinks.influxdb.cursors import backlog
from streamproc.store.database import Store

if TYPE_CHECKING:
    from prometheus_client import Metric

_COUNTERS = {
    "frames": "Frames stored.",
    "repeats": "Frames that came again and were dropped.",
    "quarantined": "Messages and lines put in quarantine.",
    "quarantine_evicted": "Entries that left the quarantine for lack of room.",
    "sessions_lost": "Times that the broker had lost the service's session.",
}


def failures(vitals: Vitals) -> list[str]:
    """What is wrong with the service itself. A server that is down is waited for, and is no failure."""
    found = [f"a worker has died or stalled: {worker}" for worker in vitals.dead_workers]
    return found + [f"the store cannot be written: {vitals.store_problem}"] * bool(vitals.store_problem)


async def health(request: Request) -> Response:
    found = failures(request.app.state.service.vitals())
    return PlainTextResponse("\n".join(found or ["ok"]) + "\n", 503 if found else 200)


def metrics(request: Request) -> Response:
    from prometheus_client import PROCESS_COLLECTOR, generate_latest

    state = request.app.state
    with Store(state.service.config.state_dir) as store:
        stations = state.fleet.stations(store)
        found = [*_of_service(state.service, store, stations), *_of_stations(stations)]
    found += PROCESS_COLLECTOR.collect()
    text = generate_latest(SimpleNamespace(collect=lambda: found))
    return Response(text, media_type="text/plain; version=0.0.4")


def _of_service(service: Service, store: Store, stations: list[StationOverview]) -> Iterator["Metric"]:
    from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily

    vitals, counts, influxdb = service.vitals(), store.counters(), service.config.influxdb
    for name, meaning in _COUNTERS.items():
        yield CounterMetricFamily(f"streamproc_{name}", meaning, counts.get(name, 0))
    gauges = [
        ("healthy", "1 while /healthz passes.", not failures(vitals)),
        ("broker_connected", "1 while subscribed to the broker.", not vitals.broker_problem),
        ("fits_pending", "Fits that are waiting or running.", vitals.fits_pending),
        ("stations", "Stations in the store.", len(stations)),
    ]
    if influxdb:
        gauges += [
            ("influxdb_up", "0 while writes to InfluxDB fail.", not vitals.influxdb_problem),
            ("influxdb_backlog_frames", "Frames whose readings are still to send.", backlog(store, influxdb)),
        ]
    for name, meaning, value in gauges:
        yield GaugeMetricFamily(f"streamproc_{name}", meaning, value)
    active = Counter(alarm.kind for station in stations for alarm in station.alarms)
    active.update(alarm.kind for alarm in service_alarms(store))
    alarms = GaugeMetricFamily("streamproc_alarms", "Alarms that are on.", labels=["kind"])
    for kind in AlarmKind:
        alarms.add_metric([kind.value], active[kind])
    yield alarms


def _of_stations(stations: list[StationOverview]) -> list["Metric"]:
    from prometheus_client.core import GaugeMetricFamily

    heard = GaugeMetricFamily(
        "streamproc_station_heard_timestamp_seconds", "When a frame last arrived.", labels=["station"]
    )
    urgency = GaugeMetricFamily(
        "streamproc_station_urgency", "0 calm, 1 notice, 2 warning, 3 alarm.", labels=["station", "cause"]
    )
    for station in stations:
        urgency.add_metric([station.name, station.verdict.cause.value], station.verdict.urgency)
        if station.heard is not None:
            heard.add_metric([station.name], station.heard / SECOND)
    return [heard, urgency]
