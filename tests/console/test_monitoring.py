import sqlite3

from prometheus_client.parser import text_string_to_metric_families

from streamproc.runtime.mqtt.publisher import Publisher
from streamproc.store.database import Store
from tests.support.console import FRAMES
from tests.support.fleet import frame_message
from tests.support.servers import wait_for


def metrics(console):
    families = text_string_to_metric_families(console.http.get("/metrics").text)
    return {(one.name, *one.labels.values()): one.value for family in families for one in family.samples}


def test_metrics_count_what_the_store_holds(console):
    wait_for(lambda: metrics(console)["streamproc_broker_connected",])
    found = metrics(console)
    assert found["streamproc_frames_total",] == FRAMES
    assert (found["streamproc_stations",], found["streamproc_healthy",]) == (1, 1)
    assert found["streamproc_alarms", "station_silent"] == 0
    with Store(console.service.config.state_dir) as store:
        assert found["streamproc_station_heard_timestamp_seconds", "up"] == store.station("up").heard / 1e6


def test_health_fails_once_a_worker_has_died(console):
    assert console.http.get("/healthz").status_code == 200
    workers = {worker.name: worker for worker in console.service.workers}
    assert "console" in workers
    workers["embedded broker"].stop()
    answer = wait_for(lambda: (answer := console.http.get("/healthz")).status_code == 503 and answer)
    assert "embedded broker" in answer.text
    assert metrics(console)["streamproc_healthy",] == 0
    assert "has died" in console.http.get("/").text


def test_health_fails_while_the_store_cannot_be_written(console, monkeypatch):
    def full(*_):
        raise sqlite3.OperationalError("database or disk is full")

    with monkeypatch.context() as patch, Publisher(console.service.connection.broker) as publisher:
        patch.setattr(Store, "count_frames", full)
        message = frame_message(FRAMES)
        publisher.publish(message.topic, message.payload)
        wait_for(lambda: publisher.idle(0.01) or console.http.get("/healthz").status_code == 503)
        assert "disk is full" in console.http.get("/healthz").text
    wait_for(lambda: console.http.get("/healthz").status_code == 200)
