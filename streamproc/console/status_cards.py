"""The three cards at the top of a station's page: the river, the probe and the model, each with its findings."""

from dataclasses import dataclass

from streamproc.domain.alarms import Cause, Urgency
from streamproc.domain.flags import PROBE_FAULTS, Flag, explain
from streamproc.service.health.overview import Finding, StationOverview


@dataclass(frozen=True, slots=True)
class StatusCard:
    tone: str  # an urgency's name, or "unknown"
    headline: str
    detail: str
    others: tuple[Finding, ...] = ()


def status_cards(station: StationOverview) -> dict[Cause, StatusCard]:
    shown = {Cause.RIVER: _river(station), Cause.PROBE: _probe(station), Cause.MODEL: _model(station)}
    for cause in shown:
        if found := [one for one in station.findings if one.cause is cause]:
            first, *others = found
            shown[cause] = StatusCard(first.urgency.name.lower(), first.headline, first.detail, tuple(others))
    return shown


def _river(station: StationOverview) -> StatusCard:
    blind = station.main_finding.cause is Cause.PROBE and station.main_finding.urgency is Urgency.ALARM
    readings = [reading for reading in station.readings.values() if reading.flag is not Flag.FAIL]
    if blind or not readings:
        return StatusCard("unknown", "Not known", "there is no reading to trust")
    if any(reading.limits_exceeded for reading in readings):
        return StatusCard("unknown", "No alarm yet", "the last reading is above a limit")
    if any(reading.limit_class for reading in readings):
        return StatusCard("calm", "Within its limits", "no alarm")
    return StatusCard("calm", "Nothing unusual", "no limits are set")


def _probe(station: StationOverview) -> StatusCard:
    if faults := max((reading.reasons & PROBE_FAULTS for reading in station.readings.values()), default=0):
        return StatusCard("unknown", "No alarm yet", f"the last frame is flagged: {explain(faults)[1]}")
    return StatusCard("calm", "Working", "no fault, and no call to clean it")


def _model(station: StationOverview) -> StatusCard:
    if station.analytes:
        return StatusCard("calm", "No drift", "nothing in the lab results speaks against it")
    return StatusCard("unknown", "None yet", "it needs frames and lab results")
