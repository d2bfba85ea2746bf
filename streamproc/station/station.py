"""The one station logic. It opens no socket or file and reads no clock, so whatever drives it with the same
inputs in the same order gets the same readings and decisions, wherever the batches are cut."""

from collections.abc import Iterable
from operator import lt

import numpy as np

from streamproc.calibration.model import Model
from streamproc.domain.arrays import Mask, Times
from streamproc.domain.events import Event, EventKind
from streamproc.domain.flags import Reason
from streamproc.domain.grid import Grid
from streamproc.domain.labs import LabResult
from streamproc.domain.readings import Readings, join_readings
from streamproc.domain.spectra import Spectra
from streamproc.domain.timeline import frame_times
from streamproc.domain.times import LATEST
from streamproc.station.active_models import ActiveModels, models_in_force
from streamproc.station.alarms.frames import FrameAlarms
from streamproc.station.context import StationContext
from streamproc.station.drift.assessment import after_cleaning
from streamproc.station.history import History, Published
from streamproc.station.labs.processor import LabProcessor
from streamproc.station.lifecycle.analyte_state import FitJob
from streamproc.station.lifecycle.fits import FitRequest, FitResult
from streamproc.station.lifecycle.policy import UpdatePolicy
from streamproc.station.lifecycle.registry import ModelRegistry
from streamproc.station.lifecycle.training import build_request
from streamproc.station.quality.checks import ProbeChecks
from streamproc.station.quality.visits import LONGEST_VISIT, MAINTENANCE_MARKS, RENEWALS
from streamproc.station.settings import StationSettings


