"""Tang et al. (2015): 54 waters on 2,048 channels, 40 to train and 14 to test, at random."""

import numpy as np

from benchmarks.papers.trials import each, field_samples, measured, tabulate
from streamproc.domain.grid import Grid
from streamproc.simulation import absorptivity

DRAWS = 5
GRID = Grid(np.linspace(200, 900, 2048))
RECIPES = {name: (name, None) for name in ("lssvm", "pso-lssvm", "pca-pso-lssvm", "pls", "auto")}
RECIPES["7 components"] = ("pca-pso-lssvm", {"components": 7})
# Mg/L of each of the simulator's constituents in river water, sewage and industrial waste, and the COD of one.
TYPICAL = np.array([[2, 0.05, 3, 2, 1, 8, 4], [1, 0.3, 3, 2, 35, 25, 30], [6, 1, 14, 10, 15, 15, 5]])
OXYGEN_DEMAND = np.array([0, 1.1, 2.7, 2.7, 3.2, 0.15, 0.3])


def waters(seed):
    random = np.random.default_rng(seed)
    amounts = TYPICAL[np.arange(54) % 3] * random.lognormal(0, 0.4, (54, TYPICAL.shape[1]))
    absorbance = amounts @ [shape(GRID.wavelengths) for shape in absorptivity.CONSTITUENTS]
    return measured(GRID, absorbance, amounts @ OXYGEN_DEMAND * random.normal(1, 0.02, 54), 5, 0.002, random)


def split(samples, seed):
    rows = np.random.default_rng(seed).permutation(len(samples))
    return samples.take(np.sort(rows[:40])), samples.take(rows[40:54])


def _cut(measure, before, after):
    return lambda trials: 1 - getattr(trials[after].errors, measure) / getattr(trials[before].errors, measure)


FIGURES = [
    *each(RECIPES, "MRE", ".1%", lambda trial: trial.errors.mre),
    *each(RECIPES, "RMSE", ".3g", lambda trial: trial.errors.rmse),
    ("PSO cuts MRE by", "71.21%", ".0%", _cut("mre", "lssvm", "pso-lssvm")),
    ("PSO cuts RMSE by", "48.36%", ".0%", _cut("rmse", "lssvm", "pso-lssvm")),
    ("components for 95%", "7", ".0f", lambda trials: trials["pca-pso-lssvm"].chosen["components"]),
    ("seconds without PCA", "96", ".2f", lambda trials: trials["pso-lssvm"].seconds),
    ("seconds with PCA", "9", ".2f", lambda trials: trials["pca-pso-lssvm"].seconds),
    ("worst error, pca-pso-lssvm", "5.83%", ".0%", lambda trials: trials["pca-pso-lssvm"].worst_share),
]


def compare(folder=None):
    designs = {"simulated COD": [split(waters(seed), seed) for seed in range(DRAWS)]}
    if folder:
        doc = field_samples(folder / "river/spectra.csv", folder / "river/labs-all.csv")["doc"]
        designs["river DOC"] = [split(doc, seed) for seed in range(DRAWS)]
    return tabulate(f"pca-pso-lssvm, median of {DRAWS}", designs, RECIPES, FIGURES)
