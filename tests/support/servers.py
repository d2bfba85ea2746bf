"""Real Mosquitto and InfluxDB, on free loopback ports."""

import getpass
import json
import os
import shutil
import socket
import subprocess
import time
import urllib.parse
import urllib.request
from pathlib import Path

UNPACKED = Path(__file__).parents[2] / ".cache" / "debian"
_LIBRARIES = ("usr/lib/*-linux-*", "lib/*-linux-*", "usr/lib/*/systemd", "usr/lib/*/pulseaudio")


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def wait_for(condition, timeout=90.0, what=None):
    """The condition's first true value."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, f"timed out waiting for {what() if what else condition}"
        time.sleep(0.05)
    return value


def listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def program(name):
    """The path of a server's program, and the environment in which it finds its libraries."""
    folders = [UNPACKED / "usr/sbin", UNPACKED / "usr/bin", os.environ["PATH"], "/usr/sbin"]
    path = shutil.which(name, path=os.pathsep.join(map(str, folders)))
    assert path, f"{name} is missing: `make servers` fetches it"
    return path, unpacked_environment()


def unpacked_environment():
    libraries = [folder for pattern in _LIBRARIES for folder in UNPACKED.glob(pattern)]
    return os.environ | {"LD_LIBRARY_PATH": os.pathsep.join(map(str, libraries))}


class Server:
    """A process that can be stopped, killed and started again on the same port and folder."""

    def __init__(self, folder):
        self.folder = Path(folder)
        self.folder.mkdir(parents=True, exist_ok=True)
        self.port = free_port()
        self.config = self.folder / "server.conf"
        self.process = None

    def start(self):
        name, *arguments = self.command
        path, environment = program(name)
        with (self.folder / "server.log").open("ab") as log:
            self.process = subprocess.Popen([path, *arguments], stdout=log, stderr=log, env=environment)
        wait_for(lambda: self.process.poll() is not None or self.answers())
        assert self.process.poll() is None, (self.folder / "server.log").read_text()
        return self

    def answers(self):
        return listening(self.port)

    def stop(self):
        self.process.terminate()
        self.process.wait()

    def kill(self):
        self.process.kill()
        self.process.wait()

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.kill()


class Mosquitto(Server):
    def __init__(self, folder, settings="max_queued_messages 0"):
        super().__init__(folder)
        self.url = f"mqtt://127.0.0.1:{self.port}"
        self.command = ["mosquitto", "-c", self.config]
        self.config.write_text(
            f"listener {self.port} 127.0.0.1\nallow_anonymous true\nuser {getpass.getuser()}\n"
            f"persistence true\npersistence_location {self.folder}/\nset_tcp_nodelay true\n{settings}\n"
        )


class InfluxDB(Server):
    def __init__(self, folder, http_settings=""):
        super().__init__(folder)
        self.url = f"http://127.0.0.1:{self.port}"
        self.command = ["influxd", "run", "-config", self.config]
        self.config.write_text(
            f'reporting-disabled = true\nbind-address = "127.0.0.1:{free_port()}"\n'
            f'[meta]\ndir = "{self.folder}/meta"\n'
            f'[data]\ndir = "{self.folder}/data"\nwal-dir = "{self.folder}/wal"\nquery-log-enabled = false\n'
            "[monitor]\nstore-enabled = false\n"
            f'[http]\nbind-address = "127.0.0.1:{self.port}"\nlog-enabled = false\n{http_settings}\n'
        )

    def answers(self):
        try:
            with urllib.request.urlopen(f"{self.url}/ping", timeout=5):
                return True
        except OSError:
            return False

    def query(self, statement, database="water"):
        """A dict for each row, with its series' tags, and its time in microseconds."""
        form = urllib.parse.urlencode({"q": statement, "db": database, "epoch": "u"}).encode()
        with urllib.request.urlopen(f"{self.url}/query", form, timeout=60) as reply:
            result = json.load(reply)["results"][0]
        assert "error" not in result or "database not found" in result["error"], result["error"]
        return [
            series.get("tags", {}) | dict(zip(series["columns"], row, strict=True))
            for series in result.get("series", [])
            for row in series.get("values", [])
        ]

    def count(self, measurement="reading", field="flag", database="water"):
        rows = self.query(f'SELECT count("{field}") FROM "{measurement}"', database)
        return rows[0]["count"] if rows else 0
