"""Which stations learn from which, and when. All waters are simulated."""

from dataclasses import replace

import numpy as np
import pytest

from streamproc.calibration.model import Model
from streamproc.domain.alarms import Alarm
from streamproc.domain.events import Event, EventKind
from streamproc.domain.flags import Reason
from streamproc.domain.records import Decision, LabRecord, LabState
from streamproc.domain.times import DAY
from streamproc.station.backtest import StationRecord, backtest_network
from streamproc.station.backtest.player import Player
from streamproc.station.lifecycle.offers import MOST_NEIGHBOURS
from streamproc.station.lifecycle.training import MOST_BORROWED
from streamproc.station.settings import Limit, StationSettings
from streamproc.station.summary import summarise
from tests.support.stations import PER_DAY, river, true_result

SETTINGS = StationSettings(recipe_settings={"particles": 3, "iterations": 2})


class Valley:
    def __init__(self, *names, **settings):
        self.player = Player(names, replace(SETTINGS, **settings))
        self.waters = {name: river(seed=place % 5, days=40) for place, name in enumerate(names)}
        self.frames = dict.fromkeys(names, 0)

    def flow(self, name, count=PER_DAY, **changes):
        start = self.frames[name]
        self.frames[name] += count
        spectra = replace(self.waters[name].spectra.take(slice(start, start + count)), **changes)
        self.player.feed(name, spectra)
        return self.player.histories[name].frames(spectra.times[0], spectra.times[-1])[0].readings

    def sample(self, name, days=1, **changes):
        results = []
        for _ in range(days):
            self.flow(name)
            results.append(true_result(self.waters[name], self.frames[name] - 2, **changes))
            self.player.feed(name, results[-1])
        return results

    def model(self, name):
        self.player.stations[name].checkpoint()
        analytes = summarise(self.player.histories[name]).analytes
        return (
            self.player.histories[name].model(analytes[0].model) if analytes and analytes[0].model else None
        )

    def decisions(self, name):
        return self.player.histories[name].records(Decision)

    def alarms(self, name):
        """The kinds of an analyte's alarms that are on."""
        return {one.kind for one in self.player.histories[name].records(Alarm) if one.active and one.analyte}


@pytest.fixture
def valley():
    valley = Valley("up", "down", "new")
    valley.results = {name: valley.sample(name, 9) for name in ("up", "down")}
    return valley


def test_a_new_station_reads_from_its_first_frame_and_is_trusted_after_three_results(valley):
    first = valley.flow("new", 1)
    assert first.reasons[0, 0] & Reason.PROVISIONAL
    assert first.lower[0, 0] < valley.waters["new"].truth["cod"][0] < first.upper[0, 0]
    assert valley.model("new").borrowing.stations == {"down": 9, "up": 9}
    valley.sample("new", 2)
    assert (valley.flow("new").reasons & Reason.PROVISIONAL).all()
    valley.sample("new")
    assert not (valley.flow("new").reasons & Reason.PROVISIONAL).any()


def test_results_that_contradict_the_network_leave_the_readings_flagged(valley):
    valley.sample("new", 3, error=40.0)
    assert (valley.flow("new").reasons & Reason.PROVISIONAL).all()


def test_a_station_calibrates_itself_once_it_has_enough_results_and_goes_on_borrowing(valley):
    valley.sample("up", 6)
    model = valley.model("up")
    assert (len(model.samples), model.rests_on_network, model.borrowing.stations) == (15, False, {"down": 9})


def test_a_withdrawal_reaches_every_model_that_used_the_result(valley):
    valley.flow("new")
    valley.player.feed("up", replace(valley.results["up"][2], withdrawn=True))
    assert [valley.model(name).borrowing.stations["up"] for name in ("down", "new")] == [8, 8]


def test_a_corrected_result_leaves_a_neighbour_the_model_that_it_would_have_had(valley):
    valley.flow("new")
    before, right = valley.model("new").id, valley.results["up"][8]
    valley.player.feed("up", replace(right, value=1.3 * right.value))
    assert valley.model("new").id != before
    valley.player.feed("up", right)
    assert valley.model("new").id == before


