"""Each station's present state, and whether the river, the probe or the model is the cause."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from streamproc.domain.alarms import Alarm, AlarmKind, Cause, Urgency
from streamproc.domain.flags import FAILED, Flag, Reason, explain
from streamproc.service.config import Config
from streamproc.service.health.alarms import STATION_ALARMS
from streamproc.station.settings import Limit, StationSettings
from streamproc.station.summary import AnalyteSummary, summarise_saved
from streamproc.store.database import SERVICE_ID, StationRow, Store
from streamproc.store.latest import Latest, Point, read_latest

_AT_ONCE = 500  # stations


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
    findings: list[Finding]  # the most pressing first; never empty

    @property
    def main_finding(self) -> Finding:
        return self.findings[0]


ALL_WELL = Finding(Cause.NONE, Urgency.CALM, "All well")

_PRECEDENCE = {definition.kind: place for place, definition in enumerate(STATION_ALARMS)}
# Reasons on the latest reading that deserve a finding, where no alarm covers them.
_REASONS = {
    Reason.NO_SKILL: (Cause.MODEL, Urgency.WARNING, "Model not fit for use"),
    Reason.PROBE_CHANGED: (Cause.MODEL, Urgency.WARNING, "New probe, old model"),
    Reason.MAINTENANCE: (Cause.PROBE, Urgency.NOTICE, "Under maintenance"),
    Reason.CLOCK_FAULT: (Cause.PROBE, Urgency.WARNING, "Clock fault"),
    Reason.OTHER_PROCESSING: (Cause.PROBE, Urgency.WARNING, "Other turbidity compensation"),
    Reason.GAIN_STEP: (Cause.PROBE, Urgency.WARNING, "Check the path length"),
    Reason.LAB_CONFLICT: (Cause.MODEL, Urgency.WARNING, "Lab conflict"),
    Reason.RESULTS_CHANGED: (Cause.MODEL, Urgency.WARNING, "Lab results changed"),
    Reason.IMPRECISE: (Cause.MODEL, Urgency.WARNING, "Readings too imprecise"),
    Reason.BELOW_ZERO: (Cause.MODEL, Urgency.WARNING, "Impossible reading"),
}
_COVERED_BY = {Reason.CLOCK_FAULT: AlarmKind.CLOCK_FAULT, Reason.LAB_CONFLICT: AlarmKind.LAB_CONFLICT}
_NO_DOUBT = int(Reason.BELOW_DETECTION | Reason.SPIKE)  # clean water needs no attention, and a spike passes


def list_findings(
    frames: int,
    analytes: Sequence[AnalyteSummary],
    readings: Mapping[str, LatestReading],
    alarms: Sequence[Alarm],
) -> list[Finding]:
    """List all that needs attention, the most pressing first, or ALL_WELL if nothing does."""
    reasons = 0
    for reading in readings.values():
        reasons |= reading.reasons
    if not (reasons or alarms):
        return list(_start_up_findings(frames, analytes)) or [ALL_WELL]
    in_order = sorted(alarms, key=lambda alarm: _PRECEDENCE.get(alarm.kind, len(_PRECEDENCE)))
    found = [_alarm_finding(alarm, readings) for alarm in in_order]
    if reasons & Reason.FOULED and any(alarm.kind == AlarmKind.LIMIT_EXCEEDED for alarm in alarms):
        first = next(at for at, finding in enumerate(found) if finding.cause is Cause.RIVER)
        detail = "a film on the window adds to the readings, so the limit may not really be exceeded"
        found.insert(first, Finding(Cause.PROBE, Urgency.ALARM, "Fouled, and over a limit", detail))
    kinds = {alarm.kind for alarm in alarms}
    found += [
        Finding(*meaning, explain(int(reason))[1])
        for reason, meaning in _REASONS.items()
        if reasons & reason and _COVERED_BY.get(reason) not in kinds
    ]
    found += _start_up_findings(frames, analytes)
    if not found and readings and all(reading.reasons & ~_NO_DOUBT for reading in readings.values()):
        cause = Cause.PROBE if reasons & (FAILED | Reason.FOULED | Reason.SPIKE) else Cause.MODEL
        found.append(Finding(cause, Urgency.NOTICE, "Readings in doubt", explain(reasons)[1]))
    return sorted(found, key=lambda finding: -finding.urgency) or [ALL_WELL]


def _alarm_finding(alarm: Alarm, readings: Mapping[str, LatestReading]) -> Finding:
    if alarm.kind not in _PRECEDENCE:  # raised by a check that has since been removed
        return Finding(Cause.PROBE, Urgency.WARNING, alarm.kind, alarm.text)
    known = STATION_ALARMS[_PRECEDENCE[alarm.kind]]
    return Finding(known.cause, known.urgency, known.headline or known.title, _alarm_detail(alarm, readings))


def _alarm_detail(alarm: Alarm, readings: Mapping[str, LatestReading]) -> str:
    """A limit alarm's own text gives the value that raised it, which may be days old."""
    reading = readings.get(alarm.analyte)
    if alarm.kind != AlarmKind.LIMIT_EXCEEDED or reading is None or not reading.limit_class:
        return alarm.text
    unsettled = "" if reading.limits_exceeded else " again, but the alarm has yet to clear"
    return f"{alarm.analyte} is {reading.limit_class}{unsettled}"


def _start_up_findings(frames: int, analytes: Sequence[AnalyteSummary]) -> Iterator[Finding]:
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
    """Count the analyte's limits that a value is above, and name its class."""
    ascending = sorted((limit for limit in limits if limit.analyte == analyte), key=lambda limit: limit.above)
    if not ascending or not math.isfinite(value):
        return 0, ""
    exceeded = sum(value > limit.above for limit in ascending)
    named = ascending[max(exceeded - 1, 0)].name or "the limit"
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
    findings = list_findings(row.frames, analytes, readings, latest.alarms)
    return StationOverview(
        row.name, row.frames, row.newest, row.heard, analytes, readings, latest.alarms, findings
    )


def _reading(analyte: str, point: Point, limits: Sequence[Limit]) -> LatestReading:
    flag, words = explain(point.reasons)
    exceeded, named = limit_class(limits, analyte, math.nan if flag is Flag.FAIL else point.value)
    if (
        not exceeded and flag is not Flag.GOOD
    ):  # a doubted value is no evidence that the water is within a class
        named = ""
    return LatestReading(
        point.time, point.value, point.lower, point.upper, flag, words, point.reasons, exceeded, named
    )


def fleet_overview(store: Store, config: Config, only: str | None = None) -> list[StationOverview]:
    with store.transaction():
        return list(overviews(store, config, store.chosen_stations(only)))


def service_alarms(store: Store) -> list[Alarm]:
    return read_latest(store, [SERVICE_ID])[SERVICE_ID].alarms
