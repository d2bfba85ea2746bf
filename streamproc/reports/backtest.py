"""The report of a backtest: what the station would have published, how right it was, and what it decided."""

from collections import Counter
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from streamproc.domain.flags import Flag, Reason, explain
from streamproc.domain.numbers import format_number
from streamproc.domain.records import Decision, DecisionKind, DriftStatus, LabRecord, LabState
from streamproc.domain.times import HOUR
from streamproc.reports.charts import BLUE, GREEN, GREY, INK, ORANGE, PALETTE, PURPLE, RED, Chart, agreement
from streamproc.reports.page import write_page
from streamproc.reports.thinning import BUCKETS, thin
from streamproc.station.backtest.reruns import ALONE, WITHOUT_RETUNING
from streamproc.station.backtest.run import Backtest
from streamproc.station.backtest.series import Series
from streamproc.station.evaluation import ALL, AnalyteEvaluation, NetworkEvaluation

LEVEL = 0.05  # errors within this share of each other are called level
HONEST_COVERAGE = (0.85, 0.95)
FEW_VALUES = 20
NOTABLE_SHARE = 0.05
MOST_DRAWN = 36  # sections with charts; a browser is slow with more
# The decisions that change what is published, or ask for a visit.
_MARKED = {
    DecisionKind.DRIFT: (RED, "triangle-up"),
    DecisionKind.RETUNED: (GREEN, "star"),
    DecisionKind.CHALLENGER_REJECTED: (GREY, "x"),
    DecisionKind.ROLLED_BACK: (PURPLE, "triangle-left"),
    DecisionKind.FOULING: (ORANGE, "square"),
}


def write_backtest_report(
    path: Path | str, runs: Mapping[str, Backtest], evaluation: NetworkEvaluation | None = None
) -> None:
    """Write one page for the stations. With several, it opens with the errors of them all together."""
    several, sections = len(runs) > 1, list[dict[str, object]]()
    for name, run in runs.items():
        evaluated = evaluation.stations[name].analytes if evaluation and name in evaluation.stations else {}
        for analyte in run.analytes if run.readings else ():
            section = _section(run, analyte, evaluated.get(analyte), len(sections) < MOST_DRAWN)
            sections.append(section | {"station": name * several})
    times = [
        part.times for run in runs.values() for part in run.readings if part.times is not None and len(part)
    ]
    together = evaluation.analytes if evaluation and several else {}
    first = next(iter(runs.values()))
    write_page(
        path,
        "backtest.html",
        sections=sections,
        network=[
            (groups, _against_baselines(groups[ALL]))
            for groups in together.values()
            if groups[ALL].rows[0].count
        ],
        stations=len(runs),
        networked=first.networked,
        without_readings=[name for name, run in runs.items() if not run.readings],
        warmup_end=first.warmup_end,
        end=max(int(own[-1]) for own in times),
        spectra=sum(map(len, times)),
    )


def _section(
    backtest: Backtest, analyte: str, evaluated: AnalyteEvaluation | None, drawn: bool
) -> dict[str, object]:
    """Return what the template shows of one analyte."""
    series, unit = backtest.series(analyte), backtest.unit(analyte)
    if evaluated and not (evaluated.rows and evaluated.rows[0].count):
        evaluated = None
    labs = [r for r in backtest.labs if r.result.analyte == analyte and r.state is not LabState.WITHDRAWN]
    decisions = [decision for decision in backtest.decisions if decision.analyte in (analyte, "")]
    drift = [status for status in backtest.drift if status.analyte == analyte]
    flags, valued = _flags(backtest, analyte), float(np.isfinite(series.value).mean())
    mae, bias, coverage, count = _against_labs([r for r in labs if r.time >= backtest.warmup_end])
    if evaluated:
        ours = evaluated.rows[0]
        mae, bias, coverage, count = ours.mae, ours.bias, ours.coverage, ours.count
        tone, headline, sentences = _against_baselines(evaluated)
    else:
        tone, headline, sentences = _without_truth(mae, unit, count, valued > 0)
    if coverage is not None:
        sentences.append(_coverage_in_words(coverage, count))
    unfit = sum(share for _, words, _, share in flags if explain(Reason.NO_SKILL)[1] in words)
    if unfit >= NOTABLE_SHARE:
        sentences.append(f"{unfit:.0%} of the readings come from a calibration that is not fit for use.")
    if tone != "bad" and (unfit >= NOTABLE_SHARE or _too_narrow(coverage, count)):
        tone = "warn"
    model = backtest.last_model(analyte)
    return {
        "analyte": analyte,
        "unit": unit,
        "tone": tone,
        "headline": headline,
        "sentences": sentences,
        "mae": mae,
        "bias": bias,
        "coverage": coverage,
        "valued": valued,
        "labs": labs,
        "troubled_labs": [record for record in labs if record.state is not LabState.PAIRED],
        "rows": evaluated.rows if evaluated else [],
        "flags": flags,
        "decisions": [decision for decision in decisions if decision.kind is not DecisionKind.REFITTED],
        "refits": [decision for decision in decisions if decision.kind is DecisionKind.REFITTED],
        "retunes": sum(decision.kind is DecisionKind.RETUNED for decision in decisions),
        "charts": _charts(series, unit, backtest.warmup_end, labs, drift, decisions, evaluated)
        if drawn
        else {},
        "findings": model.findings if model else "",
        "borrowing": model.borrowing.describe(unit) if model and model.borrowing else "",
        "predictor": model.predictor.describe(unit) if model and model.predictor else "",
    }