def test_the_network_s_model_goes_with_the_results_that_it_was_made_of(valley):
    valley.flow("new")
    for result in valley.results["up"]:
        valley.player.feed("up", replace(result, withdrawn=True))
    assert [valley.model(name) for name in ("up", "down", "new")] == [None] * 3
    assert valley.flow("new").analytes == ()


@pytest.mark.parametrize("own_results", [0, 5])
def test_the_alarms_of_a_network_s_model_go_with_it_and_can_come_again(own_results):
    valley = Valley("up", "new", limits=(Limit("cod", 0.1),))
    results = valley.sample("up", 16)
    valley.flow("new")
    for day in range(own_results):
        valley.sample("new", error=10.0 * 2**day)
    assert valley.alarms("new") == ({"limit_exceeded", "drift"} if own_results else {"limit_exceeded"})
    for result in results[:7]:
        valley.player.feed("up", replace(result, withdrawn=True))
    assert valley.model("new") is None
    assert valley.alarms("new") == set()
    valley.sample("up", 7)
    valley.flow("new")
    assert valley.alarms("new") == {"limit_exceeded"}


@pytest.mark.parametrize("first_model_before_the_swap", [False, True])
def test_a_network_s_model_is_not_fitted_on_a_former_probe_s_results(valley, first_model_before_the_swap):
    time, feed = int(valley.waters["new"].times[PER_DAY - 1]), valley.player.feed
    if first_model_before_the_swap:
        valley.flow("new")
    feed("new", Event(time, EventKind.PROBE_SWAP))
    valley.flow("new", PER_DAY * (2 - first_model_before_the_swap))
    feed("new", true_result(valley.waters["new"], 2))
    valley.sample("new")
    assert len(valley.model("new").samples) == 1
    assert first_model_before_the_swap or not (valley.flow("new").reasons & Reason.PROBE_CHANGED).any()


def test_a_station_s_own_unit_counts_and_another_unit_is_not_borrowed(valley):
    (result,) = valley.sample("new", unit="kg/d")
    assert valley.player.histories["new"].record(LabRecord, result.key).state is LabState.PAIRED
    assert valley.model("new") is None
    valley.sample("up")
    assert list(valley.model("up").borrowing.stations) == ["down"]


def test_a_probe_that_lacks_the_network_s_channels_still_pairs_its_results_and_reads(valley):
    absorbance = valley.waters["new"].spectra.absorbance[:PER_DAY].copy()
    absorbance[:, 40:] = np.nan
    valley.player.feed("new", replace(valley.waters["new"].spectra.take(slice(1)), absorbance=absorbance[:1]))
    result = true_result(valley.waters["new"], 0)
    valley.player.feed("new", result)
    valley.frames["new"] = 1
    assert valley.player.histories["new"].record(LabRecord, result.key).state is LabState.PAIRED
    assert np.isfinite(valley.flow("new", PER_DAY - 1, absorbance=absorbance[1:]).value).all()


def test_one_result_refits_few_stations_and_a_fit_borrows_a_bounded_set():
    names = [f"s{number}" for number in range(MOST_NEIGHBOURS + 4)]
    valley = Valley(*names)
    for name in names:
        valley.sample(name)
    for name in names:
        valley.flow(name)
    for name in names[:6]:
        before = {other: len(valley.decisions(other)) for other in names}
        valley.sample(name)
        assert 1 <= sum(len(valley.decisions(other)) > before[other] for other in names) <= 3
    borrowed = valley.model(names[0]).borrowing.stations
    assert len(borrowed) == MOST_NEIGHBOURS and sum(borrowed.values()) <= MOST_BORROWED


