"""A stray frame or a mistyped result leaves no lasting mark, and alarms' texts stay true."""

from dataclasses import replace

import pytest

from streamproc.calibration.pairing import on_grid
from streamproc.domain.events import Event, EventKind
from streamproc.domain.flags import Reason
from streamproc.domain.grid import Grid
from streamproc.domain.times import MINUTE, format_time
from streamproc.station.recorded import score_spectra
from streamproc.station.summary import summarise
from tests.support.stations import PER_DAY, Rig, first_model

STRAY = Grid([220.0, 254.0, 350.0])


def doubted(readings):
    return bool((readings.reasons & Reason.PROBE_CHANGED).any())


@pytest.mark.parametrize(
    ("probes", "expected"),
    [("A a A", "010"), ("a A", "00"), ("A B a A", "0110"), ("A a B", "011"), ("A B b B", "0111")],
)
def test_doubt_lifts_when_the_models_probe_is_back(probes, expected):
    """Letters are serials; a small one is on another grid."""
    rig, batches, live = Rig(), [], []
    for probe in probes.split():
        frames = rig.next_frames(2)
        batches.append(replace(on_grid(frames, STRAY) if probe.islower() else frames, serial=probe.upper()))
        live.append(rig.station.take_frames(batches[-1]))
        rig.restart()
    for readings in (live, score_spectra([first_model()], batches)):
        assert "".join(str(int(doubted(one))) for one in readings) == expected


def test_a_stray_frame_from_the_future_casts_no_doubt_on_those_before_it():
    rig = Rig()
    rig.flow()
    late = rig.next_frames()
    assert doubted(rig.station.take_frames(on_grid(rig.next_frames(1), STRAY)))
    assert not doubted(rig.station.take_frames(late))


def test_a_logged_swap_is_not_undone_by_the_old_grid():
    rig = Rig()
    rig.flow()
    stray = rig.station.take_frames(on_grid(rig.next_frames(1), STRAY))
    rig.station.take_event(Event(int(stray.times[0]), EventKind.PROBE_SWAP))
    assert doubted(rig.flow())


@pytest.mark.parametrize("provisional", [False, True])
def test_a_stray_frame_costs_no_samples(provisional):
    outcomes = []
    for strays in (False, True):
        rig = Rig(model=False)
        rig.station.install([first_model()], provisional)
        rig.days(3)
        last = rig.next_frames(1)
        rig.station.take_frames(last)
        if strays:
            rig.station.take_frames(replace(on_grid(last, STRAY), times=last.times + MINUTE))
        rig.flow(1)
        rig.report(rig.result())
        outcomes.append(rig.summary)
    assert outcomes[0] == outcomes[1]


def test_an_analyte_goes_with_its_last_result():
    rig = Rig()
    rig.flow()
    typos = [rig.result(analyte="cdo"), rig.result(analyte="cdo", time=int(rig.water.times[rig.frame + 2]))]
    for typo in typos:
        rig.report(typo)
    for typo, left in zip(typos, (["cdo", "cod"], ["cod"]), strict=True):
        rig.report(replace(typo, withdrawn=True))
        rig.flow()
        rig.restart()
        assert [one.analyte for one in summarise(rig.history).analytes] == left


def test_an_overdue_alarm_names_the_last_sample():
    rig = Rig()
    (first,) = rig.days(1)
    rig.flow()
    late = rig.result()
    rig.flow(40 * PER_DAY)
    assert rig.alarm("lab_overdue").text == f"no lab result since {format_time(first.time)}"
    rig.report(late)
    assert rig.alarm("lab_overdue").text == f"no lab result since {format_time(late.time)}"
