"""Watching 1,000 and 10,000 simulated stations: `status`, the fleet page, `/metrics` and `/healthz`.

The service reads them all from its store, and serves only one, which spares loading their models.
"""

import tempfile
from pathlib import Path

import httpx

from benchmarks import console, whole_process
from streamproc import save_models
from streamproc.service.config import load_config
from tests.support.fleet import frame_message, open_fleet, river_models, take
from tests.support.service import ServiceProcess, write_config

_SECTIONS = '[defaults]\nmodel = "all.model"\nlimits = {cod = {III = 20, IV = 30}}\n[stations.s0]'
_AT_ONCE = 500


def _add_stations(config: Path, numbers: range) -> None:
    for first in numbers[::_AT_ONCE]:
        with open_fleet(config) as fleet:
            take(fleet, *(frame_message(n % 900, station=f"s{n}") for n in range(first, first + _AT_ONCE)))


def _measure(config: Path) -> dict[str, float]:
    url = "http://{}:{}".format(*load_config(config).console.listen)
    with ServiceProcess(config), httpx.Client(base_url=url, timeout=120, trust_env=False) as http:

        def visit(path: str, repeats: int = 7) -> float:
            return console.seconds(lambda: http.get(path).raise_for_status(), repeats)

        visit("/healthz", 1)  # loads the web libraries
        return {
            "the fleet page, every station read anew": visit("/", 1),
            "the fleet page": visit("/"),
            "`/metrics`": visit("/metrics"),
            "`/healthz`": visit("/healthz"),
            "`status`": whole_process.seconds("-m", "streamproc", "status", "-c", config, runs=3),
        }


def main() -> None:
    whole_process.compile_package()
    with tempfile.TemporaryDirectory() as folder:
        save_models(Path(folder, "all.model"), river_models())
        found = []
        for numbers in (range(1_000), range(1_000, 10_000)):
            _add_stations(write_config(folder, extra=_SECTIONS), numbers)
            found.append(_measure(write_config(folder, mqtt='subscribe = "configured"', extra=_SECTIONS)))
    print("| ms | 1,000 stations | 10,000 | growth |\n| --- | --- | --- | --- |")
    for what in found[0]:
        small, large = (1000 * times[what] for times in found)
        print(f"| {what} | {small:,.0f} | {large:,.0f} | {large / small:.1f}x |")


if __name__ == "__main__":
    main()
