"""The alarms that need a clock or the machine: a silent station, a backlog, a full disk."""

import shutil

from streamproc.domain.alarms import Alarm, AlarmKind
from streamproc.domain.times import MINUTE, format_minute
from streamproc.service.config import Config
from streamproc.service.sinks.influxdb.cursors import backlog
from streamproc.store import journal
from streamproc.store.database import SERVICE, Store

_BACKLOG_FOR = 10 * MINUTE  # longer than a restart of InfluxDB takes
_SETTLING = 2 * MINUTE  # for the stations' backlog to arrive, before they are blamed for our own absence
_DISK_CLEARS_AT = 1.25  # times the threshold, so that the alarm does not flicker


class Watch:
    """Call `look` inside a transaction."""

    def __init__(self, store: Store, config: Config, started: int) -> None:
        self._store, self._config, self._started = store, config, started
        self._awaited = 0, started  # a reading that InfluxDB has yet to get, and since when

    def look(self, now: int, listening: bool) -> None:
        service = self._store.station(SERVICE).id
        self._look_for_silence(now, listening)
        self._look_at_backlog(service, now)
        self._look_at_disk(service, now)

    def _look_for_silence(self, now: int, listening: bool) -> None:
        key = Alarm(now, AlarmKind.STATION_SILENT, "", True, "").key
        alarms = journal.find_across_stations(self._store, Alarm, key)
        for station in self._store.stations():
            limit, heard = self._config.silent_after(station.name), station.heard or self._started
            silent, raised = 0 < limit < now - heard, station.id in alarms and alarms[station.id].active
            if silent == raised:
                continue
            if not silent:
                text = "frames arrive again" if limit else "its frames are no longer expected"
                self._set(station.id, now, AlarmKind.STATION_SILENT, False, text)
            elif now - self._started > min(limit, _SETTLING):
                text = f"no frame since {format_minute(heard)} UTC"
                text += "" if listening else "; the broker is unreachable"
                self._set(station.id, now, AlarmKind.STATION_SILENT, True, text)

    def _look_at_disk(self, service: int, now: int) -> None:
        free_mb = shutil.disk_usage(self._config.state_dir).free >> 20
        low_mb = self._config.alarms.disk_low_mb
        if not low_mb <= free_mb < _DISK_CLEARS_AT * low_mb:
            self._set(
                service, now, AlarmKind.DISK_LOW, free_mb < low_mb, f"{free_mb:,} MB free for the store"
            )

    def _look_at_backlog(self, service: int, now: int) -> None:
        waiting = backlog(self._store, self._config.influxdb) if self._config.influxdb else 0
        last = self._store.last_id("readings")
        if last - waiting >= self._awaited[0]:
            caught_up = waiting == 0 or now - self._awaited[1] < _BACKLOG_FOR / 2
            self._awaited = last, now
            if caught_up:
                self._set(service, now, AlarmKind.INFLUXDB_BACKLOG, False, "InfluxDB has caught up")
        elif now - self._awaited[1] > _BACKLOG_FOR:
            text = f"the readings of {waiting:,} frames are waiting for InfluxDB; none is lost"
            self._set(service, now, AlarmKind.INFLUXDB_BACKLOG, True, text)

    def _set(self, station: int, now: int, kind: AlarmKind, active: bool, text: str) -> None:
        alarm = Alarm(now, kind, "", active, text)
        before = journal.find_record(self._store, station, Alarm, alarm.key)
        if active != (before is not None and before.active):
            journal.add_record(self._store, station, alarm)
