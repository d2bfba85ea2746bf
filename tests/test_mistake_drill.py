"""The short form of the mistake drill: a mistake of each kind, on a short simulated record."""

from dataclasses import replace

import numpy as np
import pytest

from benchmarks.mistakes.audit import alarmed, audit_clean, audit_mistake, compare_after
from benchmarks.mistakes.catalogue import MISTAKES, Mistake
from benchmarks.mistakes.inputs import simulator
from benchmarks.mistakes.play import play
from streamproc.domain.alarms import AlarmKind

RECIPE = "pls"
SHORT = (
    "x1000-first",
    "zeros-later",
    "import-over-a-month",
    "frame-23h-ahead",
    "zone-ahead-corrected",
    "reset-2020",
    "backlog-stuck",
    "absorbance-halved",
    "air-on-high-baseline",
    "long-maintenance-planned",
    "mistaken-probe-swap",
)


@pytest.fixture(scope="module")
def scenario():
    return simulator(0, days=150)


@pytest.fixture(scope="module")
def clean(scenario):
    return play(scenario, scenario.inputs, RECIPE)


@pytest.mark.parametrize("name", SHORT)
def test_a_mistake_meets_every_target(scenario, name):
    (mistake,) = (one for one in MISTAKES if one.name == name)
    finding = audit_mistake(scenario, mistake, RECIPE)
    assert not finding.misses, finding.cells


def test_sound_readings_are_good_without_mistakes(scenario):
    finding = audit_clean(scenario, RECIPE)
    assert not finding.misses, finding.cells


def test_clocks_go_wrong_before_a_spill_that_would_raise_its_alarm(scenario, clean):
    assert alarmed(scenario, clean, scenario.next_spill)


def test_the_audit_fails_where_good_readings_are_wrong_and_spills_pass_unseen(scenario):
    """Late in the record, the truth is not what the probe and the lab see, and the reference run has no frames."""
    late = np.arange(2 * len(scenario.times) // 3, len(scenario.times))
    cod = scenario.truth["cod"].copy()
    cod[late] /= 4
    spills = frozenset(np.concatenate(scenario.spills).tolist())
    mistake = Mistake(
        "unseen",
        lambda scenario: replace(scenario.inputs, unsent=spills).spoiling(late),
        alarm=AlarmKind.LAB_CONFLICT,
        of_clock=True,
        without=lambda scenario: replace(scenario.inputs, unsent=frozenset(late.tolist())),
    )
    finding = audit_mistake(replace(scenario, truth=scenario.truth | {"cod": cod}), mistake, RECIPE)
    assert finding.misses == ["extra wrong", "spoilt but good", "more alarms", "spills"]


def test_the_audit_tells_a_model_that_lacks_one_result(scenario, clean):
    lacking = play(scenario, scenario.inputs.without({scenario.results("cod")[5].key}), RECIPE)
    later = scenario.rows(scenario.later, 0)
    assert compare_after(later, clean, clean) == ("same model", False)
    assert compare_after(later, lacking, clean)[1]
