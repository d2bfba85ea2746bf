"""The report of a catchment plan."""

from itertools import compress
from pathlib import Path

import numpy as np
from scipy.optimize import isotonic_regression

from streamproc.domain.arrays import Floats
from streamproc.domain.numbers import format_number
from streamproc.planning.plan import Plan
from streamproc.planning.skill import ValidatedSurrogate
from streamproc.planning.verdict import Support
from streamproc.reports.charts import BLUE, GREY, INK, ORANGE, RED, Chart, agreement, scree
from streamproc.reports.page import write_page

_TONES = {Support.FIRM: "good", Support.WEAK: "warn", Support.NONE: "bad"}
MAX_CAPTIONS = 15


def write_plan_report(path: Path | str, plan: Plan) -> None:
    roles, front, used, whole = plan.sites.roles, plan.front, plan.for_ranking, plan.whole
    write_page(
        path,
        "plan.html",
        plan=plan,
        tone=_TONES[plan.verdict.support],
        agreements=[
            (skill.output, agreement(observed, skill.held_out, "measured", "predicted", plan.sites.names))
            for skill, observed in zip(used.skills, plan.sites.outputs.T, strict=True)
        ],
        ranking=_ranking(plan),
        fronts=[(name, *_front(plan, column)) for column, name in enumerate(roles.outputs) if column],
        along=[(name, _along(plan, column)) for column, name in enumerate(roles.controllable)],
        points=list(zip(front.inputs, front.outputs, front.nearest, front.cautions, strict=True)),
        biplot=_biplot(whole),
        scree=scree(whole.model.explained, whole.model.components, height=400),
    )


def _ranking(plan: Plan) -> Chart:
    names, gains = [source.name for source in plan.sources], [100 * source.gain for source in plan.sources]
    chart = Chart("predicted gain, % of the outputs' observed range", height=90 + 44 * len(names))
    return chart.bars(names, gains, across=True, chosen=int(plan.verdict.support is not Support.NONE))


def _front(plan: Plan, column: int) -> tuple[Chart, str]:
    """One output against the first, and the quadratic's equation."""
    front, names, measured = plan.front, plan.sites.roles.outputs, plan.sites.outputs.T
    x, y = front.outputs[:, 0], front.outputs[:, column]
    chart = Chart(names[0], names[column], height=380)
    chart.points(measured[0], measured[column], "sites", GREY, notes=plan.sites.names, size=6, opacity=0.6)
    inputs = plan.sites.roles.controllable
    notes = [", ".join(map("{} {}".format, inputs, map(format_number, row))) for row in front.inputs]
    beyond = front.unlike_any_site | front.beyond_observed
    for rows, name, colour in ((~beyond, "front", BLUE), (beyond, "front, beyond what was observed", ORANGE)):
        chart.points(x[rows], y[rows], name, colour, notes=list(compress(notes, rows)), size=8)
    for quadratic in front.quadratics:
        if quadratic.output == names[column]:
            across = np.linspace(x.min(), x.max(), 60)
            return chart.line(across, quadratic(across), "quadratic", INK, 1.2), f"Quadratic: {quadratic}."
    return chart, "The front has too few points for a quadratic."


def _along(plan: Plan, column: int) -> Chart:
    observed = plan.sites.inputs[:, column]
    chart = Chart(plan.sites.roles.outputs[0], height=250)
    chart.level(observed.min()).level(observed.max())
    margin = 0.06 * np.ptp(observed)
    chart.y_axis["range"] = [observed.min() - margin, observed.max() + margin]
    return chart.points(plan.front.outputs[:, 0], plan.front.inputs[:, column], "", BLUE, size=5.5)


def _biplot(fit: ValidatedSurrogate) -> Chart | None:
    model, names = fit.model, fit.sites.names
    if len(model.explained) < 2:
        return None
    scores, loadings = model.scores(fit.sites.inputs)[:, :2], model.axes[:2].T
    loadings = loadings * 0.9 * np.abs(scores).max() / np.abs(loadings).max()
    titles = [f"component {index + 1} ({share:.0%})" for index, share in enumerate(model.explained[:2])]
    chart = Chart(*titles, height=400)
    captions = names if len(names) <= MAX_CAPTIONS else None
    chart.points(scores[:, 0], scores[:, 1], "", GREY, notes=names, captions=captions, size=7, opacity=0.8)
    heights = _spread_out(loadings[:, 1], 0.13 * np.abs(scores).max())
    for index, (name, (x, y)) in enumerate(zip(fit.sites.roles.inputs, loadings, strict=True)):
        chart.arrow(x, y, name, heights[index], RED if index < len(fit.sites.roles.controllable) else BLUE)
    # Unseen points beyond the tips make room for the arrows' names; equal scales keep the angles true.
    chart.points(loadings[:, 0] * 1.9, heights * 1.1, opacity=0, hoverinfo="skip")
    chart.y_axis |= {"scaleanchor": "x", "zeroline": True, "zerolinecolor": "#c5ced6"}
    chart.x_axis |= {"zeroline": True, "zerolinecolor": "#c5ced6"}
    return chart


def _spread_out(heights: Floats, gap: float) -> Floats:
    """The nearest heights, in the same order, that are at least `gap` apart."""
    order, steps = heights.argsort(), gap * np.arange(heights.size)
    spread = np.empty_like(heights)
    spread[order] = isotonic_regression(heights[order] - steps).x + steps
    return spread
