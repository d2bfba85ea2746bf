"""A whole plan: fit the models, check them, rank the sources and find the front."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from threadpoolctl import threadpool_limits

from streamproc.domain.errors import InputError
from streamproc.planning.front import Front, find_front
from streamproc.planning.ranking import REFITS, PollutionSource, first_source, rank_sources
from streamproc.planning.settings import PlanSettings
from streamproc.planning.sites import MIN_SITES, Sites
from streamproc.planning.skill import ValidatedSurrogate, fit_and_validate
from streamproc.planning.surrogate import fold_labels
from streamproc.planning.verdict import PlanVerdict, front_remarks, judge_plan

StageProgress = Callable[[str, float], None]  # takes the stage and its share done; may raise to stop the work


@dataclass(frozen=True, eq=False, slots=True)
class Plan:
    sites: Sites
    site: str | None  # whose fixed inputs are held; None for the controllable inputs alone
    settings: PlanSettings
    for_ranking: ValidatedSurrogate  # keeps every principal component
    for_front: ValidatedSurrogate
    whole: ValidatedSurrogate  # sees every input
    sources: tuple[PollutionSource, ...]
    front: Front
    verdict: PlanVerdict

    @property
    def fits(self) -> dict[ValidatedSurrogate, str]:
        """Each distinct model, and what it is used for."""
        uses = {self.for_ranking: "ranking"}
        uses[self.for_front] = "ranking, front" if self.for_front in uses else "front"
        uses.setdefault(self.whole, "comparison")
        return uses


def make_plan(
    sites: Sites,
    site: str | None = None,
    settings: PlanSettings | None = None,
    progress: StageProgress | None = None,
) -> Plan:
    """Plan on the controllable inputs alone, or for one `site` with the fixed inputs held at its values."""
    settings = settings or PlanSettings()
    sites.check()
    used = sites.without_fixed() if site is None and sites.roles.fixed else sites
    if (distinct := np.unique(used.groups).size) < MIN_SITES:
        raise InputError(
            f"{sites.source}: the controllable inputs take only {distinct} different sets of values, "
            "too few to model alone: name a site with --site to use the fixed inputs too"
        )
    starts = used.inputs if site is None else sites.inputs_at(site)[None]
    held = starts[0, len(sites.roles.controllable) :]
    # With components dropped, correlated sources are one to a model, which then cannot rank them.
    every_component = replace(settings, variance=1.0)

    def stage(name: str, steps: int) -> Callable[[], None]:
        done = itertools.count(1)
        return lambda: progress(name, next(done) / steps) if progress else None

    def fit(table: Sites, how: PlanSettings) -> ValidatedSurrogate:
        return fit_and_validate(table, how, stage("Cross-validating", fold_labels(table, how).max() + 1))

    # The matrices are small, and one thread gives the same figures on any number of cores.
    with threadpool_limits(1):
        for_front = for_ranking = fit(used, settings)
        if for_front.model.components < len(for_front.model.axes):
            for_ranking = fit(used, every_component)
        whole = for_front if used is sites else fit(sites, settings)
        sources = rank_sources(used, for_ranking.model, starts, every_component, stage("Ranking", REFITS))
        front = find_front(used, for_front.model, held, settings, stage("NSGA-II", settings.generations))
    agrees = first_source(used, for_front.model, starts) == sources[0].name
    remarks = front_remarks(front, for_front, for_ranking, agrees)
    verdict = judge_plan(sites, for_ranking, sources, remarks)
    return Plan(sites, site, settings, for_ranking, for_front, whole, sources, front, verdict)
