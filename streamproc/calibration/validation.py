"""How well a model predicts samples that it never saw, and whether that makes it fit for use."""

import math
from dataclasses import dataclass

import numpy as np

from streamproc.domain.arrays import Floats, Indices, Times

BLOCKS = 5
LEAST_SKILL = 0.1
SPREAD_PER_MEDIAN = 1.4826  # a normal error's standard deviation, in median absolute errors
GROSS_SPREADS = 3.5  # Iglewicz and Hoaglin's limit on the modified z-score


@dataclass(frozen=True)
class Errors:
    count: int
    mae: float
    rmse: float
    bias: float  # predicted less lab
    worst: float
    r2: float
    mre: float | None  # mean relative error, as a share, without the zero references
    zero_references: int


@dataclass(frozen=True, eq=False)
class Validation:
    held_out: Floats  # a prediction for each sample by a model that never saw it; NaN for one left out
    errors: Errors
    skill: float  # the share of a constant guess's error that the model removes
    fit_for_use: bool
    verdict: str


def measure_errors(predicted: Floats, values: Floats) -> Errors:
    errors = predicted - values
    nonzero = values != 0
    return Errors(
        count=len(values),
        mae=float(np.abs(errors).mean()),
        rmse=float(np.sqrt((errors**2).mean())),
        bias=float(errors.mean()),
        worst=float(np.abs(errors).max()),
        r2=float(1 - (errors**2).mean() / values.var()) if values.var() else 0.0,
        mre=float(np.abs(errors[nonzero] / values[nonzero]).mean()) if nonzero.any() else None,
        zero_references=int((~nonzero).sum()),
    )


def split_blocks(absorbance: Floats, times: Times | None, count: int = BLOCKS) -> Indices:
    """A label for each sample: blocks of time, or without times every `count`-th sample.

    Replicates, which share a time or a spectrum, stay together. Bench samples are interleaved because
    they often come sorted by concentration.
    """
    if times is None:
        seen: dict[bytes, int] = {}
        return np.array([seen.setdefault(row.tobytes(), len(seen)) % count for row in absorbance])
    distinct, ranks = np.unique(times, return_inverse=True)
    return np.asarray(ranks * min(count, len(distinct)) // len(distinct))


def judge(held_out: Floats, values: Floats, unit: str) -> Validation:
    """A model is fit for use if it is clearly better than always guessing the median. NaN values are ignored."""
    judged = np.isfinite(held_out) & np.isfinite(values)
    predicted, lab = held_out[judged], values[judged]
    errors = measure_errors(predicted, lab)
    ours, guessed, gross = _winsorised(np.abs(predicted - lab), np.abs(lab - np.median(lab)))
    gains = guessed - ours
    skill = float(gains.mean() / guessed.mean()) if guessed.any() else 0.0
    beyond_chance = gains.mean() > gains.std() / math.sqrt(len(gains))
    fit_for_use = bool(skill >= LEAST_SKILL and beyond_chance)
    measured = f"on {errors.count} held-out samples its mean error is {errors.mae:.3g} {unit}".rstrip()
    if fit_for_use:
        verdict = f"Fit for use: {measured}, {skill:.0%} less than that of a constant guess."
        if gross > 0.1 * len(lab):
            verdict += f" That discounts {gross} results which both miss by far: check them for blunders."
    else:
        compared = "no better than" if skill <= 0 else "not clearly better than"
        verdict = (
            f"Not fit for use: {measured}, {compared} a constant guess. Check that lab results and spectra "
            "belong together, and add samples over a wider range of concentrations."
        )
    return Validation(held_out, errors, skill, fit_for_use, verdict)


def _winsorised(ours: Floats, guessed: Floats) -> tuple[Floats, Floats, int]:
    """Cap the extremes of two sets of errors alike, and count the results that both miss by far.

    Both predictors miss a lab's blunder, so the shared part of a gross miss says nothing about either.
    """
    limit = GROSS_SPREADS * SPREAD_PER_MEDIAN * max(np.median(ours), np.median(guessed)) or np.inf
    shared = np.maximum(np.minimum(ours, guessed) - limit, 0.0)
    ours, guessed = ours - shared, guessed - shared
    # Nor may a few odd spectra, or a single storm, decide.
    cap = max(np.quantile(ours, 0.9), np.quantile(guessed, 0.9)) or np.inf
    return np.minimum(ours, cap), np.minimum(guessed, cap), int(np.count_nonzero(shared))
