"""Pairing a lab result with a station's stored frames, and with the reading that was published for them."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from streamproc.calibration.pairing import on_grid, pair_frames
from streamproc.domain.arrays import Floats, Reasons
from streamproc.domain.flags import NO_VALUE, PROBE_FAULTS, Reason, explain
from streamproc.domain.labs import LabResult
from streamproc.domain.records import LabRecord, LabState
from streamproc.domain.spectra import concatenate
from streamproc.domain.times import format_duration
from streamproc.station.context import StationContext
from streamproc.station.history import Published
from streamproc.station.labs.residuals import Z90
from streamproc.station.lifecycle.analyte_state import AnalyteState
from streamproc.station.lifecycle.training import same_unit, save_spectrum
from streamproc.station.quality.visits import with_late_maintenance

# A new probe that misses the model's band is sound, and its samples are what the next model needs.
_BARRED = (PROBE_FAULTS | NO_VALUE) & ~int(Reason.GRID_MISSES_BAND)


def pair_result(context: StationContext, state: AnalyteState, result: LabResult) -> LabRecord:
    assert result.time is not None
    record = LabRecord(result.time, result, LabState.UNPAIRED)
    if result.withdrawn:
        return replace(record, state=LabState.WITHDRAWN)
    if state.champion is not None and not same_unit(result.unit, state.champion.unit):
        return replace(
            record, note=f"its unit is {result.unit!r}, but the model's is {state.champion.unit!r}"
        )
    moment, window = result.time + context.settings.clock_offset, context.settings.pairing_window
    parts = with_late_maintenance(context.history, context.history.frames(moment - window, moment + window))
    if context.frames.newest < moment and not parts:
        return replace(record, note="waiting for frames from its sampling time")
    if not parts:
        return replace(record, note=f"no frame within {format_duration(window)}")
    if state.probe_changed is None:  # a stray frame must not impose its grid on the sample
        parts = [part for part in parts if context.state.probe.has_grid(part.spectra.grid)] or parts
    spectra = concatenate([on_grid(part.spectra, parts[-1].spectra.grid) for part in parts])
    columns = [_columns(part, result.analyte) for part in parts]
    reasons = np.concatenate([one.reasons for one in columns])
    usable = (reasons & _BARRED) == 0
    pair = pair_frames(spectra, usable, moment, window)
    if isinstance(pair, str):
        faults = 0 if usable.any() else int(np.bitwise_or.reduce(reasons)) & _BARRED
        return replace(record, note=f"{pair} ({explain(faults)[1]})" if faults else pair)
    name = save_spectrum(context.history, spectra.grid, pair.spectrum(spectra))
    models = [one.model for one in columns for _ in one.reasons]
    nearest = pair.rows[pair.shares.argmax()]
    record = replace(record, state=LabState.PAIRED, spectrum=name, model=models[nearest])
    numbers = np.hstack([one.numbers for one in columns])
    reading, lower, upper = (numbers[:, pair.rows] @ pair.shares).tolist()
    return record if np.isnan(reading) else _compare(record, reading, lower, upper, state.stretch_at(moment))


class _Columns(NamedTuple):
    reasons: Reasons
    numbers: Floats  # value, lower and upper, as published
    model: str


def _columns(part: Published, analyte: str) -> _Columns:
    readings = part.readings
    if analyte not in readings.analytes:
        return _Columns(part.checks, np.full((3, len(part.checks)), np.nan), "")
    row = readings.analytes.index(analyte)
    numbers = np.array([readings.value[row], readings.lower[row], readings.upper[row]])
    return _Columns(part.checks | readings.reasons[row] & np.uint32(NO_VALUE), numbers, readings.models[row])


def _compare(record: LabRecord, reading: float, lower: float, upper: float, stretch: float) -> LabRecord:
    record = replace(record, reading=reading, lower=lower, upper=upper)
    residual = record.result.value - reading
    censored = record.result.censored
    if (censored == "<" and residual >= 0) or (censored == ">" and residual <= 0):
        return replace(record, note="the reading agrees with the detection limit, so there is no residual")
    half_width = max((upper - lower) / 2, 1e-9 * abs(reading), 1e-30)
    return replace(
        record,
        residual=residual,
        standardised=Z90 * residual / half_width,
        own_half_width=half_width / stretch,
    )
