from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.cross_decomposition import PLSRegression
from sklearn.model_selection import PredefinedSplit, cross_val_predict
from sklearn.pipeline import make_pipeline

from streamproc import GASelector
from streamproc.chemometrics.genetic import Evolution, evolve
from streamproc.chemometrics.genetic_kernels import pls_cost
from streamproc.chemometrics.preprocessing import gap_derivative
from tests.support.mixtures import mixtures


@pytest.mark.parametrize("components", [1, 2, 5])
def test_the_compiled_cost_is_scikit_learns_held_out_error(components):
    samples, folds = mixtures(37), np.arange(37) % 5
    features, channels = samples.spectra.absorbance.astype(float), np.array([[3, 40, 12, 13, 90]])
    predictions = [
        cross_val_predict(
            PLSRegression(count, scale=False),
            features[:, channels[0]],
            samples.values,
            cv=PredefinedSplit(folds),
        )
        for count in range(1, components + 1)
    ]
    expected = np.sqrt(((predictions - samples.values) ** 2).mean(axis=1)).min()
    assert pls_cost(features, samples.values, folds, components)(channels)[0] == pytest.approx(expected, 1e-5)


@given(st.integers(1, 70), st.integers(1, 8), st.integers(0, 99), st.floats(0, 1), st.floats(0, 1))
def test_channels_always_differ_and_the_best_is_never_lost(channels, count, seed, crossover, mutation):
    count = min(count, channels)

    def cost(chosen):
        assert all(len(set(row)) == count and 0 <= min(row) <= max(row) < channels for row in chosen)
        return (chosen * 7 % 11).sum(axis=1).astype(float)

    best = evolve(cost, channels, count, Evolution(5, 15, crossover, mutation), seed)
    assert (np.diff(best.convergence) <= 0).all()
    assert cost(best.channels[None])[0] == best.cost


def test_it_comes_near_the_best_of_all_sets():
    samples = mixtures(40)
    cost = pls_cost(samples.spectra.absorbance[:, :60].astype(float), samples.values, np.arange(40) % 5, 3)
    least = cost(np.array(list(combinations(range(60), 3)))).min()
    assert evolve(cost, 60, 3, Evolution()).cost < 1.05 * least


def test_the_selector_finds_the_few_columns_that_matter_inside_a_pipeline():
    features = np.random.default_rng(0).normal(size=(200, 40))
    values = features[:, [4, 17, 31]] @ [3.0, -2.0, 1.0] + np.random.default_rng(1).normal(0, 0.1, 200)
    pipeline = make_pipeline(GASelector(max_features=5), PLSRegression(3)).fit(features, values)
    assert pipeline[0].get_support(indices=True).tolist() == [4, 17, 31]
    assert pipeline.score(features, values) > 0.99


def test_a_gap_derivative_is_per_nm_cut_short_at_the_ends_and_absent_over_a_hole():
    wavelengths = np.r_[np.arange(200, 221, 2.0), 250, 251]
    centres, slope = gap_derivative(wavelengths, np.array([200.0, 210, 235]), 10)
    assert centres.tolist() == [200, 210]
    assert slope(3 * wavelengths[None])[0] == pytest.approx([3, 3])
