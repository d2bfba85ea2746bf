"""Playing a record through the station logic, forward in time, to see what the service would have done."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from streamproc.calibration.model import Model
from streamproc.domain.alarms import Alarm
from streamproc.domain.errors import InputError
from streamproc.domain.events import Event
from streamproc.domain.flags import Reason
from streamproc.domain.labs import LabResult
from streamproc.domain.readings import Readings
from streamproc.domain.records import Decision, DriftStatus, LabRecord, Record
from streamproc.domain.spectra import Spectra
from streamproc.domain.timeline import Input, frame_times, in_arrival_order, interleave
from streamproc.domain.times import DAY, EARLIEST, LATEST, format_duration, now
from streamproc.domain.units import AbsorbanceUnit
from streamproc.station.backtest.series import Series
from streamproc.station.clock import is_factory_date, split_at_wild_dates
from streamproc.station.history import Published
from streamproc.station.lifecycle.fits import run_fit
from streamproc.station.memory_history import MemoryHistory
from streamproc.station.settings import StationSettings
from streamproc.station.station import Station
from streamproc.station.summary import summarise


@dataclass(frozen=True, eq=False)
class Backtest:
    readings: list[Readings]  # after the warm-up, in time order, each with a row for every analyte
    warmup_end: int
    labs: list[LabRecord]
    drift: list[DriftStatus]
    decisions: list[Decision]
    alarms: list[Alarm]
    history: MemoryHistory
    settings: StationSettings
    lab_delay: int
    calibrated_until: int = EARLIEST  # the last time in this record that an installed model was calibrated on

    @property
    def analytes(self) -> tuple[str, ...]:
        return self.readings[0].analytes

    def unit(self, analyte: str) -> str:
        modelled = (
            one.unit for one in summarise(self.history).analytes if one.analyte == analyte and one.model
        )
        reported = (record.result.unit for record in self.labs if record.result.analyte == analyte)
        return next(modelled, None) or next(reported, "")

    def series(self, analyte: str) -> Series:
        row = self.analytes.index(analyte)
        value, lower, upper = (
            np.concatenate([getattr(part, name)[row] for part in self.readings])
            for name in ("value", "lower", "upper")
        )
        times = np.concatenate([part.times for part in self.readings if part.times is not None])
        return Series("streamproc", times, value, lower, upper)


def backtest(
    spectra: Spectra | Sequence[Spectra],
    labs: Iterable[LabResult],
    *,
    warmup: int = 60 * DAY,
    lab_delay: int = 3 * DAY,
    events: Iterable[Event] = (),
    models: Sequence[Model] = (),
    provisional: bool = False,
    settings: StationSettings | None = None,
    progress: Callable[[float], None] | None = None,
) -> Backtest:
    """The station starts with `models`, or with none, and learns each result `lab_delay` after its sampling.

    It runs through the warm-up as at any other time; only the readings of that period are left out.
    """
    batches = [batch for batch in ([spectra] if isinstance(spectra, Spectra) else spectra) if len(batch)]
    labs, settings = list(labs), settings or StationSettings()
    _check_record(batches, warmup, lab_delay)
    first, last = _span(batches, warmup)
    analytes = tuple(sorted({result.analyte for result in labs} | {model.analyte for model in models}))
    if not analytes:
        raise InputError("there are no lab results and no model, so there is nothing to score with")
    history = _BacktestHistory()
    station = Station(history, settings)
    station.install(models, provisional)
    for time, item in in_arrival_order(interleave(batches), labs, events, lab_delay):
        if isinstance(item, Spectra) and frame_times(item)[-1] > last:
            feed(station, item.take(frame_times(item) <= last))
            feed(
                station, item.take(frame_times(item) > last), received=last
            )  # which shows that they are ahead
        else:
            feed(station, item)
        if progress:
            progress(min(1.0, max(0.0, (time - first) / max(1, last - first))))
    station.checkpoint()
    return Backtest(
        [_with_every_analyte(part, analytes) for part in history.frames(first + warmup, LATEST)],
        first + warmup,
        history.records(LabRecord),
        history.records(DriftStatus),
        history.records(Decision),
        history.alarms,
        history,
        settings,
        lab_delay,
        EARLIEST if provisional else _calibrated_until(models, first, last),
    )


def _calibrated_until(models: Sequence[Model], first: int, last: int) -> int:
    times = (model.samples.spectra.times for model in models)
    inside = (own[(first <= own) & (own <= last)] for own in times if own is not None)
    return max((int(own.max(initial=EARLIEST)) for own in inside), default=EARLIEST)


def feed(station: Station, item: Input, received: int | None = None) -> None:
    """Give a station one input, and every fit that it asks for at once: before the very next frame."""
    if isinstance(item, Spectra):
        times, done = frame_times(item), 0
        while done < len(times):
            end = max(done, int(np.searchsorted(times, station.next_pairing))) + 1
            run = item if done == 0 and end >= len(times) else item.take(slice(done, end))
            station.take_frames(run, received)
            run_wanted_fits(station)
            done = end
        return
    if isinstance(item, LabResult):
        station.take_lab(item)
    else:
        station.take_event(item)
    run_wanted_fits(station)


def run_wanted_fits(station: Station) -> None:
    while requests := station.fits_wanted():
        for request in requests:
            try:
                result = run_fit(request)
            except (ValueError, ArithmeticError) as error:
                station.fit_failed(request, f"{type(error).__name__}: {error}")
            else:
                station.take_fit(result)


class _BacktestHistory(MemoryHistory):
    """Also keeps each alarm's whole history."""

    def __init__(self) -> None:
        super().__init__()
        self.alarms: list[Alarm] = []

    def add(self, record: Record) -> None:
        super().add(record)
        if isinstance(record, Alarm):
            self.alarms.append(record)


