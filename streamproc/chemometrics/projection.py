"""Affine maps of spectra. Training applies one, and scoring uses the same one folded into a matrix."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from streamproc.domain.arrays import Floats


@dataclass(frozen=True, eq=False)
class Projection:
    """`features = factors[-1] @ ... @ factors[0] @ spectrum + shift`.

    Factors are NumPy or SciPy sparse matrices. They stay apart until `fold`, so that a chain of steps on
    thousands of channels never builds a square matrix.
    """

    factors: tuple[Any, ...]
    shift: Floats

    @classmethod
    def linear(cls, *factors: Any) -> "Projection":
        return cls(factors, np.zeros(factors[-1].shape[0]))

    def __call__(self, spectra: Floats) -> Floats:
        columns = spectra.T
        for factor in self.factors:
            columns = factor @ columns
        return np.ascontiguousarray(columns.T + self.shift)

    def then(self, step: "Projection") -> "Projection":
        return Projection(self.factors + step.factors, step(self.shift[None])[0])

    def fold(self, rows: Floats | None = None) -> tuple[Floats, Floats]:
        """The matrix and shift that give `rows @ features` (or all features) straight from a spectrum."""
        matrix = np.eye(len(self.shift)) if rows is None else rows
        shift = matrix @ self.shift
        for factor in reversed(self.factors):
            matrix = matrix @ factor
        return np.ascontiguousarray(matrix), shift
