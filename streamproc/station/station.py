"""The one station logic. It opens no socket or file and reads no clock, so whatever drives it with the same
inputs in the same order gets the same readings and decisions, wherever the batches are cut."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import replace
from operator import lt

import numpy as np

from streamproc.calibration.model import Model
from streamproc.domain.arrays import Mask, Reasons, Times
from streamproc.domain.events import Event, EventKind
from streamproc.domain.flags import Reason
from streamproc.domain.grid import Grid
from streamproc.domain.labs import LabResult
from streamproc.domain.marks import Mark
from streamproc.domain.readings import Readings, join_readings
from streamproc.domain.records import ProbeHealth
from streamproc.domain.references import reference_to
from streamproc.domain.sensor_flags import CheckedSensors
from streamproc.domain.sensors import SensorSeries
from streamproc.domain.spectra import Spectra
from streamproc.domain.timeline import frame_times
from streamproc.domain.times import DAY, LATEST
from streamproc.station.active_models import ActiveModels, models_in_force
from streamproc.station.alarms.frames import FrameAlarms
from streamproc.station.clock import LONGEST_DELAY, Clock, ClockState, FrameTiming, Timing
from streamproc.station.context import StationContext
from streamproc.station.drift.assessment import after_cleaning
from streamproc.station.history import History, Published
from streamproc.station.labs.processor import LabProcessor
from streamproc.station.lifecycle.fits import FitRequest, FitResult
from streamproc.station.lifecycle.jobs import FitJob
from streamproc.station.lifecycle.membership import Membership
from streamproc.station.lifecycle.network import Network
from streamproc.station.lifecycle.policy import UpdatePolicy
from streamproc.station.lifecycle.registry import ModelRegistry
from streamproc.station.lifecycle.training import build_request
from streamproc.station.quality.checks import ProbeChecks
from streamproc.station.quality.recheck import Recheck
from streamproc.station.quality.visits import RENEWALS, logged_visits
from streamproc.station.sensors.lookup import values_for_frames
from streamproc.station.sensors.monitor import SensorMonitor
from streamproc.station.sensors.thresholds import Thresholds
from streamproc.station.settings import StationSettings


class Station:
    """Picks up where its history's last checkpoint left off."""

    def __init__(
        self,
        history: History,
        settings: StationSettings | None = None,
        longest_delay: int = LONGEST_DELAY,
        sensor_checks: Mapping[str, Thresholds] | None = None,
        network: Network | None = None,
        name: str = "",
    ) -> None:
        """Without a `network`, the station offers nothing, and keeps the neighbours that it had."""
        self._context = StationContext(history, settings)
        frames = self._context.frames
        frames.clock = frames.clock or ClockState()
        self._clock = Clock(frames.clock, self._context.settings.clock_offset, longest_delay)
        self._checks = ProbeChecks(self._context)
        self._doubted: list[int] = []
        self.sensors = SensorMonitor(self._context, sensor_checks or {})
        with self._context.alarms_dated(max(self._context.now, self.sensors.newest)):  # of removed limits
            self._alarms = FrameAlarms(self._context)
        self._registry = ModelRegistry(self._context)
        self._policy = UpdatePolicy(self._context, self._registry)
        self._labs = LabProcessor(self._context, self._checks, self._alarms, self._policy)
        self._models = ActiveModels(models_in_force(self._context), history.model)
        self._membership = network and Membership(network, name, self._context, self._registry)
        self._may_want_fits = True

    def prepare(self, grid: Grid | None = None) -> None:
        """Compile the models ahead of the first frame: for a grid, or for the one they were calibrated on."""
        self._models.prepare(grid)

    def take_frames(self, spectra: Spectra, received: int | None = None) -> Readings:
        """Score frames in their order of arrival. `received` is the service's clock then, or None in a backtest."""
        times = frame_times(spectra)
        if not len(times):
            return self._models.read(spectra, np.zeros(0, np.uint32))
        if self._membership and self._membership.adopt_first_models(spectra.grid):
            self._refresh()
        moments, probe, newest = times.tolist(), self._context.state.probe, self._context.frames.newest
        if (
            all(map(lt, [newest, *moments], moments))
            and moments[-1] < self._next_stop()
            and probe.after(spectra) is probe
            and self._clock.take_usual(moments, received, newest)
        ):
            checks = self._checks.check(spectra, True)
            published = Published(spectra, checks, self._read(spectra, checks, times))
            self._context.history.add_frames(published)
            self._alarms.take(published)
            return published.readings
        return self._take_in_runs(spectra, received)

    def _read(self, spectra: Spectra, checks: Reasons, times: Times) -> Readings:
        wanted = self._models.sensors
        sensors = values_for_frames(self._context.history, wanted, times) if wanted else None
        return self._models.read(spectra, checks, sensors)

    @property
    def reads_sensors(self) -> bool:
        """Whether a model reads a sensor. If so, a frame's own sensor values must be taken before the frame."""
        return bool(self._models.sensors)

    def foresee_doubted_times(self, times: Iterable[int], received: int | None) -> list[int]:
        """Give what `pop_doubted_times` will give once frames with these times are taken. It changes nothing."""
        clock, times = deepcopy(self._clock), list(times)
        timings = self._judge_times(clock, times, received)
        return [time for time, one in zip(times, timings, strict=True) if one.timing is Timing.DOUBTED]

    def _judge_times(
        self, clock: Clock, times: list[int], received: int | None, misdated: bool = False
    ) -> Iterator[FrameTiming]:
        newest = self._context.frames.newest
        for time in times:
            judged = clock.judge(time, received, newest, misdated)
            if judged.timing is not Timing.LATE:
                newest = judged.moment
            yield judged

    def take_sensors(
        self,
        series: SensorSeries,
        received: int | None = None,
        alarms: bool = True,
        misdated: Mask | None = None,
    ) -> CheckedSensors:
        """Check and keep sensor values in their order of arrival. They must be new to the station.

        `misdated` marks the rows that came in frames from a wrong clock.
        """
        return self.sensors.take(series, received, alarms, misdated)

    def pop_doubted_times(self) -> list[int]:
        """Give the times of the frames from a wrong clock that were stored since the last call or checkpoint."""
        doubted, self._doubted = self._doubted, []
        return doubted

    def watch_frames(self, spectra: Spectra, received: int, misdated: bool = False) -> None:
        """Let frames that cannot be stored raise their alarms. `misdated` ones were refused for their times."""
        clock = self._context.frames.clock
        assert clock is not None
        latest = clock.latest
        self._take_in_runs(spectra, received, keep=False, misdated=misdated)
        clock.latest = latest

    def is_late(self, time: int, received: int) -> bool:
        """Whether a frame that arrived now would be taken for one of the past."""
        return self._clock.is_late(time, received, self._context.frames.newest)

    @property
    def latest_frame(self) -> int:
        """The time of the last stored frame that showed the present. After a clock fault it is not the highest."""
        frames = self._context.frames
        return frames.newest if frames.clock is None or frames.clock.latest is None else frames.clock.latest

    def _next_stop(self) -> int:
        return min(self._context.frames.day_end, self.next_pairing)

    @property
    def next_pairing(self) -> int:
        """No frame in time order and before this time can make the station want a fit."""
        due = self._context.state.pairings_due
        return due[0][0] if due else LATEST

    def _take_in_runs(
        self, spectra: Spectra, received: int | None, keep: bool = True, misdated: bool = False
    ) -> Readings:
        """Cut the batch wherever the frames' timing changes."""
        runs: list[list[FrameTiming]] = []
        for judged in self._judge_times(self._clock, frame_times(spectra).tolist(), received, misdated):
            if (
                runs
                and judged.timing is runs[-1][0].timing
                and not judged.rewinds
                and runs[-1][-1].alarm is None
            ):
                runs[-1].append(judged)
            else:
                runs.append([judged])
        parts, start = [], 0
        for run in runs:
            if run[0].rewinds:
                self._rewind(run[0].moment)
            moments = np.array([judged.moment for judged in run], np.int64)
            parts += self._take_run(
                spectra.take(slice(start, start + len(run))), moments, run[0].timing, keep
            )
            if run[-1].alarm is not None:
                self._alarms.note_clock(run[-1].alarm)
            start += len(run)
        return join_readings(parts)

    def _take_run(self, spectra: Spectra, moments: Times, timing: Timing, keep: bool) -> list[Readings]:
        """Cut a run after each frame that does more than get a reading."""
        context, oldest, late = self._context, int(moments.min()), timing is Timing.LATE
        if context.state.first_frame is None or oldest < context.state.first_frame:
            context.state.first_frame, context.changed = oldest, True
        touched = self._labs.near_late_frames(moments, np.full(len(moments), late and keep))
        if not late:  # only such frames say which probe is there now
            self._note_probe(spectra, oldest)
            self._alarms.resume(timing is Timing.DOUBTED)
        parts, start = [], 0
        for cut in sorted({len(moments), *(row + 1 for row in touched)}):
            while start < cut:
                stops = moments[start:cut] >= self._next_stop()
                end = start + int(stops.argmax()) + 1 if stops.any() else cut
                rows, last = slice(start, end), int(moments[end - 1])
                parts.append(self._publish(spectra.take(rows), moments[rows], timing, keep))
                for record in touched.get(end - 1, ()):
                    self._labs.await_frames(record, after=last - 1)
                self._stop_at(last)
                start = end
        return parts

    def _publish(self, spectra: Spectra, moments: Times, timing: Timing, keep: bool) -> Readings:
        """A frame is checked, scored and followed at its moment, and stored under its own time."""
        placed, late = replace(spectra, times=moments), timing is Timing.LATE
        checks = self._checks.check(placed, in_order=not late, doubted=timing is Timing.DOUBTED)
        followed = Published(placed, checks, self._read(placed, checks, frame_times(spectra)))
        if late:
            self._trust_known_probe(followed)
        readings = replace(followed.readings, times=spectra.times)
        if keep and timing is Timing.DOUBTED:
            self._doubted += frame_times(spectra).tolist()
        if keep:
            self._context.history.add_frames(Published(spectra, checks, readings))
        (self._alarms.take_late if late else self._alarms.take)(followed)
        return readings

    def _trust_known_probe(self, published: Published) -> None:
        """Late frames tell nothing of which probe is there now, but may be from the model's own."""
        state, readings = self._context.state, published.readings
        probe = state.probe.after(published.spectra)
        for row, analyte in enumerate(readings.analytes):
            if probe.is_among(state.analytes[analyte].known_probes):
                readings.reasons[row] &= ~np.uint32(Reason.PROBE_CHANGED)

    def _rewind(self, time: int) -> None:
        """Put the station's clock back to just before a frame, and await again what it had passed too early."""
        frames, settings = self._context.frames, self._context.settings
        frames.newest, frames.day_end = time - 1, min(frames.day_end, (time // DAY + 1) * DAY)
        self._checks.rewind(time)
        sampled = time - settings.clock_offset - settings.pairing_window
        for record in self._labs.sampled_between(sampled):
            self._labs.await_frames(record, after=time - 1)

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
            self._checks.settle_gain()
            state.probe_changes = state.probe_changes.after(time, before, state.probe)
            self._registry.probe_changed(time, change, before)
            self._refresh()

    def take_lab(self, result: LabResult) -> None:
        """A new result, a correction or a withdrawal. The same result again changes nothing."""
        if self._membership:
            self._membership.before_result(result)
        self._labs.take(result)
        self._refresh()

    def take_event(self, event: Event) -> None:
        """A new event or a withdrawal. The same event again changes nothing."""
        context, history = self._context, self._context.history
        earlier = history.record(Event, event.key)
        if event.withdrawn:
            if earlier is None:
                return
            event = replace(earlier, withdrawn=True)  # keep the text that was withdrawn
        if earlier == event:
            return
        visits = set(logged_visits(history.events()))
        history.add(event)
        if event.kind is EventKind.NOTE:
            return
        self._checks.take_event(event)
        self.sensors.note_event()
        with self._caused_by(event):
            if event.withdrawn:
                self._undo(event)
            elif event.kind in RENEWALS:
                if event.kind is EventKind.PROBE_SWAP:
                    self._registry.probe_changed(event.time, "the probe was swapped")
                if not self._checks.cleaning_due:
                    self._alarms.note_cleaning(due=False)
                    after_cleaning(context, event.time)
            # Logged late, maintenance bars or frees frames that results have been held against already.
            if changed := visits ^ set(logged_visits(history.events())):
                self._pair_again(min(changed).start, max(visit.end for visit in changed))
        self._refresh()

    def take_mark(self, mark: Mark) -> None:
        """Follow a reviewer's verdict, or its undoing, which the history holds already."""
        with self._caused_by(mark):
            self._pair_again(mark.start, mark.end)
            self._labs.follow_mark(mark)
            for state in self._context.state.analytes.values():
                if state.champion and state.champion.sensor and mark.concerns(state.champion.sensor.name):
                    state.samples_changed()
        self._refresh()

    @contextmanager
    def _caused_by(self, entry: Event | Mark) -> Iterator[None]:
        """Put the fits that follow down to this entry, and not to the results that it has paired again."""
        states = self._context.state.analytes
        before = {name: (state.causes, state.has_changes) for name, state in states.items()}
        yield
        for name, state in states.items():
            if name in before and state.has_changes and (state.causes, True) != before[name]:
                state.note_cause(reference_to(entry), after=before[name][0])

    def _pair_again(self, start: int, end: int) -> None:
        reach = self._context.settings.pairing_window + abs(self._context.settings.clock_offset)
        self._labs.pair_again(start - reach, end + reach)

    def _undo(self, event: Event) -> None:
        """Learn the water and the film again from the stored frames, without a withdrawn event."""
        context, history, newest = self._context, self._context.history, self._context.frames.newest
        if context.state.first_frame is not None and event.time <= newest:
            recheck = Recheck(history, context.state.first_frame, newest + 1)
            self._checks.adopt(recheck.checks, with_gain=event.kind is EventKind.PROBE_SWAP)
            if event.kind is EventKind.CLEANING and history.record(ProbeHealth, str(event.time)):
                before = [one for one in recheck.film_estimates(event.time - DAY) if one.time < event.time]
                history.add(replace(before[-1], time=event.time) if before else ProbeHealth(event.time, 0.0))
            for estimate in recheck.film_estimates(event.time):
                if history.record(ProbeHealth, estimate.key) != estimate:
                    history.add(estimate)
        self._alarms.note_cleaning(self._checks.cleaning_due)
        if event.kind is EventKind.PROBE_SWAP:
            self._labs.withdraw_probe_swap(event.time)

    def offer_results(self) -> None:
        """Call it on every station that took inputs, before `Network.refits_due` and `new_fit_jobs`."""
        if self._membership and self._may_want_fits:
            self._continue_rebuilds()
            self._membership.offer_results()

    def _continue_rebuilds(self) -> None:
        if self._labs.continue_rebuilds():
            if self._membership:  # a rebuild may go back to before a neighbour's model was adopted
                self._membership.look_again()
            self._refresh()

    def network_changed(self, analytes: Iterable[str]) -> None:
        for analyte in self._context.state.analytes.keys() & analytes:
            self._context.state.analytes[analyte].samples_changed()
        self._refresh()

    def new_fit_jobs(self) -> list[FitJob]:
        """Each job is handed out once, and again by a station rebuilt before its result came."""
        if not self._may_want_fits:
            return []
        self._continue_rebuilds()
        if self._membership:
            while self._membership.before_fits():
                self.offer_results()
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
        self._labs.take_fit(result)
        self._refresh()

    def fit_failed(self, job: FitJob, why: str) -> None:
        self._policy.fit_failed(job, why)
        self._refresh()

    def install(self, models: Iterable[Model], provisional: bool = False) -> None:
        """`provisional` is for models from elsewhere: they serve, corrected, until the station has its own."""
        self._registry.install(models, provisional)
        self._checks.settle_gain()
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
        self.sensors.checkpoint()
        self._doubted.clear()
        self._context.checkpoint()
