"""What recent residuals say: which lab values to query, how wide the interval should be, and drift."""

from collections.abc import Sequence
from statistics import fmean, median

import numpy as np

from streamproc.domain.records import LabRecord, LabState
from streamproc.domain.times import HOUR

Z90 = 1.645  # half of a 90% interval, in standard deviations

_QUERY_BEYOND = 5.0  # standard deviations
_BACKING_BEYOND = 2.0
_HALF_LIFE = 6  # sampling occasions
_SPREAD_LAG = 8  # occasions
_PRIOR_WEIGHT = 4.0  # occasions' worth of trust in the model's own interval
# The 90th percentile of an absolute error over its mean: 2.06 if Gaussian, 2.30 if Laplace, as rivers' are.
_QUANTILE_OVER_MEAN = 2.3
_MOST_STRETCH = 50.0


def is_suspect(records: Sequence[LabRecord], index: int) -> bool:
    """Far from its reading, and alone in that: a neighbour that errs the same way points at the model."""
    own = records[index].standardised or 0.0
    if abs(own) <= _QUERY_BEYOND:
        return False
    neighbours = [*records[max(0, index - 1) : index], *records[index + 1 : index + 2]]
    needed = max(_BACKING_BEYOND, abs(own) / 5)
    return not any((other.standardised or 0.0) * np.sign(own) > needed for other in neighbours)


def occasions(records: Sequence[LabRecord]) -> list[list[LabRecord]]:
    """Replicates, and samples within an hour, share their error and so count once."""
    groups: list[list[LabRecord]] = []
    for record in records:
        if groups and record.time - groups[-1][0].time < HOUR:
            groups[-1].append(record)
        else:
            groups.append([record])
    return groups


def standardised(records: Sequence[LabRecord], start: int) -> list[float]:
    """Each occasion's residual from `start` on, in standard deviations, for the drift detectors.

    The spread is that of some weeks before. The published interval would not do: it widens as soon as a
    bias appears, and so would hide it.
    """
    groups = occasions(records)
    stretches = _stretches(groups)
    return [
        Z90 * median(map(_ratio, group)) / stretches[max(0, index - _SPREAD_LAG)]
        for index, group in enumerate(groups)
        if group[0].time >= start
    ]


def interval_stretch(records: Sequence[LabRecord]) -> float:
    """The factor on the model's own interval that would have covered 90% of recent lab results."""
    return _stretches(occasions(records))[-1]


def _stretches(groups: list[list[LabRecord]]) -> list[float]:
    """Before the first occasion, and after each.

    Never below 1: routine samples seldom catch a storm, so a calm run of them is no reason to narrow. The
    model's own interval does narrow, as refits add these residuals to all its others.
    """
    weight, stretches = _PRIOR_WEIGHT, [1.0]
    for group in groups:
        stretch = stretches[-1]
        sizes = [
            abs(_ratio(one)) for one in group if one.state is LabState.PAIRED and not one.result.censored
        ]
        if sizes:
            weight = 0.5 ** (1 / _HALF_LIFE) * weight + 1
            # The cap keeps one wrong lab value from widening the interval for months.
            stretch += (_QUANTILE_OVER_MEAN * min(median(sizes), 2 * stretch) - stretch) / weight
        stretches.append(min(max(stretch, 1.0), _MOST_STRETCH))
    return stretches


def _ratio(record: LabRecord) -> float:
    return (record.residual or 0.0) / (record.own_half_width or np.inf)


def coverage(records: Sequence[LabRecord]) -> float | None:
    inside = [abs(record.standardised or 0.0) <= Z90 for record in records[-20:]]
    return fmean(inside) if inside else None
