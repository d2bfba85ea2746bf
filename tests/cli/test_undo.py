import getpass
import json
from pathlib import Path

import pytest

from streamproc import save_models
from streamproc.domain.labs import LabResult
from streamproc.domain.times import format_minute
from streamproc.store.database import FILE_NAME, Store
from streamproc.store.imports import all_changes, list_imports
from streamproc.store.station_copy import copy_station
from tests.support.fleet import frame_message, lab_message, open_fleet, river, river_models, take
from tests.support.service import write_config

DAYS = [f"2024-05-0{day}T10:00Z" for day in range(1, 5)]
RIGHT, WRONG = [5, 6], [50, 60, 70]


@pytest.fixture(autouse=True)
def config(tmp_path, monkeypatch):
    for name, values in (("right", RIGHT), ("wrong", WRONG), ("worse", [500, 600]), ("longer", [*RIGHT, 7])):
        rows = "".join(f"{day},{value}\n" for day, value in zip(DAYS, values, strict=False))
        (tmp_path / f"{name}.csv").write_text("time,cod (mg/L)\n" + rows)
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("SUDO_USER", raising=False)
    return write_config(tmp_path, extra="[stations.up]\n[stations.down]\n")


def listed(cli, *words):
    return json.loads(cli(*words, "--json").out)


def standing(cli, station="up"):
    return [row["value"] for row in listed(cli, "labs", "list", "-s", station) if row["state"] != "withdrawn"]


def load(cli, *names):
    for name in names:
        assert cli("labs", "import", f"{name}.csv", "-s", "up").code == 0


def add(cli, day, value):
    return cli("labs", "add", "-s", "up", "--analyte", "cod", "--time", DAYS[day], "--value", str(value))


def test_an_import_is_undone_at_every_station_and_the_undo_can_be_undone(cli):
    load(cli, "right", "right")
    Path("both.csv").write_text(f"site,time,cod\nup,{DAYS[0]},50\nup,{DAYS[2]},70\ndown,{DAYS[0]},9\n")
    assert "labs undo 2" in cli("labs", "import", "both.csv").out
    for number, up, down in ((2, RIGHT, []), (3, [50, 6, 70], [9]), (4, RIGHT, [])):
        assert cli("labs", "undo", str(number)).code == 0
        assert (standing(cli), standing(cli, "down")) == (up, down)
    imports = listed(cli, "labs", "imports")
    assert [row["undone_by"] for row in imports] == [None, 3, None, 5, None]
    assert (imports[1]["source"], imports[1]["who"]) == ("both.csv", getpass.getuser())
    assert [row["was"] for row in listed(cli, "labs", "imports", "2")] == [5, None, None]
    for number, words in (("2", "undo import 3"), ("9", "no import 9")):
        refused = cli("labs", "undo", number)
        assert (refused.code, words in refused.err) == (2, True)


def test_what_was_changed_again_is_left_alone_and_named(cli, config):
    load(cli, "right", "wrong")
    add(cli, 1, 61)
    add(cli, 1, 60)  # the same value as the import's, but a later decision
    with open_fleet(config) as fleet:
        take(fleet, lab_message(LabResult("cod", 8.0, "mg/L", 1_714_730_400_000_000)))
    said = cli("labs", "undo", "2").out
    assert standing(cli) == [5, 60, 8]
    assert [day[:10] in said for day in DAYS[:3]] == [False, True, True]


@pytest.mark.parametrize("order", ["23", "32"])
def test_two_wrong_imports_are_undone_in_either_order(cli, order):
    load(cli, "right", "wrong", "worse")
    for number in order:
        cli("labs", "undo", number)
    assert standing(cli) == RIGHT


@pytest.mark.parametrize("name", ["wrong.csv", "renamed.csv"])
def test_withdrawing_a_sheet_brings_back_what_it_overwrote_and_again_changes_nothing(cli, name):
    load(cli, "right", "wrong")
    Path("wrong.csv").rename(name)
    assert "2 restored, 1 withdrawn" in cli("labs", "import", name, "-s", "up", "--withdraw").out
    assert "2 left alone" in cli("labs", "import", name, "-s", "up", "--withdraw").out
    assert standing(cli) == RIGHT


def test_withdrawing_a_cumulative_sheet_keeps_the_rows_that_were_there_before(cli):
    load(cli, "right", "longer")
    cli("labs", "import", "longer.csv", "-s", "up", "--withdraw")
    assert standing(cli) == RIGHT


def test_a_period_is_withdrawn_and_brought_back(cli):
    load(cli, "wrong")
    withdraw = ("labs", "withdraw", "-s", "up")
    assert [cli(*withdraw, *more).code for more in ((), ("--from", "1d"), ("-a", "doc", "--to", "now"))] == [
        2
    ] * 3
    cli(*withdraw, "--to", "now", "--dry-run")
    cli(*withdraw, "--from", DAYS[0], "--to", DAYS[2])
    assert standing(cli) == [70]
    cli("labs", "undo", "2")
    assert standing(cli) == WRONG


