"""What `streamproc backtest` tells of a run, and the other series that it compares the run with."""

from collections import Counter
from pathlib import Path
from typing import Any

from streamproc.cli.terminal import plain
from streamproc.domain.errors import InputError
from streamproc.domain.records import DecisionKind, LabState
from streamproc.domain.times import format_time
from streamproc.formats.read_options import ReadOptions
from streamproc.formats.series_files import read_series
from streamproc.station.backtest.run import Backtest
from streamproc.station.backtest.series import Series
from streamproc.station.evaluation import Evaluation
from streamproc.station.lifecycle.training import same_unit


def refuse_if_empty(run: Backtest) -> None:
    if not any(name for part in run.readings for name in part.models):
        reasons = "; ".join(f"{analyte}: {_why_no_model(run, analyte)}" for analyte in run.analytes)
        raise InputError(f"the station never got a model, so there are no readings. {reasons}")


def _why_no_model(run: Backtest, analyte: str) -> str:
    if failed := [
        one for one in run.decisions if one.analyte == analyte and one.kind is DecisionKind.FIT_FAILED
    ]:
        return failed[-1].evidence
    records = [record for record in run.labs if record.result.analyte == analyte]
    notes = Counter(record.note for record in records if record.state is LabState.UNPAIRED)
    paired = sum(bool(record.spectrum) for record in records)
    text = f"{paired} of {len(records)} lab results were paired, and it takes {run.settings.min_samples} to calibrate"
    if notes:
        text += f" ({notes.most_common(1)[0][0]}: check --tz, --clock-offset and --pairing-window)"
    return text


def summary(run: Backtest, with_decisions: bool) -> list[str]:
    lines = [
        f"{format_time(one.time)}  {one.analyte or '-'}  {one.kind}: {one.evidence}"
        for one in run.decisions
        if with_decisions and one.kind is not DecisionKind.REFITTED
    ]
    for row, analyte in enumerate(run.analytes):
        if not run.readings[-1].models[row]:
            lines.append(f"{analyte}: no model: {_why_no_model(run, analyte)}")
            continue
        states = Counter(record.state for record in run.labs if record.result.analyte == analyte)
        kinds = Counter(one.kind for one in run.decisions if one.analyte == analyte)
        lines.append(f"{analyte}: lab results: {_counts(states) or 'none'}; decisions: {_counts(kinds)}")
    return [plain(line) for line in lines]


def _counts(counter: Counter[Any]) -> str:
    return ", ".join(f"{count} {str(name).replace('_', ' ')}" for name, count in counter.most_common())


def table(evaluation: Evaluation) -> list[str]:
    lines = []
    for one in evaluation.analytes.values():
        title = plain(f"{one.analyte} in {one.unit}")
        width = max(len(row.name) for row in one.rows)
        lines += [
            f"\n{title}: {len(one.truth)} references after {format_time(evaluation.start)}",
            f"{'':{width}}{'MAE':>10}{'RMSE':>10}{'bias':>10}{'coverage':>10}{'valued':>8}",
        ]
        for row in one.rows:
            errors = "".join(
                f"{error:>10.4g}" if row.count else f"{'-':>10}" for error in (row.mae, row.rmse, row.bias)
            )
            coverage = "-" if row.coverage is None else f"{row.coverage:.1%}"
            lines.append(f"{plain(row.name):{width}}{errors}{coverage:>10}{row.valued:>8.0%}")
    return lines


def other_series(paths: list[Path], units: dict[str, str], options: ReadOptions) -> dict[str, list[Series]]:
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
