"""Correcting a borrowed model or a bare equation by a station's first few lab results."""

from dataclasses import replace

import numpy as np

from streamproc.calibration.interval import Interval, covering_width
from streamproc.calibration.model import Model
from streamproc.calibration.samples import MEASURED, Samples
from streamproc.domain.arrays import Floats

# What is believed before any result, as shares of a typical value: one standard deviation of each.
_GAIN_DOUBT, _OFFSET_DOUBT, _LAB_NOISE = 0.5, 0.25, 0.1
_ENOUGH_FOR_INTERVAL = 4


def correct(model: Model, samples: Samples) -> tuple[Model, str]:
    predicted = model.equation.predict(samples.spectra)
    used = np.isfinite(predicted) & (samples.censored == MEASURED)
    predicted, values = predicted[used], samples.values[used]
    if not len(values):
        return model, "no lab result is left to correct the provisional model by"
    gain, offset = _line(predicted, values)
    corrected = model.corrected(gain, offset, abs(gain) * model.interval.scale)
    if len(values) >= _ENOUGH_FOR_INTERVAL:
        lines = np.array(
            [_line(np.delete(predicted, row), np.delete(values, row)) for row in range(len(values))]
        )
        # These errors include whatever is unfamiliar about this site, so distance must not widen them again.
        interval = Interval(covering_width(lines[:, 0] * predicted + lines[:, 1] - values), 0.0, 0.0)
        corrected = replace(corrected, interval=interval)
    return corrected, f"provisional model corrected by {len(values)} lab results: × {gain:.3g} {offset:+.3g}"


def _line(predicted: Floats, values: Floats) -> tuple[float, float]:
    """A robust line, drawn towards leaving the model as it is, so that one result is enough to start."""
    size = float(np.median(np.abs(values))) or 1.0
    design = np.column_stack([predicted / size, np.ones(len(values))])
    gaps = (values - predicted) / size
    prior = np.diag((_LAB_NOISE / np.array([_GAIN_DOUBT, _OFFSET_DOUBT])) ** 2)
    change = np.array([0.0, np.median(gaps)])
    for _ in range(20):
        weights = 1 / np.maximum(1.0, np.abs(gaps - design @ change) / _LAB_NOISE)  # Huber's
        change = np.linalg.solve(design.T * weights @ design + prior, design.T @ (weights * gaps))
    return 1 + float(change[0]), size * float(change[1])
