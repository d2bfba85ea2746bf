import numpy as np
import pytest

from streamproc.calibration.accuracy import Accuracy
from streamproc.calibration.validation import judge

LAB = np.linspace(2, 40, 40)
NOISE = np.random.default_rng(0).normal(size=40)


def test_a_poor_r2_is_not_fit_unless_an_established_model_missed_one_new_water():
    predicted = LAB + NOISE + 150 * (np.arange(40) == 30)
    assert "R² is only -3" in judge(predicted, LAB, "mg/L").verdict
    assert judge(predicted, LAB, "mg/L", established=True).fit_for_use
    assert not judge(LAB.mean() + 0.2 * (LAB - LAB.mean()), LAB, "mg/L", established=True).fit_for_use


def test_two_groups_are_fit_only_if_the_model_follows_the_results_within_them():
    groups = np.repeat([10.0, 20.0], 20)
    other_noise = np.random.default_rng(1).normal(size=40)
    validation = judge(groups + 0.3 * other_noise, groups + NOISE, "mg/L")
    assert validation.errors.r2 > 0.9
    assert not validation.fit_for_use
    assert "two groups" in validation.verdict
    assert judge(groups + NOISE + 0.3 * other_noise, groups + NOISE, "mg/L").fit_for_use


@pytest.mark.parametrize(("needed", "fit"), [("2%", False), ("0.3", False), ("5% or 2", True), ("20%", True)])
def test_the_verdict_follows_the_accuracy_needed(needed, fit):
    assert judge(LAB + NOISE, LAB, "mg/L", Accuracy.parse(needed)).fit_for_use == fit


def test_errors_are_given_by_range_and_a_weak_range_is_named():
    validation = judge(LAB + np.where(LAB < 9, 1.5, 0.1), LAB, "mg/L", Accuracy(0.1))
    assert [one.errors.mae for one in validation.ranges] == pytest.approx([1.5, 0.1, 0.1, 0.1, 0.1])
    assert [one.within for one in validation.ranges] == [0, 1, 1, 1, 1]
    assert "often not within ±10% at 2 to 8.82 mg/L" in validation.verdict
