from itertools import product

import numpy as np
import pytest
from sklearn.decomposition import PCA
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler

from benchmarks.papers.catchment import simulate_creeks
from streamproc.planning.settings import PlanSettings
from streamproc.planning.surrogate import fit_surrogate, fold_labels, search_grid


def textbook_lssvm(x, y, new, penalty, squared_width):
    ones = np.ones((1, len(x)))
    kernel = rbf_kernel(x, gamma=1 / squared_width) + np.eye(len(x)) / penalty
    bias, *alpha = np.linalg.solve(np.block([[0, ones], [ones.T, kernel]]), [0, *y])
    return rbf_kernel(new, x, gamma=1 / squared_width) @ alpha + bias


def test_the_model_equals_a_slow_grid_search_that_refits_every_fold():
    sites, new, settings = simulate_creeks(23, 0), simulate_creeks(5, 1).inputs, PlanSettings(grid_steps=4)
    steps = make_pipeline(MinMaxScaler(), PCA(0.9))
    x, folds = steps.fit_transform(sites.inputs), fold_labels(sites, settings)
    model = fit_surrogate(sites, settings)
    assert model.explained[: model.components] == pytest.approx(steps[-1].explained_variance_ratio_)

    def error(y, pair):
        held = (folds == fold for fold in range(10))
        return sum(((textbook_lssvm(x[~h], y[~h], x[h], *pair) - y[h]) ** 2).sum() for h in held)

    for column, y in enumerate(sites.outputs.T):
        best = min((error(y, pair), pair) for pair in product(*search_grid(settings)))[1]
        assert (model.penalties[column], model.squared_widths[column]) == best
        assert model.predict(new)[:, column] == pytest.approx(
            textbook_lssvm(x, y, steps.transform(new), *best)
        )
