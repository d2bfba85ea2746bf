"""Removing old frames. Readings and records are never removed."""

from contextlib import closing
from itertools import takewhile

from streamproc.calibration.pairing import LONGEST_COMPOSITE, sampling_period
from streamproc.domain.records import LabRecord
from streamproc.domain.times import EARLIEST
from streamproc.station.state import STATE_NAME, StationState, load_state
from streamproc.store.database import Store
from streamproc.store.history import StoredHistory
from streamproc.store.readings import PUBLISHED
from streamproc.store.records import find_records


def prune_frames(store: Store, station: int, before: int, delivered: int, lab_reach: int, limit: int) -> int:
    """Go on from where the last call stopped, for up to `limit` frames, and give how many were looked at.

    It stops at the first frame whose readings have an id above `delivered`. A frame within `lab_reach` of a lab
    result is kept for good, and so is one that a model's lag pairs with it.
    """
    position = f"pruned:{station}"
    query = (
        "SELECT frames.time, coalesce(readings.id <= ?, 1) FROM frames LEFT JOIN readings "
        "ON readings.station = frames.station AND revision = ? AND readings.time = frames.time "
        "WHERE frames.station = ? AND frames.time > ? AND frames.time < ? ORDER BY frames.time LIMIT ?"
    )
    after = store.setting(position) or EARLIEST
    with closing(store.sql.execute(query, (delivered, PUBLISHED, station, after, before, limit))) as rows:
        old = [time for time, _ in takewhile(lambda row: row[1], rows)]
    if old:
        state = load_state(StoredHistory(store, store.station_name(station)), STATE_NAME, StationState)
        lab_reach += max((abs(one.lag or 0) for one in state.analytes.values()), default=0) if state else 0
        labs = find_records(
            store, station, LabRecord, old[0] - lab_reach - LONGEST_COMPOSITE, old[-1] + lab_reach, None
        )
        periods = [
            (start - lab_reach, end + lab_reach)
            for start, end in (sampling_period(lab.result) for lab in labs)
        ]
        periods = [(start, end) for start, end in periods if end >= old[0]]
        store.sql.executemany(
            "DELETE FROM frames WHERE station = ? AND time = ?",
            [(station, time) for time in old if not any(start <= time <= end for start, end in periods)],
        )
        store.set_setting(position, old[-1])
    return len(old)
