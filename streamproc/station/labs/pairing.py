"""Pairing a lab result with a station's stored frames, and with the reading that was published for them."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from streamproc.calibration.pairing import LONGEST_COMPOSITE, TOO_LONG, on_grid, pair_period, sampling_period
from streamproc.calibration.samples import Samples
from streamproc.domain.arrays import Absorbance, Floats, Reasons
from streamproc.domain.flags import NO_VALUE, PROBE_FAULTS, Reason, explain
from streamproc.domain.grid import Grid
from streamproc.domain.labs import LabResult
from streamproc.domain.marks import rejected
from streamproc.domain.records import LabRecord, LabState
from streamproc.domain.spectra import concatenate
from streamproc.domain.timeline import frame_times
from streamproc.domain.times import format_duration
from streamproc.station.active_models import ActiveModel, ActiveModels, allowed_sensor
from streamproc.station.context import StationContext
from streamproc.station.history import Published
from streamproc.station.labs.residuals import Z90
from streamproc.station.lifecycle.analyte_state import AnalyteState, Phase
from streamproc.station.lifecycle.nearby_frames import allowed_lag, read_nearby
from streamproc.station.lifecycle.registry import saved_champion
from streamproc.station.lifecycle.training import paired_samples, same_unit, save_spectrum
from streamproc.station.quality.visits import with_late_maintenance
from streamproc.station.sensors.lookup import values_for_frames

# A new probe that misses the model's band is sound, and its samples are what the next model needs.
_BARRED = (PROBE_FAULTS | NO_VALUE) & ~int(Reason.GRID_MISSES_BAND)
_UNFAMILIAR = int(Reason.OUTSIDE_CALIBRATION | Reason.OTHER_PROCESSING)
_GAIN_STEP = int(Reason.GAIN_STEP)


def pair_result(context: StationContext, state: AnalyteState, result: LabResult) -> tuple[LabRecord, bool]:
    """The record, and whether there are frames from its sampling time, usable or not."""
    assert result.time is not None
    record = LabRecord(result.time, result, LabState.UNPAIRED)
    if result.withdrawn:
        return replace(record, state=LabState.WITHDRAWN), False
    if state.champion is not None and not same_unit(result.unit, state.champion.unit):
        return replace(
            record, note=f"its unit is {result.unit!r}, but the model's is {state.champion.unit!r}"
        ), False
    (start, end), window = (
        sampling_period(result, context.settings.clock_offset),
        context.settings.pairing_window,
    )
    if end - start > LONGEST_COMPOSITE:
        return replace(record, note=TOO_LONG), False
    if start < end and context.frames.newest < end:
        return replace(record, note="waiting for frames up to the end of its period"), False
    parts = with_late_maintenance(context.history, context.history.frames(start - window, end + window))
    if context.frames.newest < start and not parts:
        return replace(record, note="waiting for frames from its sampling time"), False
    if not parts:
        return replace(
            record,
            note="no frame in its period" if start < end else f"no frame within {format_duration(window)}",
        ), False
    if state.probe_changed is None:  # a stray frame must not impose its grid on the sample
        parts = [part for part in parts if context.state.probe.has_grid(part.spectra.grid)] or parts
    # A model from the network is no judge of this probe until it has been borne out.
    unproven = state.phase is Phase.PROVISIONAL and bool(state.champion and state.champion.from_network)
    paired = pair_published(context, parts, result, by_model=not unproven)
    if isinstance(paired, str):
        return replace(record, note=paired), True
    name = save_spectrum(context.history, paired.grid, paired.absorbance)
    record = replace(
        record, state=LabState.PAIRED, spectrum=name, model=paired.model, gain_step=paired.gain_step
    )
    if not np.isnan(paired.reading):
        record = replace(record, reading=paired.reading, lower=paired.lower, upper=paired.upper)
    return with_residual(context, state, record), True


class PairedFrames(NamedTuple):
    """The spectrum at a result's sampling time, and what was published for it, which may be NaN."""

    grid: Grid
    absorbance: Absorbance
    model: str
    gain_step: bool
    reading: float
    lower: float
    upper: float


