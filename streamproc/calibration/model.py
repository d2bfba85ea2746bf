"""A model: the equation for one analyte, how far to trust it, and where it came from."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from streamproc.calibration.accuracy import Accuracy, is_concentration
from streamproc.calibration.borrowing import Borrowing
from streamproc.calibration.encoding import digest
from streamproc.calibration.equation import Equation, FormerScale, check_numbers
from streamproc.calibration.interval import SITE_DOUBT, Interval, detection_limit
from streamproc.calibration.predictors.sensor import SampledSensor, SensorPredictor
from streamproc.calibration.samples import MEASURED, Samples
from streamproc.calibration.validation import Validation
from streamproc.calibration.validity import Validity
from streamproc.domain.arrays import Floats, Mask
from streamproc.domain.errors import InputError
from streamproc.domain.grid import Grid
from streamproc.domain.times import format_duration, format_time
from streamproc.domain.units import AbsorbanceUnit

FEW_WAVELENGTHS = 24  # up to this many are named one by one


@dataclass(frozen=True, eq=False)
class Model:
    """Field names are those of the model file: a new one needs a default, and none is ever renamed."""

    analyte: str
    unit: str
    recipe: str
    equation: Equation
    interval: Interval
    samples: Samples  # none for a bare equation
    validity: Validity | None = None
    validation: Validation | None = None
    settings: dict[str, Any] = field(default_factory=dict)  # the recipe's, defaults included
    seed: int = 0
    band: tuple[float, float] | None = None  # nm that the recipe could choose from
    chosen: dict[str, Any] = field(default_factory=dict)  # by the search; a refit keeps it
    convergence: Floats | None = None  # the search's best error after each step
    weights: Floats | None = None  # of each sample in the fit: 1 in full, 0 left out
    explained_variance: Floats | None = None  # each principal component's share, for recipes with PCA
    notes: tuple[str, ...] = ()
    carried_by: str | None = None  # the method, if its samples were carried over from another probe
    accuracy: Accuracy | None = None  # that the user needs; by default, twofold for a concentration
    contradicted_rows: tuple[int, ...] | None = None  # samples left out as gross mistakes
    borrowing: Borrowing | None = None
    predictor: SensorPredictor | None = None
    sensors: dict[str, SampledSensor] | None = None  # only in a model file; a service has them in its store
    lag: int | None = None  # from a stated sampling time to its spectrum, if a station has found one

    def __post_init__(self) -> None:
        if not (self.analyte and self.recipe and (self.analyte + self.unit + self.recipe).isprintable()):
            raise InputError("a model needs an analyte and a recipe, named in printable characters")
        if self.validity:
            check_numbers("mean absorbances", self.validity.mean, len(self.equation.grid))
        if any(one.values.shape != (len(self.samples),) for one in (self.sensors or {}).values()):
            raise InputError("a model needs one value of a sensor for each sample")
        if self.predictor:
            self.second_model()  # checks that its parts belong together
        restraint = self.equation.restraint  # the scoring kernel centres a spectrum once, for both
        if restraint and not (self.validity and _alike(restraint.mean, self.validity.mean)):
            raise InputError("a model's restraint needs limits of validity about the same mean")
        for column in (self.weights, self.validation.held_out if self.validation else None):
            if len(self.samples) and column is not None and column.shape != (len(self.samples),):
                raise InputError("a model needs one weight and one held-out prediction for each sample")
        if len(self.samples) and not all(
            0 <= row < len(self.samples) for row in self.contradicted_rows or ()
        ):
            raise InputError("a model's contradicted results must be among its samples")

    @cached_property
    def id(self) -> str:
        """The recipe's name and a hash of all that decides a reading."""
        scoring = (self.analyte, self.unit, self.equation, self.interval, self.validity, self.fit_for_use)
        needed = [part for part in (self.accuracy, self.predictor) if part]
        return f"{self.recipe}-{digest((*scoring, self.absorbance_unit, *needed))[:12]}"

    @property
    def grid(self) -> Grid:
        """The wavelengths that the model reads."""
        return self.equation.grid

    @property
    def absorbance_unit(self) -> AbsorbanceUnit:
        return self.samples.spectra.unit

    @property
    def is_concentration(self) -> bool:
        return is_concentration(self.unit)

    @property
    def contradicted(self) -> Mask | None:
        """The samples whose results the others contradict grossly, and that were left out. None if none is."""
        if not (self.contradicted_rows and len(self.samples)):
            return None
        return np.isin(np.arange(len(self.samples)), self.contradicted_rows)

    @property
    def fitted_values(self) -> Floats:
        """The lab values of its samples, without the contradicted ones."""
        return self.samples.values if self.contradicted is None else self.samples.values[~self.contradicted]

    @property
    def fit_for_use(self) -> bool:
        """False if the model failed validation. A bare equation has not been judged."""
        return self.validation is None or self.validation.fit_for_use

    @property
    def rests_on_network(self) -> bool:
        """Whether its station had too few samples for a calibration of its own."""
        return self.borrowing is not None and not self.chosen

    @property
    def findings(self) -> str:
        """What a search found that a person should look into, in sentences."""
        found = []
        if self.lag:
            found.append(
                f"The model's lab results agree best with the spectra of {format_duration(abs(self.lag))} "
                f"{'after' if self.lag > 0 else 'before'} their sampling times, and are paired with those. Unless "
                "the water takes that long between sampler and probe, check the times and their time zone."
            )
        if former := self.equation.former:
            factor = self._change_of_scale(former)
            found.append(
                f"Since {format_time(former.until)} the model's lab results are about {factor:.2f} times what they "
                "were for the same spectra, and its readings follow them. Check whether the lab or the probe "
                "changed then."
            )
        return " ".join(found)

    def _change_of_scale(self, former: FormerScale) -> float:
        """Today's readings of the earlier samples against their results. The drift term holds a part of that."""
        times = self.samples.spectra.times
        if times is None or not (earlier := (times < former.until) & (self.samples.values > 0)).any():
            return 1 / former.gain
        today = replace(self.samples.spectra, times=np.full_like(times, times.max())).take(earlier)
        return float(np.nanmedian(self.equation.predict(today) / self.samples.values[earlier]))

    @property
    def remarks(self) -> str:
        """Its findings, and what it gained from its network and from a sensor. Empty if there is none of these."""
        gains = [part.describe(self.unit) for part in (self.borrowing, self.predictor) if part]
        return " ".join([self.findings, *gains]).strip()

    @property
    def detection_limit(self) -> float | None:
        """An estimate from the held-out errors of the lowest samples, for a concentration that is fit for use."""
        if not (self.validation and self.fit_for_use and self.is_concentration):
            return None
        if self.interval.detection_limit is not None or not len(self.samples):
            return self.interval.detection_limit
        # A file of version 1 does not hold it.
        judged = np.isfinite(self.validation.held_out) & (self.samples.censored == MEASURED)
        return detection_limit(self.validation.held_out[judged], self.samples.values[judged])

    @property
    def formula(self) -> str | None:
        """The equation as text, if it is a plain sum over a few or chosen wavelengths, for a photometer."""
        equation = self.equation
        plain = not (equation.kernels or equation.offset or equation.restraint)
        if not plain or (len(self.grid) > FEW_WAVELENGTHS and "wavelengths" not in self.chosen):
            return None
        # Neighbouring wavelengths get large coefficients that nearly cancel, so many digits count.
        terms = [
            f"{'-' if slope < 0 else '+'} {abs(slope):.7g} * A{nm:g}"
            for nm, slope in zip(self.grid.wavelengths, equation.gain * equation.coefficients, strict=True)
        ]
        return f"{self.analyte} = {equation.gain * equation.intercept + equation.bias:.7g} {' '.join(terms)}"

    def without_samples(self) -> "Model":
        """A lighter model with the same id and values. It lacks the checks that compare a frame with its samples."""
        return replace(self, samples=self.samples.take(np.arange(0)), sensors=None)

    def second_model(self) -> "Model":
        """The spectrum's part of a reading that uses the `predictor`, as a bare model."""
        assert self.predictor is not None
        equation, validity = self.predictor.equation, self.predictor.validity
        samples = self.samples.take(np.arange(0))
        return Model(self.analyte, self.unit, self.recipe, equation, self.interval, samples, validity)

    def for_new_station(self, grid: Grid) -> "Model":
        """A model for a neighbour that has no results yet, and whose probe has this grid."""
        validity: Validity | None
        if borrowing := self.borrowing:
            equation, interval, validity = (
                borrowing.shared,
                borrowing.shared_interval,
                borrowing.shared_validity,
            )
        else:
            equation = replace(self.equation, offset=None, former=None)
            interval, validity = self.interval, self.validity
            if len(self.samples):  # or it is itself on loan, and was widened then
                interval = interval.widened(SITE_DOUBT * float(np.median(np.abs(self.fitted_values))))
        samples = Samples.empty(self.analyte, self.unit, grid)
        return Model(
            self.analyte, self.unit, self.recipe, equation, interval, samples, validity, self.validation
        )

    def corrected(self, gain: float, bias: float, half_width: float) -> "Model":
        """A bare model whose values are `gain * value + bias`, with a new interval."""
        validity = self.validity
        if validity:
            lowest, highest = sorted(float(gain * end + bias) for end in (validity.lowest, validity.highest))
            validity = replace(validity, lowest=lowest, highest=highest)
        return replace(
            self.without_samples(),
            equation=self.equation.corrected(gain, bias),
            interval=self.interval.rescaled(float(gain), float(half_width)),
            validity=validity,
            validation=None,
            weights=None,
            contradicted_rows=None,
            predictor=None,
        )

    def __repr__(self) -> str:
        return f"Model({self.id}: {self.analyte} in {self.unit} from {len(self.samples)} samples)"


def _alike(first: Floats, second: Floats) -> bool:
    return bool(np.abs(first - second).max() <= 1e-9 * np.abs(first).max())


def linear_model(
    analyte: str,
    unit: str,
    coefficients: Mapping[float, float],
    intercept: float,
    half_width: float,
    recipe: str = "equation",
) -> Model:
    """A bare equation, from a coefficient per Abs/m at each wavelength, such as `{254: 0.45}`."""
    wavelengths = sorted(coefficients)
    slopes = np.array([coefficients[at] for at in wavelengths], dtype=float)
    equation = Equation(Grid(wavelengths), slopes, float(intercept))
    samples = Samples.empty(analyte, unit, equation.grid)
    return Model(analyte, unit, recipe, equation, Interval(float(half_width)), samples)
