"""One analyte's readings over a day or a month."""

from typing import NamedTuple


class PeriodSummary(NamedTuple):
    """The statistics leave out readings whose probe or model is in doubt, and are None where none is left."""

    period: str
    analyte: str
    good: int
    suspect: int
    failed: int
    availability: (
        float | None
    )  # the readings in the statistics, as a share of those the probe should have given
    mean: float | None
    median: float | None
    minimum: float | None
    maximum: float | None
