import sqlite3

from streamproc.calibration.model_file import save_models
from streamproc.runtime.mqtt.broker import Broker
from streamproc.runtime.mqtt.publisher import Publisher
from streamproc.store import quarantine
from streamproc.store.database import Store
from tests.support.fleet import frame_message, river_models
from tests.support.influx_proxy import InfluxProxy
from tests.support.servers import wait_for
from tests.support.service import running, write_config


def test_a_line_rejected_while_the_disk_is_full_still_reaches_quarantine(
    tmp_path, mosquitto, influxdb, monkeypatch
):
    def full_once(*_):
        monkeypatch.undo()
        raise sqlite3.OperationalError("database or disk is full")

    monkeypatch.setattr(quarantine, "hold", full_once)
    save_models(tmp_path / "first.model", river_models())
    with InfluxProxy(influxdb) as proxy:
        proxy.judge = lambda lines: (
            any(line.startswith("reading,analyte=cod") for line in lines) and (422, {})
        )
        with running(write_config(tmp_path, mosquitto, proxy, '[defaults]\nmodel = "first.model"')):
            with Publisher(Broker(mosquitto.url)) as publisher:
                publisher.publish(*frame_message(0)[:2])
            with Store(tmp_path / "state") as store:
                [entry] = wait_for(lambda: quarantine.held(store), 30)
    assert entry.topic == "influxdb"
