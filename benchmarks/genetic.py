"""The wavelength GA beside the same GA on scikit-learn's PLS: `python -m benchmarks.genetic`."""

from functools import cache

import numpy as np
from sklearn import config_context
from sklearn.cross_decomposition import PLSRegression
from threadpoolctl import threadpool_limits

from benchmarks.papers.few_wavelengths import standards
from benchmarks.swarm import timed
from benchmarks.table import Row, print_table
from streamproc.chemometrics.genetic import Evolution, evolve
from streamproc.chemometrics.genetic_kernels import pls_cost

WAVELENGTHS = 6


def scikit_learn_cost(features, values, folds):
    """It judges no set twice, and reads every number of components off one fit for each fold."""

    @cache
    def rmse(channels):
        chosen, residuals = features[:, channels], np.empty((len(values), len(channels)))
        for held in (folds == fold for fold in np.unique(folds)):
            pls = PLSRegression(len(channels), scale=False).fit(chosen[~held], values[~held])
            scores = (chosen[held] - chosen[~held].mean(axis=0)) @ pls.x_rotations_
            path = np.cumsum(scores * pls.y_loadings_, axis=1) + values[~held].mean()
            residuals[held] = path - values[held, None]
        return np.sqrt((residuals**2).mean(axis=0)).min()

    return lambda population: np.array([rmse(tuple(sorted(row))) for row in population.tolist()])


def rows():
    samples, evolution = standards(0), Evolution()
    features, values, folds = samples.spectra.absorbance.astype(float), samples.values, np.arange(200) % 5
    costs = pls_cost(features, values, folds, WAVELENGTHS), scikit_learn_cost(features, values, folds)
    evolve(costs[0], features.shape[1], WAVELENGTHS, Evolution(generations=1))  # compiles
    with threadpool_limits(1), config_context(assume_finite=True, skip_parameter_validation=True):
        (ours, best), (peer, theirs) = (
            timed(evolve, cost, features.shape[1], WAVELENGTHS, evolution) for cost in costs
        )
    assert np.isclose(best.cost, theirs.cost, rtol=0.05), "both must find about as good a set"
    yield Row("ga-pls, 6 of 85 wavelengths, 200 samples", "the same GA on scikit-learn", ours, peer, "s", 20)


if __name__ == "__main__":
    print_table(rows())