class Station:
    """Picks up where its history's last checkpoint left off."""

    def __init__(self, history: History, settings: StationSettings | None = None) -> None:
        self._context = StationContext(history, settings)
        self._checks = ProbeChecks(self._context)
        self._alarms = FrameAlarms(self._context)
        self._registry = ModelRegistry(self._context)
        self._policy = UpdatePolicy(self._context, self._registry)
        self._labs = LabProcessor(self._context, self._checks, self._alarms, self._policy)
        self._models = ActiveModels(models_in_force(self._context), history.model)
        self._may_want_fits = True

    def prepare(self, grid: Grid | None = None) -> None:
        """Compile the models ahead of the first frame: for a grid, or for the one they were calibrated on."""
        self._models.prepare(grid)

    def take_frames(self, spectra: Spectra, received: int | None = None) -> Readings:
        """Score frames in their order of arrival. `received` is the service's clock then, or None in a backtest."""
        times = frame_times(spectra)
        if not len(times):
            return self._models.read(spectra, np.zeros(0, np.uint32))
        moments, probe = times.tolist(), self._context.state.probe
        in_order = all(map(lt, [self._context.frames.newest, *moments], moments))
        if in_order and moments[-1] < self._next_stop() and probe.after(spectra) is probe:
            return self._publish(spectra)
        return self._take_in_runs(spectra, times)

    def _next_stop(self) -> int:
        return min(self._context.frames.day_end, self.next_pairing)

    @property
    def next_pairing(self) -> int:
        """No frame in time order and before this time can make the station want a fit."""
        due = self._context.state.pairings_due
        return due[0][0] if due else LATEST

    def _publish(self, spectra: Spectra, late: Mask | None = None) -> Readings:
        """`late` marks the frames that are not the newest so far, if there are any."""
        checks = self._checks.check(spectra)
        published = Published(spectra, checks, self._models.read(spectra, checks))
        if late is not None:
            self._trust_known_probe(published, late)
        self._context.history.add_frames(published)
        if late is None:
            self._alarms.take(published)
        elif not late.all():
            self._alarms.take(published.take(~late))
        return published.readings

    def _trust_known_probe(self, published: Published, late: Mask) -> None:
        """Late frames tell nothing of which probe is there now, but may be from the model's own."""
        state, readings = self._context.state, published.readings
        probe = state.probe.after(published.spectra)
        for row, analyte in enumerate(readings.analytes):
            if probe.is_among(state.analytes[analyte].known_probes):
                readings.reasons[row, late] &= ~np.uint32(Reason.PROBE_CHANGED)

    def _take_in_runs(self, spectra: Spectra, times: Times) -> Readings:
        """Cut the batch after each frame that does more than get a reading."""
        context, oldest = self._context, int(times.min())
        if context.state.first_frame is None or oldest < context.state.first_frame:
            context.state.first_frame, context.changed = oldest, True
        newest_before = np.maximum.accumulate(np.concatenate(([context.frames.newest], times[:-1])))
        late = times <= newest_before
        touched = self._labs.near_late_frames(times, late)
        # Only a frame that is not late says which probe is there now, so the first such starts a run.
        first_fresh = len(times) if late.all() else int(late.argmin())
        parts, start = [], 0
        for cut in sorted({first_fresh, len(times), *(row + 1 for row in touched)}):
            while start < cut:
                if start == first_fresh:
                    self._note_probe(spectra, int(times[start]))
                stops = times[start:cut] >= self._next_stop()
                end = start + int(stops.argmax()) + 1 if stops.any() else cut
                run, last = slice(start, end), int(times[end - 1])
                parts.append(self._publish(spectra.take(run), late[run] if late[run].any() else None))
                for record in touched.get(end - 1, ()):
                    self._labs.await_frames(record, after=last - 1)
                self._stop_at(last)
                start = end
        return join_readings(parts)

    def _stop_at(self, time: int) -> None:
        if time >= self.next_pairing:
            self._labs.pair_due(time)
            self._refresh()
        if time >= self._context.frames.day_end:
            self._alarms.close_day(self._checks.cleaning_due)

    def _note_probe(self, spectra: Spectra, time: int) -> None:
        state = self._context.state
        before, state.probe = state.probe, state.probe.after(spectra)
        self._context.changed |= state.probe is not before
        if change := before.change_to(state.probe):
            self._context.advance(time)
            self._registry.probe_changed(time, change, before)
            self._refresh()

    def take_lab(self, result: LabResult) -> None:
        """A new result, a correction or a withdrawal. The same result again changes nothing."""
        self._labs.take(result)
        self._refresh()

    def take_event(self, event: Event) -> None:
        context = self._context
        if context.history.record(Event, event.key) == event:
            return
        context.history.add(event)
        self._checks.take_event(event)
        if event.kind is EventKind.PROBE_SWAP:
            self._registry.probe_changed(event.time, "the probe was swapped")
        if event.kind in RENEWALS and not self._checks.cleaning_due:
            self._alarms.note_cleaning(due=False)
            after_cleaning(context, event.time)
        if event.kind in MAINTENANCE_MARKS:
            # Logged late, it bars or frees frames that results have been held against already.
            reach = LONGEST_VISIT + context.settings.pairing_window + abs(context.settings.clock_offset)
            self._labs.pair_again(event.time - reach, event.time + reach)
        self._refresh()

    def new_fit_jobs(self) -> list[FitJob]:
        """Each job is handed out once, and again by a station rebuilt before its result came."""
        if not self._may_want_fits:
            return []
        if self._labs.continue_rebuilds():
            self._refresh()
        self._may_want_fits = False
        return self._policy.new_jobs()

    def request(self, job: FitJob) -> FitRequest | None:
        """None for a job that has been answered or overtaken."""
        return build_request(self._context, job)

    def fits_wanted(self) -> list[FitRequest]:
        """The new jobs, as requests."""
        return [request for job in self.new_fit_jobs() if (request := self.request(job))]

    @property
    def fits_pending(self) -> int:
        return self._policy.pending

    def take_fit(self, result: FitResult) -> None:
        self._policy.take_fit(result)
        self._refresh()

    def fit_failed(self, job: FitJob, why: str) -> None:
        self._policy.fit_failed(job, why)
        self._refresh()

    def install(self, models: Iterable[Model], provisional: bool = False) -> None:
        """`provisional` is for models from elsewhere: they serve, corrected, until the station has its own."""
        self._registry.install(models, provisional)
        self._refresh()

    def pin(self, analyte: str, model_id: str | None = None) -> None:
        self._registry.pin(analyte, model_id)
        self._refresh()

    def unpin(self, analyte: str) -> None:
        self._registry.unpin(analyte)
        self._refresh()

    def rollback(self, analyte: str, model_id: str | None = None) -> None:
        self._registry.rollback(analyte, model_id)
        self._refresh()

    def retune(self, analyte: str) -> None:
        self._policy.retune(analyte, "an operator asked for it")
        self._refresh()

    def _refresh(self) -> None:
        self._context.changed = self._may_want_fits = True
        self._models = ActiveModels(models_in_force(self._context), self._context.history.model, self._models)

    def checkpoint(self) -> None:
        self._checks.checkpoint()
        self._context.checkpoint()
