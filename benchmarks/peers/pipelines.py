"""A model's own numbers in scikit-learn and SciPy, as an engineer without streamproc would run them."""

import numpy as np
from scipy.signal import savgol_filter
from sklearn.decomposition import PCA
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler


def _band(model, wavelengths):
    first, last = np.searchsorted(wavelengths, model.grid.wavelengths[[0, -1]])
    return slice(first, last + 1)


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
        "band": _band(model, wavelengths),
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


def folded_predictor(model, wavelengths):
    """`auto`, with the gift of its linear steps already folded: values, T² and Q for a batch."""
    equation, validity, band = model.equation, model.validity, _band(model, wavelengths)
    linear = _holding(LinearRegression(), coef_=equation.coefficients, intercept_=equation.intercept)
    pca = _holding(PCA(), components_=validity.axes, mean_=validity.mean)

    def predict(absorbance, times):
        spectra = absorbance[:, band].astype(float)
        squares, centred = pca.transform(spectra) ** 2, spectra - validity.mean
        t2, q = squares @ (1 / validity.variances), np.einsum("ij,ij->i", centred, centred) - squares.sum(1)
        if equation.restraint:
            spectra = equation.restraint(spectra)
        values = linear.predict(spectra)
        for kernel in equation.kernels:
            values += kernel(spectra)
        if equation.offset:
            values += equation.offset(times)
        return equation.gain * values + equation.bias, t2, q

    return predict
