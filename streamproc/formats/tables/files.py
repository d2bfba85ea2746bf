"""The tables in a file: one in text, and one for each sheet of a workbook."""

from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

from streamproc.formats.input_files import InputFile
from streamproc.formats.notes import Notes, OtherKind
from streamproc.formats.read_options import ReadOptions
from streamproc.formats.tables.table import Table
from streamproc.formats.tables.text_tables import TextTable
from streamproc.formats.tables.workbooks import is_workbook, read_workbook

_T = TypeVar("_T")


def each_table(
    source: InputFile, options: ReadOptions, notes: Notes, read: Callable[[Table], Iterable[_T]]
) -> Iterator[_T]:
    """Read every table of a file. A sheet, or a folder's file, of another kind is left out with a note."""
    try:
        if is_workbook(source):
            tables = read_workbook(source, options.sheet)
        else:
            tables = [TextTable(source, options.encoding)] if source.size else []
        if not tables:
            raise OtherKind(f"{source.name} is empty")
        others = []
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
