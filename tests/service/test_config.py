import re

import pytest

from streamproc.calibration.accuracy import Accuracy
from streamproc.domain.errors import InputError
from streamproc.domain.times import HOUR, MINUTE
from streamproc.service.config import load_config
from streamproc.station.settings import Limit


def load(tmp_path, text):
    (tmp_path / "streamproc.toml").write_text(text)
    return load_config(tmp_path / "streamproc.toml")


def test_init_writes_a_file_that_loads_with_and_without_its_comments(cli, tmp_path):
    assert cli("init", tmp_path).code == 0
    text = (tmp_path / "streamproc.toml").read_text()
    assert load(tmp_path, text).state_dir == tmp_path / "state"
    whole = load(tmp_path, re.sub(r"^# (?=\w+ = |\[)", "", text, flags=re.MULTILINE))
    assert whole.station("upstream").model == tmp_path / "upstream.model"
    assert cli("init", tmp_path).code == 2


def test_the_environment_overrides_the_file_and_secrets_stay_hidden(tmp_path, monkeypatch):
    monkeypatch.setenv("STREAMPROC_INFLUXDB__TOKEN", "12345")
    monkeypatch.setenv("STREAMPROC_MQTT__PASSWORD", '["hush"]')
    monkeypatch.setenv("STREAMPROC_MQTT__WINDOW", "50")
    config = load(tmp_path, '[influxdb]\nbucket = "b"\ntoken = "old"\n[mqtt]\nurl = "mqtt://me:hush@host"')
    assert (config.influxdb.token.get_secret_value(), config.influxdb.bucket) == ("12345", "b")
    assert (config.mqtt.broker.login, config.mqtt.window) == (("me", '["hush"]'), 50)
    assert not re.search("12345|hush", f"{config!r} {config.mqtt.broker!r} {config.mqtt.broker}")


def test_the_environment_reaches_a_station_with_capitals_and_is_named_when_wrong(tmp_path, monkeypatch):
    monkeypatch.setenv("STREAMPROC_STATIONS__Up__SEED", "7")
    assert {name: one.seed for name, one in load(tmp_path, "[stations.Up]").stations.items()} == {"Up": 7}
    monkeypatch.setenv("STREAMPROC_INFLUXDB__TOKN", "x")
    with pytest.raises(InputError, match="from STREAMPROC_INFLUXDB__TOKN"):
        load(tmp_path, "")


def test_a_variable_with_one_underscore_is_named_and_a_foreign_one_is_left(tmp_path, monkeypatch):
    monkeypatch.setenv("STREAMPROC_MQTT_PORT", "tcp://10.0.0.1:1883")  # as Kubernetes sets for a service
    assert load(tmp_path, "").mqtt.url is None
    monkeypatch.setenv("STREAMPROC_INFLUXDB_TOKEN", "x")
    with pytest.raises(InputError, match="two underscores"):
        load(tmp_path, "")


def test_a_station_takes_what_it_leaves_out_from_the_defaults(tmp_path):
    text = '[defaults]\npairing_window = "1h"\nlimits = {COD = {III = 20}}\n[stations.Up]\nclock_offset = "-5min"'
    settings = load(tmp_path, text).station("Up").settings
    assert (settings.pairing_window, settings.clock_offset) == (HOUR, -5 * MINUTE)
    assert settings.limits == (Limit("cod", 20, "III"),)
    assert load(tmp_path, "").state_dir == tmp_path / "state"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[influxdb]\nbuckett = 1", "influxdb.buckett: unknown key (did you mean bucket?)"),
        ("_env_file = 'x'", "unknown key"),
        ("[mqtt\n", "line 1"),
        ('[mqtt]\nurl = "tcp://me:hush@host"', "mqtt://host:1883"),
        ('[mqtt]\nlisten = "0.0.0.0:1883"', "127.0.0.1 only"),
        ('[influxdb]\nurl = "http://me:hush@host"', "influxdb.url"),
        ('[stations."a/b"]', "not a station id"),
        ("[stations.up]\npairing_window = 30", "stations.up.pairing_window: '30' is not a duration"),
        ("[stations.up]\nmin_samples = 1", "stations.up: min_samples"),
        ('keep_frames = "1d"', "at least 30d"),
    ],
)
def test_a_bad_configuration_names_the_file_the_place_and_the_cause(tmp_path, text, cause):
    with pytest.raises(InputError, match=re.escape(cause)) as refusal:
        load(tmp_path, text)
    assert "streamproc.toml" in str(refusal.value)
    assert "hush" not in str(refusal.value)


def test_a_station_takes_the_accuracy_that_it_needs(tmp_path):
    config = load(tmp_path, '[stations.up]\naccuracy = { COD = "15% or 2", no3_n = 0.5 }')
    assert config.station("up").settings.accuracy == {"cod": Accuracy(0.15, 2), "no3_n": Accuracy(0, 0.5)}
    with pytest.raises(InputError, match="'close' is not an accuracy"):
        load(tmp_path, '[defaults]\naccuracy = { cod = "close" }')
