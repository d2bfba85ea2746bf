"""The function from a spectrum to a value, in the one form that every recipe ends in.

Field names are those of the model file. Each class checks its shapes, because the compiled kernel does not.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from streamproc.chemometrics.projection import Projection
from streamproc.chemometrics.resampling import resample
from streamproc.domain.arrays import Floats, Times
from streamproc.domain.errors import InputError
from streamproc.domain.grid import Grid
from streamproc.domain.spectra import Spectra

MAX_KERNELS = 256
MAX_DEGREE = 8
SOFTPLUS = -1  # in place of a kernel's degree
_LARGEST = 1e30  # no sum of products of such numbers with float32 absorbance overflows


def check_numbers(name: str, numbers: Floats, *shape: int) -> None:
    if numbers.shape != shape:
        raise InputError(f"the model's {name} have the shape {numbers.shape}, not {shape}")
    if numbers.dtype != np.float64 or not np.abs(numbers).max(initial=0) < _LARGEST:
        raise InputError(f"the model's {name} are not all finite float64 numbers")


@dataclass(frozen=True, eq=False)
class Kernel:
    """With `f = projection @ spectrum + shift`, the sum over centres of `weight * exp(-|f - centre|²)`.

    With a `degree` above 0, it is the sum of `weight * (1 + f · centre) ** degree` instead. With `SOFTPLUS`,
    it is the sum of `weight * log(1 + exp(f · centre))`, which bends once and then goes on straight.
    """

    projection: Floats
    shift: Floats
    centres: Floats
    weights: Floats
    degree: int = 0

    def __post_init__(self) -> None:
        size, count = self.shift.size, self.weights.size
        if not (size and count and SOFTPLUS <= self.degree <= MAX_DEGREE):
            raise InputError(f"a kernel needs features, centres and a degree of {SOFTPLUS} to {MAX_DEGREE}")
        check_numbers("kernel shifts", self.shift, size)
        check_numbers("kernel weights", self.weights, count)
        check_numbers("kernel centres", self.centres, count, size)

    @classmethod
    def gaussian(cls, steps: Projection, centres: Floats, weights: Floats, width: float) -> "Kernel":
        """The kernel `exp(-|a - b|² / width)` on the features that `steps` give."""
        projection, shift = steps.fold()
        scale = width**-0.5
        return cls(projection * scale, shift * scale, centres * scale, weights)

    def __call__(self, band: Floats) -> Floats:
        features = band @ self.projection.T + self.shift
        if self.degree == SOFTPLUS:
            similarity = np.logaddexp(0, features @ self.centres.T)
        elif self.degree:
            similarity = (1 + features @ self.centres.T) ** self.degree
        else:
            squares = (features**2).sum(axis=1)[:, None] + (self.centres**2).sum(axis=1)
            similarity = np.exp(2 * features @ self.centres.T - squares)
        total: Floats = similarity @ self.weights
        return total


@dataclass(frozen=True, eq=False)
class Offset:
    """A slow change in time: the sum of `exp(-|time - knot| / fade)` terms that has `values` at the knots.

    It dies away far from any knot. A spectrum without a time gets no offset.
    """

    times: Times
    values: Floats
    fade: float  # microseconds

    def __post_init__(self) -> None:
        check_numbers("offsets", self.values, self.times.size)
        knots = self.times.astype(float)  # as the kernel has them
        if knots.ndim != 1 or not knots.size or (knots[1:] <= knots[:-1]).any():
            raise InputError("an offset needs times that rise")
        if not 1 <= self.fade < _LARGEST:
            raise InputError("an offset's fade must be a positive time")

    @classmethod
    def fading(cls, times: Times, terms: Floats, fade: float) -> "Offset":
        """The sum over samples of `terms[i] * exp(-|time - times[i]| / fade)`."""
        knots, places = np.unique(times, return_inverse=True)
        own, kept = np.bincount(places, terms), np.exp(-np.diff(knots) / fade)
        earlier, later = np.zeros((2, len(knots)))
        for gap in range(len(kept)):
            earlier[gap + 1] = kept[gap] * (earlier[gap] + own[gap])
            later[-2 - gap] = kept[-1 - gap] * (later[-1 - gap] + own[-1 - gap])
        return cls(knots, earlier + own + later, float(fade))

    @classmethod
    def sum(cls, parts: Sequence[tuple[float, "Offset"]]) -> "Offset | None":
        """The weighted sum of offsets that fade alike."""
        if not parts:
            return None
        knots = np.unique(np.concatenate([offset.times for _, offset in parts]))
        return cls(
            knots, np.sum([weight * offset(knots) for weight, offset in parts], axis=0), parts[0][1].fade
        )

    def __call__(self, times: Times) -> Floats:
        right = np.minimum(np.searchsorted(self.times, times), len(self.times) - 1)
        left = np.maximum(right - 1, 0)
        inside = (self.times[0] < times) & (times <= self.times[-1])
        since, until = (times - self.times[left]) * inside, np.abs(self.times[right] - times)
        a, b = np.where(inside, since / self.fade, np.inf), until / self.fade
        from_left = np.exp(-a) * np.expm1(-2 * b) * self.values[left]
        from_right = np.exp(-b) * np.expm1(-2 * a) * self.values[right]
        offset: Floats = (from_left + from_right) / np.expm1(-2 * (a + b))
        return offset


@dataclass(frozen=True, eq=False)
class FormerScale:
    """Before the time `until`, the lab's results were `gain` times what they are today for the same spectrum."""

    until: int
    gain: float

    def __post_init__(self) -> None:
        if not (abs(self.until) < 2**63 and 0 < self.gain < _LARGEST):
            raise InputError("a former scale needs a time, and a gain above zero")

    def __call__(self, times: Times) -> Floats:
        return np.where(times < self.until, self.gain, 1.0)


