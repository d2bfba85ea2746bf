"""The headline speed figures, each beside its peer and target. Run it on an idle machine: `make benchmarks`."""

from itertools import chain

from benchmarks import commands, latency, score_files, scoring, throughput
from benchmarks.table import print_table

if __name__ == "__main__":
    print_table(
        chain.from_iterable(part.rows() for part in (throughput, latency, scoring, score_files, commands))
    )
