"""The report of a backtest: what the station would have published, how right it was, and what it decided."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from streamproc.domain.flags import Flag, Reason, explain
from streamproc.domain.numbers import format_number
from streamproc.domain.records import Decision, DecisionKind, LabRecord, LabState
from streamproc.reports import backtest_charts
from streamproc.reports.charts import Chart
from streamproc.reports.page import write_page
from streamproc.station.backtest.run import Backtest
from streamproc.station.evaluation import AnalyteEvaluation, Evaluation, SeriesErrors

LEVEL = 0.05  # errors within this share of each other are called level
HONEST_COVERAGE = (0.85, 0.95)
FEW_VALUES = 20
NOTABLE_SHARE = 0.05


@dataclass(frozen=True, slots=True)
class BacktestSection:
    """The part of the report for one analyte."""

    analyte: str
    unit: str
    tone: str
    headline: str
    sentences: list[str]
    mae: float | None
    bias: float | None
    coverage: float | None
    valued: float
    labs: list[LabRecord]
    troubled_labs: list[LabRecord]
    rows: list[SeriesErrors]
    flags: list[tuple[Flag, str, int, float]]
    decisions: list[Decision]
    refits: list[Decision]
    retunes: int
    charts: dict[str, Chart]


def write_backtest_report(path: Path | str, backtest: Backtest, evaluation: Evaluation | None = None) -> None:
    evaluated = evaluation.analytes if evaluation else {}
    times = [part.times for part in backtest.readings if part.times is not None and len(part)]
    write_page(
        path,
        "backtest.html",
        sections=[_section(backtest, analyte, evaluated.get(analyte)) for analyte in backtest.analytes],
        warmup_end=backtest.warmup_end,
        end=int(times[-1][-1]),
        spectra=sum(map(len, times)),
    )


def _section(backtest: Backtest, analyte: str, evaluated: AnalyteEvaluation | None) -> BacktestSection:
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
    return BacktestSection(
        analyte=analyte,
        unit=unit,
        tone=tone,
        headline=headline,
        sentences=sentences,
        mae=mae,
        bias=bias,
        coverage=coverage,
        valued=valued,
        labs=labs,
        troubled_labs=[record for record in labs if record.state is not LabState.PAIRED],
        rows=evaluated.rows if evaluated else [],
        flags=flags,
        decisions=[decision for decision in decisions if decision.kind is not DecisionKind.REFITTED],
        refits=[decision for decision in decisions if decision.kind is DecisionKind.REFITTED],
        retunes=sum(decision.kind is DecisionKind.RETUNED for decision in decisions),
        charts=backtest_charts.draw(series, unit, backtest.warmup_end, labs, drift, decisions, evaluated),
    )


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
    rivals = [row for row in others if row.count and np.isfinite(row.mae)]
    if not rivals:
        return "plain", "No other method gave values to compare with.", [f"{error}."]
    best = min(rivals, key=lambda row: row.mae)
    sentences = [f"{error}, against {format_number(best.mae)} for {best.name}, the best of the others."]
    if best.count != ours.count:
        sentences.append(f"That method gave a value for {best.count:,}, so the two are not judged alike.")
    if ours.mae < (1 - LEVEL) * best.mae:
        return "good", f"{1 - ours.mae / best.mae:.0%} less error than the best other method.", sentences
    if ours.mae <= (1 + LEVEL) * best.mae:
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
