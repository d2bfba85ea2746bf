"""Where each station stands now, and whether the river, the probe or the model is the cause."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import IntEnum, StrEnum

from streamproc.domain.alarms import Alarm, AlarmKind
from streamproc.domain.flags import Flag, Reason, explain
from streamproc.service.config import Config
from streamproc.station.settings import Limit, StationSettings
from streamproc.station.summary import AnalyteSummary, summarise_saved
from streamproc.store.database import SERVICE, StationRow, Store
from streamproc.store.latest import Latest, Point, read_latest

_AT_ONCE = 500  # stations


class Cause(StrEnum):
    NONE = "none"
    RIVER = "river"
    PROBE = "probe"  # with its power and its link
    MODEL = "model"  # with the lab results that it lives on


class Urgency(IntEnum):
    CALM = 0
    NOTICE = 1  # worth knowing; nobody needs to go anywhere
    WARNING = 2
    ALARM = 3


@dataclass(frozen=True, slots=True)
class Finding:
    cause: Cause
    urgency: Urgency
    headline: str  # a few words
    detail: str = ""


@dataclass(frozen=True, slots=True)
class LatestReading:
    time: int
    value: float  # NaN where the frame could not be scored
    lower: float
    upper: float
    flag: Flag
    reason: str
    reasons: int
    limits_exceeded: int
    limit_class: str  # as in "above class III"; "" with no limits, or no value to trust


@dataclass(frozen=True, slots=True)
class StationOverview:
    name: str
    frames: int
    newest: int | None  # the time of its newest frame
    heard: int | None  # when a frame last arrived
    analytes: tuple[AnalyteSummary, ...]
    readings: dict[str, LatestReading]
    alarms: list[Alarm]  # the active ones
    verdict: Finding  # what to look at first
    also: tuple[Finding, ...]


ALL_WELL = Finding(Cause.NONE, Urgency.CALM, "All well")

# In order of precedence: a probe that is silent or faulty says nothing about the river.
_ALARMS = {
    AlarmKind.STATION_SILENT: (Cause.PROBE, Urgency.ALARM, "Silent"),
    AlarmKind.PROBE_FAULT: (Cause.PROBE, Urgency.ALARM, "Probe fault"),
    AlarmKind.LIMIT_EXCEEDED: (Cause.RIVER, Urgency.ALARM, "Limit exceeded"),
    AlarmKind.CLEANING_DUE: (Cause.PROBE, Urgency.WARNING, "Clean the probe"),
    AlarmKind.DRIFT: (Cause.MODEL, Urgency.WARNING, "Model drifting"),
    AlarmKind.UNUSUAL_SPECTRUM: (Cause.RIVER, Urgency.WARNING, "Unusual water"),
    AlarmKind.LAB_OVERDUE: (Cause.MODEL, Urgency.WARNING, "Lab result overdue"),
    AlarmKind.SAMPLE_WANTED: (Cause.MODEL, Urgency.NOTICE, "Grab sample wanted"),
}
# States of the latest reading that last, though no alarm goes with them.
_REASONS = {
    Reason.NO_SKILL: (Cause.MODEL, Urgency.WARNING, "Model not fit for use"),
    Reason.PROBE_CHANGED: (Cause.MODEL, Urgency.WARNING, "New probe, old model"),
    Reason.MAINTENANCE: (Cause.PROBE, Urgency.NOTICE, "Under maintenance"),
}


def judge(
    frames: int,
    analytes: Sequence[AnalyteSummary],
    readings: Mapping[str, LatestReading],
    alarms: Sequence[Alarm],
) -> list[Finding]:
    """Everything that wants attention, the most pressing first. Never empty."""
    reasons = 0
    for reading in readings.values():
        reasons |= reading.reasons
    if not (reasons or alarms):
        return list(_beginnings(frames, analytes)) or [ALL_WELL]
    found = [
        Finding(*meaning, _present_words(alarm, readings))
        for kind, meaning in _ALARMS.items()
        for alarm in alarms
        if alarm.kind is kind
    ]
    if reasons & Reason.FOULED and any(alarm.kind is AlarmKind.LIMIT_EXCEEDED for alarm in alarms):
        first = next(at for at, finding in enumerate(found) if finding.cause is Cause.RIVER)
        detail = "a film on the window adds to the readings, so the limit may not really be exceeded"
        found.insert(first, Finding(Cause.PROBE, Urgency.ALARM, "Fouled, and over a limit", detail))
    found += [
        Finding(*meaning, explain(int(reason))[1]) for reason, meaning in _REASONS.items() if reasons & reason
    ]
    found += _beginnings(frames, analytes)
    return sorted(found, key=lambda finding: -finding.urgency) or [ALL_WELL]


def _present_words(alarm: Alarm, readings: Mapping[str, LatestReading]) -> str:
    """A limit alarm's own text gives the value that raised it, which may be days old."""
    reading = readings.get(alarm.analyte)
    if alarm.kind is not AlarmKind.LIMIT_EXCEEDED or reading is None or not reading.limit_class:
        return alarm.text
    unsettled = "" if reading.limits_exceeded else " again, but the alarm has yet to clear"
    return f"{alarm.analyte} is {reading.limit_class}{unsettled}"


