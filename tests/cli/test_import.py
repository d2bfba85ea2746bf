"""`streamproc import`"""

import numpy as np
import pytest

from streamproc.calibration.model_file import save_models
from streamproc.domain import times
from streamproc.domain.alarms import Alarm
from streamproc.domain.records import LabRecord
from streamproc.formats.writers.csv_tables import write_spectra
from streamproc.service.admin import file_import
from streamproc.service.config import load_config
from streamproc.service.faults import Faults
from streamproc.service.health.alarms import AlarmMonitor
from streamproc.service.live_alarms import confirm_lasting_alarms
from streamproc.store.database import Store
from streamproc.store.history import StoredHistory
from tests.support.alarms import check_alarms
from tests.support.command import run_command
from tests.support.fleet import frame_message, frames, lab_message, open_fleet, river, river_models, take
from tests.support.service import running, write_config

FRAMES = 300


def write_sensors(path, moments, oxygen=8.0, station=""):
    rows = [f"{times.format_time(time)},{oxygen},12.5,{station}\n" for time in moments]
    path.write_text("time,do,battery,station\n" + "".join(rows))


@pytest.fixture
def files(tmp_path):
    folder = tmp_path / "old"
    (folder / "sonde").mkdir(parents=True)
    write_spectra(folder / "b.csv", [frames(0, 100)])
    write_spectra(folder / "a.csv", [frames(100, FRAMES)])
    write_sensors(folder / "sonde" / "all.csv", river().times[:FRAMES])
    (folder / "labs.csv").write_text("sample,time,cod (mg/L)\nA1,2026-01-01T10:00Z,12\n")
    return folder


@pytest.fixture
def load(tmp_path, capsys):
    return lambda *given: run_command(
        capsys, "import", *given, "-s", "up", "-c", tmp_path / "streamproc.toml"
    )


def counts(tmp_path):
    with Store(tmp_path / "state") as store:
        return store.station("up").frames, store.counters().get("sensor_values", 0)


def test_a_folder_is_stored_once_and_what_differs_is_named(tmp_path, files, load):
    write_config(tmp_path)
    first = load(files)
    assert first.code == 0, first.err
    assert "600 stored, 0 there already" in first.out and "300 stored, 0 there already" in first.out
    assert "labs.csv holds lab results" in first.err
    write_sensors(files / "sonde" / "all.csv", [0, *river().times[:FRAMES]], oxygen=9)
    write_spectra(files / "b.csv", [frames(0, 100, absorbance=frames(0, 100).absorbance + 1)])
    again = load(files)
    assert "0 stored, 300 there already" in again.out and "0 stored, 200 there already" in again.out
    for words in (
        "300 values: the station has a",
        "100 spectra: the station has a",
        "1 row: dated before 2000",
    ):
        assert words in again.err
    assert counts(tmp_path) == (FRAMES, 2 * FRAMES)


def test_an_interrupted_import_is_completed_by_the_next_in_a_running_service(
    tmp_path, files, load, monkeypatch
):
    sent, submit = [], file_import.submit

    def interrupted(config, command):
        sent.append(command)
        if len(sent) == 3:
            raise KeyboardInterrupt
        return submit(config, command)

    monkeypatch.setattr(file_import, "submit", interrupted)
    monkeypatch.setattr(file_import, "_STEP_VALUES", 100 * len(river().spectra.grid))
    with running(write_config(tmp_path)):
        assert "stopped early" in load(files).err
        assert counts(tmp_path) == (100, 2 * FRAMES)
        assert "200 stored, 100 there already" in load(files).out
    with Store(tmp_path / "state") as store:
        (stored,) = StoredHistory(store, "up").frames(0, times.LATEST)
    np.testing.assert_allclose(stored.spectra.absorbance, frames(0, FRAMES).absorbance, atol=1e-3)


@pytest.mark.parametrize("live", [False, True])
def test_lab_results_that_were_entered_first_pair_with_the_frames(tmp_path, files, load, live):
    results = [one for one in river().labs if one.time < river().times[FRAMES - 20]]
    with open_fleet(write_config(tmp_path)) as fleet:
        take(fleet, *[frame_message(len(river().times) - 1)] * live, *map(lab_message, results))

    def paired():
        with Store(tmp_path / "state") as store:
            return [bool(record.spectrum) for record in StoredHistory(store, "up").records(LabRecord)]

    assert results and not any(paired())
    assert load(files).code == 0
    assert paired() == [True] * len(results)


def test_files_up_to_this_hour_raise_only_alarms_of_old_data(tmp_path, load):
    save_models(tmp_path / "first.model", river_models())
    config = write_config(tmp_path, extra='[defaults]\nmodel = "first.model"\nlimits = { cod = 0.1 }')
    recent = (times.now() // times.MINUTE - 15 * np.arange(40, 0, -1)) * times.MINUTE
    write_spectra(tmp_path / "spectra.csv", [frames(0, 40, times=recent)])
    write_sensors(tmp_path / "sensors.csv", recent[:10])  # which end hours before the frames
    assert load(tmp_path / "spectra.csv", tmp_path / "sensors.csv").code == 0
    with open_fleet(config) as fleet:
        monitor = AlarmMonitor(fleet.store, load_config(config), times.now() - times.DAY, Faults())
        for minutes in (0, 2, 4):
            check_alarms(monitor, times.now() + minutes * times.MINUTE)
        with fleet.transaction():
            list(confirm_lasting_alarms(fleet.store, fleet.config, times.now()))
        alarms = StoredHistory(fleet.store, "up").records(Alarm)
    assert "limit_exceeded" in [alarm.kind for alarm in alarms]
    assert all(alarm.old for alarm in alarms), alarms


def test_files_of_two_stations_are_not_mixed(tmp_path, load):
    write_config(tmp_path)
    for number, name in enumerate(("weir", "bridge")):
        write_sensors(tmp_path / f"{name}.csv", river().times[number * 10 :][:10], station=name)
    both = tmp_path / "weir.csv", tmp_path / "bridge.csv"
    refused = load(*both)
    assert refused.code == 2 and "several stations" in refused.err
    assert "20 stored" in load(*both, "--site", "bridge").out
