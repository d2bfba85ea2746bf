"""Reviewing a station's record: marks, approvals, revisions and the monthly report."""

from typing import Any

from starlette.datastructures import FormData
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response

from streamproc.api.reads import read_report
from streamproc.console.forms import field, number_field, typed_period
from streamproc.console.station_view import View
from streamproc.console.zones import station_zone
from streamproc.domain.display_names import display_name
from streamproc.domain.errors import InputError
from streamproc.domain.marks import VERDICTS, MarkKind
from streamproc.service.admin.access import Caller
from streamproc.service.admin.commands import AddMark, Reopen, UndoMark
from streamproc.service.service import Service
from streamproc.service.station_record import open_record, parse_month, parse_period
from streamproc.store.database import Store
from streamproc.store.history import StoredHistory
from streamproc.store.readings import last_revision
from streamproc.store.record_changes import revision_period

_LISTED = 100


def review_context(history: StoredHistory, view: View) -> dict[str, Any]:
    """Give the marks and the revisions that stand in the chart's period, the newest first."""
    store, standing = history.store, [one for one in history.marks() if not one.undone]
    discarded, last = {one.revision for one in standing}, last_revision(store, history.id)
    revisions = {
        number: period
        for number in range(last, max(last - _LISTED, 0), -1)
        if number not in discarded
        and (period := revision_period(store, history.id, number))
        and period[0] < view.end
        and view.start < period[1]
    }
    marks = [one for one in reversed(standing) if one.overlaps(view.start, view.end)]
    return {
        "marks": marks[:_LISTED],
        "other_marks": len(standing) - len(marks[:_LISTED]),
        "revisions": revisions,
    }


def add_mark(service: Service, caller: Caller, station: str, form: FormData) -> Response:
    if (kind := field(form, "kind")) not in VERDICTS:
        raise InputError(f"the verdict must be one of {', '.join(VERDICTS)}")
    (start, end), name = typed_period(service.config, station, form), field(form, "analyte")
    caller.submit(AddMark(station, MarkKind(kind), "", field(form, "reason"), start, end, name))
    zone, what = station_zone(service.config, station), display_name(name) or "everything"
    return PlainTextResponse(f"{kind.capitalize()} {what} from {zone.stamp(start)} to {zone.stamp(end)}.")


def undo_mark(_: Service, caller: Caller, station: str, form: FormData) -> Response:
    caller.submit(UndoMark(station, number_field(form, "number"), "", field(form, "reason")))
    return PlainTextResponse("The mark is undone.")


def approve_month(service: Service, caller: Caller, station: str, form: FormData) -> Response:
    first, following = parse_month(field(form, "month"))
    with Store(service.config.state_dir) as store, store.transaction():
        record = open_record(store, service.config, station)
        period = parse_period(record, first.isoformat(), following.isoformat(), None)
    caller.submit(AddMark(station, MarkKind.APPROVED, "", field(form, "reason"), *period))
    return PlainTextResponse(f"Approved {first:%Y-%m}. It is locked until it is reopened.")


def reopen(service: Service, caller: Caller, station: str, form: FormData) -> Response:
    caller.require(Reopen)
    number = number_field(form, "number")
    with Store(service.config.state_dir) as store, store.transaction():
        approvals = open_record(store, service.config, station).approvals
    if (mark := next((one for one in approvals if one.number == number), None)) is None:
        raise InputError("that approval no longer stands")
    caller.submit(Reopen(station, mark.start, mark.end, "", field(form, "reason"), mark.analyte))
    return PlainTextResponse("Reopened. The period takes in all that has come since its approval.")


def discard_revision(_: Service, caller: Caller, station: str, form: FormData) -> Response:
    number = number_field(form, "number")
    caller.submit(AddMark(station, MarkKind.DISCARDED, "", field(form, "reason"), revision=number))
    return PlainTextResponse(f"Discarded revision {number}.")


async def report(request: Request) -> Response:
    query = request.query_params
    if (form := query.get("format", "html")) not in ("html", "xlsx"):
        raise InputError("format must be html or xlsx")
    stations = (query["station"],) if query.get("station") else ()
    content, kind, name = await request.app.state.worker.run(
        read_report, query.get("month", ""), stations, form
    )
    return Response(
        content, media_type=kind, headers={"content-disposition": f'attachment; filename="{name}"'}
    )
