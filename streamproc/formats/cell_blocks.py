"""A table's rows in bulk: where each cell lies in a block of bytes, with no Python object per cell."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from streamproc.domain.arrays import Floats, Indices, Mask
from streamproc.formats.fixed_point import PADDING, last_bytes, parse_fixed_point
from streamproc.formats.numerals import is_missing, to_number
from streamproc.formats.tables import Row, Table
from streamproc.formats.text_tables import Block, TextTable

_SEPARATOR = "\x1f"
_CELLS_AT_ONCE = 32_000  # so that the working arrays stay in the processor's cache
_NAN = int.from_bytes(b"nan", "little")
_WIDEST = 32


@dataclass(frozen=True, slots=True)
class CellBlock:
    data: bytes
    edges: Indices  # cell n lies between the separators at edges[n] and edges[n + 1]
    first: Indices  # each row's first cell
    widths: Indices
    lines: Indices
    open_line: int = 0  # the file's last line, if no line end follows it

    def __len__(self) -> int:
        return len(self.first)

    def take(self, rows: Mask | Indices) -> "CellBlock":
        return replace(self, first=self.first[rows], widths=self.widths[rows], lines=self.lines[rows])

    def row(self, index: int) -> Row:
        edges = self.edges[self.first[index] :][: self.widths[index] + 1]
        return Row(int(self.lines[index]), self._texts(edges[:-1] + 1, edges[1:]))

    def texts(self, column: int) -> list[str]:
        cells = self.first + np.minimum(column, self.widths - 1)
        starts = self.edges[cells] + 1
        return self._texts(starts, np.where(column < self.widths, self.edges[cells + 1], starts))

    def _texts(self, starts: Indices, ends: Indices) -> list[str]:
        if len(starts) > 50 and (width := int(ends[0] - starts[0])) > 0 and np.all(ends - starts == width):
            # Times and status words are of one width, so they can be decoded together.
            letters = sliding_window_view(np.frombuffer(self.data, np.uint8), width + 1)[starts]
            letters[:, -1] = ord("\n")
            return list(map(str.strip, letters.tobytes().decode().split("\n")[:-1]))
        data = self.data
        return [data[a:b].decode().strip() for a, b in zip(starts.tolist(), ends.tolist(), strict=True)]

    def numbers(self, columns: Indices, mark: str | None) -> tuple[Floats, Mask]:
        """A row of values per row, with NaN where there is none, and the cells that held other text."""
        low, span = int(columns.min()), int(np.ptp(columns)) + 1
        chosen = slice(None) if np.array_equal(columns, np.arange(low, low + span)) else columns - low
        edges = self.edges
        if np.any(self.widths < low + span):
            edges = np.pad(edges, (0, low + span), mode="edge")
        values = np.empty((len(self), len(columns)))
        parsed = np.empty(values.shape, dtype=bool)
        windows = sliding_window_view(edges, span + 1)
        step, decimals = max(1, _CELLS_AT_ONCE // span), None
        for top in range(0, len(self), step):
            rows = slice(top, top + step)
            around = windows[self.first[rows] + low]
            starts, ends = (around[:, :-1][:, chosen] + 1).ravel(), around[:, 1:][:, chosen].ravel()
            if edges is not self.edges:
                np.minimum(starts, ends, out=starts)
            if decimals is None:
                decimals = self._usual_decimals(starts, ends, mark or ".")
            some, fitted = parse_fixed_point(self.data, starts, ends, mark or ".", decimals)
            values[rows], parsed[rows] = some.reshape(-1, len(columns)), fitted.reshape(-1, len(columns))
        if edges is not self.edges:
            absent = columns >= self.widths[:, None]
            values[absent], parsed[absent] = np.nan, True
        rest = np.flatnonzero(~parsed)
        cells = self.first[rest // len(columns)] + columns[rest % len(columns)]
        wordy = np.zeros(values.shape, dtype=bool)
        for top in range(0, len(rest), _CELLS_AT_ONCE):
            some_cells, places = cells[top : top + _CELLS_AT_ONCE], rest[top : top + _CELLS_AT_ONCE]
            found = self._other_numbers(edges[some_cells] + 1, edges[some_cells + 1], mark)
            values.ravel()[places], wordy.ravel()[places] = found
        return values, wordy

    def _usual_decimals(self, starts: Indices, ends: Indices, mark: str) -> int:
        step = len(starts) // 15 + 1
        counts = sorted(len(text.partition(mark)[2]) for text in self._texts(starts[::step], ends[::step]))
        return min(6, counts[len(counts) // 2])

    def _other_numbers(self, starts: Indices, ends: Indices, mark: str | None) -> tuple[Floats, Mask]:
        """Cells unlike the usual one, each by the quickest way that takes it."""
        values, wordy = np.full(len(starts), np.nan), np.zeros(len(starts), dtype=bool)
        lengths = ends - starts
        nan = (lengths == 3) & (last_bytes(self.data, ends) >> np.uint64(40) | np.uint64(0x202020) == _NAN)
        waiting = (lengths > 0) & ~nan
        short = np.flatnonzero(waiting & (lengths <= 9))
        for decimals in (2, 3, 1, 0, 4, 5, 6):
            if short.size:
                some, fitted = parse_fixed_point(self.data, starts[short], ends[short], mark or ".", decimals)
                values[short[fitted]], waiting[short[fitted]] = some[fitted], False
                short = short[~fitted]
        if (long := np.flatnonzero(waiting & (lengths > 8) & (lengths <= _WIDEST))).size:
            try:
                values[long], waiting[long] = self._long_numbers(starts[long], ends[long], mark), False
            except ValueError:
                waiting[long] = True
        rest = np.flatnonzero(waiting)
        for index, text in zip(rest.tolist(), self._texts(starts[rest], ends[rest]), strict=True):
            if not is_missing(text):
                number = to_number(text, mark)
                values[index], wordy[index] = (np.nan, True) if number is None else (number, False)
        return values, wordy

    def _long_numbers(self, starts: Indices, ends: Indices, mark: str | None) -> Floats:
        width = int((ends - starts).max())
        letters = sliding_window_view(np.frombuffer(self.data, np.uint8), width)[starts]
        letters[np.arange(width) >= (ends - starts)[:, None]] = 0
        if np.any(letters == ord("_")) or (mark == "," and np.any(letters == ord("."))):
            raise ValueError("float() would misread these")
        if mark == ",":
            letters[letters == ord(",")] = ord(".")
        return letters.view(f"S{width}").ravel().astype(np.float64)


def cell_blocks(table: Table, after: int) -> Iterator[CellBlock]:
    if isinstance(table, TextTable):
        yield from (split_block(table, block) for block in table.blocks(after))
    else:
        rows = table.rows(after)
        while some := list(islice(rows, 500)):
            yield block_of_rows(some)


def split_block(table: TextTable, block: Block) -> CellBlock:
    data = block.data
    if table.delimiter == " " or b'"' in data:
        cells = block_of_rows(table.split(block))
    else:
        cells = _locate(data, table.delimiter)
        cells = replace(cells, lines=cells.lines + block.line)
    return cells if data.endswith(b"\n") else replace(cells, open_line=block.end.line)


def block_of_rows(rows: Iterable[Row]) -> CellBlock:
    lines, texts = [], []
    for row in rows:
        text = _SEPARATOR.join(row.cells)
        if text.count(_SEPARATOR) >= len(row.cells):
            text = _SEPARATOR.join(cell.replace(_SEPARATOR, " ") for cell in row.cells)
        lines.append(row.line)
        texts.append(text.replace("\n", " ") + "\n")
    return replace(_locate("".join(texts).encode(), _SEPARATOR), lines=np.array(lines, dtype=np.intp))


def _locate(text: bytes, delimiter: str) -> CellBlock:
    ending = b"\n" if text and not text.endswith(b"\n") else b""
    data = b"".join([bytes(PADDING - 1), b"\n", text, ending, bytes(_WIDEST)])
    letters = np.frombuffer(data, np.uint8)
    marks = letters == ord("\n")
    line_ends = np.flatnonzero(marks)
    marks |= letters == ord(delimiter)
    edges = np.flatnonzero(marks)
    bounds = np.searchsorted(edges, line_ends)
    return CellBlock(data, edges, bounds[:-1], np.diff(bounds), np.arange(len(bounds) - 1))