def _beginnings(frames: int, analytes: Sequence[AnalyteSummary]) -> Iterator[Finding]:
    if not frames:
        yield Finding(Cause.PROBE, Urgency.NOTICE, "Waiting for its first frame")
    elif not analytes:
        yield Finding(Cause.MODEL, Urgency.NOTICE, "No model yet", "frames are kept; it needs lab results")
    elif learning := [one for one in analytes if not one.model or one.provisional]:
        detail = "; ".join(
            f"{one.analyte} needs {one.needed} more lab result{'s' * (one.needed > 1)}"
            if one.needed
            else f"{one.analyte} has enough lab results"
            for one in learning
        )
        yield Finding(Cause.MODEL, Urgency.NOTICE, "Calibrating", detail)


def limit_class(limits: Sequence[Limit], analyte: str, value: float) -> tuple[int, str]:
    """How many of an analyte's limits a value is above, and that in words."""
    ladder = sorted((limit for limit in limits if limit.analyte == analyte), key=lambda limit: limit.above)
    if not ladder or not math.isfinite(value):
        return 0, ""
    exceeded = sum(value > limit.above for limit in ladder)
    named = ladder[max(exceeded - 1, 0)].name or "the limit"
    return exceeded, f"{'above' if exceeded else 'within'} {named}"


def overviews(store: Store, config: Config, rows: Sequence[StationRow]) -> Iterator[StationOverview]:
    usual = config.defaults.settings
    for start in range(0, len(rows), _AT_ONCE):
        page = rows[start : start + _AT_ONCE]
        latest = read_latest(store, [row.id for row in page])
        for row in page:
            settings = config.station(row.name).settings if row.name in config.stations else usual
            yield _overview(row, latest[row.id], settings)


def _overview(row: StationRow, latest: Latest, settings: StationSettings) -> StationOverview:
    readings = {
        analyte: _reading(analyte, point, settings.limits) for analyte, point in latest.points.items()
    }
    analytes = summarise_saved(latest.state, settings).analytes
    verdict, *also = judge(row.frames, analytes, readings, latest.alarms)
    return StationOverview(
        row.name, row.frames, row.newest, row.heard, analytes, readings, latest.alarms, verdict, tuple(also)
    )


def _reading(analyte: str, point: Point, limits: Sequence[Limit]) -> LatestReading:
    flag, words = explain(point.reasons)
    exceeded, named = limit_class(limits, analyte, math.nan if flag is Flag.FAIL else point.value)
    return LatestReading(
        point.time, point.value, point.lower, point.upper, flag, words, point.reasons, exceeded, named
    )


def station_overview(store: Store, config: Config, row: StationRow) -> StationOverview:
    return next(overviews(store, config, [row]))


def fleet_overview(store: Store, config: Config, only: str | None = None) -> list[StationOverview]:
    with store.transaction():
        return list(overviews(store, config, store.chosen_stations(only)))


def service_alarms(store: Store) -> list[Alarm]:
    service = store.station(SERVICE).id
    return read_latest(store, [service])[service].alarms
