"""Feeding InfluxDB from the store."""

import logging
from collections.abc import Callable
from functools import partial

from streamproc.domain import times
from streamproc.service.admin.control import Vitals
from streamproc.service.config import Config
from streamproc.service.sinks.influxdb.cursors import backlog, cursor_name, last_sent
from streamproc.service.sinks.influxdb.lines import FRAMES_AT_ONCE, ReadingLines
from streamproc.service.sinks.influxdb.present import Present
from streamproc.service.sinks.influxdb.records import RECORDS_AT_ONCE, record_lines
from streamproc.service.sinks.influxdb.writer import InfluxWriter, Rejected
from streamproc.service.sinks.sink import Sink, Undeliverable
from streamproc.store import journal, points
from streamproc.store.database import Store

log = logging.getLogger(__name__)

_PAGES_AT_ONCE = 20  # of a backlog: about a second's work, after which the alarms get their turn


class InfluxSink(Sink):
    def __init__(
        self, store: Store, config: Config, vitals: Callable[[], Vitals], reject: Callable[[Rejected], object]
    ) -> None:
        settings = config.influxdb
        assert settings is not None
        self._readings, self._records = cursor_name(settings, "readings"), cursor_name(settings, "records")
        cursors = {
            self._readings: last_sent(store, settings, "readings"),
            self._records: last_sent(store, settings, "records"),
        }
        super().__init__("InfluxDB", config.state_dir, cursors)
        self._writer, self._reject = InfluxWriter(settings), reject
        self._spell = ReadingLines()
        self._told_of_retention = False
        self._present = Present(config, vitals, partial(backlog, settings=settings))

    def deliver(self, store: Store) -> bool:
        try:
            if not self.problem:  # an InfluxDB that is down is tried with one page
                self._send_backlog(store)
            return self._send_news(store)
        except Undeliverable:
            self._present.start_over()
            raise

    def _send_backlog(self, store: Store) -> None:
        start = self.cursors[self._readings]
        count = min((store.last_id("readings") - start) // FRAMES_AT_ONCE, _PAGES_AT_ONCE)
        if count > 1:
            end = start + count * FRAMES_AT_ONCE
            pages = (
                self._spell(store, points.rows_after(store, cursor, FRAMES_AT_ONCE))
                for cursor in range(start, end, FRAMES_AT_ONCE)
            )
            self._account_for(self._writer.write_pages(pages))
            self.cursors[self._readings] = end

    def _send_news(self, store: Store) -> bool:
        rows = points.rows_after(store, self.cursors[self._readings], FRAMES_AT_ONCE)
        entries = journal.entries_after(store, self.cursors[self._records], RECORDS_AT_ONCE)
        lines = self._spell(store, rows)
        lines += [text for entry in entries for text in record_lines(entry.station, entry.record)]
        lines += self._present.lines(store, times.now())
        self._account_for(self._writer.write(lines))
        if rows:
            self.cursors[self._readings] = rows[-1][0]
        if entries:
            self.cursors[self._records] = entries[-1].id
        return len(rows) == FRAMES_AT_ONCE or len(entries) == RECORDS_AT_ONCE or bool(self._present.waiting)

    def _account_for(self, rejected: Rejected) -> None:
        if self._writer.expired and not self._told_of_retention:
            self._told_of_retention = True
            log.warning("InfluxDB drops points older than its bucket's retention; the store keeps them")
        if rejected:
            log.error("InfluxDB rejects %d lines, now in quarantine: %s", len(rejected), rejected[0][1])
            self._reject(rejected)
