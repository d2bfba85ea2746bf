"""`auto` beside the published swarm in NumPy, in time and in error: `python -m benchmarks.default_search`.

Both get the same simulated samples and run in full. They are judged on the same 2,000 other samples.
"""

from dataclasses import replace

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.swarm import numpy_swarm, timed
from benchmarks.table import Row, print_table
from streamproc.calibration.fitting import tune
from streamproc.calibration.recipe import SearchContext, find_recipe, read_settings
from streamproc.calibration.recipes.published_features import learn_features
from streamproc.calibration.samples import Samples
from streamproc.calibration.training import prepare
from streamproc.chemometrics.swarm import Swarm
from streamproc.simulation.river import simulate_station

SAMPLES = (40, 100)  # the swarm takes minutes for 200 samples, and hours for 1,000
BAND = (220, 720)
PUBLISHED = read_settings("pca-pso-lssvm", {"components": 7})


def problem(count):
    """COD with a lab error of 4%. There are no times, which `auto` could use and the peer could not."""
    station = simulate_station(days=365, seed=1, analytes=["cod"])
    random = np.random.default_rng(0)
    rows = random.permutation(len(station.times))[: count + 2000]
    values = station.truth["cod"][rows] * random.normal(1, 0.04, len(rows))
    samples = Samples.measured("cod", "mg/L", replace(station.spectra.take(rows), times=None), values)
    return samples.take(slice(count)), samples.take(slice(count, None))


def search_and_fit(data):
    recipe, settings = find_recipe("auto"), read_settings("auto", None)
    choice = recipe.search(data, settings, SearchContext(0, lambda _: None, in_fold=False))
    return recipe.fit(data, settings, choice.chosen)


def rmse(fit, test):
    return float(np.sqrt(((fit.equation.predict(test.spectra) - test.values) ** 2).mean()))


def compare(count):
    train, test = problem(count)
    data, _ = prepare(train, BAND)
    ours, fit = timed(search_and_fit, data)
    validated, _ = timed(tune, train, settings={"band": BAND})
    peer, best = timed(numpy_swarm, learn_features(data, PUBLISHED).values, data.values, Swarm.iterations)
    penalty, width = 10**best.position
    chosen = {"kernel": "rbf", "penalty": penalty, "width": width, "components": 7}
    theirs = find_recipe("pca-pso-lssvm").fit(data, PUBLISHED, chosen)
    path, against = f"{count} samples", "the published swarm in NumPy"
    yield Row(f"`auto`'s search and fit, {path}", against, ours, peer, "s", 20)
    yield Row(f"the same with nested validation, {path}", against, validated, peer, "s", 20)
    yield Row(f"RMSE, {path}", against, rmse(fit, test), rmse(theirs, test), "mg/L", 0.99)


def rows():
    with threadpool_limits(1):
        for count in SAMPLES:
            yield from compare(count)


if __name__ == "__main__":
    print_table(rows())
