"""Options of the commands that work on a service's state folder."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from streamproc.domain.errors import InputError
from streamproc.domain.station_id import check_station_id
from streamproc.domain.times import EARLIEST, LATEST

if TYPE_CHECKING:
    from streamproc.service.config import Config

CONFIG_FILE = Path("streamproc.toml")


def _check_station(name: str | None) -> str | None:
    return None if name is None else check_station_id(name)


ConfigPath = Annotated[
    Path, typer.Option("--config", "-c", envvar="STREAMPROC_CONFIG", help="The configuration file.")
]
StationId = Annotated[str, typer.Option("--station", "-s", callback=_check_station, help="The station's id.")]
AnyStation = Annotated[
    str | None, typer.Option("--station", "-s", callback=_check_station, help="Only this station.")
]
Start = Annotated[
    str | None, typer.Option("--from", help="The period's start: a time, or an age such as 30d.")
]
End = Annotated[str | None, typer.Option("--to", help="The period's end, which is left out of it.")]
Zone = Annotated[
    str | None, typer.Option("--tz", help="The zone of times that name none, such as Europe/Paris.")
]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON, for programs.")]


def open_config(path: Path) -> "Config":
    from streamproc.service.config import load_config

    if not path.exists():
        raise InputError(f"{path}: no such file; `streamproc init` writes one, or name yours with --config")
    return load_config(path)


def period(start: str | None, end: str | None, tz: str | None) -> tuple[int, int]:
    """The first and last microsecond of --from and --to."""
    from streamproc.formats.typed import parse_typed_time

    first = EARLIEST if start is None else parse_typed_time(start, tz)
    last = LATEST if end is None else parse_typed_time(end, tz) - 1
    if first > last:
        raise InputError("--from must be before --to")
    return first, last
