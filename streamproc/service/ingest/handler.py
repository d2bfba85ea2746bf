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
from streamproc.service.fleet import Fleet, Member
from streamproc.store import moves, quarantine

_REASONS_TOLD = 20  # in one receipt, which must stay a small message


class Echo(NamedTuple):
    """A receipt to publish after the commit."""

    station: str
    receipt: Receipt
    await_fits: bool


class MessageHandler:
    """A station's frames are scored together, but never out of order with its lab results and events."""

    def __init__(self, fleet: Fleet, now: int, replacing: bool = False) -> None:
        self.echoes: list[Echo] = []
        self.counts: Counter[str] = Counter()
        self.first_refusal = ""
        self._fleet, self._now, self._replacing = fleet, now, replacing
        self._held: dict[str, tuple[Member, dict[int, Frame]]] = {}
        self._untold: dict[str, list[int]] = {}  # this message's refusals that no receipt has named yet

    def take(self, messages: Iterable[Message]) -> None:
        for message in messages:
            if message.topic == wire.CHECK_TOPIC:
                continue
            if message.topic == wire.MOVE_TOPIC:
                moves.take_marker(self._fleet.store, message.payload)
                continue
            _, station, kind = _split(message.topic)
            if station in self._fleet.elsewhere:  # its own service stores it, and gives the receipt
                continue
            for place, item in enumerate(wire.decode(kind, message.payload, self._now)):
                self._settle(station, message, place, item, self._take_item(station, item, message.retained))
        for station in self._held:
            self._score(station)
        self._fleet.store.count({name: self.counts[name] for name in ("frames", "repeats")})

    def refuse(self, message: Message, reason: str) -> None:
        """Quarantine a whole message."""
        _, station, kind = _split(message.topic)
        for place, item in enumerate(wire.decode(kind, message.payload, self._now)):
            self._settle(station, message, place, item, reason)

    def _take_item(self, station: str, item: Item, retained: bool) -> str:
        """The reason for quarantine, or "" for an item that is taken."""
        content = item.content
        if type(content) is Refusal:
            return content.reason
        if station not in self._held:
            try:
                self._held[station] = self._fleet.member(station, create=True), {}
            except InputError as error:
                return str(error)
        member, frames = self._held[station]
        if type(content) is Frame:
            return self._hold_frame(member, frames, content)
        self._score(station)
        if isinstance(content, Event):
            member.station.take_event(content)
        # The broker replays a retained result at each subscription, which must not undo its correction.
        elif isinstance(content, LabResult) and not (
            retained and member.history.record(LabRecord, content.key)
        ):
            member.station.take_lab(content)
        return ""

    def _hold_frame(self, member: Member, frames: dict[int, Frame], frame: Frame) -> str:
        time = frame.time
        if time > member.newest:
            member.newest = time
        elif known := _known_at(time, member, frames):
            if _same_spectrum(known, _content(frame)):
                self.counts["repeats"] += 1
                return ""
            if not self._replacing:
                return "the station has a different frame at this time already"
            self._set_aside(member, time)
        frames[time] = frame
        return ""

    def _set_aside(self, member: Member, time: int) -> None:
        old, store = wire.encode_frames(member.history.take_out(time)), self._fleet.store
        place = quarantine.REPLACED_AT + store.station_name(member.history.id)
        quarantine.hold(store, self._now, place, "replaced by an operator", old)

    def _score(self, station: str) -> None:
        member, frames = self._held[station]
        if frames:
            for spectra in wire.gather(list(frames.values())):
                member.station.take_frames(spectra)
            self._fleet.store.count_frames(member.history.id, len(frames), member.newest, self._now)
            self.counts["frames"] += len(frames)
            frames.clear()

    def _settle(self, station: str, message: Message, place: int, item: Item, refusal: str) -> None:
        if not place and self._untold:
            self._untold = {}
        if refusal:
            quarantine.hold(self._fleet.store, self._now, message.topic, refusal, bytes(item.payload))
            self.counts["refused"] += 1
            self.first_refusal = self.first_refusal or f"{message.topic[:100]!r}: {refusal}"
        if (asked := item.envelope.receipt) is not None:
            receipt = Receipt(asked, "quarantined" if refusal else "stored", refusal, self._untold)
            self.echoes.append(Echo(station, receipt, item.envelope.await_fits))
            self._untold = {}
        elif refusal:
            told = refusal in self._untold or len(self._untold) < _REASONS_TOLD
            self._untold.setdefault(refusal if told else "other reasons", []).append(place)


def _split(topic: str) -> list[str]:
    # A session may hold another program's subscriptions, so a topic may have any shape.
    parts = topic.split("/")
    return parts if len(parts) == 3 else ["", "", ""]


def _known_at(time: int, member: Member, held: dict[int, Frame]) -> tuple[bytes, bytes] | None:
    return _content(held[time]) if time in held else member.history.spectrum_at(time)


def _content(frame: Frame) -> tuple[bytes, bytes]:
    return frame.grid.key, frame.absorbance


def _same_spectrum(one: tuple[bytes, bytes], other: tuple[bytes, bytes]) -> bool:
    """Equal as float32, where NaN and zero each have more than one spelling."""
    return one == other or (
        one[0] == other[0]
        and np.array_equal(np.frombuffer(one[1], "<f4"), np.frombuffer(other[1], "<f4"), True)
    )
