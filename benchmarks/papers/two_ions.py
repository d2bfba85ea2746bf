"""Ding et al. (2002): mixtures of nitrate and nitrite in a 10 mm cell. The text gives no number of them."""

import numpy as np

from benchmarks.papers.trials import each, field_samples, measured, tabulate
from streamproc.domain.grid import Grid
from streamproc.simulation.absorptivity import nitrate, nitrite

DRAWS = 3
GRID = Grid.regular(190, 1, 51)
RECIPES = {name: (name, None) for name in ("derivative-svr", "derivative-ann", "derivative-linear", "pls")}
FIGURES = [
    *each(RECIPES, "MRE", ".1%", lambda trial: trial.errors.mre, ["8.2%", "9.15%", "11.5%"]),
    *each(RECIPES, "RMSE", ".3g", lambda trial: trial.errors.rmse),
]


def mixtures(count, ion, seed):
    """Of 0.1 to 2 mg/L of nitrogen in each ion, made up with an error of 1%."""
    random = np.random.default_rng(seed)
    nominal = random.uniform(0.1, 2, (count, 2))
    shapes = [nitrate(GRID.wavelengths), nitrite(GRID.wavelengths)]
    absorbance = nominal * random.normal(1, 0.01, nominal.shape) @ shapes
    return measured(GRID, absorbance, nominal[:, ion], 10, 0.002, random)


def compare(folder=None):
    designs = {
        f"simulated {name}": [
            (mixtures(25, ion, seed), mixtures(100, ion, seed + DRAWS)) for seed in range(DRAWS)
        ]
        for ion, name in enumerate(("NO3", "NO2"))
    }
    if folder:
        train, test = (
            field_samples(folder / f"nitrite/{part}-spectra.csv", folder / f"nitrite/{part}-labs.csv")
            for part in ("train", "test")
        )
        designs |= {f"measured {ion.upper()}": [(train[ion], test[ion])] for ion in ("no3", "no2")}
    return tabulate(f"derivative-svr, median of {DRAWS}", designs, RECIPES, FIGURES)
