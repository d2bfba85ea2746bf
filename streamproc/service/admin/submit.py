"""Getting a command to the store's one writer: the running service, or else this process."""

import time

from streamproc.runtime.folder_lock import try_lock
from streamproc.service.admin.commands import Command
from streamproc.service.admin.control import ServiceFailure, ask
from streamproc.service.config import Config

_PATIENCE_S = 120.0  # for a service that is starting, or another command


def submit(config: Config, command: Command) -> int:
    deadline = time.monotonic() + _PATIENCE_S
    while time.monotonic() < deadline:
        if isinstance(answer := ask(config.state_dir, command), int):
            return answer
        if lock := try_lock(config.state_dir):
            with lock:
                return _carry_out_here(config, command)
        time.sleep(0.1)
    raise ServiceFailure(f"{config.state_dir} is locked by a process that does not answer")


def _carry_out_here(config: Config, command: Command) -> int:
    """With no service to hand them to, the fits that follow are run before this returns."""
    from streamproc.service.admin.operations import carry_out
    from streamproc.service.fleet import Fleet
    from streamproc.service.jobs.fit_task import run_fit_task
    from streamproc.store.database import Store

    with Store(config.state_dir, write=True) as store:
        fleet = Fleet(store, config)
        with fleet.transaction():
            answer = carry_out(fleet, command)
        while errands := fleet.new_errands():
            for errand in errands:
                if (outcome := run_fit_task(errand)) is not None:
                    with fleet.transaction():
                        fleet.take_fit(errand.station, errand.order, outcome)
    return answer
