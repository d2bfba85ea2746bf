"""Which model is in force for each analyte, and the operator's say in it."""

from collections.abc import Iterable

from msgspec.structs import replace

from streamproc.calibration.model import Model
from streamproc.domain.alarms import AlarmKind
from streamproc.domain.errors import InputError
from streamproc.domain.records import DecisionKind
from streamproc.domain.times import EARLIEST
from streamproc.domain.units import AbsorbanceUnit
from streamproc.station.context import StationContext
from streamproc.station.lifecycle.training import count_usable
from streamproc.station.quality.probe import Probe
from streamproc.station.state import AnalyteState, Champion, load_state, save_state


class ModelRegistry:
    def __init__(self, book: StationContext) -> None:
        self._book = book

    def adopt(self, track: AnalyteState, model: Model, standing: Champion) -> None:
        """Put a model in force. Its standing is kept, so that a rollback can restore all of it."""
        current = track.standing
        if current is not None:
            standing = replace(
                standing, previous=current.previous if current.model == model.id else current.model
            )
        self._book.history.add_model(model)
        save_state(self._book.history, f"standing/{model.id}", standing)
        track.standing = standing

    def start_afresh(self, analyte: str, track: AnalyteState, start: int) -> None:
        """Residuals from before `start` were another model's, and say nothing of this one."""
        track.judged_from = track.watched_from = start
        track.stretches = [*track.stretches, (self._book.state.now, 1.0)] if track.stretches else []
        track.drifting = track.awaits_cleaning = track.unfamiliar = track.retune_wanted = False
        track.since_search = track.rejections = 0
        track.replaced, track.probe_changed = "", None
        self._book.clear_alarm(AlarmKind.DRIFT, analyte, "another model has taken over")

    def install(self, models: Iterable[Model], provisional: bool) -> None:
        book, models = self._book, tuple(models)
        for model in models:
            if model.absorbance_unit is not AbsorbanceUnit.PER_METRE:
                raise InputError(
                    f"the {model.analyte} model is for spectra in AU, and a station's are in Abs/m: "
                    "calibrate it again with --path-mm"
                )
        for model in models:
            track = book.state.tracks.setdefault(model.analyte, AnalyteState())
            count = len(model.samples.values)
            borrowed = provisional or not count  # a bare equation has no samples to refit on
            standing = Champion(model.id, model.unit, borrowed, model.id, self._since(model, track), count)
            times = None if borrowed else model.samples.spectra.times
            start = book.state.now + 1 if track.standing else EARLIEST
            self.adopt(track, model, standing)
            self.start_afresh(
                model.analyte, track, start if times is None else max(start, int(times.max()) + 1)
            )
            track.job, track.stale = None, borrowed and track.usable > 0
            text = f"{model.recipe} on {count} samples was installed"
            if borrowed:
                text += ", as a provisional model that this station's lab results will correct"
            book.decide(DecisionKind.INSTALLED, model.analyte, text, model.id)

    def _since(self, model: Model, track: AnalyteState) -> int:
        """From when the station's own samples may join the model's: earlier ones are another probe's."""
        if track.probe_changed is not None:
            return track.probe_changed
        if model.carried_by:
            return self._book.state.now + 1
        return track.standing.since if track.standing else EARLIEST

    def pin(self, analyte: str, model_id: str | None) -> None:
        track, standing = self.in_force(analyte)
        if model_id not in (None, standing.model):
            standing = self._return_to(analyte, track, str(model_id))
        track.pinned, track.job, track.retune_wanted = True, None, False
        text = "pinned by an operator: lab results are still compared, but change no model"
        self._book.decide(DecisionKind.PINNED, analyte, text, standing.model)

    def unpin(self, analyte: str) -> None:
        track, _ = self.in_force(analyte)
        if not track.pinned:
            raise InputError(f"the {analyte} model is not pinned")
        track.pinned, track.stale = False, True
        self._book.decide(
            DecisionKind.UNPINNED, analyte, "unpinned by an operator: results are folded in again"
        )

    def rollback(self, analyte: str, model_id: str | None) -> None:
        track, standing = self.in_force(analyte)
        target = model_id or standing.previous
        if not target:
            raise InputError(f"there is no {analyte} model before {standing.model} to go back to")
        if target == standing.model:
            raise InputError(f"{target} is the {analyte} model in force already")
        self._return_to(analyte, track, target)
        self._book.decide(
            DecisionKind.ROLLED_BACK, analyte, f"an operator went back from {standing.model}", target
        )

    def probe_changed(self, time: int, change: str, before: Probe | None = None) -> None:
        """`before` is given when frames show the change. Then the model's own probe may come back."""
        book, returned, doubted = self._book, False, False
        for analyte, track in book.state.tracks.items():
            if (standing := track.standing) is None:
                continue
            if before and track.probe_changed is None:
                track.known_probes = before.known_to(book.history.model(standing.model).samples.spectra.grid)
                track.known_since = standing.since
            if before and book.state.probe.is_among(track.known_probes):
                returned = True
                if track.probe_changed is not None:
                    _count_from(track, standing, None, track.known_since)
                    track.usable = count_usable(book, analyte, track)
            elif time >= track.judged_from:  # a swap from before the model's own samples is history
                doubted = True
                _count_from(track, standing, time, time)
                if before is None:
                    track.known_probes = ()
        outcome = "readings are suspect until lab results agree with them or a model is installed"
        if returned and not doubted:
            outcome = "the probe that the model knows is back, and readings are trusted"
        book.decide(DecisionKind.PROBE_CHANGED, "", f"{change}: {outcome}")

    def in_force(self, analyte: str) -> tuple[AnalyteState, Champion]:
        tracks = self._book.state.tracks
        track = tracks.get(analyte)
        if track is None or track.standing is None:
            known = ", ".join(sorted(name for name, other in tracks.items() if other.standing)) or "none"
            raise InputError(f"this station has no model for {analyte!r} (it has models for: {known})")
        return track, track.standing

    def _return_to(self, analyte: str, track: AnalyteState, model_id: str) -> Champion:
        standing = load_state(self._book.history, f"standing/{model_id}", Champion)
        if standing is None or self._book.history.model(model_id).analyte != analyte:
            raise InputError(f"{model_id!r} is not one of this station's {analyte} models: see `models list`")
        track.standing, track.job, track.replaced = standing, None, ""
        track.stale = track.retune_wanted = False
        track.watched_from = self._book.state.now + 1
        return standing


def _count_from(track: AnalyteState, standing: Champion, probe_changed: int | None, since: int) -> None:
    track.probe_changed, track.usable = probe_changed, 0
    track.stale |= track.job is not None  # its outcome would be for the other probe
    track.job = None
    if standing.provisional:
        track.standing = replace(standing, since=since)
