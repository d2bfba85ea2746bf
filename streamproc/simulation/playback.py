"""Publishing stations' frames, lab results and events in the order and at the pace they happened."""

import heapq
import logging
import math
import threading
import time
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from operator import itemgetter

from streamproc.domain import times
from streamproc.domain.errors import InputError
from streamproc.domain.labs import LabResult
from streamproc.domain.spectra import Spectra
from streamproc.domain.timeline import Input, frame_times
from streamproc.formats import wire
from streamproc.transport.broker import Broker
from streamproc.transport.publisher import Publisher

log = logging.getLogger(__name__)

Timeline = Iterable[tuple[int, Input]]

_RECEIPT_EVERY = 200  # messages; two such lots fit the 1,000 that Mosquitto queues by default
_FIRST_ECHO_S, _LATER_ECHO_S = 3.0, 15.0
_RESEND_S = 10.0
_MOST_SUBSCRIPTIONS = 100
_LONGEST_JSON_NUMBER = 25  # bytes, for a wavelength and for an absorbance


@dataclass(frozen=True)
class Playback:
    speed: float = math.inf  # times real time
    batch: int = 1  # the most frames to a message
    compact: bool = False
    lockstep: bool = False  # wait for the service to store each message and finish its fits
    live_until: int = times.EARLIEST  # up to this time, nothing is sent before the clock reaches it

    def __post_init__(self) -> None:
        if not self.speed > 0:
            raise InputError("the speed must be above zero")
        if not 1 <= self.batch <= wire.MAX_BATCH:
            raise InputError(f"a batch holds 1 to {wire.MAX_BATCH:,} frames, not {self.batch:,}")
        if self.lockstep and self.batch > 1:
            raise InputError("lockstep sends one frame at a time, since a fit may follow any: drop --batch")


@dataclass
class Sent:
    """How far a playback has come."""

    time: int = 0
    frames: int = 0
    labs: int = 0
    events: int = 0

    def __str__(self) -> str:
        return f"{self.frames:,} frames, {self.labs:,} lab results and {self.events:,} events"


def play(
    timelines: Mapping[str, Timeline],
    broker: Broker,
    playback: Playback,
    stop: threading.Event | None = None,
    progress: Callable[[Sent], None] | None = None,
) -> Sent:
    """Play each station's timeline. Returns once the broker has taken everything, or `stop` is set."""
    stop, sent = stop or threading.Event(), Sent()
    messages = heapq.merge(
        *(_messages(station, timeline, playback) for station, timeline in timelines.items()),
        key=itemgetter(0),
    )
    receipts_of = list(timelines) if len(timelines) <= _MOST_SUBSCRIPTIONS else ["+"]
    with Publisher(broker, receipts_of, stop) as publisher:
        sender = _Sender(publisher, playback, stop)
        for moment, station, content in messages:
            sender.wait_until(moment)
            sender.send(station, content)
            if stop.is_set():
                break
            sent.time = moment
            if isinstance(content, Spectra):
                sent.frames += len(content)
            elif isinstance(content, LabResult):
                sent.labs += 1
            else:
                sent.events += 1
            if progress:
                progress(sent)
    return sent


def _messages(station: str, timeline: Timeline, playback: Playback) -> Iterator[tuple[int, str, Input]]:
    """A batch is due when its last frame is."""
    for moment, content in timeline:
        if not isinstance(content, Spectra):
            yield moment, station, content
            continue
        frame_bytes = 1000 + len(content.grid) * (13 if playback.compact else 2 * _LONGEST_JSON_NUMBER)
        size = min(playback.batch, wire.MAX_MESSAGE_BYTES // frame_bytes)
        for start in range(0, len(content), size):
            batch = content.take(slice(start, start + size))
            yield int(frame_times(batch)[-1]), station, batch


class _Sender:
    def __init__(self, publisher: Publisher, playback: Playback, stop: threading.Event) -> None:
        self._publisher, self._playback, self._stop = publisher, playback, stop
        self._run = uuid.uuid4().hex[:12]  # so that another playback's receipts are not taken for ours
        self._count = 0
        self._origin: tuple[int, float] | None = None
        self._awaited: str | None = None
        self._patience_s = _FIRST_ECHO_S

    def wait_until(self, moment: int) -> None:
        first, began = self._origin = self._origin or (moment, time.monotonic())
        paced = (moment - first) / times.SECOND / self._playback.speed - (time.monotonic() - began)
        live = (min(moment, self._playback.live_until) - times.now()) / times.SECOND
        if (wait := max(paced, live)) > 0:
            self._publisher.idle(wait)

    def send(self, station: str, content: Input) -> None:
        self._count += 1
        lockstep = self._playback.lockstep
        receipt = f"{self._run}-{self._count}" if lockstep or self._count % _RECEIPT_EVERY == 0 else None
        if isinstance(content, Spectra):
            kind, payload = "spectrum", wire.encode_frames(content, self._playback.compact, receipt, lockstep)
        elif isinstance(content, LabResult):
            kind, payload = "lab", wire.encode_lab(content, receipt, lockstep)
        else:
            kind, payload = "event", wire.encode_event(content, receipt, lockstep)
        topic = wire.topic(station, kind)
        self._publisher.publish(topic, payload)
        if receipt and lockstep:
            while not self._publisher.await_receipt(receipt, _RESEND_S) and not self._stop.is_set():
                log.warning("waiting for the service to confirm station %s's %s", station, kind)
                self._publisher.publish(topic, payload)
        elif receipt:
            self._let_service_catch_up()
            self._awaited = receipt

    def _let_service_catch_up(self) -> None:
        """A broker silently drops what overflows its queue, so keep pace with a service that answers."""
        if self._awaited is None:
            return
        if self._publisher.await_receipt(self._awaited, self._patience_s):
            self._patience_s = _LATER_ECHO_S
        elif self._patience_s and not self._stop.is_set():
            log.warning("no service confirms these messages; going on, so the broker has to queue them")
            self._patience_s = 0.0
