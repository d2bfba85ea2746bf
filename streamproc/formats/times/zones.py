"""Zones as files abbreviate them, and the offsets that a wall-clock time can have in one."""

from datetime import UTC, datetime, timedelta, timezone, tzinfo
from functools import lru_cache

from streamproc.domain.errors import InputError
from streamproc.domain.times import DAY, to_datetime
from streamproc.formats.read_options import find_zone

# Only those with one meaning. CST, IST, BST and AST each have several.
_NAMES = {
    -10: "HST",
    -9: "AKST",
    -8: "PST AKDT",
    -7: "MST PDT",
    -6: "MDT",
    -5: "EST CDT",
    -4: "EDT",
    -3: "ADT",
    0: "UTC GMT WET",
    1: "WEST CET MEZ",
    2: "CEST MESZ EET SAST",
    3: "EEST",
    8: "BJT HKT SGT AWST",
    9: "JST KST",
    9.5: "ACST",
    10: "AEST",
    10.5: "ACDT",
    11: "AEDT",
    12: "NZST",
    13: "NZDT",
}
_HOURS = {name: hours for hours, names in _NAMES.items() for name in names.split()}
ABBREVIATIONS = frozenset(_HOURS) | {"CST", "IST", "BST", "AST"}


@lru_cache(maxsize=256)
def stated_zone(spelled: str, home: str | None) -> tzinfo:
    """Return the zone that a file states. The user's `home` zone says what an abbreviation means there."""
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
    """Return the offsets before and after a clock change at this time. They are equal if there is none."""
    return _offset(local, zone, fold=0), _offset(local, zone, fold=1)


def steady_offset(midnight: int, zone: tzinfo) -> int | None:
    """Return the offset of a whole day, unless the clocks change in it."""
    first = _offset(midnight, zone, fold=0)
    return first if first == _offset(midnight + DAY, zone, fold=1) else None


def _offset(local: int, zone: tzinfo, fold: int) -> int:
    wall = None if isinstance(zone, timezone) else to_datetime(local).replace(tzinfo=zone, fold=fold)
    return (zone.utcoffset(wall) or timedelta(0)) // timedelta.resolution
