"""Where messages go, and how large they may be."""

MAX_MESSAGE_BYTES = 2_000_000  # Mosquitto 2.1's default packet limit
MAX_BATCH = 5_000
INWARD = ("spectrum", "lab", "event")
CHECK_TOPIC = "streamproc/@check/event"  # `status` sends itself a message here, which services pass over
MOVE_TOPIC = "streamproc/@move/event"  # where a service says that it expects another's station


def topic(station: str, kind: str) -> str:
    return f"streamproc/{station}/{kind}"
