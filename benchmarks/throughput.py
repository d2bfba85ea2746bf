"""Broker to InfluxDB: the durable service against the scripts that people write instead."""

from collections.abc import Iterator
from dataclasses import replace

from benchmarks.backlog import Load, drain_with_peer, drain_with_service
from benchmarks.table import Row, print_table

_BATCHING, _CEILING = "the micro-batching script", "paho and JSON parsing alone"


def rows() -> Iterator[Row]:
    def service(load: Load) -> float:
        return drain_with_service(load).frames_per_s

    def peer(name: str, load: Load) -> float:
        return drain_with_peer(name, load).frames_per_s

    usual, path = Load(), "broker to InfluxDB, 100 stations"
    ours = service(usual)
    yield Row(path, _BATCHING, ours, peer("micro_batch", usual), "frames/s", 2)
    yield Row(
        path, "the per-frame script", ours, peer("per_frame", replace(usual, frames=4000)), "frames/s", 20
    )
    yield Row(path, _CEILING, ours, peer("ceiling", usual), "frames/s", 2 / 3)
    version5 = replace(usual, protocol="5")
    yield Row(f"{path}, MQTT 5", _CEILING, service(version5), peer("ceiling", version5), "frames/s", 2 / 3)
    for what, load in (
        ("1 station", replace(usual, stations=1)),
        ("1,000 stations", replace(usual, stations=1000)),
        ("100 stations, 2,048 channels", replace(usual, channels=2048, frames=20_000)),
    ):
        yield Row(
            f"broker to InfluxDB, {what}", _BATCHING, service(load), peer("micro_batch", load), "frames/s"
        )
    batches = replace(usual, batch=500, frames=300_000)
    run, path = drain_with_service(batches), "compact batches of 500 to InfluxDB"
    yield Row(path, "our one-frame rate", run.frames_per_s, ours, "frames/s", 4)
    yield Row(f"{path}, CPU a frame", "InfluxDB's own, in that run", run.cpu_us, run.influxdb_cpu_us, "µs")
    compact, single = (drain_with_service(load, to_influxdb=False).frames_per_s for load in (batches, usual))
    yield Row(
        "compact batches of 500 to the store alone", "our one-frame rate", compact, single, "frames/s", 4
    )


if __name__ == "__main__":
    print_table(rows())
