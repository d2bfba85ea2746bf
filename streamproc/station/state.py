"""A station's working state: small, bounded, and remembered in its history."""

from enum import StrEnum
from typing import NamedTuple, TypeVar

import msgspec
from msgspec import Struct, field

from streamproc.domain.errors import InputError
from streamproc.domain.times import EARLIEST
from streamproc.station.alarms.debouncer import Debouncer
from streamproc.station.history import History
from streamproc.station.quality.probe import Probe

STATE_NAME = "station"
_VERSION = b"\x01"

T = TypeVar("T")


class FitKind(StrEnum):
    CORRECT = "correct"  # a provisional model, by the station's own results
    REFIT = "refit"
    REVIEW = "review"  # a re-tuned model against the one it replaced
    RETUNE = "retune"
    CALIBRATE = "calibrate"


class Champion(Struct, frozen=True):
    """A model as this station uses it."""

    model: str
    unit: str
    provisional: bool = False
    origin: str = ""  # the installed model it descends from, whose samples every refit keeps
    since: int = EARLIEST  # earlier samples are left out: they came from another probe
    searched_on: int = 0  # samples behind its settings
    previous: str = ""


class Paired(NamedTuple):
    """A lab result as a fit takes it."""

    time: int  # by the probe's clock
    value: float
    censored: str
    spectrum: str  # the name under which its spectrum is remembered


class Job(Struct, frozen=True):
    """A fit that was handed out, in enough detail to hand out the very same again."""

    number: int
    kind: FitKind
    unit: str
    results: list[Paired]
    superseded: list[int]  # times of installed samples that the station's own records replace
    rival: str = ""
    holdout: int = 0
    margin: float = 0.0  # by which the rival's mean error must be smaller, in half-widths of the interval
    since: int = EARLIEST


class AnalyteState(Struct):
    """The state of one analyte."""

    standing: Champion | None = None
    pinned: bool = False
    usable: int = 0  # results towards a calibration of its own
    stale: bool = False  # results have changed since the last fit was handed out
    retune_wanted: bool = False
    job: Job | None = None
    stretches: list[tuple[int, float]] = []  # the interval's factor for frames after each time
    judged_from: int = EARLIEST  # residuals before this say nothing of the present model
    watched_from: int = EARLIEST  # the drift detectors start here
    drifting: bool = False
    awaits_cleaning: bool = False  # its drift is put down to fouling
    since_cleaning_due: int = 0  # results taken while cleaning has been due
    unfamiliar: bool = False  # the spectra have moved since the last search
    since_search: int = 0  # results taken since the last search
    rejections: int = 0  # challengers that lost in a row
    replaced: str = ""  # while a re-tuned model is on probation, the one it replaced
    reviews: int = 0  # that it has passed
    probe_changed: int | None = None
    known_probes: tuple[Probe, ...] = ()  # whose return undoes that change; none after a logged swap
    known_since: int = EARLIEST  # the standing's `since` before that change

    @property
    def stretch(self) -> float:
        return self.stretch_at(None)

    def stretch_at(self, time: int | None) -> float:
        for after, stretch in reversed(self.stretches):
            if time is None or time > after:
                return stretch
        return 1.0


class StationState(Struct):
    """What changes with lab results, events and fits, and seldom with a frame."""

    now: int = 0
    decisions: int = 0
    jobs: int = 0
    tracks: dict[str, AnalyteState] = {}
    alarms: dict[str, str] = {}  # active ones: key to text
    pairings_due: list[tuple[int, int]] = []  # sorted: a frame's time, and the sampling time that it settles
    samples_asked: list[int] = []
    first_frame: int | None = None
    last_sampled: int | None = None
    probe: Probe = Probe()


class FrameState(Struct, array_like=True):
    """What changes with every frame, and so is one short record. A field added later goes last."""

    scan: bytearray = field(default_factory=bytearray)  # the probe checks' running numbers
    newest: int = EARLIEST
    day_end: int = EARLIEST  # the day is closed after the first frame at or past this time
    sound_today: int = 0
    outside_today: int = 0
    daily_percent: bytes = b""  # of sound frames that were outside the calibration
    faulty: Debouncer = field(default_factory=Debouncer)
    fouled: Debouncer = field(default_factory=Debouncer)
    unusual: Debouncer = field(default_factory=Debouncer)
    limits: dict[str, Debouncer] = {}


def save_state(history: History, name: str, state: object) -> None:
    history.save_state(name, _VERSION + msgspec.msgpack.encode(state))


def load_state(history: History, name: str, kind: type[T]) -> T | None:
    return decode_state(history.load_state(name), kind)


def decode_state(content: bytes | None, kind: type[T]) -> T | None:
    if content is None:
        return None
    if content[:1] != _VERSION:
        raise InputError("this station's state was written by a newer release: upgrade streamproc")
    return msgspec.msgpack.decode(content[1:], type=kind)
