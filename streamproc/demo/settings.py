"""The demo's configuration."""

from pathlib import Path

from streamproc.service.config import Config, FitsSection, InfluxSection, MqttSection, StationSection
from streamproc.simulation.scenario import Scenario

_COD_CLASSES = {"class III": 20.0, "class IV": 30.0, "class V": 40.0}  # GB 3838-2002, as an example


def demo_config(folder: Path, scenario: Scenario, influxdb: InfluxSection | None) -> Config:
    # Built without reading the environment, which may point at a real store, broker or InfluxDB.
    return Config.model_construct(
        state_dir=folder,
        mqtt=MqttSection.model_validate({"listen": "127.0.0.1:0"}),
        influxdb=influxdb,
        fits=FitsSection(niceness=0),  # the river waits for each fit
        defaults=StationSection(limits={"cod": _COD_CLASSES}),
        stations={name: StationSection() for name in scenario.sites},
    )
