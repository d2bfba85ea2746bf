"""`score` on a year of one-minute .fp files, whole process: `python -m benchmarks.score_files [DAYS]`."""

import pickle
import subprocess
import sys
import tempfile
from datetime import date, timedelta
from pathlib import Path

import numpy as np
import pandas as pd

import streamproc
from benchmarks.peers.numpy_model import NumpyModel
from benchmarks.table import Row, print_table
from benchmarks.whole_process import compile_package
from streamproc.simulation.river import simulate_station

TARGET = 3
ANALYTES = ["cod", "no3_n", "tss"]
# A child's peak memory starts at its parent's, so a small process stands between.
MEASURE = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], check=True, stderr=subprocess.DEVNULL)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(time.perf_counter() - start, used.ru_utime + used.ru_stime, used.ru_maxrss / 1024)
"""


def write_days(folder, spectra, days):
    """A file for each day, in a spectro::lyser's layout. All days hold the same 1,440 spectra."""
    folder.mkdir()
    header = "\t".join(["Date/Time", "Status_0", *(f"{nm:.2f}" for nm in spectra.grid.wavelengths)])
    rows = "".join(
        f"DATE  {minute // 60:02}:{minute % 60:02}:00\tOk\t"
        + "\t".join(f"{cell:.4f}" for cell in row)
        + "\r\n"
        for minute, row in enumerate(spectra.absorbance.tolist())
    )
    for day in (date(2025, 1, 1) + timedelta(number) for number in range(days)):
        text = f"1_50_0x0101_spectro::lyser_RIV\r\n{header}\r\n{rows.replace('DATE', f'{day:%Y.%m.%d}')}"
        (folder / f"{day}.fp").write_bytes(text.encode())


def measure(*arguments):
    compile_package()
    command = [sys.executable, "-c", MEASURE, sys.executable, "-m", *map(str, arguments)]
    return [float(word) for word in subprocess.check_output(command).split()]


def rows(days=365):
    station = simulate_station(days=210, seed=1, analytes=ANALYTES)
    a_day = simulate_station(days=2, seed=1, interval="1min").spectra.take(slice(1440))
    models = streamproc.calibrate(station.spectra, station.labs)
    with tempfile.TemporaryDirectory() as name:
        work = Path(name)
        streamproc.save_models(work / "model", models)
        (work / "peer").write_bytes(
            pickle.dumps([NumpyModel(model, a_day.grid.wavelengths) for model in models])
        )
        write_days(work / "all", a_day, days)
        write_days(work / "tenth", a_day, days // 10)

        def ours(folder):
            files = "--model", work / "model", "--spectra", work / folder, "--out", work / "ours.csv"
            return measure("streamproc", "score", *files, "--tz", "UTC")

        ours("tenth")  # fills numba's cache
        (_, _, tenth_mb), (wall, _, whole_mb) = ours("tenth"), ours("all")
        peer_wall, _, peer_mb = measure(
            "benchmarks.peers.score_with_pandas", work / "peer", work / "all", work / "peer.csv"
        )
        mine, theirs = (
            pd.read_csv(work / f"{who}.csv", usecols=["analyte", "value"]) for who in ("ours", "peer")
        )
        for analyte in ANALYTES:
            values = (table["value"][table["analyte"] == analyte] for table in (mine, theirs))
            np.testing.assert_allclose(*values, rtol=1e-3, atol=1e-3)
    path, peer = f"`score` on {days} days of one-minute `.fp` files", "pandas and NumPy"
    yield Row(f"{path}, `auto`", peer, wall, peer_wall, "s", TARGET)
    yield Row(f"{path}, peak memory", peer, whole_mb, peer_mb, "MB")
    yield Row(f"{path}, peak memory", "ours on a tenth of the files", whole_mb, tenth_mb, "MB")


if __name__ == "__main__":
    print_table(rows(*map(int, sys.argv[1:])))
