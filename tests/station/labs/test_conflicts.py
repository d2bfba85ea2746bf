from dataclasses import replace

import numpy as np
import pytest

from streamproc.calibration.fitting import tune
from streamproc.calibration.samples import Samples
from streamproc.domain.flags import Reason
from streamproc.station.backtest.player import run_wanted_fits
from streamproc.station.lifecycle.fits import run_fit
from tests.support.stations import CAMPAIGN, PER_DAY, Rig, first_model, river, true_result


def wrong_days(rig, count, mistake):
    records = []
    for _ in range(count):
        rig.flow()
        records.append(rig.report(mistake(rig.result())))
    return records


def times(factor):
    return lambda result: replace(result, value=result.value * factor)


def in_conflict(rig):
    return bool((rig.flow(2).reasons & Reason.LAB_CONFLICT).all())


@pytest.mark.parametrize(
    ("mistake", "cause"),
    [
        (times(1000), "µg/L"),
        (times(0.001), "g/L entered"),
        (times(10), "decimal"),
        (times(0), "placeholder"),
        (lambda result: replace(result, value=4.0, censored="<"), "detection limit"),
        (times(2.3), "another station"),
    ],
)
def test_no_number_of_gross_results_moves_the_model(mistake, cause):
    rig = Rig()
    rig.days(4)
    before = rig.summary
    records = wrong_days(rig, 10, mistake)
    assert {record.state for record in records} == {"queried"}
    assert (rig.summary.model, rig.summary.interval_stretch) == (before.model, before.interval_stretch)
    assert cause in rig.alarm("lab_conflict", "cod").text
    assert in_conflict(rig)
    rig.days(2)
    assert not rig.alarm("lab_conflict", "cod") and not in_conflict(rig)
    assert not set(rig.model.samples.spectra.times) & {record.time for record in records}


def test_a_single_twofold_result_is_queried_and_raises_no_conflict():
    rig = Rig()
    (record,) = wrong_days(rig, 1, times(2))
    assert record.state == "queried"
    assert not rig.alarm("lab_conflict", "cod") and not in_conflict(rig)


def test_a_swapped_column_and_nitrate_as_the_ion_are_named():
    water = river()
    rows = np.arange(0, CAMPAIGN * PER_DAY, 9)
    nitrate = Samples.measured("no3_n", "mg/L", water.spectra.take(rows), water.truth["no3_n"][rows])
    rig = Rig()
    rig.station.install([tune(nitrate, "pls")])
    rig.flow()
    true = float(water.truth["no3_n"][PER_DAY - 2])
    assert "no3_n, from a swapped column" in rig.report(rig.result(value=true)).note
    assert "as the ion" in rig.report(rig.result(analyte="no3_n", value=4.43 * true)).note


def test_confirmed_results_are_followed_and_so_are_the_next():
    rig = Rig()
    for record in wrong_days(rig, 3, times(2.5)):
        assert rig.report(replace(record.result, confirmed=True)).state != "unpaired"
    assert not rig.alarm("lab_conflict", "cod")
    assert rig.report(record.result).result.confirmed
    later = wrong_days(rig, 5, times(2.5))
    assert {record.time for record in later} <= set(rig.model.samples.spectra.times)
    assert not rig.alarm("lab_conflict", "cod")


def test_results_that_new_water_explains_are_followed_unattended():
    rig = Rig(river(storms_per_month=0))
    for _ in range(8):
        frames = rig.next_frames()
        dye = 8 * np.exp(-(((frames.grid.wavelengths - 300) / 40) ** 2))
        readings = rig.station.take_frames(replace(frames, absorbance=np.float32(frames.absorbance + dye)))
        record = rig.report(rig.result(40))
    assert record.state == "paired" and not rig.alarm("lab_conflict", "cod")
    assert readings.value[0, -2] == pytest.approx(record.result.value, rel=0.25)


