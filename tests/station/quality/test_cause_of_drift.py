"""The whole loop must blame the right thing when readings and the lab part ways."""

import pytest

from streamproc.domain.alarms import AlarmKind
from streamproc.domain.records import DecisionKind
from streamproc.domain.times import DAY
from streamproc.simulation.river import simulate_station
from streamproc.station.backtest.run import backtest
from tests.support.probe_checks import COARSE

ONSET = 35


def after_onset(seed, **trouble):
    """The alarms raised and the decisions taken from the day that the trouble starts."""
    station = simulate_station(
        seed=seed,
        days=ONSET + 45,
        interval="2h",
        analytes=["cod"],
        campaign_days=16,
        lab_every="4d",
        **COARSE,
        **trouble,
    )
    run = backtest(station.spectra, station.labs, warmup=0, events=station.events)
    onset = station.times[0] + ONSET * DAY
    alarms = {alarm.kind for alarm in run.alarms if alarm.active and alarm.time > onset}
    return alarms, [decision for decision in run.decisions if decision.time > onset]


@pytest.mark.parametrize("seed", [0, 1])
def test_fouling_asks_for_cleaning_and_not_for_a_retune(seed):
    alarms, decisions = after_onset(seed, fouling_start_day=ONSET, fouling_per_day=0.5)
    assert AlarmKind.CLEANING_DUE in alarms
    assert DecisionKind.RETUNE_REQUESTED not in {decision.kind for decision in decisions}


@pytest.mark.parametrize("seed", [0, 1])
def test_new_organic_matter_asks_for_a_retune_and_not_for_cleaning(seed):
    alarms, decisions = after_onset(seed, organic_change_day=ONSET, organic_change=2)
    assert AlarmKind.DRIFT in alarms and AlarmKind.CLEANING_DUE not in alarms
    assert DecisionKind.RETUNE_REQUESTED in {decision.kind for decision in decisions}
