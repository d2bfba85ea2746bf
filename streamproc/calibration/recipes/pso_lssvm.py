"""`pso-lssvm`: an RBF LSSVM whose penalty and width a particle swarm chooses (Tang et al., 2015)."""

from dataclasses import fields

from streamproc.calibration.recipe import Choice, Count, NotNegative, Positive, Recipe, Search
from streamproc.calibration.recipes.lssvm import fit
from streamproc.calibration.recipes.published_features import FeatureSettings, learn_features, show_features
from streamproc.calibration.training import Training
from streamproc.chemometrics.gaussian_search import PENALTIES, WIDTHS, Method, tune_gaussian
from streamproc.chemometrics.swarm import Swarm


class SwarmSettings(FeatureSettings, frozen=True):
    particles: Count = Swarm.particles
    iterations: Count = Swarm.iterations
    c1: NotNegative = Swarm.c1
    c2: NotNegative = Swarm.c2
    inertia_start: NotNegative = Swarm.inertia_start
    inertia_end: NotNegative = Swarm.inertia_end
    velocity_cap: Positive = Swarm.velocity_cap
    penalties: tuple[Positive, Positive] = PENALTIES
    widths: tuple[Positive, Positive] = WIDTHS
    method: Method = "auto"


def search(data: Training, settings: SwarmSettings, how: Search) -> Choice:
    features = learn_features(data, settings).values
    names = {field.name for field in fields(Swarm)}.intersection(settings.__struct_fields__)
    swarm = Swarm(**{name: getattr(settings, name) for name in names})
    best = tune_gaussian(
        features,
        data.values,
        swarm,
        how.seed,
        settings.method,
        how.progress,
        settings.penalties,
        settings.widths,
    )
    chosen = {"kernel": "rbf", "penalty": best.penalty, "width": best.width}
    return Choice(
        chosen | ({"components": features.shape[1]} if settings.components else {}), best.convergence
    )


RECIPE = Recipe(SwarmSettings, search, fit, show_features)
