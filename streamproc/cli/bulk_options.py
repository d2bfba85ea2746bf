"""Options of the commands whose work can be spread over processes or a cluster."""

from typing import Annotated

import typer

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
