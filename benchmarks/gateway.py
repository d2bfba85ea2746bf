"""From a folder of .fp files to the service's last receipt: the gateway against a script that does the same."""

import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from streamproc.simulation.river import simulate_station
from tests.support.gateway import GatewayProcess, append, fp_header, fp_rows, write_gateway_config
from tests.support.servers import Mosquitto, wait_for
from tests.support.service import ServiceProcess, write_config
from tests.support.tcp_proxy import TcpProxy

_PEER = Path(__file__).parent / "peers" / "spooling_script.py"
_FRAMES_A_FILE = 5_040  # a week at two minutes


def _costs(process, start, link):
    stat, status = (Path(f"/proc/{process.pid}/{name}").read_text() for name in ("stat", "status"))
    return {
        "seconds": time.monotonic() - start,
        "CPU seconds": sum(map(int, stat.rpartition(")")[2].split()[11:13])) / os.sysconf("SC_CLK_TCK"),
        "peak memory, MB": int(re.search(r"VmHWM:\s+(\d+)", status)[1]) / 1024,
        "MB on the link": link.relayed / 1e6,
    }


def _compare(folder, broker, service, spectra):
    with TcpProxy(broker.port) as link:
        config = write_gateway_config(folder, link.url, station=f"ours-{len(spectra)}")
        for first in range(0, len(spectra), _FRAMES_A_FILE):
            part = spectra.take(slice(first, first + _FRAMES_A_FILE))
            append(
                folder / "probe" / f"{first:06}.fp",
                fp_header(part.grid) + fp_rows(part.times, part.absorbance),
            )
        start, before = time.monotonic(), service.counters().get("frames", 0)
        with GatewayProcess(config) as gateway:
            service.wait_for_count("frames", before + len(spectra))  # asking the spool would hold it up
            wait_for(lambda: gateway.ready and gateway.status().stored == len(spectra))
            ours = _costs(gateway.process, start, link)
    with TcpProxy(broker.port) as link:
        arguments = [
            folder / "probe",
            folder / "peer.sqlite",
            link.url.rpartition(":")[2],
            f"peer-{len(spectra)}",
        ]
        start, pipe = time.monotonic(), subprocess.PIPE
        with subprocess.Popen([sys.executable, _PEER, *arguments], stdin=pipe, stdout=pipe) as script:
            assert script.stdout.readline() == b"done\n"
            return ours, _costs(script, start, link)


def main():
    spectra = simulate_station(days=140, seed=1, interval="2min").spectra
    print(f"{'frames':>8}  {'':<16}{'ours':>8}{'peer':>8}{'ratio':>8}{'target':>8}")
    with (
        tempfile.TemporaryDirectory() as scratch,
        Mosquitto(Path(scratch, "broker")) as broker,
        ServiceProcess(write_config(scratch, broker)) as service,
    ):
        for count in (720, 100_000):
            ours, peer = _compare(Path(scratch, str(count)), broker, service, spectra.take(slice(count)))
            for name in ours:
                ratio, target = peer[name] / ours[name], "2" * ("seconds" in name)
                print(f"{count:>8,}  {name:<16}{ours[name]:>8.2f}{peer[name]:>8.2f}{ratio:>8.1f}{target:>8}")


if __name__ == "__main__":
    main()