def _flags(backtest: Backtest, analyte: str) -> list[tuple[Flag, str, int, float]]:
    """Each flag and reason that was given, with its count and its share."""
    counts: Counter[int] = Counter()
    for part in backtest.readings:
        reasons, found = np.unique(part.reasons[part.analytes.index(analyte)], return_counts=True)
        counts.update(dict(zip(reasons.tolist(), found.tolist(), strict=True)))
    return [(*explain(reasons), count, count / counts.total()) for reasons, count in counts.most_common()]


def _against_labs(labs: list[LabRecord]) -> tuple[float | None, float | None, float | None, int]:
    """Mean absolute error, bias, coverage and count, from the readings as they were published."""
    judged = [record for record in labs if record.residual is not None and not record.result.censored]
    if not judged:
        return None, None, None, 0
    residuals = np.array([record.residual for record in judged], dtype=float)
    lower, upper, value = np.array([(r.lower, r.upper, r.result.value) for r in judged], dtype=float).T
    inside = (lower <= value) & (value <= upper)
    return float(np.abs(residuals).mean()), float(-residuals.mean()), float(inside.mean()), len(judged)


def _against_baselines(evaluated: AnalyteEvaluation) -> tuple[str, str, list[str]]:
    ours, *others = evaluated.rows
    error = f"Mean absolute error is {format_number(ours.mae)} {evaluated.unit} on {ours.count:,} true values"
    own = {row.name: row for row in others if row.name in (ALONE, WITHOUT_RETUNING)}
    gains = [
        f"{what} {'cut' if ratio < 1 else 'raised'} the error by {abs(1 - ratio):.0%}{where}."
        for name, what, where in (
            (ALONE, "The network", ", where the station alone had a value"),
            (WITHOUT_RETUNING, "Re-tuning", ""),
        )
        if name in own and (ratio := own[name].ratio) is not None and abs(1 - ratio) >= 0.005
    ]
    # A method is compared where both have a value, unless those are too few to stand for the record.
    shared = {row: np.isfinite(row.estimates + ours.estimates) for row in others if row.name not in own}
    rivals = [row for row, both in shared.items() if both.any()]
    rivals = [row for row in rivals if shared[row].sum() >= ours.count / 4] or rivals
    if not rivals:
        return "plain", "No other method gave values to compare with.", [f"{error}.", *gains]
    errors = {
        row: [float(np.abs(one.estimates - evaluated.truth)[shared[row]].mean()) for one in (ours, row)]
        for row in rivals
    }
    best = min(rivals, key=lambda row: errors[row][1] / max(errors[row][0], 1e-300))
    mine, theirs = errors[best]
    against = f"against {format_number(theirs)} for {best.name}, the best of the others."
    if (count := int(shared[best].sum())) == ours.count:
        sentences = [f"{error}, {against}", *gains]
    else:
        sentences = [
            f"{error}. On the {count:,} that both have, it is {format_number(mine)}, {against}",
            *gains,
        ]
    if mine < (1 - LEVEL) * theirs:
        return "good", f"{1 - mine / theirs:.0%} less error than the best other method.", sentences
    if mine <= (1 + LEVEL) * theirs:
        return "plain", "Level with the best other method.", sentences
    return "warn", f"More error than {best.name}.", sentences


def _without_truth(mae: float | None, unit: str, count: int, valued: bool) -> tuple[str, str, list[str]]:
    if not valued:
        why = "The station had no model that could score these spectra. The tables below give the reasons."
        return "bad", "No spectrum got a value.", [why]
    advice = "Give true values with --truth to compare with other methods."
    if mae is None:
        return "warn", "Nothing to judge the readings by.", [f"No lab result pairs with a reading. {advice}"]
    headline = f"Readings are within {format_number(mae)} {unit} of the lab on average."
    return "plain", headline, [f"Each of the {count:,} lab results came after its reading. {advice}"]


def _too_narrow(coverage: float | None, count: int) -> bool:
    return coverage is not None and count >= FEW_VALUES and round(coverage, 2) < HONEST_COVERAGE[0]


def _coverage_in_words(coverage: float, count: int) -> str:
    said = f"The 90% interval holds {coverage:.0%} of the values"
    if count < FEW_VALUES:
        return f"{said}, though they are too few to judge it by."
    if _too_narrow(coverage, count):
        return f"{said}: it is too narrow."
    return f"{said}: it is wider than it need be." if round(coverage, 2) > HONEST_COVERAGE[1] else f"{said}."


