"""The kernel matrices of `auto`'s candidates, and each candidate's Bayesian evidence on a set of samples."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import blas, lapack

from streamproc.calibration.recipes.auto_candidates import Candidate
from streamproc.calibration.recipes.auto_hinge import Hinge, learn_hinge
from streamproc.calibration.recipes.auto_scale import BentScale
from streamproc.calibration.training import TrainingSet
from streamproc.chemometrics.lssvm import add_to_diagonal, solve, squared_distances
from streamproc.chemometrics.preprocessing import savitzky_golay, window_channels
from streamproc.domain.arrays import Floats, Mask, Times
from streamproc.domain.grid import Grid
from streamproc.domain.times import DAY

DRIFT_TIME = 60 * DAY
EPISODE_TIME = DAY
_IMPORTANCE_TIME = 200 * DAY  # over which a sample's importance to the choice of candidates fades
_WINDOWS = (1 / 50, 1 / 16)  # fine and smooth, as shares of the span of wavelengths
BIAS = 1e4  # a constant kernel term this large leaves the bias free
_CURVATURE_COST = 4.0  # in log evidence: curvature extrapolates worse and costs more to score
_OUTLIER = 2.5  # robust standard deviations, beyond which a lab result loses weight
# Outliers are judged by a more flexible kernel, so that a lasting step or new water is not taken for blunders.
_LEAST_DRIFT = 5.0
_MORE_LINEAR = 4.0
_REWEIGHTINGS = 3
_TEMPERATURE = 4.0  # evidence is trusted a quarter as much as it claims, since no candidate is the truth
_LEAST_ODDS = 0.02
_MOST_MEMBERS = 12
_MOST_CURVED = 3


class _Filtered(NamedTuple):
    wavelengths: Floats
    rows: Floats  # a row of coefficients on the spectrum for each feature
    features: Floats  # a row for each feature, centred
    spread: Floats  # 1 where a feature does not vary
    varies: Mask


class _Selection(NamedTuple):
    """A candidate's features among the filtered ones, and the factor on each."""

    filtered: _Filtered
    band: slice
    scale: Floats


@lru_cache(maxsize=12)
def _filter(grid: Grid, derivative: int, smooth: bool) -> tuple[Floats, Any, Floats]:
    """The wavelengths of the Savitzky-Golay rows, and those rows both sparse and dense.

    They are thinned to five a window, so that 2,048 channels cost no more to search than 200.
    """
    wavelengths = grid.wavelengths
    window = window_channels(wavelengths, float(np.ptp(wavelengths)) * _WINDOWS[smooth])
    kept = slice(None, None, max(round(window / 5), 1))
    rows = savitzky_golay(wavelengths, window, deriv=derivative).factors[0][kept]
    return wavelengths[kept], rows, rows.toarray()


def fading(distances: Floats | Times, scale: float) -> Floats:
    # The cap keeps clear of subnormal numbers, on which arithmetic is very slow.
    return np.exp(-np.minimum(distances / scale, 40.0))


def forward_errors(kernel: Floats, targets: Floats) -> tuple[Floats, Floats]:
    """Predict each sample from those before it, by the Cholesky factor. Give the errors as multiples of their
    spreads, and those spreads, which are infinite if that fails. The kernel holds the noise, and is overwritten.
    """
    factor, failed = lapack.dpotrf(kernel, lower=1, overwrite_a=1, clean=0)
    if failed:
        return targets, np.full(len(targets), np.inf)
    # A copy, since a view would keep every candidate's matrix in memory.
    return lapack.dtrtrs(factor, targets, lower=1)[0], factor.diagonal().copy()


def error_costs(errors: Floats, spreads: Floats, importance: Floats) -> Floats:
    """The negative log evidence of each row, by a Laplace density, which an odd lab result sways less than a
    normal one. The first sample has nothing to be predicted from.
    """
    errors, spreads, importance = errors[..., 1:], spreads[..., 1:], importance[1:]
    total = importance.sum()
    # Summed row by row, so that a candidate's cost does not depend on its place among the others.
    mean_errors = (np.abs(errors) * importance).sum(axis=-1) / total
    return np.asarray(total * np.log(mean_errors + 1e-300) + (np.log(spreads) * importance).sum(axis=-1))


def sequential_costs(systems: Iterable[tuple[Floats, Floats]], importance: Floats) -> Floats:
    """The negative log evidence of each kernel and its targets."""
    errors, spreads = np.array([forward_errors(*system) for system in systems]).swapaxes(0, 1)
    return error_costs(errors, spreads, importance)


