"""`backtest` beside a script that refits PLS: `python -m benchmarks.backtest`."""

import tempfile
from pathlib import Path

import pandas as pd

from benchmarks.table import Row, print_table
from benchmarks.whole_process import run_python
from streamproc.simulation.fleet import write_fleet
from streamproc.simulation.scenario import Scenario
from streamproc.simulation.site import Site

TARGET = 2
PEER = "pandas and scikit-learn's PLS, refitted"
ANALYTES = ("cod", "no3_n")


def simulated(work, interval, days=365):
    write_fleet(Scenario({interval: Site(days=days, interval=interval, analytes=ANALYTES, seed=1)}), work)
    return work / interval


def ours(folder, out, *options):
    files = "--spectra", folder / "spectra.csv", "--labs", folder / "labs.csv", "--out", folder / out
    return run_python("-m", "streamproc", "backtest", *files, *options).seconds


def error(folder, out):
    readings, truth = (pd.read_csv(folder / name, parse_dates=["time"]) for name in (out, "truth.csv"))
    both = readings.query("analyte == 'cod'").merge(truth, on=["time", "analyte"])
    return (both["value_x"] - both["value_y"]).abs().mean()


def against_script(folder, record):
    files = (folder / name for name in ("spectra.csv", "labs.csv", "peer.csv"))
    peer = run_python("-m", "benchmarks.peers.backtest_with_pandas", *files).seconds
    path = f"`backtest` of {record}"
    yield Row(path, PEER, ours(folder, "auto.csv"), peer, "s", TARGET)
    yield Row(f"{path}, `--recipe pls`", PEER, ours(folder, "pls.csv", "--recipe", "pls"), peer, "s", TARGET)
    yield Row(f"{path}, MAE of COD", PEER, error(folder, "auto.csv"), error(folder, "peer.csv"), "mg/L")


def rows():
    with tempfile.TemporaryDirectory() as name:
        work = Path(name)
        ours(simulated(work, "6h", days=70), "auto.csv")  # fills numba's cache
        yield from against_script(simulated(work, "1h"), "a year of hourly frames")
        yield from against_script(simulated(work, "5min"), "a year of five-minute frames")


if __name__ == "__main__":
    print_table(rows())
