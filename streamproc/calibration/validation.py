"""How well a model predicts samples that it never saw, and whether that makes it fit for use."""

import math
from dataclasses import dataclass

import numpy as np

from streamproc.calibration.accuracy import TWOFOLD, Accuracy, is_concentration
from streamproc.domain.arrays import Floats, Indices, Mask, Times

BLOCKS = 5
LEAST_SKILL = 0.1
LEAST_R2 = 0.5  # an error of 1 / √2 standard deviations: the usual floor for a spectroscopic calibration
_CLEAR_R2 = 0.75  # without the worst samples, to show that only those spoil it
LEAST_WITHIN = 0.8  # of the samples within the accuracy: nine in ten, less what chance takes from a few dozen
_LEAST_WITHIN_TWOFOLD = 0.6  # lower, since near the detection limit no method is within twofold
MOST_CONTRADICTED = 1 / 3
_CLUSTERED = 0.85  # of the variance lying between two groups. An even spread has 0.75, and a normal one 0.64
SPREAD_PER_MEDIAN = 1.4826  # a normal error's standard deviation, in median absolute errors
GROSS_FACTOR = 1.7  # with a laboratory's scatter, that still catches a twofold mistake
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


@dataclass(frozen=True)
class RangeErrors:
    """The errors of the samples whose lab values lie in one range."""

    lowest: float
    highest: float
    errors: Errors
    within: float | None  # the share that meets the accuracy, where one applies


@dataclass(frozen=True, eq=False)
class Validation:
    held_out: Floats  # a prediction for each sample by a model that never saw it; NaN for one left out
    errors: Errors
    skill: float  # the share of a constant guess's error that the model removes
    fit_for_use: bool
    verdict: str
    ranges: tuple[RangeErrors, ...] | None = None  # from low to high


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


def judge(
    held_out: Floats,
    values: Floats,
    unit: str,
    accuracy: Accuracy | None = None,
    contradicted: int = 0,
    established: bool = False,
) -> Validation:
    """Decide whether a model is fit for use, by the tests of docs/calibration.md. NaN values are ignored.

    `contradicted` counts the results that were left out as gross mistakes. An `established` model has passed
    before, and does not fail for the few samples that it missed when their water was new to it.
    """
    judged = np.isfinite(held_out) & np.isfinite(values)
    predicted, lab = held_out[judged], values[judged]
    errors, ranges = measure_errors(predicted, lab), _by_range(predicted, lab, unit, accuracy)
    skill, beyond_chance = _skill(predicted, lab, np.median(lab))
    needed, within = describe_accuracy(accuracy, unit), _share_within(predicted, lab, unit, accuracy)
    least_within = LEAST_WITHIN if accuracy else _LEAST_WITHIN_TWOFOLD
    weak = [one for one in ranges if one.within is not None and one.within < LEAST_WITHIN]
    trimmed = _trimmed_r2(predicted, lab)
    excused = trimmed >= LEAST_R2 if established else errors.r2 >= LEAST_R2 / 2 and trimmed >= _CLEAR_R2
    text = f"on {errors.count} held-out samples its mean error is {errors.mae:.3g} {unit}".rstrip()
    widen = "Check that lab results and spectra belong together, and add samples over a wider range"
    fault = None
    if contradicted > MOST_CONTRADICTED * (contradicted + len(lab)):
        fault = f"but {contradicted} other results contradict these, too many to tell which are right"
    elif skill < LEAST_SKILL or not beyond_chance:
        compared = "no better than" if skill <= 0 else "not clearly better than"
        fault = f"{compared} a constant guess. {widen} of concentrations"
    elif errors.r2 < LEAST_R2 and not excused:
        fault = f"and its R² is only {errors.r2:z.2f}, where {LEAST_R2} is needed. {widen} of concentrations"
    elif (groups := _two_groups(lab)) is not None and _skill(predicted, lab, groups)[0] < LEAST_SKILL:
        fault = (
            f"but it only tells two groups apart, near {groups.min():.3g} and {groups.max():.3g}, and follows "
            "nothing within them. Add samples between the two"
        )
    elif within is not None and within < least_within:
        fault = f"and only {within:.0%} of them are within {needed}, where {least_within:.0%} are needed"
    if fault:
        return Validation(held_out, errors, skill, False, f"Not fit for use: {text}, {fault}.", ranges)
    verdict = f"Fit for use: {text}, {skill:.0%} less than that of a constant guess."
    if errors.r2 < LEAST_R2:
        verdict += f" A few large misses lower its R² from {trimmed:.2f} to {errors.r2:z.2f}."
    if accuracy and within is not None:
        verdict += f" {within:.0%} of them are within {needed}."
    if weak:
        spans = ", ".join(f"{one.lowest:.3g} to {one.highest:.3g}" for one in weak)
        verdict += f" It is often not within {needed} at {spans} {unit}".rstrip() + "."
    return Validation(held_out, errors, skill, True, verdict, ranges)


