"""Compiling a model for one probe grid into the flat arrays that the scoring kernel reads."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamproc.calibration.model import Model
from streamproc.calibration.processing import channel_runs, learn_processing
from streamproc.calibration.unit_check import Scatter, SizeLimits
from streamproc.calibration.validity import Validity
from streamproc.chemometrics.resampling import interpolation_taps
from streamproc.chemometrics.scoring_kernel import HEADER
from streamproc.domain.arrays import Floats
from streamproc.domain.flags import Reason
from streamproc.domain.grid import Grid
from streamproc.domain.times import EARLIEST


class Packed(NamedTuple):
    id: str
    analyte: str
    header: tuple[float, ...]  # the fields of `HEADER`
    layout: NDArray[np.int64]
    numbers: Floats
    scratch: int  # numbers of working space that the kernel needs


def pack(model: Model, grid: Grid) -> Packed:
    equation, interval, channels = model.equation, model.interval, len(model.grid)
    kernels, offset, restraint = equation.kernels, equation.offset, equation.restraint
    validity = model.validity or _unlimited(channels)
    size, scatter = validity.size, Scatter.on(model.grid.wavelengths)
    left, right, shares, covered = interpolation_taps(grid.wavelengths, model.grid.wavelengths)
    resampled = channels if shares.any() or (left[1:] != left[:-1] + 1).any() else 0

    shared, rows = _shared_axes(model, validity), equation.rows
    further, growth = (restraint.axes[shared:], restraint.growth) if restraint else (rows[:0], np.empty(0))
    # Rows act on a spectrum less the calibration's mean, so the equation's shifts take that mean in.
    shifts = (
        np.concatenate([[equation.intercept], *(kernel.shift for kernel in kernels)]) + rows @ validity.mean
    )
    numbers = [validity.axes, rows, further, shifts, validity.mean, scatter.line, shares[:resampled]]
    numbers += [1 / (validity.variances * validity.t2_limit), growth]
    numbers += [offset.times, offset.values] if offset else []
    layout = [left[:resampled], right[:resampled]]
    for kernel in kernels:
        numbers += [kernel.centres.T, kernel.weights]
        layout += [np.array([len(kernel.shift), len(kernel.weights), kernel.degree])]

    usual_level, usual_slope, usual_bend = scatter.amounts(validity.mean)
    header = {
        **_processing(model, grid),
        "reasons": 0 if model.fit_for_use else int(Reason.NO_SKILL),
        "covered": covered.all(),
        "channels": channels,
        "first": left[0],
        "resampled": resampled,
        "components": len(validity.axes),
        "rows": len(validity.axes) + len(rows),
        "shared": shared,
        "further": len(further),
        "knots": len(offset.times) if offset else 0,
        "kernels": len(kernels),
        "kernel_numbers": sum(kernel.centres.size + kernel.weights.size for kernel in kernels),
        "level": scatter.level,
        "skew": scatter.skew,
        "bend": scatter.bend,
        "usual_level": usual_level,
        "usual_slope": usual_slope,
        "usual_bend": usual_bend,
        "usual": validity.mean @ validity.mean - usual_level**2 - usual_slope**2 - usual_bend**2,
        "smallest": size.smallest**2,
        "largest": size.largest**2,
        "turbid": size.turbid**2,
        "largest_turbid": size.largest_turbid**2,
        "quiet": size.quiet,
        "noisy": size.noisy,
        "q_weight": 1 / validity.q_limit,
        "lowest": validity.lowest,
        "highest": validity.highest,
        "scale": interval.scale,
        "t2_gain": interval.t2_gain,
        "q_gain": interval.q_gain,
        "restraint": restraint.limit**2 if restraint else np.inf,
        "fade": offset.fade if offset else np.inf,
        "former_until": equation.former.until if equation.former else EARLIEST,
        "former_gain": equation.former.gain if equation.former else 1.0,
        "gain": equation.gain,
        "bias": equation.bias,
    }
    features = len(validity.axes) + len(rows) + len(further)
    most_centres = max((len(kernel.weights) for kernel in kernels), default=0)
    return Packed(
        model.id,
        model.analyte,
        tuple(header[name] for name in HEADER.names or ()),
        np.concatenate(layout, dtype=np.int64),
        np.concatenate(numbers, axis=None, dtype=np.float64),
        channels + resampled + features + most_centres,
    )


def _processing(model: Model, grid: Grid) -> dict[str, float]:
    fields: dict[str, float] = learn_processing(model.samples.spectra)[0]._asdict()
    for name, run in channel_runs(grid).items():
        fields |= {f"{name}_start": run.start, f"{name}_stop": run.stop}
        if run.start == run.stop:
            fields["green_share"] = -np.inf
    if model.carried_by or grid != model.samples.spectra.grid:  # another probe has a roughness of its own
        fields["roughness"] = np.nan
    return fields


def _unlimited(channels: int) -> Validity:
    size = SizeLimits(smallest=0.0, largest=1e29, turbid=2.0, largest_turbid=1e29, quiet=0.0, noisy=0.0)
    return Validity(np.zeros(channels), np.empty((0, channels)), np.empty(0), 1.0, np.inf, -1e29, 1e29, size)


def _shared_axes(model: Model, validity: Validity) -> int:
    """Count the restraint's leading axes that are also those of T², and so need not be stored twice."""
    restraint, count = model.equation.restraint, len(validity.axes)
    if not restraint or len(restraint.axes) < count:
        return 0
    return count if np.abs(restraint.axes[:count] - validity.axes).max(initial=0) <= 1e-9 else 0
