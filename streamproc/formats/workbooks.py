"""The sheets of an Excel or OpenDocument workbook as text cells, within limits on what it unpacks to."""

import io
import re
import zipfile
import zlib
from collections.abc import Iterator
from datetime import date, datetime, time, timedelta
from typing import IO, Any
from xml.parsers import expat

from streamproc.domain.errors import InputError
from streamproc.formats.notes import OtherKind, quote
from streamproc.formats.sources import Source

WORKBOOK_STARTS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
MAX_UNPACKED_BYTES = 400_000_000

_CELL = re.compile(rb"""<(?:\w+:)?c\s[^<>]{0,200}?\br=["']([A-Za-z]+)(\d{1,12})["'][^<>]{0,200}(?<!/)>""")
_CHUNK = 1 << 22
_DAMAGE = (
    expat.ExpatError,
    zipfile.BadZipFile,
    zlib.error,
    EOFError,
    OSError,
    RuntimeError,
    OverflowError,
    ValueError,
)
_LIKE_THOUSANDS = re.compile(r"-?[1-9]\d{0,2}\.\d{3}")


def read_sheets(source: Source, wanted: str | None, max_cells: int) -> dict[str, list[list[str]]]:
    from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

    data = source.whole()
    try:
        is_excel = not data.startswith(b"PK") or "xl/workbook.xml" in _checked_members(
            source.name, data, max_cells
        )
        book = CalamineWorkbook.from_filelike(io.BytesIO(data))
        if wanted is None:
            names = [
                sheet.name for sheet in book.sheets_metadata if sheet.visible == SheetVisibleEnum.Visible
            ]
        elif not (names := [name for name in book.sheet_names if name.casefold() == wanted.casefold()]):
            listed = ", ".join(map(quote, book.sheet_names[:20]))
            raise InputError(f"{source.name} has no sheet {quote(wanted)}; it has {listed}")
        sheets, cells = {}, 0
        for name in names:
            sheet = book.get_sheet_by_name(name, load_merged_cells=is_excel)
            if sheet.end is not None:
                cells += (sheet.end[0] + 1) * (sheet.end[1] + 1)
                _check_cells(source.name, cells, max_cells)
                merged = (sheet.merged_cell_ranges or []) if is_excel else []  # not known for .ods
                sheets[name] = _as_text(sheet.to_python(skip_empty_area=False), merged)
    except InputError:
        raise
    except (CalamineError, *_DAMAGE) as error:
        raise InputError(
            f"{source.name} is a damaged or protected workbook ({error}): save it again"
        ) from None
    if not sheets:
        raise OtherKind(f"{source.name} is empty")
    return sheets


def _checked_members(name: str, data: bytes, max_cells: int) -> list[str]:
    """The library lays a sheet out as a full rectangle, so one far cell could take all memory."""
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        if not {"xl/workbook.xml", "content.xml"} & set(archive.namelist()):
            raise OtherKind(
                f"{name} is an archive, not an .xlsx or .ods workbook: unpack it, or save it as one"
            )
        if (unpacked := sum(member.file_size for member in archive.infolist())) > MAX_UNPACKED_BYTES:
            raise InputError(f"{name} unpacks to {unpacked:,} bytes; the limit is {MAX_UNPACKED_BYTES:,}")
        for member in archive.infolist():
            with archive.open(member) as part:
                for cells in (_OpenDocumentSpan().of if member.filename == "content.xml" else _excel_span)(
                    part
                ):
                    _check_cells(name, cells, max_cells)
        return archive.namelist()


def _excel_span(part: IO[bytes]) -> Iterator[int]:
    rows, columns, carried = 0, 0, b""
    while chunk := part.read(_CHUNK):
        if found := _CELL.findall(carried + chunk):
            letters, numbers = zip(*found, strict=True)
            columns = max(columns, *map(_column_number, set(letters)))
            rows = max(rows, *map(int, set(numbers)))
            yield rows * columns
        carried = chunk[-512:]


class _OpenDocumentSpan:
    """Cells have no addresses in this format, but one tag can repeat a row or a cell any number of times."""

    def __init__(self) -> None:
        self._earlier_sheets = self._row = self._column = self._rows = self._columns = 0

    def of(self, part: IO[bytes]) -> Iterator[int]:
        parser = expat.ParserCreate()
        parser.StartElementHandler = self._enter
        while chunk := part.read(_CHUNK):
            parser.Parse(chunk)
            yield self._earlier_sheets + self._rows * self._columns

    def _enter(self, tag: str, attributes: dict[str, str]) -> None:
        if tag == "table:table":
            self._earlier_sheets += self._rows * self._columns
            self._row = self._rows = self._columns = 0
        elif tag == "table:table-row":
            self._row, self._column = self._row + abs(int(attributes.get("table:number-rows-repeated", 1))), 0
        elif tag.endswith("table-cell"):
            self._column += abs(int(attributes.get("table:number-columns-repeated", 1)))
            if any(name.startswith("office:") or name == "table:formula" for name in attributes):
                self._rows, self._columns = self._row, max(self._columns, self._column)


def _column_number(letters: bytes) -> int:
    return sum((letter - 64) * 26**place for place, letter in enumerate(reversed(letters.upper()[:8])))


def _check_cells(name: str, cells: int, max_cells: int) -> None:
    if cells > max_cells:
        raise InputError(f"{name} spans more than {max_cells:,} cells, which is the limit: save it as CSV")


def _as_text(values: list[list[Any]], merged: list[Any]) -> list[list[str]]:
    # The library gives a bare date for midnight, which among times of day is one of them.
    timed = {column for row in values for column, value in enumerate(row) if type(value) is datetime}
    grid = [[_spell(value, column in timed) for column, value in enumerate(row)] for row in values]
    for (top, left), (bottom, _) in merged:  # a date or a station merged down over its rows
        for row in grid[top + 1 : bottom + 1]:
            if left < len(row):
                row[left] = row[left] or grid[top][left]
    return grid


def _spell(value: object, among_times: bool) -> str:
    if isinstance(value, float):
        text = repr(value).removesuffix(".0")
        return text + "0" if _LIKE_THOUSANDS.fullmatch(text) else text
    if isinstance(value, timedelta) and timedelta(0) <= value < timedelta(days=1):
        return str(value)
    if type(value) is date and among_times:
        return f"{value}T00:00:00"
    return value.isoformat() if isinstance(value, date | time) else str(value).strip()
