"""Zones as files abbreviate them, and the offsets that a wall-clock time can have in one."""

from datetime import UTC, datetime, timedelta, timezone, tzinfo
from functools import lru_cache

from streamproc.domain.errors import InputError
from streamproc.domain.times import DAY, to_datetime
from streamproc.formats.reading_options import find_zone

# Only those with one meaning. CST, IST, BST and AST each have several.
_HOURS = {
    "UTC": 0,
    "GMT": 0,
    "WET": 0,
    "WEST": 1,
    "CET": 1,
    "MEZ": 1,
    "CEST": 2,
    "MESZ": 2,
    "EET": 2,
    "EEST": 3,
    "EST": -5,
    "EDT": -4,
    "CDT": -5,
    "MST": -7,
    "MDT": -6,
    "PST": -8,
    "PDT": -7,
    "ADT": -3,
    "HST": -10,
    "AKST": -9,
    "AKDT": -8,
    "SAST": 2,
    "BJT": 8,
    "HKT": 8,
    "SGT": 8,
    "AWST": 8,
    "JST": 9,
    "KST": 9,
    "ACST": 9.5,
    "ACDT": 10.5,
    "AEST": 10,
    "AEDT": 11,
    "NZST": 12,
    "NZDT": 13,
}
ABBREVIATIONS = frozenset(_HOURS) | {"CST", "IST", "BST", "AST"}


@lru_cache(maxsize=256)
def stated_zone(spelled: str, home: str | None) -> tzinfo:
    """The zone that a file states. The user's `home` zone says what an abbreviation means there."""
    if not spelled.isalpha() or spelled in "Zz":
        return find_zone(spelled)
    name, zone = spelled.upper(), find_zone(home) if home else None
    for month in (1, 7):
        moment = datetime(2020, month, 15, tzinfo=zone or UTC)
        if moment.tzname() == name:
            return timezone(moment.utcoffset() or timedelta(0))
    if name in _HOURS:
        return timezone(timedelta(hours=_HOURS[name]))
    if isinstance(zone, timezone) and zone != UTC:  # a fixed offset, given to say what it means
        return zone
    raise InputError(
        f"the zone {name} is unknown or has several meanings: give --tz, such as America/Chicago"
    )


def offsets(local: int, zone: tzinfo) -> tuple[int, int]:
    """The offsets before and after a change of the clocks that skips or repeats this time; else both alike."""
    wall = to_datetime(local).replace(tzinfo=zone)
    before, after = (wall.replace(fold=fold).utcoffset() or timedelta(0) for fold in (0, 1))
    return before // timedelta.resolution, after // timedelta.resolution


def steady_offset(midnight: int, zone: tzinfo) -> int | None:
    """The offset of a whole day, unless the clocks change in it."""
    found = {*offsets(midnight, zone), *offsets(midnight + DAY, zone)}
    return found.pop() if len(found) == 1 else None
