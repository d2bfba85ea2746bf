"""Comparing the champion's settings with a challenger's, on recent samples that neither was fitted on."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import pairwise

import numpy as np

from streamproc.calibration.equation import SOFTPLUS, Equation
from streamproc.calibration.fitting import refit, try_refit, try_search, tune
from streamproc.calibration.model import Model
from streamproc.calibration.network.pooling import Borrowed
from streamproc.calibration.samples import MEASURED, Samples
from streamproc.domain.arrays import Mask
from streamproc.domain.errors import InputError
from streamproc.station.settings import FEWEST_SAMPLES

_ROUNDS = 5  # each costs a fit of both sides

Fit = Callable[[Samples], Equation]


@dataclass(frozen=True, slots=True)
class Contest:
    count: int
    error: float  # mean absolute; infinite for a model that cannot read these spectra
    challenger_error: float
    standard_error: float  # of their difference

    def describe(self, unit: str, challenger_won: bool, review: bool) -> str:
        ours, theirs = (
            f"{error:.3g} {unit}".strip() if np.isfinite(error) else "no value"
            for error in (self.error, self.challenger_error)
        )
        if review:
            outcome = "the re-tune is rolled back" if challenger_won else "the re-tuned model stays, refitted"
            return (
                f"on the {self.count} results since the re-tune, its mean error was {ours} against {theirs} "
                f"for the settings it replaced: {outcome}"
            )
        outcome = "the challenger takes over" if challenger_won else "the current model stays"
        if not challenger_won and self.challenger_error < self.error:
            outcome = f"so small a gain could be chance, and {outcome}"
        return (
            f"on the last {self.count} results, each predicted from earlier samples only, the PSO challenger's "
            f"mean error was {theirs} against the current model's {ours}: {outcome}"
        )


def challenge(
    champion: Model,
    challenger: Model | None,
    samples: Samples,
    trusted: Mask,
    holdout: int,
    margin: float,
    seed: int,
    borrowed: Borrowed | None = None,
    changed: bool = False,
) -> tuple[Model, str, bool]:
    """The winner refitted on all samples, the evidence, and whether the winner is the challenger.

    In a review the challenger is given. In a re-tune it is a new search before each round, and after a win one on
    all samples: a single search without the held-out samples would miss the very change that called for it.
    With a `margin` the challenger must also win by more than chance. With `changed` it searches for a change too.
    Settings concern only the station's own fit, so they are compared without the `borrowed` samples.
    """
    settings = champion.settings
    if changed and champion.recipe == "auto":  # where nothing has changed, these only cost accuracy and time
        settings = settings | {name: True for name in ("bend", "change") if settings.get(name) is None}
    recipe = champion.recipe, seed, settings

    def searched(known: Samples) -> Equation:
        return try_search(known, *recipe, trusted[: len(known)])

    rival = partial(try_refit, challenger) if challenger else searched
    contest = run_contest(partial(try_refit, champion), rival, samples, hold_out(samples, holdout))
    if margin:
        scale = min(model.interval.scale for model in (champion, challenger or champion))
        margin = max(margin * scale, contest.standard_error)
    won = contest.challenger_error + margin < contest.error
    if won and not challenger:
        winner = tune(samples, *recipe, accuracy=champion.accuracy, trusted=trusted, borrowed=borrowed)
    else:
        winner = refit(challenger if won and challenger else champion, samples, trusted, borrowed)
    evidence = contest.describe(samples.unit, won, review=challenger is not None)
    if won and not challenger and any(kernel.degree == SOFTPLUS for kernel in winner.equation.kernels):
        evidence += ", with a response that bends"
    return winner, evidence, won


def hold_out(samples: Samples, wanted: int) -> list[int]:
    """The row at which each round's samples start. Replicates stay together, and a third at most is held."""
    times = samples.spectra.times
    firsts = np.arange(len(samples)) if times is None else np.unique(times, return_index=True)[1]
    count = min(wanted, len(firsts) // 3, len(firsts) - FEWEST_SAMPLES)
    if count < 2:
        raise InputError(f"{len(firsts)} samples are too few to keep some back for a fair comparison")
    # The newest rounds are the shortest, since after a change each further sample teaches a search much.
    before_end = np.maximum(np.geomspace(1, count, _ROUNDS).round(), np.arange(1, _ROUNDS + 1))
    return [int(firsts[-back]) for back in np.unique(np.minimum(before_end, count)).astype(int)[::-1]]


def run_contest(champion: Fit, challenger: Fit, samples: Samples, starts: list[int]) -> Contest:
    """Both are fitted on all that came before each round, as the station would have done."""
    errors = np.array([_forward_errors(fit, samples, starts) for fit in (champion, challenger)])
    readable = np.isfinite(errors).any(axis=0)
    if not readable.any():
        raise InputError("neither model can read the recent samples")
    error, challenger_error = errors[:, readable].mean(axis=1)
    gaps = np.diff(errors[:, np.isfinite(errors).all(axis=0)], axis=0)[0]
    standard_error = gaps.std(ddof=1) / np.sqrt(len(gaps)) if len(gaps) > 1 else 0.0
    return Contest(int(readable.sum()), float(error), float(challenger_error), float(standard_error))


def _forward_errors(fit: Fit, samples: Samples, starts: list[int]) -> list[float]:
    errors: list[float] = []
    for start, end in pairwise([*starts, len(samples)]):
        held = samples.take(slice(start, end))
        try:
            gap = fit(samples.take(slice(start))).predict(held.spectra) - held.values
        except InputError:  # its band is not on the new probe
            gap = np.full(len(held), np.nan)
        # A prediction on the right side of a detection limit is no error.
        gap[(held.censored != MEASURED) & (gap * held.censored > 0)] = 0.0
        errors += np.where(np.isnan(gap), np.inf, np.abs(gap)).tolist()
    return errors
