"""Where the wavelengths are in a table with a spectrum in each row, and which of its rows are whole."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from streamproc.domain.errors import InputError
from streamproc.domain.grid import Grid
from streamproc.formats.notes import Notes, located
from streamproc.formats.spectra.column_layout import TORN
from streamproc.formats.tables.headers import Header, find_channels, names_wavelength
from streamproc.formats.tables.numerals import is_missing, is_number, to_number
from streamproc.formats.tables.row_blocks import RowBlock
from streamproc.formats.tables.table import Row, Table
from streamproc.formats.times.row_times import names_time
from streamproc.formats.times.spelling import split_time

_MOST_UNNAMED = 8  # columns past the header's end, as a multiplexer adds them


def find_wavelength_row(head: Sequence[Row]) -> int | None:
    """Which of a table's first rows names the wavelengths of the rows below it."""
    for index, row in enumerate(head):
        channels, _ = find_channels(tuple(row.cells))
        if not channels:
            continue
        corner = row.cells[: min(channels)]
        if any(split_time(cell) for cell in corner if ":" in cell):
            return None  # a row of values, with no header above it
        steps = np.diff(list(channels.values()))
        ordered = bool(np.all(steps >= 0) or np.all(steps <= 0))
        labelled = _is_labelled(corner)
        if _wavelengths_are_headed(head, index) or (
            _steps_evenly(head[index + 1 : index + 6], 0) and not (labelled and ordered)
        ):
            return None  # these are numbered samples, or already values
        if labelled or (ordered and (len(channels) > 5 or not any(corner[1:]))):
            few_samples = len(corner) == 1 and names_wavelength(corner[0]) and len(channels) < 10
            return None if few_samples else index
    return None


def _is_labelled(corner: Sequence[str]) -> bool:
    return any(map(names_time, corner)) or Header(corner).find("sample") is not None


def _wavelengths_are_headed(head: Sequence[Row], index: int) -> bool:
    """Whether a header near this row names a column of wavelengths, which runs down from there."""
    # Above a row that says "sample" or "time", it would be a title.
    top = index if _is_labelled(head[index].cells[:1]) else max(0, index - 3)
    for at in range(top, min(index + 3, len(head))):
        rows = head[max(at, index) + 1 :][:5]
        for column, cell in enumerate(head[at].cells[:4]):
            before = (text for row in rows for text in row.cells[:column] if text)
            if names_wavelength(cell) and all(map(is_number, before)) and _steps_evenly(rows, column):
                return True
    return False


def _steps_evenly(rows: Sequence[Row], column: int) -> bool:
    positions = np.array([to_number(row.cell(column).replace(",", "."), ".") or 0 for row in rows])
    if len(positions) < 3 or not np.all((positions >= 100) & (positions <= 30_000)):
        return False
    steps = np.diff(positions)
    return bool(np.all(np.abs(steps - steps[0]) < 0.3 * abs(steps[0])))


class RowLayout:
    def __init__(self, table: Table, top: Row, below: Sequence[Row]) -> None:
        self._table, self.names = table, top.cells
        channels, self.words = find_channels(tuple(top.cells))
        usual = Counter(len(row.cells) for row in below).most_common(1)
        self.width = max(len(top.cells), usual[0][0] if usual else 0)
        if min(channels) == 0 and self.width == len(top.cells) + 1 and below[0].cells[-1]:
            channels = {column + 1: nm for column, nm in channels.items()}  # R gives row names no header
            self.names = ["", *top.cells]
        self.columns = np.array(sorted(channels, key=channels.__getitem__))
        self._check_width(below)
        with located(table.place(top.line)):
            self.grid = Grid(sorted(channels.values()))
        self._first, self._needed = min(channels), max(channels) + 1
        some = self.columns[:: len(channels) // 8 + 1].tolist()
        self.filled = [row for row in below if any(is_number(row.cell(at)) for at in some)]
        self.some_cells = [row.cell(at) for row in self.filled for at in some]
        # A spreadsheet may drop a row's last cells if they are empty, as they then are in the other rows.
        while self.filled and all(is_missing(row.cell(self._needed - 1)) for row in self.filled):
            self._needed -= 1
        widths = {self.width, *(len(row.cells) for row in self.filled[:-1])}
        self._may_end_at_values = self._needed in widths
        decimals = {_decimals(row.cell(self._needed - 1)) for row in self.filled[:-1]}
        self._fixed_decimals = decimals.pop() if len(decimals) == 1 and len(self.filled) > 5 else 0

    def _check_width(self, below: Sequence[Row]) -> None:
        for row in below[:1]:
            unnamed = sum(map(bool, row.cells[len(self.names) :]))
            halves = all(row.cell(at).lstrip("-").isdecimal() for at in self.columns[:6])
            if self.width > len(self.names) and unnamed > (1 if halves else _MOST_UNNAMED):
                raise InputError(
                    f"{self._table.place(row.line)} has {len(row.cells)} cells under {len(self.names)} headers: "
                    "if commas mark decimals, separate the cells with semicolons or tabs"
                )

    def is_header(self, row: Row) -> bool:
        """Whether a row is the header again, where files were joined. One with other wavelengths is refused."""
        channels, words = find_channels(tuple(row.cells))
        others = [cell for at, cell in enumerate(row.cells) if at not in channels]
        if not channels or not _is_labelled(others):
            return False
        if any(is_number(cell) or split_time(cell) for cell in others):
            return False  # a spectrum, or one that a header has run into
        own, own_words = find_channels(tuple(self.names))
        # Its last cell may be torn.
        differs = any(own.get(at) != nm for at, nm in channels.items() if at < len(row.cells) - 1)
        if differs or words != own_words:
            raise InputError(
                f"{self._table.place(row.line)} is a second header, with other wavelengths or columns: give the "
                "rows under it a file of their own"
            )
        return True

    def whole_rows(self, block: RowBlock, notes: Notes) -> RowBlock:
        keep = (
            (block.widths >= self._needed)
            & (block.widths <= self.width)
            & (block.lines != block.unended_line)
        )
        for index in np.flatnonzero(~keep).tolist():
            line, cells = row = block.row(index)
            if any(cells) and (line == block.unended_line or not self.is_header(row)):
                if why := self._fault(cells, line == block.unended_line):
                    notes.leave_out("row", why, self._table.place(line))
                keep[index] = not why
        return block if keep.all() else block.take(keep)

    def _fault(self, cells: list[str], open_ended: bool) -> str:
        if len(cells) < self._needed:
            torn = open_ended or any(map(is_number, cells[1:]))
            return TORN if torn else "not a spectrum"
        if open_ended and len(cells) == self._needed:  # the cut may be inside the last value
            shorter = _decimals(cells[-1]) < self._fixed_decimals and cells[-1].lower() != "nan"
            if shorter or not self._may_end_at_values:
                return TORN
        if extra := sum(map(bool, cells[self.width :])):
            numbers = all(is_missing(cell) or is_number(cell) for cell in cells[self._first : self._needed])
            if not numbers:
                return "torn, and run together with the next"
            # A comma inside an earlier cell pushes a value out past the last channel; a remark is no value.
            after = cells[self.columns.max() + 1]
            shifted = self._table.delimiter == "," and (is_number(after) or is_missing(after))
            if extra > _MOST_UNNAMED or shifted:
                return "more cells than the header has columns"
        return ""


def _decimals(text: str) -> int:
    return len(text.replace(",", ".").partition(".")[2])
