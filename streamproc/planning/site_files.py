"""A table of sites from a CSV file or a workbook."""

from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from streamproc.domain.concentration import fold
from streamproc.domain.errors import InputError
from streamproc.formats.input_files import list_sources
from streamproc.formats.notes import Notes, OtherKind, located, quote
from streamproc.formats.read_options import DEFAULTS, ReadOptions
from streamproc.formats.tables.files import each_table
from streamproc.formats.tables.headers import Header, bare
from streamproc.formats.tables.numerals import PLACEHOLDERS, is_missing, is_number, to_number
from streamproc.formats.tables.row_filter import RowFilter, is_summary
from streamproc.formats.tables.spreadsheet_text import unprotect
from streamproc.formats.tables.table import Table, TableRow
from streamproc.planning.sites import MIN_SITES, Roles, Sites

EXAMPLE = Path(__file__).with_name("synthetic-creeks.csv")
EXAMPLE_ROLES = Roles(
    controllable=("population_equivalent", "farm_and_pond_ha", "industrial_kt_per_year"),
    fixed=("first_flush_m3", "catchment_km2"),
    to_lower=("cod_mn",),
    to_raise=("dissolved_oxygen",),
)


def read_sites(
    path: Path | str, roles: Roles, names: str | None = None, options: ReadOptions = DEFAULTS
) -> Sites:
    """The rows that have a number in every column of `roles`. `names` is the header of the sites' names."""
    if Path(path).is_dir():
        raise InputError(f"{path} is a folder: name one table of sites")
    (source,), notes = list_sources(path), Notes()
    found = list(each_table(source, options, notes, lambda table: _read(table, roles, names, options)))
    if len(found) > 1:
        raise InputError(f"{len(found)} sheets of {path} have these columns: choose one with --sheet")
    return found[0]


def _read(table: Table, roles: Roles, names: str | None, options: ReadOptions) -> Iterator[Sites]:
    notes = Notes()
    top, header = _find_header(table, roles, options)
    columns = [_match_column(header, name) for name in roles.columns]
    choice = RowFilter(header, options)
    choice.require_columns()
    rows = choice.rows(table.all_rows(top.line), notes)
    mark = table.decimal_mark((row.cell(column) for row in rows for column in columns), options)

    site = header.require(names) if names else header.find("site")
    kept, values = [], []
    for row in rows:
        cells = dict(zip(roles.columns, map(row.cell, columns), strict=True))
        place = table.place(row.line)
        # Taken for a site, a row of totals would outweigh all the others.
        if label := next(filter(is_summary, _labels(row, header, site)), ""):
            notes.leave_out("row", "a total or an average", f"{place}: {quote(label)}")
        elif not any(map(is_number, cells.values())):
            _refuse_other_header(row, header, columns, place)
            notes.leave_out("row", "no numbers", place)
        elif lacking := [name for name, cell in cells.items() if _lacks(cell, mark)]:
            notes.leave_out("row", f"no value for {quote(lacking[0])}", place)
        else:
            kept.append(row)
            values.append([_number(cell, mark, place, name) for name, cell in cells.items()])

    naming = _names_column(header, kept) if site is None else site
    site_names = tuple(_printable(unprotect(row.cell(naming))) or f"row {row.line}" for row in kept)
    numbers, inputs = np.array(values, dtype=float).reshape(-1, len(columns)), len(roles.inputs)
    source = Path(table.source.name).name + table.name.removeprefix(table.source.name)
    yield Sites(site_names, roles, numbers[:, :inputs], numbers[:, inputs:], source, tuple(notes.lines()))


def _find_header(table: Table, roles: Roles, options: ReadOptions) -> tuple[TableRow, Header]:
    """The first row that has the most of the wanted headers; failing any, the widest row of words."""

    def fitness(row: TableRow) -> tuple[int, int]:
        header = Header(row.cells, options, table.name)
        found = sum(header.locate(name) is not None for name in roles.columns)
        return found, sum(bool(cell) and not is_number(cell) for cell in row.cells)

    if (top := max(table.head, key=fitness, default=None)) is None:
        raise OtherKind(f"{table.name} is empty")
    header = Header(top.cells, options, table.name)
    try:
        for name in roles.columns:
            header.require(name)
    except InputError as error:
        raise OtherKind(str(error)) from None
    return top, header


def _match_column(header: Header, name: str) -> int:
    """Find a column by its header. The unit may be left out if only one column then matches."""
    column = header.require(name)
    simplify: Callable[[str], str] = fold if fold(name) in map(fold, header.cells) else bare
    alike = [cell for cell in header.cells if cell and simplify(cell) == simplify(name)]
    if len(alike) > 1 and header.cells.count(name) != 1:
        raise InputError(
            f"{header.name}: {quote(name)} could be any of {', '.join(map(quote, alike))}: "
            "give the whole header, or the column's number"
        )
    if column in header.claimed:
        raise InputError(f"{header.name}: {header.label(column)} is named twice: give each column one part")
    header.claimed.add(column)
    return column


def _labels(row: TableRow, header: Header, site: int | None) -> list[str]:
    """Give the cells that may label a row. Cells after a site's name only describe that site."""
    leading = header.free()[:2]
    if site is not None and row.cell(site):
        leading = [*(column for column in leading if column < site), site]
    return [row.cell(column) for column in leading]


def _refuse_other_header(row: TableRow, header: Header, columns: list[int], place: str) -> None:
    """Refuse a repeated header, as in joined tables, if its columns or units differ from the first."""
    own = [header.cells[column] for column in columns]
    again = {bare(cell) for cell in row.cells if cell} & set(map(bare, own))
    if again and [fold(row.cell(column)) for column in columns] != list(map(fold, own)):
        raise InputError(f"{place} is a second header, unlike the first: make the two tables one")


def _lacks(cell: str, mark: str | None) -> bool:
    return is_missing(cell) or to_number(cell, mark or ".") in PLACEHOLDERS


def _names_column(header: Header, rows: list[TableRow]) -> int | None:
    """The first column of words that vary too much to be a category, or that of ids."""
    for column in header.free():
        if len({row.cell(column) for row in rows if not is_number(row.cell(column))}) >= MIN_SITES:
            return column
    return header.find("sample")


def _number(cell: str, mark: str | None, place: str, column: str) -> float:
    with located(f"{place}, {quote(column)}"):
        if (number := to_number(cell, mark)) is None:
            advice = "write one, or empty the cell to leave the site out"
            raise InputError(f"{quote(cell)} is not a number: {advice}")
    return number


def _printable(name: str) -> str:
    """Remove control characters, because names are printed to the terminal."""
    return " ".join("".join(letter if letter.isprintable() else " " for letter in name[:200]).split())
