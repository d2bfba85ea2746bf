import resource
from contextlib import contextmanager

import pytest

from streamproc.gateway import spool as spool_module
from streamproc.gateway.spool import Spool
from streamproc.simulation.river import simulate_station


@pytest.fixture(scope="session")
def spectra():
    return simulate_station(days=60, seed=1).spectra


@pytest.fixture
def spool(tmp_path):
    with Spool(tmp_path / "spool") as opened:
        yield opened


@pytest.fixture
def full_disk(monkeypatch):
    """Inside its block, no file of this process can be written to past `size`."""
    monkeypatch.setattr(spool_module, "_RETRY_S", 0.0)
    monkeypatch.setattr(spool_module.log, "disabled", True)

    @contextmanager
    def full(size=0):
        limits = resource.getrlimit(resource.RLIMIT_FSIZE)
        resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
        try:
            yield
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)

    return full
