"""Taking a group of messages into the stations, inside one transaction."""

import logging
from codecs import BOM_UTF8
from collections import Counter
from collections.abc import Iterable
from contextlib import nullcontext
from functools import lru_cache
from typing import TYPE_CHECKING, NamedTuple

import msgspec
import numpy as np

from streamproc.domain.errors import InputError
from streamproc.domain.events import Event
from streamproc.domain.labs import LabResult
from streamproc.domain.records import LabRecord
from streamproc.domain.times import format_time
from streamproc.formats import wire
from streamproc.formats.wire import Frame, Item, Receipt, Refusal, SensorValues
from streamproc.runtime.mqtt.connection import Message
from streamproc.service.audit import audited_message
from streamproc.service.fleet import Fleet, LoadedStation
from streamproc.service.ingest.heartbeats import keep_heartbeat
from streamproc.service.ingest.held_sensors import HeldSensors
from streamproc.service.input_config import InputSection, find_input
from streamproc.store import moves, quarantine
from streamproc.store.history import StoredHistory
from streamproc.store.refusals import LatestRefusal

if TYPE_CHECKING:
    from streamproc.service.ingest.mapping import MappedRecord

log = logging.getLogger(__name__)

_MOST_PROBLEMS = 3  # of one record, in its reason
_MOST_REASONS = 20  # in one receipt, which must stay a small message
_MOST_AT_ONE_TIME = 100  # frames, from a clock that has stopped
_LONGEST_CHECK = 64  # bytes
_TAKEN = "the station has a different frame at this time already"


class PendingReceipt(NamedTuple):
    """A receipt to publish after the commit."""

    station: str
    receipt: Receipt
    await_fits: bool


