"""Which source to tackle first, and how easily that answer changes."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from operator import attrgetter

import numpy as np

from streamproc.domain.arrays import Floats
from streamproc.planning.settings import PlanSettings
from streamproc.planning.sites import Sites
from streamproc.planning.surrogate import Surrogate, fit_surrogate

REFITS = 40
REFIT_SHARE = 2 / 3  # about as many different sites as a bootstrap sample holds, with no copies to leak


@dataclass(frozen=True, eq=False, slots=True)
class PollutionSource:
    """What moving one controllable input to the better end of its observed range is predicted to do."""

    name: str
    cut: bool  # to its lowest value; otherwise raised to its highest
    target: float
    changes: Floats  # of each output, in its own unit
    gain: float  # the outputs' mean improvement, each as a share of its observed range
    first_share: float = 0.0  # of the refits in which this source ranks first


def rank_sources(
    sites: Sites, model: Surrogate, starts: Floats, settings: PlanSettings, advance: Callable[[], None]
) -> tuple[PollutionSource, ...]:
    """Sources by falling gain, averaged over `starts`: the inputs of every site, or of one."""
    random, groups = np.random.default_rng(settings.seed), sites.groups
    count, firsts = groups.max() + 1, []
    for _ in range(REFITS):
        chosen = random.permutation(count)[: round(REFIT_SHARE * count)]
        refitted = fit_surrogate(sites.take(np.flatnonzero(np.isin(groups, chosen))), settings)
        firsts.append(first_source(sites, refitted, starts))
        advance()
    sources = _best_moves(sites, model, starts)
    return tuple(replace(source, first_share=firsts.count(source.name) / REFITS) for source in sources)


def first_source(sites: Sites, model: Surrogate, starts: Floats) -> str:
    return _best_moves(sites, model, starts)[0].name


def _best_moves(sites: Sites, model: Surrogate, starts: Floats) -> list[PollutionSource]:
    weights = -sites.roles.signs / np.ptp(sites.outputs, axis=0) / len(sites.roles.outputs)
    before = model.predict(starts).mean(axis=0)

    def move(column: int, cut: bool) -> PollutionSource:
        name, moved = sites.roles.controllable[column], starts.copy()
        moved[:, column] = target = float((np.min if cut else np.max)(sites.inputs[:, column]))
        changes = model.predict(moved).mean(axis=0) - before
        return PollutionSource(name, cut, target, changes, float(changes @ weights))

    gain, columns = attrgetter("gain"), range(len(sites.roles.controllable))
    best = [max(move(column, cut=True), move(column, cut=False), key=gain) for column in columns]
    return sorted(best, key=gain, reverse=True)
