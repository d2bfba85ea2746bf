"""Which model is in force for each analyte: installing, pinning, rolling back, and changes of probe."""

from collections.abc import Iterable

from msgspec.structs import replace

from streamproc.calibration.model import Model
from streamproc.domain.alarms import AlarmKind
from streamproc.domain.errors import InputError
from streamproc.domain.events import EventKind
from streamproc.domain.records import DecisionKind
from streamproc.domain.times import DAY, EARLIEST
from streamproc.domain.units import AbsorbanceUnit
from streamproc.station.alarms.limits import end_limit_alarm
from streamproc.station.context import StationContext
from streamproc.station.history import History
from streamproc.station.lifecycle.analyte_state import PROOF, AnalyteState, Champion
from streamproc.station.lifecycle.training import count_usable, rests_on_changed_results
from streamproc.station.lifecycle.turns import Turn, give_turn, load_turn
from streamproc.station.quality.probe import Probe
from streamproc.station.state import load_state, save_state

_SAVED_CHAMPION = "standing/{}"
_USUAL_DAYS = 10  # with samples. A campaign of a few storms does not show a model's usual errors


def saved_champion(history: History, model_id: str) -> Champion | None:
    return load_state(history, _SAVED_CHAMPION.format(model_id), Champion)


def ensure_analyte(context: StationContext, analyte: str) -> AnalyteState:
    """Give an analyte's state. A new one is told of the changes of probe so far, since its results may be older."""
    if analyte not in context.state.analytes:
        state = context.state.analytes[analyte] = AnalyteState(probe_seen=context.state.probe_changes.since)
        for event in context.history.events():
            if event.kind is EventKind.PROBE_SWAP:
                give_turn(context, analyte, Turn(probe_swap=event.time))
                state.note_probe(state.probe_seen, event.time)
    return context.state.analytes[analyte]


def follow_probe(context: StationContext, analyte: str, seen: int, swapped: int | None = None) -> None:
    """An analyte without a model counts only the present probe's results."""
    state = context.state.analytes[analyte]
    if state.note_probe(seen, swapped):
        state.set_usable(count_usable(context, analyte, state))


def rewind(context: StationContext, analyte: str) -> AnalyteState:
    """Put an analyte back to before its earliest changed turn, if it has one, and give its state."""
    state = context.state.analytes[analyte]
    if state.rebuild_from is None:
        return state
    turn = load_turn(context, analyte, max(state.rebuild_from, state.first_turn))
    if turn and turn.before and turn.before.lag != state.lag:  # the new lag had earlier results judged again
        turn = load_turn(context, analyte, max(1, state.first_turn))
    if turn and turn.before:
        earlier, clock = turn.before, turn.clock
    else:  # results from before there were turns are all taken at once
        installed = saved_champion(context.history, state.champion.origin) if state.champion else None
        first, start = load_turn(context, analyte, 1), state.judged_from if installed else EARLIEST
        since = state.champion.since if state.champion and state.champion.since > EARLIEST else None
        earlier = AnalyteState(installed, stale=True, judged_from=start, watched_from=start)
        clock = first.clock if first else context.now
        if since is not None and not installed:  # keeps an earlier probe's samples out
            earlier.doubt_probe(since, may_return=False)
    state = context.state.analytes[analyte] = state.rewound(earlier, clock)
    if state.phase.awaits_calibration:
        state.set_usable(count_usable(context, analyte, state))
    return state