class MessageHandler:
    """A station's frames are scored together, but never out of order with its lab results and events."""

    def __init__(self, fleet: Fleet, now: int, replacing: bool = False, audited: bool = False) -> None:
        """`audited` says that a command hands in these messages, and that the audit trail names its author."""
        self._audit = nullcontext if audited else audited_message
        self.receipts: list[PendingReceipt] = []
        self.counts: Counter[str] = Counter()
        self.first_refusal = ""
        self.refusals: dict[str, LatestRefusal] = {}  # by station
        self.checks: list[bytes] = []  # the messages by which `status` tries the broker
        self._unloadable: dict[str, str] = {}
        self._fleet, self._now, self._replacing = fleet, now, replacing
        self._held: dict[str, tuple[LoadedStation, dict[int, Frame]]] = {}
        self._sensors: dict[str, HeldSensors] = {}
        self._unreported: dict[str, list[int]] = {}  # this message's refusals that no receipt has named yet

    def take(self, messages: Iterable[Message], received: int | None = None) -> None:
        """`received` is when they first came, if that was not just now."""
        for message in messages:
            if message.topic == wire.CHECK_TOPIC:
                self.checks.append(message.payload[:_LONGEST_CHECK])
                continue
            if message.topic == wire.MOVE_TOPIC:
                moves.take_marker(self._fleet.store, message.payload)
                continue
            if section := self._input_of(message):
                self._take_mapped(section, message, None if message.retained else received or self._now)
                continue
            _, station, kind = _split(message.topic)
            if station in self._fleet.stations.elsewhere:  # its own service stores it, and gives the receipt
                continue
            if kind == wire.HEARTBEAT:
                self._take_heartbeat(station, message)
                continue
            for place, item in enumerate(wire.decode(kind, message.payload, self._now)):
                refusal = self._take_item(station, item, message.retained)
                if self._record_outcome(station, message, place, item, refusal):
                    self._watch(station, kind, item, refusal)
        for station in self._held:
            self._score(station)
        self._fleet.store.count({name: self.counts[name] for name in ("frames", "repeats", "sensor_values")})

    def refuse(self, message: Message, reason: str) -> None:
        """Quarantine a whole message."""
        if section := self._input_of(message):
            stations = [record.station for record in self._map(section, message)] or [""]
            self._quarantine(message, message.payload, dict.fromkeys(stations, reason))
            return
        _, station, kind = _split(message.topic)
        for place, item in enumerate(wire.decode(kind, message.payload, self._now)):
            self._record_outcome(station, message, place, item, reason)

    def _take_heartbeat(self, station: str, message: Message) -> None:
        """It makes a new station known, so that a gateway whose probe has never answered shows too."""
        if message.retained:  # it says nothing of the present
            return
        try:
            heartbeat = wire.decode_heartbeat(message.payload)
        except InputError as error:
            self._quarantine(message, message.payload, {station: str(error)})
            return
        if not self._load(station):
            keep_heartbeat(self._fleet.store, self._held[station][0].history.id, heartbeat, self._now)

    def _input_of(self, message: Message) -> InputSection | None:
        inputs = self._fleet.config.inputs
        return find_input(inputs, message.topic) if inputs else None

    def _map(
        self, section: InputSection, message: Message, arrived: int | None = None
    ) -> list["MappedRecord"]:
        """Give a message's records, without those of stations that another service stores."""
        from streamproc.service.ingest.mapping import map_message

        serves, elsewhere = self._fleet.config.serves, self._fleet.stations.elsewhere
        return [
            record
            for record in map_message(section, message.topic, message.payload, arrived)
            if not record.station or (serves(record.station) and record.station not in elsewhere)
        ]

    def _take_mapped(self, section: InputSection, message: Message, arrived: int | None) -> None:
        """Store what is sound. If anything is not, quarantine the message as it came, for a mended mapping."""
        records, refused = self._map(section, message, arrived), []
        for record in records:
            if (item := record.decode(self._now)) and (
                refusal := self._take_item(record.station, item, False)
            ):
                record.problems.append(refusal)
                refused.append((record, item, refusal))
        faulty = [record for record in records if record.problems]
        share = f"{len(faulty):,} of {len(records):,} records: " * (len(records) > 1)
        reasons: dict[str, str] = {}
        for record in faulty:
            reasons.setdefault(record.station, share + "; ".join(record.problems[:_MOST_PROBLEMS]))
        if reasons and self._quarantine(message, message.payload, reasons):
            for record, item, refusal in refused:
                self._watch(record.station, record.kind, item, refusal)

    def _take_item(self, station: str, item: Item, retained: bool) -> str:
        """Take one item, and give "", or the reason why it must be quarantined."""
        content = item.content
        if type(content) is Refusal:
            if item.sensors and item.sensors.names and not self._load(station):
                self._keep_order(station, item.sensors.time)
                self._sensors_of(station).hold(item.sensors, in_frame=True)
            return content.reason
        if station not in self._held and (problem := self._load(station)):
            return problem
        loaded, frames = self._held[station]
        if frames and (type(content) is Frame or type(content) is SensorValues):
            self._keep_order(station, content.time)
        if type(content) is Frame:
            time, refusal = self._hold_frame(station, loaded, frames, content)
            if item.sensors is None:
                return refusal
            item.sensors.time = time
            problem = self._sensors_of(station).hold(item.sensors, in_frame=True)
            return refusal or problem
        if type(content) is SensorValues:
            return self._sensors_of(station).hold(content, in_frame=False)
        self._score(station)
        # The broker replays a retained message at each subscription, which must not undo its correction.
        if isinstance(content, Event):
            earlier = loaded.history.record(Event, content.key)
            if content.withdrawn and earlier is None:
                return f"there is no {content.kind} at {format_time(content.time)} to withdraw"
            if not (retained and earlier):
                with self._audit(self._fleet.store):
                    loaded.station.take_event(content)
        elif isinstance(content, LabResult) and not (
            retained and loaded.history.record(LabRecord, content.key)
        ):
            with self._audit(self._fleet.store):
                loaded.station.take_lab(content)
            if item.assumed_ion:
                _warn_of_ion(station, content.analyte)
        return ""

    def _keep_order(self, station: str, time: int) -> None:
        """Score the held frames first if they could otherwise read a sensor value that arrived after them."""
        loaded, frames = self._held[station]
        if loaded.station.reads_sensors and frames and time <= next(reversed(frames)):
            self._score(station)

    def _load(self, station: str) -> str:
        """Give "", or the reason why this station cannot be served."""
        if station not in self._held and station not in self._unloadable:
            try:
                self._held[station] = self._fleet.stations.get(station, create=True), {}
            except InputError as error:
                self._unloadable[station] = str(error)
        return self._unloadable.get(station, "")

    def _sensors_of(self, station: str) -> HeldSensors:
        if station not in self._sensors:
            self._sensors[station] = HeldSensors(self._held[station][0], self.counts)
        return self._sensors[station]

    def _hold_frame(
        self, station: str, loaded: LoadedStation, frames: dict[int, Frame], frame: Frame
    ) -> tuple[int, str]:
        """Give the time that it is kept under, and "" or the reason why it must be quarantined.

        Where a wrong clock gave two frames one time, the second is stored a microsecond later.
        """
        time = frame.time
        while known := _known_at(time, loaded.history, frames):
            if _same_spectrum(known, _content(frame)):
                self.counts["repeats"] += 1
                return time, ""
            time += 1
        if time != frame.time:
            self._score(station)
            if self._replacing:
                time = frame.time
                self._quarantine_stored_frame(loaded, time)
            elif time - frame.time >= _MOST_AT_ONE_TIME or (
                loaded.station.is_late(frame.time, self._now)
                and not loaded.history.has_wrong_time(frame.time)
            ):
                return frame.time, _TAKEN
            frame = msgspec.structs.replace(frame, time=time)
        frames[time] = frame
        return time, ""

    def _watch(self, station: str, kind: str, item: Item, refusal: str) -> None:
        """A frame that is refused for its time still shows the river, and the state of its clock."""
        misdated = type(item.content) is Refusal and item.content.misdated and kind == "spectrum"
        frame = _dated_now(item, self._now) if misdated else item.content
        if (misdated or refusal == _TAKEN) and type(frame) is Frame and not self._load(station):
            self._score(station)
            self._held[station][0].station.watch_frames(next(wire.gather([frame])), self._now, misdated)

    def _quarantine_stored_frame(self, loaded: LoadedStation, time: int) -> None:
        old, store = wire.encode_frames(loaded.history.remove_frame(time)), self._fleet.store
        place = quarantine.REPLACED_AT + store.station_name(loaded.history.id)
        quarantine.hold(store, self._now, place, "replaced by an operator", old)

    def _score(self, station: str) -> None:
        loaded, frames = self._held[station]
        received, sensors = None if self._replacing else self._now, self._sensors.get(station)
        if sensors and frames and loaded.station.reads_sensors:
            sensors.store(received, self._now, loaded.station.foresee_doubted_times(frames, received))
        if frames:
            for spectra in wire.gather(list(frames.values())):
                loaded.station.take_frames(spectra, received)
            loaded.history.count_frames(len(frames), loaded.station.latest_frame, self._now)
            self.counts["frames"] += len(frames)
            frames.clear()
        if sensors:
            sensors.store(received, self._now, loaded.station.pop_doubted_times())

    def _record_outcome(self, station: str, message: Message, place: int, item: Item, refusal: str) -> bool:
        """Give whether the item is new to the quarantine."""
        if not place and self._unreported:
            self._unreported = {}
        is_new = bool(refusal) and self._quarantine(message, bytes(item.payload), {station: refusal})
        if (asked := item.envelope.receipt) is not None:
            receipt = Receipt(asked, "quarantined" if refusal else "stored", refusal, self._unreported)
            self.receipts.append(PendingReceipt(station, receipt, item.envelope.await_fits))
            self._unreported = {}
        elif refusal:
            listed = refusal in self._unreported or len(self._unreported) < _MOST_REASONS
            self._unreported.setdefault(refusal if listed else "other reasons", []).append(place)
        return is_new

    def _quarantine(self, message: Message, payload: bytes, reasons: dict[str, str]) -> bool:
        """Hold a payload once, and note the reason of each station in it. Give whether it is new to the quarantine."""
        store, first = self._fleet.store, next(iter(reasons.values()))
        before = store.last_id("quarantine")
        quarantine.hold(store, self._now, message.topic, first, payload)
        is_new = store.last_id("quarantine") > before
        self.counts["refused"] += 1
        if is_new or not message.retained:  # a retained one comes again at each subscription
            for station, reason in reasons.items():
                self._note_refusal(station, message.topic, reason)
        self.first_refusal = self.first_refusal or f"{message.topic[:100]!r}: {first}"
        return is_new

    def _note_refusal(self, station: str, topic: str, reason: str) -> None:
        earlier = self.refusals[station].frame_time if station in self.refusals else 0
        frame_time = self._now if topic.endswith("/spectrum") else earlier
        self.refusals[station] = LatestRefusal(
            self._now, topic[: quarantine.LONGEST_TOPIC], reason, frame_time
        )


