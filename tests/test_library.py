import re
import subprocess
import sys
from datetime import UTC, datetime
from pathlib import Path

import pytest

import streamproc


def test_the_examples_in_the_docs_run(cli, tmp_path, monkeypatch):
    page = (Path(__file__).parents[1] / "docs" / "python.md").read_text()
    monkeypatch.chdir(tmp_path)
    assert cli(*re.search(r"^streamproc (.*)", page, re.MULTILINE)[1].split()).code == 0
    names = {}
    for example in re.findall(r"```python\n(.*?)```", page, re.DOTALL):
        exec(example, names)
    assert len(names["good"]) > 0.8 * len(names["spectra"])


def test_importing_the_package_loads_nothing_heavy():
    subprocess.run(
        [sys.executable, "-c", "import streamproc, sys; assert 'numpy' not in sys.modules"], check=True
    )


def test_every_public_name_loads():
    assert [getattr(streamproc, name).__name__ for name in dir(streamproc)] == sorted(streamproc.__all__)
    assert not hasattr(streamproc, "nothing")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"absorbance": [[1, 2, 3]]}, "2 channels"),
        ({"absorbance": [1, 2], "times": [datetime.fromisoformat("2026-01-01")]}, "zone"),
        ({"absorbance": [[1, 2], [3, 4]], "times": [datetime(2026, 1, 1, tzinfo=UTC)]}, "each of the 2"),
    ],
)
def test_arrays_that_do_not_make_spectra_are_refused(arguments, message):
    with pytest.raises(streamproc.InputError, match=message):
        streamproc.make_spectra([254, 550], **arguments)
