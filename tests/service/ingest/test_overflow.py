from streamproc.runtime.mqtt.connection import Message
from streamproc.service.ingest.overflow import Overflow, in_steps
from tests.support.fleet import frame_message, lab_message, river, take


def backlog_of(station, count):
    return [Message(f"streamproc/{station}/spectrum", bytes([number]) * 1_000_000) for number in range(count)]


def test_flooding_stations_take_turns_and_each_keeps_its_order(fleet):
    take(fleet, frame_message(0), frame_message(0, station="calm"))
    overflow, calm, taken = Overflow(fleet.store), frame_message(1, station="calm"), []
    assert overflow.divert([*backlog_of("long", 30), calm]) == [calm]
    assert overflow.divert(backlog_of("short", 9)) == []
    while overflow.senders:
        taken += (messages := overflow.oldest())
        overflow.release(len(messages))
    assert [message for message in taken if "long" in message.topic] == backlog_of("long", 30)
    assert [message for message in taken[:21] if "short" in message.topic] == backlog_of("short", 9)


def test_a_long_import_of_lab_results_is_cut_into_steps_and_frames_are_not():
    labs = [lab_message(river().labs[0], f"s{number}") for number in range(5000)]
    steps = list(in_steps(labs))
    assert [message for step in steps for message in step] == labs
    assert max(map(len, steps)) < 1500
    assert len(list(in_steps([frame_message(0)] * 10_000))) == 1
