import doctest

import numpy as np
import pytest
from sklearn.decomposition import PCA
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator

from streamproc import LSSVM, PSOLSSVM, GASelector, PSOSearch, Resample, SavitzkyGolay, TurbidityCorrection
from streamproc.chemometrics import estimators
from tests.support.mixtures import PROBE, mixtures


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.parametrize(
    "estimator",
    [
        LSSVM(),
        LSSVM("rbf"),
        PSOLSSVM(particles=8, iterations=3),
        GASelector(generations=5),
        PSOSearch(LSSVM(), {"penalty": (1.0, 100.0)}, cv=2, particles=2, iterations=1),
        SavitzkyGolay(),
        TurbidityCorrection(),
        Resample(),
    ],
    ids=lambda estimator: type(estimator).__name__,
)
def test_scikit_learns_contract_holds(estimator):
    check_estimator(estimator)


def test_the_docstring_example_runs():
    results = doctest.testmod(estimators)
    assert results.attempted
    assert not results.failed


def test_a_swarm_tunes_a_pipeline_over_spectra_with_nan_edges():
    samples, new, band = mixtures(), mixtures(seed=3), np.arange(221, 700, 5)
    samples.spectra.absorbance[:, -4:] = np.nan
    steps = (
        Resample(PROBE.wavelengths, band),
        SavitzkyGolay(),
        TurbidityCorrection(band),
        PCA(),
        LSSVM("linear"),
    )
    bounds = {"pca__n_components": (1, 4), "lssvm__penalty": (1e-6, 10.0)}
    search = PSOSearch(make_pipeline(*steps), bounds, cv=3, particles=5, iterations=3)
    search.fit(samples.spectra.absorbance, samples.values)
    assert search.best_params_["pca__n_components"] in (2, 3, 4)
    assert search.score(new.spectra.absorbance, new.values) > 0.99


def test_a_linear_term_extrapolates_where_rbf_alone_falls_back():
    line = np.linspace(0, 1, 20)[:, None]
    far = [LSSVM(kernel).fit(line, 10 * line[:, 0]).predict([[5.0]])[0] for kernel in ("rbf", "linear+rbf")]
    assert far[0] == pytest.approx(5, abs=0.1)
    assert far[1] > 40
