"""The LSSVMs that `auto` chooses among, each a point in a unit cube."""

from dataclasses import dataclass

import numpy as np

from streamproc.domain.arrays import Floats

DIMENSIONS = 10
_STANDING = 32


@dataclass(frozen=True)
class Candidate:
    """A band, its preprocessing, and the variance of each kernel term as a multiple of the lab's noise."""

    low: float  # nm
    high: float
    derivative: int
    smooth: bool
    scaling: float  # each feature is divided by its spread to this power
    linear: float
    drift: float  # an offset that changes over months
    episode: float  # an error shared by samples of the same day
    curved: float  # the Gaussian term; 0 for none
    width: float


def candidate_at(position: Floats, wavelengths: Floats) -> Candidate:
    start, length, derivative, smooth, scaling, linear, drift, episode, curved, width = position.tolist()
    first, last = float(wavelengths[0]), float(wavelengths[-1])
    # Most bands start near the first channel, since dissolved matter absorbs at the short end.
    low = first + 0.8 * start**5 * (last - first)
    return Candidate(
        low=low,
        high=low + (last - low) * 0.08 ** ((1 - length) ** 1.3),
        derivative=min(int(2.6 * derivative), 2),
        smooth=smooth > 0.5,
        scaling=scaling,
        linear=10 ** (0.5 + 6 * linear),
        drift=10 ** (3 * drift - 2),
        episode=10 ** (2 * episode - 1.5),
        curved=10 ** (12 * curved - 6.5) if curved > 0.5 else 0.0,
        width=10 ** (3 * width - 0.5),
    )


def standing_positions() -> Floats:
    """An even spread of linear candidates, which compete in every fit whatever the search found.

    They let a model that was tuned on a few samples outgrow that choice without another search.
    """
    primes = np.array([2, 3, 5, 7, 11, 13, 17, 19, 23, 29])
    spread = np.outer(np.arange(1, _STANDING + 1), np.sqrt(primes)) % 1  # Richtmyer's sequence
    lower = np.array([0, 0, 0, 0, 0, 0.15, 0, 0.2, 0, 0])
    upper = np.array([0.6, 1, 1, 1, 1, 0.65, 1, 0.8, 0.5, 1])
    positions: Floats = lower + spread * (upper - lower)
    return positions


def curved_positions() -> Floats:
    """Where to start looking for curvature: the whole band, with each derivative."""
    return np.array([[0, 1, derivative, 1, 0.5, 0.4, 0.4, 0.5, 0.8, 0.6] for derivative in (0, 0.5, 1)])