@pytest.fixture
def modelled(tmp_path):
    save_models(tmp_path / "up.model", river_models())
    with open_fleet(write_config(tmp_path, extra='[stations.up]\nmodel = "up.model"\n')) as fleet:
        take(fleet, frame_message(700, 800))


def test_undoing_a_wrong_import_brings_back_the_model_and_marks_the_wrong_one(cli, modelled):
    def versions():
        return [row for row in listed(cli, "models", "list") if row["analyte"] == "cod"]

    for name, factor in (("right", 1.0), ("wrong", 1.1)):
        rows = [
            f"{format_minute(river().times[at])}Z,{factor * river().truth['cod'][at]:.2f}"
            for at in (720, 760)
        ]
        Path(f"{name}.csv").write_text("\n".join(["time,cod", *rows]))
    load(cli, "right")
    right = versions()[-1]["model"]
    load(cli, "wrong")
    wrong = versions()[-1]["model"]
    cli("labs", "undo", "2")
    assert [row["model"] for row in versions() if row["active"]] == [right]
    marked = {row["model"] for row in versions() if row["results_changed"]}
    assert (wrong in marked, right in marked) == (True, False)


def test_a_confirmation_outlasts_the_sheet_and_is_taken_back_by_undo(cli, modelled):
    Path("far.csv").write_text(f"time,cod\n{format_minute(river().times[750])}Z,9000\n")

    def state():
        (row,) = listed(cli, "labs", "list")
        return row["confirmed"], row["state"] == "queried"

    load(cli, "far")
    assert state() == (False, True)
    assert cli("labs", "confirm", "-s", "up", "-a", "no3_n").code == 2
    cli("labs", "confirm", "-s", "up", "-a", "COD")
    assert "1 unchanged" in cli("labs", "import", "far.csv", "-s", "up", "--dry-run").out
    load(cli, "far")
    assert state() == (True, False)
    cli("labs", "undo", "2")
    assert state() == (False, True)


def test_imports_follow_their_stations_into_a_store_that_has_its_own(cli, tmp_path):
    Path("both.csv").write_text(f"site,time,cod\nup,{DAYS[0]},50\ndown,{DAYS[0]},9\n")
    load(cli, "right")
    cli("labs", "import", "both.csv")
    cli("labs", "undo", "2")
    (other := tmp_path / "other").mkdir()
    there = ("-c", str(write_config(other, extra="[stations.mill]\n")))
    cli("labs", "import", "right.csv", "-s", "mill", *there)
    cli("backup", str(tmp_path / "copy" / FILE_NAME))
    with Store(tmp_path / "copy") as source, Store(other / "state", write=True) as target:
        for name in ("up", "down"):
            copy_station(source, target, name)
        moved = list_imports(target)
        assert [(one.number, one.undoes, one.undone_by) for one in moved[:2]] == [(4, 3, None), (3, None, 4)]
        assert [name for name, _ in all_changes(target, moved[-1])] == ["mill"] * 2
    cli("labs", "undo", "4", *there)
    assert [row["value"] for row in listed(cli, "labs", "list", *there)] == [9, 5, 6, 50, 6]


def events(cli):
    return [(row["kind"], row["state"]) for row in listed(cli, "events", "list")]


def test_an_event_is_corrected_and_withdrawn_by_its_minute(cli):
    cli("events", "add", "probe_swap", "-s", "up", "--time", "2024-05-01T10:00:31.5Z", "--text", "new lamp")
    cli("events", "add", "probe_swap", "-s", "up", "--time", DAYS[1])
    swap = ("probe_swap", "-s", "up")
    assert "2 events fit" in cli("events", "withdraw", *swap).err
    assert cli("events", "correct", *swap, "--time", DAYS[0], "--new-time", "+3d").code == 2
    assert events(cli) == [("probe_swap", "recorded")] * 2
    cli("events", "correct", *swap, "--time", DAYS[0], "--new-kind", "cleaning")
    cli("events", "withdraw", *swap)
    assert events(cli) == [("probe_swap", "withdrawn"), ("cleaning", "recorded"), ("probe_swap", "withdrawn")]
    wrong, right, _ = listed(cli, "events", "list")
    assert (right["text"], right["withdrawn_by"], wrong["withdrawn_by"]) == (
        "new lamp",
        None,
        getpass.getuser(),
    )
    assert cli("events", "withdraw", *swap, "--time", DAYS[1]).code == 2


def test_only_maintenance_is_planned_ahead(cli):
    plans = [
        ("maintenance_start", "+2w"),
        ("maintenance_end", "+5w"),
        ("maintenance_end", "+1y"),
        ("cleaning", "+2w"),
    ]
    assert [cli("events", "add", kind, "-s", "up", "--time", time).code for kind, time in plans] == [
        0,
        0,
        2,
        2,
    ]
    assert events(cli) == [("maintenance_start", "planned"), ("maintenance_end", "planned")]
