"""`replay` beside a script, until a real service has stored every frame: `python -m benchmarks.replay`."""

import tempfile
from functools import partial
from pathlib import Path

from benchmarks.table import Row, print_table
from benchmarks.whole_process import run_python
from streamproc.formats.writers.csv_tables import write_spectra
from streamproc.simulation.river import simulate_station
from tests.support.servers import Mosquitto
from tests.support.service import ServiceProcess, write_config

TARGET = 2
PEER = "pandas and paho, with no receipts"


def _compare(path, count, broker, service):
    def stored(*command):
        total = service.counters().get("frames", 0) + count
        return run_python("-m", *command, until=partial(service.wait_for_count, "frames", total))

    replay = "streamproc", "replay", path, "--broker", broker.url, "--station"
    peer = stored("benchmarks.peers.replay_with_pandas", path, broker.port, f"peer-{count}")
    single = stored(*replay, f"single-{count}")
    batched = stored(*replay, f"batched-{count}", "--batch", 500, "--compact")
    name = f"`replay` of {count:,} frames"
    yield Row(name, PEER, single.seconds, peer.seconds, "s", TARGET)
    yield Row(f"{name}, its own CPU time", PEER, single.cpu_seconds, peer.cpu_seconds, "s", TARGET)
    yield Row(f"{name}, `--batch 500 --compact`", PEER, batched.seconds, peer.seconds, "s", TARGET)


def rows():
    spectra = simulate_station(days=70, seed=1, interval="2min").spectra
    with (
        tempfile.TemporaryDirectory() as work,
        Mosquitto(Path(work, "broker")) as broker,
        ServiceProcess(write_config(work, broker)) as service,
    ):
        for count in (720, 50_000):
            path = Path(work, f"{count}.csv")
            write_spectra(path, spectra.take(slice(count)))
            yield from _compare(path, count, broker, service)


if __name__ == "__main__":
    print_table(rows())
