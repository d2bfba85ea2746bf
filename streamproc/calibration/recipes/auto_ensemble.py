"""Solving `auto`'s members and adding them up into one equation that is cheap to score."""

from dataclasses import replace

import numpy as np

from streamproc.calibration.equation import Equation, Kernel, Member, Offset, Restraint
from streamproc.calibration.recipes.auto_candidates import Candidate
from streamproc.calibration.recipes.auto_evidence import DRIFT_TIME, Evidence
from streamproc.calibration.training import Training
from streamproc.chemometrics.components import principal_axes
from streamproc.chemometrics.lssvm import solve, squared_distances
from streamproc.domain.arrays import Floats

_MOST_FEATURES = 16  # of a Gaussian term; each costs a row to score
_MOST_CENTRES = 256
_IGNORED_VARIANCE = 1e-5
_FREE_COMPONENTS = 7  # of the spectra, along which a frame may go any distance
_STORM_COMPONENTS = 3  # nitrate, organic matter and scatter
_RESTRAINT = 4.0  # times the calibration's own distance from the free components


class Ensemble:
    """All linear terms add up to one row and all drift terms to one offset. Gaussian terms stay apart."""

    def __init__(self, data: Training) -> None:
        self._data = data
        self._coefficients = np.zeros(len(data.wavelengths))
        self._intercept = 0.0
        self._drifts: dict[Evidence, Floats] = {}
        self._kernels: dict[Candidate, Kernel] = {}

    def add(self, evidence: Evidence, candidate: Candidate, share: float) -> None:
        features, rows = evidence.features(candidate), evidence.rows(candidate)
        kernel = self._kernel(evidence, candidate) if candidate.curved else None
        centres = None
        if kernel:
            centres = evidence.data.absorbance @ kernel.projection.T + kernel.shift
        scores = None if centres is None else centres * candidate.width**0.5
        solution = solve(evidence.kernel(candidate, scores), evidence.data.values, 1.0, 1 / evidence.noise)
        alpha = share * solution.alpha
        coefficients = candidate.linear * alpha @ features @ rows
        self._coefficients += coefficients
        self._intercept += share * solution.bias - coefficients @ evidence.mean
        self._drifts[evidence] = self._drifts.get(evidence, 0.0) + candidate.drift * alpha
        if kernel and centres is not None:
            weights = candidate.curved * alpha
            if candidate in self._kernels:
                centres, weights = np.vstack([kernel.centres, centres]), np.append(kernel.weights, weights)
            self._kernels[candidate] = replace(kernel, centres=centres, weights=weights)

    def equation(self) -> Equation:
        offset = None
        if self._data.times is not None:
            times = np.concatenate([evidence.data.times for evidence in self._drifts])
            offset = Offset.fading(times, np.concatenate(list(self._drifts.values())), DRIFT_TIME)
        members = [Member(self._coefficients, float(self._intercept), offset=offset)]
        members += [Member(0 * self._coefficients, 0.0, _thinned(each)) for each in self._kernels.values()]
        equation = Equation(self._data.grid, tuple(members), combine="sum").trimmed()
        read = np.isin(self._data.wavelengths, equation.grid.wavelengths)
        return replace(equation, restraint=_restraint(self._data.absorbance[:, read]))

    def _kernel(self, evidence: Evidence, candidate: Candidate) -> Kernel:
        """The candidate's Gaussian term so far, on the leading components of its features."""
        if candidate in self._kernels:
            return self._kernels[candidate]
        axes, variances = principal_axes(evidence.features(candidate))
        count = min(np.count_nonzero(np.cumsum(variances[::-1]) > _IGNORED_VARIANCE), _MOST_FEATURES)
        projection = axes[:count] @ evidence.rows(candidate) / candidate.width**0.5
        return Kernel(projection, -projection @ evidence.mean, np.zeros((1, count)), np.zeros(1))


def _restraint(band: Floats) -> Restraint | None:
    mean = band.mean(axis=0)
    axes, variances = principal_axes(band - mean)
    count = min(len(band) // 3, _FREE_COMPONENTS)
    if not _STORM_COMPONENTS <= count < len(axes):
        return None
    growth = np.where(np.arange(count) < _STORM_COMPONENTS, 1 / (_STORM_COMPONENTS * variances[:count]), 0.0)
    return Restraint(mean, axes[:count], growth, _RESTRAINT * float(np.sqrt(variances[count:].sum())))


def _thinned(kernel: Kernel) -> Kernel:
    """Nearly the same function from fewer centres, each as far as can be from those before it."""
    centres = kernel.centres
    if len(centres) <= _MOST_CENTRES:
        return kernel
    kept, nearest = [0], np.full(len(centres), np.inf)
    while len(kept) < _MOST_CENTRES:
        nearest = np.minimum(nearest, ((centres - centres[kept[-1]]) ** 2).sum(axis=1))
        kept.append(int(nearest.argmax()))
    wanted = np.exp(-squared_distances(centres, centres)) @ kernel.weights
    weights = np.linalg.lstsq(np.exp(-squared_distances(centres, centres[kept])), wanted, rcond=1e-10)[0]
    return replace(kernel, centres=centres[kept], weights=weights)
