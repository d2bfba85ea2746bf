from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streamproc.domain.errors import InputError
from streamproc.domain.events import Event, EventKind
from streamproc.domain.flags import PROBE_FAULTS, Flag, Reason, explain
from streamproc.domain.records import ProbeHealth
from streamproc.domain.times import DAY, HOUR
from streamproc.domain.units import AbsorbanceUnit
from streamproc.formats.read_options import ReadOptions
from streamproc.formats.spectra.files import read_spectra
from streamproc.simulation.fleet import simulate_fleet
from streamproc.simulation.river import simulate_station
from streamproc.simulation.scenario import load_scenario
from streamproc.station.context import StationContext
from streamproc.station.memory_history import MemoryHistory
from streamproc.station.quality.checks import ProbeChecks
from tests.support.probe_checks import COARSE, FAULTY, feed, flag

CALM = simulate_station(days=3, storms_per_month=0).spectra


def changed(rows, change, spectra=CALM):
    absorbance = spectra.absorbance.copy()
    absorbance[rows] = change(absorbance[rows])
    return replace(spectra, absorbance=absorbance)


def flagged(reasons):
    return {int(row): Reason(int(reasons[row])) for row in np.flatnonzero(reasons)}


def test_most_simulated_faults_are_flagged_and_few_sound_frames():
    stations = [
        station for seed in (1, 2) for station in simulate_fleet(load_scenario("faults", seed)).values()
    ]
    found = np.concatenate([flag(station) for station in stations])
    true = np.concatenate([station.true_reasons for station in stations])
    assert np.mean(found[true > 0] > 0) >= 0.95
    assert np.mean(found[true == 0] > 0) <= 0.02


@pytest.mark.parametrize(
    "river",
    [
        {"storms_per_month": 10, "spills_per_month": 5},
        {"doc": 12, "no3_n": 0, "no2_n": 0},
        {"no3_n": 25},
        {"organic_change_day": 60, "organic_change": 3},
        {"interval": "26h", "outages_per_month": 3},
        {"first_nm": 190, "step_nm": 0.8, "channels": 210},
    ],
)
def test_storms_spills_and_odd_waters_are_no_faults(river):
    assert flagged(flag(simulate_station(days=200, **(COARSE | river)))) == {}


@pytest.mark.parametrize(
    ("word", "faulty"),
    [(word, 0) for word in ("", " OK ", "Ok.", "Ｏｋ", "0", "０", "0x0000", "No error")]
    + [(word, 1) for word in ("Error", "4", "not ok")],
)
def test_the_probes_own_status_counts(word, faulty):
    reasons = ProbeChecks().check(replace(CALM.take(slice(2)), status=("", word)))
    assert reasons.tolist() == [0, faulty * Reason.PROBE_STATUS]


def test_a_ceiling_at_254_nm_is_saturation_also_on_the_bench():
    spectra = changed([9], lambda rows: np.minimum(rows * 30, 500))
    bench = replace(spectra, absorbance=spectra.absorbance / 200, times=None, unit=AbsorbanceUnit.AU)
    for each in (spectra, bench):
        assert flagged(ProbeChecks().check(each)) == {9: Reason.SATURATED}


def test_air_is_seen_from_the_first_frame_and_behind_a_film():
    assert flagged(ProbeChecks().check(changed([0], lambda rows: 6))) == {0: Reason.DRY}
    station = simulate_station(dry_spells_per_month=3, fouling_per_day=0.3, **COARSE)
    assert station.faults.fouling[station.faults.dry].max() > 10
    assert np.array_equal(flag(station) & Reason.DRY > 0, station.faults.dry)


@pytest.mark.parametrize("row", [0, 100])
@pytest.mark.parametrize("sentinel", [9999, -9999, 3e38])
@pytest.mark.parametrize(
    "water", [{}, {"no3_n": 0, "no2_n": 0, "doc": 1, "tss": 100}, {"no3_n": 0, "no2_n": 0}]
)
def test_one_wild_value_leaves_no_mark_on_later_frames(water, sentinel, row):
    spectra = simulate_station(days=20, storms_per_month=0, **water).spectra
    for channel in (8, 15, 22, 60, 180):
        reasons = ProbeChecks().check(changed((row, channel), lambda _: sentinel, spectra))
        assert flagged(reasons[row + 3 :]) == {}


def test_a_frame_logged_twice_is_not_stuck_but_a_third_is():
    assert flagged(ProbeChecks().check(changed([5, 6], lambda rows: rows[0]))) == {}
    assert flagged(ProbeChecks().check(changed([5, 6, 7], lambda rows: rows[0]))) == {7: Reason.STUCK}
    assert flagged(ProbeChecks().check(changed([5, 6, 7], lambda rows: np.nan))) == {}


