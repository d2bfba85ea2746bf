"""What the station page's forms do. Each answers with a sentence that says what came of it."""

from dataclasses import replace
from typing import cast
from urllib.parse import quote

from starlette.datastructures import FormData
from starlette.responses import PlainTextResponse, Response

from streamproc.console.wording import EVENTS, analyte_name, lab_value, signed
from streamproc.domain.errors import InputError
from streamproc.domain.events import Event, EventKind
from streamproc.domain.numbers import format_number
from streamproc.domain.records import LabRecord
from streamproc.domain.times import format_minute
from streamproc.formats.typed import explain_name, parse_typed_result, parse_typed_time
from streamproc.service.admin.commands import Action, AddEvent, ModelAction
from streamproc.service.admin.lab_entry import enter_results, nitrogen_form_cautions
from streamproc.service.admin.model_history import find_version
from streamproc.service.service import Service
from streamproc.store.database import Store
from streamproc.store.history import StoredHistory

_LONGEST_FIELD = 1_000
_OUTCOMES = {
    "rollback": "{analyte} is back on version {version}. Unless it is pinned, the next lab result refits it.",
    "pin": "{analyte} is pinned to version {version}.",
    "unpin": "{analyte} learns from lab results again.",
    "retune": "A re-tune of {analyte} has started. It takes over only if it does better.",
}


def field(form: FormData, name: str) -> str:
    text = form.get(name, "")
    if not isinstance(text, str) or len(text) > _LONGEST_FIELD:
        raise InputError(f"{name} must be text of up to {_LONGEST_FIELD:,} characters")
    return text.strip()


def enter_result(service: Service, station: str, form: FormData) -> Response:
    time, analyte, value, unit, sample, zone = (
        field(form, name) for name in ("time", "analyte", "value", "unit", "sample", "tz")
    )
    result = parse_typed_result(time, analyte, value, unit, sample, zone or None)
    results = {station: [result]}
    ((_, record, change),) = enter_results(service.config, results, service.submit)
    verb = {"new": "Entered", "corrected": "Corrected to", "unchanged": "Already there:"}[change]
    text = f"{verb} {_name_result(record)}."
    if record.residual is not None:
        text += f" The reading was {format_number(record.reading)}: residual {signed(record.residual)}."
    if record.note:
        text += f" It is {record.state}: {record.note}."
    for note in explain_name(analyte, result.analyte) + nitrogen_form_cautions(service.config, results):
        text += f" Note: {note}."
    return PlainTextResponse(text, headers={"x-analyte": quote(result.analyte)})


def withdraw_result(service: Service, station: str, form: FormData) -> Response:
    with Store(service.config.state_dir) as store:
        record = StoredHistory(store, station).record(LabRecord, str(form.get("key")))
    if record is None:
        raise InputError(f"{station} has no such lab result")
    enter_results(service.config, {station: [replace(record.result, withdrawn=True)]}, service.submit)
    return PlainTextResponse(f"Withdrew {_name_result(record)}.")


def _name_result(record: LabRecord) -> str:
    result = record.result
    return f"{analyte_name(result.analyte)} {lab_value(result)} {result.unit} of {format_minute(record.time)} UTC"


def record_event(service: Service, station: str, form: FormData) -> Response:
    if (kind := field(form, "kind")) not in EVENTS:
        raise InputError(f"the kind of visit must be one of {', '.join(EVENTS)}")
    time = parse_typed_time(field(form, "time"), field(form, "tz") or None)
    event = Event(time, EventKind(kind), field(form, "text"))
    if event.kind is EventKind.NOTE and not event.text:
        raise InputError("a note needs some text")
    service.submit(AddEvent(station, event))
    return PlainTextResponse(f"Recorded at {format_minute(time)} UTC: {EVENTS[event.kind].lower()}.")


def act_on_model(service: Service, station: str, form: FormData) -> Response:
    analyte, version = field(form, "analyte"), field(form, "version") or None
    if (action := field(form, "action")) not in _OUTCOMES:
        raise InputError(f"the action must be one of {', '.join(_OUTCOMES)}")
    service.submit(ModelAction(station, analyte, cast(Action, action), version))
    with Store(service.config.state_dir) as store:
        in_force = find_version(StoredHistory(store, station), analyte, None)
    return PlainTextResponse(
        _OUTCOMES[action].format(analyte=analyte_name(analyte), version=in_force.version)
    )
