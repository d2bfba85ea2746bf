"""What the station page's forms do. Each answers with a sentence that says what came of it."""

from typing import cast

from starlette.datastructures import FormData
from starlette.responses import PlainTextResponse, Response

from streamproc.console.forms import field, number_field
from streamproc.console.wording import lab_value, tally
from streamproc.console.zones import Zone, station_zone
from streamproc.domain.display_names import display_name
from streamproc.domain.errors import InputError
from streamproc.domain.labs import LabResult
from streamproc.service.admin.access import Caller
from streamproc.service.admin.commands import Action, AddLabs, ModelAction, UndoImport
from streamproc.service.admin.labs import entry as lab_entry
from streamproc.service.admin.model_history import find_version
from streamproc.service.service import Service
from streamproc.store.database import Store
from streamproc.store.history import StoredHistory
from streamproc.store.imports import all_changes, find_import

_MOST_NAMED = 3  # results in one sentence
_OUTCOMES = {
    "rollback": "{analyte} is back on version {version}. Unless it is pinned, the next lab result refits it.",
    "pin": "{analyte} is pinned to version {version}.",
    "unpin": "{analyte} learns from lab results again.",
    "retune": "A re-tune of {analyte} has started. It takes over only if it does better.",
}


def withdraw_result(service: Service, caller: Caller, station: str, form: FormData) -> Response:
    caller.require(AddLabs)
    ((_, record, _),) = lab_entry.withdraw_result(
        service.config, station, str(form.get("key")), caller.submit
    ).results
    return PlainTextResponse(f"Withdrew {name_result(record.result, station_zone(service.config, station))}.")


def confirm_results(service: Service, caller: Caller, station: str, form: FormData) -> Response:
    caller.require(AddLabs)
    analyte, key = field(form, "analyte"), str(form.get("key", ""))
    entry = lab_entry.confirm_results(service.config, station, analyte, key, caller.submit)
    results = [one.record.result for one in entry.results]
    zone = station_zone(service.config, station)
    return PlainTextResponse(f"Confirmed {_name_some([name_result(one, zone) for one in results])}.")


def undo_import(service: Service, caller: Caller, _: str, form: FormData) -> Response:
    number = number_field(form, "number")
    done = caller.submit(UndoImport(number))
    with Store(service.config.state_dir) as store:
        undone, undo = find_import(store, number), find_import(store, done)
        left = [
            f"{name_result(one.result, station_zone(service.config, name))} at {name}"
            for name, one in all_changes(store, undo)
            if one.left_alone
        ]
    text = f"Undid import {undone.number}: {tally(undo.totals)}."
    if left:
        text += f" Changed again since: {_name_some(left)}."
    if moved := [name for name in undone.counts if name not in undo.counts]:
        text += f" Moved to another service, so undo it there too: {_name_some(moved)}."
    return PlainTextResponse(text)


def _name_some(names: list[str]) -> str:
    more = len(names) - _MOST_NAMED
    return "; ".join(names[:_MOST_NAMED]) + f"; and {more:,} more" * (more > 0)


def name_result(result: LabResult, zone: Zone) -> str:
    return (
        f"{display_name(result.analyte)} {lab_value(result)} {result.unit} of {zone.stamp(result.time or 0)}"
    )


def act_on_model(service: Service, caller: Caller, station: str, form: FormData) -> Response:
    analyte, version = field(form, "analyte"), field(form, "version") or None
    if (action := field(form, "action")) not in _OUTCOMES:
        raise InputError(f"the action must be one of {', '.join(_OUTCOMES)}")
    caller.submit(ModelAction(station, analyte, cast(Action, action), version))
    with Store(service.config.state_dir) as store:
        in_force = find_version(StoredHistory(store, station), analyte, None)
    return PlainTextResponse(
        _OUTCOMES[action].format(analyte=display_name(analyte), version=in_force.version)
    )