def ensemble_shares(costs: Mapping[Candidate, float]) -> dict[Candidate, float]:
    """Give the candidates with the least negative log evidence, best first, each with its share of the average."""
    ranked = sorted(costs, key=costs.__getitem__)
    odds = {each: math.exp((costs[ranked[0]] - costs[each]) / _TEMPERATURE) for each in ranked}
    too_many_curved = [each for each in ranked if each.curved][_MOST_CURVED:]
    kept = [each for each in ranked if odds[each] > _LEAST_ODDS and each not in too_many_curved]
    total = sum(odds[each] for each in kept[:_MOST_MEMBERS])
    return {each: odds[each] / total for each in kept[:_MOST_MEMBERS]}


def outlier_noise(errors: Floats, variance: Floats, deviations: float) -> Floats:
    """The noise that each held-out error needs, beside its `variance`, to lie within so many robust deviations."""
    scores = np.abs(errors) / np.sqrt(variance)
    limit = deviations * 1.48 * float(np.median(scores))
    return variance * np.clip((scores / limit) ** 2 - 1, 0.0, 1e8) if limit else np.zeros(len(errors))


class CandidateEvaluator:
    """Evaluates candidates on samples in time order, with the noise that `downweight_outliers` last set."""

    def __init__(self, data: TrainingSet, kept: Floats | float = 1.0) -> None:
        """`kept` is the weight that each sample has before outliers are judged."""
        self.data = data
        self.mean: Floats = data.absorbance.mean(axis=0)
        self._centred = np.ascontiguousarray((data.absorbance - self.mean).T)  # a row for each channel
        self._selections: dict[tuple[float, ...], _Selection] = {}
        self._filtered: dict[tuple[int, bool], _Filtered] = {}
        self._hinges: dict[Candidate, Hinge] = {}
        self._targets = data.values - np.median(data.values)
        # A laboratory's error grows with the concentration.
        size = np.abs(data.values)
        self._usual_noise = np.maximum(size / (np.median(size) or size.max() or 1.0), 1.0) / kept
        self.noise = self._usual_noise

    @cached_property
    def _terms(self) -> Floats:
        """The kernel terms that no spectrum enters, a row each: a constant, and with times drift and episode."""
        times, constant = self.data.times, np.ones(len(self.data) ** 2)
        if times is None:
            return constant[None]
        apart = np.abs(times[:, None] - times).ravel()
        return np.array([constant, fading(apart, DRIFT_TIME), fading(apart, EPISODE_TIME)])

    @cached_property
    def same_day(self) -> Floats:
        """How many samples each one shares its day with, itself included."""
        if self.data.times is None:
            return np.ones(len(self.data))
        *_, episode = self._terms
        return np.asarray(episode.reshape(len(self.data), -1).sum(axis=1))

    @cached_property
    def importance(self) -> Floats:
        """Each sample's weight in the evidence. Recent ones weigh most, and those of one day share a weight."""
        times = self.data.times
        return (1 if times is None else fading(times.max() - times, _IMPORTANCE_TIME)) / self.same_day

    @property
    def weights(self) -> Floats:
        """Each sample's weight in the fit: 1 normally, and less for an outlier."""
        return self._usual_noise / self.noise

    def wavelengths(self, candidate: Candidate) -> Floats:
        filtered, band, _ = self._select(candidate)
        return filtered.wavelengths[band]

    def features(self, candidate: Candidate) -> Floats:
        """A row for each sample, with a total variance of one."""
        filtered, band, scale = self._select(candidate)
        return (filtered.features[band] * scale[:, None]).T

    def on_spectrum(self, candidate: Candidate, weights: Floats) -> Floats:
        """Convert weights on a candidate's features to coefficients on a centred spectrum."""
        filtered, band, scale = self._select(candidate)
        return (weights * scale) @ filtered.rows[band]

    def hinge(self, candidate: Candidate) -> Hinge:
        key = replace(candidate, linear=0.0, drift=0.0)
        if key not in self._hinges:
            times, features = self.data.times, self.features(candidate)
            after = np.ones(len(self.data), bool) if times is None else times >= candidate.change
            self._hinges[key] = learn_hinge(features, after, candidate.ridge, candidate.knee)
        return self._hinges[key]

    def kernel(self, candidate: Candidate, curved_on: Floats | None = None, bias: float = 0.0) -> Floats:
        """Only its lower triangle is filled in, which is all that a solve reads.

        `curved_on` gives the Gaussian term other features than the linear one's.
        """
        features, count = self.features(candidate), len(self.data)
        sizes = np.array([bias, candidate.drift, candidate.episode][: len(self._terms)])
        # In place and in LAPACK's order: passes over the matrix would cost more than factorising it.
        kernel: Floats = (sizes @ self._terms).reshape(count, count).T
        kernel = blas.dsyrk(candidate.linear, features, beta=1.0, c=kernel, lower=1, overwrite_c=1)
        if candidate.hinge:
            kernel = blas.dsyr(
                candidate.hinge, self.hinge(candidate)(features), lower=1, a=kernel, overwrite_a=1
            )
        if candidate.curved:
            features = features if curved_on is None else curved_on
            kernel += candidate.curved * fading(squared_distances(features, features).T, candidate.width)
        return kernel

    def neg_log_evidences(self, candidates: Sequence[Candidate]) -> Floats:
        """Scored together, since on a few dozen samples NumPy's calls cost more than their arithmetic."""
        costs = sequential_costs(map(self.system, candidates), self.importance)
        for place, candidate in enumerate(candidates):
            if candidate.bend:  # the stretch of its scale, which makes scales comparable
                costs[place] += np.log(self.on_scale(candidate)[1][1:]) @ self.importance[1:]
            if candidate.curved:
                costs[place] += _CURVATURE_COST
        return costs

    def ranked(self, candidates: Sequence[Candidate]) -> list[Candidate]:
        """The candidates with the most evidence first."""
        return [candidates[place] for place in self.neg_log_evidences(candidates).argsort(stable=True)]

    def system(self, candidate: Candidate, noise: Floats | None = None) -> tuple[Floats, Floats]:
        """The kernel with a free bias and the noise, and the targets."""
        kernel, targets = self.kernel(candidate, bias=BIAS), self._targets
        noise = self.noise if noise is None else noise
        if candidate.bend:
            targets, slopes = self.on_scale(candidate)
            noise = noise / slopes**2
        add_to_diagonal(kernel, noise)
        return kernel, targets

    def on_scale(self, candidate: Candidate) -> tuple[Floats, Floats]:
        """The values on a candidate's scale, less their median, and how fast each value changes with that."""
        if not candidate.bend:
            return self._targets, np.ones(len(self.data))
        scale = BentScale.of(self.data.values, candidate.bend)
        return scale.levels(self.data.values), scale.slopes(self.data.values)

    def typical_error(self, neg_log_evidences: Floats) -> Floats:
        """Convert negative log evidences to sizes of error, in the analyte's unit."""
        errors: Floats = np.exp(np.minimum(neg_log_evidences / self.importance[1:].sum(), 60.0))
        return errors

    def downweight_outliers(self, candidates: Sequence[Candidate]) -> None:
        """Give a sample that the others contradict just enough noise to stop being an outlier.

        They are judged on the first candidate's scale, on which a peak may be no outlier at all.
        """
        flexible = [
            replace(each, drift=max(each.drift, _LEAST_DRIFT), linear=_MORE_LINEAR * each.linear)
            for each in candidates
        ]
        kernel = np.asarray(sum(map(self.kernel, flexible))) / len(flexible)
        self.noise = self._usual_noise
        targets, slopes = self.on_scale(candidates[0])
        for _ in range(_REWEIGHTINGS):
            solution = solve(kernel, targets, 1.0, slopes**2 / self.noise)
            variance = np.maximum(slopes**2 / solution.precision - self.noise, 0.0) + self._usual_noise
            errors = slopes * solution.leave_one_out()
            self.noise = self._usual_noise + outlier_noise(errors, variance, _OUTLIER)

    def _select(self, candidate: Candidate) -> _Selection:
        key = (candidate.derivative, candidate.smooth, candidate.low, candidate.high, candidate.scaling)
        if key not in self._selections:
            filtered = self._filtered_for(candidate)
            first, last = filtered.wavelengths.searchsorted((candidate.low, candidate.high + 1e-6)).tolist()
            first = max(min(first, len(filtered.spread) - 3), 0)
            band = slice(first, max(last, first + 3))
            scale = filtered.varies[band] * filtered.spread[band] ** -candidate.scaling
            sizes = scale * filtered.spread[band]
            self._selections[key] = _Selection(filtered, band, scale / (math.sqrt(sizes @ sizes) or 1.0))
        return self._selections[key]

    def _filtered_for(self, candidate: Candidate) -> _Filtered:
        key = (candidate.derivative, candidate.smooth)
        if key not in self._filtered:
            wavelengths, sparse_rows, rows = _filter(self.data.grid, *key)
            features = sparse_rows @ self._centred
            spread = np.sqrt(np.vecdot(features, features) / len(self.data))
            # A feature that varies by rounding alone must not be blown up to the size of the others.
            varies = spread > 1e-9 * np.abs(self.mean).max()
            self._filtered[key] = _Filtered(
                wavelengths, rows, features, np.where(varies, spread, 1.0), varies
            )
        return self._filtered[key]
