"""Sends the spool to the service, and deletes a frame only when the service's receipt has come.

One batch is under way at a time, oldest first, so the station's checks see its frames in order even when a
message is lost. Batches grow while receipts come promptly, which fits them to the link.
"""

import logging
import secrets
import time
from collections import Counter
from typing import NamedTuple

from streamproc.domain.times import SECOND
from streamproc.formats import wire
from streamproc.gateway.config import GatewayMqttSection
from streamproc.gateway.spool import Spool
from streamproc.runtime.mqtt.connection import Connection

log = logging.getLogger(__name__)

_FIRST_BYTES = 16_000  # a few seconds of the slowest mobile link
_FILL = 0.98  # of the batch size, as frames differ a little in size
_PROMPT_S = 4.0  # twice this is still far inside the connection's keepalive
_MAX_BACKOFF = 8  # times the receipt timeout
_NEWEST_FRAMES = 10  # the last frames to arrive, which may overtake a backlog
_BATCHES_KEPT = 64  # batches, for receipts that come late


class _SentBatch(NamedTuple):
    receipt: str
    sent: float
    link: int
    size: int


class SpoolSender:
    def __init__(self, spool: Spool, station: str, settings: GatewayMqttSection) -> None:
        self._spool, self._station, self._settings = spool, station, settings
        self._connection = self._connect()
        self._timeout_s = settings.receipt_timeout / SECOND
        self._backoff = 1
        self._batch_bytes = min(_FIRST_BYTES, 1000 * settings.batch_kb)
        self._frame_bytes = 0.0  # in the last batch; it spares encoding the next one twice
        self._in_flight: _SentBatch | None = None
        self._batches: dict[str, list[int]] = {}
        self._draining_since: float | None = None
        self._overtook = False

    def _connect(self) -> Connection:
        broker = self._settings.broker
        assert broker is not None
        return Connection(broker, [wire.topic(self._station, "stored")])

    def step(self, wait_s: float) -> None:
        idle = False
        if self._in_flight is None and self._connection.ready:
            self._spool.frames_added.clear()
            self._send_next()
            self._connection.flush()
            idle = self._in_flight is None
        self._spool.write()  # the last batch's receipt, while the next batch travels
        if idle:
            self._spool.frames_added.wait(wait_s)
        messages = self._connection.poll(0 if idle else wait_s)
        self._connection.acknowledge(messages)
        for message in messages:
            if receipt := wire.decode_receipt(message.payload):
                self._handle_receipt(receipt)
        if self._in_flight is not None:
            self._check_timeout(self._in_flight)

    def close(self) -> None:
        self._connection.close()

    def _send_next(self) -> None:
        now, before_newest = time.monotonic(), self._spool.last_id - _NEWEST_FRAMES
        frames = self._next_frames(after=before_newest) if self._may_overtake(now) else {}
        self._overtook = bool(frames)
        frames = frames or self._next_frames(after=0)
        if not frames:
            self._draining_since = None
            return
        receipt, spectra = secrets.token_hex(8), next(wire.gather(list(frames.values())))
        while True:
            payload = wire.encode_frames(spectra, compact=True, receipt=receipt)
            if len(payload) <= self._batch_bytes or len(spectra) == 1:
                break
            spectra = spectra.take(slice(max(1, len(spectra) * self._batch_bytes // len(payload))))
        self._frame_bytes = len(payload) / len(spectra)
        self._batches[receipt] = list(frames)[: len(spectra)]
        if len(self._batches) > _BATCHES_KEPT:
            del self._batches[next(iter(self._batches))]
        self._connection.publish(wire.topic(self._station, "spectrum"), payload)
        self._in_flight = _SentBatch(receipt, now, self._connection.connection_count, len(payload))

    def _may_overtake(self, now: float) -> bool:
        """Return whether the newest frames may go ahead of the backlog.

        That makes the rest of the backlog late, and late frames miss the estimate of fouling and most alarms. So
        the backlog first gets `overtake_after` to drain, and then keeps every other batch.
        """
        if self._draining_since is None or self._overtook:
            return False
        return now - self._draining_since > self._settings.overtake_after / SECOND

    def _next_frames(self, after: int) -> dict[int, wire.Frame]:
        """Return about as many waiting frames as fit in a batch."""
        first = next(iter(self._spool.waiting(1, after).values()), None)
        if first is None:
            return {}
        fitting = round(_FILL * self._batch_bytes / max(self._frame_bytes, len(first.absorbance)))
        return self._spool.waiting(min(wire.MAX_BATCH, max(1, fitting)), after)

    def _handle_receipt(self, receipt: wire.Receipt) -> None:
        if (numbers := self._batches.pop(receipt.receipt, None)) is None:
            return
        reasons = {place: reason for reason, places in receipt.also_quarantined.items() for place in places}
        if receipt.outcome == "quarantined":
            reasons[len(numbers) - 1] = receipt.reason or "no reason given"
        self._spool.record_outcomes({number: reasons.get(place, "") for place, number in enumerate(numbers)})
        for reason, count in Counter(reasons.values()).items():
            log.warning("the service refused %d frames, which stay in the spool: %s", count, reason)
        # Other batches that hold these frames have nothing more to say about them.
        apart = set(numbers).isdisjoint
        self._batches = {name: held for name, held in self._batches.items() if apart(held)}
        if self._backoff > 1:
            log.info("the service is answering again")
        now, flight, self._backoff = time.monotonic(), self._in_flight, 1
        if self._draining_since is None:
            self._draining_since = now
        if flight is not None and flight.receipt not in self._batches:
            self._in_flight = None
            prompt = now - flight.sent < min(_PROMPT_S, self._timeout_s / 2)
            budget = max(self._batch_bytes, 2 * flight.size, _FIRST_BYTES) if prompt else flight.size // 2
            self._batch_bytes = min(budget, 1000 * self._settings.batch_kb)

    def _check_timeout(self, flight: _SentBatch) -> None:
        connection = self._connection
        if connection.ready and connection.connection_count != flight.link and not connection.unconfirmed:
            self._in_flight = None  # its receipt may have come while we were away
        elif time.monotonic() - flight.sent > self._backoff * self._timeout_s:
            if self._backoff == 1:
                log.warning(
                    "no receipt from the service, so frames wait in the spool: %s", self._likely_cause()
                )
            if connection.unconfirmed:  # stalled, or the message is too large, and would be offered for ever
                connection.close()
                self._connection = self._connect()
            # One frame is enough to ask with, and spares the data plan and the broker's queue.
            self._in_flight, self._batch_bytes, self._draining_since = None, 0, None
            self._backoff = min(2 * self._backoff, _MAX_BACKOFF)

    def _likely_cause(self) -> str:
        question = f"may this user publish for {self._station}?"
        if self._connection.refused:
            return f"the broker refuses them: {question}"
        if self._connection.unconfirmed or not self._connection.ready:
            return "the broker cannot be reached"
        return f"the broker answers; is `streamproc run` running, and {question}"
