"""How soon `auto` reaches the published swarm's error: `python -m benchmarks.default_search`.

Both get the same simulated samples, and are judged on the same 2,000 others. The swarm's own leave-one-out
error is printed too, but it cannot be the yardstick: the swarm chose its settings by it.
"""

from dataclasses import replace

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.swarm import PEER_ITERATIONS, numpy_swarm, timed
from streamproc.calibration.fitting import tune
from streamproc.calibration.recipe import Search, find_recipe, read_settings
from streamproc.calibration.recipes.published_features import learn_features
from streamproc.calibration.samples import Samples
from streamproc.calibration.training import prepare
from streamproc.chemometrics.swarm import Swarm
from streamproc.simulation.river import simulate_station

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
    choice = recipe.search(data, settings, Search(0, lambda _: None, in_fold=False))
    return recipe.fit(data, settings, choice.chosen)


def rmse(fit, test):
    return np.sqrt(((fit.equation.predict(test.spectra) - test.values) ** 2).mean())


def compare(count, iterations):
    train, test = problem(count)
    data, _ = prepare(train, BAND)
    ours, fit = timed(search_and_fit, data)
    validated, _ = timed(tune, train, settings={"band": BAND})
    peer, best = timed(numpy_swarm, learn_features(data, PUBLISHED).values, data.values, iterations)
    penalty, width = 10**best.position
    chosen = {"kernel": "rbf", "penalty": penalty, "width": width, "components": 7}
    theirs = find_recipe("pca-pso-lssvm").fit(data, PUBLISHED, chosen)
    print(
        f"{count} samples: RMSE {rmse(fit, test):.3f} for auto and {rmse(theirs, test):.3f} for the swarm "
        f"(its leave-one-out: {best.cost:.3f}); target: at most 1% above"
    )
    whole = peer / iterations * Swarm.iterations
    for name, mine, other, target in (
        (f"search and fit; the swarm cut to {iterations} iterations", ours, peer, ""),
        ("search and fit; the swarm scaled to its 1,000", ours, whole, "20x"),
        ("with auto's nested validation; the same", validated, whole, "20x"),
    ):
        print(f"  {name:52}{mine:8.2f}{other:9.1f}{other / mine:9.0f}x{target:>7}", flush=True)


def main():
    print(f"{'CPU seconds':54}{'auto':>8}{'swarm':>9}{'ratio':>10}{'target':>7}")
    with threadpool_limits(1):
        for count, iterations in PEER_ITERATIONS.items():
            compare(count, iterations)


if __name__ == "__main__":
    main()
