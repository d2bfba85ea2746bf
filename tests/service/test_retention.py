import numpy as np

from streamproc.domain.records import LabRecord
from streamproc.domain.times import DAY, EARLIEST, LATEST, MINUTE
from streamproc.service.config import load_config
from streamproc.service.retention import Retention
from streamproc.service.sinks.influxdb.sink import InfluxSink
from streamproc.service.sinks.registry import configured_sinks
from streamproc.store.history import StoredHistory
from tests.support.fleet import frame_message, lab_message, river, take
from tests.support.service import write_config


def frame_times(fleet):
    return np.concatenate([part.times for part in StoredHistory(fleet.store, "up").frames(EARLIEST, LATEST)])


def test_retention_spares_unsent_and_paired_frames_and_all_readings(fleet, tmp_path):
    result, every = river().labs[10], river().times[:1200]
    take(
        fleet,
        frame_message(0, 600, compact=True),
        frame_message(600, 1200, compact=True),
        lab_message(result),
    )
    Retention(fleet.store, load_config(write_config(tmp_path))).step()
    assert len(frame_times(fleet)) == 1200
    config = load_config(write_config(tmp_path, top='keep_frames = "30d"', extra="[influxdb]"))
    fleet.store.set_setting(InfluxSink(config).cursor_name("readings"), 50)
    retention = Retention(fleet.store, config)
    retention.step()
    assert len(frame_times(fleet)) == 1150
    fleet.store.set_setting(InfluxSink(config).cursor_name("readings"), 1200)
    retention.step()
    needed = (every >= every[-1] - 30 * DAY) | (abs(every - result.time) <= 30 * MINUTE)
    assert frame_times(fleet).tolist() == every[needed].tolist()
    assert fleet.store.value("SELECT count(*) FROM readings") == 1200
    assert StoredHistory(fleet.store, "up").record(LabRecord, result.key).residual is not None


def test_retention_comes_round_to_every_station(fleet, tmp_path, monkeypatch):
    monkeypatch.setattr("streamproc.service.retention._STEP_FRAMES", 30)
    take(fleet, *(frame_message(0, 1000, name, compact=True) for name in ("a", "b", "up")))
    retention = Retention(fleet.store, load_config(write_config(tmp_path, top='keep_frames = "30d"')))
    for _ in range(3):
        assert len(frame_times(fleet)) == 1000
        retention.step()
    assert len(frame_times(fleet)) == 970


def test_sinks_that_need_no_frames_do_not_hold_them_back(fleet, tmp_path):
    take(fleet, frame_message(0, 1000, compact=True))
    mqtt, webhook = "publish_readings = true", '[alarms]\nwebhook = "http://127.0.0.1:9/"'
    config = load_config(write_config(tmp_path, top='keep_frames = "30d"', mqtt=mqtt, extra=webhook))
    for sink in configured_sinks(config):
        for table in sink.tables:
            fleet.store.set_setting(sink.cursor_name(table), 0)
        assert sink.backlog(fleet.store)
    Retention(fleet.store, config).step()
    assert frame_times(fleet)[0] == river().times[999] - 30 * DAY
