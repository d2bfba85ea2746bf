"""No time that a logger gives may blind its station, and no backlog is taken for a wrong clock."""

from dataclasses import replace
from datetime import UTC, datetime

import numpy as np
import pytest
from msgspec import structs

from streamproc.calibration.model import linear_model
from streamproc.domain.alarms import Alarm
from streamproc.domain.flags import Reason
from streamproc.domain.readings import join_readings
from streamproc.domain.records import LabState
from streamproc.domain.times import DAY, EARLIEST, HOUR, LATEST, MINUTE, SECOND, from_datetime
from streamproc.record.rescore import rescore
from streamproc.simulation.river import simulate_station
from streamproc.station.backtest.run import backtest
from streamproc.station.recorded import score_spectra
from streamproc.station.settings import Limit
from streamproc.station.state import FrameState, load_state, save_state
from streamproc.station.station import Station
from tests.support.stations import Rig, true_result

WATER = simulate_station(
    days=12, interval="30min", channels=60, step_nm=8, storms_per_month=0, analytes=("cod",)
)
TRUE, MODEL = WATER.times, linear_model("cod", "mg/L", {360.0: 1.0}, 0.0, 1.0)
ROWS = np.arange(len(TRUE))


def new_rig():
    return Rig(WATER, MODEL, limits=(Limit("cod", 100),))


def frames(rows, times=TRUE, spill=()):
    spectra = replace(WATER.spectra, times=times).take(np.asarray(rows))
    spectra.absorbance[np.isin(rows, spill), 20] = 200
    return spectra


def live(rig, rows, times=TRUE, spill=(), restarts=False):
    """Each frame arrives a few seconds after it was really measured. Gives the reasons."""
    found = []
    for row in rows:
        found.append(rig.station.take_frames(frames([row], times, spill), int(TRUE[row]) + 5 * SECOND))
        if restarts:
            rig.restart()
    return join_readings(found).reasons[0]


def doubted(reasons):
    return np.flatnonzero(reasons & Reason.CLOCK_FAULT).tolist()


def shifted(shift, start=50, end=200):
    return np.where((start <= ROWS) & (end > ROWS), TRUE + shift, TRUE)


def reset_to(year, row=50):
    return from_datetime(datetime(year, 1, 1, tzinfo=UTC)) - TRUE[row]


WRONG = {
    "8 hours ahead": shifted(8 * HOUR),
    "1 hour ahead": shifted(HOUR),
    "years ahead": shifted(9000 * DAY),
    "5 hours behind": shifted(-5 * HOUR),
    "end of daylight saving": shifted(-HOUR),
    "reset to 2000": shifted(reset_to(2000)),
    "reset to 2020 twice": np.where(ROWS < 120, shifted(reset_to(2020)), shifted(reset_to(2020, 120))),
    "reset to any date": shifted(-777 * DAY),
    "stopped": np.where((ROWS >= 50) & (ROWS < 200), TRUE[49], TRUE),
}


@pytest.mark.parametrize("name", WRONG)
def test_a_wrong_clock_is_flagged_until_it_is_set_and_hides_no_spill(name):
    times, rig, reasons = WRONG[name], new_rig(), []
    for start in range(0, 250, 10):  # a spill of two frames in every ten, also at each change of the clock
        reasons += [*live(rig, [start, start + 1], times, spill=ROWS, restarts=start % 20 == 10)]
        assert rig.alarm("limit_exceeded", "cod"), start
        reasons += [*live(rig, range(start + 2, start + 10), times)]
        assert not rig.alarm("limit_exceeded", "cod"), start
        assert bool(rig.alarm("clock_fault")) == (50 <= start < 200), start
    assert set(range(53, 200)) <= set(doubted(np.array(reasons))) <= set(range(50, 200))
    assert rig.station.latest_frame == TRUE[249]


