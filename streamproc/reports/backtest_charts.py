"""The charts of one analyte in a backtest."""

import numpy as np

from streamproc.domain.records import Decision, DecisionKind, DriftStatus, LabRecord, LabState
from streamproc.domain.times import HOUR
from streamproc.reports.charts import BLUE, GREEN, GREY, INK, ORANGE, PURPLE, RED, Chart, agreement, colour_of
from streamproc.reports.thinning import BUCKETS, thin
from streamproc.station.backtest.series import Series
from streamproc.station.evaluation import AnalyteEvaluation

# The decisions that change what is published, or ask for a visit.
_MARKED = {
    DecisionKind.DRIFT: (RED, "triangle-up"),
    DecisionKind.RETUNED: (GREEN, "star"),
    DecisionKind.CHALLENGER_REJECTED: (GREY, "x"),
    DecisionKind.ROLLED_BACK: (PURPLE, "triangle-left"),
    DecisionKind.FOULING: (ORANGE, "square"),
}


def draw(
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
    if any(record.residual is not None for record in labs):
        charts["residuals"] = _residuals(unit, [record for record in labs if record.residual is not None])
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
        charts["errors"] = Chart(f"mean absolute error, {unit}", height=340).bars(
            [row.name for row in rows], [row.mae for row in rows], across=True
        )
        charts["agreement"] = agreement(
            evaluated.truth, rows[0].estimates, f"true, {unit}", f"reading, {unit}"
        )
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
    for index, other in enumerate(evaluated.series[1:] if evaluated else ()):
        trend = thin(other.times, other.value)
        chart.line(trend.times, trend.value, other.name, colour_of(index + 2), 1, visible="legendonly")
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
