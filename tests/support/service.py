"""The service as users run it: a process, a configuration file and a state folder."""

import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

from streamproc.service.config import load_config
from streamproc.service.service import Service
from streamproc.store.database import Store
from streamproc.store.history import StoredHistory
from tests.support.servers import free_port, wait_for


def write_config(folder, broker=None, influxdb=None, extra="", mqtt="", top=""):
    """With no broker, the embedded one listens on a free port. `extra` holds further sections."""
    text = f"{top}\n[mqtt]\n" + (f'url = "{broker.url}"' if broker else f'listen = "127.0.0.1:{free_port()}"')
    text += f'\n{mqtt}\n[console]\nlisten = "127.0.0.1:{free_port()}"\n'
    if influxdb:
        text += f'[influxdb]\nurl = "{influxdb.url}"\napi = "{getattr(influxdb, "api", "v1")}"\n'
    path = Path(folder) / "streamproc.toml"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"{text}\n{extra}\n")
    return path


@contextmanager
def running(config_path):
    """The service in a thread of this process, which starts sooner than a process of its own."""
    service, stop, ready = Service(load_config(config_path)), threading.Event(), threading.Event()

    def serve():
        with service:
            service.run(stop, ready.set)

    with ThreadPoolExecutor() as threads:
        serving = threads.submit(serve)
        try:
            wait_for(lambda: ready.is_set() or serving.done())
            if not serving.done():
                yield service
        finally:
            stop.set()
            serving.result()


class ServiceProcess:
    def __init__(self, config, environment=None):
        self.config, self._environment = Path(config), environment
        self.state_dir = self.config.parent / "state"
        self._out, self._err = self.config.with_suffix(".out"), self.config.with_suffix(".err")
        self.process = None

    def start(self, wait=True):
        command = [sys.executable, "-m", "streamproc", "run", "--config", self.config]
        with self._out.open("wb") as out, self._err.open("ab") as err:
            self.process = subprocess.Popen(command, stdout=out, stderr=err, env=self._environment)
        if wait:
            self.wait_for(lambda: self.ready)
        return self

    @property
    def ready(self):
        return "ready" in self._out.read_text()

    @property
    def log(self):
        return self._err.read_text()

    def wait_for(self, condition, timeout=120.0):
        def alive_and_true():
            assert self.process.poll() is None, self.log
            return condition()

        return wait_for(alive_and_true, timeout, lambda: self.log)

    def counters(self):
        with Store(self.state_dir) as store:
            return store.counters()

    def wait_for_count(self, counter, count):
        self.wait_for(lambda: self.counters().get(counter, 0) >= count)

    def records(self, station, kind):
        with Store(self.state_dir) as store:
            return StoredHistory(store, station).records(kind) if store.has_station(station) else []

    def stop(self):
        self.process.terminate()
        return self.process.wait(60)

    def kill(self):
        self.process.kill()
        self.process.wait()

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.kill()
