"""What a chemist would have had instead, given the same lab results at the same moments."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise

import numpy as np

from streamproc.calibration.fitting import tune
from streamproc.calibration.model import Model
from streamproc.calibration.samples import MEASURED, Samples
from streamproc.calibration.scorer import Scorer
from streamproc.calibration.training import default_band
from streamproc.domain.arrays import Floats, Times
from streamproc.domain.errors import InputError
from streamproc.domain.times import LATEST
from streamproc.station.backtest import Backtest
from streamproc.station.series import Series
from streamproc.station.settings import FEWEST_SAMPLES
from streamproc.station.training import paired_samples, same_unit


def baselines(run: Backtest, analyte: str) -> Iterator[Series]:
    """Each on the backtest's own frames. They train on every paired result, queried or not."""
    unit, times = run.unit(analyte), run.series(analyte).times
    records = [one for one in run.labs if one.result.analyte == analyte and same_unit(one.result.unit, unit)]
    offset = run.settings.clock_offset
    samples = paired_samples(run.ledger, analyte, unit, [one for one in records if one.spectrum], offset)
    samples = samples.take(samples.censored == MEASURED)
    sampled = samples.spectra.times - offset if samples.spectra.times is not None else np.zeros(0, np.int64)
    # A frozen model has the whole warm-up's results, or as many as the station itself needs to start.
    campaign = max(int(np.searchsorted(sampled, run.warmup_end, "right")), run.settings.min_samples)
    arrivals = sampled + run.lab_delay
    complete = int(arrivals[:campaign].max(initial=0))
    for name, recipe, refitted in (
        ("frozen PLS", "pls", False),
        ("refitted PLS", "pls", True),
        ("frozen pca-pso-lssvm", "pca-pso-lssvm", False),
    ):
        moments = np.unique(arrivals[arrivals >= complete]).tolist() if refitted else [complete]
        value, half_width = _forward(run, recipe, samples, arrivals, moments, times)
        yield Series(name, times, value, value - half_width, value + half_width)
    reported = [one for one in records if not (one.result.withdrawn or one.result.censored)]
    known = np.searchsorted([record.time + run.lab_delay for record in reported], times, "left")
    yield Series("last lab value", times, np.array([np.nan, *(one.result.value for one in reported)])[known])


def _calibrate(samples: Samples, recipe: str, seed: int) -> Model:
    if recipe != "pls":
        return tune(samples, recipe, seed)
    # Without times the folds are interleaved, which is how chemists' software chooses the components.
    untimed = replace(samples, spectra=replace(samples.spectra, times=None))
    return tune(untimed, recipe, seed, {"band": default_band(samples, deep_uv=False)})


def _forward(
    run: Backtest, recipe: str, samples: Samples, arrivals: Times, moments: list[int], times: Times
) -> tuple[Floats, Floats]:
    """Calibrate at each moment on what had arrived, and score the frames up to the next."""
    value, half_width = np.full((2, len(times)), np.nan)
    for moment, until in pairwise([*moments, LATEST]):
        frames = run.ledger.frames(max(moment + 1, run.warmup_end), until)
        known = samples.take(arrivals <= moment)
        if not frames or len(known) < FEWEST_SAMPLES:
            continue
        try:
            model = _calibrate(known, recipe, run.settings.seed)
        except InputError:  # such as a constant analyte; the table shows that it gave no values
            continue
        for part in frames:
            scores = Scorer([model], part.spectra.grid).score(part.spectra.absorbance, part.times)
            columns = np.searchsorted(times, part.times)
            value[columns], half_width[columns] = scores.value[0], scores.half_width[0]
    return value, half_width
