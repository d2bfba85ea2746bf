"""A station finds the lag between its sampler and its probe, and pairs at it."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from streamproc.calibration.lag import NearbyFrames
from streamproc.calibration.lag_search import search_lag
from streamproc.calibration.samples import Samples
from streamproc.domain.records import LabRecord
from streamproc.domain.spectra import Spectra
from streamproc.domain.timeline import in_arrival_order
from streamproc.domain.times import DAY, HOUR, MINUTE
from streamproc.record import hindsight
from streamproc.service.config import load_config
from streamproc.simulation.river import simulate_station
from streamproc.station.backtest.player import feed
from streamproc.station.backtest.run import backtest
from streamproc.station.context import StationContext
from streamproc.station.settings import StationSettings
from streamproc.station.station import Station
from streamproc.store.history import StoredHistory
from streamproc.store.retention import prune_frames
from tests.support.fleet import open_fleet
from tests.support.hindsight import play
from tests.support.mixtures import PROBE, START, water
from tests.support.service import write_config
from tests.support.stations import Rig, first_model

LAG = 6 * HOUR


def tidal(times, seed=0):
    """Give spectra and their COD, in water that changes within hours."""
    random = np.random.default_rng(seed)
    knots = START + 5 * HOUR * np.arange(-10, 500)
    amounts = [np.interp(times, knots, random.uniform(2, 9, len(knots))) for _ in range(3)]
    return Spectra(PROBE, water(*amounts, seed=seed), times), 3 * amounts[0]


def searched(lag, every=2 * DAY, count=30, current=None, seed=0):
    sampled = START + DAY + every * np.arange(count)
    frames, _ = tidal(np.arange(START, sampled[-1] + DAY, 30 * MINUTE), seed)
    values = tidal(sampled + lag, seed)[1] + np.random.default_rng(seed).normal(0, 0.5, count)
    samples = Samples.measured("cod", "mg/L", tidal(sampled, seed)[0], values)
    return search_lag(samples, NearbyFrames(frames, sampled, 30 * MINUTE), 12 * HOUR, current, seed)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("lag", "current"), [(2 * HOUR, None), (-7 * HOUR, None), (0, None), (0, 3 * HOUR)])
def test_the_search_finds_the_lag_or_that_there_is_none(lag, current, seed):
    assert searched(lag, current=current, seed=seed) == (pytest.approx(lag, abs=30 * MINUTE) if lag else None)


def test_one_densely_sampled_day_or_a_few_samples_are_no_evidence_of_a_lag():
    assert searched(2 * HOUR, every=30 * MINUTE) is None
    assert searched(2 * HOUR, count=11) is None


def test_a_lag_of_under_an_hour_is_left_alone():
    assert searched(45 * MINUTE, count=45) is None
    assert searched(75 * MINUTE, count=45)


def test_a_sample_keeps_its_spectrum_unless_it_may_move_and_has_a_whole_frame_at_the_lag():
    sampled = START + DAY * np.arange(4)
    samples = Samples.measured("cod", "mg/L", *tidal(sampled))
    frames, _ = tidal(sampled + LAG + [0, 0, 0, HOUR])
    frames.absorbance[1, 5] = np.nan
    moved = NearbyFrames(frames, sampled[[0, 1, 3]], 30 * MINUTE).at_lag(samples, LAG).spectra
    assert moved.absorbance[0] == pytest.approx(frames.absorbance[0])
    assert np.array_equal(moved.absorbance[1:], samples.spectra.absorbance[1:])
    assert np.array_equal(moved.times, sampled)


@cache
def river():
    """A stormy river whose lab sheet's times are six hours early."""
    plan = {"campaign_days": 0, "lab_every": "2d", "lab_blunders": 0, "storms_per_month": 12}
    return simulate_station(days=110, channels=60, step_nm=8, analytes=["tss"], lab_lag="6h", **plan)


@cache
def played(**settings):
    return backtest(river().spectra, river().labs, warmup=62 * DAY, settings=StationSettings(**settings))


def last_model(run):
    return run.history.model([one.model for one in run.decisions if one.model][-1])


