"""Hindsight on a simulated station whose window fouls."""

import json
import shutil
from contextlib import nullcontext
from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from streamproc import calibrate, save_models
from streamproc.api import review as api
from streamproc.domain.errors import InputError
from streamproc.domain.events import Event, EventKind
from streamproc.domain.flags import Reason
from streamproc.domain.marks import MarkKind
from streamproc.domain.records import LabRecord
from streamproc.domain.times import DAY, HOUR, format_time
from streamproc.record import hindsight
from streamproc.record.summaries import summarise
from streamproc.service.admin.commands import AddEvent, AddLabs, AddMark, Reopen
from streamproc.service.admin.record.hindsight import run_hindsight
from streamproc.service.admin.submit import submit
from streamproc.service.config import load_config
from streamproc.service.station_record import open_record
from streamproc.simulation.river import simulate_station
from streamproc.station.context import StationContext
from streamproc.store.database import Store
from streamproc.store.history import StoredHistory
from tests.support.console import serving
from tests.support.hindsight import play
from tests.support.service import running, write_config

SETTINGS = '[stations.up]\nrecipe = "pls"\nretune = false\n'


@cache
def river():
    return simulate_station(
        days=140, interval="3h", analytes=["cod"], fouling_per_day=0.15, cleaning_every="28d", lab_blunders=0
    )


def day(number):
    return int(river().times[0]) + number * DAY


@pytest.fixture(scope="module")
def played(tmp_path_factory):
    path = write_config(tmp_path_factory.mktemp("played"), extra=SETTINGS)
    play(path, [river().spectra], river().labs, river().events)
    return path.parent


@pytest.fixture
def path(played, tmp_path, monkeypatch):
    shutil.copytree(played / "state", tmp_path / "state")
    monkeypatch.chdir(tmp_path)
    return write_config(tmp_path, extra=SETTINGS)


@pytest.fixture
def config(path):
    return load_config(path)


def record(config):
    with Store(config.state_dir) as store:
        one = open_record(store, config, "up")
        return one.series(day(70), day(100))[0], summarise(one, "whole", day(70), day(100))[0].mean


def trial(config):
    with Store(config.state_dir) as store:
        context = StationContext(StoredHistory(store, "up"), config.station("up").settings)
        return hindsight.plan_trial(context, "cod", day(70), day(100))


@pytest.mark.parametrize("service", [nullcontext, running])
def test_a_dry_run_foretells_a_revision_that_is_nearer_the_truth_and_can_be_discarded(
    path, config, cli, service
):
    period = "-s", "up", "--from", format_time(day(70)), "--to", format_time(day(100))
    with service(path):
        before, mean_before = record(config)
        preview = run_hindsight(config, "up", day(70), day(100), dry_run=True)
        assert preview.revision is None and not record(config)[0].revision.any()
        done = json.loads(cli("review", "hindsight", *period, "-a", "COD", "--json", "--workers", 1).out)
        after, mean_after = record(config)
        assert cli("review", "discard", "-s", "up", "--revision", done["revision"], "--reason", "x").code == 0
        np.testing.assert_array_equal(record(config)[0].value, before.value)
    (row,) = preview.analytes
    assert done["analytes"] == [pytest.approx(row._asdict())]
    assert row.kept and row.hindsight_error < row.published_error
    assert (row.revised, row.mean_before, row.mean_after) == (240, mean_before, pytest.approx(mean_after))
    np.testing.assert_allclose(preview.after["cod"].value, after.value)
    truth = river().truth["cod"][np.isin(river().times, after.times)]
    assert abs(after.value - truth).mean() < abs(before.value - truth).mean()
    assert np.mean((after.lower <= truth) & (truth <= after.upper)) > 0.85
    assert (after.reasons & Reason.FOULING_CORRECTED).any() and done["cleanings"]


def test_no_search_sees_a_result_from_within_three_days_of_one_that_it_is_judged_on(config, monkeypatch):
    class Spy:
        def __init__(self, samples, *_):
            self.seen = samples.spectra.times

        def predict(self, spectra):
            judged.extend(spectra.times.tolist())
            assert abs(spectra.times[:, None] - self.seen).min() > 3 * DAY
            assert self.seen.min() < day(70) and self.seen.max() > day(100)
            return np.zeros(len(spectra))

    judged = []
    monkeypatch.setattr(hindsight, "try_search", Spy)
    done = run_hindsight(config, "up", day(70), day(100))
    (row,) = done.analytes
    assert len(set(judged)) == row.results >= 8
    assert (done.revision, row.kept, row.verdict[:7], row.mean_after) == (
        None,
        False,
        "No gain",
        row.mean_before,
    )
    assert not record(config)[0].revision.any()


def test_a_gain_that_rests_on_one_week_is_too_little_evidence(config):
    planned = trial(config)
    published = planned.judged.values + np.where(planned.blocks == 3, 1000.0, 0.0)
    (outcome,) = hindsight.run_trials([replace(planned, published=published)], hindsight.Workers(1))
    assert outcome.hindsight_error < outcome.published_error
    assert outcome.model is None and "one week" in outcome.verdict


