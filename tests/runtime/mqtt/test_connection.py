import socket

import pytest
from paho.mqtt import publish as stock
from paho.mqtt.client import CallbackAPIVersion, Client, MQTTv5
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties

from streamproc.domain.errors import InputError
from streamproc.runtime.mqtt.broker import Broker
from streamproc.runtime.mqtt.connection import Connection
from streamproc.runtime.mqtt.publisher import Publisher
from tests.support.servers import Mosquitto, wait_for


def subscribed(url, protocol, filters=("a/+",), dropped=()):
    connection = Connection(Broker(url, protocol), filters, "session", dropped_subscriptions=dropped)
    received = []
    wait_for(lambda: received.extend(connection.poll(0.05)) or connection.ready)
    return connection, received


def publish(url, *payloads, topic="a/b"):
    with Publisher(Broker(url)) as publisher:
        for payload in payloads:
            publisher.publish(topic, payload)


def receive(connection, received, count):
    wait_for(lambda: received.extend(connection.poll(0.05)) or len(received) >= count)
    return received


@pytest.mark.parametrize("protocol", ["5", "3.1.1"])
def test_the_session_keeps_what_was_missed_or_not_acknowledged(mosquitto, protocol):
    connection, received = subscribed(mosquitto.url, protocol)
    publish(mosquitto.url, b"done", b"in hand")
    connection.acknowledge(receive(connection, received, 2)[:1])
    connection.close()
    publish(mosquitto.url, b"x" * 1_000_000)
    again = receive(*subscribed(mosquitto.url, protocol), 2)
    assert [message.payload for message in again] == [b"in hand", b"x" * 1_000_000]


@pytest.mark.parametrize(("protocol", "refusals"), [("5", 1), ("3.1.1", 0)])
def test_each_publication_is_answered_and_mqtt_5_tells_of_a_refusal(tmp_path, protocol, refusals):
    (tmp_path / "acl").write_text("topic readwrite a/#\n")
    with Mosquitto(tmp_path, f"acl_file {tmp_path / 'acl'}") as broker:
        connection, received = subscribed(broker.url, protocol)
        for topic in ("a/b", "forbidden", "a/c"):
            connection.publish(topic, b"x")
        wait_for(lambda: received.extend(connection.poll(0.05)) or not connection.unconfirmed)
        assert (connection.refused, len(receive(connection, received, 2))) == (refusals, 2)
        connection.close()


def test_an_acknowledgement_from_before_a_reconnect_is_never_sent(mosquitto):
    connection, received = subscribed(mosquitto.url, "5")
    publish(mosquitto.url, b"old")
    (old,) = receive(connection, received, 1)
    mosquitto.kill()
    mosquitto.start()
    wait_for(lambda: connection.poll(0.05) or (connection.connection_count > old.link and connection.ready))
    publish(mosquitto.url, b"new")
    (new,) = receive(connection, [], 1)
    assert new.packet == old.packet
    connection.acknowledge([old])
    connection.close()
    assert receive(*subscribed(mosquitto.url, "5"), 1)[0].payload == b"new"


@pytest.mark.parametrize("protocol", ["5", "3.1.1"])
def test_messages_of_a_stock_client_arrive_whole(mosquitto, protocol):
    stock.single("a/kept", b"retained", qos=1, retain=True, hostname="127.0.0.1", port=mosquitto.port)
    connection, received = subscribed(mosquitto.url, protocol)
    sender, properties = Client(CallbackAPIVersion.VERSION2, protocol=MQTTv5), Properties(PacketTypes.PUBLISH)
    properties.UserProperty = ("note", "x" * 300)
    sender.connect("127.0.0.1", mosquitto.port)
    sender.loop_start()
    for qos in (0, 1, 2):
        sender.publish("a/河", b"\0" * qos, qos, properties=properties).wait_for_publish()
    sender.disconnect()
    assert [(*message[:3], bool(message.packet)) for message in receive(connection, received, 4)] == [
        ("a/kept", b"retained", True, True),
        ("a/河", b"", False, False),
        ("a/河", b"\0", False, True),
        ("a/河", b"\0\0", False, True),
    ]


def test_a_port_that_hangs_up_is_reported():
    with socket.create_server(("127.0.0.1", 0)) as server:
        connection = Connection(Broker(f"mqtt://127.0.0.1:{server.getsockname()[1]}"))
        connection.poll(0)
        server.accept()[0].close()
        connection.poll(5)
    assert "mqtts://" in connection.problem


def test_a_dropped_filter_leaves_the_session(mosquitto):
    subscribed(mosquitto.url, "5")[0].close()
    connection, received = subscribed(mosquitto.url, "5", ["a/kept"], dropped=["a/+"])
    publish(mosquitto.url, b"other")
    publish(mosquitto.url, b"kept", topic="a/kept")
    assert [message.payload for message in receive(connection, received, 1)] == [b"kept"]


@pytest.mark.parametrize(
    "url", ["localhost", "http://me:secret@host", "mqtt://", "mqtt://me:secret@host:port"]
)
def test_a_bad_url_is_refused_without_repeating_it(url):
    with pytest.raises(InputError, match="mqtt://host:1883") as refusal:
        Broker(url)
    assert "secret" not in str(refusal.value)


def test_a_poll_keeps_to_its_limit_while_publishes_are_unconfirmed(mosquitto):
    connection, _ = subscribed(mosquitto.url, "3.1.1")
    publish(mosquitto.url, *[b"waiting"] * 20)
    for _ in range(20):
        connection.publish("elsewhere", b"")
    assert len(wait_for(lambda: connection.poll(0.05, limit=3))) <= 3
