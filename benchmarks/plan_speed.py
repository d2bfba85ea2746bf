"""The grid search of `plan` beside scikit-learn's: `python -m benchmarks.plan_speed`."""

from sklearn.decomposition import PCA
from sklearn.kernel_ridge import KernelRidge
from sklearn.model_selection import GridSearchCV, PredefinedSplit
from sklearn.preprocessing import minmax_scale
from threadpoolctl import threadpool_limits

from benchmarks.papers.catchment import simulate_creeks
from benchmarks.swarm import timed
from benchmarks.table import Row, print_table
from streamproc.planning.settings import PlanSettings
from streamproc.planning.surrogate import fit_surrogate, fold_labels, search_grid

SETTINGS = PlanSettings()
TARGET = 2


def peer_grid_search(sites):
    """Kernel ridge on centred outputs is scikit-learn's nearest thing to an LSSVM."""
    scores = PCA(SETTINGS.variance).fit_transform(minmax_scale(sites.inputs))
    penalties, widths = search_grid(SETTINGS)
    grid, folds = {"alpha": 1 / penalties, "gamma": 1 / widths}, PredefinedSplit(fold_labels(sites, SETTINGS))
    for values in sites.outputs.T:
        search = GridSearchCV(KernelRidge(kernel="rbf"), grid, cv=folds, scoring="neg_mean_squared_error")
        search.fit(scores, values - values.mean())


def rows():
    with threadpool_limits(1):
        for creeks in (13, 200):
            sites = simulate_creeks(creeks, seed=0)
            ours, peer = timed(fit_surrogate, sites, SETTINGS)[0], timed(peer_grid_search, sites)[0]
            yield Row(f"`plan`'s grid search, {creeks} sites", "`GridSearchCV`", ours, peer, "s", TARGET)


if __name__ == "__main__":
    print_table(rows())
