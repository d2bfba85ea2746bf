"""The commands that work on a state folder, with the service stopped and running."""

import csv
import json
import shutil
import sqlite3
from contextlib import closing, nullcontext

import numpy as np
import pyarrow.parquet
import pytest

from streamproc import load_models, load_spectra, save_models, score
from streamproc.domain.times import format_time
from streamproc.formats.wire import encode_frames
from streamproc.formats.writers.csv_tables import write_labs
from streamproc.runtime.mqtt.connection import Message
from streamproc.store.database import FILE_NAME
from tests.support.fleet import frame_message, frames, open_fleet, river, river_models, take
from tests.support.servers import free_port, wait_for
from tests.support.service import running, write_config

STATION = '[stations.up]\nmodel = "up.model"\n'
UP = ("--station", "up")
COD = (*UP, "--analyte", "cod")


@pytest.fixture
def config(tmp_path, monkeypatch):
    """Forty days of hourly frames, less two whole days."""
    save_models(tmp_path / "up.model", river_models())
    path = write_config(tmp_path, extra=STATION)
    with open_fleet(path) as fleet:
        take(fleet, frame_message(0, 48, compact=True), frame_message(96, 960, compact=True))
    monkeypatch.chdir(tmp_path)
    return path


@pytest.fixture(params=["stopped", "running"])
def either(request, config):
    with running(config) if request.param == "running" else nullcontext():
        yield


@pytest.fixture
def ask(cli):
    def answer(*arguments):
        finished = cli(*arguments, "--json")
        assert finished.code == 0, finished.err
        return json.loads(finished.out)

    return answer


def table(text):
    return list(csv.DictReader(text.splitlines()))


def test_a_lab_result_is_added_corrected_and_withdrawn(either, cli, ask):
    when = ("--time", format_time(river().times[900]))
    published = score(river_models(), frames(900)).value[0, 0]
    for value in (published + 0.25, published - 0.25):
        assert cli("labs", "add", *COD, *when, "--value", value).code == 0
        (row,) = ask("labs", "list")
        assert (row["state"], row["residual"]) == ("paired", pytest.approx(value - published))
    assert "withdrawn" in cli("labs", "add", *COD, *when, "--withdraw").out
    assert (
        "unpaired" in cli("labs", "add", *COD, "--time", format_time(river().times[70]), "--value", "<5").out
    )


def test_models_are_pinned_rolled_back_and_retuned(either, cli, ask, tmp_path):
    def in_force():
        return ask("models", "show", *COD)

    def settled():
        return not any(one["fitting"] for one in ask("status", "--no-check")["stations"][0]["analytes"])

    write_labs(
        tmp_path / "labs.csv", [result for result in river().labs[50:] if result.time < river().times[950]]
    )
    assert " new " in cli("labs", "import", "labs.csv", *UP).out
    wait_for(settled)
    versions = ask("models", "list")
    assert in_force()["version"] > 1
    assert " unchanged " in cli("labs", "import", "labs.csv", *UP).out
    assert ask("models", "list") == versions
    assert cli("models", "retune", *COD).code == 0
    wait_for(settled)
    assert in_force()["decisions"][-1]["decision"] in ("retuned", "challenger_rejected")
    assert "rolled_back" in cli("models", "rollback", *COD, "1").out
    assert cli("models", "pin", *COD).code == 0
    assert (in_force()["model"], in_force()["pinned"]) == (river_models()[0].id, True)
    assert cli("models", "show", *COD, "--out", "back.model").code == 0
    assert load_models(tmp_path / "back.model")[0].id == river_models()[0].id


def test_a_uv254_equation_starts_a_new_analyte(config, cli, ask):
    assert cli("models", "uv254", *UP, "--analyte", "DOC", "--slope", "0.3", "--error", "2").code == 0
    (doc,) = [one for one in ask("status")["stations"][0]["analytes"] if one["analyte"] == "doc"]
    assert (doc["provisional"], doc["needed"]) == (True, 15)
    assert "needs 15 more lab results" in cli("status").out


def test_an_event_is_recorded_and_its_text_cannot_steer_the_terminal(either, cli, ask):
    assert cli("events", "add", "cleaning", *UP, "--text", "wiped\x1b[2J").code == 0
    assert [(row["kind"], row["text"]) for row in ask("events", "list", "--from", "1h")] == [
        ("cleaning", "wiped\x1b[2J")
    ]
    assert "\x1b" not in cli("events", "list").out


