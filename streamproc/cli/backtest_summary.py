"""What `streamproc backtest` tells of a run."""

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

from streamproc.cli.terminal import plain
from streamproc.domain.errors import InputError
from streamproc.domain.records import DecisionKind, LabState
from streamproc.domain.times import format_time
from streamproc.station.backtest.run import Backtest
from streamproc.station.evaluation import AnalyteEvaluation, NetworkEvaluation

_MOST_REASONS = 6


def refuse_if_empty(runs: Mapping[str, Backtest]) -> None:
    if any(name for run in runs.values() for part in run.readings for name in part.models):
        return
    several = len(runs) > 1
    reasons = [
        f"{f'{site}, ' * several}{analyte}: {_why_no_model(run, analyte)}"
        for site, run in runs.items()
        for analyte in run.analytes
    ]
    who = "no station ever" if several else "the station never"
    raise InputError(f"{who} got a model, so there are no readings. {'; '.join(reasons[:_MOST_REASONS])}")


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


def summary(runs: Mapping[str, Backtest], with_decisions: bool) -> Iterator[str]:
    for site, run in runs.items():
        if len(runs) == 1:
            yield from _station_summary(run, with_decisions)
        else:
            yield plain(f"Station {site!r}")
            yield from (f"  {line}" for line in _station_summary(run, with_decisions))


def _station_summary(run: Backtest, with_decisions: bool) -> list[str]:
    if not run.readings:
        return ["no readings: its spectra end within the warm-up"]
    lines = [
        f"{format_time(one.time)}  {one.analyte or '-'}  {one.kind}: {one.evidence}"
        for one in run.decisions
        if with_decisions and one.kind is not DecisionKind.REFITTED
    ]
    for analyte in run.analytes:
        if (model := run.last_model(analyte)) is None:
            lines.append(f"{analyte}: no model: {_why_no_model(run, analyte)}")
            continue
        states = Counter(record.state for record in run.labs if record.result.analyte == analyte)
        kinds = Counter(one.kind for one in run.decisions if one.analyte == analyte)
        lines.append(f"{analyte}: lab results: {_counts(states) or 'none'}; decisions: {_counts(kinds)}")
        if model.remarks:
            lines.append(f"  Its last model is {model.id}. {model.remarks}")
    return [plain(line) for line in lines]


def _counts(counter: Counter[Any]) -> str:
    return ", ".join(f"{count} {str(name).replace('_', ' ')}" for name, count in counter.most_common())


def tables(evaluation: NetworkEvaluation, several: bool) -> Iterator[str]:
    """Each station's table, and for several stations those of the network, which come last."""
    for site, own in evaluation.stations.items():
        for one in own.analytes.values():
            title = f"{one.analyte} in {one.unit}{f' at {site}' * several}"
            yield from _table(
                f"{title}: {len(one.truth)} references after {format_time(own.start)}", one, several
            )
    if several:
        for groups in evaluation.analytes.values():
            for group, one in groups.items():
                yield from _table(
                    f"{one.analyte} in {one.unit} at {group}: {len(one.truth)} references", one, True
                )
        yield "\nThe ratio is streamproc's MAE over the row's, on the references for which both have a value."


def _table(title: str, one: AnalyteEvaluation, with_ratio: bool) -> Iterator[str]:
    width = max(len(row.name) for row in one.rows)
    yield f"\n{plain(title)}"
    yield (
        f"{'':{width}}{'MAE':>11}{'RMSE':>11}{'bias':>11}{'coverage':>10}{'valued':>8}"
        + f"{'ratio':>7}" * with_ratio
    )
    for row in one.rows:
        errors = "".join(
            f"{error:>11.4g}" if row.count else f"{'-':>11}" for error in (row.mae, row.rmse, row.bias)
        )
        coverage = "-" if row.coverage is None else f"{row.coverage:.1%}"
        ratio = "-" if row.ratio is None else f"{row.ratio:.2f}"
        yield (
            f"{plain(row.name):{width}}{errors}{coverage:>10}{row.valued:>8.0%}" + f" {ratio:>6}" * with_ratio
        )
