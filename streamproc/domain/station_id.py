"""A station's id, which has to be safe in a topic, a tag and a path."""

import re

from streamproc.domain.errors import InputError

_STATION_ID = re.compile(r"[A-Za-z0-9_-]{1,64}")


def check_station_id(name: str) -> str:
    if not _STATION_ID.fullmatch(name):
        raise InputError(f"{name[:80]!r} is not a station id: use 1 to 64 letters, digits, _ or -")
    return name