def test_rescore_writes_a_series_beside_the_published_one(either, cli, tmp_path):
    published = cli("export", *UP).out
    save_models(tmp_path / "double.model", [river_models()[0].corrected(2.0, 0.0, 1.0)])
    assert (
        "Revision 1"
        in cli("rescore", *UP, "--model", "double.model", "--to", format_time(river().times[10])).out
    )
    revised = [float(row["value"]) for row in table(cli("export", *UP, "--revision", "1").out)]
    assert revised == pytest.approx([2 * float(row["value"]) for row in table(published)[:20:2]])
    assert cli("export", *UP).out == published


def test_a_backup_restores_whole(either, cli, tmp_path):
    assert cli("backup", "copy.sqlite").code == 0
    assert cli("backup", "copy.sqlite").code == 2
    restored = write_config(tmp_path / "elsewhere", extra=STATION)
    (tmp_path / "elsewhere/state").mkdir()
    shutil.copy(tmp_path / "copy.sqlite", tmp_path / "elsewhere/state" / FILE_NAME)
    with open_fleet(restored) as fleet:
        take(fleet, frame_message(960, 970))
    readings = cli("export", *UP, "--config", restored).out
    assert readings.startswith(cli("export", *UP).out)
    assert len(table(readings)) == 2 * 922


def test_export_gives_the_same_readings_as_csv_and_parquet_and_the_spectra(config, cli, tmp_path):
    for name in ("out.csv", "out.parquet"):
        assert cli("export", *UP, "--out", name).code == 0
    rows, columns = (
        table((tmp_path / "out.csv").read_text()),
        pyarrow.parquet.read_table("out.parquet").to_pydict(),
    )
    assert [float(row["upper"]) for row in rows] == columns["upper"]
    assert [(row["analyte"], row["reason"]) for row in rows] == list(
        zip(columns["analyte"], columns["reason"], strict=True)
    )
    assert cli("export", *UP, "--spectra", "--out", "s.csv", "--to", format_time(river().times[48])).code == 0
    np.testing.assert_array_equal(load_spectra(tmp_path / "s.csv").absorbance, frames(0, 48).absorbance)


def test_summaries_show_the_days_with_no_data(config, cli):
    days = [row for row in table(cli("export", *UP, "--summary", "daily").out) if row["analyte"] == "cod"]
    assert [float(row["availability"]) for row in days[:5]] == [1, 1, 0, 0, 1]
    assert float(days[0]["mean"]) == pytest.approx(score(river_models(), frames(0, 24)).value[0].mean())
    assert cli("export", *UP, "--summary", "monthly", "--tz", "Asia/Shanghai", "--out", "m.parquet").code == 0
    months = pyarrow.parquet.read_table("m.parquet").to_pylist()
    assert sum(row["good"] + row["suspect"] + row["failed"] for row in months) == 2 * 912


def test_resend_rebuilds_a_period(config, cli, influxdb, tmp_path):
    write_config(tmp_path, influxdb=influxdb, extra=STATION)
    assert (
        cli("resend", "--from", format_time(river().times[100]), "--to", format_time(river().times[110])).code
        == 0
    )
    assert influxdb.count() == 20
    assert cli("resend").code == 0
    assert influxdb.count() == 2 * 912
    influxdb.kill()
    assert cli("resend").code == 1


def test_the_quarantine_is_listed_and_retried_once_the_cause_is_mended(config, cli, ask, tmp_path):
    with open_fleet(write_config(tmp_path, top="max_stations = 1")) as fleet:
        take(fleet, frame_message(0, station="second"), Message("streamproc/up/lab", b"junk"))
    assert cli("quarantine", "show", ask("quarantine", "list")[1]["id"]).out == "junk"
    write_config(tmp_path)
    assert "Retried 2; 1 refused again" in cli("quarantine", "retry", "--all").out
    assert [entry["topic"] for entry in ask("quarantine", "list")] == ["streamproc/up/lab"]
    assert ask("status", "--station", "second")["stations"][0]["frames"] == 1


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("status", "--config", "none.toml"), "streamproc init"),
        (("export", "--station", "typo"), "it has: up"),
        (("export", *UP, "--revision", "3"), "no revision 3"),
        (
            ("labs", "add", "--station", "typo", "--analyte", "cod", "--time", "now", "--value", "1"),
            "no station",
        ),
        (("labs", "add", *COD, "--time", "2025-01-01 10:00", "--value", "1"), "zone"),
        (("labs", "add", *COD, "--time", "1999-01-01T10:00Z", "--value", "1"), "before 2000"),
        (("labs", "add", *COD, "--time", "now", "--withdraw"), "to withdraw"),
        (("models", "pin", *COD, "9"), "no version 9"),
        (("models", "install", "up.model", *UP, "--analyte", "tss"), "no model of tss"),
        (("rescore", *UP, "--from", "1h"), "no frames in that period"),
        (("export", *UP, "--out", "x.xlsx"), "another ending"),
        (("export", *UP, "--out", f"state/{FILE_NAME}"), "another ending"),
        (("models", "show", *COD, "--out", "streamproc.toml"), "another ending"),
        (("export", *UP, "--spectra", "--out", "x.PARQUET"), "--spectra writes CSV"),
        (("events", "add", "cleaning", "--station", "@service"), "not a station id"),
        (("status", "--station", "@service"), "not a station id"),
        (("events", "add", "note", *UP, "--text", "caf\udce9"), "not valid text"),
        (("events", "add", "note", *UP), "needs --text"),
        (("init", "up.model"), "is a file"),
        (("resend",), "[influxdb]"),
        (("quarantine", "retry", "7"), "no entry 7"),
        (("quarantine", "retry", "--all", "--replace"), "or a --station"),
        (("quarantine", "retry", "7", *UP), "name the entries"),
    ],
)
def test_bad_usage_gives_one_message_and_exit_2(config, cli, arguments, cause):
    finished = cli(*arguments)
    assert (finished.code, len(finished.err.splitlines())) == (2, 1)
    assert cause in finished.err


