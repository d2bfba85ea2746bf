"""Where each station stands now, read from the store."""

from dataclasses import dataclass

from streamproc.domain.flags import Flag, explain
from streamproc.domain.records import Alarm
from streamproc.service.config import Config
from streamproc.service.store.database import SERVICE, StationRow, Store
from streamproc.service.store.ledger import StoreLedger
from streamproc.service.store.points import latest_readings
from streamproc.station.summary import AnalyteSummary, summarise


@dataclass(frozen=True, slots=True)
class LatestReading:
    time: int
    value: float  # NaN where the frame could not be scored
    lower: float
    upper: float
    flag: Flag
    reason: str


@dataclass(frozen=True, slots=True)
class StationOverview:
    name: str
    frames: int
    newest: int | None  # the time of its newest frame
    heard: int | None  # when a frame last arrived
    analytes: tuple[AnalyteSummary, ...]
    readings: dict[str, LatestReading]
    alarms: list[Alarm]  # the active ones


def _station_overview(store: Store, config: Config, row: StationRow) -> StationOverview:
    ledger = StoreLedger(store, row.name)
    readings = {}
    if (latest := latest_readings(store, row.id)) is not None and latest.times is not None:
        for at, analyte in enumerate(latest.analytes):
            value, lower, upper = (
                float(column[at, 0]) for column in (latest.value, latest.lower, latest.upper)
            )
            verdict = explain(int(latest.reasons[at, 0]))
            readings[analyte] = LatestReading(int(latest.times[0]), value, lower, upper, *verdict)
    analytes = summarise(ledger, config.station(row.name).settings).analytes
    return StationOverview(row.name, row.frames, row.newest, row.heard, analytes, readings, _active(ledger))


def fleet_overview(store: Store, config: Config, only: str | None = None) -> list[StationOverview]:
    with store.transaction():
        return [_station_overview(store, config, row) for row in store.chosen_stations(only)]


def service_alarms(store: Store) -> list[Alarm]:
    return _active(StoreLedger(store, SERVICE))


def _active(ledger: StoreLedger) -> list[Alarm]:
    return [alarm for alarm in ledger.records(Alarm) if alarm.active]
