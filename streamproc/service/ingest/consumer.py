"""Committing groups of messages, and only then acknowledging them and echoing their receipts."""

import logging
import sqlite3

import msgspec

from streamproc.domain import times
from streamproc.domain.errors import InputError
from streamproc.formats.wire import topic
from streamproc.runtime.mqtt.connection import Connection, Message
from streamproc.service.fleet import Fleet
from streamproc.service.ingest.handler import Echo, MessageHandler
from streamproc.service.ingest.overflow import Overflow

log = logging.getLogger(__name__)


class Consumer:
    """When the store cannot be written, SQLite's error comes out, and nothing has been acknowledged."""

    def __init__(self, fleet: Fleet, connection: Connection) -> None:
        self._fleet, self._connection = fleet, connection
        self._overflow = Overflow(fleet.store)
        self._echoes: list[Echo] = []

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
        intake = MessageHandler(self._fleet, times.now())
        try:
            with self._fleet.transaction():
                intake.take(messages)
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
            intake = MessageHandler(self._fleet, times.now())
            with self._fleet.transaction():
                intake.refuse(messages[0], f"it could not be processed: {error}"[:500])
        self._echoes += intake.echoes
        if intake.first_refusal:
            log.warning("%d quarantined, the first from %s", intake.counts["refused"], intake.first_refusal)

    def echo_receipts(self) -> None:
        echoes, self._echoes = self._echoes, []
        for echo in echoes:
            if echo.await_fits and self._fleet.is_fitting(echo.station):
                self._echoes.append(echo)
            else:
                self._connection.publish(topic(echo.station, "stored"), msgspec.json.encode(echo.receipt))
        self._connection.flush()
