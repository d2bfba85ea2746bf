"""Bulk work on one process, on two, and on a Dask cluster on loopback: `python -m benchmarks.bulk`."""

import tempfile
from functools import partial
from pathlib import Path

from benchmarks.backlog import Load, station_sections
from benchmarks.backtest import ours, simulated
from benchmarks.table import Row, print_table
from benchmarks.whole_process import run_python
from streamproc.service.start_up import load_stations
from tests.support.cluster import Cluster
from tests.support.fleet import open_fleet
from tests.support.service import write_config

_STATIONS = 60


def _backtest(folder, way, *options):
    return ours(folder, f"{way}.csv", "--truth", folder / "labs.csv", *options)


def _retune(work, way, *options):
    (folder := work / way).mkdir()
    config = write_config(folder, extra=station_sections(folder, Load(stations=_STATIONS)))
    with open_fleet(config) as fleet, fleet.transaction():
        load_stations(fleet)
    command = "models", "retune", "--all", "--analyte", "cod", "-c", config
    return run_python("-m", "streamproc", *command, *options).seconds


def rows():
    with tempfile.TemporaryDirectory() as name, Cluster(work := Path(name)) as cluster:
        ours(simulated(work, "6h", days=70), "auto.csv")  # fills numba's cache
        folder = simulated(work, "1h")
        ways = {"default workers": (), "two Dask workers": ("--scheduler", cluster.address)}
        for job, seconds in (
            (f"`models retune --all` of {_STATIONS} stations", partial(_retune, work)),
            ("`backtest --truth` of a year of hourly frames", partial(_backtest, folder)),
        ):
            alone = seconds("alone", "--workers", 1)
            for way, options in ways.items():
                yield Row(f"{job}, {way}", "`--workers 1`", seconds(way, *options), alone, "s")
        assert len({(folder / f"{way}.csv").read_bytes() for way in ("alone", *ways)}) == 1


if __name__ == "__main__":
    print_table(rows())
