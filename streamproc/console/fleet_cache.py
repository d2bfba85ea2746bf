"""The fleet's overview, shared by all visitors, so that watching a large fleet does not slow its intake."""

import threading
import time

from streamproc.service.config import Config
from streamproc.service.overview import StationOverview, station_overview
from streamproc.service.store.database import StationRow, Store

_REST = 30  # after a refresh, this many times its own cost passes before the next


class FleetCache:
    def __init__(self, config: Config) -> None:
        self._config = config
        self._lock = threading.Lock()
        self._known: dict[StationRow, StationOverview] = {}
        self._last_record = 0
        self._fresh_until = 0.0

    def stations(self, store: Store) -> list[StationOverview]:
        """By name. Only the stations with a new frame or record are read again."""
        with self._lock:
            if time.monotonic() >= self._fresh_until:
                began = time.thread_time()
                with store.transaction():
                    self._refresh(store)
                self._fresh_until = time.monotonic() + _REST * (time.thread_time() - began)
            return list(self._known.values())

    def expire(self) -> None:
        self._fresh_until = 0.0

    def _refresh(self, store: Store) -> None:
        query = "SELECT DISTINCT station FROM records WHERE id > ?"
        changed = {row[0] for row in store.sql.execute(query, (self._last_record,))} if self._known else ()
        self._known = {
            row: (row.id not in changed and self._known.get(row))
            or station_overview(store, self._config, row)
            for row in store.stations()
        }
        self._last_record = store.last_id("records")
