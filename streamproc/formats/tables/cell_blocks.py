"""A table's rows in bulk: where each cell lies in a block of bytes, with no Python object per cell."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice

import msgspec
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from streamproc.domain.arrays import Floats, Indices, Mask
from streamproc.formats.tables.fixed_point import MAX_DECIMALS, PADDING, last_bytes, parse_fixed_point
from streamproc.formats.tables.numerals import is_missing, to_number
from streamproc.formats.tables.table import Row, Table
from streamproc.formats.tables.text_tables import Block, TextTable

_SEPARATOR = "\x1f"
_CELLS_AT_ONCE = 32_000  # so that the working arrays stay in the processor's cache
_SAMPLE = 15  # cells that show how many decimals are usual
_NAN = int.from_bytes(b"nan", "little")
_LOWER_CASE = np.uint64(0x202020)
_WIDEST = 32  # of a number that is parsed in bulk
# Row n keeps the first n bytes, and puts spaces after them.
_CELL_BYTES = 255 * np.tri(_WIDEST + 1, k=-1, dtype=np.uint8)
_SPACES = ~_CELL_BYTES & ord(" ")
_SWAP_MARKS = bytes.maketrans(b".,", b",.")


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
        width = int(ends[0] - starts[0]) if len(starts) > 50 else 0
        if width and np.all(ends - starts == width):
            # Times and status words are of one width, so they can be decoded together.
            letters = sliding_window_view(np.frombuffer(self.data, np.uint8), width + 1)[starts]
            letters[:, -1] = ord("\n")
            return list(map(str.strip, letters.tobytes().decode().split("\n")[:-1]))
        data = self.data
        return [data[a:b].decode().strip() for a, b in zip(starts.tolist(), ends.tolist(), strict=True)]

    def numbers(self, columns: Indices, mark: str | None) -> tuple[Floats, Mask]:
        """A row of values per row, with NaN where there is none, and the cells that held other text."""
        decimals = self._usual_decimals(columns, mark or ".")
        values, parsed = self._usual_numbers(columns, mark or ".", decimals)
        if self.widths.min() <= columns.max():
            absent = columns >= self.widths[:, None]
            values[absent], parsed[absent] = np.nan, True
        wordy = np.zeros(values.shape, dtype=bool)
        rest = np.flatnonzero(~parsed)
        for top in range(0, len(rest), _CELLS_AT_ONCE):
            some = rest[top : top + _CELLS_AT_ONCE]
            rows, places = np.divmod(some, len(columns))
            cells = self.first[rows] + columns[places]
            numbers, words = self._other_numbers(self.edges[cells] + 1, self.edges[cells + 1], mark, decimals)
            values.put(some, numbers)
            wordy.put(some[words], True)
        return values, wordy

    def _usual_numbers(self, columns: Indices, mark: str, decimals: int) -> tuple[Floats, Mask]:
        """The cells that have the usual number of decimals. A row that is too short runs on into the next."""
        values = np.empty((len(self), len(columns)))
        parsed = np.zeros(values.shape, dtype=bool)
        if decimals > MAX_DECIMALS:
            return values, parsed
        low, high = int(columns.min()), int(columns.max()) + 1
        chosen = slice(None) if np.array_equal(columns, np.arange(low, high)) else columns - low
        edges = self.edges
        if self.widths.min() < high:
            edges = np.pad(edges, (0, high), mode="edge")
        windows, step = sliding_window_view(edges, high - low + 1), _CELLS_AT_ONCE // (high - low) + 1
        for top in range(0, len(self), step):
            rows = slice(top, top + step)
            around = windows[self.first[rows] + low]
            starts, ends = (around[:, :-1][:, chosen] + 1).ravel(), around[:, 1:][:, chosen].ravel()
            some, fitted = parse_fixed_point(self.data, starts, ends, mark, decimals)
            values[rows], parsed[rows] = some.reshape(-1, len(columns)), fitted.reshape(-1, len(columns))
        return values, parsed

    def _usual_decimals(self, columns: Indices, mark: str) -> int:
        rows, places = (np.arange(_SAMPLE) * count // _SAMPLE for count in (len(self), len(columns)))
        cells = self.first[rows] + np.minimum(columns[places], self.widths[rows] - 1)
        texts = self._texts(self.edges[cells] + 1, self.edges[cells + 1])
        return sorted(len(text.partition(mark)[2]) for text in texts)[_SAMPLE // 2]

    def _other_numbers(
        self, starts: Indices, ends: Indices, mark: str | None, decimals: int
    ) -> tuple[Floats, Mask]:
        """Cells unlike the usual one, each by the quickest way that takes it."""
        values, wordy = np.full(len(starts), np.nan), np.zeros(len(starts), dtype=bool)
        lengths, tails = ends - starts, last_bytes(self.data, ends)
        waiting = (lengths > 0) & ~((lengths == 3) & (tails >> np.uint64(40) | _LOWER_CASE == _NAN))
        if 0 < decimals <= MAX_DECIMALS and waiting.any():  # spreadsheets leave out a last zero
            shorter, fitted = parse_fixed_point(self.data, starts, ends, mark or ".", decimals - 1)
            np.copyto(values, shorter, where=fitted)
            waiting &= ~fitted
        ends_in_digit = (tails >> np.uint64(56)) - np.uint64(ord("0")) < 10
        plain = np.flatnonzero(waiting & ends_in_digit & (lengths <= _WIDEST))
        if plain.size:
            with suppress(ValueError, msgspec.DecodeError):
                values[plain], waiting[plain] = self._as_json(starts[plain], lengths[plain], mark), False
        rest = np.flatnonzero(waiting)
        for index, text in zip(rest.tolist(), self._texts(starts[rest], ends[rest]), strict=True):
            if not is_missing(text):
                number = to_number(text, mark)
                values[index], wordy[index] = (np.nan, True) if number is None else (number, False)
        return values, wordy

    def _as_json(self, starts: Indices, lengths: Indices, mark: str | None) -> Floats:
        """msgspec parses exactly, and several times faster than NumPy. Any cell that is no JSON number raises."""
        width = int(lengths.max()) + 1
        letters = sliding_window_view(np.frombuffer(self.data, np.uint8), width)[starts]
        letters &= _CELL_BYTES[:, :width].take(lengths, axis=0)
        letters |= _SPACES[:, :width].take(lengths, axis=0)
        letters[:, -1] = ord("." if mark == "," else ",")
        text = letters.tobytes().translate(_SWAP_MARKS) if mark == "," else letters.tobytes()
        numbers = msgspec.json.decode(b"[" + text[:-1] + b"]", type=list[float])
        if len(numbers) != len(starts):
            raise ValueError("a comma inside a cell made two of it")
        values = np.fromiter(numbers, np.float64, len(numbers))
        values[(values == 0) & (letters[:, 0] == ord("-"))] = -0.0  # frames are compared by their bytes
        return values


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
    data = b"".join([bytes(PADDING - 1), b"\n", text, ending, bytes(_WIDEST + 1)])
    letters = np.frombuffer(data, np.uint8)
    marks = letters == ord("\n")
    line_ends = np.flatnonzero(marks)
    marks |= letters == ord(delimiter)
    edges = np.flatnonzero(marks)
    bounds = np.searchsorted(edges, line_ends)
    return CellBlock(data, edges, bounds[:-1], np.diff(bounds), np.arange(len(bounds) - 1))