@pytest.mark.parametrize("arrival_known", [True, False])
def test_after_one_frame_from_the_future_a_stuck_probe_raises_its_alarm(arrival_known):
    rig, spectra = new_rig(), frames(range(30), shifted(8 * HOUR + MINUTE, 20, 21))
    spectra.absorbance[22:] = spectra.absorbance[22]
    for row in range(30):
        rig.station.take_frames(spectra.take([row]), int(TRUE[row]) if arrival_known else None)
    assert "stuck" in rig.alarm("probe_fault").text
    assert rig.station.latest_frame == TRUE[29]


def test_a_logger_that_was_always_behind_is_noticed_unless_the_settings_declare_it():
    rig, declared = new_rig(), Rig(WATER, MODEL, clock_offset=-3 * HOUR)
    assert doubted(live(rig, range(10), TRUE - 3 * HOUR)) == list(range(2, 10))
    assert "3 h behind" in rig.alarm("clock_fault").text
    assert not doubted(live(declared, range(10), TRUE - 3 * HOUR))


def test_results_pair_only_with_frames_whose_time_is_sound():
    rig, times = new_rig(), shifted(8 * HOUR + MINUTE, 20, 60)
    live(rig, range(55), times)
    during, after = true_result(WATER, 45), true_result(WATER, 65)
    rig.report(during)
    rig.report(after)
    live(rig, range(55, 90), times)
    assert "clock" in rig.record(during).note
    assert rig.record(after).state is not LabState.UNPAIRED


def arrivals(name):
    """Rows of frames and their time of arrival, from a logger whose clock is right."""
    now = int(TRUE[-1])
    before = [([row], TRUE[row]) for row in range(20)]
    if name == "replay":
        return [(rows, now + 400 * DAY + at * SECOND) for at, rows in enumerate(np.array_split(ROWS, 200))]
    if name == "replay with pauses":
        return [(rows, now + 400 * DAY + at * HOUR) for at, rows in enumerate(np.array_split(ROWS, 12))]
    if name == "uploads twice a day":
        return [(rows, TRUE[rows[-1]] + MINUTE) for rows in np.array_split(ROWS, 24)]
    if name == "backlog in order":
        return before + [([row], now + row * SECOND) for row in ROWS[20:]]
    late = np.array_split(ROWS[20:420], 20)
    if name == "slow backlog":
        return before + [
            one
            for at in range(20)
            for one in (([420 + at], TRUE[420 + at]), (late[at], TRUE[420 + at] + 20 * MINUTE))
        ]
    return [*before, ([420], TRUE[420]), *((rows, TRUE[420] + SECOND) for rows in late)]


@pytest.mark.parametrize(
    "name",
    ["replay", "replay with pauses", "uploads twice a day", "backlog in order", "slow backlog", "overtaken"],
)
def test_old_frames_from_a_sound_clock_are_not_doubted(name):
    rig = new_rig()
    for rows, received in arrivals(name):
        assert not doubted(rig.station.take_frames(frames(rows), int(received)).reasons[0])
    assert not rig.history.record(Alarm, "clock_fault/")


def test_a_late_spill_raises_the_alarm_and_late_clean_water_does_not_end_a_present_one():
    rig = new_rig()
    live(rig, [0, 100, 101, 102])
    rig.station.take_frames(frames(range(1, 20), spill=[18, 19]), int(TRUE[102]) + MINUTE)
    assert "late frame" in rig.alarm("limit_exceeded", "cod").text
    live(rig, range(103, 106))
    assert not rig.alarm("limit_exceeded", "cod")
    live(rig, [106, 107], spill=ROWS)
    rig.station.take_frames(frames(range(20, 99), spill=[30, 31]), int(TRUE[107]) + MINUTE)
    assert rig.alarm("limit_exceeded", "cod")


