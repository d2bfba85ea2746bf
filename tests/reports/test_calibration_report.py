from dataclasses import replace

import numpy as np
import pytest

from streamproc.calibration.comparison import RankedRecipe
from streamproc.calibration.fitting import tune
from streamproc.calibration.model import linear_model
from streamproc.calibration.samples import BELOW, Samples
from streamproc.domain.times import format_time
from streamproc.reports.calibration import find_outliers, influence, write_calibration_report
from streamproc.simulation.river import simulate_station
from tests.support.browser import open_report, traces

BLUNDER = 17


@pytest.fixture(scope="module")
def samples():
    river = simulate_station(days=40, seed=1)
    rows = np.arange(0, len(river.spectra), 24)
    values = river.truth["cod"][rows] + np.random.default_rng(0).normal(0, 0.2, rows.size)
    return Samples.measured("cod", "mg/L", river.spectra.take(rows), values)


@pytest.fixture(scope="module")
def blundered(samples):
    values = samples.values.copy()
    values[BLUNDER] *= 1.5
    return tune(replace(samples, values=values), "pls")


def test_the_page_shows_every_part_of_a_calibration(page, tmp_path, blundered):
    ranking = [RankedRecipe(name, blundered.validation.errors, 1.5, None) for name in "ab"]
    write_calibration_report(tmp_path / "r.html", [blundered], ["Taken as Abs/m."], {"cod": ranking})
    open_report(page, tmp_path / "r.html")
    assert "Fit for use" in page.inner_text(".verdict.good")
    titles = page.locator("figure:has(.main-svg) h3").all_inner_texts()
    assert titles == [
        "Error by recipe",
        "Predicted against lab",
        "Residuals over time",
        "Spectra before preprocessing",
        "Spectra after preprocessing",
        "Chosen wavelengths",
        "Explained variance",
        "Convergence",
    ]
    samples, held_out = blundered.samples, blundered.validation.held_out
    residuals = traces(page, "Residuals over time")[""]
    assert residuals["y"] == pytest.approx(samples.values - held_out, rel=1e-5)
    assert residuals["x"][0] + "Z" == format_time(samples.spectra.times[0])
    first_outlier = page.locator("section", has_text="Outliers").locator("tbody tr").first.inner_text()
    assert format_time(samples.spectra.times[BLUNDER])[:10] in first_outlier
    text = page.inner_text("main")
    assert f"{samples.values.min():.1f} to {samples.values.max():.1f} mg/L" in text
    assert "Ranking of the recipes" in text
    assert "Taken as Abs/m." in text


def test_bench_samples_are_named_and_names_stay_text(page, tmp_path, blundered, markup):
    names = tuple(markup if row == BLUNDER else f"S{row}" for row in range(len(blundered.samples)))
    spectra = replace(blundered.samples.spectra, times=None, samples=names)
    model = tune(replace(blundered.samples, analyte=markup, unit="<i>u</i>", spectra=spectra), "pls")
    write_calibration_report(tmp_path / "r.html", [model], [markup])
    open_report(page, tmp_path / "r.html")
    assert page.evaluate("window.ran") is None
    assert markup in page.locator("section", has_text="Outliers").locator("tbody tr").first.inner_text()
    assert "lab, <i>u</i>" in page.locator(".xtitle").all_text_contents()
    assert page.get_by_role("heading", name="Residuals by sample").count() == 1


def test_a_model_without_skill_and_a_bare_equation_are_never_called_fit(page, tmp_path, samples):
    shuffled = replace(samples, values=np.random.default_rng(0).permutation(samples.values))
    models = [tune(shuffled, "pls"), linear_model("doc", "mg/L", {254: 0.3}, 0, 1)]
    write_calibration_report(tmp_path / "r.html", models)
    open_report(page, tmp_path / "r.html")
    assert page.locator(".verdict strong").all_inner_texts() == ["Not fit for use", "Not validated"]
    assert page.locator(".good").count() == 0


def test_a_censored_result_is_an_outlier_only_on_the_wrong_side_of_its_limit(samples):
    values, censored = samples.values.copy(), samples.censored.copy()
    values[[3, 9]], censored[[3, 9]] = (values[3] + 50, values[9] - 2 * values.std()), BELOW
    outliers = find_outliers(tune(replace(samples, values=values, censored=censored), "pls"))
    missed = [outlier.row for outlier in outliers if "missed" in outlier.why]
    assert 9 in missed
    assert 3 not in missed


def test_a_wavelengths_effect_is_its_coefficient_times_its_spread():
    band = np.array([[1.0, 10.0], [3.0, 20.0]])
    chart = influence(linear_model("cod", "mg/L", {254: 2, 350: -0.5}, 1, 1), band)
    assert (chart.x_axis["ticktext"], chart.data[0]["y"]) == (["254", "350"], [2, -2.5])
