"""Keeping one flooding station from holding up the others.

The broker has a single queue for us. When it backs up and most of it is one station's, that station's messages are
committed unread and acknowledged, at a fraction of the cost of scoring them. They are taken in later, in their
order, whenever there is time.
"""

from collections import Counter

from streamproc.formats.wire import topic
from streamproc.runtime.mqtt.connection import Message
from streamproc.service.ingest.workload import is_backed_up, weight
from streamproc.store.database import Store

_AT_ONCE = 1 << 20  # of work, which the other stations' frames may have to wait for
_WAITS = "SELECT 1 FROM overflow WHERE sender = ?"


class Overflow:
    def __init__(self, store: Store) -> None:
        self._store = store
        # Those with messages waiting, in the order of their turns.
        self.senders = [sender for (sender,) in store.sql.execute("SELECT DISTINCT sender FROM overflow")]

    def divert(self, messages: list[Message]) -> list[Message]:
        """Commit the flooding stations' messages, and give the others."""
        newcomers = [sender for sender in self._flooders(messages) if sender not in self.senders]
        flooding = {*self.senders, *newcomers}
        if not flooding:
            return messages
        rows = [
            (_sender(one), one.topic, one.payload, one.retained)
            for one in messages
            if _sender(one) in flooding
        ]
        if rows:
            with self._store.transaction():
                self._store.sql.executemany("INSERT INTO overflow VALUES (NULL, ?, ?, ?, ?)", rows)
                self._store.count({"overflow": len(rows)})
        self.senders += newcomers
        return [message for message in messages if _sender(message) not in flooding]

    def _flooders(self, messages: list[Message]) -> list[str]:
        # A station that is alone has nobody to hold up.
        if not is_backed_up(messages) or self._store.last_id("stations") < 2:
            return []
        shares: Counter[str] = Counter()
        for message in messages:
            shares[_sender(message)] += weight(message)
        total = shares.total()
        return [sender for sender, share in shares.items() if 2 * share > total]

    def oldest(self) -> list[Message]:
        """Some messages of the sender whose turn it is. Once they are committed, `release` them."""
        messages, total = [], 0
        query = "SELECT topic, payload, retained FROM overflow WHERE sender = ? ORDER BY id"
        rows = self._store.sql.execute(query, self.senders[:1])
        while total < _AT_ONCE and (row := rows.fetchone()):
            messages.append(Message(*row))
            total += weight(messages[-1])
        rows.close()
        return messages

    def release(self, count: int) -> None:
        sender, *others = self.senders
        with self._store.transaction():
            oldest = "SELECT id FROM overflow WHERE sender = ? ORDER BY id LIMIT ?"
            self._store.sql.execute(f"DELETE FROM overflow WHERE id IN ({oldest})", (sender, count))
            self._store.count({"overflow": -count})
        self.senders = [*others, sender] if self._store.value(_WAITS, sender) else others


def _sender(message: Message) -> str:
    """The topic up to its last part, which is the same for all that a station sends."""
    return message.topic.rpartition("/")[0]


def holds_messages_of(store: Store, station: str) -> bool:
    return bool(store.value(_WAITS, _sender(Message(topic(station, ""), b""))))
