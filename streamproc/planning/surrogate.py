"""The catchment model: min-max scaling, PCA, and an RBF LSSVM for each output, tuned by grid search."""

from dataclasses import dataclass

import numpy as np

from streamproc.chemometrics.components import principal_axes
from streamproc.chemometrics.lssvm import PenaltyPath, solve, squared_distances
from streamproc.domain.arrays import Floats, Indices
from streamproc.planning.settings import PlanSettings
from streamproc.planning.sites import Sites

# The published ranges start at zero. Ours fall by equal ratios from their upper ends to these shares of them.
PENALTY_REACH = 1e-5
WIDTH_REACH = 1e-3


@dataclass(frozen=True, eq=False, slots=True)
class Surrogate:
    mean: Floats
    spread: Floats  # each input's observed range
    axes: Floats  # a row for every principal component, kept or not
    explained: Floats  # their shares of the variance
    centres: Floats  # the sites' scores on the components that are kept
    penalties: Floats  # this and the rest: an entry for each output
    squared_widths: Floats
    alphas: Floats
    biases: Floats

    @property
    def components(self) -> int:
        return int(self.centres.shape[1])

    def scores(self, inputs: Floats) -> Floats:
        return (inputs - self.mean) / self.spread @ self.axes.T

    def predict(self, inputs: Floats) -> Floats:
        """A row of outputs for each row of inputs."""
        distances = squared_distances(self.scores(inputs)[:, : self.components], self.centres)
        kernels = (np.exp(-distances / width) for width in self.squared_widths)
        sums = list(map(np.matmul, kernels, self.alphas))
        return np.asarray(np.column_stack(sums) + self.biases)


def fold_labels(sites: Sites, settings: PlanSettings) -> Indices:
    """Assign each row to a random fold. A site's rows share a fold, so that none leaks into validation."""
    groups = sites.groups
    shuffled = np.random.default_rng(settings.seed).permutation(groups.max() + 1)
    return np.asarray(shuffled[groups] % settings.folds)


def search_grid(settings: PlanSettings) -> tuple[Floats, Floats]:
    """Penalties and squared widths, the smoothest model first so that it wins a tie."""
    return (
        settings.max_penalty * np.geomspace(PENALTY_REACH, 1, settings.grid_steps),
        settings.max_squared_width * np.geomspace(1, WIDTH_REACH, settings.grid_steps),
    )


def fit_surrogate(sites: Sites, settings: PlanSettings) -> Surrogate:
    mean, spread = sites.inputs.mean(axis=0), np.ptp(sites.inputs, axis=0)
    spread[spread == 0] = np.inf  # an input can be constant within a fold
    scaled = (sites.inputs - mean) / spread
    axes, variances = principal_axes(scaled)
    explained = variances / variances.sum()
    centres = scaled @ axes[: np.searchsorted(explained.cumsum(), settings.variance) + 1].T
    distances, folds = squared_distances(centres, centres), fold_labels(sites, settings)
    penalties, widths = np.array([_tune(distances, values, folds, settings) for values in sites.outputs.T]).T
    solutions = [
        solve(np.exp(-distances / width), values, penalty)
        for values, penalty, width in zip(sites.outputs.T, penalties, widths, strict=True)
    ]
    alphas, biases = np.array([s.alpha for s in solutions]), np.array([s.bias for s in solutions])
    return Surrogate(mean, spread, axes, explained, centres, penalties, widths, alphas, biases)


def _tune(distances: Floats, values: Floats, folds: Indices, settings: PlanSettings) -> tuple[float, float]:
    penalties, widths = search_grid(settings)
    paths = (PenaltyPath(np.exp(-distances / width), values - values.mean()) for width in widths)
    errors = np.array([(path.leave_blocks_out(penalties, folds) ** 2).mean(axis=1) for path in paths])
    width, penalty = np.unravel_index(errors.argmin(), errors.shape)
    return float(penalties[penalty]), float(widths[width])
