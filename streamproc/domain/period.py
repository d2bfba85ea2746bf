"""One analyte's readings over a day or a month."""

from typing import NamedTuple


class PeriodSummary(NamedTuple):
    """The statistics are of good and suspect readings, since a storm is often suspect. None where there are none."""

    period: str
    analyte: str
    good: int
    suspect: int
    failed: int
    availability: float | None  # good and suspect readings, as a share of those the probe should have given
    mean: float | None
    median: float | None
    minimum: float | None
    maximum: float | None
