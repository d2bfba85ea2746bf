"""A station's findings sorted under the river, the probe and the model, with words for those that have none."""

from dataclasses import dataclass

from streamproc.domain.flags import PROBE_FAULTS, Flag, explain
from streamproc.service.health.overview import Cause, Finding, StationOverview, Urgency


@dataclass(frozen=True, slots=True)
class Aspect:
    tone: str  # an urgency's name, or "unknown"
    headline: str
    detail: str
    others: tuple[Finding, ...] = ()


def aspects(station: StationOverview) -> dict[Cause, Aspect]:
    shown = {Cause.RIVER: _river(station), Cause.PROBE: _probe(station), Cause.MODEL: _model(station)}
    for cause in shown:
        if found := [one for one in (station.verdict, *station.also) if one.cause is cause]:
            first, *others = found
            shown[cause] = Aspect(first.urgency.name.lower(), first.headline, first.detail, tuple(others))
    return shown


def _river(station: StationOverview) -> Aspect:
    blind = station.verdict.cause is Cause.PROBE and station.verdict.urgency is Urgency.ALARM
    readings = [reading for reading in station.readings.values() if reading.flag is not Flag.FAIL]
    if blind or not readings:
        return Aspect("unknown", "Not known", "there is no reading to trust")
    if any(reading.limits_exceeded for reading in readings):
        return Aspect("unknown", "No alarm yet", "the last reading is above a limit")
    if any(reading.limit_class for reading in readings):
        return Aspect("calm", "Within its limits", "no alarm")
    return Aspect("calm", "Nothing unusual", "no limits are set")


def _probe(station: StationOverview) -> Aspect:
    if faults := max((reading.reasons & PROBE_FAULTS for reading in station.readings.values()), default=0):
        return Aspect("unknown", "No alarm yet", f"the last frame is flagged: {explain(faults)[1]}")
    return Aspect("calm", "Working", "no fault, and no call to clean it")


def _model(station: StationOverview) -> Aspect:
    if station.analytes:
        return Aspect("calm", "No drift", "nothing in the lab results speaks against it")
    return Aspect("unknown", "None yet", "it needs frames and lab results")
