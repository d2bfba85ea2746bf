"""Feeding InfluxDB from the store."""

import logging
from collections.abc import Callable, Iterator
from functools import cached_property, partial
from typing import TYPE_CHECKING

from streamproc.domain import times
from streamproc.service.config import Config, InfluxSection
from streamproc.service.control import Vitals
from streamproc.service.feed import Feed, Undeliverable
from streamproc.service.influx_lines import ReadingLines
from streamproc.service.influx_present import Present
from streamproc.service.influx_records import record_lines
from streamproc.service.store import journal, points
from streamproc.service.store.database import Store

if TYPE_CHECKING:
    from streamproc.service.influx_writer import InfluxWriter, Rejected

log = logging.getLogger(__name__)

_FRAMES, _RECORDS = 2_500, 1_000  # per request: InfluxDB advises 5,000 to 10,000 lines


def cursor_name(settings: InfluxSection, table: str) -> str:
    """A cursor belongs to its destination, so a new server or bucket is sent everything."""
    return f"sent:{table}:{settings.url.rstrip('/')}:{settings.bucket}"


def last_sent(store: Store, settings: InfluxSection, table: str) -> int:
    saved = store.setting(cursor_name(settings, table))
    return store.first_id(table) - 1 if saved is None else int(saved)


def backlog(store: Store, settings: InfluxSection) -> int:
    """How many frames' readings are still to be sent."""
    return max(0, store.last_id("readings") - last_sent(store, settings, "readings"))


class InfluxFeed(Feed):
    def __init__(
        self,
        store: Store,
        config: Config,
        vitals: Callable[[], Vitals],
        reject: Callable[["Rejected"], object],
    ) -> None:
        settings = config.influxdb
        assert settings is not None
        self._readings, self._records = cursor_name(settings, "readings"), cursor_name(settings, "records")
        super().__init__(
            "InfluxDB",
            config.state_dir,
            {
                cursor_name(settings, table): last_sent(store, settings, table)
                for table in ("readings", "records")
            },
        )
        self._settings, self._reject = settings, reject
        self._spell: ReadingLines | None = None
        self._present = Present(config, vitals, partial(backlog, settings=settings))

    @cached_property
    def writer(self) -> "InfluxWriter":
        from streamproc.service.influx_writer import InfluxWriter

        return InfluxWriter(self._settings)

    def deliver(self, store: Store) -> bool:
        self._spell = self._spell or ReadingLines(store)
        rows = points.rows_after(store, self.cursors[self._readings], _FRAMES)
        entries = journal.entries_after(store, self.cursors[self._records], _RECORDS)
        lines = self._spell(rows) + [
            text for _, name, record in entries for text in record_lines(name, record)
        ]
        try:
            rejected = self.writer.write(lines + self._present.lines(store, times.now()))
        except Undeliverable:
            self._present.start_over()
            raise
        if rejected:
            log.error("InfluxDB rejects %d lines, now in quarantine: %s", len(rejected), rejected[0][1])
            self._reject(rejected)
        if rows:
            self.cursors[self._readings] = rows[-1][0]
        if entries:
            self.cursors[self._records] = entries[-1].id
        return len(rows) == _FRAMES or len(entries) == _RECORDS or bool(self._present.waiting)


def period_lines(store: Store, station: str, start: int, end: int) -> Iterator[list[str]]:
    """Everything that a station has sent for a period, a request's worth at a time."""
    number, spell = store.station(station).id, ReadingLines(store)
    for revision in range(points.last_revision(store, number) + 1):
        yield from map(spell, points.rows_between(store, number, start, end, revision, _FRAMES))
    for records in journal.history(store, number, start, end, _RECORDS):
        yield [text for record in records for text in record_lines(station, record)]
