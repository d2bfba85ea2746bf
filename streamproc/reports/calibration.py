"""The report of a calibration: whether each model is fit for use, and what it learned from."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from streamproc.calibration.comparison import RankedRecipe
from streamproc.calibration.model import FEW_WAVELENGTHS, Model
from streamproc.calibration.recipe import preprocessed
from streamproc.reports import calibration_charts as draw
from streamproc.reports.charts import Chart
from streamproc.reports.outliers import Outlier, find_outliers
from streamproc.reports.page import write_page

FEW_SAMPLES = 30


@dataclass(frozen=True, slots=True)
class CalibrationSection:
    model: Model
    tone: str
    headline: str
    sentences: list[str]
    outliers: list[Outlier]
    ranking: Sequence[RankedRecipe]
    half_width: float  # of the 90% interval, for a typical sample
    preprocessing: str
    charts: dict[str, Chart | None]


def write_calibration_report(
    path: Path | str,
    models: Sequence[Model],
    notes: Sequence[str] = (),
    rankings: Mapping[str, Sequence[RankedRecipe]] | None = None,
) -> None:
    """`notes` say how the input was read. `rankings` holds each analyte's recipes, the best first."""
    sections = [_section(model, (rankings or {}).get(model.analyte, ())) for model in models]
    write_page(path, "calibration.html", sections=sections, notes=notes, few_wavelengths=FEW_WAVELENGTHS)


def _section(model: Model, ranking: Sequence[RankedRecipe]) -> CalibrationSection:
    outliers, half_width, preprocessing = find_outliers(model), model.interval.scale, ""
    band = model.equation.band(model.samples.spectra)
    band = band[np.isfinite(band).all(axis=1)]
    charts: dict[str, Chart | None] = {}
    if len(band):
        charts["before"] = draw.spectra_before(model)
        wavelengths, spectra, preprocessing = preprocessed(model)
        charts["after"] = draw.spectra_chart(model, wavelengths, spectra, "")
        charts["influence"] = draw.influence(model, band)
        charts["variance"] = draw.explained_variance(model, band)
        charts["convergence"] = draw.convergence(model)
        if model.validity:
            half_width = float(np.median(model.interval.half_width(*model.validity.distances(band))))
        if model.validation:
            charts["predicted"] = draw.predicted_against_lab(model, model.validation.held_out, outliers)
            charts["residuals"] = draw.residuals(model, model.validation.held_out, outliers)
    if ranking:
        names, errors = [entry.recipe for entry in ranking], [entry.errors.rmse for entry in ranking]
        chart = Chart(f"RMSE, {model.unit}".rstrip(", "), height=90 + 34 * len(names))
        charts["ranking"] = chart.bars(names, errors, across=True)
    return CalibrationSection(
        model, *_verdict(model, outliers), outliers, ranking, half_width, preprocessing, charts
    )


def _verdict(model: Model, outliers: list[Outlier]) -> tuple[str, str, list[str]]:
    if model.validation is None:
        return "warn", "Not validated", ["This model was not checked against lab results."]
    headline, _, reason = model.validation.verdict.partition(": ")
    sentences = [reason[:1].upper() + reason[1:]]
    if not model.fit_for_use:
        return "bad", headline, [*sentences, "Every reading of this model is flagged as suspect."]
    if model.validation.errors.count < FEW_SAMPLES:
        sentences.append("So few samples give only a rough idea of the error.")
    if outliers:
        count = "One sample stands" if len(outliers) == 1 else f"{len(outliers)} samples stand"
        sentences.append(f"{count} out from the rest: see the outliers below.")
    return "good", headline, sentences