def pair_published(
    context: StationContext, parts: list[Published], result: LabResult, by_model: bool = True
) -> PairedFrames | str:
    """Pair a result with the sound frames among those around it, or say why none serve.

    `by_model` also bars the frames that the model of the time could not read.
    """
    start, end = sampling_period(result, context.settings.clock_offset)
    window = context.settings.pairing_window
    spectra = concatenate([on_grid(part.spectra, parts[-1].spectra.grid) for part in parts])
    columns = [_columns(part, result.analyte) for part in parts]
    reasons = np.concatenate([one.reasons for one in columns] if by_model else [one.checks for one in parts])
    usable = (reasons & _BARRED) == 0
    pair = pair_period(spectra, usable, start, end, window)
    if isinstance(pair, str):
        faults = 0 if usable.any() and start == end else int(np.bitwise_or.reduce(reasons)) & _BARRED
        return f"{pair} ({explain(faults)[1]})" if faults else pair
    marks = context.history.marks()
    if marks and (barred := rejected(marks, result.analyte, frame_times(spectra))).any():
        pair = pair_period(spectra, usable & ~barred, start, end, window)
        if isinstance(pair, str):
            return "a reviewer has invalidated or doubted its frames"
    models = [one.model for one in columns for _ in one.reasons]
    return PairedFrames(
        spectra.grid,
        pair.spectrum(spectra),
        models[pair.rows[pair.shares.argmax()]],
        bool((reasons[pair.rows] & _GAIN_STEP).any()),
        *(np.hstack([one.numbers for one in columns])[:, pair.rows] @ pair.shares).tolist(),
    )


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


def with_residual(context: StationContext, state: AnalyteState, record: LabRecord) -> LabRecord:
    """A paired result against the reading that was published, or that would have been but for a mistake.

    With a lag, that is the same model's reading of the later frames.
    """
    moment, value = record.time + context.settings.clock_offset, record.result.value
    stretch, revised = state.stretch_at(moment), state.revised_model_at(moment)
    record = replace(record, note="", residual=None, standardised=None, own_half_width=None)
    reading, lower, upper = record.reading, record.lower, record.upper
    if revised is not None or allowed_lag(context, state) is not None:
        model = record.model if revised is None else revised
        estimate = read_sample(context, record, model, stretch) if model else None
        reading, lower, upper = estimate[:3] if estimate else (None, None, None)
    if reading is None or lower is None or upper is None:
        return record
    residual, censored = value - reading, record.result.censored
    if (censored == "<" and residual >= 0) or (censored == ">" and residual <= 0):
        return replace(record, note="the reading agrees with the detection limit, so there is no residual")
    half_width = max(upper - reading if residual > 0 else reading - lower, 1e-9 * abs(reading), 1e-30)
    standardised = Z90 * residual / half_width
    return replace(record, residual=residual, standardised=standardised, own_half_width=half_width / stretch)


class Estimate(NamedTuple):
    value: float
    lower: float
    upper: float
    unfamiliar: bool


def sample_of(context: StationContext, record: LabRecord) -> Samples:
    """Give a result with its spectrum at the lag of the model in force."""
    result, state, offset = (
        record.result,
        context.state.analytes[record.result.analyte],
        context.settings.clock_offset,
    )
    sample = paired_samples(context.history, result.analyte, result.unit, [record], offset)
    if result.end or (lag := allowed_lag(context, state)) is None:
        return sample
    period = state.calibration_start, state.clock(context.now)
    nearby = read_nearby(context, sample, {record.time + offset: (lag, lag)}, period)
    return nearby.at_lag(sample, lag) if nearby else sample


def read_sample(
    context: StationContext, record: LabRecord, model: str, stretch: float = 1.0
) -> Estimate | None:
    """What a model makes of a result's spectrum, if it can read it."""
    history, spectra = context.history, sample_of(context, record).spectra
    as_used = saved_champion(history, model) if context.sensor_names and not record.result.end else None
    sensor = allowed_sensor(as_used.sensor, context.settings) if as_used else None
    models = ActiveModels([ActiveModel(record.result.analyte, model, stretch, sensor=sensor)], history.model)
    lag = allowed_lag(context, context.state.analytes[record.result.analyte])
    sensors = values_for_frames(history, models.sensors, frame_times(spectra) + (lag or 0))
    readings = models.read(spectra, np.zeros(1, np.uint32), sensors)
    value, lower, upper = (column.item() for column in (readings.value, readings.lower, readings.upper))
    unfamiliar = bool(readings.reasons.item() & _UNFAMILIAR)
    return None if np.isnan(value) else Estimate(value, lower, upper, unfamiliar)
