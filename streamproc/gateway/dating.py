"""Dating a polled measurement, when the probe's clock may be reset and the gateway's may be unset."""

import ctypes
import sys

from streamproc.domain.times import DAY, HOUR, MINUTE

_TOLERANCE = 2 * MINUTE  # a probe stamps a measurement at its start, and publishes it up to a minute later
_FIRST_AGE = HOUR  # the longest usual interval between measurements
_LONGEST_STOP = 3650 * DAY  # a probe further ahead than this shows noise, not a time
_TIME_ERROR = 5  # adjtimex(2): nothing has synchronised the clock


def clock_is_set() -> bool:
    """False on a Raspberry Pi that has had no time signal since it was powered."""
    return sys.platform != "linux" or bool(
        ctypes.CDLL(None).adjtimex(ctypes.create_string_buffer(512)) != _TIME_ERROR
    )


def date_measurement(stated: int | None, now: int, absent: int | None, last: int | None, is_set: bool) -> int:
    """The probe's `stated` time where that can be true, else the gateway's.

    It is later than the `last` frame, unless the gateway's clock is set and shows that frame's time to be wrong.

    `absent` is how long ago the probe was last seen without this measurement, if it ever was.
    """
    if stated is not None and (last is None or stated > last):
        earliest = now - (_FIRST_AGE if absent is None else absent) - _TOLERANCE
        # A clock that has lost power is behind, so the later of two doubtful clocks is the better one.
        if earliest <= stated <= now + (_TOLERANCE if is_set else _LONGEST_STOP):
            return stated
    if last is None or now > last or (is_set and now < last - _TOLERANCE):
        return now
    return last + 1
