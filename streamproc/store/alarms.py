"""The record of alarms over time, and what people did about them: acknowledgements and silences."""

from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, field
from itertools import chain
from typing import NamedTuple

import msgspec

from streamproc.domain.alarms import Alarm
from streamproc.domain.times import EARLIEST, LATEST
from streamproc.store.database import Store

_SELECT = "SELECT records.id, name, body FROM"
_ACTIVE = "json_extract(body, '$.active')"
_SAME_ALARM = (
    "FROM records INDEXED BY alarms_by_key WHERE kind IS 'alarm' AND station = own.station AND key = own.key"
)
_NO_ID = 2**62  # beyond any record's
_SILENCES = "silences"  # the name of a setting


class StoredAlarm(NamedTuple):
    id: int
    station: str
    alarm: Alarm


@dataclass(slots=True)
class Episode:
    """An alarm from its coming on to its going off. Its number is the id of its first record."""

    changes: list[StoredAlarm] = field(default_factory=list)  # its coming on, and each change of its text
    end: StoredAlarm | None = None


class Acknowledgement(msgspec.Struct, frozen=True):
    time: int
    who: str
    note: str
    withdrawn: bool = False  # it takes back the one before it


class Silence(msgspec.Struct, frozen=True):
    """A period in which nobody is notified of some alarms. An empty station, kind or analyte stands for all."""

    station: str
    kind: str
    analyte: str
    start: int
    until: int
    who: str
    note: str
    ended: int | None = None  # early, by a person
    ended_by: str = ""

    @property
    def end(self) -> int:
        return self.until if self.ended is None else self.ended

    def concerns(self, stored: StoredAlarm) -> bool:
        return matches(stored, self.station, self.kind, self.analyte)

    def covers(self, stored: StoredAlarm, time: int) -> bool:
        return self.start <= time < self.end and self.concerns(stored)


def matches(stored: StoredAlarm, station: str, kind: str, analyte: str) -> bool:
    """Whether an alarm has this station, kind and analyte, of which an empty one stands for any."""
    alarm = stored.alarm
    return station in ("", stored.station) and kind in ("", alarm.kind) and analyte in ("", alarm.analyte)


def _read(store: Store, query: str, *parameters: object) -> list[StoredAlarm]:
    rows = store.sql.execute(f"{_SELECT} {query}", parameters).fetchall()
    return [StoredAlarm(number, name, msgspec.json.decode(body, type=Alarm)) for number, name, body in rows]


def live_alarms_between(store: Store, after: int, last: int, limit: int) -> list[StoredAlarm]:
    """Give the alarm records with ids above `after` and up to `last`, without those of old data."""
    return _read(
        store,
        "records CROSS JOIN stations ON stations.id = station WHERE records.id > ? AND records.id <= ? "
        "AND kind = 'alarm' AND json_extract(body, '$.old') IS NOT 1 ORDER BY records.id LIMIT ?",
        after,
        last,
        limit,
    )


def active_alarms(store: Store, old: bool) -> list[StoredAlarm]:
    """Give the alarms that are on: those that old data raised, or the others."""
    return _read(
        store,
        "stations CROSS JOIN records ON stations.id = station WHERE kind = 'alarm' AND current "
        "AND json_extract(body, '$.active') AND coalesce(json_extract(body, '$.old'), 0) = ?",
        old,
    )


def episodes(
    store: Store,
    station: str | None = None,
    active_only: bool = False,
    start: int = EARLIEST,
    end: int = LATEST,
    first: int | None = None,
    newest_first: bool = False,
) -> Iterator[Episode]:
    """Give the alarms that were on from `start` to `end`, in the order of their numbers from the number `first`.

    `newest_first` orders them by the time at which they came on instead, which differs after a backlog.
    Each is read as it is asked for, so a page does not cost the whole history.
    """
    place = None if station is None else store.station(station).id
    read = _by_time if newest_first else _by_number
    for episode in read(store, place, active_only, start, end, first):
        if episode.changes[0].alarm.time <= end and (episode.end is None or episode.end.alarm.time >= start):
            yield episode


def _by_number(
    store: Store, station: int | None, active_only: bool, start: int, end: int, first: int | None
) -> Iterator[Episode]:
    # An alarm of the period was either on just before this record, or came on with it or later.
    since = -_NO_ID
    if active_only or start > EARLIEST:
        query = "SELECT min(+id) FROM records INDEXED BY alarms_by_time WHERE kind IS 'alarm' AND time >= ?"
        earliest = None if active_only else store.value(query, start)
        since = _NO_ID if earliest is None else earliest
    low = -_NO_ID if first is None else first
    earlier = [one for one in _on_before(store, station, since) if low <= one] if since > low else []
    index = "alarms_in_order" if station is None else "alarms_by_station"
    later = _coming_on(store, station, index, "id >= ? AND time <= ? ORDER BY id", max(since, low), end)
    return (_episode(store, number) for number in chain(earlier, later))


