from dataclasses import replace

import pytest

from benchmarks.papers.catchment import NO_EFFECT, simulate_creeks
from streamproc.planning.plan import make_plan
from streamproc.planning.settings import PlanSettings
from streamproc.planning.sites import Roles
from streamproc.reports.plan import write_plan_report
from tests.support.browser import open_report, traces

QUICK = PlanSettings(folds=4, grid_steps=5, population=30, generations=30)


def test_the_page_gives_the_skill_first_and_then_draws_the_plan(page, tmp_path):
    plan = make_plan(simulate_creeks(40, seed=1), settings=QUICK)
    write_plan_report(tmp_path / "plan.html", plan)
    open_report(page, tmp_path / "plan.html")
    assert "synthetic" in page.title()
    assert page.locator("h3").first.inner_text() == "Cross-validated skill"
    assert f"{plan.for_ranking.skills[0].r_squared:.2f}" in page.locator("table").first.inner_text()
    assert plan.verdict.headline in page.inner_text("main")
    assert str(plan.front.quadratics[0]) in page.inner_text("main")
    front = traces(page, "dissolved_oxygen against cod_mn")
    drawn = sorted(x for name, trace in front.items() if name.startswith("front") for x in trace["x"])
    assert drawn == pytest.approx(plan.front.outputs[:, 0], rel=1e-5)
    for column, name in enumerate(plan.sites.roles.controllable):
        along = traces(page, f"{name} along the front")[""]
        assert along["y"] == pytest.approx(plan.front.inputs[:, column], rel=1e-5)
    assert traces(page, "Scree plot")["in all"]["y"][-1] == pytest.approx(100)
    assert set(plan.sites.roles.inputs) <= set(page.locator(".annotation-text").all_text_contents())
    assert page.locator("section", has_text="Pareto table").locator("tbody tr").count() == len(plan.front)

    page.set_viewport_size({"width": 390, "height": 800})
    page.wait_for_function("() => document.documentElement.scrollWidth <= 390")


def test_names_stay_text_in_the_page_and_in_the_charts(page, tmp_path, markup):
    sites = simulate_creeks(13, 0, NO_EFFECT)
    roles = replace(sites.roles, controllable=(markup, "b", "c"), to_lower=(markup + "!",))
    sites = replace(sites, roles=roles, names=(markup + "?", *sites.names[1:]), source=markup)
    write_plan_report(tmp_path / "plan.html", make_plan(sites, markup + "?", QUICK))
    open_report(page, tmp_path / "plan.html")
    assert page.evaluate("window.ran") is None
    assert markup in page.inner_text("header")
    assert "cannot carry a conclusion" in page.inner_text(".verdict.bad")
    assert markup in page.locator(".annotation-text").all_text_contents()
    assert markup + "!" in page.locator(".xtitle").all_text_contents()
    assert markup + "?" in page.locator(".textpoint").all_text_contents()
    page.evaluate("Plotly.Fx.hover(document.querySelector('.chart'), [{curveNumber: 1, pointNumber: 0}])")
    assert "".join(markup.split()) in "".join(page.text_content(".hovertext").split())
    assert page.locator("main a, main b:has-text('河')").count() == 0
    buttons = (
        page.locator(".modebar").first.locator("button").evaluate_all("all => all.map(b => b.dataset.title)")
    )
    assert len(buttons) == 4, "save, zoom, pan and reset; none that shares the data"


def test_one_input_and_one_output_make_a_page_too(page, tmp_path):
    sites = simulate_creeks(13, seed=0)
    roles = Roles(("sewage",), to_lower=("index",))
    sites = replace(sites, roles=roles, inputs=sites.inputs[:, :1], outputs=sites.outputs[:, :1])
    write_plan_report(tmp_path / "plan.html", make_plan(sites, settings=QUICK))
    assert "Nothing has to be traded" in open_report(page, tmp_path / "plan.html").inner_text("main")
