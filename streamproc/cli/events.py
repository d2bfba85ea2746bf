"""`streamproc events`"""

from typing import Annotated

import typer

from streamproc.cli import options
from streamproc.cli.terminal import print_rows
from streamproc.domain.errors import InputError
from streamproc.domain.events import Event, EventKind
from streamproc.domain.times import format_time

command = typer.Typer(help="Record and list cleanings, maintenance and probe swaps.", no_args_is_help=True)


@command.command()
def add(
    kind: Annotated[EventKind, typer.Argument(help="What happened.")],
    station: options.StationId,
    time: Annotated[str, typer.Option(help="When: a time, or an age such as 2h.")] = "now",
    text: Annotated[str, typer.Option(help="A remark.")] = "",
    tz: options.Zone = None,
    config_path: options.ConfigPath = options.CONFIG_FILE,
) -> None:
    """Record an event."""
    from streamproc.formats.typed import parse_typed_time
    from streamproc.service.admin.commands import AddEvent
    from streamproc.service.admin.submit import submit

    if kind is EventKind.NOTE and not text.strip():
        raise InputError("a note needs --text")
    event = Event(parse_typed_time(time, tz), kind, text)
    submit(options.open_config(config_path), AddEvent(station, event))
    print_rows([_row(station, event)])


def _row(station: str, event: Event) -> dict[str, object]:
    return {"station": station, "time": format_time(event.time), "kind": event.kind, "text": event.text}


command.command("list", help="List events.")(options.list_command(Event, _row, "No events."))
