import pickle
from dataclasses import replace

import numpy as np
import pytest

from streamproc.calibration.fitting import tune
from streamproc.calibration.model import linear_model
from streamproc.calibration.pairing import on_grid
from streamproc.domain.errors import InputError
from streamproc.domain.events import Event, EventKind
from streamproc.domain.flags import Reason
from streamproc.domain.grid import Grid
from streamproc.domain.units import AbsorbanceUnit
from streamproc.station.backtest.player import feed, run_wanted_fits
from streamproc.station.lifecycle import challenge
from streamproc.station.lifecycle.fits import run_fit
from streamproc.station.lifecycle.training import requested_fit
from tests.support.stations import PER_DAY, Rig, first_model, river, true_result


def crippled():
    """A model whose search, if repeated, finds far better settings than it has."""
    poor = tune(first_model().samples, "pls", settings={"band": (600, 680), "components": 1})
    return replace(poor, settings=first_model().settings)


def flagged(readings, reason):
    return bool((readings.reasons & reason).all())


def test_each_accepted_result_is_folded_in_and_later_readings_name_the_new_model():
    rig = Rig()
    rig.days(3)
    assert [one.kind for one in rig.decisions()] == ["installed"] + ["refitted"] * 3
    assert rig.flow().models == (rig.decisions()[-1].model,)


def test_a_bias_raises_drift_and_a_retune():
    rig = Rig()
    rig.station.pin("cod")
    rig.days(6, error=3)
    assert "below the lab" in rig.alarm("drift", "cod").text
    assert not rig.decisions("retune_requested", "refitted")
    rig.station.unpin("cod")
    rig.days(1, error=3)
    assert rig.decisions("retune_requested")
    assert rig.decisions("retuned", "challenger_rejected")


def test_with_retuning_off_drift_brings_only_refits_until_an_operator_asks():
    rig = Rig(retune=False)
    rig.station.pin("cod")
    rig.days(6, error=3)
    rig.station.unpin("cod")
    rig.days(1, error=3)
    assert rig.decisions("drift")
    assert rig.decisions("refitted")
    assert not rig.decisions("retune_requested")
    rig.station.retune("cod")
    run_wanted_fits(rig.station)
    assert rig.decisions("retuned", "challenger_rejected")


def test_drift_clears_when_the_results_behind_it_are_corrected():
    rig = Rig()
    rig.station.pin("cod")
    for record in rig.days(6, error=3):
        assert record.state != "unpaired"
        wrong = record.result
        rig.report(replace(wrong, value=wrong.value - 3))
    assert rig.decisions("drift")
    assert not rig.alarm("drift", "cod")


def test_a_better_challenger_takes_over_and_passes_its_probation():
    rig = Rig(model=crippled())
    rig.flow()
    rig.station.retune("cod")
    run_wanted_fits(rig.station)
    assert rig.decisions()[-1].kind == "retuned"
    assert "predicted from earlier samples only" in rig.decisions()[-1].evidence
    rig.days(6)
    assert not rig.decisions("rolled_back")
    assert rig.model.chosen["components"] > 1


def test_a_challenger_that_is_no_better_is_rejected():
    rig = Rig(model=tune(first_model().samples, "pls", settings={"components": 4}))
    rig.station.retune("cod")
    run_wanted_fits(rig.station)
    assert rig.decisions()[-1].kind == "challenger_rejected"


@pytest.mark.parametrize("outcome", ["lost", "failed", "lost, with a new result"])
def test_a_retune_that_does_not_win_leaves_a_rollback_in_force(monkeypatch, outcome):
    rig = Rig(model=tune(first_model().samples, "pls", settings={"components": 4}))
    chosen = rig.model.id
    rig.days(2)
    assert rig.model.id != chosen
    rig.station.rollback("cod", chosen)
    monkeypatch.setattr(challenge, "run_contest", lambda *_: challenge.Contest(5, 1.0, 2.0, 0.1))
    if outcome == "lost, with a new result":
        rig.flow()
        rig.station.take_lab(rig.result())
    rig.station.retune("cod")
    if outcome == "failed":
        rig.station.fit_failed(*rig.station.new_fit_jobs(), "no memory")
    run_wanted_fits(rig.station)
    last = rig.decisions()[-1]
    assert last.kind == ("fit_failed" if outcome == "failed" else "challenger_rejected")
    refitted = outcome == "lost, with a new result"
    assert (rig.model.id != chosen, bool(last.model), "refitted" in last.evidence) == (refitted,) * 3


def test_a_fit_names_the_result_that_caused_it_and_a_rebuild_the_withdrawal():
    rig, results = Rig(), []
    for _ in range(2):
        rig.flow()
        results.append(rig.report(rig.result()).result)
    assert [one.causes for one in rig.decisions("refitted")] == [(f"lab {one.key}",) for one in results]
    rig.report(replace(results[0], withdrawn=True))
    assert rig.decisions("rebuilt")[-1].causes == (f"lab {results[0].key}",)


