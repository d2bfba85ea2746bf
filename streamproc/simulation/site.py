"""Everything that can be set about one simulated station."""

from datetime import UTC, datetime
from typing import Annotated, Literal, Self, get_args

from pydantic import AwareDatetime, BeforeValidator, Field, model_validator

from streamproc.domain.grid import MAX_CHANNELS, Grid
from streamproc.domain.times import DAY, SECOND, from_datetime
from streamproc.runtime.config_file import Duration, Offset, Section

MAX_FRAMES = 6_000_000  # over ten years at one a minute

Analyte = Literal["cod", "no3_n", "no2_n", "tss", "doc"]
Sensor = Literal["temperature", "ph", "do", "conductivity", "turbidity", "level", "discharge", "battery"]
Sensors = Annotated[
    tuple[Sensor, ...], BeforeValidator(lambda names: get_args(Sensor) if names == "all" else names)
]
Delay = Annotated[Offset, Field(ge=0)]
Amount = Annotated[float, Field(ge=0, le=10_000)]
Share = Annotated[float, Field(ge=0, le=1)]
Monthly = Annotated[float, Field(ge=0, le=1000)]
Factor = Annotated[float, Field(ge=0, le=100)]
Spread = Annotated[float, Field(ge=0, le=3)]
Slope = Annotated[float, Field(ge=-1, le=1)]
Baseline = Annotated[float, Field(ge=-1000, le=1000)]


class SensorFault(Section):
    sensor: Sensor
    kind: Literal["dead", "stuck", "spike"]
    from_day: Amount
    days: Annotated[float, Field(gt=0)] | None = None  # to the end, unless given
    size: Annotated[float, Field(ge=-1e6, le=1e6)] | None = None  # of a spike, in the sensor's unit

    @model_validator(mode="after")
    def _fits_its_kind(self) -> Self:
        if (self.days if self.kind == "spike" else self.size) is not None:
            raise ValueError("a spike has a size and no days, and the other faults have days and no size")
        return self


class Site(Section):
    """The defaults are a lowland river with storms and seasons, a sound probe and a weekly lab."""

    seed: Annotated[int, Field(ge=0)] = 0
    start: AwareDatetime = datetime(2024, 3, 1, tzinfo=UTC)
    days: Annotated[float, Field(gt=0, le=7500)] = 90
    interval: Duration = "1h"  # type: ignore[assignment]
    start_day: Amount = 0  # when the station is installed; every other day still counts from `start`

    # How far the station is drawn from these settings, where 1 is a real network (see variation.py).
    unlike: Spread = 0
    unlike_water: Spread | None = None  # each of these four replaces `unlike` for its part
    unlike_probe: Spread | None = None
    unlike_fouling: Spread | None = None
    unlike_lab: Spread | None = None
    other_grids: Share = 0  # the chance of another make of probe
    start_spread_days: Amount = 0  # the station is installed up to so many days after `start_day`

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
    overload_day: Amount | None = None  # when a works opens whose treatment cannot take its peaks
    overload: Amount = 0.5  # its coloured carbon at the usual load, as a multiple of `doc`

    # What the matter in it is like. Factors multiply the default river's, and slopes add to it.
    soil_carbon: Factor = 1
    effluent_carbon: Factor = 1
    humic_colour: Factor = 1  # absorbance for each mg of carbon
    humic_slope: Annotated[float, Field(ge=-0.012, le=0.012)] = 0  # per nm
    cod_per_carbon: Factor = 1
    colourless_cod: Factor = 1
    particle_cod: Factor = 1
    particle_scatter: Factor = 1
    particle_slope: Slope = 0  # of the power law

    # The river that the other sensors see, as yearly means at base flow.
    base_flow: Annotated[float, Field(gt=0, le=100_000)] = 2  # m³/s
    temperature: Annotated[float, Field(ge=0, le=35)] = 12  # °C
    ph: Annotated[float, Field(ge=3, le=10)] = 7.8
    conductivity: Amount = 450  # µS/cm
    low_oxygen_day: Amount | None = None
    low_oxygen_days: Annotated[float, Field(gt=0, le=10_000)] = 3
    low_oxygen: Amount = 2  # mg/L at the worst of it

    # The other sensors, which are read with each frame.
    sensors: Sensors = ()
    sensor_faults: Annotated[tuple[SensorFault, ...], Field(max_length=1000)] = ()

    # The probe.
    probe: bool = True
    first_nm: Annotated[float, Field(ge=180, le=2500)] = 200
    step_nm: Annotated[float, Field(ge=0.01, le=500)] = 2.5
    channels: Annotated[int, Field(ge=1, le=MAX_CHANNELS)] = 221
    path_mm: Annotated[float, Field(ge=0.1, le=200)] = 5
    stray_light: Annotated[float, Field(ge=0, le=0.1)] = 0.002
    noise_au: Share = 0.0003
    lamp_loss_per_year: Annotated[float, Field(ge=0, le=0.9)] = 0
    shift_nm: Annotated[float, Field(ge=-10, le=10)] = 0  # a channel's true wavelength, less its label
    bandwidth_nm: Annotated[float, Field(ge=0, le=20)] = 0  # full width at half maximum
    gain: Factor = 1
    baseline: Baseline = 0  # Abs/m at all wavelengths
    baseline_uv: Baseline = 0  # Abs/m more at 200 nm, fading towards the visible
    temperature_effect: Spread = 0  # on the spectrum, as a multiple of what absorptivity.py gives

    # Its faults.
    fouling_per_day: Amount = 0  # Abs/m at 650 nm
    fouling_start_day: Amount = 0
    fouling_slope: Slope = 0  # added to the film's power law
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
    lab_lag: Annotated[Offset, Field(ge=-DAY, le=DAY)] = 0  # by which the probe sees a sample's water later
    lab_error: Share = 0.04
    lab_blunders: Share = 0.02
    lab_bias: Factor = 1
    lab_method_spread: Share = 0  # the standard deviation of a lasting bias, drawn for each analyte
    lab_fault: Literal["factor", "swapped"] | None = None
    lab_fault_day: Amount = 0
    lab_fault_factor: Annotated[float, Field(gt=0, le=1e6)] = 2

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
        if (self.start_day + self.start_spread_days) * DAY > (self.frames - 1) * self.interval:
            raise ValueError("start_day and start_spread_days leave no frame: lower them, or raise days")
        if self.lab_fault is None and self.model_fields_set & {"lab_fault_day", "lab_fault_factor"}:
            raise ValueError('say what is wrong with the lab: lab_fault = "factor" or "swapped"')
        if not (self.probe or self.sensors):
            raise ValueError('a station with no probe needs sensors: list them, or set sensors = "all"')
        if absent := [fault.sensor for fault in self.sensor_faults if fault.sensor not in self.sensors]:
            raise ValueError(f"sensor_faults names {absent[0]}, which is not among the station's sensors")
        return self

    @property
    def frames(self) -> int:
        return max(1, round(self.days * DAY) // self.interval)

    @property
    def first_time(self) -> int:
        """Day 0, which is before the first frame of a station that starts late."""
        return from_datetime(self.start)

    @property
    def last_time(self) -> int:
        return self.first_time + (self.frames - 1) * self.interval

    @property
    def grid(self) -> Grid:
        return Grid.regular(self.first_nm, self.step_nm, self.channels)
