"""How the pages write analytes, events, decisions and times."""

import re
from collections.abc import Mapping

from streamproc.domain import times
from streamproc.domain.display_names import ANALYTE_NAMES
from streamproc.domain.events import Event, EventKind
from streamproc.domain.flags import Flag
from streamproc.domain.labs import LabResult
from streamproc.domain.numbers import format_number
from streamproc.domain.records import DecisionKind
from streamproc.service.config import Config
from streamproc.service.health.overview import StationOverview

# "do" is also a verb, so it is a sensor only where the alarms' texts put a name.
_SENSOR_IN_TEXT = re.compile(r"(?<![\w'-])(ph(?![\w'-])|do(?=:| (?:was|is|gives|since)\b))")
_ANALYTE_IN_TEXT = re.compile(rf"(?<![\w'-])({'|'.join(ANALYTE_NAMES)})(?![\w'-])")

EVENTS = {
    EventKind.CLEANING: "Cleaning",
    EventKind.MAINTENANCE_START: "Maintenance began",
    EventKind.MAINTENANCE_END: "Maintenance ended",
    EventKind.PROBE_SWAP: "Probe swapped",
    EventKind.NOTE: "Note",
}
FLAGS = {flag: flag.name.lower().replace("_", " ") for flag in Flag} | {Flag.FAIL: "failed"}
_PLANNED = {
    EventKind.MAINTENANCE_START: "Maintenance will begin",
    EventKind.MAINTENANCE_END: "Maintenance will end",
}
_DECISIONS = {
    DecisionKind.DRIFT: "Drift found",
    DecisionKind.FOULING: "Fouling suspected",
    DecisionKind.RETUNE_REQUESTED: "Re-tune started",
    DecisionKind.RETUNED: "Re-tuned",
    DecisionKind.CHALLENGER_REJECTED: "Re-tune was no better",
    DecisionKind.LAB_QUERIED: "Lab result queried",
}
# The readers' messages name the command line's options.
FIELDS = {
    "tz": "Time zone",
    "date_order": "Date order",
    "time_of_day": "Time of day",
    "decimal": "Decimal mark",
    "site": "Station's name in the sheet",
    "sheet": "Worksheet",
    "encoding": "Encoding",
    "column": "Columns",
    "detection_limit": "Detection limits",
    "kind": "Kind of table",
}
_OPTION = re.compile(rf"--({'|'.join(FIELDS).replace('_', '-')})\b")


def station_name(config: Config, station: str) -> str:
    """Give its name, or its id if it has none."""
    return config.stations.get(station, config.defaults).name or station


def event_name(event: Event) -> str:
    return (_PLANNED if event.time > times.now() else EVENTS).get(event.kind, EVENTS[event.kind])


def tally(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{count:,} {change}" for change, count in counts.items()) or "nothing changed"


def decision_name(kind: DecisionKind) -> str:
    return _DECISIONS.get(kind) or kind.replace("_", " ").capitalize()


def sentence(text: str) -> str:
    """The station's own words, with analytes and sensors as the pages spell them."""
    text = _ANALYTE_IN_TEXT.sub(lambda found: ANALYTE_NAMES[found[0]], text)
    text = _SENSOR_IN_TEXT.sub(lambda found: {"do": "dissolved oxygen", "ph": "pH"}[found[0]], text)
    return text[0].upper() + text[1:] if re.match(r"[a-z-]+([ :;,]|$)", text) else text


def in_form_terms(message: str) -> str:
    message = message.replace("`streamproc review reopen`", "“Reopen”")
    return _OPTION.sub(lambda option: f"“{FIELDS[option[1].replace('-', '_')]}”", message)


def _age(moment: int) -> str:
    past = times.now() - moment
    for name, unit, least in (("d", times.DAY, 2), ("h", times.HOUR, 2), ("min", times.MINUTE, 1)):
        if past >= least * unit:
            return f"{past // unit:,} {name} ago"
    return "just now"


def freshness(station: StationOverview) -> str:
    """A backlog, a replay or a wrong clock makes frames old on arrival."""
    if station.heard is None or station.newest is None:
        return "never heard"
    behind = station.heard - station.newest > 2 * times.HOUR
    return f"heard {_age(station.heard)}" + f", measured {_age(station.newest)}" * behind


def clock_offset(seconds: float) -> str:
    if abs(seconds) < 5:  # a heartbeat's own journey may take that long
        return "right"
    return (
        f"{times.format_duration(round(abs(seconds)) * times.SECOND)} {'ahead' if seconds > 0 else 'behind'}"
    )


def signed(value: float | None) -> str:
    return ("+" if value is not None and value > 0 else "") + format_number(value).replace("-", "−", 1)


def lab_value(result: LabResult) -> str:
    return f"{result.censored}{result.value:g}"
