import numpy as np
import pytest

from streamproc.domain.errors import InputError
from streamproc.domain.events import Event, EventKind
from streamproc.domain.flags import Reason
from streamproc.domain.readings import join_readings
from streamproc.domain.times import DAY, EARLIEST, LATEST
from streamproc.record.rescore import rescore
from streamproc.station.backtest.run import backtest
from tests.support.stations import PER_DAY, Rig, first_model, river


def rescored(rig, start=EARLIEST, end=LATEST, **options):
    rig.station.checkpoint()
    return join_readings(list(rescore(rig.history, rig.settings, start, end, **options)))


def test_frames_from_before_the_first_model_get_readings_and_the_published_ones_stay():
    rig = Rig(model=False)
    rig.days(16)
    revised = rescored(rig)
    assert (len(revised), revised.models) == (16 * PER_DAY, (rig.summary.model,))
    assert np.isfinite(revised.value).all()
    assert rig.history.frames(EARLIEST, LATEST)[0].readings.analytes == ()
    assert len(rescored(rig, int(revised.times[5]), int(revised.times[5]) + DAY)) == PER_DAY + 1


def test_a_named_model_gives_what_it_published():
    rig = Rig()
    published = rig.flow(3 * PER_DAY)
    rig.days(2)
    revised = rescored(rig, end=int(published.times[-1]), models=[first_model()])
    np.testing.assert_array_equal(revised.value, published.value)


@pytest.mark.parametrize("logged_in_time", [0, 1, 2])
def test_a_visit_covers_the_same_frames_however_late_it_was_logged(logged_in_time):
    rig = Rig()
    start, end = rig.water.times[[rig.frame + 2, rig.frame + 4]].tolist()
    events = [Event(start, EventKind.MAINTENANCE_START), Event(end, EventKind.MAINTENANCE_END)]
    for event in events[:logged_in_time]:
        rig.station.take_event(event)
    rig.flow()
    for event in events[logged_in_time:]:
        rig.station.take_event(event)
    assert np.flatnonzero(rescored(rig).reasons[0] & Reason.MAINTENANCE).tolist() == [2, 3]


def test_only_the_new_probes_frames_are_marked():
    rig = Rig()
    rig.flow(serial="A")
    rig.flow(serial="B")
    marked = (rescored(rig).reasons[0] & Reason.PROBE_CHANGED) != 0
    assert marked.tolist() == [False] * PER_DAY + [True] * PER_DAY


def test_correcting_for_fouling_lowers_the_error_between_cleanings():
    water = river(days=75, fouling_per_day=0.8, fouling_start_day=35, cleaning_every="70d")
    run = backtest(water.spectra, [], events=water.events, models=[first_model()])
    fouled = slice(55 * PER_DAY, 65 * PER_DAY)
    start, end = water.times[fouled][[0, -1]].tolist()
    plain, corrected = (
        join_readings(list(rescore(run.history, run.settings, start, end, correct_fouling=correct)))
        for correct in (False, True)
    )
    before, after = (np.abs(one.value[0] - water.truth["cod"][fouled]).mean() for one in (plain, corrected))
    assert after < before / 2
    assert (corrected.reasons & Reason.FOULING_CORRECTED).all()


def test_a_station_with_no_model_is_refused():
    rig = Rig(model=False)
    rig.flow()
    with pytest.raises(InputError, match="no model yet"):
        rescored(rig)


@pytest.mark.parametrize(
    ("cleaned", "cause"), [(None, "no cleaning"), (-PER_DAY, "no drop"), (-1, "lacks sound")]
)
def test_correcting_nothing_for_fouling_fails_with_the_cause(cleaned, cause):
    rig = Rig()
    rig.flow(5 * PER_DAY)
    if cleaned:
        rig.station.take_event(Event(int(rig.water.times[rig.frame + cleaned]), EventKind.CLEANING))
    with pytest.raises(InputError, match=cause):
        rescored(rig, correct_fouling=True)
