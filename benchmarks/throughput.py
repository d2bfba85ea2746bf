"""Broker to InfluxDB: the durable service against the scripts that people write instead."""

from dataclasses import replace

from benchmarks.backlog import Load, drain_with_peer, drain_with_service


def main() -> None:
    print(f"{'frames/s, draining a backlog':<64}{'ours':>8}{'peer':>8}{'ratio':>7}{'target':>8}")

    def report(path: str, ours: float, peer: float, target: str = "") -> None:
        print(f"{path:<64}{ours:>8,.0f}{peer:>8,.0f}{ours / peer:>7.2f}{target:>8}", flush=True)

    def peer(name: str, load: Load) -> float:
        return drain_with_peer(name, load).frames_per_s

    def service(load: Load) -> float:
        return drain_with_service(load).frames_per_s

    usual = Load()
    ours = service(usual)
    report("100 stations, against the micro-batching script", ours, peer("micro_batch", usual), "2")
    report(
        "100 stations, against the per-frame script",
        ours,
        peer("per_frame", replace(usual, frames=8000)),
        "20",
    )
    report("100 stations, against paho and JSON alone, MQTT 3.1.1", ours, peer("ceiling", usual), "0.67")
    version5 = replace(usual, protocol="5")
    report(
        "100 stations, against paho and JSON alone, MQTT 5",
        service(version5),
        peer("ceiling", version5),
        "0.67",
    )
    report(
        "compact batches of 500, against our one-frame rate",
        service(replace(usual, batch=500, frames=300_000)),
        ours,
        "4",
    )
    for path, load in (
        ("1 station", replace(usual, stations=1)),
        ("1,000 stations", replace(usual, stations=1000)),
        ("100 stations of 2,048 channels", replace(usual, channels=2048, frames=20_000)),
    ):
        report(f"{path}, against the micro-batching script", service(load), peer("micro_batch", load))


if __name__ == "__main__":
    main()