def test_a_challenge_judges_only_samples_that_no_fit_or_search_has_seen(monkeypatch):
    samples, seen = first_model().samples, []
    search, refit = challenge.try_search, challenge.try_refit
    monkeypatch.setattr(
        challenge, "try_refit", lambda model, known: seen.append(len(known)) or refit(model, known)
    )
    monkeypatch.setattr(
        challenge, "try_search", lambda known, *rest: seen.append(len(known)) or search(known, *rest)
    )
    winner, evidence, won = challenge.challenge(
        crippled(), None, samples, np.ones(len(samples), bool), 5, 0.01, 0
    )
    assert won and "the last 5 results" in evidence
    assert seen == 2 * list(range(len(samples) - 5, len(samples)))
    assert winner.id == tune(samples, "pls").id


@pytest.mark.parametrize(
    ("changed", "given", "searched"), [(True, None, True), (False, None, None), (True, False, False)]
)
@pytest.mark.parametrize("setting", ["bend", "change"])
def test_only_a_retune_after_a_change_turns_on_the_wider_search(
    monkeypatch, setting, changed, given, searched
):
    samples, seen, search = first_model().samples, set(), challenge.try_search
    champion = tune(samples, settings={"particles": 3, "iterations": 2, setting: given})
    monkeypatch.setattr(challenge, "try_search", lambda *terms: seen.add(terms[3][setting]) or search(*terms))
    challenge.challenge(champion, None, samples, np.ones(len(samples), bool), 2, 0.01, 0, changed=changed)
    assert seen == {searched}


def test_a_long_hold_out_has_its_shortest_rounds_last():
    samples = first_model().samples
    many = samples.take(np.arange(60) % len(samples))
    many = replace(many, spectra=replace(many.spectra, times=np.arange(60)))
    assert challenge.hold_out(many, 16) == [44, 52, 56, 58, 59]


def test_a_winner_that_then_does_worse_is_rolled_back():
    rig = Rig()
    rig.flow()
    rig.station.retune("cod")
    (request,) = rig.station.fits_wanted()
    rig.station.take_fit(replace(run_fit(request), model=crippled(), challenger_won=True))
    rig.days(5)
    assert "rolled back" in rig.decisions("rolled_back")[0].evidence
    assert rig.model.chosen["components"] > 1


def test_a_failed_retune_leaves_the_model_and_does_not_loop():
    rig = Rig()
    rig.flow()
    rig.station.take_lab(rig.result())  # which the re-tune would have folded in
    rig.station.retune("cod")
    (request,) = rig.station.fits_wanted()
    assert request.slow
    rig.station.fit_failed(request, "its process died")
    assert "its process died" in rig.decisions("fit_failed")[0].evidence
    assert rig.flow().models == (first_model().id,)
    (refit,) = rig.station.fits_wanted()
    rig.station.fit_failed(refit, "again")
    assert (rig.station.fits_wanted(), rig.station.fits_pending) == ([], 0)


def test_a_fit_is_handed_out_once_and_the_same_again_after_a_restart():
    rig = Rig()
    rig.flow()
    rig.station.take_lab(rig.result())
    (request,) = rig.station.fits_wanted()
    rig.flow()
    rig.station.take_lab(rig.result())
    assert (rig.station.fits_wanted(), rig.station.fits_pending) == ([], 1)
    rig.restart()
    (again,) = rig.station.fits_wanted()
    result = run_fit(pickle.loads(pickle.dumps(again)))
    assert result.model.id == run_fit(request).model.id
    rig.station.take_fit(result)
    run_wanted_fits(rig.station)
    assert len(rig.model.samples) == len(first_model().samples) + 2


def test_a_job_gives_the_same_request_from_the_history_until_it_is_answered():
    rig = Rig()
    rig.flow()
    rig.station.take_lab(rig.result())
    (job,) = rig.station.new_fit_jobs()
    request = rig.station.request(job)
    rig.flow()
    rig.station.take_lab(rig.result())
    rig.station.checkpoint()
    assert requested_fit(rig.history, rig.settings, job).digest == request.digest
    rig.station.take_fit(run_fit(request))
    assert rig.station.new_fit_jobs()
    rig.station.checkpoint()
    assert requested_fit(rig.history, rig.settings, job) is None


def test_a_fit_that_an_operator_overtook_is_ignored():
    rig = Rig()
    rig.flow()
    rig.station.take_lab(rig.result())
    (request,) = rig.station.fits_wanted()
    rig.station.install([crippled()])
    rig.station.take_fit(run_fit(request))
    assert rig.flow().models == (crippled().id,)


def test_fits_are_bounded():
    rig = Rig(model=False, max_samples=18)
    records = rig.days(26)
    assert len(rig.model.samples) == 18
    assert set(rig.model.samples.spectra.times) >= {record.time for record in records[-10:]}


def test_rollback_steps_back_through_the_versions():
    rig = Rig()
    rig.days(2)
    first, second, _ = (one.model for one in rig.decisions())
    rig.station.rollback("cod")
    assert rig.flow().models == (second,)
    rig.restart()
    rig.station.rollback("cod")
    assert rig.flow().models == (first,)
    with pytest.raises(InputError, match="no cod model before"):
        rig.station.rollback("cod")
    rig.station.pin("cod", second)
    rig.days(2)
    assert (rig.summary.model, rig.summary.pinned) == (second, True)