def test_no_reading_sees_a_result_that_had_not_arrived():
    def readings(last_day):
        records = {}
        for seed, name in enumerate("abc"):
            water = river(seed=seed, days=12)
            labs = [true_result(water, day * PER_DAY + 3 * seed) for day in range(9)]
            records[name] = StationRecord(
                water.spectra, [one for one in labs if one.time <= start + last_day * DAY]
            )
        return backtest_network(records, warmup=0, lab_delay=2 * DAY, settings=SETTINGS)["a"].series("cod")

    start = river(seed=0, days=12).times[0]
    whole, cut = readings(99), readings(6)
    known = whole.times <= start + 8 * DAY
    assert np.isfinite(whole.value[known]).any()
    np.testing.assert_array_equal(whole.value[known], cut.value[known])
    assert (whole.value[~known] != cut.value[~known]).any()


def test_a_model_that_is_on_loan_can_be_lent_on_before_its_station_has_a_fit():
    valley = Valley("up")
    valley.sample("up", 16)
    grid = valley.waters["up"].spectra.grid
    lent = valley.model("up").for_new_station(grid)
    assert lent.interval.scale > valley.model("up").interval.scale
    assert lent.for_new_station(grid).interval == lent.interval


def test_a_neighbour_s_model_that_cannot_be_converted_costs_no_frame(valley, monkeypatch):
    monkeypatch.setattr(Model, "for_new_station", lambda *_: 1 / 0)
    assert len(valley.flow("new")) == PER_DAY


def test_a_rebuild_ends_though_the_network_has_too_few_results_for_its_fits(valley):
    results = valley.sample("new", 3)
    for result in [*valley.results["up"], results[1]]:
        valley.player.feed("up" if result in valley.results["up"] else "new", replace(result, withdrawn=True))
    assert valley.player.stations["new"].fits_pending == 0
    assert valley.flow("new").analytes == ()


def test_a_station_whose_only_result_is_unpaired_gets_no_model_without_a_unit():
    valley = Valley("up", "new")
    valley.flow("new")
    valley.player.feed("new", true_result(valley.waters["new"], 30 * PER_DAY))
    valley.sample("up", 20)
    assert valley.flow("new").analytes == ("cod",)
    assert valley.model("new").unit == "mg/L"


def test_a_result_in_another_unit_that_comes_before_its_frames_keeps_the_network_s_model_out(valley):
    result = true_result(valley.waters["new"], 3, unit="kg/d")
    valley.player.feed("new", result)
    valley.flow("new")
    assert valley.player.histories["new"].record(LabRecord, result.key).state is LabState.PAIRED
    assert valley.model("new") is None


@pytest.mark.parametrize("held", ["pinned", "installed"])
def test_a_result_in_another_unit_drops_no_model_that_a_person_chose(valley, held):
    valley.flow("new")
    station = valley.player.stations["new"]
    station.pin("cod") if held == "pinned" else station.install([valley.model("new")])
    valley.sample("new", unit="kg/d")
    assert valley.model("new").unit == "mg/L"


@pytest.mark.parametrize("results_since", [0, 3])
def test_an_installed_network_model_is_fitted_again_without_a_withdrawn_result(valley, results_since):
    valley.sample("up")
    alone = Valley("up")
    alone.frames["up"] = valley.frames["up"]
    installed, borrowed = valley.model("up"), {"down": valley.model("down").samples}
    installed = replace(installed, borrowing=replace(installed.borrowing, samples=borrowed))  # as in a file
    assert installed.rests_on_network
    alone.player.stations["up"].install([installed])
    alone.sample("up", results_since)
    assert (alone.flow("up").reasons & Reason.PROVISIONAL).any() == (not results_since)
    alone.player.feed("up", replace(valley.results["up"][2], withdrawn=True))
    assert len(alone.model("up").samples) == 9 + results_since


@pytest.mark.parametrize("damaged", ["up", "down"])
def test_another_neighbour_lends_in_place_of_one_whose_model_is_lost(valley, damaged):
    valley.sample("down")
    valley.player.histories[damaged].models.clear()
    assert valley.flow("new", 1).analytes == ("cod",)