def test_a_damaged_store_gives_one_message_and_exit_1(config, cli, tmp_path):
    path = tmp_path / "state" / FILE_NAME
    with closing(sqlite3.connect(path)) as sql:
        query = (
            "SELECT (rootpage - 1) * page_size FROM sqlite_schema, pragma_page_size WHERE name = 'readings'"
        )
        (place,) = sql.execute(query).fetchone()
    with path.open("r+b") as store:
        store.seek(place)
        store.write(b"\xff" * 100)
    finished = cli("export", *UP)
    assert (finished.code, len(finished.err.splitlines())) == (1, 1)
    assert "the store cannot be used" in finished.err


def test_frames_sent_in_the_wrong_unit_are_replaced_on_request_only(config, cli, ask):
    wrong = frames(50, 53, absorbance=frames(50, 53).absorbance * 200)
    with open_fleet(config) as fleet:
        take(fleet, Message("streamproc/up/spectrum", encode_frames(wrong)), frame_message(50, 53))
    held = ask("quarantine", "list")
    assert "3 refused again" in cli("quarantine", "retry", "--all").out
    assert ask("quarantine", "list") == held
    for _ in range(2):
        assert "0 refused again" in cli("quarantine", "retry", *UP, "--replace").out
    assert [entry["topic"] for entry in ask("quarantine", "list")] == ["replaced at up"] * 3
    assert ask("status")["stations"][0]["frames"] == 915
    period = ("--from", format_time(wrong.times[0]), "--to", format_time(wrong.times[-1] + 1))
    assert cli("rescore", *UP, *period).code == 0
    revised = [float(row["value"]) for row in table(cli("export", *UP, "--revision", "1").out)]
    assert revised == score(river_models(), frames(50, 53)).value.T.ravel().tolist()


def test_replacing_keeps_to_one_station_and_can_be_undone(config, cli, ask):
    def stored(station):
        return cli("export", "--station", station, "--spectra").out

    other = encode_frames(frames(0, absorbance=frames(0).absorbance * 2))
    with open_fleet(config) as fleet:
        take(fleet, frame_message(0, station="upper"))
        take(fleet, *(Message(f"streamproc/{name}/spectrum", other) for name in ("up", "upper")))
    before = stored("up"), stored("upper")
    assert "Retried 1; 0 refused" in cli("quarantine", "retry", *UP, "--replace").out
    assert (stored("up") == before[0], stored("upper") == before[1]) == (False, True)
    assert "0 refused" in cli("quarantine", "retry", ask("quarantine", "list")[-1]["id"], "--replace").out
    assert stored("up") == before[0]


def test_an_export_says_when_the_wavelengths_change_and_why_it_is_empty(config, cli):
    moment = format_time(river().times[60])
    frame = {"time": moment, "wavelengths": [200, 300], "absorbance": [5, 4]}
    with open_fleet(config) as fleet:
        take(fleet, Message("streamproc/up/spectrum", json.dumps(frame).encode()))
        take(fleet, frame_message(0, station="new"))
    refused = cli("export", *UP, "--spectra", "--out", "all.csv")
    assert refused.code == 2
    assert f"change at {moment}" in refused.err
    assert len(table(cli("export", *UP, "--spectra", "--to", moment).out)) == 48
    assert "rescore" in cli("export", "--station", "new").err
    assert "rescore" not in cli("export", *UP).err


def test_status_names_a_trouble_with_influxdb_once(tmp_path, cli):
    config = write_config(tmp_path, extra=f'[influxdb]\nurl = "http://127.0.0.1:{free_port()}"\n')
    with running(config):
        wait_for(lambda: "refused" in cli("status", "--no-check", "--config", config).out)
        assert cli("status", "--config", config).out.count("refused") == 1
