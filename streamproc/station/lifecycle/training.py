"""The bounded snapshot of samples that a fit is given."""

import hashlib
from collections import Counter
from dataclasses import replace
from itertools import groupby

import numpy as np
from msgspec import Struct

from streamproc.calibration.pairing import on_grid
from streamproc.calibration.samples import CENSORING, Samples
from streamproc.domain.arrays import Absorbance, Floats, Indices
from streamproc.domain.grid import Grid
from streamproc.domain.records import LabRecord, LabState
from streamproc.domain.spectra import Spectra
from streamproc.domain.timeline import frame_times
from streamproc.domain.times import DAY, EARLIEST
from streamproc.station.context import StationContext
from streamproc.station.history import History
from streamproc.station.lifecycle.fits import FitJob, FitRequest
from streamproc.station.settings import StationSettings
from streamproc.station.state import AnalyteState, FitKind, Job, Paired, load_state, save_state

_LOOK_BACK = 4  # times as many results as a fit may take are considered for it
_OWN_RESULTS_ONLY = (FitKind.CALIBRATE, FitKind.CORRECT)


class _Kept(Struct, array_like=True):
    grid: bytes
    absorbance: bytes


def keep_spectrum(history: History, grid: Grid, absorbance: Absorbance) -> str:
    """Remember a paired spectrum, so that no fit has to find and pair its frames again."""
    kept = _Kept(grid.key, absorbance.astype("<f4").tobytes())
    name = hashlib.blake2b(kept.grid + kept.absorbance, digest_size=10).hexdigest()
    save_state(history, f"spectrum/{name}", kept)
    return name


def count_usable(book: StationContext, analyte: str, track: AnalyteState) -> int:
    """Sampling times that count towards a calibration of the station's own. Replicates count once."""
    records, unit = _candidates(book, analyte, track, _calibration_start(track))
    return len({one.time for one in records if _trains(one, unit) and not one.result.censored})


def plan_job(book: StationContext, analyte: str, track: AnalyteState, kind: FitKind, number: int) -> Job:
    standing = track.standing
    since = _calibration_start(track) if standing is None or kind in _OWN_RESULTS_ONLY else standing.since
    records, unit = _candidates(book, analyte, track, since)
    offset = book.settings.clock_offset  # samples carry the probe's time, as a calibration's do
    results = [_row(record, offset) for record in records if _trains(record, unit)]
    rows = _thin(np.array([result.value for result in results]), book.settings.max_samples)
    superseded = {record.time + offset for record in records if record.state is not LabState.UNPAIRED}
    return Job(number, kind, unit, [results[row] for row in rows], sorted(superseded), since=since)


def _calibration_start(track: AnalyteState) -> int:
    if track.probe_changed is not None:
        return track.probe_changed
    return track.standing.since if track.standing else EARLIEST


def _candidates(
    book: StationContext, analyte: str, track: AnalyteState, since: int
) -> tuple[list[LabRecord], str]:
    """Recent records, and the unit to fit in: the model's, or else the one that most results have."""
    records = book.lab_records(analyte, _LOOK_BACK * book.settings.max_samples, since)
    if track.standing is not None:
        return records, track.standing.unit
    units = Counter(record.result.unit for record in records if record.state is LabState.PAIRED)
    return records, max(units, key=units.__getitem__, default="")


def same_unit(one: str, other: str) -> bool:
    return one.lower() == other.lower()


def _trains(record: LabRecord, unit: str) -> bool:
    return record.state is LabState.PAIRED and same_unit(record.result.unit, unit)


def _thin(values: Floats, most: int) -> Indices:
    """The newest samples, and older ones spread over the range of values, so that past storms are kept."""
    if len(values) <= most:
        return np.arange(len(values))
    newest = 2 * most // 3
    older = np.argsort(values[:-newest], kind="stable")
    spread = older[np.linspace(0, len(older) - 1, most - newest).round().astype(int)]
    return np.concatenate([np.sort(spread), np.arange(len(values) - newest, len(values))])


def requested_fit(history: History, settings: StationSettings, order: FitJob) -> FitRequest | None:
    """An order's request, as of the history's last checkpoint. It only reads, so any process can ask."""
    return build_request(StationContext(history, settings), order)


def build_request(book: StationContext, order: FitJob) -> FitRequest | None:
    """None for an order that has been answered or overtaken."""
    history, settings, analyte = book.history, book.settings, order.analyte
    track = book.state.tracks.get(analyte)
    if track is None or track.job is None or track.job.number != order.number:
        return None
    standing, job = track.standing, track.job
    origin = history.model(standing.origin) if standing and standing.origin else None
    parts = _recall_samples(history, analyte, job.unit, job.results)
    if origin is not None and job.kind not in _OWN_RESULTS_ONLY:
        parts.insert(0, _installed_samples(origin.samples, job))
    samples = _join(analyte, job.unit, parts)
    most = max(settings.max_samples, len(origin.samples) if origin else 0)
    model = None
    if job.kind is FitKind.CORRECT:
        model = origin
    elif standing is not None and not standing.provisional:
        model = history.model(standing.model)
    return FitRequest(
        analyte=analyte,
        number=job.number,
        kind=job.kind,
        samples=samples.take(_thin(samples.values, most)),
        model=model,
        rival=history.model(job.rival) if job.rival else None,
        holdout=job.holdout,
        margin=job.margin,
        recipe=settings.recipe,
        recipe_settings=dict(settings.recipe_settings),
        seed=settings.seed,
    )


def paired_samples(
    history: History, analyte: str, unit: str, records: list[LabRecord], clock_offset: int
) -> Samples:
    rows = [_row(record, clock_offset) for record in records]
    return _join(analyte, unit, _recall_samples(history, analyte, unit, rows))


def _row(record: LabRecord, clock_offset: int) -> Paired:
    return Paired(record.time + clock_offset, record.result.value, record.result.censored, record.spectrum)


def _recall_samples(history: History, analyte: str, unit: str, results: list[Paired]) -> list[Samples]:
    """A part for each run of results on one grid."""
    recalled = [(_recall_spectrum(history, result.spectrum), result) for result in results]
    parts = []
    for grid, run in groupby(recalled, lambda pair: pair[0].grid):
        kept, own = zip(*run, strict=True)
        absorbance = np.frombuffer(b"".join(one.absorbance for one in kept), "<f4").reshape(len(own), -1)
        spectra = Spectra(Grid.shared(grid), absorbance, np.array([result.time for result in own]))
        values = np.array([result.value for result in own])
        censored = np.array([CENSORING[result.censored] for result in own])
        parts.append(Samples(analyte, unit, spectra, values, censored))
    return parts


def _recall_spectrum(history: History, name: str) -> _Kept:
    kept = load_state(history, f"spectrum/{name}", _Kept)
    assert kept is not None
    return kept


def _installed_samples(samples: Samples, job: Job) -> Samples:
    times = samples.spectra.times
    if times is not None:
        return samples.take(~np.isin(times, job.superseded))
    if not job.results:
        return samples
    # Bench samples have no times. Beside a station's results they count as the distant past.
    times = job.results[0].time - 365 * DAY - DAY * np.arange(len(samples), 0, -1)
    return replace(samples, spectra=replace(samples.spectra, times=times, samples=None))


def _join(analyte: str, unit: str, parts: list[Samples]) -> Samples:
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
