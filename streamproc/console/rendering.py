"""Filling the console's templates."""

import jinja2
from starlette.responses import HTMLResponse

from streamproc.console import wording
from streamproc.domain.numbers import format_number, format_share
from streamproc.domain.times import format_minute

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
    "count": "{:,}".format,
    "analyte": wording.analyte_name,
    "decision": wording.decision_name,
    "sentence": wording.sentence,
    "form_terms": wording.in_form_terms,
    "minute": format_minute,
    "freshness": wording.freshness,
    "signed": wording.signed,
    "lab_value": wording.lab_value,
}
_templates.globals |= {"EVENTS": wording.EVENTS, "FIELDS": wording.FIELDS}
_templates.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}


def render(template: str, status: int = 200, **context: object) -> HTMLResponse:
    # An uploaded file's name need not be valid Unicode.
    return HTMLResponse(_templates.get_template(template).render(context).encode(errors="replace"), status)
