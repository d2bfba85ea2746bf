"""A model's own numbers in plain NumPy, as an engineer without streamproc would run them."""

import numpy as np


def band_of(model, wavelengths):
    first, last = np.searchsorted(wavelengths, model.grid.wavelengths[[0, -1]])
    return slice(first, last + 1)


class NumpyModel:
    """A model's folded coefficients in plain NumPy. It has no probe checks and no check of the unit."""

    def __init__(self, model, wavelengths):
        self.model, self.band = model.without_samples(), band_of(model, wavelengths)

    def linear_term(self, spectra):
        return spectra @ self.model.equation.coefficients + self.model.equation.intercept

    def principal_scores(self, centred):
        return centred @ self.model.validity.axes.T

    def __call__(self, absorbance, times):
        """For each spectrum: the value, the interval's half-width, and whether it is outside the calibration."""
        equation, validity = self.model.equation, self.model.validity
        spectra = absorbance[:, self.band].astype(float, copy=False)
        centred = spectra - validity.mean
        squares = self.principal_scores(centred) ** 2
        t2 = squares @ (1 / validity.variances) / validity.t2_limit
        q = (np.einsum("ij,ij->i", centred, centred) - squares.sum(axis=1)) / validity.q_limit
        if equation.restraint:
            spectra = equation.restraint(spectra)
        values = self.linear_term(spectra)
        for kernel in equation.kernels:
            values += kernel(spectra)
        if equation.offset:
            values += equation.offset(times)
        outside = (t2 > 1) | (q > 1)
        values = equation.gain * values + equation.bias
        return values, self.model.interval.half_width(t2, q, values), outside
