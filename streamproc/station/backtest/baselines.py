"""What a chemist would have had instead, given the same lab results at the same moments."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from streamproc.calibration.fitting import tune
from streamproc.calibration.model import Model
from streamproc.calibration.samples import MEASURED, Samples
from streamproc.calibration.scorer import Scorer
from streamproc.calibration.training import default_band
from streamproc.domain.arrays import Floats, Times
from streamproc.domain.errors import InputError
from streamproc.domain.times import LATEST
from streamproc.runtime.workers import IN_PROCESS, Workers
from streamproc.station.backtest.run import Backtest
from streamproc.station.backtest.series import Series
from streamproc.station.lifecycle.training import paired_samples, same_unit
from streamproc.station.settings import FEWEST_SAMPLES

# Name, recipe, and whether it is calibrated again at each lab result.
_CALIBRATED = (
    ("frozen PLS", "pls", False),
    ("refitted PLS", "pls", True),
    ("frozen pca-pso-lssvm", "pca-pso-lssvm", False),
)


class _Term(NamedTuple):
    """A baseline is calibrated at one moment on what had arrived, and scores the frames up to the next."""

    name: str
    recipe: str
    moment: int
    until: int


def baselines(run: Backtest, analyte: str, workers: Workers = IN_PROCESS) -> Iterator[Series]:
    """Each on the backtest's own frames. They train on every paired result, queried or not."""
    unit, times = run.unit(analyte), run.series(analyte).times
    records = [one for one in run.labs if one.result.analyte == analyte and same_unit(one.result.unit, unit)]
    offset = run.settings.clock_offset
    samples = paired_samples(run.history, analyte, unit, [one for one in records if one.spectrum], offset)
    samples = samples.take(samples.censored == MEASURED)
    sampled = samples.spectra.times - offset if samples.spectra.times is not None else np.zeros(0, np.int64)
    # A frozen model has the whole warm-up's results, or as many as the station itself needs to start.
    campaign = max(int(np.searchsorted(sampled, run.warmup_end, "right")), run.settings.min_samples)
    arrivals = sampled + run.lab_delay
    complete = int(arrivals[:campaign].max(initial=0))
    moments = np.unique(arrivals[arrivals >= complete]).tolist()
    terms = []
    for name, recipe, refitted in reversed(_CALIBRATED):  # the swarm takes longest, so it starts first
        starts = moments if refitted else [complete]
        for moment, until in pairwise([*starts, LATEST]):
            if until >= run.warmup_end and moment < times[-1]:
                terms.append(_Term(name, recipe, moment, until))
    tasks = ((samples.take(arrivals <= term.moment), term.recipe, run.settings.seed) for term in terms)
    scored = {name: np.full((3, len(times)), np.nan) for name, *_ in _CALIBRATED}
    for term, model in zip(terms, workers.map(_calibrate, tasks), strict=True):
        if model is not None:
            _score(run, term, model, times, scored[term.name])
    for name, (value, lower, upper) in scored.items():
        yield Series(name, times, value, lower, upper)
    reported = [one for one in records if not (one.result.withdrawn or one.result.censored)]
    known = np.searchsorted([record.time + run.lab_delay for record in reported], times, "left")
    yield Series("last lab value", times, np.array([np.nan, *(one.result.value for one in reported)])[known])


def _calibrate(task: tuple[Samples, str, int]) -> Model | None:
    samples, recipe, seed = task
    if len(samples) < FEWEST_SAMPLES:
        return None
    try:
        if recipe != "pls":
            return tune(samples, recipe, seed).without_samples()
        # Without times the folds are interleaved, which is how chemists' software chooses the components.
        untimed = replace(samples, spectra=replace(samples.spectra, times=None))
        return tune(untimed, recipe, seed, {"band": default_band(samples, deep_uv=False)}).without_samples()
    except InputError:  # such as a constant analyte; the table shows that it gave no values
        return None


def _score(run: Backtest, term: _Term, model: Model, times: Times, out: Floats) -> None:
    for part in run.history.frames(max(term.moment + 1, run.warmup_end), term.until):
        scores = Scorer([model], part.spectra.grid).score(part.spectra.absorbance, part.times)
        out[:, np.searchsorted(times, part.times)] = scores.value[0], scores.lower[0], scores.upper[0]
