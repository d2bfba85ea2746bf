"""Any delimited text or workbook as rows of text cells."""

import csv
import io
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import islice, zip_longest
from typing import NamedTuple, TypeVar

from streamproc.domain.errors import InputError
from streamproc.formats.notes import Notes, OtherKind
from streamproc.formats.numerals import decimal_mark
from streamproc.formats.reading_options import DEFAULTS, ReadOptions
from streamproc.formats.sources import Source, decode
from streamproc.formats.workbooks import WORKBOOK_STARTS, read_sheets

MAX_LINE_BYTES = 2_000_000  # over 100 bytes for each channel of the largest grid
MAX_CELLS = 10_000_000  # of a table that must be held whole
HEAD_ROWS = 60  # a header is looked for this far down

_FIRST_BLOCK, _BLOCK = 1 << 15, 3 << 20
_NUMBER = r"[<>]?[+-]?(?:\d+(?:[.,]\d*)?|[.,]\d+)(?:[eE][+-]?\d+)?"
_BETWEEN = {mark: re.compile(rf'(?:^|[{mark}]) *"?{_NUMBER}"? *(?:[{mark}]|$)') for mark in "\t;|,"}
_SPACED_NUMBERS = re.compile(rf"(?:^| )(?:{_NUMBER} +){{2}}|^ *{_NUMBER} +{_NUMBER} *$")
_QUOTED_WORDS = re.compile(r'"(?![\d.,+-]+")[^"]*"')
_BINARY = re.compile(rb"[\x01-\x08\x0e-\x19]")
_END = "\ufffe"  # not a character, so no file holds it
_T = TypeVar("_T")


class Row(NamedTuple):
    line: int
    cells: list[str]

    def cell(self, column: int | None) -> str:
        return self.cells[column] if column is not None and column < len(self.cells) else ""


class Place(NamedTuple):
    """The start of a line."""

    offset: int = 0
    line: int = 1


class Block(NamedTuple):
    """Whole lines in UTF-8, each ending in a line feed but for the file's last."""

    data: bytes
    line: int
    end: Place


class Table(ABC):
    source: Source
    name: str
    sheet: str = ""
    delimiter: str = ""

    @abstractmethod
    def rows(self, after: int = 0) -> Iterator[Row]:
        """The rows below a line, less the empty ones, with spaces stripped from their cells."""

    def head(self) -> list[Row]:
        """The first rows: enough to find a header and to see what lies under it."""
        rows, wide = [], 0
        for row in islice(self.rows(), HEAD_ROWS):
            rows.append(row)
            if (wide := wide + (len(row.cells) > 100 and all(row.cells[50:100]))) == 10:
                break
        return rows

    def all_rows(self, after: int = 0) -> list[Row]:
        self.source.check_size()
        rows, cells = [], 0
        for row in self.rows(after):
            rows.append(row)
            if (cells := cells + len(row.cells) + 3) > MAX_CELLS:  # a row costs as much as three cells
                raise InputError(
                    f"{self.name} has more than {MAX_CELLS:,} cells, which is the limit: split it"
                )
        return rows

    def transposed(self) -> "Table":
        rows = self.all_rows()
        if len(rows) * max((len(row.cells) for row in rows), default=0) > MAX_CELLS:
            raise OtherKind(f"{self.name} has more than {MAX_CELLS:,} cells, which is the limit: split it")
        columns = zip_longest(*(row.cells for row in rows), fillvalue="")
        return HeldTable(self.source, f"{self.name} (transposed)", list(map(list, columns)), self.sheet)

    def decimal_mark(self, cells: Iterable[str], options: ReadOptions) -> str | None:
        # A workbook's numbers say nothing of the mark in its text cells.
        return options.decimal or (None if self.sheet else decimal_mark(cells, self.delimiter))

    def place(self, line: int) -> str:
        return f"{self.name} {'row' if self.sheet else 'line'} {line}"


@dataclass
class HeldTable(Table):
    source: Source
    name: str
    grid: list[list[str]]
    sheet: str = ""

    def rows(self, after: int = 0) -> Iterator[Row]:
        numbered = enumerate(islice(self.grid, after, None), after + 1)
        return (Row(line, cells) for line, cells in numbered if any(cells))


