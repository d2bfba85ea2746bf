"""The function from a spectrum to a value, in the one form that every recipe ends in.

Field names are those of the model file. Each class checks its shapes, because the compiled kernel does not.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from streamproc.chemometrics.projection import Projection
from streamproc.chemometrics.resampling import resample
from streamproc.domain.arrays import Floats, Mask, Times
from streamproc.domain.errors import InputError
from streamproc.domain.grid import Grid
from streamproc.domain.spectra import Spectra

MAX_MEMBERS = 256
MAX_DEGREE = 8
_LARGEST = 1e30  # no sum of products of such numbers with float32 absorbance overflows

# In the order of the kernel's codes.
LINKS: dict[str, Callable[[Floats], Floats]] = {
    "identity": np.positive,
    "square": lambda votes: votes * np.abs(votes),
    "sinh": np.sinh,
}


def check_numbers(name: str, numbers: Floats | float, *shape: int) -> None:
    if np.shape(numbers) != shape:
        raise InputError(f"the model's {name} have the shape {np.shape(numbers)}, not {shape}")
    if not np.all(np.abs(numbers) < _LARGEST):
        raise InputError(f"the model's {name} are not all finite")


@dataclass(frozen=True, eq=False)
class Kernel:
    """With `f = projection @ spectrum + shift`, the sum over centres of `weight * exp(-|f - centre|²)`.

    With a `degree` above 0, it is the sum of `weight * (1 + f · centre) ** degree` instead.
    """

    projection: Floats
    shift: Floats
    centres: Floats
    weights: Floats
    degree: int = 0

    def __post_init__(self) -> None:
        size, count = self.shift.size, self.weights.size
        if not (size and count and 0 <= self.degree <= MAX_DEGREE):
            raise InputError(f"a kernel needs features, centres and a degree of 0 to {MAX_DEGREE}")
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
        if self.degree:
            similarity = (1 + features @ self.centres.T) ** self.degree
        else:
            squares = (features**2).sum(axis=1)[:, None] + (self.centres**2).sum(axis=1)
            similarity = np.exp(2 * features @ self.centres.T - squares)
        total: Floats = similarity @ self.weights
        return total


@dataclass(frozen=True, eq=False)
class Offset:
    """A slow change in time: `value + slopes @ projection @ spectrum`, with a value and slopes at each knot.

    Without `fade` it runs straight between knots and stays level beyond them. With `fade`, in microseconds,
    it is a sum of `exp(-|time - knot| / fade)` terms, so it dies away far from any knot. A spectrum
    without a time gets no offset.
    """

    times: Times
    values: Floats
    fade: float | None = None
    projection: Floats | None = None
    slopes: Floats | None = None

    def __post_init__(self) -> None:
        check_numbers("offsets", self.values, self.times.size)
        if self.times.ndim != 1 or not self.times.size or np.any(np.diff(self.times.astype(float)) <= 0):
            raise InputError("an offset needs times that rise")
        if self.fade is not None and not 1 <= self.fade < _LARGEST:
            raise InputError("an offset's fade must be a positive time")
        if self.projection is not None or self.slopes is not None:
            slopes = np.empty(0) if self.slopes is None else self.slopes
            check_numbers("offset slopes", slopes, self.times.size, self.size)

    @classmethod
    def fading(cls, times: Times, terms: Floats, fade: float, projection: Floats | None = None) -> "Offset":
        """The sum over samples of `exp(-|time - times[i]| / fade) * terms[i] @ [1, *projection @ spectrum]`."""
        knots = np.unique(times)
        at_knots = np.exp(-np.abs(knots[:, None] - times) / fade) @ terms.reshape(len(times), -1)
        slopes = None if projection is None else at_knots[:, 1:]
        return cls(knots, at_knots[:, 0], float(fade), projection, slopes)

    @property
    def size(self) -> int:
        return 0 if self.projection is None else len(self.projection)

    def __call__(self, band: Floats, times: Times) -> Floats:
        right = np.minimum(np.searchsorted(self.times, times), len(self.times) - 1)
        left = np.maximum(right - 1, 0)
        inside = (self.times[0] < times) & (times <= self.times[-1])
        since, until = (times - self.times[left]) * inside, np.abs(self.times[right] - times)
        if self.fade is None:
            to_left = inside * until / np.maximum(since + until, 1)
            to_right = 1 - to_left
        else:
            a, b = np.where(inside, since / self.fade, np.inf), until / self.fade
            to_left = np.exp(-a) * np.expm1(-2 * b) / np.expm1(-2 * (a + b))
            to_right = np.exp(-b) * np.expm1(-2 * a) / np.expm1(-2 * (a + b))
        offset: Floats = to_left * self.values[left] + to_right * self.values[right]
        if self.projection is not None and self.slopes is not None:
            slopes = to_left[:, None] * self.slopes[left] + to_right[:, None] * self.slopes[right]
            offset += (slopes * (band @ self.projection.T)).sum(axis=1)
        return offset


@dataclass(frozen=True, eq=False)
class Member:
    """Its vote is `coefficients @ spectrum + intercept`, plus the kernel and the offset."""

    coefficients: Floats
    intercept: float
    kernel: Kernel | None = None
    offset: Offset | None = None
    weight: float = 1.0  # in a mean or a sum; a median counts all members alike

    @classmethod
    def linear(cls, steps: Projection, coefficients: Floats, intercept: float) -> "Member":
        """The member `coefficients @ features + intercept` on the features that `steps` give."""
        rows, shift = steps.fold(coefficients[None])
        return cls(rows[0], float(intercept + shift[0]))

    def __call__(self, band: Floats, times: Times | None = None) -> Floats:
        votes = band @ self.coefficients + self.intercept
        if self.kernel:
            votes += self.kernel(band)
        if self.offset and times is not None:
            votes += self.offset(band, times)
        return votes

    @property
    def rows(self) -> Floats:
        """Every linear function of the spectrum that the member reads: its own, the kernel's, the offset's."""
        parts = [part.projection for part in (self.kernel, self.offset) if part]
        return np.vstack([self.coefficients, *(rows for rows in parts if rows is not None)])

    def on_channels(self, kept: Mask) -> "Member":
        kernel, offset = self.kernel, self.offset
        if kernel:
            kernel = replace(kernel, projection=kernel.projection[:, kept])
        if offset and offset.projection is not None:
            offset = replace(offset, projection=offset.projection[:, kept])
        return replace(self, coefficients=self.coefficients[kept], kernel=kernel, offset=offset)


@dataclass(frozen=True, eq=False)
class Equation:
    """A value is `gain * link(the members' votes, combined) + bias`. `grid` is the model's band."""

    grid: Grid
    members: tuple[Member, ...]
    combine: Literal["mean", "median", "sum"] = "mean"
    link: Literal["identity", "square", "sinh"] = "identity"
    gain: float = 1.0
    bias: float = 0.0

    def __post_init__(self) -> None:
        if not 1 <= len(self.members) <= MAX_MEMBERS:
            raise InputError(f"a model needs 1 to {MAX_MEMBERS} members, not {len(self.members)}")
        check_numbers("gain and bias", np.array([self.gain, self.bias]), 2)
        for member in self.members:
            check_numbers("coefficients", member.coefficients, len(self.grid))
            check_numbers("intercepts", member.intercept)
            if not 0 < member.weight < _LARGEST:
                raise InputError("a member's weight must be above zero")
            if kernel := member.kernel:
                check_numbers("kernel projections", kernel.projection, kernel.shift.size, len(self.grid))
            if (offset := member.offset) and offset.projection is not None:
                check_numbers("offset projections", offset.projection, offset.size, len(self.grid))

    def __call__(self, band: Floats, times: Times | None = None) -> Floats:
        """Values for spectra on the equation's own grid. `Scorer` gives the same, faster and with checks."""
        votes = np.array([member(band, times) for member in self.members])
        if self.combine == "median":
            combined = np.median(votes, axis=0)
        else:
            combined = self.shares @ votes
        return self.gain * LINKS[self.link](combined) + self.bias

    @property
    def shares(self) -> Floats:
        weights = np.array([member.weight for member in self.members], dtype=float)
        return weights if self.combine == "sum" else weights / weights.sum()

    def band(self, spectra: Spectra) -> Floats:
        return resample(spectra.absorbance, spectra.grid.wavelengths, self.grid.wavelengths)

    def predict(self, spectra: Spectra) -> Floats:
        return self(self.band(spectra), spectra.times)

    def trimmed(self) -> "Equation":
        """Without the channels that no member reads, so that a NaN there costs no reading."""
        used = np.any([member.rows.any(axis=0) for member in self.members], axis=0)
        if used.all() or not used.any():
            return self
        members = tuple(member.on_channels(used) for member in self.members)
        return replace(self, grid=Grid(self.grid.wavelengths[used]), members=members)

    def corrected(self, gain: float, bias: float) -> "Equation":
        """The equation whose values are `gain * value + bias`."""
        return replace(self, gain=float(gain * self.gain), bias=float(gain * self.bias + bias))
