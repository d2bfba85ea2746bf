"""Which columns of a lab sheet hold values: one for all analytes (long), or one for each (wide)."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from streamproc.domain.analytes import is_known
from streamproc.formats.labs.headers import companion, is_bookkeeping, split_header
from streamproc.formats.labs.values import read_value
from streamproc.formats.tables.headers import Header, bare
from streamproc.formats.tables.numerals import is_missing
from streamproc.formats.tables.table import TableRow

_SAMPLE_ROWS = 2000


@dataclass(frozen=True, slots=True)
class ValueColumn:
    """A column of values, with what its header says."""

    column: int
    name: str
    unit: str
    beside: dict[str, int] = field(default_factory=dict)  # columns of analyte, unit, censored and limit


def find_fields(header: Header, rows: Sequence[TableRow]) -> list[ValueColumn]:
    return _long_fields(header) or _wide_fields(header, rows[:_SAMPLE_ROWS])


def may_be_analyte(header: Header, column: int) -> bool:
    cell = header.cells[column]
    other = is_bookkeeping(cell) or bare(cell).startswith(("status", "sample", "unit", "serial", "pathmm"))
    return column in header.assigned or not other


def _long_fields(header: Header) -> list[ValueColumn]:
    value = header.find("value")
    if value is None:  # as in "result mg/L"
        value = Header([split_header(cell)[0] for cell in header.cells]).find("value")
    if value is None or header.find("analyte") is None:
        return []
    header.claimed.add(value)
    claims = {meaning: header.claim(meaning) for meaning in ("analyte", "unit", "censored", "limit")}
    beside = {meaning: column for meaning, column in claims.items() if column is not None}
    return [ValueColumn(value, "", split_header(header.cells[value])[1], beside)]


def _wide_fields(header: Header, rows: Sequence[TableRow]) -> list[ValueColumn]:
    fields: list[ValueColumn] = []
    named: dict[str, ValueColumn] = {}  # and under "", the last one
    for column in header.free():
        cell = header.assigned.get(column, header.cells[column])
        name, unit = split_header(cell)
        if column in header.assigned:
            unit = unit or split_header(header.cells[column])[1]
        elif (about := companion(cell)) and about.owner in named:
            if about.meaning:
                named[about.owner].beside[about.meaning] = column
                header.claimed.add(column)
            continue
        elif not (
            bare(name) and may_be_analyte(header, column) and (is_known(name) or _has_values(rows, column))
        ):
            continue
        fields.append(ValueColumn(column, name, unit))
        named[bare(name)] = named[""] = fields[-1]
        header.claimed.add(column)
    # One column of units, wherever it stands, serves every analyte that states none.
    units = [
        one.beside["unit"]
        for one in fields
        if "unit" in one.beside and bare(header.cells[one.beside["unit"]]).startswith("unit")
    ]
    if (shared := units[0] if len(units) == 1 else header.claim("unit")) is not None:
        for one in fields:
            if not one.unit:
                one.beside.setdefault("unit", shared)
    return fields


def _has_values(rows: Sequence[TableRow], column: int) -> bool:
    cells = [cell for row in rows if not is_missing(cell := row.cell(column))]
    return 2 * sum(read_value(cell, ".") is not None for cell in cells) > len(cells)
