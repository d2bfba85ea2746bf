"""Solving `auto`'s members and adding them up into one equation that is cheap to score."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from streamproc.calibration.equation import Equation, Kernel, Offset, Restraint
from streamproc.calibration.recipes.auto_candidates import Candidate
from streamproc.calibration.recipes.auto_evidence import DRIFT_TIME, CandidateEvaluator, fading
from streamproc.calibration.recipes.auto_scale import BentScale
from streamproc.calibration.training import TrainingSet
from streamproc.chemometrics.components import principal_axes
from streamproc.chemometrics.lssvm import solve, squared_distances
from streamproc.domain.arrays import Floats

_MOST_FEATURES = 16  # of a Gaussian term; each costs a row to score
_MOST_CENTRES = 256
_IGNORED_VARIANCE = 1e-5
_FREE_COMPONENTS = 11  # of the spectra, along which a frame may go any distance
_STORM_COMPONENTS = 3  # nitrate, organic matter and scatter
_RESTRAINT = 3.0  # times the calibration's own distance from the free components


def average(
    data: TrainingSet, parts: list[CandidateEvaluator], shares: dict[Candidate, float]
) -> tuple[Equation, Floats]:
    """Fit an LSSVM for each candidate and each part of the data, and average them into one equation.

    All linear terms add up to one row and all drift terms to one offset. Gaussian terms, hinges and bent
    members stay apart. Also gives each sample's leave-one-out error, in the order of the parts.
    """
    coefficients, intercept, drifts = np.zeros(len(data.wavelengths)), 0.0, np.zeros(len(data))
    kernels, errors = [], np.zeros(len(data))
    for candidate, share in shares.items():
        if candidate.bend:
            bent = [_bent_member(part, candidate, share / len(parts)) for part in parts]
            kernels += [member.kernel for member in bent]
            intercept += sum(member.intercept for member in bent)
            drifts += np.concatenate([member.drifts for member in bent])
            errors += share * np.concatenate([member.left_out for member in bent])
            continue
        projection = _leading_rows(parts[0], candidate) if candidate.curved else None
        alphas, centres, left_out = [], [], []
        for part in parts:
            scores = None if projection is None else (part.data.absorbance - parts[0].mean) @ projection.T
            solution = solve(part.kernel(candidate, scores), part.data.values, 1.0, 1 / part.noise)
            alphas.append(share / len(parts) * solution.alpha)
            left_out.append(solution.leave_one_out())
            centres += [] if scores is None else [scores]
            row = part.on_spectrum(candidate, candidate.linear * alphas[-1] @ part.features(candidate))
            coefficients += row
            intercept += share / len(parts) * solution.bias - float(row @ part.mean)
            if candidate.hinge:
                hinge = part.hinge(candidate)
                slope = candidate.hinge * float(alphas[-1] @ hinge(part.features(candidate)))
                kernels.append(hinge.kernel(part.on_spectrum(candidate, hinge.weights), part.mean, slope))
        alpha = np.concatenate(alphas)
        errors += share * np.concatenate(left_out)
        drifts += candidate.drift * alpha
        if projection is not None and len(projection):
            scale = candidate.width**-0.5
            terms = _thinned(scale * np.vstack(centres), candidate.curved * alpha)
            kernels.append(Kernel(scale * projection, -scale * projection @ parts[0].mean, *terms))

    times = [part.data.times for part in parts if part.data.times is not None]
    offset = Offset.fading(np.concatenate(times), drifts, DRIFT_TIME) if times else None
    return restrained(Equation(data.grid, coefficients, intercept, tuple(kernels), offset), data), errors


class _BentMember(NamedTuple):
    kernel: Kernel
    intercept: float
    drifts: Floats
    left_out: Floats


def _bent_member(part: CandidateEvaluator, candidate: Candidate, share: float) -> _BentMember:
    """The member as a kernel with one centre, which adds to the other members' terms on the plain scale.

    An equation's offset is on the plain scale too. So the newest sample's offset goes inside the kernel, and
    only the change from it stays outside, where it has the slope of a typical value.
    """
    values, times = part.data.values, part.data.times
    scale, (levels, slopes) = BentScale.of(values, candidate.bend), part.on_scale(candidate)
    solution = solve(part.kernel(candidate), levels, 1.0, slopes**2 / part.noise)
    row = part.on_spectrum(candidate, candidate.linear * solution.alpha @ part.features(candidate))
    drifts = candidate.drift * solution.alpha
    newest = 0.0 if times is None else float(drifts @ fading(times.max() - times, DRIFT_TIME))
    return _BentMember(
        scale.kernel(row, solution.bias + newest - float(row @ part.mean), share),
        share * (scale.floor - newest),
        share * drifts,
        values - scale.values(levels - solution.leave_one_out()),
    )


def restrained(equation: Equation, data: TrainingSet) -> Equation:
    """The equation on the channels that it reads, guarded against absorbers that the data never showed."""
    equation = equation.trimmed()
    read = np.isin(data.wavelengths, equation.grid.wavelengths)
    return replace(equation, restraint=_restraint(data.absorbance[:, read]))


def _leading_rows(evaluator: CandidateEvaluator, candidate: Candidate) -> Floats:
    """The matrix that gives the principal scores of a candidate's features from a centred spectrum."""
    axes, variances = principal_axes(evaluator.features(candidate))
    needed = int(np.count_nonzero(np.cumsum(variances[::-1]) > _IGNORED_VARIANCE))
    return evaluator.on_spectrum(candidate, axes[: min(needed, _MOST_FEATURES)])


def _thinned(centres: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """Approximate a sum of Gaussians with fewer centres, chosen by farthest-point sampling."""
    if len(centres) <= _MOST_CENTRES:
        return centres, weights
    kept, nearest = [0], np.full(len(centres), np.inf)
    while len(kept) < _MOST_CENTRES:
        nearest = np.minimum(nearest, ((centres - centres[kept[-1]]) ** 2).sum(axis=1))
        kept.append(int(nearest.argmax()))
    chunks = np.array_split(centres, len(centres) // _MOST_CENTRES)
    wanted = np.concatenate([np.exp(-squared_distances(chunk, centres)) @ weights for chunk in chunks])
    basis = np.exp(-squared_distances(centres, centres[kept]))
    return centres[kept], np.linalg.lstsq(basis, wanted, rcond=1e-10)[0]


def _restraint(band: Floats) -> Restraint | None:
    mean = band.mean(axis=0)
    axes, variances = principal_axes(band - mean)
    count = min(len(band) // 3, _FREE_COMPONENTS)
    if not _STORM_COMPONENTS <= count < len(axes):
        return None
    growth = np.where(np.arange(count) < _STORM_COMPONENTS, 1 / (_STORM_COMPONENTS * variances[:count]), 0.0)
    return Restraint(mean, axes[:count], growth, _RESTRAINT * float(np.sqrt(variances[count:].sum())))
