"""Publishing alarms, and readings when asked, on MQTT: from cursors, so that none is lost with the broker."""

import msgspec

from streamproc.domain.alarms import Alarm
from streamproc.formats.wire import topic
from streamproc.formats.wire.announcements import encode_alarm, reading_objects
from streamproc.runtime.mqtt.connection import Connection
from streamproc.store import journal, points
from streamproc.store.database import Store

_ALARMS, _READINGS = "sent:records:mqtt", "sent:readings:mqtt"
_AT_ONCE = 500


class MqttSink:
    """Make it inside a transaction. `cursors` covers only what the broker has acknowledged."""

    def __init__(self, store: Store, readings: bool) -> None:
        self._store = store
        self.cursors = {_ALARMS: store.cursor_from_now(_ALARMS, "records")}
        if readings:
            self.cursors[_READINGS] = store.cursor_from_now(_READINGS, "readings")
        else:
            store.forget_setting(_READINGS)
        self._queued = dict(self.cursors)

    def announce(self, connection: Connection) -> None:
        if connection.unconfirmed == 0:
            self.cursors.update(self._queued)
        if not connection.ready or connection.unconfirmed > _AT_ONCE:
            return
        for number, station, record in journal.entries_after(self._store, self._queued[_ALARMS], _AT_ONCE):
            if isinstance(record, Alarm):
                connection.publish(topic(station, "alarm"), encode_alarm(station, record))
            self._queued[_ALARMS] = number
        if _READINGS in self._queued:
            self._announce_readings(connection)

    def _announce_readings(self, connection: Connection) -> None:
        rows = points.rows_after(self._store, self._queued[_READINGS], _AT_ONCE)
        for number, station, revision, time, lineup, packed in rows:
            if revision == points.PUBLISHED:
                outward = topic(self._store.station_name(station), "reading")
                readings = points.unpack(points.read_lineup(self._store, lineup), [time], [packed])
                for reading in reading_objects(readings):
                    connection.publish(outward, msgspec.json.encode(reading))
            self._queued[_READINGS] = number
