"""Hua, Zhao and Song: 200 phthalate standards of 1 to 200 mg/L COD, from 190 to 400 nm at 2.5 nm."""

import numpy as np

from benchmarks.papers.trials import each, field_samples, measured, tabulate
from streamproc.domain.grid import Grid

DRAWS = 5
GRID = Grid.regular(190, 2.5, 85)
RECIPES = {
    "ga-pls of 6": ("ga-pls", {"wavelengths": 6}),
    **{name: (name, None) for name in ("ga-pls", "correlation-pls", "uv254", "pls")},
}
# Potassium hydrogen phthalate, roughly: centre and width in nm, and Abs/m for 1 mg/L of COD.
BANDS = ((198, 9, 12.0), (230, 14, 2.9), (279, 11, 0.55))


def standards(seed):
    """Each made up with an error of 0.3%, and read over 2 mm."""
    random, nominal = np.random.default_rng(seed), np.arange(1.0, 201)
    shape = sum(height * np.exp(-0.5 * ((GRID.wavelengths - at) / width) ** 2) for at, width, height in BANDS)
    return measured(GRID, np.outer(nominal * random.normal(1, 0.003, 200), shape), nominal, 2, 0.001, random)


FIGURES = [
    *each(RECIPES, "mean error", ".3f", lambda trial: trial.errors.mae, ["0.477", "", "larger"]),
    *each(RECIPES, "MRE", ".1%", lambda trial: trial.errors.mre, ["2.3%"]),
    ("R², ga-pls of 6", "0.999", ".4f", lambda trials: trials["ga-pls of 6"].errors.r2),
    (
        "wavelengths that the search keeps",
        "6",
        ".0f",
        lambda trials: len(trials["ga-pls"].chosen["wavelengths"]),
    ),
]


def compare(folder=None):
    designs = {"simulated COD": [(standards(seed), standards(seed + DRAWS)) for seed in range(DRAWS)]}
    if folder:
        doc = field_samples(folder / "river/spectra.csv", folder / "river/labs-all.csv")["doc"]
        designs["river DOC"] = [(doc.take(slice(200)), doc.take(slice(200, None)))]
    return tabulate(f"ga-pls, median of {DRAWS}", designs, RECIPES, FIGURES)
