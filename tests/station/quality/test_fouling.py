from dataclasses import replace

import numpy as np
import pytest

from streamproc.domain.events import Event, EventKind
from streamproc.domain.flags import Reason
from streamproc.domain.records import ProbeHealth
from streamproc.domain.times import DAY, HOUR, format_time
from streamproc.formats.spectra.files import read_spectra
from streamproc.simulation.river import simulate_station
from streamproc.station.context import StationContext
from streamproc.station.memory_history import MemoryHistory
from streamproc.station.quality.checks import ProbeChecks
from streamproc.station.quality.correction import FoulingCorrection
from tests.support.probe_checks import COARSE, feed, flag


def fouling(**settings):
    return simulate_station(
        **({"days": 65, "fouling_per_day": 0.5, "cleaning_every": "30d"} | COARSE | settings)
    )


def days_due(spectra):
    checks, due = ProbeChecks(), []
    for day in np.unique(spectra.times // DAY):
        checks.check(spectra.take(spectra.times // DAY == day))
        due += [int(day) * DAY] * checks.cleaning_due
    return due


def test_the_estimate_follows_the_film_and_each_cleaning_is_measured():
    station, history = fouling(days=365), MemoryHistory()
    flag(station, history)
    health = history.records(ProbeHealth)

    def error(times, values):
        return np.abs(np.interp(times, station.times, station.faults.fouling) - values)

    daily = np.array([(one.time - DAY, one.fouling) for one in health if one.cleaning_step is None])
    steps = np.array([(one.time - 2 * HOUR, one.cleaning_step) for one in health if one.cleaning_step])
    assert len(daily) == 365 and len(steps) == 12
    assert np.median(error(*daily.T)) < 0.6 and np.median(error(*steps.T)) < 0.3


def test_cleaning_falls_due_before_the_window_is_fouled_and_a_cleaning_clears_both():
    spectra, checks, states = fouling(days=28, storms_per_month=0).spectra, ProbeChecks(), []
    for day in range(28):
        checks.check(spectra.take(slice(24 * day, 24 * day + 24)))
        states.append((checks.cleaning_due, checks.fouled))
    assert list(dict.fromkeys(states)) == [(False, False), (True, False), (True, True)]
    checks.take_event(Event(int(spectra.times[-1]) + HOUR, EventKind.CLEANING))
    assert not checks.cleaning_due and not checks.fouled


def test_a_cleaning_that_nobody_logged_ends_the_flag_at_once():
    reasons = flag(fouling(cleanings_logged=False, storms_per_month=0))
    assert reasons[30 * 24 + 9] == Reason.FOULED and not reasons[30 * 24 + 11 : 38 * 24].any()


def test_a_cleaning_logged_days_later_is_measured_all_the_same():
    station, prompt, late = fouling(days=35), MemoryHistory(), MemoryHistory()
    flag(station, prompt)
    feed(late, [station.spectra])
    [cleaning] = [event for event in station.events if event.kind is EventKind.CLEANING]
    ProbeChecks(StationContext(late)).take_event(cleaning)
    record = late.record(ProbeHealth, str(cleaning.time))
    assert record.cleaning_step > 5 and record == prompt.record(ProbeHealth, record.key)


def test_a_cleaning_that_takes_nothing_off_shows_that_it_was_the_water():
    station = fouling(days=27, cleaning_every=0, storms_per_month=0)
    reasons = feed(
        MemoryHistory(), [station.spectra], [Event(int(station.times[21 * 24]), EventKind.CLEANING)]
    )
    assert reasons[20 * 24] == Reason.FOULED and not reasons[21 * 24 :].any()


def test_a_flood_that_rises_for_ten_days_is_not_a_film():
    calm = simulate_station(days=40, storms_per_month=0, **COARSE).spectra
    wave = np.interp(np.arange(len(calm)) / 24, [10, 20, 35], [0, 60, 0])
    mud = np.outer(wave, 650 / calm.grid.wavelengths).astype(np.float32)
    assert not ProbeChecks().check(replace(calm, absorbance=calm.absorbance + mud)).any()


def test_a_probe_with_no_visible_channels_asks_for_cleaning_but_bars_nothing():
    station = fouling(days=29, channels=35)
    assert days_due(station.spectra) and not flag(station).any()


@pytest.mark.field
def test_the_real_streams_coating_of_spring_2011_asks_for_cleaning(field_data):
    """At 254 nm it climbs to 83 Abs/m in six weeks, with nothing in the visible, and is 29 a day later."""
    [spectra] = read_spectra([field_data / "river" / "spectra.csv"])
    days = [day for time in days_due(spectra) if (day := format_time(time)[:10]) < "2011-12"]
    assert "2011-03-10" < days[0] < "2011-04-01" and days[-1] <= "2011-04-15"


def corrected(station):
    history = MemoryHistory()
    reasons = flag(station, history)
    return FoulingCorrection(history, int(station.times[0]), int(station.times[-1])).apply(
        station.spectra, reasons
    )


@pytest.mark.parametrize(
    ("film", "most_left"),
    [
        ({}, 0.25),
        ({"fouling_start_day": 40, "cleaning_every": "60d"}, 0.25),
        ({"fouling_per_day": 0.1}, 0.5),  # so thin a film's step is lost in a storm, and then left alone
    ],
)
def test_correction_takes_most_of_the_film_off(film, most_left):
    left, was = [], []
    for seed in range(4):
        station = fouling(days=61, seed=seed, **film)
        clean = fouling(days=61, seed=seed, **(film | {"fouling_per_day": 0})).spectra.absorbance
        spectra, reasons = corrected(station)
        left.append(np.abs(spectra.absorbance - clean)[:, 11].mean())
        was.append(np.abs(station.spectra.absorbance - clean)[:, 11].mean())
        assert not (reasons & Reason.FOULED).any()
        assert np.array_equal(
            reasons & Reason.FOULING_CORRECTED > 0,
            (spectra.absorbance != station.spectra.absorbance).any(axis=1),
        )
    assert sum(left) < most_left * sum(was)


def test_cleaning_a_clean_window_corrects_nothing_even_in_storms():
    station = fouling(days=365, fouling_per_day=0, cleaning_every="7d", storms_per_month=8)
    spectra, _ = corrected(station)
    assert np.array_equal(spectra.absorbance, station.spectra.absorbance)