def test_withdrawn_held_and_invalidated_results_are_neither_fitted_nor_judged(config):
    fitted = set(trial(config).request.samples.spectra.times.tolist())
    withdrawn, held, marked = [one for one in river().labs if one.time in fitted][-3:]
    submit(
        config, AddLabs({"up": [replace(withdrawn, withdrawn=True), replace(held, value=held.value * 100)]})
    )
    submit(config, AddMark("up", MarkKind.INVALIDATED, "Ada", "silt", marked.time - HOUR, marked.time + HOUR))
    with Store(config.state_dir) as store:
        assert StoredHistory(store, "up").record(LabRecord, held.key).held
    planned, barred = trial(config), {withdrawn.time, held.time, marked.time}
    assert set(planned.request.samples.spectra.times.tolist()) == fitted - barred
    assert barred.isdisjoint(planned.judged.spectra.times.tolist())


def test_it_leaves_an_approved_stretch_and_another_probes_frames_alone(config):
    submit(config, AddMark("up", MarkKind.APPROVED, "Ada", "", day(70), day(80)))
    with pytest.raises(InputError, match="is approved"):
        run_hindsight(config, "up", day(72), day(80))
    submit(config, AddEvent("up", Event(day(135), EventKind.PROBE_SWAP)))
    assert run_hindsight(config, "up", day(70), day(140)).revision == 1
    submit(config, Reopen("up", day(70), day(80), "Ada", "to look"))
    with Store(config.state_dir) as store:
        (series,) = open_record(store, config, "up").series()
    np.testing.assert_array_equal(series.revision, (day(80) <= series.times) & (series.times < day(135)))
    assert "Another probe" in run_hindsight(config, "up", day(136), day(140)).analytes[0].verdict


def test_a_young_station_keeps_what_it_published(tmp_path, cli, monkeypatch):
    path, young = write_config(tmp_path, extra=SETTINGS), river().times < day(50)
    play(path, [river().spectra.take(young)], [one for one in river().labs if one.time < day(50)])
    monkeypatch.chdir(tmp_path)
    period = "-s", "up", "--from", format_time(day(0)), "--to", format_time(day(50))
    shown = cli("review", "hindsight", *period).out
    assert "Too little evidence" in shown and "The record is unchanged." in shown
    assert "no analyte or sensor 'tss'" in cli("review", "hindsight", *period, "-a", "tss").err


def test_the_api_applies_hindsight_and_serves_its_revision(path):
    period = {"from": format_time(day(70)), "to": format_time(day(100))}
    with serving(path) as served:
        done = served.http.post("/api/v1/stations/up/hindsight", json=period).json()
        items = served.http.get("/api/v1/stations/up/readings", params=period | {"series": "record"}).json()[
            "items"
        ]
    assert set(done["analytes"][0]) == set(api.AnalyteHindsight.__annotations__)
    assert [item["revision"] for item in items] == [done["revision"]] * done["analytes"][0]["revised"] != []


def test_the_api_works_hindsight_out_in_another_process(path, config, monkeypatch):
    monkeypatch.setattr("streamproc.service.admin.record.hindsight.plan_trial", None)  # in this process only
    url, period = "/api/v1/stations/up/hindsight", {"from": format_time(day(70)), "to": format_time(day(100))}
    with serving(path) as served:
        done = served.http.post(url, json=period | {"dry_run": True}).raise_for_status().json()
        refused = served.http.post(url, json=period | {"analytes": ["tss"]})
    assert (done["revision"], done["analytes"][0]["revised"]) == (None, 240)
    assert not record(config)[0].revision.any()
    assert refused.status_code == 400 and "tss" in refused.text


def test_the_frames_of_a_probe_on_loan_stay_suspect(tmp_path):
    path, times = write_config(tmp_path, extra=SETTINGS), river().times
    stretches = {(0, 80): "own", (80, 83): "lent", (83, 110): "own"}
    parts = [
        replace(river().spectra.take((day(first) <= times) & (times < day(last))), serial=serial)
        for (first, last), serial in stretches.items()
    ]
    play(path, parts, [one for one in river().labs if one.time < day(107)], river().events)
    after = run_hindsight(load_config(path), "up", day(70), day(100), dry_run=True).after["cod"]
    assert after.revision.all()
    lent = (day(80) <= after.times) & (after.times < day(83))
    np.testing.assert_array_equal(after.reasons & Reason.PROBE_CHANGED != 0, lent)


def test_published_readings_are_not_judged_on_the_samples_of_an_installed_model(tmp_path):
    known = [one for one in river().labs if one.time < day(35)]
    save_models(tmp_path / "up.model", calibrate(river().spectra, known, recipe="pls"))
    path = write_config(tmp_path, extra=SETTINGS + 'model = "up.model"\n')
    play(path, [river().spectra], river().labs, river().events)
    assert day(35) <= trial(load_config(path)).judged.spectra.times.min()


def test_it_waits_for_the_rebuild_that_a_mark_has_just_begun(path, config, cli):
    with running(path):
        period = "--from", format_time(day(5)), "--to", format_time(day(20))
        cli("review", "invalidate", "-s", "up", *period, "--reason", "silt")
        (cod,) = run_hindsight(config, "up", day(70), day(100), dry_run=True).analytes
    assert cod.results > 0, cod.verdict
