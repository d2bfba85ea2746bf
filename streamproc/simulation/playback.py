"""Publishing stations' frames, lab results and events in the order and at the pace they happened."""

import heapq
import logging
import math
import threading
import time
import uuid
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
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

_MOST_AHEAD = 400  # messages; well inside the 1,000 that Mosquitto queues by default
_FIRST_ECHO_S, _LATER_ECHO_S = 3.0, 15.0
_RESEND_S = 10.0
_POLL_S = 0.1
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
    messages: int = 0
    unconfirmed: int = 0  # messages with no receipt
    refused: Counter[str] = field(default_factory=Counter)  # frames, lab results and events, by reason

    def __str__(self) -> str:
        return f"{self.frames:,} frames, {self.labs:,} lab results and {self.events:,} events"


def play(
    timelines: Mapping[str, Timeline],
    broker: Broker,
    playback: Playback,
    stop: threading.Event | None = None,
    progress: Callable[[Sent], None] | None = None,
) -> Sent:
    """Play each station's timeline. Returns once all is confirmed, no service answers, or `stop` is set."""
    stop, sent = stop or threading.Event(), Sent()
    messages = heapq.merge(
        *(_messages(station, timeline, playback) for station, timeline in timelines.items()),
        key=itemgetter(0),
    )
    receipts_of = list(timelines) if len(timelines) <= _MOST_SUBSCRIPTIONS else ["+"]
    with Publisher(broker, receipts_of, stop) as publisher:
        sender = _Sender(publisher, playback, stop, sent)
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
        sender.finish()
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
    """Every message asks for a receipt, which is the only way to learn of a refusal."""

    def __init__(self, publisher: Publisher, playback: Playback, stop: threading.Event, sent: Sent) -> None:
        self._publisher, self._playback, self._stop, self._sent = publisher, playback, stop, sent
        self._run = uuid.uuid4().hex[:12]  # so that another playback's receipts are not taken for ours
        self._origin: tuple[int, float] | None = None
        self._unconfirmed: dict[str, int] = {}  # each receipt's message, by its number
        self._newest_confirmed = 0
        self._last_labs: dict[str, tuple[str, LabResult]] = {}  # by station, while its fits may be running
        self._patience_s = _FIRST_ECHO_S  # none while no service answers

    def wait_until(self, moment: int) -> None:
        first, began = self._origin = self._origin or (moment, time.monotonic())
        paced = (moment - first) / times.SECOND / self._playback.speed - (time.monotonic() - began)
        live = (min(moment, self._playback.live_until) - times.now()) / times.SECOND
        if (wait := max(paced, live)) > 0:
            self._publisher.idle(wait)

    def send(self, station: str, content: Input) -> None:
        if isinstance(content, Spectra) and station in self._last_labs:
            self._await_fits(station)
        # A broker silently drops what overflows its queue, so keep pace with a service that answers.
        if not self._wait(lambda: self._sent.messages - self._newest_confirmed < _MOST_AHEAD):
            self._go_on_alone()
        self._sent.messages += 1
        receipt = f"{self._run}-{self._sent.messages}"
        self._unconfirmed[receipt] = self._sent.messages
        if self._playback.lockstep:
            self._publish(station, content, receipt, await_fits=True)
            while not self._wait(lambda: not self._unconfirmed, _RESEND_S) and not self._stop.is_set():
                log.warning("waiting for the service to confirm station %s's message", station)
                self._publish(station, content, receipt, await_fits=True)
        elif isinstance(content, LabResult) and self._playback.speed > 1:
            self._publish(station, content, receipt, await_fits=True)
            self._last_labs[station] = receipt, content
        else:
            self._publish(station, content, receipt)

    def finish(self) -> None:
        for station in list(self._last_labs):
            self._await_fits(station)
        self._wait(lambda: not self._unconfirmed)
        self._sent.unconfirmed = len(self._unconfirmed)

    def _publish(self, station: str, content: Input, receipt: str, await_fits: bool = False) -> None:
        if isinstance(content, Spectra):
            kind = "spectrum"
            payload = wire.encode_frames(content, self._playback.compact, receipt, await_fits)
        elif isinstance(content, LabResult):
            kind, payload = "lab", wire.encode_lab(content, receipt, await_fits)
        else:
            kind, payload = "event", wire.encode_event(content, receipt, await_fits)
        self._publisher.publish(wire.topic(station, kind), payload)

    def _await_fits(self, station: str) -> None:
        """Or the frames that follow a lab result would all be scored before the model had learnt from it."""
        receipt, lab = self._last_labs.pop(station)
        while not self._wait(lambda: receipt not in self._unconfirmed):
            # A long fit is as silent as a service that has gone. A repeat, answered at once, tells which.
            if not (self._newest_confirmed and self._patience_s and self._answers(station, lab)):
                self._go_on_alone()
                return
            self._publish(station, lab, receipt, await_fits=True)  # a restart forgets the receipts it owes

    def _answers(self, station: str, repeat: LabResult) -> bool:
        question = uuid.uuid4().hex
        self._publish(station, repeat, question)
        return self._publisher.await_receipt(question, self._patience_s)

    def _wait(self, done: Callable[[], bool], silence_s: float | None = None) -> bool:
        """False if the service falls silent first."""
        self._take_receipts(0.0)
        heard = time.monotonic()
        while not done():
            if self._stop.is_set() or time.monotonic() - heard >= (silence_s or self._patience_s):
                return False
            if self._take_receipts(_POLL_S):
                heard = time.monotonic()
        return True

    def _take_receipts(self, timeout: float) -> bool:
        waiting, refused = len(self._unconfirmed), self._sent.refused
        for echo in self._publisher.take_receipts(timeout):
            if number := self._unconfirmed.pop(echo.receipt, 0):
                self._newest_confirmed, self._patience_s = max(number, self._newest_confirmed), _LATER_ECHO_S
                for reason, places in echo.also_quarantined.items():
                    refused[reason] += len(places)
                if echo.outcome == "quarantined":
                    refused[echo.reason] += 1
        return len(self._unconfirmed) < waiting

    def _go_on_alone(self) -> None:
        if self._patience_s and not self._stop.is_set():
            log.warning(
                "no service confirms that these messages are stored; going on, though they may be lost"
            )
        self._patience_s = 0.0
