"""Bulk work on one process, on two, and on a Dask cluster on loopback: `python -m benchmarks.bulk`."""

import tempfile
from pathlib import Path

from benchmarks.backtest import ours, simulated
from benchmarks.table import Row, print_table
from tests.support.cluster import Cluster


def rows():
    with tempfile.TemporaryDirectory() as name:
        ours(simulated(Path(name), "6h", days=70), "auto.csv")  # fills numba's cache
        folder = simulated(Path(name), "1h")

        def seconds(out, *options):
            return ours(folder, out, "--truth", folder / "labs.csv", *options)

        alone = seconds("alone.csv", "--workers", 1)
        ways = {
            "default workers": seconds("default.csv"),
            "`--workers 2`": seconds("two.csv", "--workers", 2),
        }
        with Cluster(folder) as cluster:
            for way in ("two new Dask workers", "the same Dask workers again"):
                ways[way] = seconds("dask.csv", "--scheduler", cluster.address)
        outputs = ("alone.csv", "default.csv", "two.csv", "dask.csv")
        assert len({(folder / out).read_bytes() for out in outputs}) == 1
    for way, spread in ways.items():
        yield Row(
            f"`backtest --truth` of a year of hourly frames, {way}", "`--workers 1`", spread, alone, "s"
        )


if __name__ == "__main__":
    print_table(rows())
