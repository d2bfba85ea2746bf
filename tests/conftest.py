import os
from pathlib import Path

import pytest
from hypothesis import settings

from tests.support.browser import launch_chromium, watched_page
from tests.support.command import run_command
from tests.support.servers import InfluxDB, Mosquitto

os.environ["STREAMPROC_FITS__NICENESS"] = "0"  # or a test that waits for a fit would starve beside the others
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def field_data():
    """The folder of other people's measurements, which is not part of this repository."""
    folder = Path(os.environ.get("FIELD_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip(f"the field data sets are not in {folder}; see docs/development.md")
    return folder


@pytest.fixture
def cli(capsys):
    """Run a command in this process: `cli("inspect", path)` gives its `code`, `out` and `err`."""
    return lambda *arguments: run_command(capsys, *arguments)


@pytest.fixture
def mosquitto(tmp_path):
    with Mosquitto(tmp_path / "mosquitto") as server:
        yield server


@pytest.fixture
def influxdb(tmp_path):
    with InfluxDB(tmp_path / "influxdb") as server:
        yield server


@pytest.fixture(scope="module")
def browser():
    # Not for the whole run: while Playwright is open, no other event loop can start in this thread.
    with launch_chromium() as chromium:
        yield chromium


@pytest.fixture
def page(browser):
    """A Playwright page. A script error or a request that leaves this machine fails the test."""
    with watched_page(browser) as opened:
        yield opened
