"""The lifecycle of one analyte's model at one station.

`AnalyteState` is the only writer of its fields: everything else reads them, and calls its methods.
"""

from enum import StrEnum
from typing import NamedTuple

from msgspec import Struct, field
from msgspec.structs import replace

from streamproc.calibration.predictors.sensor import SensorInput
from streamproc.domain.flags import Reason
from streamproc.domain.times import EARLIEST
from streamproc.station.lifecycle.jobs import FitJob, FitKind
from streamproc.station.quality.probe import Probe

PROOF = 3  # results that it takes to believe that all is well again
_GROWTH = 1.5  # of the model's interval, which is seldom reached where nothing has changed
_CHANGES_KEPT = 48  # of the interval's stretch, and of the models of a rebuild
_CAUSES_KEPT = 4  # of one fit; a sheet may bring thousands
_TRIES_WITHOUT_RESIDUALS = 3  # re-tunes when only the spectra, not the lab, say that something has changed


class Phase(StrEnum):
    UNCALIBRATED = "uncalibrated"  # there is no model, and results are counted towards the first
    PROVISIONAL = "provisional"  # a model from elsewhere serves, corrected by the station's results
    NEW_PROBE = "new_probe"  # the model was calibrated on another probe, and has yet to agree with the lab
    NETWORK = "network"  # results have borne out a model from the network, and are too few for its own
    PROBATION = "probation"  # a re-tuned model is still being compared with the one that it replaced
    ESTABLISHED = "established"

    @property
    def awaits_calibration(self) -> bool:
        return self in (Phase.UNCALIBRATED, Phase.PROVISIONAL, Phase.NEW_PROBE, Phase.NETWORK)


class Review(NamedTuple):
    """After so many results, a re-tuned model goes if it is worse than its predecessor by this margin."""

    results: int
    margin: float


_REVIEWS = (Review(2, 0.6), Review(5, 0.15))


class Champion(Struct, frozen=True):
    """The model in force, as this station uses it."""

    model: str
    unit: str
    provisional: bool = False
    origin: str = ""  # the installed model it descends from, whose samples every refit keeps
    since: int = EARLIEST  # earlier samples are left out: they came from another probe
    searched_on: int = 0  # samples behind its settings; after a change, those from then on
    previous: str = ""
    from_network: bool = False  # the station has too few results to calibrate itself
    sensor: SensorInput | None = None  # that the model reads beside the spectrum
    lag: int | None = None  # at which the station pairs. An installed model's may be another sampler's
    width: float = 0.0  # of the model's own interval, at a typical value; 0 while it has seen few days
    searched_width: float = 0.0  # that width after the last search

    @property
    def errors_have_grown(self) -> bool:
        """Refits widen the interval to fit the errors, which can hide their growth from the drift detectors."""
        return self.width > _GROWTH * self.searched_width > 0


class Seen(NamedTuple):
    """How far a neighbour's offer had come at the station's last fit."""

    added: int
    revision: int


