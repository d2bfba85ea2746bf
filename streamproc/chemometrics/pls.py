"""Partial least squares for one analyte (Wold's PLS1), giving every number of components in one pass."""

import numpy as np

from streamproc.domain.arrays import Floats, Indices


def pls_path(features: Floats, values: Floats, components: int) -> tuple[Floats, Floats]:
    """Coefficients (a row for 1, 2, ... components) and intercepts. Features are centred, not scaled."""
    mean = features.mean(axis=0)
    centred = features - mean
    covariance = centred.T @ (values - values.mean())
    exhausted = 1e-12 * np.linalg.norm(covariance)
    rotations, loadings, steps = np.zeros((3, components, features.shape[1]))
    for component in range(min(components, len(values) - 1, features.shape[1])):
        if np.linalg.norm(covariance) <= exhausted:
            break
        rotation = covariance - (loadings @ covariance) @ rotations
        scores = centred @ rotation
        size = scores @ scores
        slope = covariance @ rotation / size
        rotations[component], loadings[component] = rotation, scores @ centred / size
        steps[component] = slope * rotation
        covariance = covariance - slope * size * loadings[component]
    coefficients = np.cumsum(steps, axis=0)
    return coefficients, values.mean() - coefficients @ mean


def cross_validated_rmse(features: Floats, values: Floats, components: int, folds: Indices) -> Floats:
    """The held-out error with 1, 2, ... components. `folds` labels the samples."""
    residuals = np.empty((len(values), components))
    for fold in np.unique(folds):
        held = folds == fold
        coefficients, intercepts = pls_path(features[~held], values[~held], components)
        residuals[held] = values[held, None] - features[held] @ coefficients.T - intercepts
    errors: Floats = np.sqrt((residuals**2).mean(axis=0))
    return errors
