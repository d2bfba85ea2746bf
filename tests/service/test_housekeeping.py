"""The alarms that need a clock, and retention."""

import numpy as np
import pytest

from streamproc.domain import times
from streamproc.domain.alarms import Alarm, AlarmKind
from streamproc.domain.records import LabRecord
from streamproc.domain.times import DAY, EARLIEST, HOUR, LATEST, MINUTE
from streamproc.service.config import load_config
from streamproc.service.health.alarms import Watch
from streamproc.service.retention import Pruner
from streamproc.service.sinks.influxdb.cursors import cursor_name
from streamproc.store.database import SERVICE
from streamproc.store.history import StoredHistory
from tests.support.fleet import frame_message, lab_message, river, take
from tests.support.service import write_config


def active(fleet, station):
    return {alarm.kind for alarm in StoredHistory(fleet.store, station).records(Alarm) if alarm.active}


def frame_times(fleet):
    return np.concatenate([part.times for part in StoredHistory(fleet.store, "up").frames(EARLIEST, LATEST)])


def test_silence_and_a_backlog_raise_alarms_that_clear(fleet, tmp_path):
    config, now = (
        load_config(write_config(tmp_path, extra="[influxdb]\n[alarms]\ndisk_low_mb = 0")),
        times.now(),
    )
    watch = Watch(fleet.store, config, now - DAY)
    take(fleet, frame_message(0, 5))
    for later in (0, 5 * MINUTE):
        watch.look(now + later, True)
    assert active(fleet, "up") == active(fleet, SERVICE) == set()
    watch.look(now + 3 * HOUR, True)
    assert (active(fleet, "up"), active(fleet, SERVICE)) == ({"station_silent"}, {"influxdb_backlog"})
    fleet.store.set_setting(cursor_name(config.influxdb, "readings"), 5)
    fleet.store.count_frames(fleet.store.station("up").id, 0, int(river().times[4]), now + 4 * HOUR)
    watch.look(now + 4 * HOUR, True)
    assert active(fleet, "up") == active(fleet, SERVICE) == set()


def test_a_low_disk_raises_an_alarm(fleet, tmp_path):
    config = load_config(write_config(tmp_path, extra="[alarms]\ndisk_low_mb = 1000000000"))
    Watch(fleet.store, config, times.now()).look(times.now(), True)
    assert active(fleet, SERVICE) == {AlarmKind.DISK_LOW}


def test_retention_spares_unsent_and_paired_frames_and_all_readings(fleet, tmp_path):
    result, every = river().labs[10], river().times[:1200]
    take(
        fleet,
        frame_message(0, 600, compact=True),
        frame_message(600, 1200, compact=True),
        lab_message(result),
    )
    Pruner(fleet.store, load_config(write_config(tmp_path))).step()
    assert len(frame_times(fleet)) == 1200
    config = load_config(write_config(tmp_path, top='keep_frames = "30d"', extra="[influxdb]"))
    fleet.store.set_setting(cursor_name(config.influxdb, "readings"), 50)
    pruner = Pruner(fleet.store, config)
    pruner.step()
    assert len(frame_times(fleet)) == 1150
    fleet.store.set_setting(cursor_name(config.influxdb, "readings"), 1200)
    pruner.step()
    needed = (every >= every[-1] - 30 * DAY) | (abs(every - result.time) <= 30 * MINUTE)
    assert frame_times(fleet).tolist() == every[needed].tolist()
    assert fleet.store.value("SELECT count(*) FROM readings") == 1200
    assert StoredHistory(fleet.store, "up").record(LabRecord, result.key).residual is not None


def test_retention_comes_round_to_every_station(fleet, tmp_path, monkeypatch):
    monkeypatch.setattr("streamproc.service.retention._STEP_FRAMES", 30)
    take(fleet, *(frame_message(0, 1000, name, compact=True) for name in ("a", "b", "up")))
    pruner = Pruner(fleet.store, load_config(write_config(tmp_path, top='keep_frames = "30d"')))
    for _ in range(3):
        assert len(frame_times(fleet)) == 1000
        pruner.step()
    assert len(frame_times(fleet)) == 970


@pytest.mark.parametrize(
    "retired",
    [
        '[stations.up]\nsilent_after = "0"',
        '[mqtt]\nsubscribe = "configured"\n[stations.other]',
    ],
)
def test_a_retired_station_is_no_longer_missed(fleet, tmp_path, retired):
    now, changed = times.now(), tmp_path / "changed.toml"
    take(fleet, frame_message(0, 5))
    Watch(fleet.store, load_config(write_config(tmp_path)), now).look(now + DAY, True)
    assert active(fleet, "up") == {"station_silent"}
    changed.write_text(retired)
    Watch(fleet.store, load_config(changed), now).look(now + 2 * DAY, True)
    assert active(fleet, "up") == set()
