"""`streamproc move`"""

from pathlib import Path
from typing import Annotated

import typer

from streamproc.cli.options import CONFIG_FILE, ConfigPath, open_config
from streamproc.domain.station_id import check_station_id

command = typer.Typer(
    help="Move a station to another service on the same broker: expect, out, in.", no_args_is_help=True
)

Station = Annotated[str, typer.Argument(metavar="ID", callback=check_station_id, help="The station's id.")]
File = Annotated[Path, typer.Argument(metavar="FILE", help="The station, with its history and models.")]


@command.command()
def expect(station: Station, config_path: ConfigPath = CONFIG_FILE) -> None:
    """1. On the new service, stopped: have the broker keep the station's messages for it."""
    from streamproc.service.admin import move

    move.expect(open_config(config_path), station)
    print(f"The broker now keeps the messages of {station} for this service.")
    print(f"Next, on the old service: streamproc move out {station} {station}.station")


@command.command()
def out(station: Station, path: File, config_path: ConfigPath = CONFIG_FILE) -> None:
    """2. On the old service, running: stop serving the station, and write it to a file."""
    from streamproc.service.admin.move import move_out

    row = move_out(open_config(config_path), station, path)
    print(f"Wrote {station}, with {row.frames:,} frames, to {path}. This service no longer serves it.")
    print(f"Next, on the new service: streamproc move in {path.name}")


@command.command("in")
def in_(
    path: File,
    force: Annotated[
        bool, typer.Option("--force", help="Take a file of another move, though frames may be missing.")
    ] = False,
    config_path: ConfigPath = CONFIG_FILE,
) -> None:
    """3. On the new service, still stopped: take the station in."""
    from streamproc.service.admin.move import move_in

    row = move_in(open_config(config_path), path, force)
    print(f"Took in {row.name}, with {row.frames:,} frames. Start the service, and it catches up.")
    print(f"To fill this service's InfluxDB bucket with the history: streamproc resend -s {row.name}")


@command.command()
def cancel(station: Station, config_path: ConfigPath = CONFIG_FILE) -> None:
    """On the new service, and only before `move out`: call the move off."""
    from streamproc.service.admin import move

    move.cancel(open_config(config_path), station)
    print(f"This service no longer expects {station}, and can be started.")
