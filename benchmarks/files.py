"""Reading simulated .fp files and writing readings, against pandas doing the same work."""

import argparse
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd

from streamproc.domain.readings import Readings
from streamproc.domain.times import MINUTE
from streamproc.formats.reading_options import ReadOptions
from streamproc.formats.spectra_files import stream_spectra
from streamproc.formats.table_writers import write_readings

ROWS_A_DAY = 1440
WAVELENGTHS = 200 + 2.5 * np.arange(221)
ZONE = "Etc/GMT-1"


def write_fp_files(folder: Path, days: int) -> list[Path]:
    """A file a day of one-minute frames, laid out as a spectro::lyser writes them."""
    noise = np.random.default_rng(0).normal(0, 0.2, (ROWS_A_DAY, len(WAVELENGTHS)))
    spectra = 150 * np.exp((200 - WAVELENGTHS) / 70) + 3 + noise
    spectra[:, -8:] = np.nan
    rows = ["\t".join(f"{value:.4f}" for value in spectrum) for spectrum in spectra]
    top = [
        "1234_50_0x0101_spectro::lyser_RIV",
        "\t".join(["Date/Time", "Status_0", *map("{:.2f}".format, WAVELENGTHS)]),
    ]
    paths = []
    for day in pd.date_range("2024-01-01", periods=days):
        stamps = pd.date_range(day, periods=ROWS_A_DAY, freq="min").strftime("%Y.%m.%d  %H:%M:%S")
        lines = [f"{stamp}\tOk\t{row}" for stamp, row in zip(stamps, rows, strict=True)]
        paths.append(folder / f"{day:%Y-%m-%d}.fp")
        paths[-1].write_text("\n".join([*top, *lines, ""]), newline="\r\n")
    return paths


def read_ours(paths: list[Path]) -> int:
    return sum(map(len, stream_spectra(paths, ReadOptions(tz=ZONE))))


def read_pandas(paths: list[Path]) -> int:
    rows = 0
    for path in paths:
        table = pd.read_csv(path, sep="\t", skiprows=1)
        times = pd.to_datetime(table["Date/Time"], format="%Y.%m.%d  %H:%M:%S").dt.tz_localize(ZONE)
        rows += len(table.iloc[:, 2:].to_numpy()[~times.duplicated()])
    return rows


def write_pandas(path: Path, batches: list[Readings]) -> int:
    for number, batch in enumerate(batches):
        stamps = np.datetime_as_string(batch.times.astype("datetime64[us]"), "s", "UTC")
        columns = {"time": np.repeat(stamps, 2), "analyte": np.tile(batch.analytes, len(batch))}
        columns |= {name: getattr(batch, name).T.ravel() for name in ("value", "lower", "upper")}
        columns |= {"flag": 1, "reason": "", "model": np.tile(batch.models, len(batch))}
        pd.DataFrame(columns).to_csv(path, index=False, header=not number, mode="a" if number else "w")
    return sum(batch.value.size for batch in batches)


def race(name: str, ours: Callable[[], int], peer: Callable[[], int]) -> None:
    best = [np.inf, np.inf]
    for _ in range(3):
        counts = []
        for side, job in enumerate((ours, peer)):
            start = time.process_time()
            counts.append(job())
            best[side] = min(best[side], time.process_time() - start)
        assert counts[0] == counts[1]
    print(f"{name:<28}{best[0] * 1e3:>10.0f}{best[1] * 1e3:>11.0f}{best[1] / best[0]:>7.1f}x{'2x':>8}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--days", type=int, default=60)
    days = parser.parse_args().days
    value = np.random.default_rng(0).uniform(1, 30, (2, 3 * ROWS_A_DAY))
    times = 1_704_067_200_000_000 + MINUTE * np.arange(value.shape[1])
    reasons = np.zeros(value.shape, np.uint32)
    batches = [Readings(("cod", "no3_n"), ("a", "b"), value, value - 1, value + 1, reasons, times)] * (
        days // 3 or 1
    )
    print(f"{'CPU time, best of 3':<28}{'ours, ms':>10}{'pandas, ms':>11}{'ratio':>8}{'target':>8}")
    with tempfile.TemporaryDirectory() as folder:
        paths, out = write_fp_files(Path(folder), days), Path(folder, "readings.csv")
        race("read 1 daily file", lambda: read_ours(paths[:1]), lambda: read_pandas(paths[:1]))
        race(f"read {days} daily files", lambda: read_ours(paths), lambda: read_pandas(paths))
        race(
            f"write {days} days of readings",
            lambda: write_readings(out, batches),
            lambda: write_pandas(out, batches),
        )


if __name__ == "__main__":
    main()
