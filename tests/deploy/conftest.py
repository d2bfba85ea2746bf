import getpass
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from streamproc.runtime.mqtt.broker import Broker
from tests.support.servers import Server

SHIPPED = Path(__file__).parents[2] / "deploy"


def read_env(path):
    return dict(line.split("=", 1) for line in path.read_text().splitlines())


class Deployment:
    """A copy of deploy/, without any secrets that this checkout may have."""

    def __init__(self, parent):
        self.folder = parent / "deploy"
        shutil.copytree(SHIPPED, self.folder, ignore=shutil.ignore_patterns(".env", "secrets", "models"))
        self.secrets = self.folder / "secrets"

    def provision(self, *arguments):
        command = [
            sys.executable,
            "-I",
            "-S",
            self.folder / "provision.py",
            *arguments,
        ]  # the standard library alone
        return subprocess.run(command, capture_output=True, text=True)

    @property
    def env(self):
        return read_env(self.folder / ".env")

    def password(self, user):
        if user in ("streamproc.service", "streamproc.simulator"):
            return self.env[f"MQTT_{user.split('.')[1].upper()}_PASSWORD"]
        return read_env(self.secrets / "clients" / f"{user}.env")["STREAMPROC_MQTT__PASSWORD"]


class ShippedMosquitto(Server):
    """The shipped files, but for where they are and a listener on loopback."""

    def __init__(self, deployment):
        super().__init__(deployment.folder.parent / "mosquitto")
        self.deployment, self.url = deployment, f"mqtts://127.0.0.1:{self.port}"
        self.command = ["mosquitto", "-c", self.config]
        text = (deployment.folder / "mosquitto/mosquitto.conf").read_text()
        assert text.count("\nlistener ") == 1
        for shipped, here in {
            "\nlistener 8883": f"\nlistener {self.port} 127.0.0.1",
            " /mosquitto/secrets/": f" {deployment.secrets}/mosquitto/",
            " /mosquitto/config/": f" {deployment.folder}/mosquitto/",
            " /mosquitto/data/": f" {self.folder}/",
        }.items():
            assert shipped in text
            text = text.replace(shipped, here)
        self.config.write_text(f"user {getpass.getuser()}\n{text}")

    def login(self, user, password=None, protocol="5"):
        password = user and (password or self.deployment.password(user))
        return Broker(self.url, protocol, user, password, self.deployment.secrets / "ca.crt")


@pytest.fixture
def blank(tmp_path):
    return Deployment(tmp_path)


@pytest.fixture
def deployment(blank):
    """With the stations `up` and `down`."""
    for arguments in (("init", "river.example.org"), ("add-station", "up"), ("add-station", "down")):
        done = blank.provision(*arguments)
        assert done.returncode == 0, done.stderr
    return blank


@pytest.fixture
def shipped(deployment):
    with ShippedMosquitto(deployment) as server:
        yield server
