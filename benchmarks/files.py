"""Reading simulated spectra and lab sheets, and writing readings, against pandas doing the same work."""

import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.table import Row, print_table
from benchmarks.whole_process import children_cpu, compile_package
from streamproc.domain.arrays import Floats
from streamproc.domain.labs import LabResult
from streamproc.domain.readings import Readings
from streamproc.domain.times import MINUTE
from streamproc.formats.labs.files import read_labs
from streamproc.formats.read_options import ReadOptions
from streamproc.formats.spectra.files import stream_spectra
from streamproc.formats.writers.csv_tables import write_readings

ROWS_A_DAY = 1440
WAVELENGTHS = 200 + 2.5 * np.arange(221)
ZONE = "Etc/GMT-1"
ENGINES = {"pandas": "c", "pandas on pyarrow": "pyarrow"}
# Rows, channels and decimals. A year of ten-minute frames has 52,560 rows.
CSV_SHAPES = [
    *((count, 221, 3) for count in (5, 50, 10_000, 52_560)),
    *((count, 2048, 3) for count in (5, 1000)),
    *((count, 221, None) for count in (5, 2000)),
    (500, 2048, None),
]
ANALYTES = {"COD": "cod", "DOC": "doc", "NO3-N": "no3_n", "TSS": "tss"}


def simulated_spectra(count: int, wavelengths: Floats) -> Floats:
    noise = np.random.default_rng(0).normal(0, 0.2, (count, len(wavelengths)))
    return 150 * np.exp((200 - wavelengths) / 70) + 3 + noise


def write_fp_files(folder: Path, days: int, rows_a_day: int = ROWS_A_DAY) -> list[Path]:
    """A file a day, laid out as a spectro::lyser writes them."""
    spectra = simulated_spectra(rows_a_day, WAVELENGTHS)
    spectra[:, -8:] = np.nan
    rows = ["\t".join(f"{value:.4f}" for value in spectrum) for spectrum in spectra]
    top = [
        "1234_50_0x0101_spectro::lyser_RIV",
        "\t".join(["Date/Time", "Status_0", *map("{:.2f}".format, WAVELENGTHS)]),
    ]
    paths, step = [], pd.Timedelta(days=1) / rows_a_day
    folder.mkdir(exist_ok=True)
    for day in pd.date_range("2024-01-01", periods=days):
        stamps = pd.date_range(day, periods=rows_a_day, freq=step).strftime("%Y.%m.%d  %H:%M:%S")
        lines = [f"{stamp}\tOk\t{row}" for stamp, row in zip(stamps, rows, strict=True)]
        paths.append(folder / f"{day:%Y-%m-%d}.fp")
        paths[-1].write_text("\n".join([*top, *lines, ""]), newline="\r\n")
    return paths


def write_spectra_csv(path: Path, count: int, channels: int, decimals: int | None) -> Path:
    wavelengths = np.linspace(200, 750, channels).round(2)
    spectra = simulated_spectra(count, wavelengths)
    stamps = pd.date_range("2024-01-01", periods=count, freq="10min").strftime("%Y-%m-%dT%H:%M:%SZ")
    table = pd.DataFrame(spectra if decimals is None else spectra.round(decimals), stamps, wavelengths)
    table.to_csv(path, index_label="time")
    return path


def write_lab_sheet(path: Path, count: int) -> Path:
    samples = count // len(ANALYTES)
    stamps = pd.date_range("2015-01-01 09:30", periods=samples, freq="29h").strftime("%Y-%m-%d %H:%M")
    values = np.random.default_rng(0).uniform(0, 30, count).round(2).tolist()
    columns = {
        "time": stamps.repeat(len(ANALYTES)),
        "analyte": list(ANALYTES) * samples,
        "value": ["<1" if value < 1 else value for value in values],
        "unit": ["mg/L", "mg/L", "ug/L", "mg/L"] * samples,
    }
    table = pd.DataFrame(columns)
    (table.to_excel if path.suffix == ".xlsx" else table.to_csv)(path, index=False)
    return path


def read_ours(paths: list[Path]) -> int:
    return sum(map(len, stream_spectra(paths, ReadOptions(tz=ZONE))))


def read_fp_pandas(paths: list[Path], engine: str) -> int:
    rows = 0
    for path in paths:
        table = pd.read_csv(path, sep="\t", header=1, engine=engine)
        times = pd.to_datetime(table["Date/Time"], format="%Y.%m.%d  %H:%M:%S").dt.tz_localize(ZONE)
        rows += len(table.iloc[:, 2:].to_numpy()[~times.duplicated()])
    return rows


def read_csv_pandas(path: Path, engine: str) -> int:
    table = pd.read_csv(path, engine=engine)
    times = pd.to_datetime(table["time"], format="ISO8601")
    return len(table.iloc[:, 1:].to_numpy()[~times.duplicated()])


def read_labs_ours(path: Path) -> int:
    return len(read_labs(path, ReadOptions(tz=ZONE)))


