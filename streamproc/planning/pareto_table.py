"""The Pareto front as CSV."""

import csv
import io
from pathlib import Path

import numpy as np

from streamproc.formats.tables.spreadsheet_text import protect
from streamproc.formats.writers.output import replacing
from streamproc.planning.plan import Plan
from streamproc.planning.verdict import Support

_WARNINGS = {Support.NONE: "the sites cannot carry a conclusion", Support.WEAK: "a lead, not a finding"}


def write_pareto_table(path: Path | str, plan: Plan) -> None:
    """Write a row per point. Every row repeats the verdict, because the table may be read without its report."""
    front, roles = plan.front, plan.sites.roles
    always = ["synthetic data" * plan.sites.synthetic, _WARNINGS.get(plan.verdict.support, "")]
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow([*map(protect, (*roles.controllable, *roles.outputs)), "nearest_site", "caution"])
    numbers = np.hstack([front.inputs, front.outputs]).tolist()
    for row, nearest, caution in zip(numbers, front.nearest, front.cautions, strict=True):
        cautions = "; ".join(filter(None, [*always, caution]))
        writer.writerow([*(f"{number:.8g}" for number in row), protect(nearest), cautions])
    with replacing(path) as file:
        file.write(text.getvalue().encode())
