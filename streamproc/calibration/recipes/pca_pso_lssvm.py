"""`pca-pso-lssvm`: `pso-lssvm` on principal components, the whole method of Tang et al. (2015)."""

from streamproc.calibration.recipe import Positive, Recipe
from streamproc.calibration.recipes.lssvm import fit
from streamproc.calibration.recipes.pso_lssvm import SwarmSettings, search
from streamproc.calibration.recipes.published_features import show_features


class PcaSwarmSettings(SwarmSettings, frozen=True):
    components: Positive = 0.95


RECIPE: Recipe[PcaSwarmSettings] = Recipe(PcaSwarmSettings, search, fit, show_features)
