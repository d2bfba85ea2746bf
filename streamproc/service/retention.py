"""Letting old spectra go, where the configuration asks for it. Readings and records are never removed."""

from collections import deque
from itertools import takewhile

from streamproc.domain.records import LabRecord
from streamproc.domain.times import EARLIEST
from streamproc.service.config import Config
from streamproc.service.sinks.influxdb.cursors import last_sent
from streamproc.store import journal, points
from streamproc.store.database import StationRow, Store

_STEP_FRAMES = 20_000  # so that intake is never held up for long
_STATION_FRAMES = 20  # looking at a station costs about as much as so many frames


class Pruner:
    """Removes frames that are past `keep_frames`, going round the stations in short steps.

    A frame stays if a lab result pairs with it, or if its readings have yet to reach InfluxDB.
    """

    def __init__(self, store: Store, config: Config) -> None:
        self._store, self._config = store, config
        self._round: deque[StationRow] = deque()

    def step(self) -> None:
        """Call it inside a transaction."""
        keep, budget = self._config.keep_frames, _STEP_FRAMES
        if keep is None:
            return
        self._round = self._round or deque(self._store.stations())
        while self._round and budget > 0:
            station = self._round.popleft()
            budget -= _STATION_FRAMES
            if station.newest is not None:
                # Age counts from the station's newest frame, so that loading an old record does not erase it.
                budget -= self._prune(station, station.newest - keep)

    def _prune(self, station: StationRow, before: int) -> int:
        """Gives how many frames it looked at."""
        store, influxdb, mark = self._store, self._config.influxdb, f"pruned:{station.id}"
        sent = last_sent(store, influxdb, "readings") if influxdb else store.last_id("readings")
        rows = store.sql.execute(
            "SELECT frames.time, coalesce(readings.id <= ?, 1) FROM frames LEFT JOIN readings "
            "ON readings.station = frames.station AND revision = ? AND readings.time = frames.time "
            "WHERE frames.station = ? AND frames.time > ? AND frames.time < ? ORDER BY frames.time LIMIT ?",
            (sent, points.PUBLISHED, station.id, store.setting(mark) or EARLIEST, before, _STEP_FRAMES),
        )
        old = [time for time, _ in takewhile(lambda row: row[1], rows)]
        rows.close()
        if not old:
            return 0
        settings = self._config.station(station.name).settings
        reach = settings.pairing_window + abs(settings.clock_offset)
        labs = journal.find_records(store, station.id, LabRecord, old[0] - reach, old[-1] + reach, None)
        store.sql.executemany(
            "DELETE FROM frames WHERE station = ? AND time = ?",
            [(station.id, time) for time in old if all(abs(time - lab.time) > reach for lab in labs)],
        )
        store.set_setting(mark, old[-1])
        return len(old)
