import json
from dataclasses import replace

import msgspec
import pytest

from streamproc.domain import times
from streamproc.domain.alarms import Alarm
from streamproc.domain.sensor_flags import MAX_SENSORS, SensorReason
from streamproc.domain.times import DAY, HOUR, MINUTE, format_time
from streamproc.formats import wire
from streamproc.runtime.mqtt.connection import Message
from streamproc.service.health.alarms import AlarmMonitor
from streamproc.service.health.overview import ALL_WELL, fleet_overview
from streamproc.service.retention import Retention
from streamproc.store import quarantine
from streamproc.store.history import StoredHistory
from tests.support.alarms import check_alarms
from tests.support.fleet import frames, open_fleet, take
from tests.support.sensors import contents
from tests.support.service import write_config

RESET = 946_684_800 * times.SECOND + HOUR  # where a clock that lost power starts again
SETTINGS = """
[alarms]
disk_low_mb = 0
[stations.up]
limits = { do = { min = 5 }, orp = 500 }
sensor_checks = { pH = { range = [5, 10] } }
"""


@pytest.fixture
def now():
    return times.now()


@pytest.fixture
def config(tmp_path):
    return write_config(tmp_path, extra=SETTINGS, top='keep_frames = "30d"')


@pytest.fixture
def fleet(config):
    with open_fleet(config) as fleet:
        yield fleet


def alone(time, station="up", **values):
    content = {"time": format_time(time), "values": values, "receipt": "r"}
    return Message(wire.topic(station, "sensors"), msgspec.json.encode(content))


def in_frame(time, row=0, **values):
    (fields,) = wire.frame_fields(frames(row), compact=True)
    content = fields | {"time": format_time(time), "sensors": values, "receipt": "r"}
    return Message(wire.topic("up", "spectrum"), msgspec.msgpack.encode(content))


def stored(fleet, station="up"):
    return StoredHistory(fleet.store, station).sensors(0, times.LATEST)


def values_of(fleet):
    own = stored(fleet).series
    return {name: own.column(name)[1].tolist() for name in own.names}


def outcomes(handler):
    return [pending.receipt.reason or pending.receipt.outcome for pending in handler.receipts]


def active(fleet, station="up"):
    return {alarm.key: alarm for alarm in StoredHistory(fleet.store, station).records(Alarm) if alarm.active}


def test_values_of_both_topics_are_checked_by_the_stations_own_settings(fleet, now):
    handler = take(fleet, in_frame(now - 60, ph=4, do=4), alone(now - 60, level=1), alone(now, pH=7, do=4))
    assert outcomes(handler) == ["stored"] * 3
    assert stored(fleet).flags.tolist() == [[1, 1, 4], [1, 9, 1]]
    assert fleet.store.counters() == {"frames": 1, "sensor_values": 5}
    (alarm,) = active(fleet).values()
    assert (alarm.key, alarm.time, alarm.old) == ("limit_exceeded/do", now, False)


@pytest.mark.parametrize("together", [False, True])
def test_a_repeat_is_dropped_and_a_different_value_is_quarantined(fleet, now, together):
    messages = alone(now, ph=7), alone(now, ph=7), alone(now, ph=None), alone(now, ph=8, do=9)
    groups = [messages] if together else [[message] for message in messages]
    *fine, differing = (outcome for group in groups for outcome in outcomes(take(fleet, *group)))
    assert fine == ["stored"] * 3
    assert differing.startswith("the station has a different ph at this time already")
    assert values_of(fleet) == {"do": [9], "ph": [7]}
    assert fleet.store.counters()["repeats"] == 2
    (entry,) = quarantine.held(fleet.store)
    assert quarantine.held_payload(fleet.store, entry.id)[1] == messages[-1].payload


def test_a_bad_value_is_quarantined_and_all_else_is_stored(fleet, now):
    assert outcomes(take(fleet, in_frame(now, ph="ERR", do=9))) == [
        "the sensor 'ph' must be a number or null; all else in the message is stored"
    ]
    assert (values_of(fleet), fleet.store.station("up").frames) == ({"do": [9]}, 1)
    assert outcomes(take(fleet, in_frame(now, ph=7, do=9))) == ["stored"]
    assert values_of(fleet) == {"do": [9], "ph": [7]}


def test_a_refused_spectrum_leaves_its_sensors_stored(fleet, now):
    payload = msgspec.json.encode({"time": format_time(now), "absorbance": [], "sensors": {"do": 9}})
    take(fleet, Message(wire.topic("up", "spectrum"), payload))
    assert (values_of(fleet), len(quarantine.held(fleet.store))) == ({"do": [9]}, 1)


def test_names_past_the_limit_are_refused_and_the_known_ones_go_on(fleet, now):
    full = {f"s{at}": 1 for at in range(MAX_SENSORS)}
    _, surplus = outcomes(take(fleet, alone(now - 1, **full), alone(now, s0=2, extra=3)))
    assert "no room for extra" in surplus
    assert (len(values_of(fleet)), values_of(fleet)["s0"]) == (MAX_SENSORS, [1, 2])


