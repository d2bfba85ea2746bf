from dataclasses import replace

import pytest

from grafana.source.shared_parts import STANDING_EVENT
from streamproc.domain.alarms import Alarm, AlarmKind
from streamproc.domain.events import Event, EventKind
from streamproc.domain.labs import LabResult
from streamproc.domain.records import Decision, DecisionKind, LabRecord, LabState
from streamproc.service.config import InfluxSection
from streamproc.service.sinks.influxdb.records import record_lines
from streamproc.service.sinks.influxdb.writer import InfluxWriter

TIME = 1_750_000_000_000_000


@pytest.fixture
def send(influxdb):
    writer = InfluxWriter(InfluxSection(url=influxdb.url, api="v1"))
    return lambda *records: writer.write([text for record in records for text in record_lines("up", record)])


def test_nothing_from_before_the_first_frame_is_sent():
    assert record_lines("up", Decision(0, 1, DecisionKind.INSTALLED, "cod", "by hand", "pls-1")) == []
    assert record_lines("up", Alarm(0, AlarmKind.DRIFT, "cod", True, "")) == []


def test_decisions_of_one_time_stay_apart_and_sending_again_adds_none(influxdb, send):
    decisions = [
        Decision(TIME, number, DecisionKind.LAB_QUERIED, "cod", f"no. {number}") for number in (1, 2)
    ]
    assert send(*decisions) == send(*decisions) == []
    assert [row["evidence"] for row in influxdb.query("SELECT evidence FROM decision")] == ["no. 1", "no. 2"]


def test_a_lab_result_shows_as_it_last_stood(influxdb, send):
    def shown(measurement):
        return [row["value"] for row in influxdb.query(f'SELECT "value" FROM {measurement} WHERE valid = 1')]

    result = LabResult("cod", 30.0, "mg/L", TIME)
    paired = LabRecord(TIME, result, LabState.PAIRED, reading=20.0, lower=18.0, upper=22.0, residual=10.0)
    corrected = replace(paired, result=replace(result, value=21.0), residual=1.0)
    for records, lab, residual in [
        ([paired, corrected], [21], [1]),
        ([LabRecord(TIME, corrected.result, LabState.UNPAIRED)], [21], []),
        ([LabRecord(TIME, replace(result, withdrawn=True), LabState.WITHDRAWN)], [], []),
        ([paired], [30], [10]),
    ]:
        assert send(*records) == []
        assert (shown("lab"), shown("residual")) == (lab, residual)


def test_a_withdrawn_event_is_not_drawn_and_one_sent_without_valid_is(influxdb, send):
    def drawn():
        return [row["text"] for row in influxdb.query(f'SELECT "text" FROM event WHERE {STANDING_EVENT}')]

    InfluxWriter(InfluxSection(url=influxdb.url, api="v1")).write([f'event,kind=note text="old" {TIME - 1}'])
    event = Event(TIME, EventKind.CLEANING, "new")
    for withdrawn, texts in ((False, ["old", "new"]), (True, ["old"]), (False, ["old", "new"])):
        send(replace(event, withdrawn=withdrawn))
        assert drawn() == texts
