"""Timing a command as its user waits for it."""

import compileall
import resource
import subprocess
import sys
import time
from functools import cache
from pathlib import Path
from typing import NamedTuple

import streamproc


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float


@cache
def _compile_source():
    """As pip does for an installed package, and has done for the peers' libraries."""
    compileall.compile_dir(Path(streamproc.__file__).parent, quiet=1)


def run_module(*arguments, until=lambda: None):
    """The cost of `python -m ...`. The clock also runs while `until` waits for what the command set going."""
    _compile_source()
    began, before = time.perf_counter(), _children_cpu()
    finished = subprocess.run([sys.executable, "-m", *map(str, arguments)], capture_output=True, text=True)
    assert finished.returncode == 0, finished.stderr
    until()
    return Cost(time.perf_counter() - began, _children_cpu() - before)


def _children_cpu():
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    return used.ru_utime + used.ru_stime
