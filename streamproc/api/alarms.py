"""Routes for alarms, their acknowledgements, and silences."""

from typing import Annotated

from fastapi import APIRouter, Query, Response
from pydantic import Field

from streamproc.api.context import (
    Analyte,
    Body,
    Calling,
    During,
    Note,
    Number,
    Running,
    Text,
    Time,
    json_response,
    snapshot,
    zone_of,
)
from streamproc.api.paging import Page, Paged
from streamproc.formats.typed import parse_typed_end
from streamproc.service.admin.alarms import alarms_by_number
from streamproc.service.admin.commands import AcknowledgeAlarms, AddSilence, EndSilence
from streamproc.service.admin.listings import AlarmRow, SilenceRow, alarm_row, silence_row
from streamproc.station.alarms.limit_table import series_name
from streamproc.store.alarms import read_silences

router = APIRouter(tags=["alarms"])


@router.get("/alarms", response_model=Page[AlarmRow])
def list_alarms(
    service: Running,
    period: During,
    pager: Paged,
    station: Annotated[Text | None, Query(description="Only this station, or `@service`.")] = None,
    active: Annotated[bool, Query(description="Only those that are on.")] = False,
) -> Response:
    """Past and present alarms, in the order in which they were recorded."""
    start, end = period.bounds(service, station or "")
    with snapshot(service) as store:
        return pager.page(
            alarms_by_number(
                store, station or None, active, start, end - 1, pager.after[0] if pager.after else None
            ),
            lambda alarm: (alarm.number, ""),
            lambda alarms: (alarm_row(service.config, alarm) for alarm in alarms),
        )


class Acknowledgement(Body):
    note: Note = ""
    undo: bool = Field(False, description="Take the acknowledgement back.")


@router.post("/alarms/{number}/acknowledge", response_model=AlarmRow)
def acknowledge_alarm(
    service: Running, caller: Calling, number: Number, body: Acknowledgement | None = None
) -> Response:
    """Say that an alarm was seen, which stops its reminders and its escalation."""
    body = body or Acknowledgement()
    caller.submit(AcknowledgeAlarms("", body.note, [number], undo=body.undo))
    with snapshot(service) as store:
        return json_response(alarm_row(service.config, next(alarms_by_number(store, first=number))))


@router.get("/silences", response_model=Page[SilenceRow])
def list_silences(service: Running, pager: Paged) -> Response:
    with snapshot(service) as store:
        found = enumerate(read_silences(store), 1)
    return pager.page(found, lambda one: (one[0], ""), lambda chosen: (silence_row(*one) for one in chosen))


class NewSilence(Body):
    until: Time = Field(description="A time, or a length such as `4h`.", examples=["4h"])
    station: Text | None = Field(description="A station, `@service`, or null for all.", min_length=1)
    kind: Text = ""
    analyte: Analyte = ""
    note: Note = ""
    tz: Text | None = None


def _silence(service: Running, number: int) -> Response:
    with snapshot(service) as store:
        return json_response(silence_row(number, read_silences(store)[number - 1]))


@router.post("/silences", response_model=SilenceRow)
def add_silence(service: Running, caller: Calling, body: NewSilence) -> Response:
    """Notify nobody of some alarms until a time. They are still recorded and shown."""
    station, analyte = body.station or "", body.analyte and series_name(body.analyte)
    until = parse_typed_end(body.until, zone_of(service, station, body.tz))
    return _silence(service, caller.submit(AddSilence("", body.note, until, station, body.kind, analyte)))


@router.post("/silences/{number}/end", response_model=SilenceRow)
def end_silence(service: Running, caller: Calling, number: Number) -> Response:
    caller.submit(EndSilence("", number))
    return _silence(service, number)