def _charts(
    series: Series,
    unit: str,
    warmup_end: int,
    labs: list[LabRecord],
    drift: list[DriftStatus],
    decisions: list[Decision],
    evaluated: AnalyteEvaluation | None,
) -> dict[str, Chart]:
    """Draw the charts that have something to show, and give them by name."""
    charts = {"series": _series(series, unit, labs, evaluated)}
    if compared := [record for record in labs if record.residual is not None]:
        charts["residuals"] = _residuals(unit, compared)
    if drift:
        charts["drift"] = _drift(drift, decisions)
    # A lab sheet may run for years beyond the spectra, so only paired results stretch the axis.
    start = min([warmup_end, *(record.time for record in labs if record.state is not LabState.UNPAIRED)])
    end = max(int(series.times[-1]), start + HOUR)
    for chart in charts.values():
        chart.span(start - (end - start) / 100, end + (end - start) / 100)
        if start < warmup_end:
            chart.shade(start, warmup_end)
        for decision in decisions:
            if decision.kind is DecisionKind.RETUNED:
                chart.mark(decision.time, GREEN)
    if evaluated:
        rows = [row for row in evaluated.rows if row.count]
        errors = Chart(f"mean absolute error, {unit}", height=340)
        charts["errors"] = errors.bars([row.name for row in rows], [row.mae for row in rows], across=True)
        titles = f"true, {unit}", f"reading, {unit}"
        charts["agreement"] = agreement(evaluated.truth, rows[0].estimates, *titles)
    return charts


def _series(series: Series, unit: str, labs: list[LabRecord], evaluated: AnalyteEvaluation | None) -> Chart:
    chart = Chart(y_title=unit, time=True, height=400)
    ours = thin(series.times, series.value, series.lower, series.upper)
    chart.trend(ours, "reading", band="90% interval")
    if np.isfinite(ours.value).any():
        # A few very wide intervals would flatten all else, so they may run off the chart.
        reach = np.nanquantile(ours.upper - ours.value, 0.9)
        results = [record.result.value for record in labs if record.state is not LabState.UNPAIRED]
        shown = np.concatenate([ours.value, results, evaluated.truth if evaluated else []])
        margin = max(reach, 0.04 * (np.nanmax(shown) - np.nanmin(shown)))
        chart.y_axis["range"] = [np.nanmin(shown) - margin, np.nanmax(shown) + margin]
    if evaluated and evaluated.truth.size > BUCKETS:  # so many dots would hide the readings
        truth = thin(evaluated.times, evaluated.truth)
        chart.line(truth.times, truth.value, "true value", INK, 0.7)
    elif evaluated:
        chart.points(evaluated.times, evaluated.truth, "true value", INK, size=3.5, opacity=0.7)
    paired = [record for record in labs if record.state is LabState.PAIRED]
    for name, colour, symbol, records in (
        ("lab result", ORANGE, "diamond", [r for r in paired if not r.result.censored]),
        ("censored", ORANGE, "triangle-down", [r for r in paired if r.result.censored]),
        ("queried", RED, "x", [r for r in labs if r.state is LabState.QUERIED]),
        ("unpaired", GREY, "diamond", [r for r in labs if r.state is LabState.UNPAIRED]),
    ):
        values = [record.result.value for record in records]
        notes = [f"{r.result.sample} {r.result.censored} {r.note}" for r in records]
        chart.points([r.time for r in records], values, name, colour, symbol=symbol, size=8, notes=notes)
    for index, other in enumerate(evaluated.series[1:] if evaluated else (), 2):
        trend, colour = thin(other.times, other.value), PALETTE[index % len(PALETTE)]
        chart.line(trend.times, trend.value, other.name, colour, 1, visible="legendonly")
    return chart


def _residuals(unit: str, labs: list[LabRecord]) -> Chart:
    chart = Chart(y_title=f"lab less reading, {unit}", time=True, height=250).level(0)
    times = np.array([record.time for record in labs])
    residual, value, lower, upper = np.array(
        [(r.residual, r.result.value, r.lower, r.upper) for r in labs], dtype=float
    ).T
    outside = (value < lower) | (value > upper)
    chart.points(times[~outside], residual[~outside], "inside the interval", BLUE)
    return chart.points(times[outside], residual[outside], "outside it", RED)


def _drift(drift: list[DriftStatus], decisions: list[Decision]) -> Chart:
    chart = Chart(y_title="drift statistic", time=True, height=250)
    times = [status.time for status in drift]
    chart.line(times, [status.statistic for status in drift], "statistic", BLUE, shape="hv")
    chart.line(times, [status.threshold for status in drift], "threshold", RED, 1, dash="dash", shape="hv")
    top = max(max(status.statistic, status.threshold) for status in drift)
    for place, (kind, (colour, symbol)) in enumerate(_MARKED.items()):
        taken = [decision for decision in decisions if decision.kind is kind]
        chart.points(
            [decision.time for decision in taken],
            [top * (1.25 if place else 1.1)] * len(taken),
            kind.replace("_", " "),
            colour,
            symbol=symbol,
            size=11,
            notes=[decision.evidence for decision in taken],
            hoverinfo="x+text",
        )
    return chart
