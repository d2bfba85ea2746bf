"""How much work a message is, counted in bytes of frames. A megabyte takes some 30 ms."""

from collections.abc import Iterator

from streamproc.runtime.mqtt.connection import Message

_PER_MESSAGE = 1_000  # what it costs whatever its size
_PER_LAB_BYTE = 500  # a result of 100 bytes takes a millisecond or two to pair and judge
_BACKED_UP = 3 << 20  # more than any one message of frames
_STEP = 48 << 20  # above the most frames that one poll reads, so only lab results are ever cut


def weight(message: Message) -> int:
    return _PER_MESSAGE + len(message.payload) * (_PER_LAB_BYTE if message.topic.endswith("/lab") else 1)


def is_backed_up(messages: list[Message]) -> bool:
    """Whether so much came at once that the broker must have had a queue."""
    return sum(map(weight, messages)) >= _BACKED_UP


def in_steps(messages: list[Message]) -> Iterator[list[Message]]:
    """Cut into transactions of a second or two, so that a long import never looks like a hung service."""
    start, total = 0, 0
    for end, message in enumerate(messages, 1):
        total += weight(message)
        if total >= _STEP or end == len(messages):
            yield messages[start:end]
            start, total = end, 0