def _by_time(
    store: Store, station: int | None, active_only: bool, start: int, end: int, first: int | None
) -> Iterator[Episode]:
    time = None if first is None else store.value("SELECT time FROM records WHERE id = ?", first)
    top = (end, _NO_ID) if first is None or time is None else min((end, _NO_ID), (time, first))
    if not active_only:
        terms = "time >= ? AND (time, id) <= (?, ?) ORDER BY time DESC, id DESC"
        for number in _coming_on(store, station, "alarms_by_time", terms, start, *top):
            yield _episode(store, number)
    if active_only or start > EARLIEST:  # those that were on at one moment are few enough to sort
        last = end if active_only else start - 1
        lasting = {
            (one.changes[0].alarm.time, one.changes[0].id): one
            for one in _by_number(store, station, active_only, start, last, None)
        }
        top = min(top, (last, _NO_ID))
        yield from (lasting[key] for key in sorted(lasting, reverse=True) if key <= top)


def _on_before(store: Store, station: int | None, record: int) -> list[int]:
    """Give the sorted numbers of the alarms that were on just before a record came."""
    chosen = "" if station is None else " AND stations.id = :station"
    last_off = f"SELECT id {_SAME_ALARM} AND id < :record AND NOT {_ACTIVE} ORDER BY id DESC LIMIT 1"
    rows = store.sql.execute(
        f"SELECT (SELECT min(id) {_SAME_ALARM} AND id < :record AND id > coalesce(({last_off}), :none)) "
        "FROM stations CROSS JOIN records AS own ON stations.id = own.station WHERE own.kind = 'alarm' AND current"
        f"{chosen}",
        {"record": record, "station": station, "none": -_NO_ID},
    )
    return sorted(number for (number,) in rows if number is not None)


def _coming_on(store: Store, station: int | None, index: str, terms: str, *values: int) -> Iterator[int]:
    chosen = "" if station is None else f"station = {station:d} AND"
    was_on = f"SELECT {_ACTIVE} {_SAME_ALARM} AND id < own.id ORDER BY id DESC LIMIT 1"
    found = store.sql.execute(
        f"SELECT id FROM records AS own INDEXED BY {index} WHERE {chosen} kind IS 'alarm' "
        f"AND {_ACTIVE} AND ({was_on}) IS NOT 1 AND {terms}",
        values,
    )
    return (number for (number,) in found)


def _episode(store: Store, number: int) -> Episode:
    rows = store.sql.execute(
        f"{_SELECT} records INDEXED BY alarms_by_key CROSS JOIN stations ON stations.id = station "
        "WHERE kind IS 'alarm' AND (station, key) = (SELECT station, key FROM records WHERE id = :number) "
        "AND records.id >= :number ORDER BY records.id",
        {"number": number},
    )
    episode = Episode()
    with closing(rows):
        for record, name, body in rows:
            stored = StoredAlarm(record, name, msgspec.json.decode(body, type=Alarm))
            if not stored.alarm.active:
                episode.end = stored
                break
            episode.changes.append(stored)
    return episode


def _state_name(alarm: Alarm) -> str:
    """Acknowledgements are kept with the station's state and not by the record's id, so that they move with it."""
    return f"acknowledged:{alarm.key}:{alarm.time}:{alarm.recorded}"


def acknowledgements(store: Store, stored: StoredAlarm) -> list[Acknowledgement]:
    content = store.value(
        "SELECT content FROM memory WHERE station = (SELECT id FROM stations WHERE name = ?) AND name = ?",
        stored.station,
        _state_name(stored.alarm),
    )
    return msgspec.json.decode(content or b"[]", type=list[Acknowledgement])


def standing_acknowledgement(store: Store, stored: StoredAlarm) -> Acknowledgement | None:
    entries = acknowledgements(store, stored)
    return entries[-1] if entries and not entries[-1].withdrawn else None


def add_acknowledgement(store: Store, stored: StoredAlarm, entry: Acknowledgement) -> None:
    content = msgspec.json.encode([*acknowledgements(store, stored), entry])
    store.save_state(store.station(stored.station).id, _state_name(stored.alarm), content)


def read_silences(store: Store) -> list[Silence]:
    """Give every silence, past ones too. A silence's number is its place in the list, counted from 1."""
    return msgspec.json.decode(store.setting(_SILENCES) or b"[]", type=list[Silence])


def save_silences(store: Store, silences: list[Silence]) -> None:
    store.set_setting(_SILENCES, msgspec.json.encode(silences))
