"""A real Dask scheduler and its workers, on loopback and with no dashboard."""

import os
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

from tests.support.servers import free_port, listening, wait_for


class Cluster(ExitStack):
    def __init__(self, folder, workers=2):
        super().__init__()
        self.folder, self._count, self._port = Path(folder), workers, free_port()
        self.address = f"tcp://127.0.0.1:{self._port}"

    def __enter__(self):
        self.scheduler = self._start("scheduler", "--port", str(self._port))
        options = (self.address, "--nthreads", "1", "--no-nanny")
        self.workers = [self._start("worker", *options) for _ in range(self._count)]
        try:
            wait_for(lambda: listening(self._port), what=lambda: self.log)
            wait_for(lambda: self.log.count("Registered to") == self._count, what=lambda: self.log)
        except BaseException:
            self.close()
            raise
        return self

    @property
    def log(self):
        return (self.folder / "dask.log").read_text()

    def _start(self, role, *options):
        # Its status pages are served even with no dashboard, so they too are kept to loopback.
        loopback = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")
        environment = os.environ | {
            "PYTHONPATH": str(Path(__file__).parents[2]),
            "DASK_TEMPORARY_DIRECTORY": str(self.folder),
        }
        with (self.folder / "dask.log").open("ab") as log:
            command = [sys.executable, "-m", f"distributed.cli.dask_{role}", *options, *loopback]
            process = subprocess.Popen(command, stdout=log, stderr=log, cwd=self.folder, env=environment)
        self.callback(process.wait)
        self.callback(process.kill)
        return process
