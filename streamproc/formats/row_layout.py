"""Where the wavelengths are in a table with a spectrum in each row, and which of its rows are whole."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from streamproc.domain.errors import InputError
from streamproc.domain.grid import Grid
from streamproc.formats.cell_blocks import CellBlock
from streamproc.formats.headers import Header, find_channels, names_wavelength
from streamproc.formats.notes import Notes
from streamproc.formats.numerals import is_missing, is_number, to_number
from streamproc.formats.row_times import names_time
from streamproc.formats.tables import Row, Table
from streamproc.formats.time_spelling import split_time

_MOST_UNNAMED = 8  # columns past the header's end, as a multiplexer adds them


def find_wavelength_row(head: Sequence[Row]) -> int | None:
    """Which of a table's first rows names the wavelengths of the rows below it."""
    for index, row in enumerate(head):
        if not (channels := find_channels(tuple(row.cells))[0]):
            continue
        corner = row.cells[: min(channels)]
        if any(split_time(cell) for cell in corner if ":" in cell):
            return None  # a row of values, with no header above it
        steps = np.diff(list(channels.values()))
        ordered = bool(np.all(steps >= 0) or np.all(steps <= 0))
        labelled = any(map(names_time, corner)) or Header(corner).find("sample") is not None
        if _wavelengths_run_down(head[index + 1 : index + 6]) and not (labelled and ordered):
            return None  # these are numbered samples, or already values
        if labelled or (ordered and (len(channels) > 5 or not any(corner[1:]))):
            return None if len(corner) == 1 and names_wavelength(corner[0]) and len(channels) < 10 else index
    return None


def _wavelengths_run_down(rows: Sequence[Row]) -> bool:
    firsts = np.array([to_number(row.cell(0).replace(",", "."), ".") or 0 for row in rows])
    if len(firsts) < 3 or not np.all((firsts >= 100) & (firsts <= 30_000)):
        return False
    steps = np.diff(firsts)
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
        try:
            self.grid = Grid(sorted(channels.values()))
        except InputError as error:
            raise InputError(f"{table.place(top.line)}: {error}") from None
        self._first, self._needed = min(channels), max(channels) + 1
        some = self.columns[:: len(channels) // 8 + 1].tolist()
        self.filled = [row for row in below if any(is_number(row.cell(at)) for at in some)]
        self.some_cells = [row.cell(at) for row in self.filled for at in some]
        # A spreadsheet may drop a row's last cells if they are empty, as they then are in the other rows.
        while self.filled and all(is_missing(row.cell(self._needed - 1)) for row in self.filled):
            self._needed -= 1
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

    def whole_rows(self, block: CellBlock, notes: Notes) -> CellBlock:
        keep = (
            (block.widths >= self._needed) & (block.widths <= self.width) & (block.lines != block.open_line)
        )
        for index in np.flatnonzero(~keep).tolist():
            line, cells = block.row(index)
            if any(cells):
                if why := self._fault(cells, line == block.open_line):
                    notes.leave_out("row", why, self._table.place(line))
                keep[index] = not why
        return block if keep.all() else block.take(keep)

    def _fault(self, cells: list[str], open_ended: bool) -> str:
        if len(cells) < self._needed:
            torn = open_ended or any(map(is_number, cells[1:]))
            return "torn, with its last values cut off" if torn else "not a spectrum"
        if open_ended and len(cells) == self._needed:  # the cut may be inside the last value
            shorter = _decimals(cells[-1]) < self._fixed_decimals and cells[-1].lower() != "nan"
            if shorter or len(cells) < self.width:
                return "torn, with its last values cut off"
        if extra := sum(map(bool, cells[self.width :])):
            numbers = all(is_missing(cell) or is_number(cell) for cell in cells[self._first : self._needed])
            if not numbers:
                return "torn, and run together with the next"
            if extra > _MOST_UNNAMED or self._table.delimiter == ",":
                return "more cells than the header has columns"
        return ""


def _decimals(text: str) -> int:
    return len(text.replace(",", ".").partition(".")[2])
