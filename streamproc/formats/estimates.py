"""Telling estimates (an s::can .par file, or a table of readings) from spectra and lab results."""

import re

from streamproc.formats.notes import OtherKind
from streamproc.formats.tables.table import Table, TableRow

# As in "NO3-Neq [mg/l]40.00-0.00_1": a name, a unit, the limits and the number of decimals.
PARAMETER = re.compile(r"([^\[]{1,60}?) ?\[([^\]]{0,30})\]\s*-?[\d.,]{1,20}-+[\d.,]{1,20}_\d")
_READINGS = {"analyte", "value", "lower", "upper", "flag", "model"}


def find_parameter_row(table: Table) -> TableRow | None:
    by_name = table.source.name.lower().endswith(".par")
    for row in table.head[:10]:
        if row.cells[0].lower().startswith("date") and (by_name or any(map(PARAMETER.match, row.cells[:6]))):
            return row
    return None


def find_readings_row(table: Table) -> TableRow | None:
    return next((row for row in table.head[:10] if set(map(str.lower, row.cells[:20])) >= _READINGS), None)


def refuse_estimates(table: Table, wanted: str) -> None:
    if find_parameter_row(table):
        raise OtherKind(
            f"{table.name} is a .par file of the probe's own estimates, not {wanted}: "
            "it serves `backtest --compare`"
        )
    if find_readings_row(table):
        raise OtherKind(
            f"{table.name} holds a model's readings, not {wanted}: it serves `backtest --compare`"
        )
