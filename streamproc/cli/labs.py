"""`streamproc labs`"""

from collections import Counter, defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from streamproc.cli import options
from streamproc.cli.terminal import plain, print_notes, print_rows
from streamproc.domain.errors import InputError
from streamproc.domain.labs import LabResult
from streamproc.domain.records import LabRecord
from streamproc.domain.station_id import check_station_id
from streamproc.domain.times import format_time
from streamproc.formats.read_options import ReadOptions

if TYPE_CHECKING:
    from streamproc.service.admin.lab_entry import Results, SheetRow
    from streamproc.service.config import Config

_MOST_DOUBTFUL = 20  # rows shown after an import

command = typer.Typer(help="Add, import and list lab results.", no_args_is_help=True)


@command.command()
def add(
    station: options.StationId,
    time: Annotated[str, typer.Option(help="When the sample was taken.")],
    analyte: Annotated[str, typer.Option(help="Such as cod, doc or no3_n.")],
    value: Annotated[str | None, typer.Option(help="A number, or a limit such as '<0.5'.")] = None,
    unit: Annotated[str, typer.Option(help="The value's unit.")] = "mg/L",
    sample: Annotated[str, typer.Option(help="An id that keeps replicates apart.")] = "",
    withdraw: Annotated[bool, typer.Option("--withdraw", help="Withdraw the result instead.")] = False,
    tz: options.Zone = None,
    config_path: options.ConfigPath = options.CONFIG_FILE,
) -> None:
    """Add one result. The same station, analyte, time and sample again corrects it."""
    from streamproc.formats.typed import explain_name, parse_typed_result
    from streamproc.service.admin.lab_entry import enter_results, nitrogen_form_cautions

    if (value is None) != withdraw:
        raise InputError("give either --value or --withdraw")
    result = parse_typed_result(time, analyte, value, unit, sample, tz)
    config, results = options.open_config(config_path), {station: [result]}
    print_rows(_row(station, record) for _, record, _ in enter_results(config, results))
    if not withdraw:
        print_notes(*explain_name(analyte, result.analyte), *nitrogen_form_cautions(config, results))


@command.command("import")
@options.reads_lab_sheets
def import_(
    paths: Annotated[list[Path], typer.Argument(metavar="FILE...", help="Lab sheets, or folders of them.")],
    reading: ReadOptions,
    station: Annotated[
        str | None, typer.Option("--station", "-s", help="Left out: the stations that the sheet names.")
    ] = None,
    withdraw: Annotated[
        bool, typer.Option("--withdraw", help="Undo an import: give the same sheets and options.")
    ] = False,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Show what would change, and change nothing.")
    ] = False,
    config_path: options.ConfigPath = options.CONFIG_FILE,
) -> None:
    """Add every result in lab sheets. Importing a sheet twice changes nothing."""
    from streamproc.formats.labs.files import read_labs, read_labs_by_site
    from streamproc.formats.notes import Notes
    from streamproc.service.admin.lab_entry import compare_sheet, enter_results, to_enter

    config, notes = options.open_config(config_path), Notes()
    if station:
        results = {check_station_id(station): read_labs(paths, reading, notes)}
    else:
        results = _by_station(config, read_labs_by_site(paths, reading, notes), paths[0])
    lines = compare_sheet(config, results, notes, withdraw)
    print_notes(*notes.lines())
    if dry_run:
        _preview(lines, notes.understood)
        return
    wanted = to_enter(lines)
    if not wanted:
        raise InputError("none of these results is stored: give the station and options of their import")
    entered = enter_results(config, wanted)
    changes, states = defaultdict(list), defaultdict(list)
    for line in lines:
        changes[line.station].append(line.change)
    for one in entered:
        states[one.station].append(one.record.state)
    for name in results:
        print(f"{name}: {_tally(changes[name])}" + ("" if withdraw else f" ({_tally(states[name])})"))
    doubtful = [one for one in entered if one.record.note and one.change != "unchanged"]
    if doubtful:
        print_rows(_row(one.station, one.record) for one in doubtful[:_MOST_DOUBTFUL])
    if len(doubtful) > _MOST_DOUBTFUL:
        print(f"and {len(doubtful) - _MOST_DOUBTFUL} more: see `streamproc labs list`")


def _by_station(config: "Config", by_site: "Results", sheet: Path) -> "Results":
    from streamproc.service.admin.lab_entry import stations_of_sites

    if "" in by_site:
        raise InputError(f"{sheet}: some results name no station; say whose they are with --station")
    station_of = stations_of_sites(config, by_site)
    results: Results = {}
    for site, own in by_site.items():
        if site not in station_of:
            raise InputError(
                f"{sheet}: there is no station {site!r}; import one site at a time, with --site and --station"
            )
        results.setdefault(station_of[site], []).extend(own)
    return results


def _preview(lines: list["SheetRow"], understood: list[str]) -> None:
    for text in understood:
        print(plain(text))
    print_rows(
        _result_row(line.station, line.result)
        | {
            "change": line.change,
            "was": line.earlier.result.value if line.earlier and line.change == "corrected" else None,
        }
        for line in lines
    )
    print(f"Dry run, nothing was changed: {_tally(line.change for line in lines)}")


def _tally(words: Iterable[str]) -> str:
    return ", ".join(f"{count} {word}" for word, count in Counter(words).items())


def _result_row(station: str, result: LabResult) -> dict[str, object]:
    return {
        "station": station,
        "time": None if result.time is None else format_time(result.time),
        "analyte": result.analyte,
        "sample": result.sample,
        "censored": result.censored,
        "value": result.value,
        "unit": result.unit,
    }


def _row(station: str, record: LabRecord) -> dict[str, object]:
    return _result_row(station, record.result) | {
        "state": record.state,
        "reading": record.reading,
        "residual": record.residual,
        "note": record.note,
    }


_LIST_HELP = "List results, each with the reading published at the time, or why it is unpaired."
command.command("list", help=_LIST_HELP)(options.list_command(LabRecord, _row, "No lab results."))
