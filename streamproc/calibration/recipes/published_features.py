"""The features of Tang et al. (2015): denoise, correct for turbidity, standardise, and perhaps PCA."""

from typing import Annotated, Any, NamedTuple

import msgspec
import numpy as np

from streamproc.calibration.recipe import Count, NotNegative, Preprocessed, Settings
from streamproc.calibration.training import TrainingSet
from streamproc.chemometrics import preprocessing
from streamproc.chemometrics.projection import Projection
from streamproc.domain.arrays import Floats

_NARROWEST_SCATTER_BAND_NM = 100.0  # a power law fitted on less cannot be carried into the ultraviolet


class FeatureSettings(Settings, frozen=True):
    smoothing_nm: Annotated[float, msgspec.Meta(ge=0, le=200)] = 10.0  # Savitzky-Golay window; 0 for none
    derivative: Annotated[int, msgspec.Meta(ge=0, le=2)] = 0
    turbidity_from_nm: NotNegative | None = 450.0  # where only particles attenuate; None for no correction
    components: NotNegative = 0.0  # PCA to this many, or below 1 to this share of the variance; 0 for no PCA
    max_features: Count = 256  # without PCA, a finer spectrum is thinned to this after smoothing


class Features(NamedTuple):
    steps: Projection
    values: Floats
    explained_variance: Floats | None


def learn_features(data: TrainingSet, settings: FeatureSettings) -> Features:
    steps, channels, _ = _cleaning(data.wavelengths, settings)
    spaced = channels if settings.components else min(channels, settings.max_features)
    scatter = np.arange(len(data.grid), len(steps.shift))
    kept = np.append(np.linspace(0, channels - 1, spaced).round().astype(np.intp), scatter)
    steps = steps.then(preprocessing.select(len(steps.shift), kept))
    steps = steps.then(preprocessing.standardise(steps(data.absorbance)))
    shares = None
    if settings.components:
        components, shares = preprocessing.principal_components(steps(data.absorbance), settings.components)
        steps = steps.then(components)
    return Features(steps, steps(data.absorbance), shares)


def show_features(data: TrainingSet, settings: FeatureSettings, _: dict[str, Any]) -> Preprocessed:
    steps, channels, words = _cleaning(data.wavelengths, settings)
    cleaned = steps(data.absorbance)[:, :channels]
    return Preprocessed(data.wavelengths[:channels], cleaned, ", ".join(words) or "as measured")


def _cleaning(wavelengths: Floats, settings: FeatureSettings) -> tuple[Projection, int, list[str]]:
    """Give the preprocessing steps, how many of their first channels are useful, and their description."""
    window = preprocessing.window_channels(wavelengths, settings.smoothing_nm)
    steps = preprocessing.savitzky_golay(wavelengths, window, deriv=settings.derivative)
    words = [f"smoothed over {settings.smoothing_nm:g} nm"] if window > 3 else []
    start = settings.turbidity_from_nm
    if settings.derivative:  # which removes most of the scatter by itself
        words.append(("first", "second")[settings.derivative - 1] + " derivative")
    elif start is not None and wavelengths[0] < start <= wavelengths[-1] - _NARROWEST_SCATTER_BAND_NM:
        steps = steps.then(preprocessing.turbidity_correction(wavelengths, start))
        words.append(f"corrected for turbidity from {start:g} nm up")
        # Only noise is left where the scatter was fitted, and standardising would blow it up.
        return steps, int(np.searchsorted(wavelengths, start)), words
    return steps, len(wavelengths), words