def test_a_backlog_is_checked_in_its_own_order_and_rescore_checks_afresh():
    spectra = frames(ROWS)
    spectra.absorbance[100:200] = spectra.absorbance[100]
    spectra.absorbance[250] += 30
    spectra.absorbance[300:305] = 6 + 0.01 * np.arange(5)[:, None]
    expected = new_rig().station.take_frames(spectra).reasons[0]
    assert {Reason.STUCK, Reason.SPIKE, Reason.DRY} <= set(
        (expected & ~np.uint32(Reason.PROVISIONAL)).tolist()
    )
    overtaken, shuffled = new_rig(), new_rig()
    overtaken.station.take_frames(spectra.take(np.r_[:20, 420:430]))
    for at, rows in enumerate(np.array_split(ROWS[20:420], 57)):
        assert np.array_equal(overtaken.station.take_frames(spectra.take(rows)).reasons[0], expected[rows])
        overtaken.station.take_frames(spectra.take([430 + at]))
        overtaken.restart()
    assert (shuffled.station.take_frames(spectra.take(ROWS[::-1])).reasons[0] != expected[::-1]).any()
    shuffled.station.checkpoint()
    revised = join_readings(list(rescore(shuffled.history, shuffled.settings, EARLIEST, LATEST)))
    assert np.array_equal(revised.reasons[0], expected)


@pytest.mark.parametrize("seed", range(4))
def test_verdicts_depend_on_neither_cuts_nor_restarts(seed):
    rng = np.random.default_rng(seed)
    shifts = rng.choice([0, 0, 0, 8 * HOUR, -5 * HOUR, -HOUR, reset_to(2000)], 24)
    times = TRUE + np.repeat(shifts, 24) + ROWS
    deliveries = np.split(ROWS, np.flatnonzero(rng.random(len(ROWS)) < 0.25)[1:])
    spill, outcomes = ROWS[rng.random(len(ROWS)) < 0.3], []
    for cut in (False, True):
        rig, reasons = new_rig(), []
        for delivery in deliveries:
            for rows in np.split(delivery, len(delivery)) if cut else [delivery]:
                readings = rig.station.take_frames(
                    frames(rows, times, spill), int(TRUE[delivery[-1]]) + MINUTE
                )
                reasons += readings.reasons[0].tolist()
                if cut and rng.random() < 0.1:
                    rig.restart()
        rig.station.checkpoint()
        outcomes.append((reasons, rig.history.records(Alarm), rig.history.load_state("frames")))
    assert outcomes[0] == outcomes[1]


def test_a_wild_date_in_a_record_is_flagged_and_changes_no_other_reading():
    wild = frames(ROWS, shifted(70 * 365 * DAY, 50, 52))
    wild.absorbance[100:110] = wild.absorbance[100]
    (readings,) = score_spectra([MODEL], [wild])
    assert doubted(readings.reasons[0]) == [50, 51]
    assert (readings.reasons[0, 102:110] & Reason.STUCK).all()
    run = backtest(wild.take(np.argsort(wild.times)), [], warmup=0, models=[MODEL])
    assert doubted(join_readings(run.readings).reasons[0]) == [len(ROWS) - 2, len(ROWS) - 1]
    assert "lab_overdue" not in {alarm.kind for alarm in run.alarms}


def test_frames_from_a_reset_clock_do_not_use_up_the_warm_up():
    record = frames(ROWS, shifted(reset_to(2000), 50, 60))
    run = backtest(record.take(np.argsort(record.times)), [], warmup=5 * DAY, models=[MODEL])
    assert run.warmup_end == TRUE[0] + 5 * DAY


def test_a_station_that_was_saved_with_its_clock_in_the_future_recovers():
    rig = new_rig()
    rig.station.take_frames(frames(range(20), shifted(8 * HOUR, 10, 20)))
    rig.station.checkpoint()
    save_state(
        rig.history, "frames", structs.replace(load_state(rig.history, "frames", FrameState), clock=None)
    )
    rig.station = Station(rig.history, rig.settings)
    live(rig, [20, 21], spill=ROWS)
    assert "late" not in rig.alarm("limit_exceeded", "cod").text
    assert rig.station.latest_frame == TRUE[21]
