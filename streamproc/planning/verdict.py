"""Whether the table of sites supports the plan's conclusion, in plain words."""

from dataclasses import dataclass
from enum import StrEnum

import numpy as np

from streamproc.planning.front import Front
from streamproc.planning.ranking import PollutionSource
from streamproc.planning.sites import Sites
from streamproc.planning.skill import Skill, ValidatedSurrogate

SITES_PER_INPUT = 10  # the usual rule of thumb for a regression
STABLE_SHARE = 0.8
COLLINEAR = 0.8  # a correlation at which two inputs' effects are hard to tell apart
WORTHWHILE_GAIN = 0.02


class Support(StrEnum):
    FIRM = "firm"
    WEAK = "weak"
    NONE = "none"


@dataclass(frozen=True, slots=True)
class PlanVerdict:
    support: Support
    headline: str
    reasons: tuple[str, ...]


def judge_plan(
    sites: Sites, fit: ValidatedSurrogate, sources: tuple[PollutionSource, ...], remarks: list[str]
) -> PlanVerdict:
    """Judge the ranking that `fit` gave. It may use fewer inputs than `sites` has. `remarks` are only appended."""
    count, inputs, first = np.unique(sites.groups).size, len(fit.sites.roles.inputs), sources[0]
    failures, doubts = _failures(fit.skills, first), _doubts(sites, first)
    if count < (needed := SITES_PER_INPUT * inputs):
        doubts.insert(
            0, f"{count} sites are few for {inputs} input{'s' * (inputs > 1)}: aim for {needed} or more."
        )
    if failures:
        headline = f"These {count} sites cannot carry a conclusion. Do not act on the ranking or the front."
        return PlanVerdict(Support.NONE, headline, (*failures, *doubts))
    action = f"{'cut' if first.cut else 'raise'} {first.name} first"
    evidence = "The models predict unseen sites better than the mean does."
    if len(sources) > 1:
        evidence += f" This source ranks first in {first.first_share:.0%} of refits."
    if doubts:
        headline = f"A lead, not a finding: {action}. These {count} sites cannot settle it."
        return PlanVerdict(Support.WEAK, headline, (evidence, *doubts, *remarks))
    return PlanVerdict(Support.FIRM, f"The table supports a conclusion: {action}.", (evidence, *remarks))


def front_remarks(
    front: Front, for_front: ValidatedSurrogate, for_ranking: ValidatedSurrogate, agrees: bool
) -> list[str]:
    """Give cautions about the front. `agrees` says whether its models rank the same source first."""
    remarks = []
    if for_front is not for_ranking and not (agrees and all(skill.shown for skill in for_front.skills)):
        loss = "lose their skill" if agrees else "put another source first"
        remarks.append(
            f"Do not rely on the front: its models take {for_front.basis}, and then {loss}. "
            "--variance 1 keeps every component."
        )
    if (front.unlike_any_site | front.beyond_observed).mean() > 0.5:
        remarks.append(
            "Most of the front lies beyond what was observed: trust its direction, not its values."
        )
    return remarks


def _failures(skills: tuple[Skill, ...], first: PollutionSource) -> list[str]:
    found = [
        f"On unseen sites, {skill.output} is not predicted clearly better than by its mean "
        f"(R² {skill.r_squared:z.2f}, 90% range {skill.r_squared_range[0]:z.2f} to "
        f"{skill.r_squared_range[1]:z.2f})."
        for skill in skills
        if not skill.shown
    ]
    if first.gain < WORTHWHILE_GAIN:
        found.append(f"No controllable input improves the outputs by {WORTHWHILE_GAIN:.0%} of their range.")
    elif first.first_share < STABLE_SHARE:
        found.append(
            f"The ranking changes with the sites used: {first.name} is first in only "
            f"{first.first_share:.0%} of refits."
        )
    return found


def _doubts(sites: Sites, first: PollutionSource) -> list[str]:
    """List the inputs that correlate with the first source. Fixed inputs count too, since they can confound it."""
    names = sites.roles.inputs
    correlations = np.atleast_2d(np.corrcoef(sites.inputs.T))[names.index(first.name)]
    return [
        f"{first.name} moves with {name} across the sites (r = {r:.2f}), so either may be the cause."
        for name, r in zip(names, correlations, strict=True)
        if name != first.name and abs(r) >= COLLINEAR
    ]
