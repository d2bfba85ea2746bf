"""An MQTT connection that its owner drives from one thread, and that reconnects by itself.

With no network thread, nothing competes for the GIL, and an acknowledgement cannot race a reconnect.
"""

import logging
import select
import time
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from paho.mqtt.client import Client, ConnectFlags, DisconnectFlags, MQTTv5, MQTTv311
from paho.mqtt.enums import CallbackAPIVersion, MQTTErrorCode
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties
from paho.mqtt.reasoncodes import ReasonCode

from streamproc.runtime.mqtt.broker import Broker
from streamproc.runtime.mqtt.lean_client import BufferedSocket, LeanClient

log = logging.getLogger(__name__)

UNTRIED = "not connected yet"
_KEEPALIVE_S = 30
_ANSWER_S = 10.0
_FIRST_RETRY_S, _LONGEST_RETRY_S = 0.1, 3.0
_NEVER_EXPIRES = 0xFFFFFFFF
_BATCH_BYTES = 32 << 20
_BACKLOG_BYTES, _REFILL_MS, _LINGER_S = 1 << 20, 5, 0.05


class Message(NamedTuple):
    topic: str
    payload: bytes
    retained: bool = False
    packet: int = 0  # the id to acknowledge; 0 at QoS 0
    link: int = 0  # which connection it came on: ids start again with each


class Connection:
    """Publishes and subscribes at QoS 1. With a `session` id the broker keeps messages while we are away."""

    def __init__(
        self,
        broker: Broker,
        subscriptions: Sequence[str] = (),
        session: str = "",
        window: int = 20_000,
        dropped_subscriptions: Sequence[str] = (),
        quiet: bool = False,
    ) -> None:
        self.broker = broker
        self.ready = False  # connected, and subscribed
        self.problem = UNTRIED
        self.session_present = False
        self.connection_count = self._answered_on = 0
        self.unconfirmed = 0  # published, and not yet acknowledged by the broker
        self.refused = 0  # published, and refused (only MQTT 5 tells)
        self._subscriptions, self._dropped = subscriptions, dropped_subscriptions
        self._log = log.log if not quiet else lambda *_: None
        self._inbox: list[Message] = []
        self._inbox_bytes = 0
        self._retry_s, self._next_try, self._answer_due = _FIRST_RETRY_S, 0.0, 0.0
        self._client = client = _client_for(broker, session, window)
        client.on_connect, client.on_subscribe = self._on_connect, self._on_subscribe
        client.on_disconnect, client.on_publish = self._on_disconnect, self._on_publish
        client.deliver = self._deliver

    def poll(self, timeout: float, limit: int = 10_000, wake: int | None = None) -> list[Message]:
        """Send what is queued, wait for the broker or for the descriptor `wake`, and read what has come."""
        self._connect_if_due()
        self._client.loop_misc()
        self.flush()
        stream = self._client.stream
        if stream is None or stream.drained:
            waiting = select.poll()
            if wake is not None:
                waiting.register(wake, select.POLLIN)
            if stream is None:
                timeout = min(timeout, max(0.0, self._next_try - time.monotonic()))
            else:
                waiting.register(stream, select.POLLIN | (select.POLLOUT if stream.unsent else 0))
            waiting.poll(timeout * 1000)
        if stream is not None:
            self._read(stream, limit, min(timeout, _LINGER_S))
            self.flush()
        messages, self._inbox, self._inbox_bytes = self._inbox, [], 0
        return messages

    def _read(self, stream: BufferedSocket, limit: int, linger_s: float) -> None:
        inbox, read, until = self._inbox, self._client.read_packet, time.monotonic() + linger_s
        while not read() and len(inbox) < limit and self._inbox_bytes < _BATCH_BYTES:
            # In a backlog the socket runs dry while the broker refills it, which is not yet the end.
            if stream.drained and (
                self._inbox_bytes < _BACKLOG_BYTES
                or time.monotonic() > until
                or not _readable(stream, _REFILL_MS)
            ):
                return

    def acknowledge(self, messages: Iterable[Message]) -> None:
        """Acknowledge in order of arrival. Messages of an earlier connection are skipped, and will come again."""
        if self._client.stream is not None:
            for message in messages:
                if message.packet and message.link == self.connection_count:
                    self._client.ack(message.packet, 1)
            self.flush()

    def publish(self, topic: str, payload: bytes) -> None:
        """Queue a message. It is kept in memory, across reconnects, until the broker acknowledges it."""
        if self._client.publish(topic, payload, qos=1).rc == MQTTErrorCode.MQTT_ERR_QUEUE_SIZE:
            self.refused += 1  # all 65,535 packet ids are in use
        else:
            self.unconfirmed += 1

    def flush(self) -> None:
        if (stream := self._client.stream) is not None:
            self._client.loop_write()
            stream.flush()

    def close(self) -> None:
        self.ready = False
        self._client.on_disconnect = None
        if self._client.stream is not None:
            self._client.disconnect()
            self.flush()

    def _connect_if_due(self) -> None:
        now = time.monotonic()
        stream = self._client.stream
        if stream is not None and not self.ready and now > self._answer_due:
            hint = '; if it speaks only MQTT 3.1.1, set protocol = "3.1.1"' * (self.broker.protocol == "5")
            self._report(self.problem if self._client.is_connected() else f"it does not answer{hint}")
        elif stream is not None or now < self._next_try:
            return
        self.connection_count += 1
        try:
            self._client.reconnect()
        except OSError as error:
            self._report(str(error))
        self._next_try, self._answer_due = time.monotonic() + self._retry_s, time.monotonic() + _ANSWER_S
        self._retry_s = min(2 * self._retry_s, _LONGEST_RETRY_S)

    def _report(self, problem: str) -> None:
        if problem != self.problem:
            self._log(logging.WARNING, "waiting for the broker at %s: %s", self.broker, problem)
        self.ready, self.problem = False, problem

    def _become_ready(self) -> None:
        self._log(logging.INFO, "connected to the broker at %s", self.broker)
        self.ready, self.problem, self._retry_s = True, "", _FIRST_RETRY_S

    def _on_connect(self, client: Client, _: Any, flags: ConnectFlags, code: ReasonCode, terms: Any) -> None:
        self._answered_on = self.connection_count
        if code.is_failure:
            self._report(f"it refuses the connection: {code}")
            return
        self.session_present = flags.session_present
        if self.broker.protocol == "5":
            self._client.allow_in_flight(getattr(terms, "ReceiveMaximum", 65_535))
        if self._dropped:
            client.unsubscribe(list(self._dropped))
        if self._subscriptions:
            client.subscribe([(topic, 1) for topic in self._subscriptions])
        else:
            self._become_ready()

    def _on_subscribe(self, _: Client, __: Any, ___: int, codes: list[ReasonCode], ____: Any) -> None:
        if all(code.value == 1 for code in codes):
            self._become_ready()
        else:
            self._report("it does not grant the subscriptions at QoS 1")

    def _on_disconnect(self, _: Client, __: Any, ___: DisconnectFlags, code: ReasonCode, ____: Any) -> None:
        if self.ready:
            self._report(f"the connection was lost: {code}")
        elif self._answered_on != self.connection_count:
            self._report("it hangs up without an answer; if that port is for TLS, use mqtts://")

    def _on_publish(self, _: Client, __: Any, ___: int, code: ReasonCode, ____: Any) -> None:
        self.unconfirmed -= 1
        self.refused += code.is_failure

    def _deliver(self, topic: str, payload: bytes, retained: bool, packet: int) -> None:
        self._inbox_bytes += len(payload)
        self._inbox.append(Message(topic, payload, retained, packet, self.connection_count))


