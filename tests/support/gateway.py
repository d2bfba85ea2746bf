"""The gateway as users run it, the files that a probe writes for it, and a probe on Modbus."""

import asyncio
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

from streamproc.domain.times import to_datetime
from streamproc.gateway.config import load_gateway_config
from streamproc.gateway.gateway import run_gateway
from streamproc.gateway.maintenance import spool_status

FOLDER = '[folder]\npath = "probe"\ntz = "UTC"\ninterval = "0.05s"'


def write_gateway_config(folder, url, source=FOLDER, station="up", mqtt=""):
    path = Path(folder) / "gateway.toml"
    (path.parent / "probe").mkdir(parents=True, exist_ok=True)
    path.write_text(f'station = "{station}"\n[mqtt]\nurl = "{url}"\n{mqtt}\n{source}\n')
    return path


def fp_header(grid):
    wavelengths = "\t".join(f"{nm:.2f}" for nm in grid.wavelengths)
    return f"12345678_350_0x0100_spectro::lyser_RIVER\r\nDate/Time\tStatus_0\t{wavelengths}\r\n"


def fp_rows(times, absorbance):
    numbers = "\t%.4f" * absorbance.shape[1]
    return "".join(
        f"{to_datetime(time):%Y.%m.%d  %H:%M:%S}\tOk{numbers % tuple(row)}\r\n"
        for time, row in zip(times, absorbance.tolist(), strict=True)
    ).replace("nan", "NaN")


def append(path, text):
    with path.open("ab") as file:
        file.write(text.encode())


@contextmanager
def running_gateway(config_path):
    """In a thread of this process. Gives a function that reads the spool's status."""
    config, stop, ready = load_gateway_config(config_path), threading.Event(), threading.Event()

    def status():
        if running.done():
            running.result()
        return spool_status(config.spool_dir)

    with ThreadPoolExecutor() as threads:
        running = threads.submit(run_gateway, config, stop, lambda _: ready.set())
        running.add_done_callback(lambda _: ready.set())
        try:
            ready.wait()
            yield status
        finally:
            stop.set()
            running.result()


class GatewayProcess:
    """Its output comes through a pipe, so that a limit on the size of its files does not silence it."""

    def __init__(self, config, python_options=()):
        self._command = [sys.executable, *python_options, "-m", "streamproc", "gateway", "--config", config]
        self._spool_dir = Path(config).parent / "spool"
        self.process, self.log = None, ""

    def start(self):
        self._since = len(self.log)
        self.process = subprocess.Popen(
            self._command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
        )
        self._listener = threading.Thread(target=self._listen, daemon=True)
        self._listener.start()
        return self

    def _listen(self):
        with self.process.stdout as lines:
            for line in lines:
                self.log += line

    @property
    def ready(self):
        return "ready: " in self.log[self._since :]

    def status(self):
        return spool_status(self._spool_dir)

    def stop(self):
        self.process.terminate()
        self._listener.join()
        return self.process.wait()

    def kill(self):
        self.process.kill()
        self._listener.join()
        self.process.wait()

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.kill()


@contextmanager
def serving(line):
    """Keeps one of the Modbus stand-in's lines open, in another thread."""
    loop = asyncio.new_event_loop()
    thread = threading.Thread(target=loop.run_forever, daemon=True)
    thread.start()
    try:
        asyncio.run_coroutine_threadsafe(line.__aenter__(), loop).result()
        try:
            yield
        finally:
            asyncio.run_coroutine_threadsafe(line.__aexit__(None, None, None), loop).result()
    finally:
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()