def test_impossible_results_never_make_a_first_model():
    rig = Rig(model=False)
    wrong_days(rig, 20, times(1000))
    assert not rig.summary.model
    assert "µg/L" in rig.alarm("lab_conflict", "cod").text
    rig.days(15)
    assert np.abs(rig.flow().value[0] - rig.water.truth["cod"][rig.frame - PER_DAY : rig.frame]).mean() < 2
    assert not rig.alarm("lab_conflict", "cod")


def halved(rig):
    frames = rig.next_frames()
    return rig.station.take_frames(replace(frames, absorbance=frames.absorbance / 2))


def test_a_wrong_path_length_calls_a_person_and_teaches_the_model_nothing():
    rig = Rig()
    rig.days(3)
    model = rig.summary.model
    for _ in range(4):
        assert (halved(rig).reasons & Reason.GAIN_STEP).all()
        assert "path length" in rig.report(rig.result()).note
    assert "path length" in rig.alarm("probe_fault").text
    assert rig.summary.model == model


def test_results_that_agree_end_the_doubt_about_the_scale():
    rig = Rig()
    rig.days(3)
    for _ in range(3):
        readings = halved(rig)
        assert (readings.reasons & Reason.GAIN_STEP).all()
        rig.report(rig.result(value=float(readings.value[0, -2])))
    assert not (halved(rig).reasons & Reason.GAIN_STEP).any()


def test_a_slipped_decimal_among_the_first_results_is_queried_until_it_is_confirmed():
    rig = Rig(model=False)
    rig.days(6)
    (wrong,) = wrong_days(rig, 1, times(10))
    rig.days(10)
    record = rig.record(wrong.result)
    assert record.state == "queried" and "decimal" in record.note
    assert rig.model.contradicted.sum() == 1
    assert rig.report(replace(wrong.result, confirmed=True)).state == "paired"


def test_a_wrong_result_that_a_wide_interval_lets_in_ends_no_conflict():
    rig = Rig()
    rig.days(3)
    wrong_days(rig, 2, times(0.1))
    for _ in range(2):
        frames = rig.next_frames()
        dye = 20 * np.exp(-(((frames.grid.wavelengths - 330) / 15) ** 2))
        rig.station.take_frames(replace(frames, absorbance=np.float32(frames.absorbance + dye)))
        rig.report(times(0.1)(rig.result()))
    assert rig.alarm("lab_conflict", "cod") and in_conflict(rig)


def test_overwriting_every_result_is_a_conflict_until_it_is_undone_or_borne_out():
    rig = Rig(model=False)
    right = [record.result for record in rig.days(17)]
    for factor, doubted in ((3, True), (1, False), (3, True)):
        for result in right:
            rig.station.take_lab(times(factor)(result))
        run_wanted_fits(rig.station)
        assert bool(rig.alarm("lab_conflict", "cod")) == in_conflict(rig) == doubted
    wrong_days(rig, 1, times(3))
    assert not in_conflict(rig)


def test_wrong_results_for_an_installed_models_own_samples_leave_it_whole():
    rig = Rig()
    rig.station.take_frames(rig.water.spectra.take(slice(rig.frame)))
    rows = np.searchsorted(rig.water.times, first_model().samples.spectra.times)
    for row in rows[-3:]:
        rig.report(times(1000)(true_result(rig.water, row)))
    assert rig.alarm("lab_conflict", "cod") and rig.summary.model == first_model().id


@pytest.mark.parametrize("count", [1, 2])
def test_a_model_that_leaves_out_the_latest_two_results_is_in_conflict(count):
    rig = Rig()
    rig.days(2)
    rig.flow()
    rig.station.take_lab(rig.result())
    fit = run_fit(*rig.station.fits_wanted())
    newest = tuple(range(len(fit.model.samples)))[-count:]
    rig.station.take_fit(replace(fit, model=replace(fit.model, contradicted_rows=newest)))
    assert bool(rig.alarm("lab_conflict", "cod")) == in_conflict(rig) == (count == 2)
    rig.days(2)
    assert not in_conflict(rig)
