"""Compiling a model for one probe grid into the flat arrays that the scoring kernel reads."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from streamproc.calibration.equation import Member
from streamproc.calibration.model import Model
from streamproc.calibration.validity import Size, Validity
from streamproc.chemometrics.resampling import interpolation_taps
from streamproc.chemometrics.scoring_kernel import ROW_GROUP
from streamproc.domain.arrays import Floats
from streamproc.domain.flags import Reason
from streamproc.domain.grid import Grid

# In the order of the kernel's findings.
_REASONS = (
    0,
    Reason.OUTSIDE_CALIBRATION,
    Reason.MISSING_CHANNELS,
    Reason.WRONG_UNIT,
    Reason.GRID_MISSES_BAND,
)


class Packed(NamedTuple):
    layout: NDArray[np.int64]
    numbers: Floats
    scratch: int  # numbers of working space that the kernel needs


def pack(model: Model, grid: Grid) -> Packed:
    equation, channels = model.equation, len(model.grid)
    validity = model.validity or _unlimited(channels)
    members = list(zip(equation.members, equation.shares.tolist(), strict=True))
    if equation.combine != "median":
        members = _with_one_linear_row(members)
    restraint = equation.restraint
    axes, growth = (restraint.axes, restraint.growth) if restraint else (np.empty((0, channels)), np.empty(0))
    # A restraint's axes usually begin with those of T², which then need no rows of their own.
    leading = axes[: len(validity.axes)]
    shared = leading.shape == validity.axes.shape and np.allclose(leading, validity.axes, rtol=0, atol=1e-9)
    all_axes = axes if shared else np.vstack([validity.axes, axes])
    rows, shifts = _rows([member for member, _ in members], validity, all_axes)
    scatter = len(validity.size.scatter)
    fields = [_fields(member) for member, _ in members]
    parts = _join([part for member, share in members for part in _parts(member, share)])

    left, right, shares, covered = interpolation_taps(grid.wavelengths, model.grid.wavelengths)
    in_one_run = not shares.any() and np.all(np.diff(left) == 1)
    resampled = 0 if in_one_run else channels
    header: list[Any] = [covered.all(), channels, left[0], resampled, len(rows), len(validity.axes)]
    header += [scatter, scatter + len(all_axes) - len(axes), len(axes)]
    header += [len(members), equation.combine == "median", len(parts)]
    reasons = [reason | (0 if model.fit_for_use else Reason.NO_SKILL) for reason in _REASONS]
    layout = _join([header, reasons, fields, np.column_stack([left, right])[:resampled]]).astype(np.int64)
    t2_weights = 1 / (validity.variances * validity.t2_limit)
    limits = _limits(model, validity)
    numbers = _join([rows, shifts, validity.mean, shares[:resampled], t2_weights, growth, limits, parts])
    return Packed(layout, numbers, channels + len(rows) + len(members) + max(field[1] for field in fields))


def _join(arrays: list[ArrayLike]) -> Floats:
    return np.concatenate([np.ravel(array) for array in arrays], dtype=np.float64)


def _unlimited(channels: int) -> Validity:
    none = np.empty((0, channels))
    size = Size(none, 0.0, 1e29, 2.0, 1e29, 0.0, 0.0)
    return Validity(np.zeros(channels), none, np.empty(0), 1.0, np.inf, -1e29, 1e29, size)


def _with_one_linear_row(members: list[tuple[Member, float]]) -> list[tuple[Member, float]]:
    """In a sum, all purely linear members add up to one."""
    linear = [(member, share) for member, share in members if not (member.kernel or member.offset)]
    if len(linear) < 2:
        return members
    coefficients = np.sum([share * member.coefficients for member, share in linear], axis=0)
    merged = Member(coefficients, sum(share * member.intercept for member, share in linear))
    return [(merged, 1.0), *((member, share) for member, share in members if member.kernel or member.offset)]


def _rows(members: list[Member], validity: Validity, axes: Floats) -> tuple[Floats, Floats]:
    """All projections in one matrix, and their shifts for a spectrum less the calibration's mean."""
    rows = np.vstack([validity.size.scatter, axes, *(member.rows for member in members)])
    own: list[ArrayLike] = [np.zeros(len(validity.size.scatter)), -axes @ validity.mean]
    for member in members:
        own += [member.intercept, member.kernel.shift if member.kernel else ()]
    shifts = _join(own) + rows @ validity.mean
    padding = -len(rows) % ROW_GROUP
    return np.vstack([rows, np.zeros((padding, rows.shape[1]))]), np.append(shifts, np.zeros(padding))


def _fields(member: Member) -> tuple[int, ...]:
    kernel, offset = member.kernel, member.offset
    return (
        *((len(kernel.shift), len(kernel.weights), kernel.degree) if kernel else (0, 0, 0)),
        len(offset.times) if offset else 0,
    )


def _parts(member: Member, share: float) -> list[ArrayLike]:
    parts: list[ArrayLike] = [share]
    if kernel := member.kernel:
        parts += [kernel.centres.T, kernel.weights]
    if offset := member.offset:
        parts += [offset.fade or 0.0, offset.times, offset.values]
    return parts


def _limits(model: Model, validity: Validity) -> list[float]:
    interval, size = model.interval, validity.size
    return [
        *(1 / validity.q_limit, interval.scale, interval.t2_gain, interval.q_gain),
        *(size.smallest**2, size.largest**2, size.turbid**2, size.largest_turbid**2, size.quiet, size.noisy),
        *(validity.lowest, validity.highest, model.equation.gain, model.equation.bias),
        model.equation.restraint.limit**2 if model.equation.restraint else np.inf,
    ]
