"""A model's own numbers in scikit-learn and SciPy, as an engineer without streamproc would run them."""

import numpy as np
from scipy.signal import savgol_filter
from sklearn.decomposition import PCA
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

from benchmarks.peers.numpy_model import NumpyModel, band_of


def _clean(absorbance, band, window, shapes, amounts):
    smooth = savgol_filter(absorbance[:, band].astype(float), window, 2)
    scatter = smooth @ amounts.T
    return np.hstack([smooth[:, : len(shapes)] - scatter @ shapes.T, scatter])


def published_pipeline(model, wavelengths):
    """`pca-pso-lssvm`: smoothing, turbidity correction, scaling, PCA and the kernel. Add the bias after."""
    nm, settings = model.grid.wavelengths, model.settings
    shapes = np.column_stack([np.ones(len(nm)), nm[-1] / nm])
    visible = nm >= settings["turbidity_from_nm"]
    cleaning = {
        "band": band_of(model, wavelengths),
        "window": 2 * round(settings["smoothing_nm"] / (nm[1] - nm[0]) / 2) + 1,
        "shapes": shapes[~visible],
        "amounts": np.linalg.pinv(shapes * visible[:, None]),
    }
    pipeline = make_pipeline(
        FunctionTransformer(_clean, kw_args=cleaning),
        StandardScaler(),
        PCA(model.chosen["components"], svd_solver="full"),
        KernelRidge(kernel="rbf", gamma=1 / model.chosen["width"]),
    ).fit(model.samples.spectra.absorbance, model.samples.values)
    [kernel] = model.equation.kernels
    pipeline[-1].dual_coef_ = kernel.weights
    return pipeline, model.equation.intercept


def _holding(estimator, **fitted):
    vars(estimator).update(fitted)
    return estimator


class ScikitLearnModel(NumpyModel):
    """The same numbers, with the regression and the PCA held by scikit-learn's estimators."""

    def __init__(self, model, wavelengths):
        super().__init__(model, wavelengths)
        equation, axes = model.equation, model.validity.axes
        self.regression = _holding(
            LinearRegression(), coef_=equation.coefficients, intercept_=equation.intercept
        )
        self.pca = _holding(PCA(), components_=axes, mean_=np.zeros(axes.shape[1]))

    def linear_term(self, spectra):
        return self.regression.predict(spectra)

    def principal_scores(self, centred):
        return self.pca.transform(centred)
