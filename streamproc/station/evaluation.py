"""A backtest's errors against reference values, beside those of the usual alternatives."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from streamproc.calibration.validation import measure_errors
from streamproc.domain.arrays import Floats, Indices, Times
from streamproc.domain.errors import InputError
from streamproc.domain.flags import NOT_THE_WATER
from streamproc.domain.labs import LabResult
from streamproc.domain.times import format_duration, format_time
from streamproc.runtime.workers import IN_PROCESS, Workers
from streamproc.station.backtest.baselines import baselines
from streamproc.station.backtest.run import Backtest
from streamproc.station.backtest.series import Series, nearest
from streamproc.station.lifecycle.training import same_unit


@dataclass(frozen=True, eq=False)
class SeriesErrors:
    """Errors are NaN for a series that has no value at any reference."""

    name: str
    count: int
    valued: float  # the share of references at which it has a value
    mae: float
    rmse: float
    bias: float  # estimate less reference
    coverage: float | None
    estimates: Floats


@dataclass(frozen=True, eq=False)
class AnalyteEvaluation:
    analyte: str
    unit: str
    times: Times
    truth: Floats
    series: list[Series]
    rows: list[SeriesErrors]


@dataclass(frozen=True, eq=False)
class Evaluation:
    analytes: dict[str, AnalyteEvaluation]
    start: int = 0  # references before this are not judged


def evaluate(
    run: Backtest,
    truth: Iterable[LabResult],
    compare: Mapping[str, Sequence[Series]] | None = None,
    with_baselines: bool = True,
    workers: Workers = IN_PROCESS,
) -> Evaluation:
    """Judging starts once the warm-up's last result has arrived. `compare` gives more series by analyte.

    A reference counts if it is a measured value and a frame with no fault of the probe lies in its window.
    """
    # An installed model would look better than it is on the period that it was calibrated on.
    start, window = max(run.warmup_end + run.lab_delay, run.calibrated_until), run.settings.pairing_window
    newest = {result.key: result for result in truth}.values()
    measured = [one for one in newest if one.time is not None and not (one.censored or one.withdrawn)]
    analytes = {}
    for row, analyte in enumerate(run.analytes):
        unit, ours = run.unit(analyte), run.series(analyte)
        own = sorted((one for one in measured if one.analyte == analyte), key=lambda one: one.time or 0)
        if other := next((one.unit for one in own if not same_unit(one.unit, unit)), None):
            raise InputError(f"the reference values of {analyte} are in {other}, but its readings in {unit}")
        times = np.array([one.time for one in own], dtype=np.int64) + run.settings.clock_offset
        reasons = np.concatenate([part.reasons[row] for part in run.readings])
        sound = np.flatnonzero(reasons & NOT_THE_WATER == 0)
        found = nearest(ours.times[sound], times, window)
        judged = (found >= 0) & (times > start)
        if not judged.any():
            continue
        times, values = times[judged], np.array([one.value for one in own])[judged]
        series = [ours, *(baselines(run, analyte, workers) if with_baselines else ())]
        rows = [_judge(one, sound[found[judged]], values) for one in series]
        for extra in (compare or {}).get(analyte, ()):
            series.append(extra)
            rows.append(_judge(extra, nearest(extra.times, times, window), values))
        analytes[analyte] = AnalyteEvaluation(analyte, unit, times, values, series, rows)
    if not analytes:
        raise InputError(
            f"no reference value of {', '.join(run.analytes)} after {format_time(start)} has a spectrum "
            f"within {format_duration(window)}: check the analytes, the period and the time zone"
            + ". The model was calibrated on the record up to then"
            * (start == run.calibrated_until)
        )
    return Evaluation(analytes, start)


def _judge(series: Series, columns: Indices, truth: Floats) -> SeriesErrors:
    estimates = np.append(series.value, np.nan)[columns]  # a column of -1 is no value
    valued = np.isfinite(estimates)
    if not valued.any():
        return SeriesErrors(series.name, 0, 0.0, np.nan, np.nan, np.nan, None, estimates)
    errors, coverage = measure_errors(estimates[valued], truth[valued]), None
    if series.lower is not None and series.upper is not None:
        coverage = float(((series.lower[columns] <= truth) & (truth <= series.upper[columns]))[valued].mean())
    return SeriesErrors(
        series.name,
        errors.count,
        float(valued.mean()),
        errors.mae,
        errors.rmse,
        errors.bias,
        coverage,
        estimates,
    )