class TextTable(Table):
    """Read a block at a time, with the file closed in between.

    Nobody is there to mend an `unattended` file, so noise in it spoils only the cell that it is in.
    """

    def __init__(self, source: Source, encoding: str | None, unattended: bool = False) -> None:
        start = source.start(_FIRST_BLOCK)
        wide = start.startswith((b"\xff\xfe", b"\xfe\xff")) or start[:4].count(0) == 2
        if not wide and _BINARY.search(start[:512]):
            raise OtherKind(f"{source.name} is a binary file: unpack it, or export it as text or a workbook")
        # Blocks are cut at line feeds, which these two kinds of file do not have as single bytes.
        if wide:
            text = decode(source.whole(), source.name, encoding, wide=True)
            source, encoding = replace(source, content=text.encode()), "utf-8"
            start = source.start(_FIRST_BLOCK)
        if start.count(b"\r") > 3 * start.count(b"\n"):
            source = replace(source, content=source.whole().replace(b"\r\n", b"\n").replace(b"\r", b"\n"))
        self.source, self.name, self._encoding = source, source.name, encoding
        self.ended_lines_only, self._unattended = False, unattended
        lines: list[str] = []
        for block in self.blocks(size=_FIRST_BLOCK):
            lines += [line[:400].decode(errors="ignore") for line in io.BytesIO(block.data) if line.strip()]
            if len(lines) > 10:
                break
        self.delimiter = _delimiter([line.rstrip("\n") for line in lines[:200]])

    def blocks(self, after: int = 0, start: Place | None = None, size: int = _BLOCK) -> Iterator[Block]:
        offset, line = start or Place()
        while True:
            with self.source.open() as file:
                file.seek(offset)
                while line <= after and file.readline(MAX_LINE_BYTES):
                    line += 1
                data = file.read(size) + (rest := file.readline(MAX_LINE_BYTES))
                if len(rest) == MAX_LINE_BYTES and rest.strip(b"\0"):
                    raise InputError(f"{self.name} has a line of over {MAX_LINE_BYTES:,} bytes, the limit")
                if b'"' in data and data.count(b'"') % 2:  # a quoted cell may go on in the next lines
                    data += b"".join(_until_quote_closes(file.readline(_FIRST_BLOCK) for _ in range(100)))
                    data += b"" if data.endswith(b"\n") else file.readline(MAX_LINE_BYTES)
                offset = file.tell()
            if self.ended_lines_only and (unended := len(data) - 1 - data.rfind(b"\n")):
                data, offset = data[:-unended], offset - unended
            if not data:
                return
            # For long lines, this counts them several times faster than bytes.count.
            end = Place(offset, line + sum(1 for _ in io.BytesIO(data)) - (not data.endswith(b"\n")))
            data = self._in_utf8(data)
            if self._unattended and b'"' in data and data.count(b'"') % 2:
                data = b"".join(
                    text.replace(b'"', b"?") if text.count(b'"') % 2 else text for text in io.BytesIO(data)
                )
            yield Block(data.replace(b"\r", b""), line, end)
            line, size = end.line, min(8 * size, _BLOCK)

    def _in_utf8(self, data: bytes) -> bytes:
        if data.isascii():
            return data
        try:
            return decode(data, self.name, self._encoding).replace("\ufeff", "").encode()
        except OtherKind:
            if not self._unattended:
                raise
        lines = list(io.BytesIO(data))
        return (
            b"".join(map(self._in_utf8, lines)) if len(lines) > 1 else data.decode(errors="replace").encode()
        )

    def rows(self, after: int = 0) -> Iterator[Row]:
        for block in self.blocks(after, size=_FIRST_BLOCK):
            yield from self.split(block)

    def split(self, block: Block) -> Iterator[Row]:
        lines = block.data.translate(None, b"\0\x1a").decode().split("\n")
        ended = (line.strip() + "\n" if self.delimiter == " " else line + "\n" for line in [*lines, _END])
        reader = csv.reader(ended, delimiter=self.delimiter, skipinitialspace=True)
        line = block.line
        try:
            for cells in reader:
                if reader.line_num > len(lines):
                    if line < block.line + len(lines) - 1:
                        raise csv.Error("a quotation mark is never closed")
                    cells.pop()  # the end marker, or a last cell cut off inside its quotes
                if any(cells := list(map(str.strip, cells))):
                    yield Row(line, cells)
                line = block.line + reader.line_num
        except csv.Error as error:
            raise OtherKind(f"{self.place(line)} cannot be split into cells: {error}") from None


def _until_quote_closes(lines: Iterable[bytes]) -> Iterator[bytes]:
    for line in lines:
        yield line
        if line.count(b'"') % 2:
            return


def _delimiter(lines: list[str]) -> str:
    """The mark that sets numbers apart in most lines. Commas and spaces come last: cells hold them too."""
    lines = [_QUOTED_WORDS.sub("x", line) for line in lines[:20] + lines[20:][-20:]]
    if 2 * sum(bool(_BETWEEN["\t"].search(line)) for line in lines if "\t" in line) > len(lines):
        return "\t"
    scores = [
        (mark, sum(1 for line in lines if mark in line.strip(" ") and pattern.search(line)))
        for mark, pattern in (*list(_BETWEEN.items())[:3], (" ", _SPACED_NUMBERS), (",", _BETWEEN[","]))
    ]
    if not any(score for _, score in scores):
        scores = [(mark, sum(mark in line for line in lines)) for mark in "\t;|,"]
    best = max(score for _, score in scores)
    return next((mark for mark, score in scores if score > best / 2), " ")


def read_tables(source: Source, options: ReadOptions = DEFAULTS, unattended: bool = False) -> list[Table]:
    """The one table of a text file, or a table for each sheet of a workbook that is not empty."""
    start = source.start(8)
    if not start:
        raise OtherKind(f"{source.name} is empty")
    if not start.startswith(WORKBOOK_STARTS):
        return [TextTable(source, options.encoding, unattended)]
    sheets = read_sheets(source, options.sheet, MAX_CELLS)
    return [HeldTable(source, f"{source.name} [{sheet}]", grid, sheet) for sheet, grid in sheets.items()]


def each_table(
    source: Source, options: ReadOptions, notes: Notes, read: Callable[[Table], Iterable[_T]]
) -> Iterator[_T]:
    """Read every table of a file. A sheet, or a folder's file, of another kind is left out with a note."""
    try:
        tables, others = read_tables(source, options), []
        for table in tables:
            try:
                yield from read(table)
            except OtherKind as error:
                others.append(error)
        if len(others) == len(tables):
            raise others[0]
        for other in others:
            notes.leave_out("sheet", "of another kind", str(other))
    except OtherKind as error:
        if not source.in_folder:
            raise
        notes.leave_out("file", "of another kind", str(error))