@dataclass(frozen=True, eq=False)
class Restraint:
    """Limits the effect of an absorber that the calibration never saw, such as a pesticide's peak.

    The part of a spectrum off the `axes` is shrunk to a norm of `limit`, if it is larger. A storm enlarges
    every part, so the limit grows by the root of `growth @ scores²` where that is above one.
    """

    mean: Floats
    axes: Floats  # orthonormal rows
    growth: Floats
    limit: float

    def __post_init__(self) -> None:
        check_numbers("restraint's axes", self.axes, self.growth.size, self.mean.size)
        check_numbers("restraint's growths", self.growth, self.growth.size)
        if not (self.growth.size and self.growth.min() >= 0 and 0 < self.limit < _LARGEST):
            raise InputError("a restraint needs axes, no growth below zero, and a limit above zero")

    def __call__(self, band: Floats) -> Floats:
        scores = (band - self.mean) @ self.axes.T
        off = band - self.mean - scores @ self.axes
        allowed = self.limit * np.sqrt(np.maximum(scores**2 @ self.growth, 1.0))
        kept = allowed / np.maximum(np.linalg.norm(off, axis=1), allowed)
        restrained: Floats = band - off * (1 - kept[:, None])
        return restrained


@dataclass(frozen=True, eq=False)
class Equation:
    """A value is `gain * (coefficients @ spectrum + intercept + the kernels + the offset) + bias`.

    An average of several fits has this form too, since their linear terms add up. `grid` is the model's band.
    """

    grid: Grid
    coefficients: Floats
    intercept: float
    kernels: tuple[Kernel, ...] = ()
    offset: Offset | None = None
    restraint: Restraint | None = None  # applied to a spectrum first
    gain: float = 1.0
    bias: float = 0.0
    former: FormerScale | None = None  # multiplies the sum in the brackets

    def __post_init__(self) -> None:
        channels = len(self.grid)
        if len(self.kernels) > MAX_KERNELS:
            raise InputError(f"a model has at most {MAX_KERNELS} kernels, not {len(self.kernels)}")
        check_numbers("coefficients", self.coefficients, channels)
        check_numbers("intercept, gain and bias", np.array([self.intercept, self.gain, self.bias], float), 3)
        if self.restraint:
            check_numbers("restraint's means", self.restraint.mean, channels)
        for kernel in self.kernels:
            check_numbers("kernel projections", kernel.projection, kernel.shift.size, channels)

    @classmethod
    def linear(cls, grid: Grid, steps: Projection, coefficients: Floats, intercept: float) -> "Equation":
        """`coefficients @ features + intercept` on the features that `steps` give."""
        rows, shift = steps.fold(coefficients[None])
        return cls(grid, rows[0], float(intercept + shift[0]))

    def __call__(self, band: Floats, times: Times | None = None) -> Floats:
        """Values for spectra on the equation's own grid. `Scorer` gives the same, faster and with checks."""
        band = self.restraint(band) if self.restraint else band
        values = band @ self.coefficients + self.intercept
        for kernel in self.kernels:
            values += kernel(band)
        if self.offset and times is not None:
            values += self.offset(times)
        if self.former and times is not None:
            values *= self.former(times)
        return self.gain * values + self.bias

    @property
    def rows(self) -> Floats:
        """The coefficients of the linear term, followed by the rows of each kernel's projection."""
        return np.concatenate([self.coefficients[None], *(kernel.projection for kernel in self.kernels)])

    def band(self, spectra: Spectra) -> Floats:
        return resample(spectra.absorbance, spectra.grid.wavelengths, self.grid.wavelengths)

    def predict(self, spectra: Spectra) -> Floats:
        return self(self.band(spectra), spectra.times)

    def trimmed(self) -> "Equation":
        """Drop the channels that the equation does not read, so that a NaN there does not lose a reading."""
        used = np.asarray(self.rows.any(axis=0))
        if used.all() or not used.any() or self.restraint:
            return self
        kernels = tuple(replace(kernel, projection=kernel.projection[:, used]) for kernel in self.kernels)
        grid = Grid(self.grid.wavelengths[used])
        return replace(self, grid=grid, coefficients=self.coefficients[used], kernels=kernels)

    def corrected(self, gain: float, bias: float) -> "Equation":
        """The equation whose values are `gain * value + bias`."""
        return replace(self, gain=float(gain * self.gain), bias=float(gain * self.bias + bias))
