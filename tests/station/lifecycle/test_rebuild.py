"""Taking a mistake back gives the station that never had it."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streamproc.domain.errors import InputError
from streamproc.domain.events import Event, EventKind
from streamproc.domain.flags import Reason
from streamproc.station.backtest.player import feed, run_wanted_fits
from streamproc.station.lifecycle.fits import run_fit
from streamproc.station.settings import Limit
from tests.support.sensors import series
from tests.support.stations import Rig, first_model, true_result

DAYS = 26


def play(installed, wrong_days=(), factor=1.0, skipped=False):
    """Results come two days late. Gives the rig, and the right values of those that were wrong or skipped."""
    rig, waiting, right = Rig(model=installed), [], []
    for day in range(DAYS):
        rig.flow()
        waiting.append(rig.result())
        if day >= 2:
            result = waiting.pop(0)
            if day in wrong_days:
                right.append(result)
                result = None if skipped else replace(result, value=result.value * factor)
            if result:
                rig.report(result)
    return rig, right, waiting


def future(rig, waiting):
    """Also after the results that were sampled while the mistake stood."""
    for result in waiting:
        rig.report(result)
    readings = rig.flow()
    return (
        readings.models,
        readings.value.tolist(),
        readings.upper.round(4).tolist(),
        readings.reasons.tolist(),
    )


@settings(max_examples=6)
@given(st.booleans(), st.integers(2, 20), st.integers(1, 8), st.sampled_from([0.7, 1.4, 3.0]), st.booleans())
def test_undoing_a_mistake_gives_the_model_that_never_had_it(installed, start, count, factor, withdraw):
    days = range(start, start + count)
    rig, right, waiting = play(installed, days, factor)
    for result in right:
        rig.station.take_lab(replace(result, withdrawn=withdraw))
    while requests := rig.station.fits_wanted():
        rig.station.take_fit(run_fit(requests[0]))
        rig.restart()
    never, _, _ = play(installed, days if withdraw else (), skipped=True)
    assert rig.summary == never.summary
    assert future(rig, waiting) == future(never, waiting)


def test_readings_are_in_doubt_until_the_rebuild_is_done():
    rig, right, _ = play(True, range(5, 15), 1.4)
    rig.station.take_lab(replace(right[0], withdrawn=True))
    assert (rig.flow(1).reasons & Reason.RESULTS_CHANGED).all() and rig.station.fits_pending
    with pytest.raises(InputError, match="being rebuilt"):
        rig.station.rollback("cod")
    run_wanted_fits(rig.station)
    assert not (rig.flow(1).reasons & Reason.RESULTS_CHANGED).any()
    assert rig.decisions()[-1].kind == "rebuilt"


def test_a_model_goes_with_the_results_that_it_was_made_of():
    rig = Rig(model=False)
    for record in rig.days(16)[:5]:
        rig.report(replace(record.result, withdrawn=True))
    assert (rig.flow().analytes, rig.summary.needed) == ((), 4)


def test_no_rollback_leads_to_a_model_of_withdrawn_results():
    rig = Rig()
    rig.days(2)
    (wrong,) = rig.days(1, error=0.5)
    rig.days(2)
    tainted = rig.summary.previous
    rig.report(replace(wrong.result, withdrawn=True))
    with pytest.raises(InputError, match="withdrawn or corrected"):
        rig.station.rollback("cod", tainted)
    while rig.summary.previous:
        rig.station.rollback("cod")
        assert wrong.time not in rig.model.samples.spectra.times


def test_a_pinned_model_of_withdrawn_results_is_flagged_until_it_is_unpinned():
    rig = Rig()
    (record,) = rig.days(1)
    rig.station.pin("cod")
    rig.report(replace(record.result, withdrawn=True))
    assert (rig.flow().reasons & Reason.RESULTS_CHANGED).all()
    rig.station.unpin("cod")
    run_wanted_fits(rig.station)
    assert not (rig.flow().reasons & Reason.RESULTS_CHANGED).any()
    assert record.time not in rig.model.samples.spectra.times


def test_an_installed_model_whose_results_are_all_withdrawn_is_flagged():
    rig = Rig()
    for row in np.searchsorted(rig.water.times, first_model().samples.spectra.times):
        rig.station.take_lab(true_result(rig.water, row, withdrawn=True))
    run_wanted_fits(rig.station)
    assert (rig.flow().reasons & Reason.RESULTS_CHANGED).all()


def test_a_withdrawn_probe_swap_gives_the_model_that_never_had_it():
    rig, never = Rig(min_samples=8), Rig(min_samples=8)
    for each in (rig, never):
        each.days(3)
    swap = Event(rig.result().time, EventKind.PROBE_SWAP)
    feed(rig.station, swap)
    for each in (rig, never):
        for day in range(15):
            each.days(1, error=0 if day % 3 else 30)
    assert rig.decisions("calibrated")
    feed(rig.station, replace(swap, withdrawn=True))
    assert rig.summary == never.summary


def test_a_limit_s_alarm_ends_with_a_model_that_has_too_few_results_left():
    rig = Rig(model=False, min_samples=8, limits=(Limit("cod", 0.1),))
    first = rig.days(8)[0]
    rig.flow()
    assert rig.alarm("limit_exceeded", "cod")
    rig.report(replace(first.result, withdrawn=True))
    assert not rig.summary.model
    assert not rig.alarm("limit_exceeded", "cod")
    rig.days(1)
    rig.flow()
    assert rig.alarm("limit_exceeded", "cod")


def test_a_rebuild_without_a_model_leaves_the_alarm_of_a_sensor_of_that_name():
    rig = Rig(model=False, limits=(Limit("cod", 0.1),))
    first = rig.days(2)[0]
    rig.station.take_sensors(series(cod=[5.0, 5.1, 5.2], start=first.time))
    rig.report(replace(first.result, withdrawn=True))
    assert rig.decisions("rebuilt")
    assert rig.alarm("limit_exceeded", "cod")


def test_results_that_were_never_read_can_be_judged_in_a_rebuild():
    """Held results delayed the first model, so later ones have no published reading."""
    rig = Rig(model=False)
    wrong = []
    for _ in range(15):
        rig.flow()
        wrong.append(rig.report(replace(rig.result(), value=1000 * rig.result().value)).result)
    rig.days(10)
    (odd,) = rig.days(1, error=8)
    for result in wrong:
        rig.station.take_lab(replace(result, value=result.value / 1000))
    run_wanted_fits(rig.station)
    assert (rig.record(odd.result).state, rig.record(odd.result).reading) == ("queried", None)


def test_restoring_a_sample_of_the_installed_model_gives_that_model_back():
    rig = Rig()
    rig.report(true_result(rig.water, 9, withdrawn=True))
    assert rig.summary.model != first_model().id
    rig.report(true_result(rig.water, 9))
    assert rig.summary.model == first_model().id


def test_a_fit_that_began_before_an_installed_sample_was_withdrawn_does_not_end_the_doubt():
    rig = Rig()
    rig.flow()
    rig.station.take_lab(rig.result())
    (pending,) = rig.station.fits_wanted()
    refitted = run_fit(pending)
    rig.station.take_lab(true_result(rig.water, 9, withdrawn=True))
    rig.station.take_fit(refitted)
    assert (rig.flow(1).reasons & Reason.RESULTS_CHANGED).all()
    run_wanted_fits(rig.station)
    assert not (rig.flow(1).reasons & Reason.RESULTS_CHANGED).any()
