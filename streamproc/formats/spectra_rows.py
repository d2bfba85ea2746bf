"""Tables with a spectrum in each row, s::can's .fp among them."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from streamproc.domain.arrays import Floats, Mask
from streamproc.domain.errors import InputError
from streamproc.domain.grid import Grid
from streamproc.domain.spectra import Spectra
from streamproc.formats.cell_blocks import CellBlock, cell_blocks
from streamproc.formats.headers import Column, Header, find_channels, names_wavelength
from streamproc.formats.notes import Notes, quote
from streamproc.formats.numerals import is_missing, is_number, to_number
from streamproc.formats.quantities import (
    Conversion,
    Quantity,
    choose_conversion,
    named_quantity,
    quantity_above,
)
from streamproc.formats.reading_options import ALL_SITES, ReadOptions
from streamproc.formats.row_choice import RowChoice, several_sites
from streamproc.formats.row_times import RowTimes, column_of, names_time
from streamproc.formats.spreadsheet_text import unprotect
from streamproc.formats.tables import Row, Table
from streamproc.formats.time_spelling import split_time

_SCAN_TITLE = re.compile(r"(\w+?)_\d+_0x[0-9a-fA-F]+_")
_FIRST_ROWS = 12  # enough to tell what each column holds


def find_wavelength_row(head: Sequence[Row]) -> int | None:
    """Which of a table's first rows names the wavelengths of the rows below it."""
    for index, row in enumerate(head):
        channels, _ = find_channels(tuple(row.cells))
        if channels:
            left, values = min(channels), list(channels.values())
            corner = row.cells[:left]
            if any(split_time(cell) for cell in corner if ":" in cell):
                return None  # a row of values, with no header above it
            steps = np.diff(values)
            ordered = bool(np.all(steps >= 0) or np.all(steps <= 0))
            below = [below.cell(0) for below in head[index + 1 : index + 6]]
            downward = bool(below) and all(100 <= (to_number(cell, ".") or 0) <= 30_000 for cell in below)
            if any(map(names_time, corner)) or Header(corner, ReadOptions(), "").find("sample") is not None:
                return index
            if downward and (not corner or not corner[0] or names_wavelength(corner[0]) or not ordered):
                if len(values) < 20 or not ordered or _runs_evenly(below):
                    return None
            if ordered and (len(values) > 5 or not any(corner[1:])):
                return index
    return None


def _runs_evenly(cells: list[str]) -> bool:
    steps = np.diff([to_number(cell, ".") or 0 for cell in cells])
    return len(steps) > 1 and bool(np.all(np.abs(steps - steps[0]) < 0.2 * abs(steps[0])))


