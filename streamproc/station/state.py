"""A station's working state: small, bounded, and saved in its history."""

from typing import TypeVar

import msgspec
from msgspec import Struct, field

from streamproc.domain.errors import InputError
from streamproc.domain.times import EARLIEST
from streamproc.station.alarms.debouncer import Debouncer
from streamproc.station.clock import ClockState
from streamproc.station.history import History
from streamproc.station.lifecycle.analyte_state import AnalyteState
from streamproc.station.quality.probe import Probe, ProbeChanges

STATE_NAME = "station"
_VERSION = b"\x01"

T = TypeVar("T")


class Offer(Struct, frozen=True, array_like=True):
    """A summary of the results of one analyte that the station's network may learn from."""

    unit: str = ""
    count: int = 0
    added: int = 0  # ever, since only the newest are offered
    revision: int = 0  # rises whenever one is taken back
    water: tuple[float, ...] = ()


class StationState(Struct):
    """What changes with lab results, events and fits, and seldom with a frame."""

    decisions: int = 0
    jobs: int = 0
    analytes: dict[str, AnalyteState] = field(default_factory=dict, name="tracks")
    pairings_due: list[tuple[int, int]] = []  # sorted: a frame's time, and the sampling time that it settles
    samples_asked: list[int] = []
    first_frame: int | None = None
    last_sampled: int | None = None
    probe: Probe = Probe()
    offers: dict[str, Offer] = {}
    probe_changes: ProbeChanges = ProbeChanges()


class FrameState(Struct, array_like=True):
    """What changes with every frame, and so is one short record. A field added later goes last."""

    scan: bytearray = field(default_factory=bytearray)  # the probe checks' running numbers
    newest: int = (
        EARLIEST  # the station's clock: the time of its newest frame, or an estimate while that is wrong
    )
    day_end: int = EARLIEST  # the day is closed after the first frame at or past this time
    sound_today: int = 0
    outside_today: int = 0
    daily_percent: bytes = b""  # of sound frames that were outside the calibration
    faulty: Debouncer = field(default_factory=Debouncer)
    fouled: Debouncer = field(default_factory=Debouncer)
    unusual: Debouncer = field(default_factory=Debouncer)
    limits: dict[str, Debouncer] = {}
    late_limits: dict[str, Debouncer] = {}
    clock: ClockState | None = None
    fault: int = 0  # the reasons that the probe's alarm gives
    other_faults: int = 0  # frames in a row that had other ones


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
