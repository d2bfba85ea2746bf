"""Letting old spectra go, where the configuration asks for it. Readings and records are never removed."""

from streamproc.domain.records import LabRecord
from streamproc.domain.times import EARLIEST
from streamproc.service.config import Config
from streamproc.service.influx_feed import last_sent
from streamproc.service.store import journal, points
from streamproc.service.store.database import Store

_AT_ONCE = 20_000  # frames looked at per call, so that intake is never held up for long


def prune(store: Store, config: Config) -> int:
    """Remove some of the frames that are past `keep_frames`, inside a transaction. Gives how many.

    A frame stays if a lab result pairs with it, or if its readings have yet to reach InfluxDB.
    """
    if config.keep_frames is None:
        return 0
    sent = store.last_id("readings")
    if config.influxdb:
        sent = last_sent(store, config.influxdb, "readings")
    budget, removed = _AT_ONCE, 0
    for station in store.stations():
        if station.newest is None or budget <= 0:
            continue
        # Age counts from the station's newest frame, so that loading an old record does not erase it.
        mark = f"pruned:{station.id}"
        rows = store.sql.execute(
            "SELECT frames.id, frames.time, readings.id FROM frames LEFT JOIN readings "
            "ON readings.station = frames.station AND revision = ? AND readings.time = frames.time "
            "WHERE frames.station = ? AND frames.time > ? AND frames.time < ? ORDER BY frames.time LIMIT ?",
            (
                points.PUBLISHED,
                station.id,
                store.setting(mark) or EARLIEST,
                station.newest - config.keep_frames,
                budget,
            ),
        ).fetchall()
        rows = rows[: next((at for at, row in enumerate(rows) if (row[2] or 0) > sent), None)]
        if not rows:
            continue
        settings = config.station(station.name).settings
        reach = settings.pairing_window + abs(settings.clock_offset)
        labs = journal.find_records(
            store, station.id, LabRecord, rows[0][1] - reach, rows[-1][1] + reach, None
        )
        unneeded = [(frame,) for frame, time, _ in rows if all(abs(time - lab.time) > reach for lab in labs)]
        store.sql.executemany("DELETE FROM frames WHERE id = ?", unneeded)
        store.set_setting(mark, rows[-1][1])
        budget, removed = budget - len(rows), removed + len(unneeded)
    return removed