def test_sensors_in_frames_from_a_stopped_clock_are_all_kept(fleet, now):
    messages = [in_frame(RESET if row else now, row, ph=7 + row / 100) for row in range(4)]
    take(fleet, *messages)
    take(fleet, *messages)
    assert (values_of(fleet), quarantine.held(fleet.store)) == ({"ph": [7.01, 7.02, 7.03, 7]}, [])


def test_sensors_share_the_doubt_about_their_frames_clock(fleet, now):
    take(fleet, in_frame(now - MINUTE, ph=7))
    take(fleet, in_frame(now - 1, 1, ph=7), in_frame(RESET, 2, ph=7.1))
    assert stored(fleet).reasons.ravel().tolist() == [SensorReason.CLOCK_FAULT, 0, 0]


def test_groups_of_messages_and_restarts_change_nothing(config, now):
    rows = [*range(10, 30), *range(10), *range(25, 40)]

    def messages(station):
        for row in rows:
            time = now - (40 - row) * MINUTE
            yield alone(time, station, ph=7 + 2 * (row % 7 == 0), do=None if 12 < row < 18 else row)
            yield alone(time, station, level=row / 100)

    for message in messages("apart"):
        with open_fleet(config) as fleet:
            take(fleet, message)
    with open_fleet(config) as fleet:
        take(fleet, *messages("together"))
        apart, together = (StoredHistory(fleet.store, name) for name in ("apart", "together"))
        assert contents(apart.sensors(0, now, hindsight=True)) == contents(
            together.sensors(0, now, hindsight=True)
        )
        alarms = [[replace(one, recorded=0) for one in own.records(Alarm)] for own in (apart, together)]
    assert alarms[0] == alarms[1] != []


def test_a_station_without_a_probe_is_well_until_it_falls_silent(fleet, config, now, cli):
    take(fleet, alone(now, do=8.5, orp=None))
    monitor = AlarmMonitor(fleet.store, fleet.config, now - DAY)
    check_alarms(monitor, now + HOUR)
    (overview,) = fleet_overview(fleet.store, fleet.config)
    assert (overview.findings, active(fleet, "@service")) == ([ALL_WELL], {})
    shown = cli("status", "--no-check", "--config", config).out
    assert ("8.5" in shown, "no model" in shown) == (True, False)
    (station,) = json.loads(cli("status", "--no-check", "--json", "--config", config).out)["stations"]
    assert station["sensors"]["orp"] == {
        "time": format_time(now),
        "value": None,
        "unit": "",
        "flag": 9,
        "reason": "the sensor gave no value",
    }
    check_alarms(monitor, now + 3 * HOUR)
    assert list(active(fleet)) == ["station_silent/"]


def test_sensors_do_not_hide_a_dead_probe(fleet, now):
    take(fleet, in_frame(now - 5 * HOUR, do=8))
    before = fleet.store.station("up")
    take(fleet, alone(now, do=8))
    assert fleet.store.station("up") == before


def test_a_sensor_that_is_no_longer_sent_raises_an_alarm(fleet, now):
    take(
        fleet,
        *(alone(now - hours * HOUR, do=8, **{"ph": 7} if hours > 4 else {}) for hours in range(9, 0, -1)),
    )
    monitor = AlarmMonitor(fleet.store, fleet.config, now)
    for minutes in range(2):
        check_alarms(monitor, now + minutes * MINUTE)
    assert active(fleet)["sensor_silent/"].text == f"no ph since {times.format_minute(now - 5 * HOUR)} UTC"
    take(fleet, alone(now, do=8, ph=7))
    check_alarms(monitor, now + 2 * MINUTE)
    assert active(fleet) == {}


def test_an_alarm_of_old_values_becomes_news_once_live_ones_bear_it_out(fleet, now):
    take(fleet, *(alone(now - 9 * DAY + at, do=3) for at in range(2)))
    monitor = AlarmMonitor(fleet.store, fleet.config, now)
    check_alarms(monitor, now)
    assert active(fleet)["limit_exceeded/do"].old
    take(fleet, alone(now, do=3))
    check_alarms(monitor, now)
    assert not active(fleet)["limit_exceeded/do"].old


def test_retention_removes_old_frames_and_keeps_their_sensors(fleet, now):
    take(fleet, in_frame(now - 99 * DAY, do=8), in_frame(now, 1, do=9))
    with fleet.transaction():
        Retention(fleet.store, fleet.config).step()
    assert (fleet.store.value("SELECT count(*) FROM frames"), values_of(fleet)) == (1, {"do": [8, 9]})


def test_an_instruments_code_for_no_value_fails_under_any_name(fleet, now):
    values = (-5e12, 3.4028235e38, -1e308)
    take(fleet, *(alone(now - (3 - at) * MINUTE, counts=value) for at, value in enumerate(values)))
    assert [bool(reasons) for reasons in stored(fleet).column("counts")[2]] == [False, True, True]
