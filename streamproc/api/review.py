"""Routes for reviewing the record: marks, approvals, and taking them back."""

import threading
from typing import Literal

from fastapi import APIRouter, HTTPException, Request, Response
from pydantic import Field
from starlette.concurrency import run_in_threadpool
from typing_extensions import TypedDict

from streamproc.api.context import (
    Analyte,
    Body,
    Calling,
    During,
    Number,
    Running,
    Station,
    Text,
    Time,
    json_response,
    snapshot,
)
from streamproc.api.paging import Page, Paged
from streamproc.domain.marks import MarkKind
from streamproc.domain.readings import Readings
from streamproc.service.admin.commands import AddMark, Reopen, StartRevision, UndoMark
from streamproc.service.admin.listings import MarkRow, mark_row
from streamproc.service.admin.record.revision import store_revision
from streamproc.service.config import Config
from streamproc.service.station_record import open_record, parse_period
from streamproc.store.marks import read_marks

router = APIRouter(prefix="/stations/{station}", tags=["review"])

_in_hindsight = threading.Lock()


class ReviewPeriod(Body):
    start: Time = Field(alias="from")
    end: Time = Field(alias="to", description="It is left out of the period.")
    tz: Text | None = None

    def bounds(self, service: Running, station: str) -> tuple[int, int]:
        with snapshot(service) as store:
            return parse_period(open_record(store, service.config, station), self.start, self.end, self.tz)


class Judgement(ReviewPeriod):
    reason: Text = Field("", description="Only an approval needs none.", examples=["probe out of the water"])
    analyte: Analyte = Field("", description="Only this analyte or sensor.")


class NewMark(Judgement):
    kind: Literal["invalidated", "doubted", "confirmed", "approved"]


class Reason(Body):
    reason: Text = ""


class Reopened(TypedDict):
    reopened: int


def _mark(service: Running, station: str, number: int) -> Response:
    with snapshot(service) as store:
        marks = read_marks(store, store.station(station).id)
    return json_response(next(mark_row(station, mark) for mark in marks if mark.number == number))


@router.get("/marks", response_model=Page[MarkRow])
def list_marks(service: Running, station: Station, period: During, pager: Paged) -> Response:
    """Marks and approvals, with who made them or took them back, when, and why."""
    with snapshot(service) as store:
        record = open_record(store, service.config, station)
        bounds = parse_period(record, period.start, period.end, period.tz)
    return pager.page(
        (mark for mark in record.marks if mark.overlaps(*bounds)),
        lambda mark: (mark.number, ""),
        lambda marks: (mark_row(station, mark) for mark in marks),
    )


@router.post("/marks", response_model=MarkRow)
def add_mark(service: Running, caller: Calling, station: Station, body: NewMark) -> Response:
    """Invalidate, doubt or confirm a period, or approve it, which locks it."""
    command = AddMark(
        station, MarkKind(body.kind), "", body.reason, *body.bounds(service, station), body.analyte
    )
    return _mark(service, station, caller.submit(command))


@router.post("/marks/{number}/undo", response_model=MarkRow)
def undo_mark(
    service: Running, caller: Calling, station: Station, number: Number, body: Reason | None = None
) -> Response:
    """Take a mark back, so that the record is as if it had never been made."""
    caller.submit(UndoMark(station, number, "", body.reason if body else ""))
    return _mark(service, station, number)


@router.post("/reopen", response_model=Reopened)
def reopen(service: Running, caller: Calling, station: Station, body: Judgement) -> Response:
    """Unlock the approvals of a period, so that it takes in all that has come since."""
    count = caller.submit(Reopen(station, *body.bounds(service, station), "", body.reason, body.analyte))
    return json_response(Reopened(reopened=count))


@router.post("/revisions/{number}/discard", response_model=MarkRow)
def discard_revision(
    service: Running, caller: Calling, station: Station, number: Number, body: Reason
) -> Response:
    """Keep a revision, from a rescore or from hindsight, out of the record."""
    command = AddMark(station, MarkKind.DISCARDED, "", body.reason, revision=number)
    return _mark(service, station, caller.submit(command))


class HindsightRequest(ReviewPeriod):
    analytes: list[Analyte] = Field([], max_length=50, description="Left out: all that have a model.")
    dry_run: bool = False


class AnalyteHindsight(TypedDict):
    analyte: str
    unit: str
    kept: bool
    verdict: str
    results: int
    published_error: float | None
    hindsight_error: float | None
    revised: int
    mean_before: float | None
    mean_after: float | None


class Hindsight(TypedDict):
    revision: int | None
    analytes: list[AnalyteHindsight]
    cleanings: list[str]


@router.post("/hindsight", response_model=Hindsight)
async def apply_hindsight(
    request: Request, service: Running, caller: Calling, station: Station, body: HindsightRequest
) -> Response:
    """Score a period again with the lab results from both sides of it, where that does better. It takes seconds."""
    caller.require(StartRevision)
    period = await run_in_threadpool(body.bounds, service, station)
    if not _in_hindsight.acquire(blocking=False):  # or a queue of them would hold up every large read
        raise HTTPException(429, "hindsight is running for another request: try again", {"retry-after": "10"})
    try:
        answer, batches = await request.app.state.worker.run(_work_out, station, period, body)
        if batches:
            stored = await run_in_threadpool(store_revision, service.config, station, batches, caller.submit)
            answer["revision"] = stored[0]
    finally:
        _in_hindsight.release()
    return json_response(answer)


def _work_out(
    config: Config, station: str, period: tuple[int, int], body: HindsightRequest
) -> tuple[dict[str, object], list[Readings]]:
    """Give the answer, and the readings to store. It runs in the worker's process."""
    from streamproc.service.admin.record.hindsight import work_out_hindsight  # slow to load

    done, batches = work_out_hindsight(config, station, *period, body.analytes)
    analytes = [one._asdict() for one in done.analytes]
    return {
        "revision": None,
        "analytes": analytes,
        "cleanings": done.cleanings,
    }, [] if body.dry_run else batches
