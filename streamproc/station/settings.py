"""What can be set for each station."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field

from streamproc.calibration.accuracy import Accuracy, read_accuracies
from streamproc.domain.errors import InputError
from streamproc.domain.sensors import standardise_sensor
from streamproc.domain.times import DAY, HOUR, MINUTE

FEWEST_SAMPLES = 8  # below this, a search has nothing left to validate on


@dataclass(frozen=True, slots=True)
class Limit:
    """A value above which, or one below which, an alarm is raised. An analyte or a sensor may have several."""

    analyte: str  # or a sensor's name
    above: float = math.inf
    name: str = ""  # such as "class III"
    below: float = -math.inf

    def __post_init__(self) -> None:
        if not math.isfinite(self.value) or (self.is_minimum and self.above != math.inf):
            raise InputError(f"the limit for {self.analyte} must be one finite number, above or below")

    @property
    def is_minimum(self) -> bool:
        return self.below != -math.inf

    @property
    def value(self) -> float:
        return self.below if self.is_minimum else self.above

    @property
    def side(self) -> str:
        """The word for where a value that exceeds it lies."""
        return "below" if self.is_minimum else "above"

    @property
    def severity(self) -> float:
        """Of two limits on the same side, the one that stands for worse water has the higher severity."""
        return -self.below if self.is_minimum else self.above

    def is_exceeded_by(self, value: float) -> bool:
        return value > self.above or value < self.below


@dataclass(frozen=True, slots=True)
class StationSettings:
    """Durations are in microseconds."""

    pairing_window: int = 30 * MINUTE
    clock_offset: int = 0  # the probe's clock less the sampler's
    seed: int = 0
    recipe: str = "auto"  # for the station's own first calibration; a re-tune keeps its model's recipe
    recipe_settings: Mapping[str, object] = field(default_factory=dict)
    min_samples: int = 15  # paired lab results before the station calibrates itself
    max_samples: int = 400  # in any one fit
    samples_per_month: int = 2  # extra grab samples that the station may ask for in any 30 days
    lab_overdue: int = 21 * DAY  # since the last sample was taken; 0 turns the alarm off
    limits: tuple[Limit, ...] = ()
    accuracy: Mapping[str, Accuracy] = field(default_factory=dict)  # by analyte; a wider interval is not good
    retune: bool = True  # if False, the station only refits, and searches again only when an operator asks
    predictors: bool | tuple[str, ...] = True  # the other sensors that a model may read: any, none or these
    max_lag: int = 12 * HOUR  # between sampler and probe, either way, that a search may find

    def __post_init__(self) -> None:
        object.__setattr__(self, "accuracy", read_accuracies(self.accuracy))  # Python users may give text
        if not isinstance(self.predictors, bool):
            given = [self.predictors] if isinstance(self.predictors, str) else self.predictors
            object.__setattr__(self, "predictors", tuple(standardise_sensor(name).name for name in given))
            if barred := [name for name in self.predictors if not self.may_predict(name)]:
                raise InputError(f"{barred[0]} says nothing of the water: take it out of predictors")
        for name in ("pairing_window", "max_lag"):
            if not 0 <= getattr(self, name) <= DAY:
                raise InputError(f"{name} must be between 0 and 1d")
        if not FEWEST_SAMPLES <= self.min_samples <= self.max_samples:
            raise InputError(f"min_samples must be at least {FEWEST_SAMPLES}, and at most max_samples")
        for name in ("seed", "samples_per_month", "lab_overdue"):
            if getattr(self, name) < 0:
                raise InputError(f"{name} cannot be negative")

    def may_predict(self, sensor: str) -> bool:
        """A battery never may: it follows the sun and the seasons, and so would fit errors that do."""
        chosen = self.predictors
        return (chosen if isinstance(chosen, bool) else sensor in chosen) and "batt" not in sensor
