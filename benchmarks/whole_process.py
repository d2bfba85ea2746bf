"""Timing a command as its user waits for it."""

import compileall
import resource
import statistics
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
def compile_package():
    """As pip has for every peer. Where Python may not write bytecode, a checkout is compiled at each start."""
    compileall.compile_dir(Path(streamproc.__file__).parent, quiet=1)


def run_python(*arguments, until=lambda: None):
    """The clock also runs while `until` waits for what the command set going."""
    compile_package()
    began, before = time.perf_counter(), children_cpu()
    finished = subprocess.run([sys.executable, *map(str, arguments)], capture_output=True, text=True)
    assert finished.returncode == 0, finished.stderr
    until()
    return Cost(time.perf_counter() - began, children_cpu() - before)


def seconds(*arguments, runs=7):
    return statistics.median(run_python(*arguments).seconds for _ in range(runs))


def children_cpu():
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    return used.ru_utime + used.ru_stime
