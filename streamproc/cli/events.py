"""`streamproc events`"""

from typing import Annotated

import typer

from streamproc.cli.listing import print_rows
from streamproc.cli.station_options import (
    CONFIG_FILE,
    AnyStation,
    AsJson,
    ConfigPath,
    End,
    Start,
    StationId,
    Zone,
    open_config,
    period,
)
from streamproc.domain.errors import InputError
from streamproc.domain.events import Event, EventKind
from streamproc.domain.times import format_time

command = typer.Typer(help="Record and list cleanings, maintenance and probe swaps.", no_args_is_help=True)


@command.command()
def add(
    kind: Annotated[EventKind, typer.Argument(help="What happened.")],
    station: StationId,
    time: Annotated[str, typer.Option(help="When: a time, or an age such as 2h.")] = "now",
    text: Annotated[str, typer.Option(help="A remark.")] = "",
    tz: Zone = None,
    config_path: ConfigPath = CONFIG_FILE,
) -> None:
    """Record an event."""
    from streamproc.formats.typed import parse_typed_time
    from streamproc.service.admin.commands import AddEvent
    from streamproc.service.admin.submit import submit

    if kind is EventKind.NOTE and not text.strip():
        raise InputError("a note needs --text")
    event = Event(parse_typed_time(time, tz), kind, text)
    submit(open_config(config_path), AddEvent(station, event))
    print_rows([_row(station, event)])


@command.command("list")
def list_(
    station: AnyStation = None,
    start: Start = None,
    end: End = None,
    tz: Zone = None,
    as_json: AsJson = False,
    config_path: ConfigPath = CONFIG_FILE,
) -> None:
    """List events."""
    from streamproc.store.history import fleet_records

    found = fleet_records(open_config(config_path).state_dir, station, Event, *period(start, end, tz))
    print_rows((_row(name, event) for name, event in found), as_json, "No events.")


def _row(station: str, event: Event) -> dict[str, object]:
    return {"station": station, "time": format_time(event.time), "kind": event.kind, "text": event.text}
