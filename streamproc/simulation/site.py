"""Everything that can be set about one simulated station."""

from datetime import UTC, datetime
from typing import Annotated, Literal, Self

from pydantic import AwareDatetime, Field, model_validator

from streamproc.domain.grid import MAX_CHANNELS, Grid
from streamproc.domain.times import DAY, SECOND, from_datetime
from streamproc.runtime.config_file import Duration, Offset, Section

MAX_FRAMES = 6_000_000  # over ten years at one a minute

Analyte = Literal["cod", "no3_n", "no2_n", "tss", "doc"]
Delay = Annotated[Offset, Field(ge=0)]
Amount = Annotated[float, Field(ge=0, le=10_000)]
Share = Annotated[float, Field(ge=0, le=1)]
Monthly = Annotated[float, Field(ge=0, le=1000)]


class Site(Section):
    """The defaults are a lowland river with storms and seasons, a sound probe and a weekly lab."""

    seed: Annotated[int, Field(ge=0)] = 0
    start: AwareDatetime = datetime(2024, 3, 1, tzinfo=UTC)
    days: Annotated[float, Field(gt=0, le=7500)] = 90
    interval: Duration = "1h"  # type: ignore[assignment]

    # The water at base flow, in mg/L.
    doc: Amount = 4.5
    no3_n: Amount = 3.0
    no2_n: Amount = 0.12
    tss: Amount = 8.0
    storms_per_month: Monthly = 2.5
    spills_per_month: Monthly = 0
    seasons: Share = 1
    day_of_year: Annotated[int, Field(ge=1, le=366)] = 61  # the season at the start, whatever its date
    organic_change_day: Amount | None = None
    organic_change_days: Amount = 5
    organic_change: Amount = 1.0  # effluent carbon that arrives, as a multiple of `doc`

    # The probe.
    first_nm: Annotated[float, Field(ge=180, le=2500)] = 200
    step_nm: Annotated[float, Field(ge=0.01, le=500)] = 2.5
    channels: Annotated[int, Field(ge=1, le=MAX_CHANNELS)] = 221
    path_mm: Annotated[float, Field(ge=0.1, le=200)] = 5
    stray_light: Annotated[float, Field(ge=0, le=0.1)] = 0.002
    noise_au: Share = 0.0003
    lamp_loss_per_year: Annotated[float, Field(ge=0, le=0.9)] = 0

    # Its faults.
    fouling_per_day: Amount = 0  # Abs/m at 650 nm
    fouling_start_day: Amount = 0
    cleaning_every: Delay = 0
    cleanings_logged: bool = True
    bubbles_per_month: Monthly = 0
    dry_spells_per_month: Monthly = 0
    stuck_spells_per_month: Monthly = 0
    status_faults_per_month: Monthly = 0
    outages_per_month: Monthly = 0

    # The laboratory.
    analytes: Annotated[tuple[Analyte, ...], Field(min_length=1)] = ("cod", "no3_n", "no2_n", "tss")
    campaign_days: Amount = 30
    campaign_every: Duration = "1d"  # type: ignore[assignment]
    lab_every: Duration = "7d"  # type: ignore[assignment]
    lab_delay: Delay = "3d"  # type: ignore[assignment]
    lab_error: Share = 0.04
    lab_blunders: Share = 0.02

    @model_validator(mode="after")
    def _within_limits(self) -> Self:
        if self.interval < SECOND:
            raise ValueError("interval must be 1s or more")
        if self.frames > MAX_FRAMES:
            raise ValueError(f"days and interval give {self.frames:,} frames; the limit is {MAX_FRAMES:,}")
        if not 2000 <= self.start.year <= 2200:
            raise ValueError("start must be between the years 2000 and 2200")
        if 0 < self.cleaning_every < DAY:
            raise ValueError("cleaning_every must be 1d or more, or 0 for never")
        return self

    @property
    def frames(self) -> int:
        return max(1, round(self.days * DAY) // self.interval)

    @property
    def first_time(self) -> int:
        return from_datetime(self.start)

    @property
    def last_time(self) -> int:
        return self.first_time + (self.frames - 1) * self.interval

    @property
    def grid(self) -> Grid:
        return Grid.regular(self.first_nm, self.step_nm, self.channels)
