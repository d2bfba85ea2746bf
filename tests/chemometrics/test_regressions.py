import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.cross_decomposition import PLSRegression

from streamproc.chemometrics.gaussian_search import tune_gaussian
from streamproc.chemometrics.leave_one_out_kernel import swarm_rmse
from streamproc.chemometrics.lssvm import PenaltyPath, solve, squared_distances
from streamproc.chemometrics.pls import pls_path
from streamproc.chemometrics.swarm import Swarm, minimise

seeds = st.integers(0, 10_000)


def problem(seed, count=14):
    random = np.random.default_rng(seed)
    features = random.normal(size=(count, 4))
    return features, np.sin(features[:, 0]) + features[:, 1] + random.normal(0, 0.1, count)


def slow_held_out(kernel, values, ridges, blocks):
    """Suykens's bordered system, solved again without each block."""
    residuals = np.empty(len(values))
    for block in set(blocks):
        held, kept = blocks == block, blocks != block
        system = np.ones((kept.sum() + 1,) * 2)
        system[0, 0], system[1:, 1:] = 0, (kernel + np.diag(ridges))[kept][:, kept]
        bias, *alpha = np.linalg.solve(system, [0, *values[kept]])
        residuals[held] = values[held] - kernel[held][:, kept] @ alpha - bias
    return residuals


@given(seeds)
def test_held_out_residuals_are_those_of_refitting(seed):
    features, values = problem(seed)
    kernel = features @ features.T + np.exp(-squared_distances(features, features) / 5)
    weights, each = np.random.default_rng(seed).uniform(0.01, 1, 14), np.arange(14)
    solution, ridges = solve(kernel, values, 30, weights), 1 / (30 * weights)
    assert solution.leave_one_out() == pytest.approx(slow_held_out(kernel, values, ridges, each))
    on_path = PenaltyPath(kernel, values).leave_one_out(np.array([1.0, 30]))[1]
    assert on_path == pytest.approx(slow_held_out(kernel, values, np.full(14, 1 / 30), each))


@given(seeds, st.integers(2, 19), st.sampled_from([1, 16, 17, 130]))
def test_the_swarm_kernel_agrees_with_its_slow_twin(seed, count, particles):
    features, values = problem(seed, count)
    distances = squared_distances(features, features)
    penalties, widths = 10 ** np.random.default_rng(seed).uniform(-1, [[6], [3]], (2, particles))
    errors = swarm_rmse(distances, values, penalties, widths)
    for at in (0, particles // 2, -1):
        kernel, ridges = np.exp(-distances / widths[at]), np.full(count, 1 / penalties[at])
        residuals = slow_held_out(kernel, values, ridges, np.arange(count))
        assert errors[at] == pytest.approx(np.sqrt(np.mean(residuals**2)), rel=1e-6)


@pytest.mark.parametrize("seed", range(4))
def test_the_quick_search_comes_within_a_percent_of_the_published_one(seed):
    swarm = Swarm(particles=48, iterations=60)
    quick, published = (tune_gaussian(*problem(seed, 40), swarm, seed, way) for way in ("quick", "published"))
    assert quick.rmse <= 1.01 * published.rmse


def test_pls_is_scikit_learns_for_each_number_of_components():
    features, values = problem(0)
    coefficients, intercepts = pls_path(features, values, 6)
    for components in range(1, 7):
        theirs = PLSRegression(min(components, 4), scale=False).fit(features, values).predict(features)
        assert features @ coefficients[components - 1] + intercepts[components - 1] == pytest.approx(theirs)


def test_the_swarm_finds_the_lowest_of_many_minima_and_ignores_failures():
    def rastrigin(at):
        costs = ((at - 1) ** 2 + 10 - 10 * np.cos(2 * np.pi * (at - 1))).sum(axis=1)
        return np.where(at[:, 0] < -3, np.nan, costs)

    first, again = (minimise(rastrigin, [-5, -5], [5, 5], Swarm(40, 200), seed=1) for _ in range(2))
    assert first.position == pytest.approx([1, 1], abs=1e-4)
    assert np.array_equal(first.convergence, again.convergence)
    assert np.all(np.diff(first.convergence) <= 0)


def test_a_swarm_with_patience_stops_at_its_bound():
    best = minimise(lambda at: at[:, 0], [2], [3], Swarm(10, 1000, patience=5))
    assert best.cost == 2
    assert len(best.convergence) < 30
