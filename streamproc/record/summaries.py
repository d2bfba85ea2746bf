"""Daily and monthly summaries of readings, with data availability."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import date, datetime, time, timedelta, tzinfo
from typing import Literal

import numpy as np

from streamproc.domain.arrays import Floats
from streamproc.domain.flags import Flag, Reason
from streamproc.domain.period import PeriodSummary
from streamproc.domain.readings import Readings
from streamproc.domain.times import from_datetime, to_datetime

Length = Literal["daily", "monthly"]
# These go with high or low values, so leaving them out would bias the statistics. Any other reason doubts the
# probe or the model.
_COUNTED = np.uint32(
    Reason.OUTSIDE_CALIBRATION
    | Reason.IMPRECISE
    | Reason.BELOW_DETECTION
    | Reason.BELOW_ZERO
    | Reason.FOULING_CORRECTED
)


def summarise_periods(
    batches: Iterable[Readings], length: Length, zone: tzinfo, interval: int | None, first: int, last: int
) -> Iterator[PeriodSummary]:
    """From the period of the first reading to that of the last, empty ones too. Batches come in time order.

    `interval` is the usual time between frames. Only the part of a period from `first` to `last` counts.
    """
    period: _Period | None = None
    for batch in batches:
        assert batch.times is not None
        flags, doubted, done = batch.flags, batch.reasons & ~_COUNTED != 0, 0
        period = period or _Period(to_datetime(int(batch.times[0])).astimezone(zone).date(), length, zone, ())
        while True:
            upto = int(np.searchsorted(batch.times, period.end))
            for row, analyte in enumerate(batch.analytes if upto > done else ()):
                columns = (batch.value, flags, doubted)
                period.parts[analyte].append(np.stack([column[row, done:upto] for column in columns]))
            if upto == len(batch):
                break
            yield from period.summaries(interval, first, last)
            period, done = _Period(period.next_day, length, zone, period.parts), upto
    if period:
        yield from period.summaries(interval, first, last)


class _Period:
    def __init__(self, day: date, length: Length, zone: tzinfo, analytes: Iterable[str]) -> None:
        if length == "daily":
            self.name, self.next_day = day.isoformat(), day + timedelta(days=1)
        else:
            day = day.replace(day=1)
            self.name, self.next_day = f"{day:%Y-%m}", (day + timedelta(days=31)).replace(day=1)
        self.start, self.end = (
            from_datetime(datetime.combine(at, time(), zone)) for at in (day, self.next_day)
        )
        self.parts: dict[str, list[Floats]] = defaultdict(list, {analyte: [] for analyte in analytes})

    def summaries(self, interval: int | None, first: int, last: int) -> Iterator[PeriodSummary]:
        span = min(self.end, last + 1) - max(self.start, first)
        for analyte, parts in sorted(self.parts.items()):
            values, flags, doubted = np.hstack([np.empty((3, 0)), *parts])
            valued = (flags != Flag.FAIL) & np.isfinite(values)
            usable = values[valued & (doubted == 0)]
            good = int(np.sum(flags == Flag.GOOD))
            availability = round(min(1.0, len(usable) * interval / span), 4) if interval else None
            mean, median, minimum, maximum = (
                float(statistic(usable)) if len(usable) else None
                for statistic in (np.mean, np.median, np.min, np.max)
            )
            counts = good, int(valued.sum()) - good, int((~valued).sum())
            yield PeriodSummary(self.name, analyte, *counts, availability, mean, median, minimum, maximum)
