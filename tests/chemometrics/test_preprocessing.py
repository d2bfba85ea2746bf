import numpy as np
import pytest
from scipy.signal import savgol_filter
from sklearn.decomposition import PCA

from streamproc.chemometrics import preprocessing
from streamproc.chemometrics.resampling import resample

NM = 200 + 2.5 * np.arange(120)
SPECTRA = np.random.default_rng(0).normal(size=(15, 120)).cumsum(axis=1)


@pytest.mark.parametrize(("window", "order", "deriv"), [(5, 2, 0), (9, 2, 1), (11, 3, 2)])
def test_savitzky_golay_is_scipys_on_an_even_grid(window, order, deriv):
    ours = preprocessing.savitzky_golay(NM, window, order, deriv)(SPECTRA)
    assert ours == pytest.approx(savgol_filter(SPECTRA, window, order, deriv, delta=2.5), abs=1e-9)


def test_a_derivative_is_per_nm_on_an_uneven_grid():
    uneven = NM + np.random.default_rng(0).uniform(0, 2, 120)
    assert preprocessing.savitzky_golay(uneven, 7, deriv=1)(uneven[None] ** 2)[0] == pytest.approx(2 * uneven)


def test_turbidity_correction_leaves_the_dissolved_part_and_keeps_the_scatter():
    dissolved = np.maximum(350 - NM, 0)
    turbid = dissolved + 2 + 7 * (NM / NM[-1]) ** -1.3
    assert preprocessing.turbidity_correction(NM, 400, 1.3)(turbid[None])[0] == pytest.approx(
        [*dissolved, 2, 7], abs=1e-9
    )


@pytest.mark.parametrize("channels", [10, 120])
def test_principal_components_are_scikit_learns(channels):
    features = SPECTRA[:, :channels]
    steps, shares = preprocessing.principal_components(features, 0.95)
    theirs = PCA(0.95).fit(features)
    assert np.abs(steps(features)) == pytest.approx(np.abs(theirs.transform(features)))
    assert shares[: theirs.n_components_] == pytest.approx(theirs.explained_variance_ratio_)


def test_a_folded_chain_does_what_its_steps_do():
    chain = preprocessing.savitzky_golay(NM, 7).then(preprocessing.turbidity_correction(NM, 400))
    cleaned = chain(SPECTRA)
    scaling = preprocessing.standardise(cleaned)
    components, _ = preprocessing.principal_components(scaling(cleaned), 4)
    matrix, shift = chain.then(scaling).then(components).fold()
    assert SPECTRA @ matrix.T + shift == pytest.approx(components(scaling(cleaned)))


def test_resampling_makes_nothing_up():
    source, target = np.array([200, 202, 204, 300.0]), np.array([199, 201.5, 202, 203, 250, 300, 301])
    resampled = resample(np.array([[1, 5, np.nan, 7]]), source, target)
    np.testing.assert_array_equal(resampled, [[np.nan, 4, 5, np.nan, np.nan, 7, np.nan]])