def read_labs_pandas(path: Path) -> int:
    """It is told the layout, the names and the units, which ours has to find."""
    read = partial(pd.read_excel, engine="calamine") if path.suffix == ".xlsx" else pd.read_csv
    table = read(path, dtype=str).drop_duplicates()
    times = pd.to_datetime(table["time"], format="%Y-%m-%d %H:%M").dt.tz_localize(ZONE).dt.as_unit("us")
    columns = (
        table["analyte"].map(ANALYTES),
        table["value"].str.lstrip("<").astype(float) * table["unit"].map({"mg/L": 1, "ug/L": 0.001}),
        times.astype("int64"),
        table["value"].str.startswith("<"),
    )
    results = [
        LabResult(analyte, value, "mg/L", moment, "", "<" if below else "")
        for analyte, value, moment, below in zip(*(column.tolist() for column in columns), strict=True)
    ]
    return len(sorted(results, key=lambda result: result.time))


def write_pandas(path: Path, batches: list[Readings]) -> int:
    for number, batch in enumerate(batches):
        stamps = np.datetime_as_string(batch.times.astype("datetime64[us]"), "s", "UTC")
        columns = {"time": np.repeat(stamps, 2), "analyte": np.tile(batch.analytes, len(batch))}
        columns |= {name: getattr(batch, name).T.ravel() for name in ("value", "lower", "upper")}
        columns |= {"flag": 1, "reason": "", "model": np.tile(batch.models, len(batch))}
        pd.DataFrame(columns).to_csv(path, index=False, header=not number, mode="a" if number else "w")
    return sum(batch.value.size for batch in batches)


def run(*arguments: str | Path) -> int:
    return subprocess.run(arguments, check=True, stdout=subprocess.DEVNULL).returncode


def cpu_seconds() -> float:
    return time.process_time() + children_cpu()


def race(name: str, ours: Callable[[], int], peers: dict[str, Callable[[], int]]) -> Iterator[Row]:
    """The least CPU time of each, over three turns or a second's worth."""
    jobs, turns, begun = (ours, *peers.values()), 0, cpu_seconds()
    best = [np.inf] * len(jobs)
    while turns < 3 or cpu_seconds() - begun < 1:
        counts = set()
        for side, job in enumerate(jobs):
            start = cpu_seconds()
            counts.add(job())
            best[side] = min(best[side], (cpu_seconds() - start) * 1e3)
        assert len(counts) == 1
        turns += 1
    own, *others = best
    return (Row(name, peer, own, other, "ms", 2) for peer, other in zip(peers, others, strict=True))


def _rows(folder: Path, days: int) -> Iterator[Row]:
    daily = write_fp_files(folder, days)
    for name, paths in (
        ("a daily `.fp` file", daily[:1]),
        (f"{days} daily `.fp` files", daily),
        (f"{days} `.fp` files of 24 rows", write_fp_files(folder / "hourly", days, 24)),
    ):
        peers = {peer: partial(read_fp_pandas, paths, engine) for peer, engine in ENGINES.items()}
        yield from race(f"reading {name}", partial(read_ours, paths), peers)

    for count, channels, decimals in CSV_SHAPES:
        path = write_spectra_csv(folder / "spectra.csv", count, channels, decimals)
        peers = {peer: partial(read_csv_pandas, path, engine) for peer, engine in ENGINES.items()}
        name = f"reading a CSV of {count:,} × {channels:,} channels, {decimals or 'all'} decimals"
        yield from race(name, partial(read_ours, [path]), peers)

    for count, ending in ((200, ".csv"), (10_000, ".csv"), (200, ".xlsx"), (10_000, ".xlsx")):
        path = write_lab_sheet(folder / f"labs{ending}", count)
        name = f"reading {count:,} lab results from `{ending}`"
        yield from race(name, partial(read_labs_ours, path), {"pandas": partial(read_labs_pandas, path)})

    compile_package()
    for name, path, layout in (
        ("a daily `.fp` file", daily[0], "sep='\\t', header=1"),
        ("10,000 lab results", folder / "labs.csv", ""),
    ):
        ours = partial(run, Path(sys.executable).with_name("streamproc"), "inspect", path, "--tz", ZONE)
        script = f"import pandas, sys; pandas.read_csv(sys.argv[1], {layout})"
        peers = {"a script that only calls `read_csv`": partial(run, sys.executable, "-c", script, path)}
        yield from race(f"`inspect` on {name}, whole process", ours, peers)

    value = np.random.default_rng(0).uniform(1, 30, (2, ROWS_A_DAY * 3))
    times = 1_704_067_200_000_000 + MINUTE * np.arange(value.shape[1])
    reasons = np.zeros(value.shape, np.uint32)
    batch = Readings(("cod", "no3_n"), ("a", "b"), value, value - 1, value + 1, reasons, times)
    out, batches = folder / "readings.csv", [batch] * (days // 3 or 1)
    name = f"writing {3 * len(batches)} days of readings"
    yield from race(
        name, partial(write_readings, out, batches), {"pandas": partial(write_pandas, out, batches)}
    )


def rows(days: int = 60) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder:
        yield from _rows(Path(folder), days)


if __name__ == "__main__":
    print_table(rows())
