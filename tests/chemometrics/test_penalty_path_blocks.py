import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamproc.chemometrics.lssvm import PenaltyPath, solve, squared_distances


@given(st.lists(st.integers(0, 5), min_size=4, max_size=25).filter(lambda labels: len(set(labels)) > 1))
def test_block_residuals_equal_refitting_without_each_block(labels):
    blocks, random, penalties = np.array(labels), np.random.default_rng(0), np.array([0.1, 30, 1000])
    x, y = random.normal(size=(blocks.size, 2)), random.normal(size=blocks.size)
    kernel = np.exp(-squared_distances(x, x) / 3)
    for penalty, residuals in zip(
        penalties, PenaltyPath(kernel, y).leave_blocks_out(penalties, blocks), strict=True
    ):
        for held in (blocks == block for block in set(labels)):
            fit = solve(kernel[np.ix_(~held, ~held)], y[~held], penalty)
            expected = y[held] - kernel[np.ix_(held, ~held)] @ fit.alpha - fit.bias
            assert residuals[held] == pytest.approx(expected, abs=1e-6)
