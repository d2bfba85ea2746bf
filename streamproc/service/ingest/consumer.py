"""Committing groups of messages, and only then acknowledging them and publishing their receipts."""

import logging
import sqlite3

import msgspec

from streamproc.domain import times
from streamproc.domain.errors import InputError
from streamproc.formats.wire import topic
from streamproc.runtime.mqtt.connection import Connection, Message
from streamproc.service.fleet import Fleet
from streamproc.service.ingest.handler import MessageHandler, PendingReceipt
from streamproc.service.ingest.overflow import Overflow

log = logging.getLogger(__name__)


class Consumer:
    """When the store cannot be written, SQLite's error comes out, and nothing has been acknowledged."""

    def __init__(self, fleet: Fleet, connection: Connection) -> None:
        self._fleet, self._connection = fleet, connection
        self._overflow = Overflow(fleet.store)
        self._receipts: list[PendingReceipt] = []

    @property
    def behind(self) -> bool:
        """Whether a flooding station's messages are waiting for `catch_up`."""
        return bool(self._overflow.senders)

    def take(self, messages: list[Message]) -> None:
        if others := self._overflow.divert(messages):
            self._commit(others)
        self._connection.acknowledge(messages)

    def catch_up(self) -> None:
        messages = self._overflow.oldest()
        self._commit(messages)
        self._overflow.release(len(messages))

    def _commit(self, messages: list[Message]) -> None:
        handler = MessageHandler(self._fleet, times.now())
        try:
            with self._fleet.transaction():
                handler.take(messages)
        except sqlite3.DatabaseError:
            raise
        except Exception as error:
            # A message that breaks a station must not come back for ever, nor hold up the others.
            if len(messages) > 1:
                self._commit(messages[: len(messages) // 2])
                self._commit(messages[len(messages) // 2 :])
                return
            if not isinstance(error, InputError):
                log.exception("a message on %r could not be processed", messages[0].topic)
            handler = MessageHandler(self._fleet, times.now())
            with self._fleet.transaction():
                handler.refuse(messages[0], f"it could not be processed: {error}"[:500])
        self._receipts += handler.receipts
        if handler.first_refusal:
            log.warning("%d quarantined, the first from %s", handler.counts["refused"], handler.first_refusal)

    def publish_receipts(self) -> None:
        receipts, self._receipts = self._receipts, []
        for pending in receipts:
            if pending.await_fits and self._fleet.is_fitting(pending.station):
                self._receipts.append(pending)
            else:
                self._connection.publish(
                    topic(pending.station, "stored"), msgspec.json.encode(pending.receipt)
                )
        self._connection.flush()
