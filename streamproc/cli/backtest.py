"""`streamproc backtest`."""

import sys
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from streamproc.cli.bulk_options import Scheduler, WorkerCount
from streamproc.cli.options import LabPaths, SpectraPaths, reads_files, refuse_overwriting
from streamproc.domain.errors import InputError
from streamproc.domain.times import format_time, parse_duration
from streamproc.formats.read_options import ReadOptions

if TYPE_CHECKING:
    from streamproc.station.backtest.series import Series

Paths = list[Path] | None


@reads_files
def command(
    spectra: SpectraPaths,
    labs: LabPaths,
    out: Annotated[Path, typer.Option(metavar="CSV", help="Where the readings go.")],
    options: ReadOptions,
    warmup: Annotated[str, typer.Option(metavar="DURATION", help="The start that is not judged.")] = "60d",
    lab_delay: Annotated[str, typer.Option(metavar="DURATION", help="From sampling to result.")] = "3d",
    truth: Annotated[Paths, typer.Option(metavar="PATH", help="Reference values to judge by.")] = None,
    compare: Annotated[Paths, typer.Option(metavar="PATH", help="Another series to judge.")] = None,
    report: Annotated[Path | None, typer.Option(metavar="HTML", help="Draw it all in one file.")] = None,
    events: Annotated[Paths, typer.Option(metavar="PATH", help="Cleanings and other visits.")] = None,
    analyte: Annotated[list[str] | None, typer.Option(metavar="NAME", help="Only this. May repeat.")] = None,
    model: Annotated[Path | None, typer.Option(metavar="FILE", help="Start from this model.")] = None,
    provisional: Annotated[bool, typer.Option("--provisional", help="--model is another site's.")] = False,
    recipe: Annotated[str, typer.Option(metavar="NAME", help="For the station's own calibration.")] = "auto",
    pairing_window: Annotated[str, typer.Option(metavar="DURATION", help="From sample to frame.")] = "30min",
    clock_offset: Annotated[
        str, typer.Option(metavar="DURATION", help="Probe's clock less sampler's.")
    ] = "0",
    seed: Annotated[int, typer.Option(min=0, help="The same seed repeats a run exactly.")] = 0,
    decisions: Annotated[bool, typer.Option("--decisions", help="Print each decision but refits.")] = False,
    workers: WorkerCount = None,
    scheduler: Scheduler = None,
) -> None:
    """Play a record forward in time, to see what the service would have read and decided."""
    from streamproc.calibration.model_file import load_models
    from streamproc.calibration.recipe import find_recipe
    from streamproc.cli.backtest_summary import refuse_if_empty, summary, table
    from streamproc.cli.progress import progress_bar
    from streamproc.domain.analytes import standardise
    from streamproc.formats.event_files import read_events
    from streamproc.formats.labs.files import read_labs
    from streamproc.formats.spectra.files import read_spectra
    from streamproc.formats.writers.csv_tables import write_readings
    from streamproc.runtime.workers import Workers
    from streamproc.station.backtest.run import backtest
    from streamproc.station.evaluation import evaluate
    from streamproc.station.settings import StationSettings

    inputs = [*spectra, *labs, *(truth or ()), *(compare or ()), *(events or ()), *([model] if model else ())]
    refuse_overwriting(out, *inputs)
    refuse_overwriting(report, *inputs)
    if report is not None and report.resolve() == out.resolve():
        raise InputError(f"--out and --report are both {out}: give each its own file")
    if compare and not truth:
        raise InputError("--compare needs --truth, the reference values to judge both series by")
    if provisional and model is None:
        raise InputError("--provisional needs --model")
    find_recipe(recipe)
    settings = StationSettings(parse_duration(pairing_window), parse_duration(clock_offset), seed, recipe)
    warmup_length, delay = parse_duration(warmup), parse_duration(lab_delay)

    results, models = read_labs(labs, options), load_models(model) if model else ()
    known = {result.analyte for result in results} | {one.analyte for one in models}
    wanted = {standardise(name, "mg/L")[0] for name in analyte} if analyte else known
    if missing := sorted(wanted - known):
        raise InputError(f"there are no lab results of {missing[0]}, only of {', '.join(sorted(known))}")
    references = read_labs(truth, options) if truth else []
    units = {one.analyte: one.unit for one in results} | {one.analyte: one.unit for one in models}
    others = _other_series(compare or [], {name: units[name] for name in sorted(wanted)}, options)
    visits = read_events(events, options) if events else []
    recorded = read_spectra(spectra, options)
    with Workers(workers, scheduler) as pool:
        with progress_bar() as progress:
            run = backtest(
                recorded,
                [result for result in results if result.analyte in wanted],
                warmup=warmup_length,
                lab_delay=delay,
                events=visits,
                models=[one for one in models if one.analyte in wanted],
                provisional=provisional,
                settings=settings,
                progress=partial(progress, "playing the record"),
            )
        refuse_if_empty(run)
        count = write_readings(out, run.readings)
        lines = [
            f"{count:,} readings from {format_time(run.warmup_end)} on are in {out}",
            *summary(run, decisions),
        ]
        stream = sys.stderr if str(out) == "-" else sys.stdout
        print("\n".join(lines), file=stream, flush=True)
        evaluation = evaluate(run, references, others, workers=pool) if truth else None
    if evaluation:
        print("\n".join(table(evaluation)), file=stream)
    if report:
        from streamproc.reports.backtest import write_backtest_report

        write_backtest_report(report, run, evaluation)


def _other_series(
    paths: list[Path], units: dict[str, str], options: ReadOptions
) -> "dict[str, list[Series]]":
    from streamproc.formats.series_files import read_series
    from streamproc.station.backtest.series import Series
    from streamproc.station.lifecycle.training import same_unit

    found: dict[str, list[Series]] = {}
    for path in paths:
        offered = read_series([path], options)
        if not offered.keys() & units.keys():
            raise InputError(
                f"{path} has values of {', '.join(offered)}, and none of {', '.join(units)}: "
                "name its column with --column"
            )
        for analyte in sorted(offered.keys() & units.keys()):
            series = offered[analyte]
            if series.unit and not same_unit(series.unit, units[analyte]):
                raise InputError(f"{path} gives {analyte} in {series.unit}, and the lab in {units[analyte]}")
            found.setdefault(analyte, []).append(Series(path.name, series.times, series.values))
    return found
