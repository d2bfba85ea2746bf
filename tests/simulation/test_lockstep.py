from streamproc.domain.records import Decision, DecisionKind, ProbeHealth
from streamproc.runtime.mqtt.broker import Broker
from streamproc.simulation.fleet import play_fleet
from streamproc.simulation.playback import Playback
from streamproc.simulation.river import simulate_station
from streamproc.station.backtest.run import backtest
from tests.support.probe_checks import COARSE
from tests.support.service import ServiceProcess, write_config


def test_the_service_in_lockstep_decides_as_the_backtest_does(mosquitto, tmp_path):
    trouble = {"organic_change_day": 20, "organic_change": 2, "fouling_per_day": 0.5, "fouling_start_day": 28}
    plan = {"analytes": ["cod"], "lab_delay": "0", "campaign_days": 35, "cleaning_every": "45d"}
    station = simulate_station(days=48, interval="2h", **trouble, **plan, **COARSE)
    expected = backtest(station.spectra, station.labs, warmup=0, lab_delay=0, events=station.events)
    assert {DecisionKind.CALIBRATED, DecisionKind.REFITTED} <= {one.kind for one in expected.decisions}
    with ServiceProcess(write_config(tmp_path, mosquitto)) as service:
        play_fleet({"a": station}, Broker(mosquitto.url), Playback(lockstep=True))
        assert service.records("a", Decision) == expected.decisions
        assert service.records("a", ProbeHealth) == expected.history.records(ProbeHealth)
    assert any(one.cleaning_step for one in expected.history.records(ProbeHealth))
