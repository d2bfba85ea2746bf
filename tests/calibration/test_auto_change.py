"""What `auto` finds with the setting `change`: a hinge for a new matter, and what to forget."""

import re
from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from streamproc.calibration.equation import FormerScale
from streamproc.calibration.fitting import refit, tune
from streamproc.calibration.model_file import load_models, save_models
from streamproc.calibration.recipes.auto_hinge import learn_hinge
from streamproc.calibration.scorer import Scorer
from streamproc.domain.errors import InputError
from tests.support.mixtures import PROBE, mixtures

CHANGE = {"change": True}
BEFORE = 30  # samples


def with_effluent(count, seed):
    """A new absorber comes, and adds to the COD only what exceeds a threshold."""
    samples = mixtures(count, seed=seed)
    amount = np.random.default_rng(seed + 50).uniform(0, 4, count) * (np.arange(count) >= BEFORE)
    peak = np.outer(amount, 4 * np.exp(-(((PROBE.wavelengths - 280) / 25) ** 2)))
    spectra = replace(samples.spectra, absorbance=(samples.spectra.absorbance + peak).astype(np.float32))
    return replace(
        samples, spectra=spectra, values=samples.values + 8 * np.logaddexp(0, 2 * (amount - 2)) / 2
    )


def with_new_method(count, seed, factor=1.4):
    samples = mixtures(count, seed=seed)
    return replace(samples, values=samples.values * np.where(np.arange(count) >= BEFORE, factor, 1))


def error_after(known, samples, settings=None):
    model, later = tune(samples.take(slice(known)), settings=settings), samples.take(slice(known, None))
    return np.abs(model.equation.predict(later.spectra) - later.values).mean()


@cache
def after_new_method():
    return tune(with_new_method(36, 0), settings=CHANGE)


def test_a_hinge_measures_the_new_matter_and_ignores_what_varied_before():
    random, after = np.random.default_rng(0), np.arange(40) >= 30
    old, new = random.normal(size=(2, 20))
    features = np.outer(random.normal(size=40), old) + np.outer(after, new)
    hinge = learn_hinge(features, after, ridge=1e-6, knee=1.0)
    assert hinge(np.outer([-9, 0, 9], old)) == pytest.approx(0, abs=0.02)
    assert hinge(np.outer([4, 6], new) + 9 * old) == pytest.approx([3, 5], rel=0.02)
    assert not learn_hinge(features, after | True, 1e-6, 1.0).weights.any()


def test_a_hinge_follows_an_effluent_that_bends_the_response():
    rivers = [with_effluent(70, seed) for seed in range(3)]
    plain, hinged = (sum(error_after(45, one, settings) for one in rivers) for settings in (None, CHANGE))
    assert hinged < 0.7 * plain


@pytest.mark.parametrize("factor", [0.7, 1.4])
def test_a_few_results_of_a_new_method_bring_the_old_ones_to_its_scale(factor):
    samples = with_new_method(50, 1, factor)
    former = tune(samples.take(slice(35)), settings=CHANGE).equation.former
    assert (former.until, former.gain) == (samples.spectra.times[BEFORE], pytest.approx(1 / factor, rel=0.04))
    assert error_after(35, samples, CHANGE) < 0.5 * error_after(35, samples)


@pytest.mark.parametrize("seed", range(3))
def test_where_nothing_changed_nothing_is_forgotten(seed):
    model = tune(mixtures(40, seed=seed), settings=CHANGE)
    assert (model.equation.former, model.findings) == (None, "")


def test_a_refit_drops_the_change_when_its_results_are_corrected():
    assert float(re.search(r"about (\S+) times", after_new_method().findings)[1]) == pytest.approx(
        1.4, abs=0.03
    )
    assert refit(after_new_method(), mixtures(36)).equation.former is None


def test_each_frame_is_read_on_the_scale_of_its_time_also_from_a_file(tmp_path):
    model, file, samples = after_new_method(), tmp_path / "model", with_new_method(50, 0)
    save_models(file, [model])
    (loaded,) = load_models(file)
    values = Scorer([loaded], PROBE).score(samples.spectra.absorbance, samples.spectra.times).value[0]
    assert values == pytest.approx(samples.values, rel=0.06)
    assert values == pytest.approx(model.equation.predict(samples.spectra), rel=1e-4)
    assert loaded.id == model.id != replace(model, equation=replace(model.equation, former=None)).id
    untimed = Scorer([loaded], PROBE).score(samples.spectra.absorbance[:BEFORE]).value[0]
    assert untimed == pytest.approx(1.4 * samples.values[:BEFORE], rel=0.06)


@pytest.mark.parametrize("samples", [mixtures(9), mixtures(20, timed=False)])
def test_too_few_samples_or_no_times_leave_the_plain_search(samples):
    assert tune(samples, settings=CHANGE).chosen == tune(samples).chosen


@pytest.mark.parametrize(("until", "gain"), [(0, 0.0), (0, -1.0), (0, np.nan), (0, np.inf), (2**63, 1.0)])
def test_an_impossible_former_scale_is_refused(until, gain):
    with pytest.raises(InputError, match="former scale"):
        FormerScale(until, gain)