def _check_record(batches: Sequence[Spectra], warmup: int, lab_delay: int) -> None:
    if not batches:
        raise InputError("there are no spectra to play")
    if warmup < 0 or lab_delay < 0:
        raise InputError("the warm-up and the lab's delay cannot be negative")
    if any(batch.unit is not AbsorbanceUnit.PER_METRE for batch in batches):
        raise InputError(
            "a station works in Abs/m, and these spectra are in AU: give their path length (--path-mm)"
        )
    times = [frame_times(batch) for batch in batches]
    if any((np.diff(own) <= 0).any() for own in times) or not np.diff(np.sort(np.concatenate(times))).all():
        raise InputError("spectra must be in time order, with no time repeated")


def _span(batches: Sequence[Spectra], warmup: int) -> tuple[int, int]:
    """The first and the last time, without a reset clock's, and without those that leap into the future."""
    today, times = now(), np.sort(np.concatenate([frame_times(batch) for batch in batches]))
    first = last = int(times[0])
    for leap in np.flatnonzero(np.diff(times) > 365 * DAY):
        if not is_factory_date(first):
            break
        first = int(times[leap + 1])
    for batch in interleave(batches):
        for run, wild in split_at_wild_dates(batch, last, today):
            last = last if wild else int(frame_times(run)[-1])
    if first + warmup > last:
        raise InputError(
            f"the spectra span {format_duration(last - first)}, so none is left after a warm-up of "
            f"{format_duration(warmup)}: give a shorter --warmup"
        )
    return first, last


def _with_every_analyte(published: Published, analytes: tuple[str, ...]) -> Readings:
    """An analyte that has no model yet gets rows that say so."""
    readings = published.readings
    if readings.analytes == analytes:
        return readings
    rows = [analytes.index(name) for name in readings.analytes]
    value, lower, upper = np.full((3, len(analytes), len(readings)), np.nan)
    reasons = np.tile(published.checks | np.uint32(Reason.NO_MODEL), (len(analytes), 1))
    value[rows], lower[rows], upper[rows] = readings.value, readings.lower, readings.upper
    reasons[rows] = readings.reasons
    models = dict(zip(readings.analytes, readings.models, strict=True))
    names = tuple(models.get(name, "") for name in analytes)
    return Readings(analytes, names, value, lower, upper, reasons, readings.times)
