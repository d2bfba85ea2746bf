"""The bounded snapshot of samples that a fit is given."""

import hashlib
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from itertools import groupby

import numpy as np
from msgspec import Struct
from msgspec.structs import asdict

from streamproc.calibration.lag import MOST_SEARCHED, NearbyFrames
from streamproc.calibration.model import Model
from streamproc.calibration.pairing import on_grid
from streamproc.calibration.predictors.sensor import SampledSensor
from streamproc.calibration.samples import CENSORING, Samples
from streamproc.domain.arrays import Absorbance, Floats, Indices, Mask
from streamproc.domain.grid import Grid
from streamproc.domain.marks import rejected
from streamproc.domain.records import LabRecord, LabState
from streamproc.domain.spectra import Spectra
from streamproc.domain.timeline import frame_times
from streamproc.domain.times import DAY, HOUR, LATEST
from streamproc.station.context import StationContext
from streamproc.station.history import History
from streamproc.station.lifecycle.analyte_state import AnalyteState
from streamproc.station.lifecycle.fits import FitRequest
from streamproc.station.lifecycle.jobs import FitJob, FitKind, PairedResult
from streamproc.station.lifecycle.nearby_frames import allowed_lag, read_nearby
from streamproc.station.sensors.lookup import values_for_samples
from streamproc.station.settings import StationSettings
from streamproc.station.state import load_state, save_state

_LONGEST_PAUSE = HOUR  # between the station's clock and its last stored frame
_LOOK_BACK = 4  # times as many results as a fit may take are considered for it
_MISPAIRED = 30  # the most by which a storm's frames may differ from those some hours away
MOST_OFFERED = 100  # results of one analyte, the newest
MOST_BORROWED = 200  # in one fit, whose cost grows with their cube
OFFER_NAME = "offer/{}"
_OWN_RESULTS_ONLY = (FitKind.CALIBRATE, FitKind.CORRECT)


class _SavedSpectrum(Struct, array_like=True):
    grid: bytes
    absorbance: bytes


def save_spectrum(history: History, grid: Grid, absorbance: Absorbance) -> str:
    """Save a paired spectrum, so that no fit has to find and pair its frames again."""
    kept = _SavedSpectrum(grid.key, absorbance.astype("<f4").tobytes())
    name = hashlib.blake2b(kept.grid + kept.absorbance, digest_size=10).hexdigest()
    save_state(history, f"spectrum/{name}", kept)
    return name


def count_usable(context: StationContext, analyte: str, state: AnalyteState) -> int:
    """Sampling times that count towards a calibration of the station's own. Replicates count once."""
    records, unit = _candidates(context, analyte, state, state.calibration_start)
    return len({one.time for one in records if _trains(one, unit) and not one.result.censored})


def plan_job(
    context: StationContext, analyte: str, state: AnalyteState, kind: FitKind, number: int
) -> FitJob:
    champion = state.champion
    afresh = kind in _OWN_RESULTS_ONLY or kind is FitKind.BORROW
    since = state.calibration_start if champion is None or afresh else champion.since
    records, unit = _candidates(context, analyte, state, since)
    offset = context.settings.clock_offset  # samples carry the probe's time, as a calibration's do
    results = [_row(record, offset) for record in records if _trains(record, unit)]
    rows = _thin(np.array([result.value for result in results]), context.settings.max_samples)
    superseded = {record.time + offset for record in records if _supersedes(record)}
    confirmed = [record.time + offset for record in records if _is_vouched_for(record, state)]
    chosen = [results[row] for row in rows]
    frame = latest_frame(context) if kind is FitKind.BORROW and not chosen else None
    return FitJob(
        number,
        kind,
        unit,
        chosen,
        sorted(superseded),
        since=since,
        confirmed=confirmed,
        neighbours=[] if kind is FitKind.CORRECT else list(state.neighbours),
        borrow_until=state.clock(LATEST),
        frames_until=state.clock(context.now),
        queried=[_row(one, offset) for one in records if _may_show_lag(one, unit)][-MOST_SEARCHED:],
        example=save_spectrum(context.history, frame.grid, frame.absorbance[0]) if frame else "",
        sensor_names=sorted(filter(context.settings.may_predict, context.sensor_names)),
        composites=[record.time + offset for record in records if record.result.end],
    )


