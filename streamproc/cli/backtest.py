"""`streamproc backtest`."""

import sys
from collections import Counter
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from streamproc.cli.bulk_options import Scheduler, WorkerCount
from streamproc.cli.options import LabPaths, SpectraPaths, reads_files, refuse_overwriting
from streamproc.domain.errors import InputError
from streamproc.domain.times import format_time, parse_duration
from streamproc.formats.reading_options import ReadOptions

if TYPE_CHECKING:
    from streamproc.station.backtest import Backtest
    from streamproc.station.evaluation import Evaluation
    from streamproc.station.series import Series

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
    from streamproc.cli.progress import progress_bar
    from streamproc.domain.analytes import standardise
    from streamproc.formats.event_files import read_events
    from streamproc.formats.lab_files import read_labs
    from streamproc.formats.spectra_files import read_spectra
    from streamproc.formats.table_writers import write_readings
    from streamproc.station.backtest import backtest
    from streamproc.station.evaluation import evaluate
    from streamproc.station.settings import StationSettings
    from streamproc.transport.workers import Workers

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
    durations = parse_duration(warmup), parse_duration(lab_delay)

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
                warmup=durations[0],
                lab_delay=durations[1],
                events=visits,
                models=[one for one in models if one.analyte in wanted],
                provisional=provisional,
                settings=settings,
                progress=partial(progress, "playing the record"),
                workers=pool,
            )
        _refuse_if_empty(run)
        count = write_readings(out, run.readings)
        lines = [
            f"{count:,} readings from {format_time(run.warmup_end)} on are in {out}",
            *_summary(run, decisions),
        ]
        stream = sys.stderr if str(out) == "-" else sys.stdout
        print("\n".join(lines), file=stream, flush=True)
        evaluation = evaluate(run, references, others, workers=pool) if truth else None
    if evaluation:
        print("\n".join(_table(evaluation)), file=stream)
    if report:
        from streamproc.reports.backtest import write_backtest_report

        write_backtest_report(report, run, evaluation)


def _other_series(
    paths: list[Path], units: dict[str, str], options: ReadOptions
) -> "dict[str, list[Series]]":
    from streamproc.formats.series_files import read_series
    from streamproc.station.series import Series
    from streamproc.station.training import same_unit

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


def _refuse_if_empty(run: "Backtest") -> None:
    if not any(name for part in run.readings for name in part.models):
        reasons = "; ".join(f"{analyte}: {_why_no_model(run, analyte)}" for analyte in run.analytes)
        raise InputError(f"the station never got a model, so there are no readings. {reasons}")


def _why_no_model(run: "Backtest", analyte: str) -> str:
    if failed := [one for one in run.decisions if one.analyte == analyte and one.kind == "fit_failed"]:
        return failed[-1].evidence
    records = [record for record in run.labs if record.result.analyte == analyte]
    notes = Counter(record.note for record in records if record.state == "unpaired")
    paired = sum(bool(record.spectrum) for record in records)
    text = f"{paired} of {len(records)} lab results were paired, and it takes {run.settings.min_samples} to calibrate"
    if notes:
        text += f" ({notes.most_common(1)[0][0]}: check --tz, --clock-offset and --pairing-window)"
    return text


def _summary(run: "Backtest", with_decisions: bool) -> list[str]:
    lines = [
        f"{format_time(one.time)}  {one.analyte or '-'}  {one.kind}: {one.evidence}"
        for one in run.decisions
        if with_decisions and one.kind != "refitted"
    ]
    for row, analyte in enumerate(run.analytes):
        if not run.readings[-1].models[row]:
            lines.append(f"{analyte}: no model: {_why_no_model(run, analyte)}")
            continue
        states = Counter(record.state for record in run.labs if record.result.analyte == analyte)
        kinds = Counter(one.kind for one in run.decisions if one.analyte == analyte)
        lines.append(f"{analyte}: lab results: {_counts(states) or 'none'}; decisions: {_counts(kinds)}")
    return lines


def _counts(counter: "Counter[Any]") -> str:
    return ", ".join(f"{count} {str(name).replace('_', ' ')}" for name, count in counter.most_common())


def _table(evaluation: "Evaluation") -> list[str]:
    lines = []
    for one in evaluation.analytes.values():
        width = max(len(row.name) for row in one.rows)
        lines += [
            f"\n{one.analyte} in {one.unit}: {len(one.truth)} references after {format_time(evaluation.start)}",
            f"{'':{width}}{'MAE':>10}{'RMSE':>10}{'bias':>10}{'coverage':>10}{'valued':>8}",
        ]
        for row in one.rows:
            errors = "".join(
                f"{error:>10.4g}" if row.count else f"{'-':>10}" for error in (row.mae, row.rmse, row.bias)
            )
            coverage = "-" if row.coverage is None else f"{row.coverage:.1%}"
            lines.append(f"{row.name:{width}}{errors}{coverage:>10}{row.valued:>8.0%}")
    return lines
