import itertools
import multiprocessing
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from streamproc.domain.errors import InputError
from streamproc.runtime import workers as module
from streamproc.runtime.workers import Workers
from tests.support.servers import free_port, wait_for
from tests.support.tasks import process_id, report_and_wait


@pytest.fixture
def two_cores(monkeypatch):
    monkeypatch.setattr(module, "_cores", lambda: 2)


@pytest.mark.parametrize("count", [1, 2])
def test_results_come_in_order_and_an_error_in_its_turn(count):
    with Workers(count) as workers:
        assert list(itertools.islice(workers.map(str, itertools.count()), 30)) == [str(n) for n in range(30)]
        results = workers.map(int, ["1", "two", "3"])
        assert next(results) == 1
        with pytest.raises(ValueError, match="two"):
            next(results)


def test_a_single_task_or_a_short_job_starts_no_process(two_cores, monkeypatch):
    monkeypatch.setattr(module, "_START_S", 200.0)
    with Workers(2) as asked, Workers() as default:
        assert {*asked.map(process_id, [0]), *default.map(process_id, range(50))} == {os.getpid()}


def test_a_long_job_spreads_while_its_first_task_is_still_running(two_cores, tmp_path, monkeypatch):
    monkeypatch.setattr(module, "_START_S", 0.01)
    with Workers() as workers:
        first, second = workers.map(report_and_wait, [(tmp_path, 2)] * 2)
    assert first == os.getpid() != second
    assert second not in [child.pid for child in multiprocessing.active_children()]


def test_a_process_that_dies_is_an_error_and_no_hang():
    with Workers(2) as workers, pytest.raises(OSError, match="a worker process died"):
        list(workers.map(os._exit, [1, 1]))


@pytest.mark.parametrize("ending", ["Ctrl-C", "kill"])
def test_no_worker_outlives_its_command(tmp_path, ending):
    script = f"""
import pathlib, sys
from streamproc.runtime.workers import Workers
from tests.support.tasks import report_and_wait
try:
    with Workers(2) as workers:
        list(workers.map(report_and_wait, [(pathlib.Path({str(tmp_path)!r}), 99)] * 20))
except KeyboardInterrupt:
    sys.exit(130)
"""
    command = subprocess.Popen(
        [sys.executable, "-c", script],
        cwd=Path(__file__).parents[2],
        stderr=subprocess.PIPE,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a background job inherits "ignore"
    )
    try:
        wait_for(lambda: len(list(tmp_path.iterdir())) == 2)
        if ending == "Ctrl-C":
            os.killpg(command.pid, signal.SIGINT)
        else:
            command.kill()
        _, errors = command.communicate(timeout=60)  # the workers hold the pipe open while they live
    finally:
        command.kill()
    assert (command.returncode, errors) == (130, b"") or (ending, command.returncode) == ("kill", -9)


def test_what_is_wrong_with_a_cluster_is_named(monkeypatch):
    monkeypatch.setattr(module, "_CONNECT_S", 0.2)
    closed = f"127.0.0.1:{free_port()}"
    for address, kind, words in (
        (f"tcp://{closed}", OSError, "cannot reach a Dask scheduler"),
        (f"tls://{closed}", OSError, "cannot reach a Dask scheduler"),
        (f"mqtt://{closed}", InputError, "should look like"),
    ):
        with pytest.raises(kind, match=words), Workers(scheduler=address):
            pass
    with pytest.raises(InputError, match="give one of them"):
        Workers(2, closed)
    with pytest.raises(InputError, match="install the same on all"):
        module._run("0.0.0", b"")
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(InputError, match=r"\.\[dask]"), Workers(scheduler=closed):
        pass
