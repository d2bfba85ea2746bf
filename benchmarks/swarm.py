"""The LSSVM swarm beside NumPy and scikit-learn: `python -m benchmarks.swarm`."""

import time

import numpy as np
from sklearn.kernel_ridge import KernelRidge
from sklearn.model_selection import LeaveOneOut, cross_val_predict
from threadpoolctl import threadpool_limits

from streamproc.calibration.recipe import read_settings
from streamproc.calibration.recipes.published_features import learn_features
from streamproc.calibration.samples import Samples
from streamproc.calibration.training import prepare
from streamproc.chemometrics.gaussian_search import PENALTIES, WIDTHS, tune_gaussian, usual_distance
from streamproc.chemometrics.lssvm import squared_distances
from streamproc.chemometrics.swarm import Swarm, minimise
from streamproc.simulation.river import simulate_station


def problem(count):
    """Seven principal components of simulated spectra, and COD with a lab error of 4%."""
    station = simulate_station(days=365, seed=1, analytes=["cod"])
    rows = np.linspace(0, len(station.times) - 1, count).astype(int)
    values = station.truth["cod"][rows] * np.random.default_rng(0).normal(1, 0.04, count)
    data, _ = prepare(Samples.measured("cod", "mg/L", station.spectra.take(rows), values), (220, 720))
    return learn_features(data, read_settings("pca-pso-lssvm", {"components": 7})).values, data.values


def numpy_swarm(features, values, iterations):
    """The same swarm on the closed-form leave-one-out error, inverted a stack of particles at a time."""
    distances, diagonal = squared_distances(features, features), np.arange(len(values))
    sides = np.column_stack([np.ones(len(values)), values])

    def rmse(positions):
        penalties, widths = (10**positions).T
        systems = np.exp(distances * (-1 / widths)[:, None, None])
        systems[:, diagonal, diagonal] += 1 / penalties[:, None]
        inverses = np.linalg.inv(systems)
        sums, solved = (inverses @ sides).transpose(2, 0, 1)
        total = sums.sum(axis=1, keepdims=True)
        alpha = solved - sums * solved.sum(axis=1, keepdims=True) / total
        return np.sqrt(((alpha / (inverses[:, diagonal, diagonal] - sums**2 / total)) ** 2).mean(axis=1))

    def in_stacks(positions):
        return np.concatenate([rmse(part) for part in np.array_split(positions, 1 + len(values) // 50)])

    lower, upper = np.log10([PENALTIES, usual_distance(features) * np.array(WIDTHS)]).T
    return minimise(in_stacks, lower, upper, Swarm(iterations=iterations))


def timed(work, *arguments, **options):
    start = time.process_time()
    result = work(*arguments, **options)
    return time.process_time() - start, result


def show(name, ours, peer, target, note=""):
    print(f"{name:52}{ours:10.3g}{peer:10.3g}{peer / ours:9.1f}x{target:>7}  {note}")


def published():
    features, values = problem(40)
    tune_gaussian(features, values, Swarm(iterations=1))  # compiles
    swarm = Swarm()
    ours, best = timed(tune_gaussian, features, values, swarm)
    peer, theirs = timed(numpy_swarm, features, values, swarm.iterations)
    show("40 samples, 100 x 1,000, NumPy", ours, peer, "3x", f"RMSE {best.rmse:.4f} and {theirs.cost:.4f}")
    ridge = KernelRidge(kernel="rbf", alpha=1 / best.penalty, gamma=1 / best.width)
    for name, folds in (("leave-one-out", LeaveOneOut()), ("5 folds", 5)):
        peer = min(timed(cross_val_predict, ridge, features, values, cv=folds)[0] for _ in range(5))
        show(
            f"one evaluation, scikit-learn's {name}", ours / swarm.particles / swarm.iterations, peer, "500x"
        )


def main():
    print(f"{'CPU seconds':52}{'ours':>10}{'peer':>10}{'ratio':>10}{'target':>7}")
    with threadpool_limits(1):
        published()


if __name__ == "__main__":
    main()
