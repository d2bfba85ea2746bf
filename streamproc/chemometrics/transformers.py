"""The preprocessing steps as scikit-learn transformers. Without `wavelengths`, channels count 1, 2, 3, ..."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from streamproc.chemometrics.preprocessing import savitzky_golay, turbidity_correction
from streamproc.chemometrics.resampling import interpolation_taps, resample
from streamproc.domain.arrays import Floats
from streamproc.domain.grid import Grid


class _SpectralStep(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator, ABC):  # type: ignore[misc]
    wavelengths: ArrayLike | None

    def fit(self, X: ArrayLike, y: Any = None) -> Self:
        channels = self._checked(X, reset=True).shape[1]
        grid = Grid(np.arange(channels) + 1 if self.wavelengths is None else self.wavelengths)
        if len(grid) != channels:
            raise ValueError(f"{len(grid)} wavelengths were given for spectra of {channels} channels")
        self.wavelengths_ = grid.wavelengths
        self._n_features_out = self._apply(np.zeros((1, channels))).shape[1]
        return self

    def transform(self, X: ArrayLike) -> Floats:
        check_is_fitted(self)
        return self._apply(self._checked(X, reset=False))

    def _checked(self, spectra: ArrayLike, reset: bool) -> Floats:
        finite = "allow-nan" if self.__sklearn_tags__().input_tags.allow_nan else True
        checked = validate_data(self, spectra, reset=reset, dtype=np.float64, ensure_all_finite=finite)
        return np.asarray(checked)

    @abstractmethod
    def _apply(self, spectra: Floats) -> Floats: ...


@dataclass(eq=False, repr=False)
class SavitzkyGolay(_SpectralStep):
    """Smoothing, or a derivative per nm, with the parameters of SciPy's `savgol_filter`."""

    window_length: int = 5
    polyorder: int = 2
    deriv: int = 0
    wavelengths: ArrayLike | None = None

    def _apply(self, spectra: Floats) -> Floats:
        if not 0 <= self.deriv <= self.polyorder < self.window_length:
            raise ValueError("expected 0 <= deriv <= polyorder < window_length")
        return savitzky_golay(self.wavelengths_, self.window_length, self.polyorder, self.deriv)(spectra)


@dataclass(eq=False, repr=False)
class TurbidityCorrection(_SpectralStep):
    """Subtracts an offset and a power law fitted above `from_nm` (by default, in the upper half of the grid).

    With `keep_scatter`, their two amounts are added as the last features, since particles carry COD too.
    """

    wavelengths: ArrayLike | None = None
    from_nm: float | None = None
    exponent: float = 1.0
    keep_scatter: bool = True

    def _apply(self, spectra: Floats) -> Floats:
        from_nm = float(np.median(self.wavelengths_)) if self.from_nm is None else self.from_nm
        if from_nm > self.wavelengths_[-1]:
            raise ValueError(f"the spectra end before from_nm={from_nm:g}")
        corrected = turbidity_correction(self.wavelengths_, from_nm, self.exponent)(spectra)
        return corrected if self.keep_scatter else corrected[:, :-2]


@dataclass(eq=False, repr=False)
class Resample(_SpectralStep):
    """Interpolates onto `target`, which also cuts out a band and drops a probe's NaN edges."""

    wavelengths: ArrayLike | None = None
    target: ArrayLike | None = None

    def _apply(self, spectra: Floats) -> Floats:
        target = self.wavelengths_ if self.target is None else Grid(self.target).wavelengths
        if not interpolation_taps(self.wavelengths_, target).covered.all():
            raise ValueError("the spectra do not cover all the target wavelengths")
        return resample(spectra, self.wavelengths_, target)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags
