"""From a folder of .fp files to the service's last receipt: the gateway against a script that does the same."""

import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from benchmarks.table import Row, print_table
from benchmarks.whole_process import compile_package
from streamproc.simulation.river import simulate_station
from tests.support.gateway import GatewayProcess, append, fp_header, fp_rows, write_gateway_config
from tests.support.servers import Mosquitto
from tests.support.service import ServiceProcess, write_config
from tests.support.tcp_proxy import TcpProxy

_PEER = Path(__file__).parent / "peers" / "spooling_script.py"
_FRAMES_A_FILE = 5_040  # a week at two minutes
_RUNS = {720: 5, 100_000: 1}  # by the number of frames


def _costs(process, start, link):
    stat, status = (Path(f"/proc/{process.pid}/{name}").read_text() for name in ("stat", "status"))
    ticks = sum(map(int, stat.rpartition(")")[2].split()[11:13]))  # utime and stime, in proc(5)
    return {
        ("start to last receipt", "s"): time.monotonic() - start,
        ("CPU", "s"): ticks / os.sysconf("SC_CLK_TCK"),
        ("peak memory", "MB"): int(re.search(r"VmHWM:\s+(\d+)", status)[1]) / 1024,
        ("on the link", "MB"): link.relayed / 1e6,
    }


def _until(condition):
    """To a hundredth of the wait, since the peer is timed to the moment."""
    start = time.monotonic()
    while not condition():
        waited = time.monotonic() - start
        assert waited < 300, "the gateway did not finish"
        time.sleep(0.005 + waited / 100)


def _compare(folder, broker, service, spectra):
    with TcpProxy(broker.port) as link:
        config = write_gateway_config(folder, link.url, station=f"ours-{folder.name}")
        for first in range(0, len(spectra), _FRAMES_A_FILE):
            part = spectra.take(slice(first, first + _FRAMES_A_FILE))
            append(
                folder / "probe" / f"{first:06}.fp",
                fp_header(part.grid) + fp_rows(part.times, part.absorbance),
            )
        start, before = time.monotonic(), service.counters().get("frames", 0)
        with GatewayProcess(config) as gateway:
            # The service's count first, since asking the spool would hold it up.
            _until(lambda: service.counters().get("frames", 0) == before + len(spectra))
            _until(lambda: gateway.status().stored == len(spectra))
            ours = _costs(gateway.process, start, link)
    with TcpProxy(broker.port) as link:
        port = link.url.rpartition(":")[2]
        arguments = [folder / "probe", folder / "peer.sqlite", port, f"peer-{folder.name}"]
        start, pipe = time.monotonic(), subprocess.PIPE
        with subprocess.Popen([sys.executable, _PEER, *arguments], stdin=pipe, stdout=pipe) as script:
            assert script.stdout.readline() == b"done\n"
            return ours, _costs(script, start, link)


def rows():
    compile_package()
    spectra = simulate_station(days=140, seed=1, interval="2min").spectra
    with (
        tempfile.TemporaryDirectory() as scratch,
        Mosquitto(Path(scratch, "broker")) as broker,
        ServiceProcess(write_config(scratch, broker)) as service,
    ):
        for count, runs in _RUNS.items():
            backlog = spectra.take(slice(count))
            costs = [
                _compare(Path(scratch, f"{count}-{run}"), broker, service, backlog) for run in range(runs)
            ]
            for what, unit in costs[0][0]:
                ours, peer = (median(run[what, unit] for run in side) for side in zip(*costs, strict=True))
                path = f"the gateway, {count:,} frames, {what}"
                yield Row(
                    path, "pandas, a SQLite spool and JSON", ours, peer, unit, 2 if unit == "s" else None
                )


if __name__ == "__main__":
    print_table(rows())
