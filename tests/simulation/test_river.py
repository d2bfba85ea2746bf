import doctest

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streamproc.domain.flags import Reason
from streamproc.domain.spectra import concatenate
from streamproc.domain.times import DAY, MINUTE
from streamproc.simulation import absorptivity, river
from streamproc.simulation.river import simulate_station

FAULTY = {"stuck_spells_per_month": 20, "dry_spells_per_month": 5, "status_faults_per_month": 20}


def at(spectra, nm):
    return spectra.absorbance[:, np.abs(spectra.grid.wavelengths - nm).argmin()]


def test_the_example_runs():
    assert doctest.testmod(river) == (0, 2)


def test_a_seed_repeats_and_another_differs():
    first, again, other = (simulate_station(days=5, seed=seed) for seed in (1, 1, 2))
    assert np.array_equal(first.spectra.absorbance, again.spectra.absorbance)
    assert first.labs == again.labs
    assert not np.allclose(first.truth["cod"], other.truth["cod"])


def test_a_seed_gives_what_it_gave_in_the_first_release():
    station = simulate_station(
        days=40, seed=1, organic_change_day=20, fouling_per_day=0.2, cleaning_every="15d"
    )
    found = [*station.spectra.absorbance[-1, [8, 22, 180]], *(result.value for result in station.labs[-4:])]
    assert found == pytest.approx([136.524, 31.193, 3.137, 38.62, 2.941, 0.2586, 7.287], abs=0.002)


@settings(max_examples=15)
@given(size=st.integers(1, 300), seed=st.integers(0, 99))
def test_blocks_of_any_size_make_the_same_spectra(size, seed):
    station = simulate_station(days=6, seed=seed, channels=30, **FAULTY)
    joined = concatenate(list(station.blocks(size)))
    assert np.array_equal(joined.absorbance, station.spectra.absorbance)
    assert joined.status == station.spectra.status


def test_the_river_does_not_depend_on_the_probe():
    hourly = simulate_station(days=20)
    other = simulate_station(days=20, interval="15min", channels=2048, step_nm=0.3, fouling_per_day=1)
    assert np.allclose(hourly.truth["no3_n"], other.truth["no3_n"][::4])
    assert other.spectra.absorbance.shape == (1920, 2048)


def test_an_ideal_probe_is_linear_and_stray_light_bends_only_the_deep_uv():
    ideal = simulate_station(days=60, no3_n=10, stray_light=0, noise_au=0, path_mm=2)
    shapes = np.array([shape(ideal.spectra.grid.wavelengths) for shape in absorptivity.CONSTITUENTS])
    assert np.allclose(ideal.spectra.absorbance, ideal.water.constituents.T @ shapes, atol=0.05, rtol=1e-3)
    real = simulate_station(days=60, no3_n=10)
    assert np.median(at(real.spectra, 202.5) / at(ideal.spectra, 202.5)) < 0.8
    assert np.median(at(real.spectra, 300) / at(ideal.spectra, 300)) == pytest.approx(1, abs=0.01)


def test_storms_bring_solids_and_carbon_and_dilute_nitrate():
    truth = simulate_station(days=365, seasons=0).truth
    storm = truth["tss"] > 3 * np.median(truth["tss"])
    assert 0.01 < storm.mean() < 0.15
    assert truth["cod"][storm].mean() > 1.3 * truth["cod"][~storm].mean()
    assert truth["no3_n"][storm].mean() < 0.9 * truth["no3_n"][~storm].mean()


def test_new_organic_matter_brings_more_cod_for_its_absorbance():
    station = simulate_station(days=60, organic_change_day=30, storms_per_month=0)
    ratio = station.truth["cod"] / at(station.spectra, 254)
    assert ratio[-240:].mean() > 1.3 * ratio[:600].mean()


