"""The calibration samples that deserve a second look, each with its reason."""

from dataclasses import dataclass

import numpy as np

from streamproc.calibration.model import Model
from streamproc.calibration.samples import MEASURED
from streamproc.calibration.validation import GROSS_SPREADS, SPREAD_PER_MEDIAN

LOW_WEIGHT = 0.5


@dataclass(frozen=True, slots=True)
class Outlier:
    row: int
    name: str
    value: float
    predicted: float
    why: str


def sample_names(model: Model) -> list[str]:
    """The sampling time in UTC, and the sample's own name where it has one."""
    spectra = model.samples.spectra
    if spectra.times is None:
        return list(model.samples.names)
    times = [name.replace("T", " ").removesuffix("Z").removesuffix(":00") for name in model.samples.names]
    return [
        f"{own} {time}".strip() for own, time in zip(spectra.samples or [""] * len(times), times, strict=True)
    ]


def find_outliers(model: Model) -> list[Outlier]:
    """List the outliers, largest error first. A censored result counts only if the prediction is beyond its limit."""
    if model.validation is None or not len(model.samples):
        return []
    samples, predicted = model.samples, model.validation.held_out
    misses = predicted - samples.values
    judged = misses[(samples.censored == MEASURED) & np.isfinite(misses)]
    if not judged.size:
        return []
    misses = np.abs(np.where(misses * samples.censored > 0, 0, misses))
    # The median error, as a normal spread. The floor keeps a near-perfect fit from naming its rounding.
    usual = max(
        SPREAD_PER_MEDIAN * float(np.median(np.abs(judged))), 1e-3 * float(samples.values.std()), 1e-300
    )
    weights = np.ones(len(samples)) if model.weights is None else model.weights
    unlike = np.zeros(len(samples), dtype=bool)
    if model.validity:
        unlike = np.fmax(*model.validity.distances(model.equation.band(samples.spectra))) > 1

    found = []
    for row, name in enumerate(sample_names(model)):
        reasons = []
        if misses[row] > GROSS_SPREADS * usual:
            reasons.append(f"missed by {misses[row] / usual:.1f} times the usual spread")
        if samples.censored[row] == MEASURED and weights[row] < LOW_WEIGHT:
            reasons.append(f"weighs {weights[row]:.0%} in the fit" if weights[row] else "left out of the fit")
        if unlike[row]:
            reasons.append("unusual spectrum")
        if reasons:
            found.append(Outlier(row, name, samples.values[row], predicted[row], "; ".join(reasons)))
    return sorted(found, key=lambda outlier: -np.nan_to_num(misses[outlier.row]))