def test_a_station_that_finds_the_lag_says_so_and_reads_better():
    def errors(run):
        series, results = run.series("tss"), run.history.records(LabRecord)[-6:]
        truth = river().truth["tss"][np.searchsorted(river().times, series.times)]
        return np.nanmean(np.abs(series.value - truth)), np.mean([abs(one.residual) for one in results])

    assert last_model(played()).lag == pytest.approx(LAG, abs=HOUR)
    assert "after their sampling times" in played().decisions[-1].evidence
    assert last_model(played(max_lag=0)).lag is None
    assert np.less(errors(played()), 0.7 * np.array(errors(played(max_lag=0)))).all()


def fed(restarts=False, extra=()):
    rig = Rig(model=False)
    rig.settings = StationSettings()
    rig.restart()
    for _, item in in_arrival_order([river().spectra], [*river().labs, *extra], (), 3 * DAY):
        feed(rig.station, item)
        if restarts:
            rig.restart()
    return rig


def test_restarts_change_no_decision():
    assert fed(restarts=True).decisions() == played().decisions


@pytest.mark.parametrize("number", [8, 20, 28, 45])
def test_withdrawing_a_result_gives_the_model_that_never_had_it(number):
    wrong = replace(river().labs[number], time=river().labs[number].time + DAY, confirmed=True)
    rig = fed(extra=[wrong])
    assert rig.model.id != last_model(played()).id
    rig.report(replace(wrong, withdrawn=True))
    assert rig.model.id == last_model(played()).id


def test_a_lag_lapses_when_max_lag_is_set_below_it():
    rig = fed()
    rig.station.checkpoint()
    rig.station = Station(rig.history, StationSettings(max_lag=HOUR))
    rig.report(replace(river().labs[-3], sample="replicate", confirmed=True))
    assert (rig.model.lag, rig.model.findings) == (None, "")


def true_error(rig):
    return np.abs(rig.model.equation.predict(river().spectra) - river().truth["tss"]).mean()


@pytest.mark.parametrize("retune", [False, True])
def test_a_clock_offset_that_is_set_for_the_same_cause_does_not_add_to_the_lag(retune):
    rig = fed()
    lag, before = rig.model.lag, true_error(rig)
    rig.settings = StationSettings(clock_offset=lag)
    rig.restart()
    if retune:
        rig.station.retune("tss")
    rig.report(replace(river().labs[-3], sample="replicate"))
    assert rig.model.lag == pytest.approx(lag, abs=HOUR)
    assert true_error(rig) < 1.3 * before


def test_the_lag_stays_with_its_station_when_a_model_is_installed():
    here, elsewhere = fed(), Rig(model=last_model(played()))
    lag = here.model.lag
    here.station.install([replace(first_model(), analyte="tss")])
    assert [
        StationContext(one.history).state.analytes["tss"].lag for one in (here, elsewhere) if one.summary
    ] == [
        lag,
        None,
    ]


def test_results_that_were_queried_for_their_lag_are_believed_once_it_is_found():
    def queried(run):
        return {one.key for one in run.history.records(LabRecord) if one.state == "queried"}

    released = [one for one in played().history.records(LabRecord) if "at the lag" in one.note]
    assert released and {one.key for one in released} <= queried(played(max_lag=0))
    assert not queried(played())
    assert {one.time for one in released} <= set(last_model(played()).samples.spectra.times)


def test_the_store_keeps_the_frames_at_the_lag_and_hindsight_pairs_with_them(tmp_path):
    path = write_config(tmp_path)
    play(path, [river().spectra], river().labs)
    first, model = int(river().times[0]), last_model(played())
    with open_fleet(path) as fleet, fleet.transaction():
        store = fleet.store
        assert prune_frames(store, store.station("up").id, first + 110 * DAY, 2**40, 30 * MINUTE, 10**6)
        context = StationContext(StoredHistory(store, "up"), load_config(path).station("up").settings)
        assert not list(context.history.frames(river().labs[5].time + 20 * HOUR, river().labs[5].time + DAY))
        samples = hindsight.plan_trial(context, "tss", first + 40 * DAY, first + 100 * DAY).request.samples
    _, ours, theirs = np.intersect1d(samples.spectra.times, model.samples.spectra.times, return_indices=True)
    assert len(ours) > 30
    gaps = np.abs(samples.spectra.absorbance[ours] - model.samples.spectra.absorbance[theirs]).max(axis=1)
    assert np.percentile(gaps, 90) < 0.5
