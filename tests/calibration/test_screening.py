from dataclasses import replace

import numpy as np
import pytest

from streamproc.calibration.fitting import refit, tune
from streamproc.calibration.model_file import join_model, split_model
from streamproc.calibration.samples import BELOW
from tests.support.mixtures import mixtures, water


def spoiled(samples, rows, factor):
    values = samples.values.copy()
    values[rows] *= factor
    return replace(samples, values=values)


@pytest.mark.parametrize("factor", [0, 0.1, 4.43, 10, 1000])
@pytest.mark.parametrize(("count", "rows"), [(15, [6]), (15, [0, 1, 2, 3]), (40, list(range(20, 32)))])
def test_gross_mistakes_give_the_model_that_never_had_them(count, rows, factor):
    samples = mixtures(count)
    model = tune(spoiled(samples, rows, factor), "pls")
    assert np.flatnonzero(model.contradicted).tolist() == rows
    assert model.id == tune(samples.take(~model.contradicted), "pls").id
    assert model.fit_for_use
    assert samples.names[rows[0]] in model.validation.verdict


@pytest.mark.parametrize("recipe", ["auto", "svr", "lssvm", "uv254", "correlation-pls", "derivative-linear"])
def test_every_recipe_is_spared_a_slipped_decimal(recipe):
    settings = {"auto": {"particles": 2, "iterations": 1}, "svr": {"kernel": "linear", "penalty": 3}}
    model = tune(spoiled(mixtures(15), [3], 10), recipe, settings=settings.get(recipe))
    assert np.flatnonzero(model.contradicted).tolist() == [3]
    assert model.validity.highest < 50


def test_a_false_detection_limit_is_contradicted_and_a_true_one_is_not():
    samples = mixtures()
    samples.values[[4, 5, 9]], samples.censored[[4, 5, 9]] = (1, 1, 100), BELOW
    assert np.flatnonzero(tune(samples, "pls").contradicted).tolist() == [4, 5]


def test_storms_and_blanks_are_kept():
    samples, carbon = mixtures(20), np.array([60, 90, 0, 0])
    samples.spectra.absorbance[:4], samples.values[:4] = (
        water(carbon, [2, 1, 0, 0], [200, 400, 0, 0]),
        3 * carbon,
    )
    assert tune(samples, "pls").contradicted is None


@pytest.mark.parametrize("wrong", [17, 20])
@pytest.mark.parametrize("factor", [0, 4.43, 1000])
def test_a_model_is_not_fit_if_nearly_half_of_its_results_disagree(wrong, factor):
    assert not tune(spoiled(mixtures(40), slice(wrong), factor), "pls").fit_for_use


def test_a_refit_keeps_doubting_a_mistake_until_it_is_corrected_and_leaves_new_results_to_the_station():
    samples = mixtures()
    model = join_model(*split_model(tune(spoiled(samples, [3], 10).take(slice(25)), "pls")))
    assert np.flatnonzero(refit(model, spoiled(samples, [3, 29], 10)).contradicted).tolist() == [3]
    assert refit(model, samples).contradicted is None


def test_a_trusted_result_is_kept():
    assert tune(spoiled(mixtures(), [3], 10), "pls", trusted=np.arange(30) == 3).contradicted is None
