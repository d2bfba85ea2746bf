"""A table as rows of text cells, whether it came as delimited text or as a sheet of a workbook."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice, zip_longest
from typing import NamedTuple

from streamproc.domain.errors import InputError
from streamproc.formats.input_files import InputFile
from streamproc.formats.notes import quote
from streamproc.formats.read_options import ReadOptions
from streamproc.formats.tables.numerals import decimal_mark

MAX_CELLS = 10_000_000  # of a table that must be held whole
HEAD_ROWS = 60  # a header is looked for this far down

_CELLS_IN_A_ROW = 3  # what a row itself costs in memory
_WIDE, _WIDE_HEAD_ROWS = 100, 10  # no title fills so many cells, so a few such rows hold the header

Column = Callable[[int], list[str]]  # gives a column's cells in the rows at hand


class TableRow(NamedTuple):
    line: int
    cells: list[str]

    def cell(self, column: int | None) -> str:
        return self.cells[column] if column is not None and column < len(self.cells) else ""


def column_of(rows: Sequence[TableRow]) -> Column:
    return lambda column: [cells[column] if column < len(cells) else "" for _, cells in rows]


def check_cells(name: str, cells: int) -> None:
    if cells > MAX_CELLS:
        raise InputError(
            f"{name} spans more than {MAX_CELLS:,} cells, which is the limit: split it, or save spectra in "
            "rows as CSV, which may have any size"
        )


class Table(ABC):
    source: InputFile
    name: str
    sheet: str = ""
    delimiter: str = ""

    @abstractmethod
    def rows(self, after: int = 0) -> Iterator[TableRow]:
        """Yield the non-empty rows below a line, with spaces stripped from their cells."""

    @cached_property
    def head(self) -> list[TableRow]:
        """Return enough of the first rows to find a header and to see what lies under it."""
        rows, wide = [], 0
        for row in islice(self.rows(), HEAD_ROWS):
            rows.append(row)
            wide += len(row.cells) > _WIDE and all(row.cells[_WIDE // 2 : _WIDE])
            if wide == _WIDE_HEAD_ROWS:
                break
        return rows

    @property
    def beginning(self) -> str:
        return f"it begins {quote(' '.join(self.head[0].cells))}" if self.head else "it is empty"

    def all_rows(self, after: int = 0) -> list[TableRow]:
        self.source.check_size()
        rows, cells = [], 0
        for row in self.rows(after):
            rows.append(row)
            cells += len(row.cells) + _CELLS_IN_A_ROW
            if cells > MAX_CELLS:
                break
        check_cells(self.name, cells)
        return rows

    def transposed(self) -> "Table":
        rows = self.all_rows()
        check_cells(self.name, len(rows) * max((len(row.cells) for row in rows), default=0))
        columns = zip_longest(*(row.cells for row in rows), fillvalue="")
        return MemoryTable(self.source, f"{self.name} (transposed)", list(map(list, columns)), self.sheet)

    def decimal_mark(self, cells: Iterable[str], options: ReadOptions) -> str | None:
        # A workbook's numbers say nothing of the mark in its text cells.
        return options.decimal or (None if self.sheet else decimal_mark(cells, self.delimiter))

    def place(self, line: int) -> str:
        return f"{self.name} {'row' if self.sheet else 'line'} {line}"


@dataclass
class MemoryTable(Table):
    source: InputFile
    name: str
    grid: list[list[str]]
    sheet: str = ""

    def rows(self, after: int = 0) -> Iterator[TableRow]:
        numbered = enumerate(islice(self.grid, after, None), after + 1)
        return (TableRow(line, cells) for line, cells in numbered if any(cells))
