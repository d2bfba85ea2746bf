"""`export` of simulated one-minute readings, whole process, beside pandas on a plain SQLite table of the same."""

import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import closing
from itertools import repeat
from pathlib import Path

import pandas as pd

from benchmarks.console import year_of_readings
from benchmarks.table import Row, print_table
from benchmarks.whole_process import seconds
from streamproc.domain.readings import Readings
from streamproc.domain.times import format_time
from streamproc.store.readings import add_readings, pack
from tests.support.fleet import open_fleet
from tests.support.service import write_config

_PEER = Path(__file__).parent / "peers" / "export_with_pandas.py"
_PERIODS = {"a day": (1440, 5), "a year": (365 * 1440, 1)}  # frames, and runs
_OUTPUTS = {"CSV": ("csv", False), "Parquet": ("parquet", False), "a daily summary": ("csv", True)}


def _fill_store(config: Path, readings: Readings) -> None:
    with open_fleet(config) as fleet, fleet.transaction():
        add_readings(fleet.store, fleet.stations.get("s0").history.id, pack(readings))


def _fill_table(path: Path, readings: Readings) -> None:
    with closing(sqlite3.connect(path)) as sql, sql:
        sql.execute(
            "CREATE TABLE readings (station, time, analyte, value, lower, upper, flag, reason, model, "
            "PRIMARY KEY (station, time, analyte)) WITHOUT ROWID"
        )
        for row, (analyte, model) in enumerate(zip(readings.analytes, readings.models, strict=True)):
            numbers = (part[row].tolist() for part in (readings.value, readings.lower, readings.upper))
            sql.executemany(
                "INSERT INTO readings VALUES ('s0', ?, ?, ?, ?, ?, 1, '', ?)",
                zip(readings.times.tolist(), repeat(analyte), *numbers, repeat(model)),
            )


def _count(path: Path) -> int:
    return len(pd.read_parquet(path) if path.suffix == ".parquet" else pd.read_csv(path))


def rows() -> Iterator[Row]:
    year = year_of_readings()
    with tempfile.TemporaryDirectory() as name:
        config, table = write_config(name, extra="[stations.s0]"), Path(name, "peer.sqlite")
        _fill_store(config, year)
        _fill_table(table, year)
        for period, (frames, runs) in _PERIODS.items():
            start = int(year.times[-frames])
            export = ["-m", "streamproc", "export", "-c", config, "-s", "s0", "--from", format_time(start)]
            for output, (ending, daily) in _OUTPUTS.items():
                own, theirs = Path(name, f"ours.{ending}"), Path(name, f"peer.{ending}")
                ours = seconds(*export, "--out", own, *["--summary=daily"] * daily, runs=runs)
                peer = seconds(_PEER, table, start, theirs, *["daily"] * daily, runs=runs)
                assert _count(own) == _count(theirs)
                yield Row(f"`export` of {period} as {output}", "pandas on SQLite", ours, peer, "s", 2)


if __name__ == "__main__":
    print_table(rows())