class SpectraRows:
    def __init__(self, table: Table, head: list[Row], at: int, options: ReadOptions, notes: Notes) -> None:
        self.table, self.header_line, self._options, self._notes = table, head[at].line, options, notes
        self._names, below = head[at].cells, head[at + 1 :][:_FIRST_ROWS]
        channels, words = find_channels(tuple(self._names))
        self._width = max(len(self._names), _usual_width(below))
        if min(channels) == 0 and self._width == len(self._names) + 1:  # R leaves the row names' header out
            channels = {column + 1: nm for column, nm in channels.items()}
            self._names = ["", *self._names]
        if self._width > len(self._names) + max(8, len(channels) // 2) or _mostly_split(
            table, below, self._names
        ):
            raise InputError(
                f"{table.place(below[0].line)} has {self._width} cells under {len(self._names)} headers: "
                "if commas mark decimals, separate the cells with semicolons or tabs"
            )
        self._columns = np.array(sorted(channels, key=channels.__getitem__))
        try:
            self.grid = Grid(sorted(channels.values()))
        except InputError as error:
            raise InputError(f"{table.place(self.header_line)}: {error}") from None
        header = self.header = Header(self._names, options, table.name, self._width)
        header.claimed.update(channels)
        units = [row for row in below[:1] if not any(is_number(row.cell(column)) for column in channels)]
        if (unit := units and named_quantity(units[0].cell(min(channels)))) and units:
            self.header_line, below = units[0].line, below[1:]
        self._status, self._site, self._serial = map(header.claim, ("status", "site", "serial"))
        self._unit, self._path = header.claim("unit"), header.claim("path_mm")
        self._sites: set[str] = set()
        self._choice = RowChoice(header, options, None if options.site == ALL_SITES else self._site)
        header.claimed |= self._choice.columns
        if below:
            self._choice.insist()
        filled = [row for row in below if is_number(row.cell(int(np.median(self._columns))))] or below
        self.times = RowTimes(table, header, filled, self._whole, options)
        self.times.clock.logged = True
        if self.times.sample is None and not self.times.found:
            self.times.sample = next((at for at in header.free() if at < min(channels)), None)
            if self.times.sample is not None:
                header = self.header = Header(self._names, options, table.name, self._width)
                header.claimed.update(channels)
                header.told[self.times.sample] = "sample"
                self.times = RowTimes(table, header, filled, self._whole, options)
        self.times.explain(filled, notes)
        spaced = [row.cell(column) for row in filled for column in self._columns[:: len(channels) // 16 + 1]]
        self._mark = table.decimal_mark(spaced, options) or table.decimal_mark(self._names, options)
        title = next(filter(None, (_SCAN_TITLE.match(row.cell(0)) for row in head[:at])), None)
        self._title_serial = title[1] if title else ""
        stated = Quantity.PER_METRE if title else unit or _in_headers(words) or quantity_above(head[:at])
        self._stated = stated
        self._some = np.array([to_number(cell, self._mark or ".") for cell in spaced], dtype=np.float64)
        self.conversion = self._conversion(
            *(filled[0].cell(at) if filled else "" for at in (self._unit, self._path))
        )
        self._needed = max(channels) + 1
        # A spreadsheet may drop a row's last cells if they are empty, as they then are in the other rows.
        while (
            filled
            and self._needed > min(channels) + 1
            and all(is_missing(row.cell(self._needed - 1)) for row in filled)
        ):
            self._needed -= 1
        self._decimals = {
            len(row.cell(self._needed - 1).replace(",", ".").partition(".")[2]) for row in filled[:-1]
        }
        self._fixed_decimals = len(filled) > 3 and len(self._decimals) == 1
        self._rows_read = 0
        self.empty = not below

    def batches(self) -> Iterator[Spectra]:
        for block in cell_blocks(self.table, self.header_line):
            yield from self.read(block)

    def read(self, block: CellBlock) -> Iterator[Spectra]:
        block = self._whole_rows(block, self._notes)
        block = self._chosen(block, self._notes)
        if not len(block):
            return
        try:
            values, wordy = block.numbers(self._columns, self._mark)
        except InputError as error:
            raise InputError(f"{self.table.name}: {error}") from None
        times = self.times.read(block.texts, block.lines.tolist()) if self.times.timed else None
        keep = self._sound_rows(block, values, wordy, times)
        if not keep.all():
            block, values = block.take(keep), values[keep]
            times = times and [time for time, kept in zip(times, keep, strict=True) if kept]
        if len(block):
            yield from self._spectra(block, values, times)

    def _whole(self) -> Iterator[tuple[Sequence[int], Column]]:
        for block in cell_blocks(self.table, self.header_line):
            block = self._whole_rows(block, Notes())
            yield block.lines.tolist(), block.texts

    def _whole_rows(self, block: CellBlock, notes: Notes) -> CellBlock:
        keep = (
            (block.widths >= self._needed) & (block.widths <= self._width) & (block.lines != block.open_line)
        )
        for index in np.flatnonzero(~keep).tolist():
            line, cells = block.row(index)
            why = ""
            if not any(cells):
                continue
            if any(cells[max(self._width, len(self._names) + 2) :]):
                why = "more cells than the header has columns"
            elif len(cells) < self._needed or (line == block.open_line and self._ends_early(cells)):
                torn = line == block.open_line or any(map(is_number, cells[1:]))
                why = "torn, with its last values cut off" if torn else "not a spectrum"
            elif len(cells) > self._width and not all(
                is_missing(c) or is_number(c) for c in cells[self._columns.min() : self._needed]
            ):
                why = "torn, and run together with the next"
            if why:
                notes.leave_out("row", why, self.table.place(line))
            keep[index] = not why
        return block if keep.all() else block.take(keep)

    def _ends_early(self, cells: list[str]) -> bool:
        """Whether a last line without a line end was cut inside its last value."""
        if len(cells) > self._needed:
            return False
        decimals = len(cells[-1].replace(",", ".").partition(".")[2])
        shorter = self._fixed_decimals and decimals < max(self._decimals) and cells[-1].lower() != "nan"
        return len(cells) < self._width or shorter

    def _chosen(self, block: CellBlock, notes: Notes) -> CellBlock:
        if self._choice.columns:
            block = block.take(np.array(self._choice.chosen(block.texts, len(block), notes), dtype=bool))
        if self._site is not None and self.times.timed and self._options.site is None:
            self._sites |= set(block.texts(self._site)) - {"", self._names[self._site]}
            if len(self._sites) > 1:
                raise several_sites(self.table.name, sorted(self._sites))
        return block

    def _sound_rows(
        self, block: CellBlock, values: Floats, wordy: Mask, times: list[int | None] | None
    ) -> Mask:
        keep = np.ones(len(block), dtype=bool)
        # Rows that need a closer look: few, in a file that is any good.
        odd = (
            wordy.any(axis=1)
            | (values[:, -1] == self.grid.wavelengths[-1])
            | np.isnan(values[:, len(self.grid) // 2])
        )
        if times is not None and None in times:
            odd |= np.array([time is None for time in times])
        for index in np.flatnonzero(odd).tolist():
            row = block.row(index)
            place, empty = self.table.place(row.line), bool(np.isnan(values[index]).all())
            if not any(row.cells) or np.allclose(values[index], self.grid.wavelengths, rtol=0, atol=1e-6):
                keep[index] = False  # an empty row, or the header again where files were joined
            elif times is not None and times[index] is None:
                keep[index] = False
                text = quote(self.times.texts(column_of([row]))[0])
                self._notes.leave_out("row", "no date and time", f"{place}: {text}")
            elif empty and times is None:
                keep[index] = False
                self._notes.leave_out("row", "not a spectrum", place)
            elif wordy[index].any():
                text = quote(row.cell(int(self._columns[wordy[index]][0])))
                why = "not a number, so the channel is missing"
                self._notes.leave_out("cell", why, f"{place}: {text}", int(wordy[index].sum()))
        return keep

    def _spectra(self, block: CellBlock, values: Floats, times: list[int | None] | None) -> Iterator[Spectra]:
        names = None
        if self.times.sample is not None and times is None:
            names = tuple(map(unprotect, block.texts(self.times.sample)))
        elif times is None:
            names = tuple(str(self._rows_read + row + 1) for row in range(len(block)))
        self._rows_read += len(block)
        status = None if self._status is None else tuple(map(unprotect, block.texts(self._status)))
        stamps = None if times is None else np.array(times, dtype=np.int64)
        whole = Spectra(self.grid, values, stamps, names, status if status and any(status) else None)  # type: ignore[arg-type]
        varying = [
            [""] * len(block) if at is None else block.texts(at)
            for at in (self._unit, self._path, self._serial)
        ]
        kinds = list(zip(*varying, strict=True))
        for kind in dict.fromkeys(kinds):
            part = (
                whole
                if kinds.count(kind) == len(kinds)
                else whole.take(np.array([other == kind for other in kinds]))
            )
            conversion = self._conversion(*kind[:2])
            if not conversion.usable:
                raise InputError(f"{self.table.name} holds {conversion.refusal}")
            self._notes.understand(str(conversion))
            absorbance = conversion.apply(part.absorbance)  # type: ignore[arg-type]
            yield replace(
                part, absorbance=absorbance, unit=conversion.unit, serial=kind[2] or self._title_serial
            )

    def _conversion(self, unit: str, path: str) -> Conversion:
        return choose_conversion(
            named_quantity(unit) or self._stated, self._some, self._options, to_number(path, self._mark)
        )


def _in_headers(words: str) -> Quantity | None:
    """A prefix such as abs_254 names no unit."""
    quantity = named_quantity(words)
    return None if quantity is Quantity.AU and not re.search(r"\bau\b", words.replace("_", " ")) else quantity


def _usual_width(rows: Sequence[Row]) -> int:
    return Counter(len(row.cells) for row in rows).most_common(1)[0][0] if rows else 0


def _mostly_split(table: Table, rows: Sequence[Row], names: list[str]) -> bool:
    """Whether decimal commas have cut every value, and some wavelengths too, in two."""
    longer = _usual_width(rows) > len(names) + 2
    return (
        table.delimiter == "," and longer and all(cell.lstrip("-").isdecimal() for cell in rows[0].cells[2:8])
    )
