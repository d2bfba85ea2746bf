"""An uploaded lab sheet: first what it would change, then the import. The browser sends the file both times."""

import threading
from collections import Counter

from starlette.datastructures import FormData, UploadFile
from starlette.responses import PlainTextResponse, Response

from streamproc.console.actions import field
from streamproc.console.rendering import render
from streamproc.console.station_page import find_station
from streamproc.console.wording import FIELDS
from streamproc.domain.errors import InputError
from streamproc.domain.records import LabState
from streamproc.formats.notes import Notes, quote
from streamproc.formats.reading_options import ReadOptions
from streamproc.service.lab_entry import Line, Results, compare_sheet, enter_results, to_enter
from streamproc.service.service import Service
from streamproc.service.store.database import Store

LARGEST_SHEET = 2 << 20
_MOST_RESULTS = 2_000  # frames wait while these are paired, about a millisecond for each
_PREVIEWED = 200
_reading = threading.Lock()  # one sheet in memory at a time


def take_sheet(service: Service, station: str, form: FormData) -> Response:
    """`station` takes the results that name none; it is "" on the fleet's page."""
    with Store(service.config.state_dir) as store:
        if station:
            find_station(store, station)
        by_site, notes = _read(form)
        results = _assign(by_site, [row.name for row in store.stations()], station, form, notes)
    lines = compare_sheet(service.config, results, notes)
    if field(form, "step") != "import":
        return _preview(lines, notes)
    entered = enter_results(service.config, to_enter(lines), service.submit)
    changes = ", ".join(f"{n:,} {change}" for change, n in Counter(one.change for one in entered).items())
    states = Counter(one.record.state for one in entered)
    pairing = ", ".join(f"{states[state]:,} {state}" for state in LabState if states[state])
    return PlainTextResponse(f"Imported the sheet: {changes} ({pairing}).")


def _read(form: FormData) -> tuple[Results, Notes]:
    from streamproc.formats.lab_files import read_lab_upload

    sheet = form.get("file")
    if not isinstance(sheet, UploadFile) or not sheet.filename:
        raise InputError("choose a file")
    given = {name: field(form, name) or None for name in FIELDS}
    columns = tuple(pair.strip() for pair in (given.pop("column") or "").split(";") if pair.strip())
    options = ReadOptions(column=columns, **given)  # type: ignore[arg-type]
    with _reading:
        by_site, notes = read_lab_upload(sheet.filename[-200:], sheet.file.read(), options)
    count = sum(map(len, by_site.values()))
    if count > _MOST_RESULTS:
        raise InputError(
            f"the sheet has {count:,} results, and the console takes up to {_MOST_RESULTS:,}: "
            "use `streamproc labs import`"
        )
    if any(result.time is None for results in by_site.values() for result in results):
        raise InputError("some results have no sampling time, so they cannot be matched with frames")
    return by_site, notes


def _assign(by_site: Results, stations: list[str], here: str, form: FormData, notes: Notes) -> Results:
    known = {name.casefold(): name for name in stations} | {name: name for name in stations}
    results: Results = {}
    for site, sheet in by_site.items():
        claimed = here and (not site or field(form, "site"))
        if station := here if claimed else known.get(site) or known.get(site.casefold()):
            results.setdefault(station, []).extend(sheet)
        elif site:
            notes.leave_out("result", "no station has that name", quote(site), len(sheet))
        else:
            notes.leave_out("result", "no station is named", "upload it on the station's page", len(sheet))
    if results:
        return results
    if "" in by_site:
        raise InputError("the sheet names no station: upload it on the page of the station it belongs to")
    names = ", ".join(map(quote, list(by_site)[:8]))
    where = "enter this station's as --site" if here else "upload it on a station's page, with --site"
    raise InputError(f"the sheet's stations ({names}) have other names here: {where}")


def _preview(lines: list[Line], notes: Notes) -> Response:
    # What replaces a stored value most needs a second look.
    lines.sort(key=lambda line: line.change)
    changes = Counter(line.change for line in lines)
    return render("sheet_preview.html", lines=lines[:_PREVIEWED], changes=changes, notes=notes)
