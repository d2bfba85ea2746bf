"""What recent residuals say: which lab values to query, how wide the interval should be, and drift."""

from collections.abc import Sequence
from statistics import fmean, median

import numpy as np

from streamproc.domain.records import LabRecord
from streamproc.domain.times import HOUR

Z90 = 1.645  # half of a 90% interval, in standard deviations

_QUERY_BEYOND = 5.0  # standard deviations
_BACKING_BEYOND = 2.0
_HALF_LIFE = 12  # sampling occasions: a season of weekly results
_SPREAD_LAG = 8  # occasions
_PRIOR_WEIGHT = 4.0  # occasions' worth of trust in the model's own interval
# The 90th percentile of an absolute error over its mean: 2.06 if Gaussian, 2.30 if Laplace.
_QUANTILE_OVER_MEAN = 2.2
_STRETCH_RANGE = (0.25, 20.0)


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
    """Before the first occasion, and after each."""
    total = weight = _PRIOR_WEIGHT
    decay, (least, most) = 0.5 ** (1 / _HALF_LIFE), _STRETCH_RANGE
    stretches = [1.0]
    for group in groups:
        if sizes := [abs(_ratio(record)) for record in group if not record.result.censored]:
            # The cap keeps one wrong lab value from widening the interval for months.
            total = decay * total + _QUANTILE_OVER_MEAN * min(median(sizes), 2 * stretches[-1])
            weight = decay * weight + 1
        stretches.append(min(max(total / weight, least), most))
    return stretches


def _ratio(record: LabRecord) -> float:
    return (record.residual or 0.0) / (record.own_half_width or np.inf)


def coverage(records: Sequence[LabRecord]) -> float | None:
    inside = [abs(record.standardised or 0.0) <= Z90 for record in records[-20:]]
    return fmean(inside) if inside else None
