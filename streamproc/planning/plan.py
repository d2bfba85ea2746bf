"""A whole plan: fit the models, check them, rank the sources and find the front."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from threadpoolctl import threadpool_limits

from streamproc.domain.errors import InputError
from streamproc.planning.front import Front, find_front
from streamproc.planning.ranking import REFITS, Source, rank_sources
from streamproc.planning.settings import PlanSettings
from streamproc.planning.sites import Sites
from streamproc.planning.skill import Skill, cross_validate
from streamproc.planning.surrogate import Surrogate, fit_surrogate, fold_labels
from streamproc.planning.verdict import Verdict, judge

Progress = Callable[[str, float], None]  # takes the stage and its share done, and may raise to stop the work


@dataclass(frozen=True, eq=False, slots=True)
class Fit:
    """Models of the outputs on one choice of inputs."""

    name: str
    sites: Sites
    model: Surrogate
    skills: tuple[Skill, ...]


@dataclass(frozen=True, eq=False, slots=True)
class Plan:
    sites: Sites
    site: str | None  # whose fixed inputs are held; None for the controllable inputs alone
    settings: PlanSettings
    fits: tuple[Fit, ...]  # the first is the one that the plan rests on; the last sees every input
    sources: tuple[Source, ...]
    front: Front
    verdict: Verdict


def make_plan(
    sites: Sites,
    site: str | None = None,
    settings: PlanSettings | None = None,
    progress: Progress | None = None,
) -> Plan:
    """Plan on the controllable inputs alone, or for one `site` with the fixed inputs held at its values."""
    settings = settings or PlanSettings()
    sites.check()
    used = sites.without_fixed() if site is None else sites
    starts = used.inputs if site is None else sites.inputs_at(site)[None]
    held = starts[0, len(sites.roles.controllable) :]
    if used.roles != sites.roles:
        _check_controllable_alone(used)

    def stage(name: str, steps: int) -> Callable[[], None]:
        done = itertools.count(1)
        return lambda: progress(name, next(done) / steps) if progress else None

    def fit(name: str, table: Sites) -> Fit:
        model = fit_surrogate(table, settings)
        advance = stage(f"Cross-validating on {name}", np.unique(fold_labels(table, settings)).size)
        return Fit(name, table, model, cross_validate(table, model, settings, advance))

    # The matrices are small, and one thread gives the same figures on any number of cores.
    with threadpool_limits(1):
        fits = [fit("all inputs", sites)]
        if used.roles != sites.roles:
            fits.insert(0, fit("controllable inputs", used))
        sources = rank_sources(used, fits[0].model, starts, settings, stage("Ranking the sources", REFITS))
        front = find_front(used, fits[0].model, held, settings, stage("NSGA-II", settings.generations))
    return Plan(
        sites, site, settings, tuple(fits), sources, front, judge(sites, used, fits[0].skills, sources, front)
    )


def _check_controllable_alone(sites: Sites) -> None:
    try:
        sites.check()
    except InputError as error:
        distinct = np.unique(sites.groups).size
        raise InputError(
            f"{sites.source}: the controllable inputs take only {distinct} different sets of values, "
            "too few to model alone: name a site with --site to use the fixed inputs too"
        ) from error
