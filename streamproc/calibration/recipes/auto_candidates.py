"""The LSSVMs that `auto` chooses among, each a point in a unit cube."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from streamproc.domain.arrays import Floats, Times

DIMENSIONS = 9
HINGE_DIMENSIONS = 7
DERIVATIVES = 3  # none, first and second
_FIXED_CANDIDATES = 32
FEWEST_BEFORE, FEWEST_AFTER = 8, 2  # samples on either side of a change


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
    bend: float = 0.0  # the knee of a `BentScale`; 0 for the plain scale
    hinge: float = 0.0  # the `Hinge` term, which the next three describe; 0 for none
    change: int = 0  # the time of the first sample with the new matter
    ridge: float = 0.0
    knee: float = 0.0


def candidate_at(position: Floats, derivative: int, wavelengths: Floats) -> Candidate:
    start, length, smooth, scaling, linear, drift, episode, curved, width = position.tolist()
    first, last = float(wavelengths[0]), float(wavelengths[-1])
    # Most bands start near the first channel, since dissolved matter absorbs at the short end.
    low = first + 0.8 * start**5 * (last - first)
    return Candidate(
        low=low,
        high=low + (last - low) * 0.08 ** ((1 - length) ** 1.3),
        derivative=derivative,
        smooth=smooth > 0.5,
        scaling=scaling,
        linear=10 ** (0.5 + 6 * linear),
        drift=10 ** (3 * drift - 2),
        episode=10 ** (2 * episode - 1.5),
        curved=10 ** (12 * curved - 6.5) if curved > 0.5 else 0.0,
        width=10 ** (3 * width - 0.5),
    )


def bent_candidate_at(position: Floats, wavelengths: Floats) -> Candidate:
    """A candidate on a bent scale. The bend and the derivative take the places of the Gaussian term's settings."""
    bend, derivative = position[-2:].tolist()
    plain = candidate_at(position, min(int(DERIVATIVES * derivative), DERIVATIVES - 1), wavelengths)
    return replace(plain, curved=0.0, bend=0.5 * 8**bend)


def hinged_candidate_at(position: Floats, plain: Sequence[Candidate], times: Times) -> Candidate:
    """One of the `plain` candidates with a hinge, which may leave less to its linear and drift terms."""
    which, linear, drift, hinge, change, ridge, knee = position.tolist()
    chosen = plain[min(int(which * len(plain)), len(plain) - 1)]
    return replace(
        chosen,
        linear=chosen.linear * 10 ** (1.7 * linear - 1),
        drift=10 ** (2.5 * drift - 2),
        hinge=10 ** (1.5 + 2.5 * hinge),
        change=change_at(change, times),
        ridge=10 ** (2 * ridge - 6),
        knee=0.3 + 1.7 * knee,
    )


def change_at(position: float, times: Times) -> int:
    """One of the sampling times, which are in order. Recent ones get the most room."""
    after = FEWEST_AFTER * ((len(times) - FEWEST_BEFORE) / FEWEST_AFTER) ** position
    return int(times[-round(after)])


def fixed_candidates(wavelengths: Floats) -> list[Candidate]:
    """Give an even spread of linear candidates, which compete in every fit whatever the search found.

    With them, a model that was tuned on a few samples can improve without another search.
    """
    return list(_fixed_between(float(wavelengths[0]), float(wavelengths[-1])))


@lru_cache(maxsize=16)
def _fixed_between(*ends: float) -> tuple[Candidate, ...]:
    primes = [2, 3, 7, 11, 13, 17, 19, 23, 29, 5]
    spread = np.outer(np.arange(1, _FIXED_CANDIDATES + 1), np.sqrt(primes)) % 1  # Richtmyer's sequence
    lower = np.array([0.0, 0, 0, 0, 0.15, 0, 0.2, 0.0, 0, 0.0])
    upper = np.array([0.6, 1, 1, 1, 0.65, 1, 0.8, 0.5, 1, 2.6])  # the last, rounded down, is the derivative
    positions = lower + spread * (upper - lower)
    return tuple(candidate_at(at[:-1], int(at[-1]), np.array(ends)) for at in positions)


def starting_positions() -> Floats:
    """The first particles: the whole band without and with curvature, and the band's short end."""
    return np.array(
        [
            [0, 1.0, 1, 0.5, 0.4, 0.4, 0.5, 0.3, 0.6],
            [0, 1.0, 1, 0.5, 0.4, 0.4, 0.5, 0.8, 0.6],
            [0, 0.4, 0, 0.5, 0.4, 0.4, 0.5, 0.3, 0.6],
        ]
    )
