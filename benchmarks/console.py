"""The console on a year of one-minute readings and on 1,000 stations: `python -m benchmarks.console`.

The readings are simulated. The peer is what a dashboard does with no outlines: one GROUP BY over a plain
SQLite table, for each pixel's extremes. Its time is the query's alone; ours is the whole page's.
"""

import sqlite3
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median

import httpx
import numpy as np

from streamproc import save_models
from streamproc.domain.labs import LabResult
from streamproc.domain.readings import Readings
from streamproc.domain.times import DAY, MINUTE
from streamproc.service.config import load_config
from streamproc.store.readings import add_readings, pack
from streamproc.store.rollups import RollupBuilder
from tests.support.browser import launch_chromium
from tests.support.console import figure
from tests.support.fleet import frame_message, open_fleet, river, river_models, take
from tests.support.service import ServiceProcess, write_config

STATIONS, READINGS, PEAK = 1_000, 365 * 1440, 99.0
DRAW = """async () => {
  const chart = document.getElementById("chart-trend"), began = performance.now();
  await Plotly.newPlot(chart, chart.data, chart.layout);
  return (performance.now() - began) / 1000;
}"""


def year_of_readings() -> Readings:
    rng = np.random.default_rng(0)
    times = river().times[0] - MINUTE * np.arange(READINGS, 0, -1)
    value = 15 + 3 * np.sin(times / (9 * DAY)) + rng.normal(0, 0.3, (2, READINGS))
    value[0, READINGS // 3] = PEAK
    reasons = np.zeros(value.shape, np.uint32)
    return Readings(("cod", "no3_n"), ("a", "b"), value, value - 2, value + 2, reasons, times)


def fill(config: Path, year: Readings) -> float:
    """Gives the CPU seconds that outlining the year took."""
    with open_fleet(config) as fleet:
        take(fleet, *(frame_message(0, station=f"s{number}") for number in range(STATIONS)))
        with fleet.transaction():
            loaded = fleet.stations.get("s0")
            add_readings(fleet.store, loaded.history.id, pack(year))
            for sampled in year.times[:: 7 * 1440].tolist():
                loaded.station.take_lab(LabResult("cod", 15.0, "mg/L", sampled))
        outliner, began = RollupBuilder(fleet.store), time.process_time()
        while outliner.step():
            pass
        return time.process_time() - began


def seconds(work: Callable[[], object], repeats: int = 7) -> float:
    def once() -> float:
        began = time.perf_counter()
        work()
        return time.perf_counter() - began

    return median(once() for _ in range(repeats))


def peer_seconds(year: Readings) -> float:
    table = sqlite3.connect(":memory:")
    table.execute("CREATE TABLE cod (time INTEGER PRIMARY KEY, value, lower, upper)")
    columns = (year.times, year.value[0], year.lower[0], year.upper[0])
    table.executemany("INSERT INTO cod VALUES (?, ?, ?, ?)", zip(*(c.tolist() for c in columns), strict=True))
    query = "SELECT min(time), min(value), max(value), min(lower), max(upper) FROM cod GROUP BY time / ?"
    return seconds(lambda: table.execute(query, (365 * DAY // 700,)).fetchall(), 3)


def resident_mb(service: ServiceProcess) -> float:
    status = Path(f"/proc/{service.process.pid}/status").read_text()
    return int(status.split("VmRSS:")[1].split()[0]) / 1024


def main() -> None:
    year, served, drawn = year_of_readings(), {}, {}
    with tempfile.TemporaryDirectory() as folder:
        save_models(Path(folder, "all.model"), river_models())
        config = write_config(folder, extra='[defaults]\nmodel = "all.model"')
        outlining = fill(config, year)
        url = "http://{}:{}".format(*load_config(config).console.listen)
        with ServiceProcess(config) as service, httpx.Client(base_url=url, timeout=120) as http:
            unvisited = resident_mb(service)
            first_visit = seconds(lambda: http.get("/").raise_for_status(), 1)
            fleet = seconds(lambda: http.get("/").raise_for_status())
            with launch_chromium() as browser:
                page = browser.new_page()
                for span in ("24h", "7d", "30d", "1y"):
                    address = f"/stations/s0?span={span}"
                    served[span] = seconds(lambda at=address: http.get(at).raise_for_status())
                    page.goto(url + address)
                    page.wait_for_selector("body[data-drawn]", timeout=120_000)
                    drawn[span] = median(page.evaluate(DRAW) for _ in range(5))
                    page.goto("about:blank")
            assert max(figure(http.get(address).text, "trend").traces["Reading"]["y"]) == PEAK
            visited = resident_mb(service)
    print(f"{'one-minute readings, ms':26}{'served':>8}{'drawn':>8}{'both, against a day':>21}")
    for span in served:
        ratio = (served[span] + drawn[span]) / (served["24h"] + drawn["24h"])
        print(f"{span:26}{served[span] * 1e3:8.0f}{drawn[span] * 1e3:8.0f}{ratio:20.2f}x")
    peer = peer_seconds(year)
    print(f"A year by the peer's query: {peer * 1e3:.0f} ms, {peer / served['1y']:.1f}x ours (target 2x).")
    print(f"The year's one-minute peak is drawn. Outlining the year took {outlining:.1f} s of CPU.")
    print(f"Fleet page of {STATIONS:,}: {fleet * 1e3:.0f} ms; {first_visit:.1f} s for the first visitor.")
    print(f"The service held {unvisited:.0f} MB before any visit, and {visited:.0f} MB after all of these.")


if __name__ == "__main__":
    main()
