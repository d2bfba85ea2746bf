"""A sub-package lists in `__all__` the modules that the rest of the source may import."""

import importlib
from pathlib import Path

import grimp
import pytest

import streamproc

ROOT = Path(streamproc.__file__).parent
SUB_PACKAGES = sorted(
    ".".join(path.parent.relative_to(ROOT.parent).parts)
    for folder in ("formats", "runtime", "service", "station")
    for path in (ROOT / folder).glob("*/__init__.py")
)


@pytest.fixture(scope="module")
def graph():
    return grimp.build_graph("streamproc", cache_dir=None)


def used_from_outside(graph, package):
    inside = graph.find_descendants(package) | {package}
    used = (name for name in inside - {package} if graph.find_modules_that_directly_import(name) - inside)
    return {name.removeprefix(f"{package}.").partition(".")[0] for name in used}


@pytest.mark.parametrize("package", SUB_PACKAGES)
def test_only_listed_modules_are_imported_from_outside(graph, package):
    assert used_from_outside(graph, package) <= set(importlib.import_module(package).__all__)
