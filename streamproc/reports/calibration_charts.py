"""The charts of one calibrated model."""

import numpy as np

from streamproc.calibration.model import FEW_WAVELENGTHS, Model
from streamproc.calibration.samples import MEASURED
from streamproc.chemometrics.components import principal_axes
from streamproc.domain.arrays import Floats, Times
from streamproc.domain.numbers import format_number
from streamproc.domain.units import AbsorbanceUnit
from streamproc.reports.charts import BLUE, GREEN, GREY, ORANGE, RED, Chart, agreement, scree, tint
from streamproc.reports.outliers import Outlier, sample_names

MAX_CURVES = 45
MAX_CHANNELS = 420
MAX_CAPTIONS = 3


def predicted_against_lab(model: Model, held_out: Floats, outliers: list[Outlier]) -> Chart:
    values, names = model.samples.values, np.array(sample_names(model))
    censored = model.samples.censored != MEASURED
    titles = f"lab, {model.unit}".rstrip(", "), f"predicted, {model.unit}".rstrip(", ")
    chart = agreement(values, np.where(censored, np.nan, held_out), *titles, names.tolist())
    notes = names[censored].tolist()
    chart.points(values[censored], held_out[censored], "censored", GREY, notes=notes, symbol="diamond")
    return _ring(chart, values, held_out, outliers)


def residuals(model: Model, held_out: Floats, outliers: list[Outlier]) -> Chart:
    samples, times = model.samples, model.samples.spectra.times
    x = np.arange(1, len(samples) + 1) if times is None else times
    y = np.where(samples.censored == MEASURED, samples.values - held_out, np.nan)
    title = f"lab less predicted, {model.unit}".rstrip(", ")
    chart = Chart(
        "sample" if times is None else "sampling time, UTC", title, time=times is not None, height=340
    )
    chart.level(0).points(
        x, y, "", BLUE, notes=sample_names(model), size=8 if len(y) < 100 else 6, opacity=0.8
    )
    return _ring(chart, x, y, outliers)


def _ring(chart: Chart, x: Floats | Times, y: Floats, outliers: list[Outlier]) -> Chart:
    """Circle the outliers. The worst are labelled with their numbers in the table of outliers."""
    rows = [outlier.row for outlier in outliers]
    notes = [f"{outlier.name}: {outlier.why}" for outlier in outliers]
    captions = [str(place + 1) if place < MAX_CAPTIONS else "" for place in range(len(rows))]
    return chart.points(x[rows], y[rows], "outlier", RED, notes=notes, captions=captions, size=8)


def spectra_before(model: Model) -> Chart:
    spectra, read = model.samples.spectra, model.grid.wavelengths
    unit = "Abs/m" if spectra.unit is AbsorbanceUnit.PER_METRE else "AU"
    chart = spectra_chart(model, spectra.grid.wavelengths, spectra.absorbance.astype(float), unit)
    if read.size <= FEW_WAVELENGTHS:
        for wavelength in read:
            chart.mark(wavelength)
        return chart
    for start, end in ((spectra.grid.wavelengths[0], read[0]), (read[-1], spectra.grid.wavelengths[-1])):
        if start < end:
            chart.shade(start, end)
    return chart


def spectra_chart(model: Model, wavelengths: Floats, rows: Floats, y_title: str) -> Chart:
    """Samples evenly spread over the lab values, coloured by thirds."""
    values = model.samples.values
    order = np.argsort(values, kind="stable")
    channels = slice(None, None, -(-wavelengths.size // MAX_CHANNELS))
    chart = Chart("wavelength, nm", y_title, height=340)
    for third, colour in zip(np.array_split(order, 3), (BLUE, GREEN, ORANGE), strict=True):
        if third.size:
            shown = third[np.unique(np.linspace(0, third.size - 1, MAX_CURVES // 3).astype(int))]
            name = f"{format_number(values[third[0]])} to {format_number(values[third[-1]])}"
            chart.curves(wavelengths[channels], rows[shown, channels], name, colour)
    return chart


def influence(model: Model, band: Floats) -> Chart:
    """How far the reading moves, about the mean spectrum, when one channel rises by its own spread."""
    wavelengths, centre = model.grid.wavelengths, band.mean(axis=0)
    step = 1e-3
    effects = np.empty(wavelengths.size)
    for channels in np.array_split(np.arange(wavelengths.size), -(-wavelengths.size // 256)):
        moves = np.zeros((channels.size, wavelengths.size))
        moves[np.arange(channels.size), channels] = step * band[:, channels].std(axis=0)
        effects[channels] = (model.equation(centre + moves) - model.equation(centre - moves)) / (2 * step)
    chart = Chart("wavelength, nm", f"effect on the reading, {model.unit}".rstrip(", ")).level(0)
    if wavelengths.size > FEW_WAVELENGTHS:
        return chart.line(wavelengths, effects, fill="tozeroy", fillcolor=tint(BLUE, 0.15))
    return chart.bars([f"{wavelength:g}" for wavelength in wavelengths], effects, chosen=wavelengths.size)


def explained_variance(model: Model, band: Floats) -> Chart | None:
    """Draw the scree plot of the recipe's own components, or else of the spectra in the model's band."""
    if model.explained_variance is not None:
        return scree(model.explained_variance, model.chosen.get("components", model.explained_variance.size))
    _, variances = principal_axes(band - band.mean(axis=0))
    return scree(variances / variances.sum(), variances.size) if variances.size else None


def convergence(model: Model) -> Chart | None:
    if model.convergence is None or model.convergence.size < 2:
        return None
    steps = np.arange(1, model.convergence.size + 1)
    return Chart("step of the search", "the search's validation error").line(
        steps, model.convergence, shape="hv"
    )