class ModelRegistry:
    def __init__(self, context: StationContext) -> None:
        self._context = context

    def promote(self, state: AnalyteState, model: Model, champion: Champion) -> None:
        """Put a model in force. How the station uses it is saved too, so that a rollback restores all of it."""
        self._context.history.add_model(model)
        # Another site's discharge or level means nothing here.
        own = model.predictor.input if model.predictor and not champion.provisional else None
        lag = state.lag if champion.provisional or model.id == champion.origin else model.lag
        times = model.samples.spectra.times
        width = model.interval.scale if times is not None and len(set(times // DAY)) >= _USUAL_DAYS else 0.0
        champion = replace(
            champion, sensor=own, lag=lag, width=width, searched_width=champion.searched_width or width
        )
        save_state(self._context.history, _SAVED_CHAMPION.format(model.id), state.promote(champion))

    def start_afresh(self, analyte: str, state: AnalyteState, start: int) -> None:
        state.start_afresh(start, state.clock(self._context.now))
        self._context.clear_alarm(AlarmKind.DRIFT, analyte, "another model has taken over")

    def install(self, models: Iterable[Model], provisional: bool) -> None:
        context, models = self._context, tuple(models)
        for model in models:
            if model.absorbance_unit is not AbsorbanceUnit.PER_METRE:
                raise InputError(
                    f"the {model.analyte} model is for spectra in AU, and a station's are in Abs/m: "
                    "calibrate it again with --path-mm"
                )
        for model in models:
            state = ensure_analyte(context, model.analyte)
            count = len(model.samples.values)
            borrowed = provisional or not count  # a bare equation has no samples to refit on
            carried = model.carried_by and state.probe_changed is None  # so far, samples are the old probe's
            since = context.now + 1 if carried else state.calibration_start
            start = context.now + 1 if state.champion else EARLIEST
            if not borrowed and model.samples.spectra.times is not None:
                start = max(start, int(model.samples.spectra.times.max()) + 1)
            state.end_rebuild(context.now)
            from_network = model.rests_on_network and not provisional
            champion = Champion(
                model.id, model.unit, borrowed or from_network, model.id, since, count, "", from_network
            )
            self.promote(state, model, champion)
            self.start_afresh(model.analyte, state, start)
            state.after_install()
            give_turn(context, model.analyte, Turn())
            context.clear_alarm(AlarmKind.LAB_CONFLICT, model.analyte, "another model was installed")
            text = f"{model.recipe} on {count} samples was installed"
            if borrowed:
                text += ", as a provisional model that this station's lab results will correct"
            context.decide(DecisionKind.INSTALLED, model.analyte, text, model.id)

    def start_from_network(self, model: Model, evidence: str) -> None:
        """Give a station its first model. It is provisional until the station's own results bear it out."""
        state = ensure_analyte(self._context, model.analyte)
        champion = Champion(model.id, model.unit, True, since=state.calibration_start, from_network=True)
        self.promote(state, model, champion)
        self._context.decide(DecisionKind.INSTALLED, model.analyte, evidence, model.id)

    def drop_network_model(self, analyte: str, why: str) -> None:
        context, state = self._context, self._context.state.analytes[analyte]
        state.drop_network_model(context.now)
        state.set_usable(count_usable(context, analyte, state))
        text = f"the network's model is no longer used: {why}"
        context.decide(DecisionKind.ROLLED_BACK, analyte, text)
        context.clear_alarm(AlarmKind.DRIFT, analyte, text)
        end_limit_alarm(context, analyte, text)
        if not state.turns_given and not context.lab_records(analyte, 1):
            del context.state.analytes[analyte]

    def pin(self, analyte: str, model_id: str | None) -> None:
        state, champion = self._at_rest(analyte)
        if model_id is not None and model_id != champion.model:
            self._return_to(analyte, state, model_id)
        state.pin()
        text = "pinned by an operator: lab results are still compared, but change no model"
        self._context.decide(DecisionKind.PINNED, analyte, text, model_id or champion.model)

    def unpin(self, analyte: str) -> None:
        state, _ = self.in_force(analyte)
        if not state.pinned:
            raise InputError(f"the {analyte} model is not pinned")
        state.unpin()
        text = "unpinned by an operator: results are folded in again"
        self._context.decide(DecisionKind.UNPINNED, analyte, text)

    def rollback(self, analyte: str, model_id: str | None) -> None:
        state, champion = self._at_rest(analyte)
        target = model_id or champion.previous
        if not target:
            raise InputError(f"there is no {analyte} model before {champion.model} to go back to")
        if target == champion.model:
            raise InputError(f"{target} is the {analyte} model in force already")
        self._return_to(analyte, state, target)
        text = f"an operator went back from {champion.model}"
        self._context.decide(DecisionKind.ROLLED_BACK, analyte, text, target)

    def probe_changed(self, time: int, change: str, before: Probe | None = None) -> None:
        """`before` is given when frames show the change. Then the model's own probe may come back."""
        context, returned, doubted = self._context, False, False
        seen, swapped = context.state.probe_changes.since, None if before else time
        for analyte, state in context.state.analytes.items():
            if state.champion is None:
                if before is None:
                    give_turn(context, analyte, Turn(probe_swap=time))
                if not state.rebuilding:  # or the rebuild will come to it
                    follow_probe(context, analyte, seen, swapped)
                continue
            if before and state.probe_changed is None:
                calibrated_on = context.history.model(state.champion.model).samples.spectra.grid
                state.note_known_probes(before.known_to(calibrated_on))
            if before and context.state.probe.is_among(state.known_probes):
                returned = True
                if state.probe_changed is not None:
                    state.known_probe_returned()
                    state.set_usable(count_usable(context, analyte, state))
            elif time >= state.judged_from or not self._knows_probe_since(state.champion, time):
                doubted = True
                if before is None:
                    give_turn(context, analyte, Turn(probe_swap=time))
                state.doubt_probe(time, may_return=before is not None)
            state.note_probe(seen, swapped)  # for the case that it loses its model
        outcome = "readings are suspect until lab results agree with them or a model is installed"
        if returned and not doubted:
            outcome = "the probe that the model knows is back, and readings are trusted"
        elif not doubted:
            outcome = "no model is put in doubt by that"
        context.decide(DecisionKind.PROBE_CHANGED, "", f"{change}: {outcome}")

    def _knows_probe_since(self, champion: Champion, time: int) -> bool:
        """Whether a model has enough samples from after a swap that was logged late."""
        model = self._context.history.model(champion.model)
        times = model.samples.spectra.times
        return times is None or bool(model.carried_by) or len(set(times[times >= time].tolist())) >= PROOF

    def in_force(self, analyte: str) -> tuple[AnalyteState, Champion]:
        analytes = self._context.state.analytes
        state = analytes.get(analyte)
        if state is None or state.champion is None:
            known = ", ".join(sorted(name for name, other in analytes.items() if other.champion)) or "none"
            raise InputError(f"this station has no model for {analyte!r} (it has models for: {known})")
        return state, state.champion

    def _at_rest(self, analyte: str) -> tuple[AnalyteState, Champion]:
        state, champion = self.in_force(analyte)
        if state.rebuilding:
            raise InputError(
                f"the {analyte} model is being rebuilt from changed results: try again in a minute"
            )
        return state, champion

    def _return_to(self, analyte: str, state: AnalyteState, model_id: str) -> None:
        history = self._context.history
        champion = saved_champion(history, model_id)
        if champion is None or history.model(model_id).analyte != analyte:
            raise InputError(f"{model_id!r} is not one of this station's {analyte} models: see `models list`")
        if not champion.provisional and rests_on_changed_results(
            history, history.model(model_id), self._context.settings.clock_offset
        ):
            raise InputError(
                f"{model_id} was fitted on lab results that have since been withdrawn or corrected: "
                "choose another version from `models list`"
            )
        state.return_to(champion, self._context.now)
