"""Taking a group of messages into the stations, inside one transaction."""

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from streamproc.domain.errors import InputError
from streamproc.domain.events import Event
from streamproc.domain.labs import LabResult
from streamproc.domain.records import LabRecord
from streamproc.formats import wire
from streamproc.formats.wire import Frame, Item, Receipt, Refusal
from streamproc.runtime.mqtt.connection import Message
from streamproc.service.fleet import Fleet, LoadedStation
from streamproc.store import moves, quarantine
from streamproc.store.history import StoredHistory

_MOST_REASONS = 20  # in one receipt, which must stay a small message


class PendingReceipt(NamedTuple):
    """A receipt to publish after the commit."""

    station: str
    receipt: Receipt
    await_fits: bool


class MessageHandler:
    """A station's frames are scored together, but never out of order with its lab results and events."""

    def __init__(self, fleet: Fleet, now: int, replacing: bool = False) -> None:
        self.receipts: list[PendingReceipt] = []
        self.counts: Counter[str] = Counter()
        self.first_refusal = ""
        self._fleet, self._now, self._replacing = fleet, now, replacing
        self._held: dict[str, tuple[LoadedStation, dict[int, Frame]]] = {}
        self._unreported: dict[str, list[int]] = {}  # this message's refusals that no receipt has named yet

    def take(self, messages: Iterable[Message]) -> None:
        for message in messages:
            if message.topic == wire.CHECK_TOPIC:
                continue
            if message.topic == wire.MOVE_TOPIC:
                moves.take_marker(self._fleet.store, message.payload)
                continue
            _, station, kind = _split(message.topic)
            if station in self._fleet.stations.elsewhere:  # its own service stores it, and gives the receipt
                continue
            for place, item in enumerate(wire.decode(kind, message.payload, self._now)):
                self._record_outcome(
                    station, message, place, item, self._take_item(station, item, message.retained)
                )
        for station in self._held:
            self._score(station)
        self._fleet.store.count({name: self.counts[name] for name in ("frames", "repeats")})

    def refuse(self, message: Message, reason: str) -> None:
        """Quarantine a whole message."""
        _, station, kind = _split(message.topic)
        for place, item in enumerate(wire.decode(kind, message.payload, self._now)):
            self._record_outcome(station, message, place, item, reason)

    def _take_item(self, station: str, item: Item, retained: bool) -> str:
        """Take one item, and give "", or the reason why it must be quarantined."""
        content = item.content
        if type(content) is Refusal:
            return content.reason
        if station not in self._held:
            try:
                self._held[station] = self._fleet.stations.get(station, create=True), {}
            except InputError as error:
                return str(error)
        loaded, frames = self._held[station]
        if type(content) is Frame:
            return self._hold_frame(loaded, frames, content)
        self._score(station)
        if isinstance(content, Event):
            loaded.station.take_event(content)
        # The broker replays a retained result at each subscription, which must not undo its correction.
        elif isinstance(content, LabResult) and not (
            retained and loaded.history.record(LabRecord, content.key)
        ):
            loaded.station.take_lab(content)
        return ""

    def _hold_frame(self, loaded: LoadedStation, frames: dict[int, Frame], frame: Frame) -> str:
        time = frame.time
        if known := _known_at(time, loaded.history, frames):
            if _same_spectrum(known, _content(frame)):
                self.counts["repeats"] += 1
                return ""
            if not self._replacing:
                return "the station has a different frame at this time already"
            self._quarantine_stored_frame(loaded, time)
        frames[time] = frame
        return ""

    def _quarantine_stored_frame(self, loaded: LoadedStation, time: int) -> None:
        old, store = wire.encode_frames(loaded.history.remove_frame(time)), self._fleet.store
        place = quarantine.REPLACED_AT + store.station_name(loaded.history.id)
        quarantine.hold(store, self._now, place, "replaced by an operator", old)

    def _score(self, station: str) -> None:
        loaded, frames = self._held[station]
        if frames:
            for spectra in wire.gather(list(frames.values())):
                loaded.station.take_frames(spectra, self._now)
            loaded.history.count_frames(len(frames), self._now)
            self.counts["frames"] += len(frames)
            frames.clear()

    def _record_outcome(self, station: str, message: Message, place: int, item: Item, refusal: str) -> None:
        if not place and self._unreported:
            self._unreported = {}
        if refusal:
            quarantine.hold(self._fleet.store, self._now, message.topic, refusal, bytes(item.payload))
            self.counts["refused"] += 1
            self.first_refusal = self.first_refusal or f"{message.topic[:100]!r}: {refusal}"
        if (asked := item.envelope.receipt) is not None:
            receipt = Receipt(asked, "quarantined" if refusal else "stored", refusal, self._unreported)
            self.receipts.append(PendingReceipt(station, receipt, item.envelope.await_fits))
            self._unreported = {}
        elif refusal:
            listed = refusal in self._unreported or len(self._unreported) < _MOST_REASONS
            self._unreported.setdefault(refusal if listed else "other reasons", []).append(place)


def _split(topic: str) -> list[str]:
    # A session may hold another program's subscriptions, so a topic may have any shape.
    parts = topic.split("/")
    return parts if len(parts) == 3 else ["", "", ""]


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