def test_an_overloaded_works_makes_cod_convex_in_the_absorbance():
    settings = {"days": 365, "interval": "6h", "storms_per_month": 0}
    before, after = simulate_station(**settings), simulate_station(overload_day=30, **settings)
    assert np.array_equal(before.spectra.absorbance[:120], after.spectra.absorbance[:120])
    colour = (at(after.spectra, 254) - at(before.spectra, 254))[160:]
    cod = (after.truth["cod"] - before.truth["cod"])[160:]
    low, high = colour < np.percentile(colour, 30), colour > np.percentile(colour, 70)
    assert np.polyfit(colour[high], cod[high], 1)[0] > 2.5 * np.polyfit(colour[low], cod[low], 1)[0] > 0


def test_the_lab_follows_its_plan_and_errs():
    station = simulate_station(days=2000, interval="6h", analytes=["cod"], campaign_days=10)
    times = np.array([result.time for result in station.labs])
    assert np.array_equal((times[:12] - station.times[0]) // DAY, [*range(10), 10, 17])
    rows = np.searchsorted(station.times, times, side="right") - 1
    assert (times - station.times[rows]).max() <= 5 * MINUTE
    error = np.array([result.value for result in station.labs]) / station.truth["cod"][rows] - 1
    assert 0.02 < np.median(np.abs(error)) < 0.04
    assert 0 < np.mean(np.abs(error) > 0.3) < 0.05


def test_a_value_under_the_detection_limit_is_censored():
    results = simulate_station(days=5, no2_n=0, analytes=["no2_n"]).labs
    assert {(result.censored, result.value) for result in results} == {("<", 0.005)}


def test_a_film_grows_until_it_is_wiped_off():
    clean = simulate_station(days=40)
    dirty = simulate_station(days=40, fouling_per_day=0.5, cleaning_every="30d")
    added = at(dirty.spectra, 650) - at(clean.spectra, 650)
    assert added[29 * 24] > 7 and abs(added[31 * 24]) < 0.3
    assert [event.kind for event in dirty.events] == ["maintenance_start", "cleaning", "maintenance_end"]
    assert dirty.true_reasons[29 * 24] == Reason.FOULED


def test_an_ageing_lamp_adds_noise_and_drift():
    still = {"days": 730, "interval": "6h", "doc": 0, "no3_n": 0, "no2_n": 0, "tss": 0}
    blank = at(simulate_station(lamp_loss_per_year=0.7, **still).spectra, 230)
    assert blank[-200:].mean() > blank[:200].mean() + 2
    assert np.diff(blank[-200:]).std() > 1.5 * np.diff(blank[:200]).std()


def test_outages_leave_gaps():
    assert np.diff(simulate_station(outages_per_month=3).times).max() > DAY / 2


@settings(max_examples=25)
@given(
    days=st.floats(0.001, 3), interval=st.sampled_from(["1min", "7h", "5d"]), tss=st.sampled_from([0, 1e4])
)
def test_extreme_settings_give_finite_spectra_and_nothing_after_the_end(days, interval, tss):
    station = simulate_station(
        days=days, interval=interval, tss=tss, channels=3, cleaning_every="1d", **FAULTY
    )
    assert np.isfinite(station.spectra.absorbance).all()
    assert all(item.time <= station.site.last_time for item in (*station.labs, *station.events))


@pytest.mark.field
@pytest.mark.parametrize(
    ("shape", "column", "ion_per_nitrogen"),
    [(absorptivity.nitrite, 1, 3.28), (absorptivity.nitrate, 2, 4.43)],
)
def test_band_shapes_agree_with_measured_ones(field_data, shape, column, ion_per_nitrogen):
    path = field_data / "absorptivity" / "derived_no2_no3_from_pozzobon.csv"
    table = np.loadtxt(path, delimiter=",", skiprows=1)[10:41]  # 200 to 230 nm, in a 10 mm cell
    ratio = shape(table[:, 0]) / (table[:, column] * 100 * ion_per_nitrogen)
    assert ratio.min() > 0.7 and ratio.max() < 1.1


def test_with_a_lag_the_same_bottles_have_earlier_times():
    plain, lagged = (simulate_station(days=9, analytes=["cod"], lab_lag=lag).labs for lag in ("0", "90min"))
    assert [(one.time + 90 * MINUTE, one.value) for one in lagged] == [(one.time, one.value) for one in plain]
