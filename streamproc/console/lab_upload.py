"""An uploaded lab sheet: first what it would change, then the import. The browser sends the file both times."""

from collections import Counter
from functools import partial

from starlette.datastructures import FormData, UploadFile
from starlette.responses import PlainTextResponse, Response

from streamproc.console.forms import field
from streamproc.console.rendering import render
from streamproc.console.wording import FIELDS, tally
from streamproc.console.zones import fleet_zone, station_zone
from streamproc.domain.display_names import display_name
from streamproc.domain.errors import InputError
from streamproc.domain.records import LabState
from streamproc.formats.notes import Question
from streamproc.formats.read_options import ReadOptions
from streamproc.service.admin.access import Caller
from streamproc.service.admin.commands import AddLabs
from streamproc.service.admin.labs.entry import station_names
from streamproc.service.admin.labs.upload import Upload, compare_upload, import_upload
from streamproc.service.config import Config
from streamproc.service.service import Service

_PREVIEWED = 200
MOST_CHOICES = 60  # of columns, and of stations
_LEAVE_OUT = "-"  # which is no station's id
_MEANINGS = {
    "ignore": "Leave out",
    "time": "Sampling time",
    "date": "Sampling date",
    "end": "End of a composite",
    "site": "Station",
    "sample": "Sample id",
    "analyte": "Analytes' names",
    "value": "Values",
    "unit": "Units",
}
_ANALYTES = (
    "cod",
    "cod_mn",
    "doc",
    "toc",
    "bod",
    "tss",
    "no3_n",
    "no3",
    "no2_n",
    "nh4_n",
    "po4_p",
    "tn",
    "tp",
)


def take_sheet(service: Service, caller: Caller, station: str, form: FormData) -> Response:
    """`station` takes the results that name none; it is "" on the fleet's page."""
    caller.require(AddLabs)
    importing, previewed = field(form, "step") == "import", field(form, "previewed")
    chosen = {name: field(form, name) for name in form if ":" in name and field(form, name)}
    try:
        upload = _compare(service.config, station, form, chosen)
    except Question as question:
        if importing:
            raise
        return render("sheet_question.html", question=question, chosen=chosen)
    if not importing or previewed not in ("", upload.digest):
        return _preview(service.config, upload, chosen, outdated=importing)
    number, entered = import_upload(service.config, upload, previewed, caller.submit)
    changes = tally(Counter(one.change for one in entered))
    states = Counter(one.record.state for one in entered)
    pairing = ", ".join(f"{states[state]:,} {state}" for state in LabState if states[state])
    return PlainTextResponse(
        f"Imported the sheet: {changes} ({pairing})." + f" It is import {number}." * bool(number)
    )


def _compare(config: Config, station: str, form: FormData, chosen: dict[str, str]) -> Upload:
    sheet = form.get("file")
    if not isinstance(sheet, UploadFile) or not sheet.filename:
        raise InputError("choose a file")
    given = {name: field(form, name) or None for name in FIELDS}
    lists = {
        name: tuple(pair.strip() for pair in (given.pop(name) or "").split(";") if pair.strip())
        for name in ("column", "detection_limit")
    }
    lists["column"] += tuple(f"{meaning}={header}" for header, meaning in _of_kind(chosen, "column").items())
    options = ReadOptions(**lists, **given)  # type: ignore[arg-type]
    sites = {site: "" if one == _LEAVE_OUT else one for site, one in _of_kind(chosen, "site").items()}
    return compare_upload(config, sheet.filename, sheet.file, options, station, sites)


def _of_kind(chosen: dict[str, str], kind: str) -> dict[str, str]:
    """The preview's lists are named `column:HEADER` and `site:NAME`."""
    return {name.partition(":")[2]: value for name, value in chosen.items() if name.startswith(f"{kind}:")}


def _preview(config: Config, upload: Upload, chosen: dict[str, str], outdated: bool) -> Response:
    # What replaces or repeats a stored value most needs a second look.
    lines = sorted(upload.rows, key=lambda line: (not line.repeats, line.change))
    ids = sorted({station for stations in station_names(config).values() for station in stations})
    sites = sorted(
        upload.station_of.items(), key=lambda pair: bool(pair[1]) and f"site:{pair[0]}" not in chosen
    )
    return render(
        "sheet_preview.html",
        zone=fleet_zone(config),
        upload=upload,
        outdated=outdated,
        lines=lines[:_PREVIEWED],
        changes=Counter(line.change for line in lines),
        notes=upload.notes,
        chosen=chosen,
        sites=dict(sites[:MOST_CHOICES]),
        columns=upload.headers[:MOST_CHOICES],
        stations=[(_LEAVE_OUT, "Leave out"), *((one, config.label(one)) for one in ids)],
        meanings=[*_MEANINGS.items(), *((name, display_name(name)) for name in _ANALYTES)],
        zone_of=partial(station_zone, config),
        label=config.label,
    )
