"""Tasks that a worker process can import, and that a test can watch and hold up."""

import os

from tests.support.servers import wait_for


def process_id(_):
    return os.getpid()


def report_and_wait(task):
    """Leaves a file named for its process in a folder, and waits until that holds so many files."""
    folder, files = task
    (folder / str(os.getpid())).touch()
    wait_for(lambda: len(list(folder.iterdir())) >= files)
    return os.getpid()


def after_waiting(gate, function, task):
    report_and_wait(gate)
    return function(task)
