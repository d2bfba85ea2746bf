"""Searching for the lag at which lab results agree best with the spectra."""

from dataclasses import replace
from functools import cache

import numpy as np

from streamproc.calibration.fitter import one_thread
from streamproc.calibration.lag import MOST_SEARCHED, STEP, NearbyFrames
from streamproc.calibration.recipes.auto_candidates import fixed_candidates
from streamproc.calibration.recipes.auto_evidence import CandidateEvaluator, sequential_costs
from streamproc.calibration.samples import MEASURED, Samples
from streamproc.calibration.training import default_band, prepare
from streamproc.chemometrics.swarm import Swarm, minimise
from streamproc.domain.arrays import Floats
from streamproc.domain.timeline import frame_times
from streamproc.domain.times import HOUR

_FEWEST = 12  # samples
_SHORTEST = HOUR  # on a real stream, shorter lags came and went from one search to the next
_CANDIDATES = 2
_MORE_LINEAR = 100.0
_OPTIMISM = 10.0  # log evidence that the best lag gains by chance in under 1% of simulated searches
_SWARM = Swarm(12, 6, 1.5, 1.5, 0.7, 0.4, velocity_cap=0.1)


def search_lag(
    samples: Samples, nearby: NearbyFrames, longest: int, current: int | None, seed: int
) -> int | None:
    """Give the lag with the most evidence. It must clearly beat the `current` one, and no lag at all."""
    if samples.spectra.times is None:
        return current
    recent = np.isin(samples.spectra.times, nearby.sampled[-MOST_SEARCHED:])
    samples = samples.take(recent & (samples.censored == MEASURED))
    if len(samples) < _FEWEST or not np.ptp(samples.values):
        return current
    data, kept = prepare(samples, default_band(samples, deep_uv=False))
    samples, channels = samples.take(kept), np.isin(samples.spectra.grid.wavelengths, data.wavelengths)
    if len(samples) < _FEWEST:
        return current

    def evaluator_at(lag: int | None) -> CandidateEvaluator:
        absorbance = nearby.at_lag(samples, lag).spectra.absorbance[:, channels].astype(float)
        return CandidateEvaluator(replace(data, absorbance=absorbance))

    @cache
    def cost(lag: int | None) -> float:
        if lag is not None and nearby.spectra_at(frame_times(samples.spectra), lag)[0].mean() < 0.5:
            return np.inf
        evaluator = evaluator_at(lag)
        evaluator.downweight_outliers(candidates)  # so that no lag is chosen to explain one wrong result
        # Unlike the water, a lag does not change with the seasons, so old samples count in full. One storm's
        # samples count as one, since what rises first in a storm would pass for a lag.
        return float(sequential_costs(map(evaluator.system, candidates), 1 / evaluator.same_day).min())

    def costs(positions: Floats) -> Floats:
        return np.array([cost(STEP * round(steps)) for steps in positions[:, 0].tolist()])

    with one_thread():
        candidates = evaluator_at(current).ranked(fixed_candidates(data.wavelengths))[:_CANDIDATES]
        # At a wrong lag the best candidates are those that trust the spectra little.
        candidates += [replace(each, linear=_MORE_LINEAR * each.linear) for each in candidates]
        if np.isinf(cost(current)):  # its frames are gone, so nothing speaks against it
            return current
        steps, start = longest // STEP, np.array([[(current or 0) / STEP]])
        found = STEP * round(minimise(costs, [-steps], [steps], _SWARM, seed, start=start).position[0])
        optimism: dict[int | None, float] = {found: _OPTIMISM} if abs(found) >= _SHORTEST else {}
        optimism |= {current: _OPTIMISM / 2, None: 0.0}
        return min(optimism, key=lambda lag: cost(lag) + optimism[lag])
