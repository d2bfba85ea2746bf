"""Which source to tackle first, and how easily that answer changes."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from streamproc.domain.arrays import Floats
from streamproc.planning.settings import PlanSettings
from streamproc.planning.sites import Sites
from streamproc.planning.surrogate import Surrogate, fit_surrogate

REFITS = 40
REFIT_SHARE = 2 / 3  # about as many different sites as a bootstrap sample holds, with no copies to leak


@dataclass(frozen=True, eq=False, slots=True)
class Source:
    """What moving one controllable input to the better end of its observed range is predicted to do."""

    name: str
    cut: bool  # to its lowest value; otherwise raised to its highest
    target: float
    changes: Floats  # of each output, in its own unit
    gain: float  # the outputs' mean improvement, each as a share of its observed range
    first_share: float  # of the refits in which this source ranks first


def rank_sources(
    sites: Sites, model: Surrogate, starts: Floats, settings: PlanSettings, advance: Callable[[], None]
) -> tuple[Source, ...]:
    """Sources by falling gain, averaged over `starts`: the inputs of every site, or of one."""
    controllable = sites.inputs[:, : len(sites.roles.controllable)]
    ends = np.column_stack([controllable.min(axis=0), controllable.max(axis=0)])
    weights = -sites.roles.signs / np.ptp(sites.outputs, axis=0) / len(sites.roles.outputs)

    # With components dropped, correlated sources are one to the model, and rank alike in every refit.
    every_component = replace(settings, variance=1.0)
    random, groups = np.random.default_rng(settings.seed), sites.groups
    firsts = np.zeros(len(ends))
    for _ in range(REFITS):
        chosen = random.permutation(groups.max() + 1)[: round(REFIT_SHARE * (groups.max() + 1))]
        refitted = fit_surrogate(sites.take(np.flatnonzero(np.isin(groups, chosen))), every_component)
        firsts[(_changes(refitted, starts, ends) @ weights).max(axis=1).argmax()] += 1
        advance()

    changes = _changes(model, starts, ends)
    gains = changes @ weights
    sources = [
        Source(name, bool(end == 0), ends[row, end], changes[row, end], gains[row, end], firsts[row] / REFITS)
        for row, (name, end) in enumerate(zip(sites.roles.controllable, gains.argmax(axis=1), strict=True))
    ]
    return tuple(sorted(sources, key=lambda source: -source.gain))


def _changes(model: Surrogate, starts: Floats, ends: Floats) -> Floats:
    """The mean change of the outputs, by source, end of its range and output."""
    before = model.predict(starts).mean(axis=0)
    changes = np.empty((*ends.shape, before.size))
    for column, end in np.ndindex(ends.shape):
        moved = starts.copy()
        moved[:, column] = ends[column, end]
        changes[column, end] = model.predict(moved).mean(axis=0) - before
    return changes