@lru_cache(maxsize=4096)
def _warn_of_ion(station: str, ion: str) -> None:
    """Once for each. A sheet is refused until its reader answers, but a sender has nobody to ask."""
    log.warning(
        "%s: a lab result does not say whether nitrogen or the whole ion was weighed, and is stored as the ion, %s. "
        "Send the analyte as %s or %s_n, and withdraw any that were meant as nitrogen",
        *(station, ion, ion, ion),
    )


def _split(topic: str) -> list[str]:
    # A session may hold another program's subscriptions, so a topic may have any shape.
    parts = topic.split("/")
    return parts if len(parts) == 3 and parts[0] == "streamproc" else ["", "", ""]


def _dated_now(item: Item, now: int) -> object:
    """What the decoder makes of a refused frame, once it has the time of its arrival."""
    payload = bytes(item.payload).removeprefix(BOM_UTF8)
    codec = msgspec.msgpack if payload[:1] >= b"\x80" else msgspec.json
    try:
        redated = codec.encode(codec.decode(payload) | {"time": format_time(now)})
    except (msgspec.DecodeError, TypeError, ValueError, RecursionError):  # in a field that the decoder skips
        return None
    return wire.decode("spectrum", redated, now)[0].content


def _known_at(time: int, history: StoredHistory, held: dict[int, Frame]) -> tuple[bytes, bytes] | None:
    if time in held:
        return _content(held[time])
    return history.spectrum_at(time) if time <= history.latest_time else None


def _content(frame: Frame) -> tuple[bytes, bytes]:
    return frame.grid.key, frame.absorbance


def _same_spectrum(one: tuple[bytes, bytes], other: tuple[bytes, bytes]) -> bool:
    """Compare as float32, because NaN and zero each have more than one bit pattern."""
    return one == other or (
        one[0] == other[0]
        and np.array_equal(np.frombuffer(one[1], "<f4"), np.frombuffer(other[1], "<f4"), True)
    )
