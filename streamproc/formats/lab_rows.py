"""Which rows of a lab sheet are samples of the water, and when and where each was taken."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from streamproc.domain.errors import InputError
from streamproc.formats.headers import Header
from streamproc.formats.lab_headers import is_another_header
from streamproc.formats.lab_values import read_value
from streamproc.formats.notes import Notes, quote
from streamproc.formats.reading_options import ReadOptions
from streamproc.formats.row_choice import RowChoice, is_summary
from streamproc.formats.row_times import RowTimes
from streamproc.formats.spreadsheet_text import unprotect
from streamproc.formats.tables import Row, Table, column_of

YES = ("true", "yes", "y", "1")

_CONTROL_TYPE = re.compile(r"blank|spike|standard|reference material|空白|加标|质控", re.IGNORECASE)
_CONTROL_NAME = re.compile(r"(?<![a-z])(?:blank|spiked?)(?![a-z])|空白|加标|质控", re.IGNORECASE)
_NO_TIME = "no date with a time of day (--time-of-day gives one to bare dates)"


class Sample(NamedTuple):
    row: Row
    time: int | None
    name: str
    site: str
    withdrawn: bool


class LabRows:
    def __init__(self, table: Table, header: Header, line: int, options: ReadOptions, notes: Notes) -> None:
        """The header ends at `line`."""
        self._table, self._header, self._line, self._notes = table, header, line, notes
        about = ("site", "replicate", "status", "withdrawn", "sample_type", "medium")
        self._at = {meaning: header.claim(meaning) for meaning in about}
        choice = RowChoice(header, options)
        for name in choice.absent:
            notes.caution(f"{table.name} has no column {quote(name)}, so --where does not apply to it")
        rows = [row for row in table.all_rows(line) if row.cells != header.cells]
        if not rows:
            notes.leave_out("file", "only a header, with no rows under it", table.name)
        self.rows = choice.rows(rows, notes)
        self.times = RowTimes.of_rows(table, header, self.rows, options, among=rows, names_within=1)

    def samples(self) -> Iterator[Sample]:
        rows, column = self.rows, column_of(self.rows)
        self.times.check_one_column(column)
        times = self.times.read(column, [row.line for row in rows])
        names = [name and unprotect(name) for name in self._cells(self.times.sample)]
        if self.times.timed:
            replicates = self._cells(self._at["replicate"])
            names = [
                name or (number and f"#{number}") for name, number in zip(names, replicates, strict=True)
            ]
        withdrawn = [text.lower() in YES for text in self._cells(self._at["withdrawn"])]
        samples = map(Sample, rows, times, names, self._cells(self._at["site"]), withdrawn)
        kinds = zip(*(self._cells(self._at[key]) for key in ("sample_type", "medium", "status")), strict=True)
        begun, boundary = False, ""
        for sample, (kind, medium, status) in zip(samples, kinds, strict=True):
            row, why = sample.row, self._objection(sample, kind, medium, status)
            if begun and sample.time is None and (start := self._start_of_table(row)):
                boundary, why = start, "the start of another table"
            if why:
                shown = quote(" ".join(filter(None, row.cells[:4])))
                self._notes.leave_out("row", why, f"{self._table.place(row.line)}: {shown}")
            elif boundary:
                raise InputError(
                    f"{boundary}: give each table a sheet or a file of its own, or make them one table"
                )
            else:
                begun = True
                yield sample

    def _cells(self, column: int | None) -> list[str]:
        return [""] * len(self.rows) if column is None else column_of(self.rows)(column)

    def _objection(self, sample: Sample, kind: str, medium: str, status: str) -> str:
        timed = self.times.timed
        if timed and sample.time is None:
            return _NO_TIME
        if not timed and (not sample.name or is_summary(sample.name)):
            return "no sample's name"
        # On the bench, a blank is the calibration's zero. With a time, it would be paired with the river.
        if (kind and _CONTROL_TYPE.search(kind)) or (
            timed and sample.name and _CONTROL_NAME.search(sample.name)
        ):
            return "a quality-control sample"
        if medium and medium.lower() != "water":
            return "not a sample of water"
        return "rejected by the laboratory" if status.lower() == "rejected" else ""

    def _start_of_table(self, row: Row) -> str:
        """How a row shows that those under it are not to be read by the header, if it does."""
        if any(read_value(cell, ".") for cell in row.cells[1:]):
            return ""
        if any(row.cells == top.cells for top in self._table.head if top.line <= self._line):
            return ""  # each page may repeat the titles and the header
        place = f"{self._table.place(row.line)}: {quote(' '.join(filter(None, row.cells)))}"
        if is_another_header(row.cells, self._header.cells):
            return f"{place} is a second header, unlike the first"
        first_word = re.split(r"[\s:：]", row.cells[0])[0]
        if self.times.timed and Header([first_word]).find("site") is not None:
            return f"{place} names a station for the rows under it"
        return ""
