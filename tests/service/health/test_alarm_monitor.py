import pytest

from streamproc.domain import times
from streamproc.domain.alarms import Alarm
from streamproc.domain.times import DAY, HOUR, MINUTE
from streamproc.service.config import load_config
from streamproc.service.health.alarms import DEFINITIONS, AlarmMonitor
from streamproc.service.sinks.influxdb.sink import InfluxSink
from streamproc.service.sinks.webhook import WebhookSink
from streamproc.store.database import SERVICE
from streamproc.store.history import StoredHistory
from tests.support.alarms import check_alarms
from tests.support.fleet import frame_message, river, take
from tests.support.service import write_config


def active(fleet, station):
    return {alarm.kind for alarm in StoredHistory(fleet.store, station).records(Alarm) if alarm.active}


def test_silence_and_a_backlog_raise_alarms_that_clear(fleet, tmp_path):
    config, now = (
        load_config(write_config(tmp_path, extra="[influxdb]\n[alarms]\ndisk_low_mb = 0")),
        times.now(),
    )
    monitor = AlarmMonitor(fleet.store, config, now - DAY)
    take(fleet, frame_message(0, 5))
    for later in (0, 5 * MINUTE):
        check_alarms(monitor, now + later)
    assert active(fleet, "up") == active(fleet, SERVICE) == set()
    check_alarms(monitor, now + 3 * HOUR)
    assert (active(fleet, "up"), active(fleet, SERVICE)) == ({"station_silent"}, {"influxdb_backlog"})
    fleet.store.set_setting(InfluxSink(config).cursor_name("readings"), 5)
    fleet.store.count_frames(fleet.store.station("up").id, 0, int(river().times[4]), now + 4 * HOUR)
    check_alarms(monitor, now + 4 * HOUR)
    assert active(fleet, "up") == active(fleet, SERVICE) == set()


def test_a_low_disk_raises_an_alarm(fleet, tmp_path):
    config = load_config(write_config(tmp_path, extra="[alarms]\ndisk_low_mb = 1000000000"))
    check_alarms(AlarmMonitor(fleet.store, config, times.now()), times.now())
    assert active(fleet, SERVICE) == {"disk_low"}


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
    check_alarms(AlarmMonitor(fleet.store, load_config(write_config(tmp_path)), now), now + DAY)
    assert active(fleet, "up") == {"station_silent"}
    changed.write_text(retired)
    check_alarms(AlarmMonitor(fleet.store, load_config(changed), now), now + 2 * DAY)
    assert active(fleet, "up") == set()


def test_each_sink_has_its_own_backlog_alarm_which_clears_when_the_sink_is_removed(fleet, tmp_path):
    alarms, now = "[alarms]\ndisk_low_mb = 0\n", times.now()
    config = load_config(write_config(tmp_path, extra=f'{alarms}webhook = "http://127.0.0.1:9/"'))
    fleet.store.set_setting(WebhookSink(config).cursor_name("records"), 0)
    take(fleet, frame_message(0, 5))
    monitor = AlarmMonitor(fleet.store, config, now)
    check_alarms(monitor, now)
    check_alarms(monitor, now + 11 * MINUTE)
    assert active(fleet, SERVICE) == {"webhook_backlog"}
    without = load_config(write_config(tmp_path, extra=alarms))
    check_alarms(AlarmMonitor(fleet.store, without, now), now + 12 * MINUTE)
    assert active(fleet, SERVICE) == set()


def test_no_kind_is_defined_twice():
    assert len({definition.kind for definition in DEFINITIONS}) == len(DEFINITIONS)
