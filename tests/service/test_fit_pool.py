import multiprocessing
import os
import queue
import signal

from streamproc.service.fit_pool import FitPool
from streamproc.station.fits import FitKind, FitRequest
from tests.support.fleet import river_models
from tests.support.servers import wait_for


def test_a_worker_that_dies_or_hangs_fails_its_fit_alone():
    model, outcomes, others = river_models()[0], queue.Queue(), set(multiprocessing.active_children())
    request = FitRequest("cod", 1, FitKind.REFIT, model.samples, model)
    pool = FitPool(1, 100, lambda station, _, outcome: outcomes.put(outcome))

    def fit(fault=None):
        pool.submit("up", request)
        if fault:
            (worker,) = wait_for(lambda: set(multiprocessing.active_children()) - others)
            os.kill(worker.pid, fault)
        return outcomes.get(timeout=120)

    try:
        assert fit(signal.SIGKILL) == "its process died"
        pool.timeout_s = 1
        assert fit(signal.SIGSTOP) == "it took over 1 s"
        pool.timeout_s = 100
        assert len(fit().model.samples) == len(model.samples)
    finally:
        pool.close()
    assert set(multiprocessing.active_children()) == others
