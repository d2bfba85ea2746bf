"""A first calibration takes only the samples of the probe that is in the water."""

from dataclasses import replace

import pytest

from streamproc.calibration.model import linear_model
from streamproc.calibration.pairing import on_grid
from streamproc.domain.events import Event, EventKind
from streamproc.domain.flags import Reason
from streamproc.domain.grid import Grid
from streamproc.domain.times import MINUTE
from streamproc.station.backtest.player import feed
from streamproc.station.lifecycle.fits import run_fit
from tests.support.stations import Rig

FEWEST = 8
OTHER = Grid.regular(204, 8, 58)


class Swapping(Rig):
    def __init__(self):
        super().__init__(model=False, min_samples=FEWEST)
        self.grid, self.serial = self.water.spectra.grid, "A"

    def flow(self, *count):
        frames = on_grid(self.next_frames(*count), self.grid)
        return self.station.take_frames(replace(frames, serial=self.serial))

    def swap(self, how="logged"):
        event = Event(int(self.water.times[self.frame - 1]) + MINUTE, EventKind.PROBE_SWAP)
        if how == "logged":
            feed(self.station, event)
        elif how == "serial":
            self.serial += "'"
        else:
            self.grid = OTHER
        return event

    def unreported(self, days):
        return [(self.flow(), self.result())[1] for _ in range(days)]


each_kind_of_swap = pytest.mark.parametrize("how", ["logged", "serial", "grid"])


@each_kind_of_swap
@pytest.mark.parametrize("reported_before", [0, 3, 5])
def test_only_the_new_probe_s_samples_count_whenever_the_old_results_come(how, reported_before):
    rig = Swapping()
    rig.days(reported_before)
    late, swap = rig.unreported(5 - reported_before), rig.swap(how)
    rig.flow()
    rig.restart()
    for result in late:
        rig.report(result)
    assert rig.summary.needed == FEWEST
    rig.days(FEWEST - 1)
    assert (rig.summary.model, rig.summary.needed) == ("", 1)
    rig.days(2)
    assert len(rig.model.samples) == FEWEST + 1
    assert rig.model.samples.spectra.times.min() > swap.time
    assert not (rig.flow().reasons & Reason.PROBE_CHANGED).any()


def test_swaps_that_are_logged_late_keep_the_results_since_the_last():
    rig = Swapping()
    records = rig.days(6)
    for record in (records[3], records[1]):
        feed(rig.station, Event(record.time + MINUTE, EventKind.PROBE_SWAP))
        assert rig.summary.needed == FEWEST - 2


@pytest.mark.parametrize("reported_before", [False, True])
@pytest.mark.parametrize("days_after", [1, 4, FEWEST + 1])
def test_a_withdrawn_swap_gives_the_station_that_never_had_it(reported_before, days_after):
    rig, never = Swapping(), Swapping()
    for each in (never, rig):
        each.flow()
        each.swap()  # this one stands
        each.days(5 * reported_before)
        late = each.unreported(5 * (not reported_before))
        swap = each.swap() if each is rig else None
        for result in late:
            each.report(result)
        each.days(days_after)
    assert rig.summary != never.summary
    feed(rig.station, replace(swap, withdrawn=True))
    assert rig.summary == never.summary


@each_kind_of_swap
@pytest.mark.parametrize("days_after", [0, 4, FEWEST + 1])
def test_a_rebuild_from_before_the_swap_keeps_the_probes_apart(how, days_after):
    rig, never = Swapping(), Swapping()
    for each in (never, rig):
        each.days(1)
        mistake = each.swap() if each is rig else None
        each.days(4)
        each.swap(how)
        each.flow()
        each.days(days_after)
    feed(rig.station, replace(mistake, withdrawn=True))
    assert rig.decisions("rebuilt")
    assert rig.summary == never.summary
    assert rig.summary.needed == max(0, FEWEST - days_after)


def test_stray_frames_cost_no_samples_of_a_new_probe():
    rig = Swapping()
    rig.days(2)
    rig.serial = "B"
    rig.days(3)
    for rig.serial in "ACB":
        rig.flow(1)
    assert rig.summary.needed == FEWEST - 3


def test_a_probe_that_returns_after_days_does_not_take_its_stand_in_s_samples():
    rig = Swapping()
    for rig.serial in "ABA":
        rig.days(2)
    assert rig.summary.needed == FEWEST - 2


def test_a_first_calibration_that_a_swap_overtakes_is_not_used():
    rig = Swapping()
    for result in rig.unreported(FEWEST):
        rig.station.take_lab(result)
    (request,) = rig.station.fits_wanted()
    rig.swap()
    rig.station.take_fit(run_fit(request))
    assert (rig.summary.model, rig.summary.needed) == ("", FEWEST)


def test_a_provisional_model_that_comes_after_the_swap_counts_from_the_swap():
    rig = Swapping()
    late = rig.unreported(3)
    rig.swap()
    rig.station.install([linear_model("cod", "mg/L", {254.0: 0.2}, 0.0, 5.0)])
    for result in late:
        rig.report(result)
    rig.days(1)
    assert rig.summary.needed == FEWEST - 1
