"""Running the command line inside the test's process, which spares an interpreter start for each call."""

from dataclasses import dataclass

import pytest

from streamproc.cli.main import main


@dataclass
class Finished:
    code: int
    out: str
    err: str


def run_command(capsys, *arguments):
    capsys.readouterr()
    with pytest.raises(SystemExit) as exit_:
        main([str(argument) for argument in arguments])
    return Finished(exit_.value.code, *capsys.readouterr())
