"""A response that bends with the amount of a matter that first came at some time, such as a new effluent.

The spectra alone show how much of that matter there is, so the few lab results since then need only give one slope.
"""

from typing import NamedTuple

import numpy as np

from streamproc.calibration.equation import SOFTPLUS, Kernel
from streamproc.chemometrics.lssvm import add_to_diagonal
from streamproc.domain.arrays import Floats, Mask

_SHARPNESS = 3.0  # the bend is then about as wide as the matter's usual amount


class Hinge(NamedTuple):
    """`softplus(weights @ features + shift)`, which is near zero below a knee and straight above it."""

    weights: Floats
    shift: float

    def __call__(self, features: Floats) -> Floats:
        return np.asarray(np.logaddexp(0, features @ self.weights + self.shift) / _SHARPNESS)

    def kernel(self, row: Floats, mean: Floats, slope: float) -> Kernel:
        """Give `slope` times the hinge. `row` holds its weights as coefficients on a spectrum less `mean`."""
        shift, weight = np.array([[self.shift - row @ mean], [slope / _SHARPNESS]])
        return Kernel(row[None], shift, np.ones((1, 1)), weight, SOFTPLUS)


def learn_hinge(features: Floats, after: Mask, ridge: float, knee: float) -> Hinge:
    """Measure the new matter by Fisher's discriminant, which ignores all that varied before it came.

    Its amount is 0 in the mean of the earlier samples, and 1 in that of the later ones. It bends at `knee`.
    """
    flat = Hinge(np.zeros(features.shape[1]), 0.0)
    if after.all() or not after.any():  # as in a fold of validation
        return flat
    before = features[~after].mean(axis=0)
    varied, moved = features[~after] - before, features[after].mean(axis=0) - before
    products = varied @ varied.T
    add_to_diagonal(products, np.array(ridge * len(varied)))
    direction = moved - np.linalg.solve(products, varied @ moved) @ varied
    if not (distance := float(moved @ direction)) > 1e-12:
        return flat
    weights = _SHARPNESS / distance * direction
    return Hinge(weights, -float(before @ weights) - _SHARPNESS * knee)
