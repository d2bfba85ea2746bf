"""The two costly steps of `plan` beside scikit-learn and stock pymoo: `python -m benchmarks.plan_speed`."""

import time

import numpy as np
from pymoo.algorithms.moo.nsga2 import NSGA2
from pymoo.core.problem import Problem
from pymoo.indicators.hv import HV
from pymoo.operators.crossover.sbx import SBX
from pymoo.operators.mutation.pm import PM
from pymoo.optimize import minimize
from sklearn.decomposition import PCA
from sklearn.kernel_ridge import KernelRidge
from sklearn.model_selection import GridSearchCV, PredefinedSplit
from sklearn.preprocessing import minmax_scale
from threadpoolctl import threadpool_limits

from benchmarks.papers.catchment import simulate_creeks
from streamproc.planning.nsga2 import DISTRIBUTION_INDEX, Search, non_dominated
from streamproc.planning.settings import PlanSettings
from streamproc.planning.surrogate import fit_surrogate, fold_labels, search_grid

SETTINGS = PlanSettings()
TARGET = 2


def timed(work, *arguments):
    start = time.process_time()
    result = work(*arguments)
    return time.process_time() - start, result


def peer_grid_search(sites):
    """Kernel ridge on centred outputs is scikit-learn's nearest thing to an LSSVM."""
    scores = PCA(SETTINGS.variance).fit_transform(minmax_scale(sites.inputs))
    penalties, widths = search_grid(SETTINGS)
    grid, folds = {"alpha": 1 / penalties, "gamma": 1 / widths}, PredefinedSplit(fold_labels(sites, SETTINGS))
    for values in sites.outputs.T:
        search = GridSearchCV(KernelRidge(kernel="rbf"), grid, cv=folds, scoring="neg_mean_squared_error")
        search.fit(scores, values - values.mean())


def peer_front(search):
    class Catchment(Problem):
        def _evaluate(self, x, out, *_, **__):
            out["F"] = search.costs(x)

    algorithm = NSGA2(
        SETTINGS.population,
        crossover=SBX(prob=SETTINGS.crossover, eta=DISTRIBUTION_INDEX),
        mutation=PM(prob=1.0, prob_var=SETTINGS.mutation, eta=DISTRIBUTION_INDEX),
    )
    problem = Catchment(n_var=search.lowest.size, n_obj=2, xl=search.lowest, xu=search.highest)
    return minimize(problem, algorithm, ("n_gen", SETTINGS.generations), seed=0).X


def show(name, ours, peer):
    print(f"{name:28} {ours:8.3f} {peer:8.2f} {peer / ours:7.1f}x {TARGET:6}x")


def main():
    print(f"{'CPU seconds':28} {'ours':>8} {'peer':>8} {'ratio':>8} {'target':>7}")
    with threadpool_limits(1):
        for creeks in (13, 200):
            sites = simulate_creeks(creeks, seed=0)
            ours, peer = timed(fit_surrogate, sites, SETTINGS)[0], timed(peer_grid_search, sites)[0]
            show(f"grid search, {creeks} sites", ours, peer)
        sites = simulate_creeks(40, seed=0).without_fixed()
        model, scale = fit_surrogate(sites, SETTINGS), sites.roles.signs / np.ptp(sites.outputs, axis=0)
        search = Search(
            lambda x: model.predict(x) * scale, sites.inputs.min(axis=0), sites.inputs.max(axis=0)
        )
        ours, our_points = timed(non_dominated, search, SETTINGS, lambda: None)
        peer, peer_points = timed(peer_front, search)
    show("NSGA-II, 1,000 generations", ours, peer)
    volume = HV(ref_point=(sites.outputs * scale).max(axis=0))
    share = volume(search.costs(our_points)) / volume(search.costs(peer_points))
    print(f"Our front's hypervolume is {share:.2%} of the peer's.")


if __name__ == "__main__":
    main()