def test_an_operators_mistakes_are_refused():
    station = Rig().station
    in_au = replace(first_model().samples.spectra, unit=AbsorbanceUnit.AU)
    for mistake, words in [
        (lambda: station.pin("doc"), "models for: cod"),
        (lambda: station.rollback("cod", "nope"), "not one of"),
        (lambda: station.unpin("cod"), "not pinned"),
        (lambda: station.install([tune(replace(first_model().samples, spectra=in_au), "pls")]), "in AU"),
        (lambda: (station.pin("cod"), station.retune("cod")), "unpin it first"),
    ]:
        with pytest.raises(InputError, match=words):
            mistake()


def test_drift_behind_a_fouling_window_asks_for_a_cleaning_not_a_retune():
    rig = Rig(river(fouling_per_day=0.3, fouling_start_day=30, storms_per_month=0))
    rig.station.pin("cod")
    while not rig.alarm("cleaning_due"):
        rig.flow()
    rig.station.unpin("cod")
    for frame in range(31, 35):
        rig.report(true_result(rig.water, frame * PER_DAY, error=-10.0 * frame))
    assert [one.kind for one in rig.decisions("drift", "fouling") if one.analyte] == ["drift", "fouling"]
    assert not rig.decisions("retune_requested")
    feed(rig.station, Event(rig.result().time, EventKind.CLEANING))
    assert not rig.alarm("cleaning_due")
    assert not rig.alarm("drift", "cod")


def test_a_new_station_calibrates_itself_from_frames_it_kept():
    rig = Rig(model=False)
    assert rig.flow(20 * PER_DAY).analytes == ()
    for count in range(15):
        assert count == 0 or rig.summary.needed == 15 - count
        rig.report(true_result(rig.water, rig.frame - 1 - 15 * count))
    assert [one.kind for one in rig.decisions()] == ["calibrated"]
    errors = rig.flow().value[0] - rig.water.truth["cod"][rig.frame - PER_DAY : rig.frame]
    assert np.abs(errors).mean() < 1.5


def test_a_uv254_equation_is_corrected_until_the_station_has_its_own_model():
    rig = Rig(model=linear_model("cod", "mg/L", {254.0: 0.2}, 0.0, 5.0))
    records = rig.days(14)
    assert abs(records[0].residual) > 4 * np.median([abs(record.residual) for record in records[4:]])
    assert flagged(rig.flow(), Reason.PROVISIONAL)
    assert (rig.summary.provisional, rig.summary.needed) == (True, 1)
    rig.days(1)
    assert not (rig.flow().reasons & Reason.PROVISIONAL).any()
    assert rig.model.recipe == "pls"


def test_a_calibration_with_no_skill_is_flagged_on_every_reading():
    rig, noise = Rig(model=False), np.random.default_rng(0)
    for _ in range(20):
        rig.flow()
        rig.report(rig.result(value=noise.uniform(5, 25)))
    assert flagged(rig.flow(), Reason.NO_SKILL)


def test_intervals_follow_recent_residuals():
    rig = Rig()
    rig.station.pin("cod")
    for day in range(20):
        rig.days(1, error=3 * (-1) ** day)
    readings = rig.flow()
    assert 3 < np.median(readings.upper - readings.value) < 12
    assert rig.summary.interval_stretch > 2


def test_a_new_serial_is_suspect_until_results_agree():
    rig = Rig()
    assert not (rig.flow(serial="A").reasons & Reason.PROBE_CHANGED).any()
    assert not (rig.flow().reasons & Reason.PROBE_CHANGED).any()
    assert flagged(rig.flow(serial="B"), Reason.PROBE_CHANGED)
    assert "from A to B" in rig.decisions("probe_changed")[0].evidence
    rig.days(8, serial="B")
    assert not (rig.flow(serial="B").reasons & Reason.PROBE_CHANGED).any()


def test_a_probe_that_misses_the_models_band_is_read_again_after_a_result():
    rig, narrow = Rig(), Grid.regular(230, 5, 60)
    rig.flow()
    readings = rig.station.take_frames(on_grid(rig.next_frames(), narrow))
    assert flagged(readings, Reason.PROBE_CHANGED)
    assert np.isnan(readings.value).all()
    rig.report(rig.result())
    values = rig.station.take_frames(on_grid(rig.next_frames(), narrow)).value[0]
    assert np.abs(values - rig.water.truth["cod"][rig.frame - PER_DAY : rig.frame]).mean() < 2


@pytest.mark.parametrize(("samples_after", "doubted"), [(1, True), (5, False)])
def test_a_swap_logged_late_is_doubted_unless_the_model_has_samples_from_after_it(samples_after, doubted):
    rig = Rig()
    feed(rig.station, Event(int(first_model().samples.spectra.times[-samples_after]), EventKind.PROBE_SWAP))
    assert flagged(rig.flow(), Reason.PROBE_CHANGED) == doubted
