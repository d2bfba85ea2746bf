"""Keeping one flooding station from holding up the others.

The broker has a single queue for us. When it backs up and most of it is one station's, that station's messages are
committed unread and acknowledged, at a fraction of the cost of scoring them. They are taken in later, in their
order, whenever there is time.
"""

from collections import Counter

from streamproc.formats.wire import topic
from streamproc.service.store.database import Store
from streamproc.transport.connection import Message

_BACKED_UP_BYTES = 8 << 20  # in one group: about a quarter of a second's work
_AT_ONCE_BYTES = 2 << 20
_OVERHEAD_BYTES = 1_000  # what a message costs whatever its size
_WAITS = "SELECT 1 FROM overflow WHERE sender = ?"


class Overflow:
    def __init__(self, store: Store) -> None:
        self._store = store
        self.senders = {sender for (sender,) in store.sql.execute("SELECT DISTINCT sender FROM overflow")}

    def divert(self, messages: list[Message]) -> list[Message]:
        """Commit the flooding stations' messages, and give the others."""
        backed_up = sum(map(_weight, messages)) >= _BACKED_UP_BYTES
        flooding = self.senders | (self._flooder(messages) if backed_up else set())
        if not flooding:
            return messages
        rows = [(_sender(message), *message[:3]) for message in messages]
        if diverted := [row for row in rows if row[0] in flooding]:
            with self._store.transaction():
                self._store.sql.executemany("INSERT INTO overflow VALUES (NULL, ?, ?, ?, ?)", diverted)
                self._store.count({"overflow": len(diverted)})
        self.senders = flooding
        return [message for message, row in zip(messages, rows, strict=True) if row[0] not in flooding]

    def _flooder(self, messages: list[Message]) -> set[str]:
        if self._store.last_id("stations") < 2:  # it has nobody to hold up
            return set()
        weights: Counter[str] = Counter()
        for message in messages:
            weights[_sender(message)] += _weight(message)
        return {sender for sender, weight in weights.items() if 2 * weight > weights.total()}

    def oldest(self) -> list[Message]:
        """Some diverted messages. Once they are committed, `release` them."""
        messages, weight = [], 0
        rows = self._store.sql.execute("SELECT topic, payload, retained FROM overflow ORDER BY id")
        while weight < _AT_ONCE_BYTES and (row := rows.fetchone()):
            messages.append(Message(*row))
            weight += _weight(messages[-1])
        rows.close()
        return messages

    def release(self, count: int) -> None:
        with self._store.transaction():
            oldest = "SELECT id FROM overflow ORDER BY id LIMIT ?"
            self._store.sql.execute(f"DELETE FROM overflow WHERE id IN ({oldest})", (count,))
            self._store.count({"overflow": -count})
        self.senders = {sender for sender in self.senders if self._store.value(_WAITS, sender)}


def _sender(message: Message) -> str:
    """The topic up to its last part, which is the same for all that a station sends."""
    return message.topic.rpartition("/")[0]


def holds_messages_of(store: Store, station: str) -> bool:
    return bool(store.value(_WAITS, _sender(Message(topic(station, ""), b""))))


def _weight(message: Message) -> int:
    return len(message.payload) + _OVERHEAD_BYTES
