"""The fleet's overview, shared by all visitors, so that watching a large fleet does not slow its frames."""

import threading
import time

from streamproc.service.config import Config
from streamproc.service.health.overview import StationOverview, overviews
from streamproc.store.database import StationRow, Store
from streamproc.store.records import stations_with_records_after

_PAUSE_FACTOR = 30  # after a refresh, this many times its own cost passes before the next


class FleetCache:
    def __init__(self, config: Config) -> None:
        self._config = config
        self._lock = threading.Lock()
        self._known: dict[StationRow, StationOverview] = {}
        self._last_record = 0
        self._fresh_until = 0.0

    def stations(self, store: Store) -> list[StationOverview]:
        """List the stations by name. Only those with a new frame or record are read again."""
        with self._lock:
            if time.monotonic() >= self._fresh_until:
                began = time.thread_time()
                with store.transaction():
                    self._refresh(store)
                self._fresh_until = time.monotonic() + _PAUSE_FACTOR * (time.thread_time() - began)
            return list(self._known.values())

    def expire(self) -> None:
        self._fresh_until = 0.0

    def _refresh(self, store: Store) -> None:
        rows = store.stations()
        recorded = stations_with_records_after(store, self._last_record) if self._known else set()
        stale = [row for row in rows if row.id in recorded or row not in self._known]
        fresh = dict(zip(stale, overviews(store, self._config, stale), strict=True))
        self._known = {row: fresh.get(row) or self._known[row] for row in rows}
        self._last_record = store.last_id("records")
