"""Telling a film on the window from the river, by each day's lowest absorbance in one band.

A river rises fast and falls slowly. A film rises a little every day and does not fall. So only the daily
floors that no later day has undercut are kept: a staircase, which a film builds and a receding storm
wipes out.
"""

import math
from dataclasses import dataclass
from itertools import accumulate, pairwise
from statistics import median

from streamproc.domain.times import DAY

Stairs = list[tuple[int, float]]  # time and Abs/m, both rising

_MOST_STAIRS = 32
_LONGEST_STEP = 10 * DAY  # after a longer flood or silence, a rise may be anything
_LONGEST_FORECAST = 3 * DAY


@dataclass(frozen=True)
class Evidence:
    """What it takes to call a rise a film."""

    steps: int
    fastest: float  # Abs/m a day; a steeper step is a flood's
    limit: float  # Abs/m
    times_water: float  # the limit is at least this multiple of what the water itself absorbs


# The water is nearly clear in the visible, so a film stands out.
IN_VISIBLE = Evidence(steps=5, fastest=4.0, limit=5.0, times_water=1.5)
# Oxide coatings show only in the UV, where a slow change in organic matter looks much the same.
IN_UV = Evidence(steps=12, fastest=8.0, limit=20.0, times_water=1.5)


@dataclass(frozen=True)
class Film:
    thickness: float = 0.0  # Abs/m, at the newest floor
    limit: float = math.inf
    passes_limit_at: float = math.inf  # a time, past or soon to come
    level_at_limit: float = math.inf  # a frame that absorbs less cannot be behind such a film


def climb(stairs: Stairs, time: int, floor: float) -> Stairs:
    """The staircase after one more day."""
    kept = [stair for stair in stairs if stair[1] < floor and stair[0] < time] + [(time, floor)]
    if len(kept) > _MOST_STAIRS:
        del kept[min(range(1, _MOST_STAIRS // 2), key=lambda at: kept[at + 1][0] - kept[at - 1][0])]
    return kept


def estimate_film(stairs: Stairs, evidence: Evidence) -> Film:
    if len(stairs) <= evidence.steps:
        return Film()
    # Floors of neighbouring days may be minutes apart, so no step counts as shorter than a day.
    steps = [(high - low, max(end - start, DAY)) for (start, low), (end, high) in pairwise(stairs)]
    rates = [rise / span for rise, span in steps if rise / span * DAY <= evidence.fastest]
    if len(rates) < evidence.steps:
        return Film()
    proven = sorted(rates)[-evidence.steps]
    pace = min(median(rates[-evidence.steps :]), 2 * proven)
    rises = [min(rise, 2.5 * proven * min(span, _LONGEST_STEP)) for rise, span in steps]
    rises[-1] = min(rises[-1], pace * min(steps[-1][1], _LONGEST_STEP))  # no later day has confirmed it
    grown = list(accumulate(rises, initial=0.0))
    clean = stairs[0][1]
    limit = max(evidence.limit, evidence.times_water * clean)
    under = sum(thickness < limit for thickness in grown) - 1
    passes = stairs[under][0] + (limit - grown[under]) / pace
    if under + 1 < len(stairs):
        passes = min(passes, stairs[under + 1][0])
    elif passes > stairs[-1][0] + _LONGEST_FORECAST:
        passes = math.inf
    return Film(grown[-1], limit, passes, clean + limit)
