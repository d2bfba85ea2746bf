"""Options of the commands whose work can be spread over processes or a cluster."""

import sys
from typing import Annotated

import typer

from streamproc.cli.listing import plain
from streamproc.domain.errors import InputError

WorkerCount = Annotated[
    int | None,
    typer.Option(
        "--workers", min=1, max=256, metavar="N", help="Local processes. Left out: one per core, if it pays."
    ),
]
Scheduler = Annotated[
    str | None,
    typer.Option("--scheduler", metavar="ADDRESS", help="Use the Dask cluster at tcp://host:8786."),
]
EveryStation = Annotated[bool, typer.Option("--all", help="Every station.")]


def check_choice(station: str | None, every: bool) -> None:
    if every == (station is not None):
        raise InputError("give either --station or --all")


def print_skipped(why: str) -> None:
    print(plain(f"Skipped {why}"), file=sys.stderr)