def test_a_bubble_is_a_spike_and_a_lasting_step_is_the_water():
    assert flagged(ProbeChecks().check(changed([20], lambda rows: rows + 30))) == {20: Reason.SPIKE}
    assert list(flagged(ProbeChecks().check(changed(slice(20, None), lambda rows: rows + 30)))) == [20, 21]
    assert flagged(ProbeChecks().check(changed([20], lambda rows: rows * 8))) == {20: Reason.GAIN_STEP}


@pytest.mark.parametrize("order", [1, -1])
def test_maintenance_covers_its_period_whatever_the_order_of_events_and_frames(order):
    checks = ProbeChecks()
    checks.check(CALM.take(slice(30, None)))
    events = [(CALM.times[5], EventKind.MAINTENANCE_START), (CALM.times[7], EventKind.MAINTENANCE_END)]
    for time, kind in events[::order]:
        checks.take_event(Event(int(time), kind))
    assert flagged(checks.check(CALM.take(slice(30)))) == {5: Reason.MAINTENANCE, 6: Reason.MAINTENANCE}


def test_maintenance_that_nobody_ended_ends_after_a_day():
    checks = ProbeChecks()
    checks.take_event(Event(int(CALM.times[2]), EventKind.MAINTENANCE_START))
    assert list(flagged(checks.check(CALM))) == list(range(2, 26))


@settings(max_examples=12)
@given(seed=st.integers(0, 99), cuts=st.sets(st.integers(1, 700), max_size=40))
def test_neither_cuts_nor_restarts_change_a_flag_or_a_record(seed, cuts):
    station = simulate_station(
        days=35, seed=seed, fouling_per_day=1, cleaning_every="15d", **FAULTY, **COARSE
    )
    whole, cut = MemoryHistory(), MemoryHistory()
    pieces = [station.spectra.take(slice(*ends)) for ends in pairwise([0, *sorted(cuts), None])]
    expected = feed(whole, [station.spectra], station.events)
    assert np.array_equal(feed(cut, pieces, station.events, restart=True), expected)
    assert cut.records(ProbeHealth) == whole.records(ProbeHealth)


def test_a_late_frame_is_checked_and_rewinds_nothing():
    station = simulate_station(days=30, fouling_per_day=0.6, **COARSE)
    late = np.arange(len(station.times)) % 50 == 25
    with_late, without = ProbeChecks(), ProbeChecks()
    early, rest = (station.spectra.take(~late).take(rows) for rows in (slice(600), slice(600, None)))
    for checks in (with_late, without):
        checks.check(early)
    reasons = with_late.check(station.spectra.take(np.flatnonzero(late)[[1, 11]]))
    assert reasons.tolist() == [0, Reason.FOULED]
    assert np.array_equal(with_late.check(rest), without.check(rest))


def test_the_state_stays_small_and_a_newer_one_is_refused():
    history = MemoryHistory()
    station = simulate_station(days=400, interval="6h", fouling_per_day=0.3, **COARSE)
    feed(history, [station.spectra])
    assert len(history.load_state("frames")) < 300 and len(history.load_state("probe_window")) < 2500
    history.save_state("probe_window", b"\x02")
    with pytest.raises(InputError, match="newer"):
        ProbeChecks(StationContext(history))


@settings(max_examples=30)
@given(
    values=st.lists(st.floats(width=32), min_size=1, max_size=60),
    gap=st.sampled_from([1, HOUR, DAY, 400 * DAY]),
)
def test_no_numbers_break_the_checks_for_good(values, gap):
    checks = ProbeChecks(StationContext(MemoryHistory()))
    absorbance = np.resize(np.array(values, np.float32), (30, 221))
    checks.check(replace(CALM, absorbance=absorbance, times=CALM.times[0] - gap * np.arange(30, 0, -1)))
    later = simulate_station(days=2, interval="1min").spectra
    assert not checks.check(later)[-100:].any()


@pytest.mark.field
@pytest.mark.parametrize("name", ["river/spectra.csv", "delta/spectra.csv", "reservoir/fp"])
def test_real_frames_seldom_fail_or_are_barred(field_data, name):
    [spectra] = read_spectra([field_data / name], ReadOptions(tz="Etc/GMT+4"))
    reasons = ProbeChecks().check(spectra)
    assert not any(explain(bits)[0] is Flag.FAIL for bits in reasons.tolist())
    assert np.mean(reasons & PROBE_FAULTS > 0) <= 0.02


@pytest.mark.field
@pytest.mark.parametrize("name", ["nitrite/train-spectra.csv", "tecator/train-spectra.csv"])
@pytest.mark.parametrize("unit", ["au", "abs/m"])
def test_bench_spectra_pass(field_data, name, unit):
    [spectra] = read_spectra([field_data / name], ReadOptions(unit=unit))
    assert not ProbeChecks().check(spectra).any()
