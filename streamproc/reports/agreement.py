"""Estimates against reference values, about the line on which they would agree."""

from collections.abc import Sequence

import numpy as np

from streamproc.domain.arrays import Floats
from streamproc.reports.charts import BLUE, GREY, Chart

MAX_POINTS = 3_000


def agreement(
    reference: Floats, estimate: Floats, x_title: str, y_title: str, names: Sequence[str] | None = None
) -> Chart:
    """Of very many points, an even sample is drawn, along with the worst errors."""
    chart = Chart(x_title, y_title, height=340)
    rows = np.flatnonzero(np.isfinite(reference) & np.isfinite(estimate))
    if not rows.size:
        return chart
    ends = [reference[rows].min(), reference[rows].max()]
    chart.line(ends, ends, "", GREY, 1, dash="dash", hoverinfo="skip")
    if rows.size > MAX_POINTS:
        worst = rows[np.argsort(np.abs(reference - estimate)[rows])[-MAX_POINTS // 100 :]]
        rows = np.union1d(worst, rows[np.linspace(0, rows.size - 1, MAX_POINTS - worst.size).astype(int)])
    notes = None if names is None else [names[row] for row in rows.tolist()]
    size = 8 if rows.size < 100 else 6 if rows.size < 600 else 4
    return chart.points(reference[rows], estimate[rows], "", BLUE, notes=notes, size=size, opacity=0.8)
