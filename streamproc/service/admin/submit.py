"""Getting a command to the store's one writer: the running service, or else this process."""

import time

from streamproc.runtime.folder_lock import try_lock
from streamproc.service.admin.commands import Command
from streamproc.service.admin.control import ServiceFailure, ask
from streamproc.service.config import Config

_TIMEOUT_S = 120.0  # for a service that is starting, or another command


def submit(config: Config, command: Command) -> int:
    deadline = time.monotonic() + _TIMEOUT_S
    while time.monotonic() < deadline:
        if isinstance(answer := ask(config.state_dir, command), int):
            return answer
        if lock := try_lock(config.state_dir):
            with lock:
                return _execute_here(config, command)
        time.sleep(0.1)
    raise ServiceFailure(f"{config.state_dir} is locked by a process that does not answer")


def _execute_here(config: Config, command: Command) -> int:
    """With no service to hand them to, the fits that follow are run before this returns."""
    from streamproc.service.admin.operations import execute
    from streamproc.service.fleet import Fleet
    from streamproc.service.jobs.fit_task import apply_outcome, run_fit_task
    from streamproc.store.database import Store

    with Store(config.state_dir, write=True) as store:
        fleet = Fleet(store, config)
        with fleet.transaction():
            answer = execute(fleet, command)
        while tasks := fleet.fits.take_all():
            for task in tasks:
                if (outcome := run_fit_task(task)) is not None:
                    with fleet.transaction():
                        apply_outcome(
                            task.station, fleet.stations.get(task.station).station, task.job, outcome
                        )
    return answer