def describe_accuracy(accuracy: Accuracy | None, unit: str) -> str:
    return accuracy.describe(unit) if accuracy else "twofold"


def _by_range(
    predicted: Floats, lab: Floats, unit: str, accuracy: Accuracy | None
) -> tuple[RangeErrors, ...]:
    """Two to five ranges with equally many samples."""
    parts = np.array_split(np.argsort(lab, kind="stable"), np.clip(len(lab) // 8, 2, 5))
    return tuple(
        RangeErrors(
            float(lab[rows[0]]),
            float(lab[rows[-1]]),
            measure_errors(predicted[rows], lab[rows]),
            _share_within(predicted[rows], lab[rows], unit, accuracy),
        )
        for rows in parts
        if len(rows)
    )


def _share_within(predicted: Floats, lab: Floats, unit: str, accuracy: Accuracy | None) -> float | None:
    """A lab value of zero counts only against an amount, since no ratio to it exists."""
    within: Mask
    if accuracy:
        allowed = accuracy.allowed(lab)
        within = (np.abs(predicted - lab) <= allowed)[allowed > 0]
    else:
        within = ((lab / TWOFOLD <= predicted) & (predicted <= lab * TWOFOLD))[lab > 0]
    return float(within.mean()) if len(within) and (accuracy or is_concentration(unit)) else None


def _skill(predicted: Floats, lab: Floats, guess: Floats | np.floating) -> tuple[float, bool]:
    """The share of the guess's error that the model removes, and whether that exceeds its standard error."""
    ours, guessed = _winsorised(np.abs(predicted - lab), np.abs(lab - guess))
    gains = guessed - ours
    skill = float(gains.mean() / guessed.mean()) if guessed.any() else 0.0
    return skill, bool(gains.mean() > gains.std() / math.sqrt(len(gains)))


def _trimmed_r2(predicted: Floats, lab: Floats) -> float:
    """R² without the worst twentieth of the samples."""
    rows = np.argsort(np.abs(predicted - lab))[: -math.ceil(len(lab) / 20)]
    return measure_errors(predicted[rows], lab[rows]).r2


def _two_groups(lab: Floats) -> Floats | None:
    """The median of each sample's group, if the lab values fall into two. A few storm samples are no group."""
    ordered, count = np.sort(lab) - lab.mean(), len(lab)
    sizes = np.arange(1, count)
    between = ordered.cumsum()[:-1] ** 2 * count / (sizes * (count - sizes))
    low = int(between.argmax()) + 1
    if between.max() <= _CLUSTERED * (ordered**2).sum() or min(low, count - low) < max(4, count / 10):
        return None
    high = lab >= np.sort(lab)[low]
    return np.asarray(np.where(high, np.median(lab[high]), np.median(lab[~high])))


def _winsorised(ours: Floats, guessed: Floats) -> tuple[Floats, Floats]:
    """Cap the extremes of two sets of errors alike.

    Both predictors miss a lab's blunder, so the shared part of a gross miss says nothing about either.
    """
    limit = GROSS_SPREADS * SPREAD_PER_MEDIAN * max(np.median(ours), np.median(guessed)) or np.inf
    shared = np.maximum(np.minimum(ours, guessed) - limit, 0.0)
    ours, guessed = ours - shared, guessed - shared
    # Nor may a few odd spectra, or a single storm, decide.
    cap = max(np.quantile(ours, 0.9), np.quantile(guessed, 0.9)) or np.inf
    return np.minimum(ours, cap), np.minimum(guessed, cap)