def _may_show_lag(record: LabRecord, unit: str) -> bool:
    queried = record.state is LabState.QUERIED and not (record.contradicted or record.gain_step)
    mispaired = 1 / _MISPAIRED < (1 if record.gross_ratio is None else record.gross_ratio) < _MISPAIRED
    return queried and mispaired and same_unit(record.result.unit, unit)


def _is_vouched_for(record: LabRecord, state: AnalyteState) -> bool:
    """By a person, or by a network's model that foresaw it."""
    from_network = state.champion is not None and state.champion.from_network
    foreseen = record.residual is not None and abs(record.residual) <= (record.own_half_width or 0.0)
    return record.result.confirmed or (from_network and foreseen and record.state is LabState.PAIRED)


def latest_frame(context: StationContext) -> Spectra | None:
    parts = context.history.frames(context.now - _LONGEST_PAUSE, context.now)
    return parts[-1].spectra.take(slice(-1, None)) if parts else None


def believed_results(
    context: StationContext, analyte: str, state: AnalyteState
) -> tuple[list[PairedResult], str]:
    """The newest measured results that the station has no doubt of, and their unit."""
    since = state.champion.since if state.champion else state.calibration_start
    records, unit = _candidates(context, analyte, state, since, MOST_OFFERED + MOST_OFFERED // 4)
    believed = (one for one in records if one.state is LabState.PAIRED and not one.result.censored)
    rows = [_row(one, context.settings.clock_offset) for one in believed if same_unit(one.result.unit, unit)]
    return rows[-MOST_OFFERED:], unit


def offered_results(history: History, analyte: str) -> list[PairedResult]:
    return load_state(history, OFFER_NAME.format(analyte), list[PairedResult]) or []


def _borrowed_samples(history: History, job: FitJob) -> dict[str, Samples]:
    histories = {name: other for name in job.neighbours if (other := history.neighbour(name))}
    offers = {
        name: [one for one in offered_results(other, job.analyte) if one.time <= job.borrow_until]
        for name, other in histories.items()
    }
    places = share_places({name: np.array([one.value for one in own]) for name, own in offers.items()})
    return {
        name: load_samples(histories[name], job.analyte, job.unit, [offers[name][row] for row in rows])
        for name, rows in places.items()
    }


def share_places(offers: Mapping[str, Floats]) -> dict[str, Indices]:
    """Choose which of each neighbour's results, given as values in time order, a fit borrows.

    The neighbours share the places evenly, and one with few results leaves its spare places to the others.
    """
    chosen: dict[str, Indices] = {}
    for done, name in enumerate(sorted(offers, key=lambda name: len(offers[name]))):
        places = (MOST_BORROWED - sum(map(len, chosen.values()))) // (len(offers) - done)
        if len(rows := _thin(offers[name], places)):
            chosen[name] = rows
    return chosen


def _candidates(
    context: StationContext, analyte: str, state: AnalyteState, since: int, count: int = 0
) -> tuple[list[LabRecord], str]:
    """Recent records, and the unit to fit in: the model's, or else the one that most results have."""
    records = context.lab_records(analyte, count or _LOOK_BACK * context.settings.max_samples, since)
    if state.champion is not None:
        return records, state.champion.unit
    units = Counter(record.result.unit for record in records if record.state is LabState.PAIRED)
    return records, max(units, key=units.__getitem__, default="")


def same_unit(one: str, other: str) -> bool:
    return one.lower() == other.lower()


def _supersedes(record: LabRecord) -> bool:
    """Whether it takes the place of a model's sample from the same time."""
    return record.state is not LabState.UNPAIRED and not record.held


def _trains(record: LabRecord, unit: str) -> bool:
    """A contradicted result stays among the samples, since each fit judges it again."""
    return (record.state is LabState.PAIRED or record.contradicted) and same_unit(record.result.unit, unit)


def _thin(values: Floats, most: int) -> Indices:
    """The newest samples, and older ones spread over the range of values, so that past storms are kept."""
    if len(values) <= most:
        return np.arange(len(values))
    newest = 2 * most // 3
    older = np.argsort(values[:-newest], kind="stable")
    spread = older[np.linspace(0, len(older) - 1, most - newest).round().astype(int)]
    return np.concatenate([np.sort(spread), np.arange(len(values) - newest, len(values))])


def awaiting(context: StationContext, analyte: str, number: int) -> AnalyteState | None:
    """The analyte's state, unless its job of this number has been answered or overtaken."""
    state = context.state.analytes.get(analyte)
    return state if state is not None and state.job is not None and state.job.number == number else None


def requested_fit(history: History, settings: StationSettings, job: FitJob) -> FitRequest | None:
    """A job's request, as of the history's last checkpoint. It only reads, so any process can ask."""
    return build_request(StationContext(history, settings), job)


def build_request(context: StationContext, job: FitJob) -> FitRequest | None:
    """None for a job that has been answered or overtaken."""
    if (state := awaiting(context, job.analyte, job.number)) is None:
        return None
    return load_request(context, state, job)


def load_request(context: StationContext, state: AnalyteState, job: FitJob) -> FitRequest:
    history, champion = context.history, state.champion
    origin = history.model(champion.origin) if champion and champion.origin else None
    parts = _load_parts(history, job.analyte, job.unit, job.results)
    if origin is not None and job.kind not in _OWN_RESULTS_ONLY:
        parts.insert(
            0, _installed_samples(origin.samples.take(~_in_rejected_periods(history, origin.samples)), job)
        )
    samples = join_samples(job.analyte, job.unit, parts)
    most = max(context.settings.max_samples, len(origin.samples) if origin else 0)
    model = history.model(champion.model) if champion and state.has_own_calibration else None
    borrowed = _borrowed_samples(history, job)
    if origin and origin.borrowing and origin.borrowing.samples and not borrowed:
        borrowed = origin.borrowing.samples  # from `calibrate`, until the service has a network of its own
    example = load_samples(
        history, job.analyte, job.unit, [PairedResult(0, 0.0, "", job.example)] * bool(job.example)
    )
    samples = samples.take(_thin(samples.values, most))
    lag, times = allowed_lag(context, state), samples.spectra.times
    composites = [time + (lag or 0) for time in job.composites]
    searched = join_samples(
        job.analyte,
        job.unit,
        [*_load_parts(history, job.analyte, job.unit, job.queried * job.searches), samples],
    )
    sensors = values_for_samples(
        history, job.sensor_names, None if times is None else times + (lag or 0), composites
    )
    if origin and origin.sensors and job.kind not in _OWN_RESULTS_ONLY:
        sensors = _with_installed_sensors(context, sensors, samples, origin)
    return FitRequest(
        **asdict(job),
        samples=samples,
        sensors=sensors,
        lag=lag,
        with_queried=searched,
        nearby=_nearby_frames(context, job, samples, lag),
        champion=origin if job.kind is FitKind.CORRECT else model,
        challenger=history.model(job.challenger_id) if job.challenger_id else None,
        settings=context.settings,
        borrowed=borrowed,
        example_spectrum=example.spectra if len(example) and not len(samples) else None,
    )


def _nearby_frames(
    context: StationContext, job: FitJob, samples: Samples, lag: int | None
) -> NearbyFrames | None:
    """A search needs frames at every lag, and any other fit only at the model's."""
    grabs = sorted({result.time for result in job.results + job.queried} - {*job.composites})
    lags = {} if lag is None else dict.fromkeys(grabs, (lag, lag))
    if job.searches and (longest := context.settings.max_lag):
        lags |= dict.fromkeys(grabs[-MOST_SEARCHED:], (-longest, longest))
    return read_nearby(context, samples, lags, (job.since, job.frames_until))


def _with_installed_sensors(
    context: StationContext, sensors: dict[str, SampledSensor], samples: Samples, installed: Model
) -> dict[str, SampledSensor]:
    """An installed model brings its samples' sensor values, which the station's history may lack."""
    times, sensors = frame_times(samples.spectra), dict(sensors)
    for name, theirs in (installed.sensors or {}).items():
        if context.settings.may_predict(name) and installed.samples.spectra.times is not None:
            by_time = dict(zip(installed.samples.spectra.times.tolist(), theirs.values.tolist(), strict=True))
            values = np.array([by_time.get(time, np.nan) for time in times.tolist()])
            values[rejected(context.history.marks(), name, times)] = np.nan
            own = sensors.get(name, SampledSensor(values, theirs.max_age))
            sensors[name] = replace(own, values=np.where(np.isnan(own.values), values, own.values))
    return sensors


def rests_on_changed_results(history: History, model: Model, clock_offset: int) -> bool:
    """Whether one of a model's samples is a lab result that has since been withdrawn, corrected or barred."""
    return has_changed_results(history, model.samples, clock_offset)


def _in_rejected_periods(history: History, samples: Samples) -> Mask:
    times = samples.spectra.times
    return (
        np.zeros(len(samples), bool) if times is None else rejected(history.marks(), samples.analyte, times)
    )


def has_changed_results(history: History, samples: Samples, clock_offset: int) -> bool:
    times = samples.spectra.times
    if times is None or not len(times):
        return False
    records = history.records(LabRecord, int(times.min()) - clock_offset, int(times.max()) - clock_offset)
    current: dict[int, list[float]] = {}
    for record in records:
        if record.result.analyte == samples.analyte and _supersedes(record):
            values = current.setdefault(record.time + clock_offset, [])
            values += [] if record.result.withdrawn else [record.result.value]
    # A result that is still paired has found frames beside the period that a reviewer rejected.
    barred = _in_rejected_periods(history, samples)
    return any(
        not np.isclose(value, current[time], atol=0).any() if time in current else out
        for time, value, out in zip(times.tolist(), samples.values.tolist(), barred.tolist(), strict=True)
    )


def paired_samples(
    history: History, analyte: str, unit: str, records: list[LabRecord], clock_offset: int
) -> Samples:
    return load_samples(history, analyte, unit, [_row(record, clock_offset) for record in records])


def load_samples(history: History, analyte: str, unit: str, results: list[PairedResult]) -> Samples:
    return join_samples(analyte, unit, _load_parts(history, analyte, unit, results))


def _row(record: LabRecord, clock_offset: int) -> PairedResult:
    return PairedResult(
        record.time + clock_offset, record.result.value, record.result.censored, record.spectrum
    )


def _load_parts(history: History, analyte: str, unit: str, results: list[PairedResult]) -> list[Samples]:
    """A part for each run of results on one grid."""
    loaded = [(_load_spectrum(history, result.spectrum), result) for result in results]
    parts = []
    for grid, run in groupby(loaded, lambda pair: pair[0].grid):
        kept, own = zip(*run, strict=True)
        absorbance = np.frombuffer(b"".join(one.absorbance for one in kept), "<f4").reshape(len(own), -1)
        spectra = Spectra(Grid.shared(grid), absorbance, np.array([result.time for result in own]))
        values = np.array([result.value for result in own])
        censored = np.array([CENSORING[result.censored] for result in own])
        parts.append(Samples(analyte, unit, spectra, values, censored))
    return parts


def _load_spectrum(history: History, name: str) -> _SavedSpectrum:
    kept = load_state(history, f"spectrum/{name}", _SavedSpectrum)
    assert kept is not None
    return kept


def _installed_samples(samples: Samples, job: FitJob) -> Samples:
    times = samples.spectra.times
    if times is not None:
        return samples.take(~np.isin(times, job.superseded))
    if not job.results:
        return samples
    # Bench samples have no times. Beside a station's results they count as the distant past.
    times = job.results[0].time - 365 * DAY - DAY * np.arange(len(samples), 0, -1)
    return replace(samples, spectra=replace(samples.spectra, times=times, samples=None))


def join_samples(analyte: str, unit: str, parts: list[Samples]) -> Samples:
    """In time order, on the grid of the newest probe."""
    if len(parts) <= 1:
        return parts[0] if parts else Samples.empty(analyte, unit, Grid([254.0]))
    grid = parts[-1].spectra.grid
    rows = [on_grid(part.spectra, grid).absorbance for part in parts]
    times = np.concatenate([frame_times(part.spectra) for part in parts])
    joined = Samples(
        analyte,
        unit,
        Spectra(grid, np.concatenate(rows, dtype=np.float32), times),
        np.concatenate([part.values for part in parts]),
        np.concatenate([part.censored for part in parts]),
    )
    return joined.take(np.argsort(times, kind="stable"))
