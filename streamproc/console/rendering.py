"""Filling the console's templates."""

from contextvars import ContextVar
from functools import partial
from typing import Any

import jinja2
from starlette.responses import HTMLResponse

from streamproc.console import wording
from streamproc.console.zones import Zone
from streamproc.domain.display_names import display_name
from streamproc.domain.numbers import format_number, format_share
from streamproc.service.admin import commands
from streamproc.service.admin.access import Caller
from streamproc.service.health.overview import service_alarms
from streamproc.service.service import Service
from streamproc.service.sinks.registry import SINK_TITLES
from streamproc.store.database import Store

_PATIENCE_S = 5.0  # the main loop turns every second

# The guard sets it for each request, so that every template and macro can ask what its reader may do.
current_caller: ContextVar[Caller | None] = ContextVar("current_caller", default=None)


def _may(command: str) -> bool:
    """Only for hiding controls: a command is authorised when it is submitted."""
    caller = current_caller.get()
    return caller is not None and caller.may(getattr(commands, command))


# Not a template variable, because an imported macro sees none of those.
_page_zone = ContextVar[Zone]("zone")
_templates = jinja2.Environment(
    loader=jinja2.PackageLoader(__package__),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_templates.filters |= {
    "number": format_number,
    "share": format_share,
    "named": lambda stations, label: map(label, stations),
    "count": "{:,}".format,
    "analyte": display_name,
    "decision": wording.decision_name,
    "event": wording.event_name,
    "tally": wording.tally,
    "sentence": lambda text, zone=None: wording.sentence((zone or _page_zone.get()).in_text(text)),
    "form_terms": wording.in_form_terms,
    "minute": lambda moment: _page_zone.get().minute(moment),
    "stamp": lambda moment, zone=None: (zone or _page_zone.get()).stamp(moment),
    "freshness": wording.freshness,
    "clock_offset": wording.clock_offset,
    "signed": wording.signed,
    "lab_value": wording.lab_value,
}
_templates.globals |= {"EVENTS": wording.EVENTS, "FLAGS": wording.FLAGS, "FIELDS": wording.FIELDS}
_templates.globals |= {"may": _may, "current_caller": current_caller.get}
_templates.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}


def render(template: str, status: int = 200, *, zone: Zone | None = None, **context: object) -> HTMLResponse:
    """Times are written in `zone`, or in UTC on a page that has no one zone."""
    _page_zone.set(zone or Zone())
    context["zone"] = zone
    # An uploaded file's name need not be valid Unicode.
    return HTMLResponse(_templates.get_template(template).render(context).encode(errors="replace"), status)


def base_context(service: Service, store: Store) -> dict[str, Any]:
    """What every page shows above its own content: the problems of the service itself."""
    health = service.health()
    problems = health.failures
    if health.broker_problem:
        problems.append(f"no frames can arrive, for want of the broker: {health.broker_problem}")
    for name, problem in health.other_sink_problems.items():
        problems.append(f"outgoing data are kept until {SINK_TITLES[name]} takes them: {problem}")
    problems += [alarm.text for alarm in service_alarms(store, health.unstored_alarms)]
    return {
        "label": partial(wording.station_name, service.config),
        "stalled": service.stalled_for() > _PATIENCE_S,
        "problems": list(dict.fromkeys(problems)),
        "has_password": service.config.console.password is not None,
    }
