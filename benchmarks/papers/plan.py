"""The Nanlang study rerun on simulated creeks of its design: `python -m benchmarks.papers.plan [TABLES]`.

One table of 13 rows says little, so each design is drawn many times. The study's own table is not public:
its figures can stand beside ours, but are not reproduced.
"""

import sys

import numpy as np

from benchmarks.papers.catchment import NO_EFFECT, STRONGEST_SEWAGE, simulate_creeks
from streamproc.planning.plan import make_plan
from streamproc.planning.ranking import first_source
from streamproc.planning.settings import PlanSettings
from streamproc.planning.verdict import Support

DESIGNS = {
    "13 creeks": (13, STRONGEST_SEWAGE),
    "40 creeks": (40, STRONGEST_SEWAGE),
    "13, no effect": (13, NO_EFFECT),
    "40, no effect": (40, NO_EFFECT),
}
SEWAGE = "population_equivalent"
GENERATIONS = 60  # of the published 1,000, to bound the run; only the two rows on the front depend on it


def _quadratic_r(plan):
    return plan.front.quadratics[0].r if plan.front.quadratics else np.nan


def _sewage_first(plan):
    return plan.sources[0].name == SEWAGE


def _sewage_first_as_published(plan):
    fit = plan.for_front
    return first_source(fit.sites, fit.model, fit.sites.inputs) == SEWAGE


def _front_falls(plan):
    return bool(plan.front.outputs[-1, 1] < plan.front.outputs[0, 1])


# A figure, its published value, and ours from one plan: a number (median shown) or a yes (share shown).
FIGURES = [
    ("variance in component 1", "0.73", lambda plan: plan.whole.model.explained[0]),
    ("components for 90%", "3", lambda plan: plan.whole.model.components),
    ("R, permanganate index, fitted", "0.83", lambda plan: plan.whole.skills[0].fitted_r),
    ("R, permanganate index, held out", "", lambda plan: plan.whole.skills[0].r),
    ("R, oxygen, fitted", "0.81", lambda plan: plan.whole.skills[1].fitted_r),
    ("R, oxygen, held out", "", lambda plan: plan.whole.skills[1].r),
    ("RMSE, permanganate index, fitted", "5.11", lambda plan: plan.whole.skills[0].fitted_rmse),
    ("RMSE, permanganate index, held out", "", lambda plan: plan.whole.skills[0].rmse),
    ("RMSE, oxygen, fitted", "1.65", lambda plan: plan.whole.skills[1].fitted_rmse),
    ("RMSE, oxygen, held out", "", lambda plan: plan.whole.skills[1].rmse),
    ("fitted R over 0.8 for the index", "yes", lambda plan: plan.whole.skills[0].fitted_r > 0.8),
    ("R of the front's quadratic", "0.99", _quadratic_r),
    ("oxygen falls along the front", "yes", _front_falls),
    ("sewage first, on 90% of the variance", "yes", _sewage_first_as_published),
    ("sewage first, on every component", "", _sewage_first),
    ("verdict: cannot carry a conclusion", "", lambda plan: plan.verdict.support is Support.NONE),
    ("verdict: a lead", "", lambda plan: plan.verdict.support is Support.WEAK),
    ("verdict: supported", "", lambda plan: plan.verdict.support is Support.FIRM),
    (
        "a lead or more, for a wrong source",
        "",
        lambda plan: plan.verdict.support is not Support.NONE and not _sewage_first(plan),
    ),
]


def compare(tables=12):
    """Rows of text: the header, then each figure as published and under each of our designs."""
    plans = [
        [
            make_plan(simulate_creeks(creeks, seed, effects), settings=PlanSettings(generations=GENERATIONS))
            for seed in range(tables)
        ]
        for creeks, effects in DESIGNS.values()
    ]
    rows = [[f"simulated, {tables} tables each", "published", *DESIGNS]]
    for name, published, measure in FIGURES:
        rows.append([name, published, *(_summary([measure(plan) for plan in design]) for design in plans)])
    return rows


def _summary(values):
    if isinstance(values[0], bool):
        return f"{np.mean(values):.0%}"
    found = [value for value in values if np.isfinite(value)]
    return f"{np.median(found):.2f}" if found else "none"


def main():
    for name, *cells in compare(*map(int, sys.argv[1:2])):
        print(f"{name:38}", *(f"{cell:>14}" for cell in cells))


if __name__ == "__main__":
    main()
