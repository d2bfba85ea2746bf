"""Where the wavelengths are in a table in which they run down, and which columns of values go with each."""

from collections.abc import Sequence
from itertools import pairwise, takewhile

from streamproc.domain.analytes import is_known
from streamproc.domain.errors import InputError
from streamproc.formats.notes import Notes, quote
from streamproc.formats.spectra.quantities import named_quantity
from streamproc.formats.tables.headers import bare, names_wavelength, names_wavenumber
from streamproc.formats.tables.numerals import is_number, to_number
from streamproc.formats.tables.table import Row, Table
from streamproc.formats.times.spelling import split_time

SEARCHED_ROWS = 300  # PerkinElmer's exports have some ninety lines above the values
TORN = "torn, with its last values cut off"

_RUN = 5  # rows that show a column to hold wavelengths
_FIRST_COLUMNS = 4  # wavelengths are looked for in these, and in the last
_HEADER_ROWS = 4
_CORNERS = ("", "x", "sample", "time", "datetime", "status")  # what may stand above unlabelled wavelengths


def find_wavelength_column(rows: Sequence[Row]) -> tuple[int, int] | None:
    """The row and the column where a run of wavelengths starts."""
    for index, row in enumerate(rows[:-2]):
        run, above, last = rows[index : index + _RUN], rows[max(0, index - 3) : index], len(row.cells) - 1
        columns = [at for at in (*range(min(_FIRST_COLUMNS, last)), last) if last and _is_run(run, at)]
        for column in columns:
            if any(_labels_axis(header.cell(column)) for header in above):
                return index, column
        if columns and columns[0] != last:
            headers = above[-1].cells if above else []
            lab_sheet = any(map(is_known, headers)) or "analyte" in map(bare, headers)
            if len(run) < _RUN or any(row.cells[: columns[0]]) or lab_sheet:
                return None
            return index, columns[0]
    return None


def _is_run(rows: Sequence[Row], column: int) -> bool:
    mark = "." if "." in rows[0].cell(column) else ","
    run = [to_number(row.cell(column), mark) or 0 for row in rows]
    ordered = all(a < b for a, b in pairwise(run)) or all(a > b for a, b in pairwise(run))
    return ordered and all(100 <= position <= 60_000 for position in run)  # in nm, or in 1/cm


def _labels_axis(header: str) -> bool:
    return names_wavelength(header) and not named_quantity(header)


class ColumnLayout:
    def __init__(self, table: Table, start: int, first_axis: int, notes: Notes) -> None:
        rows = table.all_rows()
        self._table, self._first_axis, self._run = table, first_axis, rows[start : start + _RUN]
        self.above, self.width = rows[:start], max(len(row.cells) for row in self._run)
        self.headers = [row for row in self.above[-_HEADER_ROWS:] if self._is_header(row)]
        self._axes = [column for column in range(self.width) if self._is_axis(column)]
        self.body = self._body(rows[start:], notes)

    def labels(self, column: int) -> list[str]:
        return [row.cell(column) for row in self.headers]

    def pair(self, numeric: Sequence[int]) -> dict[int, list[int]]:
        """For each column of wavelengths, those of the `numeric` columns that hold its values."""
        in_nm = [axis for axis in self._axes if not any(map(names_wavenumber, self.labels(axis)))]
        axes = set(in_nm or self._axes)
        values = [at for at in sorted(set(numeric) - set(self._axes)) if not self._counts_rows(at)]
        if len(axes) == 1:
            return dict.fromkeys(axes, values)
        columns = sorted([*axes, *values])
        if columns[0] not in axes:  # values come before their wavelengths
            columns.reverse()
        pairs: dict[int, list[int]] = {}
        if columns[0] in axes:
            for column in columns:
                if column in axes:
                    own = pairs[column] = []
                else:
                    own.append(column)
        # A scan that was left empty still has its quantity beside its wavelengths.
        lone = [axis for axis, own in pairs.items() if not own and not self._is_empty_scan(axis + 1, numeric)]
        if lone or not pairs:
            raise self.unpaired(lone[0] if lone else columns[-1])
        return pairs

    def unpaired(self, column: int) -> InputError:
        return InputError(
            f"{self._table.name} column {column + 1}: there is no telling which values go with which "
            "wavelengths: put each column of values directly after its own wavelengths"
        )

    def _is_empty_scan(self, column: int, numeric: Sequence[int]) -> bool:
        return column not in numeric and any(map(named_quantity, self.labels(column)))

    def _counts_rows(self, column: int) -> bool:
        cells = [row.cell(column) for row in self._run]
        counts = [list(map(str, range(first, first + len(cells)))) for first in (0, 1)]
        return column < self._axes[0] and cells in counts

    def _is_axis(self, column: int) -> bool:
        if all(row.cell(column) == row.cell(self._first_axis) for row in self._run):
            return True
        return is_number(self._run[0].cell(column)) and any(map(_labels_axis, self.labels(column)[-1:]))

    def _is_header(self, row: Row) -> bool:
        """Lines of settings above a two-column export are no headers, though they have two cells."""
        used = [at for at in range(self.width) if any(values.cell(at) for values in self._run)]
        filled = sum(map(bool, row.cells[used[0] :]))
        if len(used) > 2:
            return 2 * filled >= len(used) - 1 and filled > 1
        corner = row.cell(self._first_axis)
        label = row.cell(used[0] if used[0] != self._first_axis else used[-1])
        if bare(corner) == "time" and row is not self.above[-1]:
            return bool(split_time(label))
        return bool(label) and (names_wavelength(corner) or bare(corner) in _CORNERS)

    def _body(self, rows: list[Row], notes: Notes) -> list[Row]:
        def has_wavelength(row: Row) -> bool:
            filled = sum(map(bool, row.cells)) > 1 or len(row.cells) >= self.width
            return filled and any(is_number(row.cell(axis)) for axis in self._axes)

        body = list(takewhile(has_wavelength, rows))
        if rest := [row for row in rows[len(body) :] if not row.cell(0).startswith(">>>")]:
            place = self._table.place(rest[0].line)
            if find_wavelength_column(rest[:SEARCHED_ROWS]):
                raise InputError(
                    f"{place}: {quote(' '.join(rest[0].cells))} interrupts the values: remove it or, if "
                    "another spectrum follows, give that a file of its own"
                )
            torn = len(rest) == 1 and is_number(rest[0].cell(self._axes[0]))
            notes.leave_out("row", TORN if torn else "text below the values", place, len(rest))
        return body
