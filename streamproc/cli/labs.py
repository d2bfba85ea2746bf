"""`streamproc labs`"""

from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from streamproc.cli.listing import plain, print_rows
from streamproc.cli.options import reads_lab_sheets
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
from streamproc.domain.times import format_time
from streamproc.formats.reading_options import ReadOptions

if TYPE_CHECKING:
    from streamproc.domain.records import LabRecord

command = typer.Typer(help="Add, import and list lab results.", no_args_is_help=True)


@command.command()
def add(
    station: StationId,
    time: Annotated[str, typer.Option(help="When the sample was taken.")],
    analyte: Annotated[str, typer.Option(help="Such as cod, doc or no3_n.")],
    value: Annotated[str | None, typer.Option(help="A number, or a limit such as '<0.5'.")] = None,
    unit: Annotated[str, typer.Option(help="The value's unit.")] = "mg/L",
    sample: Annotated[str, typer.Option(help="An id that keeps replicates apart.")] = "",
    withdraw: Annotated[bool, typer.Option("--withdraw", help="Withdraw the result instead.")] = False,
    tz: Zone = None,
    config_path: ConfigPath = CONFIG_FILE,
) -> None:
    """Add one result. The same station, analyte, time and sample again corrects it."""
    from streamproc.formats.typed import parse_typed_result
    from streamproc.service.lab_entry import enter_results

    if (value is None) != withdraw:
        raise InputError("give either --value or --withdraw")
    result = parse_typed_result(time, analyte, value, unit, sample, tz)
    print_rows(
        _row(station, record) for _, record, _ in enter_results(open_config(config_path), {station: [result]})
    )


@command.command("import")
@reads_lab_sheets
def import_(
    paths: Annotated[list[Path], typer.Argument(metavar="FILE...", help="Lab sheets, or folders of them.")],
    options: ReadOptions,
    station: Annotated[
        str | None, typer.Option("--station", "-s", help="Left out: the stations that the sheet names.")
    ] = None,
    config_path: ConfigPath = CONFIG_FILE,
) -> None:
    """Add every result in lab sheets. Importing a sheet twice changes nothing."""
    from streamproc.formats.lab_files import read_labs, read_labs_by_site
    from streamproc.service.lab_entry import enter_results

    config = open_config(config_path)
    results = {station: read_labs(paths, options)} if station else read_labs_by_site(paths, options)
    if "" in results:
        raise InputError(f"{paths[0]}: some results name no station; say whose they are with --station")
    entered = enter_results(config, results)
    for name in results:
        changes = Counter(change for at, _, change in entered if at == name)
        states = Counter(record.state for at, record, _ in entered if at == name)
        parts = (", ".join(f"{count} {what}" for what, count in tally.items()) for tally in (changes, states))
        print(plain("{}: {} ({})".format(name, *parts)))
    if doubtful := [
        _row(name, record) for name, record, change in entered if record.note and change != "unchanged"
    ]:
        print_rows(doubtful[:20])
        if len(doubtful) > 20:
            print(f"and {len(doubtful) - 20} more: see `streamproc labs list`")


@command.command("list")
def list_(
    station: AnyStation = None,
    start: Start = None,
    end: End = None,
    tz: Zone = None,
    as_json: AsJson = False,
    config_path: ConfigPath = CONFIG_FILE,
) -> None:
    """List results, each with the reading published at the time, or why it is unpaired."""
    from streamproc.domain.records import LabRecord
    from streamproc.service.store.ledger import fleet_records

    found = fleet_records(open_config(config_path).state_dir, station, LabRecord, *period(start, end, tz))
    print_rows((_row(name, record) for name, record in found), as_json, "No lab results.")


def _row(station: str, record: "LabRecord") -> dict[str, object]:
    result = record.result
    return {
        "station": station,
        "time": format_time(record.time),
        "analyte": result.analyte,
        "sample": result.sample,
        "censored": result.censored,
        "value": result.value,
        "unit": result.unit,
        "state": record.state,
        "reading": record.reading,
        "residual": record.residual,
        "note": record.note,
    }