class AnalyteState(Struct):
    champion: Champion | None = field(default=None, name="standing")
    pinned: bool = False  # an operator holds the model as it is, in whichever phase

    # Fits
    usable: int = 0  # results towards a calibration of its own
    stale: bool = False  # results have changed since the last fit was handed out
    causes: tuple[str, ...] = ()  # references to the last entries that call for the next fit, or the rebuild
    retune_wanted: bool = False
    job: FitJob | None = None
    since_search: int = 0  # results taken since the last search
    change_seen: bool = False  # whether drift or grown errors have started a re-tune, since the calibration
    rejections: int = 0  # challengers that lost in a row
    replaced: str = ""  # while a re-tuned model is on probation, the one it replaced
    reviews: int = 0  # that it has passed
    neighbours: dict[str, Seen] = {}  # replaced whole, since snapshots share it

    # Residuals and drift
    stretches: list[tuple[int, float]] = []  # the interval's factor for frames after each time
    judged_from: int = EARLIEST  # residuals before this say nothing of the present model
    watched_from: int = EARLIEST  # the drift detectors start here
    drifting: bool = False
    awaits_cleaning: bool = False  # its drift is put down to fouling
    since_cleaning_due: int = 0  # results taken while cleaning has been due
    unfamiliar: bool = False  # the spectra have moved since the last search
    conflict: bool = False  # the latest lab results disagree grossly with the spectra
    has_contradicted: bool = False  # some of its records are marked as contradicted by the other samples
    spectra_moves: int = 0  # how often the spectra have left the calibration

    # Turns and rebuilds: see `turns.py`
    turns_given: int = 0
    turns_taken: int = 0  # fewer only during a rebuild
    first_turn: int = 0  # that of the last install, beyond which no rebuild goes back
    fits_asked: bool = True  # whether the station was asked for its fits since the last turn was given
    rebuild_from: int | None = None  # the earliest turn that has changed
    rebuild_clock: int | None = None  # during a rebuild, the station's clock at the turn that it has reached
    revised: list[
        tuple[int, str | None]
    ] = []  # the rebuilt model for frames after each time; None: as published
    outdated: bool = False  # the model in force holds a result that has been withdrawn or corrected
    recalibration_wanted: bool = False

    # A change of probe
    probe_changed: int | None = None
    known_probes: tuple[Probe, ...] = ()  # whose return undoes that change; none after a logged swap
    known_since: int = EARLIEST  # the champion's `since` before that change
    # Where the present probe's samples start while there is no model to say so: at the later of these
    probe_seen: int = EARLIEST  # by the frames' serial and grid
    probe_swapped: int = EARLIEST  # by the log

    @property
    def phase(self) -> Phase:
        if self.champion is None:
            return Phase.UNCALIBRATED
        if self.champion.provisional:
            return Phase.PROVISIONAL
        if self.probe_changed is not None:
            return Phase.NEW_PROBE
        if self.champion.from_network:
            return Phase.NETWORK
        return Phase.PROBATION if self.replaced else Phase.ESTABLISHED

    @property
    def has_own_model(self) -> bool:
        return self.phase not in (Phase.UNCALIBRATED, Phase.PROVISIONAL)

    @property
    def has_own_calibration(self) -> bool:
        return self.champion is not None and not (self.champion.provisional or self.champion.from_network)

    @property
    def is_fitted_here(self) -> bool:
        """Whether its model is fitted to the station's results, alone or with the network's, and not just corrected."""
        return self.champion is not None and (self.champion.from_network or not self.champion.provisional)

    @property
    def may_lend(self) -> bool:
        """Whether its model is sound enough to give a new neighbour its first readings."""
        return self.is_fitted_here and not (self.conflict or self.outdated or self.rebuilding)

    @property
    def may_borrow(self) -> bool:
        """A fit takes its unit from a model or a result. With neither, the station waits for a neighbour's model."""
        return self.champion is not None or self.usable > 0

    @property
    def fit_awaited(self) -> bool:
        return self.job is not None or (self.stale and self.champion is not None)

    @property
    def doubts(self) -> int:
        """The reasons that every reading of this analyte gets."""
        unproven = self.champion is not None and self.champion.provisional and self.champion.from_network
        return int(
            Reason.PROVISIONAL * (self.phase is Phase.PROVISIONAL)
            | Reason.FROM_NETWORK * unproven
            | Reason.PROBE_CHANGED * (self.probe_changed is not None)
            | Reason.LAB_CONFLICT * self.conflict
            | Reason.RESULTS_CHANGED * (self.outdated or self.rebuilding)
        )

    @property
    def rebuilding(self) -> bool:
        return self.rebuild_clock is not None or (self.rebuild_from is not None and not self.pinned)

    def clock(self, now: int) -> int:
        """The time at which a change takes effect: `now`, or during a rebuild the time that it has reached."""
        return now if self.rebuild_clock is None else self.rebuild_clock

    def revised_model_at(self, time: int) -> str | None:
        """The model that would have read a frame but for a mistake: "" for none, None for the one that did."""
        return next((model for after, model in reversed(self.revised) if time > after), None)

    @property
    def calibration_start(self) -> int:
        """Samples from this time on were measured by the present probe."""
        if self.probe_changed is not None:
            return self.probe_changed
        return self.champion.since if self.champion else max(self.probe_seen, self.probe_swapped)

    @property
    def lag(self) -> int | None:
        return self.champion.lag if self.champion else None

    @property
    def shows_change(self) -> bool:
        """Whether the lab's results speak against the model."""
        return self.drifting or (self.champion is not None and self.champion.errors_have_grown)

    @property
    def searching(self) -> bool:
        return self.retune_wanted or (self.job is not None and self.job.slow)

    @property
    def next_review(self) -> Review:
        return _REVIEWS[self.reviews]

    def stretch_at(self, time: int | None = None) -> float:
        for after, stretch in reversed(self.stretches):
            if time is None or time > after:
                return stretch
        return 1.0

    def next_fit(self, min_samples: int) -> FitKind | None:
        if self.pinned or self.rebuild_from is not None:
            return None
        if self.recalibration_wanted and self.has_own_calibration and self.turns_taken == self.turns_given:
            return FitKind.RECALIBRATE
        if not (self.stale or self.retune_wanted):
            return None
        if self.phase.awaits_calibration and self.usable >= min_samples:
            return FitKind.CALIBRATE
        if self.champion is None or self.champion.from_network:
            return FitKind.BORROW if self.neighbours or (self.champion and self.champion.origin) else None
        if self.phase is Phase.PROVISIONAL:
            return FitKind.CORRECT
        if self.retune_wanted:
            return FitKind.RETUNE
        due = self.replaced and self.since_search >= self.next_review.results
        return FitKind.REVIEW if due else FitKind.REFIT

    # Another model takes over

    def promote(self, champion: Champion) -> Champion:
        if current := self.champion:
            same = current.model == champion.model
            champion = replace(champion, previous=current.previous if same else current.model)
        self.champion, self.outdated = champion, False
        if self.rebuild_clock is not None:
            self._revise(self.rebuild_clock, champion.model)
        return champion

    def start_afresh(self, start: int, now: int) -> None:
        """Residuals from before `start` were another model's, and say nothing of this one."""
        self.judged_from = self.watched_from = start
        self.stretches = [*self.stretches, (now, 1.0)] if self.stretches else []
        self.drifting = self.awaits_cleaning = self.unfamiliar = self.retune_wanted = False
        self.change_seen = False
        self.since_search = self.rejections = 0
        self.replaced, self.probe_changed = "", None

    def after_install(self) -> None:
        self.conflict = self.recalibration_wanted = False
        self.first_turn = self.turns_given + 1
        self.job, self.stale = None, self.phase is Phase.PROVISIONAL and self.usable > 0

    def return_to(self, champion: Champion, now: int) -> None:
        self.champion, self.job, self.replaced = champion, None, ""
        self.stale = self.retune_wanted = self.outdated = False
        self.watched_from, self.causes = now + 1, ()

    def pin(self) -> None:
        self.pinned, self.job, self.retune_wanted = True, None, False

    def unpin(self) -> None:
        self.pinned, self.stale = False, True

    # The network

    def set_neighbours(self, neighbours: dict[str, Seen]) -> None:
        if self.rebuild_clock is not None:  # a rebuild borrows only old samples, so a refit must follow it
            neighbours = {name: seen._replace(revision=-1) for name, seen in neighbours.items()}
        self.neighbours = neighbours

    def trust_network_model(self) -> None:
        assert self.champion is not None
        self.champion = replace(self.champion, provisional=False)

    def drop_network_model(self, now: int) -> None:
        self.champion, self.job, self.neighbours, self.stale = None, None, {}, True
        self.start_afresh(now + 1, self.clock(now))

    # Lab results

    def count_cleaning_wait(self, cleaning_due: bool) -> None:
        self.since_cleaning_due = self.since_cleaning_due + 1 if cleaning_due else 0

    def samples_changed(self, added: bool = False) -> None:
        self.stale = True
        self.since_search += added

    @property
    def has_changes(self) -> bool:
        """Whether something has been entered that its model has yet to take in."""
        return self.stale or self.rebuilding or self.recalibration_wanted

    def note_cause(self, reference: str, after: tuple[str, ...] | None = None) -> None:
        """With `after`, it takes the place of the causes that were noted since those."""
        earlier = [one for one in (self.causes if after is None else after) if one != reference]
        self.causes = (*earlier[1 - _CAUSES_KEPT :], reference)

    def set_usable(self, count: int) -> None:
        self.usable = count

    def set_has_contradicted(self, marked: bool) -> None:
        self.has_contradicted = marked

    def set_conflict(self, conflict: bool) -> None:
        self.conflict = conflict

    def set_stretch(self, stretch: float, now: int) -> None:
        if stretch != self.stretch_at():
            earlier = [entry for entry in self.stretches if entry[0] < now]
            self.stretches = [*earlier[1 - _CHANGES_KEPT :], (now, stretch)]

    # Drift

    def note_drift(self, fouling: bool) -> None:
        if not self.drifting:
            self.drifting, self.rejections = True, 0
        self.awaits_cleaning = fouling

    def end_drift(self, watch_from: int = EARLIEST) -> None:
        self.drifting = self.awaits_cleaning = False
        self.watched_from = max(self.watched_from, watch_from)

    def note_unfamiliar_spectra(self) -> None:
        self.unfamiliar, self.rejections = True, 0
        self.spectra_moves += 1

    # A change of probe

    def note_known_probes(self, probes: tuple[Probe, ...]) -> None:
        self.known_probes, self.known_since = probes, self.calibration_start

    def note_probe(self, seen: int, swapped: int | None = None) -> bool:
        """Give whether the results towards a first calibration must be counted again."""
        before = self.probe_seen, self.probe_swapped
        self.probe_seen, self.probe_swapped = seen, max(self.probe_swapped, swapped or EARLIEST)
        moved = self.champion is None and max(before) != max(self.probe_seen, self.probe_swapped)
        if moved:  # a rebuild may yet arrive at a model that a later probe puts in doubt
            self._count_from(self.probe_changed if self.rebuilding else None, EARLIEST)
        return moved

    def doubt_probe(self, time: int, may_return: bool) -> None:
        self._count_from(time, time)
        if not may_return:
            self.known_probes = ()

    def known_probe_returned(self) -> None:
        self._count_from(None, self.known_since)

    def trust_new_probe(self) -> None:
        self.probe_changed = None

    def _count_from(self, probe_changed: int | None, since: int) -> None:
        self.probe_changed, self.usable = probe_changed, 0
        self.stale |= self.job is not None  # its outcome would be for the other probe
        self.job = None
        if self.champion and self.champion.provisional:
            self.champion = replace(self.champion, since=since)

    # Fits

    def want_retune(self) -> None:
        self.retune_wanted = True
        self.change_seen |= self.shows_change

    def start_job(self, job: FitJob) -> None:
        self.job, self.stale, self.retune_wanted = job, False, False
        self.causes = self.causes if self.rebuilding else ()
        self.recalibration_wanted &= job.kind is not FitKind.RECALIBRATE

    def finish_job(self, challenger_won: bool, now: int) -> None:
        """Call it before the fitted model is promoted."""
        assert self.job is not None
        kind, self.job = self.job.kind, None
        if kind is FitKind.RETUNE and challenger_won and self.champion:
            self.since_search = self.rejections = self.reviews = 0
            self.unfamiliar, self.replaced, self.watched_from = False, self.champion.model, now + 1
        elif kind is FitKind.RETUNE:
            self._search_failed()
        elif kind is FitKind.REVIEW:
            self.reviews += 1
            if challenger_won:  # here the challenger is the model that the re-tune replaced
                self._search_failed()
            if challenger_won or self.reviews == len(_REVIEWS):
                self.replaced = ""

    def fail_job(self) -> None:
        assert self.job is not None
        kind, refit_due, self.job = self.job.kind, self.job.refit_due, None
        if kind is FitKind.RETUNE:
            self._search_failed()
        if kind is FitKind.REVIEW:
            self.replaced = ""
        # The results that it would have folded in still want a plain refit.
        self.stale |= refit_due and kind in (FitKind.RETUNE, FitKind.REVIEW, FitKind.RECALIBRATE)

    def _search_failed(self) -> None:
        self.since_search = 0
        self.rejections += 1
        self.unfamiliar &= self.rejections < _TRIES_WITHOUT_RESIDUALS

    # Turns and rebuilds

    def give_turn(self) -> int:
        self.turns_given, self.fits_asked = self.turns_given + 1, False
        return self.turns_given

    def note_fits_asked(self) -> None:
        self.fits_asked = True

    def take_turn(self, clock: int, spectra_moved: bool = False) -> None:
        self.turns_taken += 1
        if self.rebuild_clock is not None:
            self.rebuild_clock = clock
        if spectra_moved:
            self.unfamiliar, self.rejections = True, 0

    def set_outdated(self, outdated: bool) -> None:
        self.outdated = outdated

    def want_recalibration(self) -> None:
        """A model from the network has no search to repeat, so its usual fit serves."""
        if self.has_own_calibration:
            self.recalibration_wanted = True
        else:
            self.stale = True

    def want_rebuild(self, turn: int) -> None:
        self.rebuild_from = turn if self.rebuild_from is None else min(turn, self.rebuild_from)

    def snapshot(self) -> "AnalyteState":
        """A copy to go back to. A fit that is under way will be asked for again."""
        retuning = self.job is not None and self.job.kind is FitKind.RETUNE
        stale = self.stale or self.job is not None
        return replace(self, job=None, stale=stale, retune_wanted=self.retune_wanted or retuning)

    def rewound(self, snapshot: "AnalyteState", clock: int) -> "AnalyteState":
        """The state of the snapshot, with what has happened since that no turn will bring back."""
        kept = [
            "pinned",
            "causes",
            "turns_given",
            "first_turn",
            "spectra_moves",
            "recalibration_wanted",
            "has_contradicted",
        ]
        if self.known_probes and (self.probe_changed or EARLIEST) > clock:  # frames showed a new probe
            kept += ["probe_changed", "known_probes", "known_since"]
        state = replace(
            snapshot, rebuild_from=None, rebuild_clock=clock, **{n: getattr(self, n) for n in kept}
        )
        state._revise(clock, state.champion.model if state.champion else "")
        return state

    def end_rebuild(self, now: int) -> None:
        if self.rebuild_clock is not None:
            self._revise(now, None)
        self.rebuild_from = self.rebuild_clock = None
        self.turns_taken, self.causes = self.turns_given, ()

    def _revise(self, after: int, model: str | None) -> None:
        earlier = [entry for entry in self.revised if entry[0] < after]
        self.revised = [*earlier[1 - _CHANGES_KEPT :], (after, model)]
