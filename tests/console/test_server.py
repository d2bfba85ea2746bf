import socket
import subprocess
import sys

import pytest

from streamproc.console.server import listen
from streamproc.domain.errors import InputError
from streamproc.service.config import ConsoleSection, load_config
from tests.support.console import serving
from tests.support.servers import listening
from tests.support.service import write_config


def test_the_default_address_is_loopback():
    assert ConsoleSection().listen == ("127.0.0.1", 8050)


@pytest.mark.parametrize("address", ["0.0.0.0:8050", "[::]:8050", "station.example:8050"])
def test_run_refuses_any_other_address_unless_it_has_a_password(address, monkeypatch, cli, tmp_path):
    # Nothing really listens: the socket is a stand-in that gives back the address it was asked for.
    monkeypatch.setattr(socket, "create_server", lambda asked, **_: asked)
    monkeypatch.setattr("streamproc.cli.run.start_logging", lambda _: None)
    monkeypatch.setattr("streamproc.cli.run.stop_on_signal", lambda: None)
    monkeypatch.setenv("STREAMPROC_CONSOLE__LISTEN", address)
    config = write_config(tmp_path)
    refused = cli("run", "--config", config)
    assert (refused.code, "STREAMPROC_CONSOLE__PASSWORD" in refused.err) == (2, True)
    assert not (tmp_path / "state").exists()
    monkeypatch.setenv("STREAMPROC_CONSOLE__PASSWORD", "long enough")
    assert listen(load_config(config).console)[1] == 8050


def test_a_short_password_is_refused_without_being_shown(tmp_path):
    with pytest.raises(InputError, match="at least 8") as refusal:
        load_config(write_config(tmp_path, extra='password = "tiny"'))
    assert "tiny" not in str(refusal.value)


def test_a_busy_port_is_an_error_only_if_it_was_asked_for(caplog):
    with socket.create_server(("127.0.0.1", 0)) as other:
        port = other.getsockname()[1]
        with pytest.raises(InputError, match="cannot listen"):
            listen(ConsoleSection(listen=f"127.0.0.1:{port}"))
        by_default = ConsoleSection.model_construct(_fields_set=set(), listen=("127.0.0.1", port))
        with listen(by_default) as listener:
            assert f"takes port {listener.getsockname()[1]}" in caplog.text


@pytest.mark.parametrize("visited", [False, True])
def test_it_leaves_no_server_behind(tmp_path, visited):
    with serving(write_config(tmp_path)) as console:
        if visited:
            assert "Waiting for the first frame" in console.http.get("/").text
    assert not listening(console.service.config.console.listen[1])
    assert not any(worker.is_alive() for worker in console.service.workers if worker.name == "console")


def test_web_libraries_wait_for_a_visitor_and_plotlys_python_is_never_loaded():
    script = (
        "import sys, streamproc.console.server\n"
        "assert not {'uvicorn', 'starlette', 'jinja2'} & set(sys.modules)\n"
        "import streamproc.console.app as app\n"
        "assert app._plotly(None).path.exists()\n"
        "assert not {'plotly', 'prometheus_client'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
