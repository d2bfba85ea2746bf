import pytest

from streamproc import save_models
from tests.support.fleet import open_fleet, river_models
from tests.support.service import write_config


@pytest.fixture
def modelled(tmp_path):
    """The section of a station `up` that starts from models of COD and nitrate."""
    save_models(tmp_path / "up.model", river_models())
    return '[stations.up]\nmodel = "up.model"\n'


@pytest.fixture
def fleet(tmp_path, modelled):
    with open_fleet(write_config(tmp_path, extra=modelled)) as opened:
        yield opened