def _readable(stream: BufferedSocket, timeout_ms: int) -> bool:
    waiting = select.poll()
    waiting.register(stream, select.POLLIN)
    return bool(waiting.poll(timeout_ms))


def _client_for(broker: Broker, session: str, window: int) -> LeanClient:
    version5 = broker.protocol == "5"
    client = LeanClient(
        CallbackAPIVersion.VERSION2,
        client_id=session,
        clean_session=None if version5 else not session,
        protocol=MQTTv5 if version5 else MQTTv311,
        manual_ack=True,
        reconnect_on_failure=False,
    )
    # Tells paho that writing is ours to start, so that a batch of acknowledgements leaves as one write.
    client.on_socket_register_write = lambda *_: None
    client.max_inflight_messages = 20 if version5 else 0  # an MQTT 5 broker names its own limit
    username, password = broker.login
    if username:
        client.username_pw_set(username, password)
    if context := broker.tls_context():
        client.tls_set_context(context)
    if version5:
        properties = Properties(PacketTypes.CONNECT)
        properties.ReceiveMaximum = window
        properties.SessionExpiryInterval = _NEVER_EXPIRES if session else 0
        client.connect_async(*broker.address, _KEEPALIVE_S, clean_start=not session, properties=properties)
    else:
        client.connect_async(*broker.address, _KEEPALIVE_S)
    return client
