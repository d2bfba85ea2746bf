"""`streamproc rescore`"""

from pathlib import Path
from typing import Annotated

import typer

from streamproc.cli.station_options import (
    CONFIG_FILE,
    ConfigPath,
    End,
    Start,
    StationId,
    Zone,
    open_config,
    period,
)


def command(
    station: StationId,
    start: Start = None,
    end: End = None,
    model: Annotated[
        Path | None, typer.Option(help="A model file. Left out: the models now in force.")
    ] = None,
    correct_fouling: Annotated[
        bool, typer.Option("--correct-fouling", help="Take out the fouling that each cleaning measured.")
    ] = False,
    tz: Zone = None,
    config_path: ConfigPath = CONFIG_FILE,
) -> None:
    """Score stored frames again, as a revised series. The published one stays as it is."""
    from streamproc.calibration.model_file import load_models
    from streamproc.service.revision import write_revision

    config, models = open_config(config_path), load_models(model) if model else ()
    revision, frames = write_revision(config, station, *period(start, end, tz), models, correct_fouling)
    print(f"Revision {revision} of {station} has readings for {frames:,} frames.")
    print(f"See it with: streamproc export --station {station} --revision {revision} --out revised.csv")
