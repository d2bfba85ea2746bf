"""Publishing alarms, and readings when asked, on the connection that the frames come in by."""

import msgspec

from streamproc.domain.alarms import Alarm
from streamproc.formats.wire import topic
from streamproc.formats.wire.announcements import encode_alarm, reading_objects
from streamproc.service.sinks.sink import Sink, SinkContext, Table
from streamproc.store.database import Store
from streamproc.store.readings import PUBLISHED, read_model_set, rows_after, unpack
from streamproc.store.records import records_after

_AT_ONCE = 500


class MqttSink(Sink):
    """Its cursors cover only what the broker has acknowledged. The connection sends the rest again by itself."""

    name, title, in_main_loop = "mqtt", "MQTT", True

    @property
    def tables(self) -> tuple[Table, ...]:
        return ("readings", "records") if self.config.mqtt.publish_readings else ("records",)

    def open(self, store: Store, context: SinkContext) -> None:
        super().open(store, context)
        if "readings" not in self.tables:  # so that turning it on again does not publish the time between
            store.forget_setting(self.cursor_name("readings"))
        self._published = dict(self.cursors)

    def health(self) -> str:
        return self.context.connection.problem

    def deliver(self, store: Store) -> bool:
        connection = self.context.connection
        if connection.unconfirmed == 0:
            self.cursors.update(self._published)
        if connection.ready and connection.unconfirmed <= _AT_ONCE:
            for number, station, record in records_after(store, self._published["records"], _AT_ONCE):
                if isinstance(record, Alarm):
                    connection.publish(topic(station, "alarm"), encode_alarm(station, record))
                self._published["records"] = number
            if "readings" in self._published:
                self._publish_readings(store)
        return self._published != self.cursors

    def _publish_readings(self, store: Store) -> None:
        rows = rows_after(store, self._published["readings"], _AT_ONCE)
        for number, station, revision, time, model_set, packed in rows:
            if revision == PUBLISHED:
                outward = topic(store.station_name(station), "reading")
                for reading in reading_objects(unpack(read_model_set(store, model_set), [time], [packed])):
                    self.context.connection.publish(outward, msgspec.json.encode(reading))
            self._published["readings"] = number
