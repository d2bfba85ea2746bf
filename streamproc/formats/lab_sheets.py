"""One lab sheet as lab results."""

import math
from collections.abc import Iterator
from itertools import compress
from typing import NamedTuple

from streamproc.domain.analytes import standardise, with_fraction
from streamproc.domain.concentration import find_concentration, fold
from streamproc.domain.errors import InputError
from streamproc.domain.labs import LabResult
from streamproc.formats.headers import Header, bare, find_channels, names_wavelength
from streamproc.formats.lab_fields import Field, find_fields, may_be_analyte
from streamproc.formats.lab_headers import find_header_row, is_on_its_side, split_header
from streamproc.formats.lab_values import Censored, LabValue, read_qualifier, read_value, rescale
from streamproc.formats.notes import Notes, OtherKind, quote
from streamproc.formats.numerals import is_missing
from streamproc.formats.own_estimates import refuse_estimates
from streamproc.formats.reading_options import ReadOptions
from streamproc.formats.row_choice import RowChoice, is_summary
from streamproc.formats.row_times import RowTimes
from streamproc.formats.spreadsheet_text import unprotect
from streamproc.formats.tables import Row, Table, column_of

_ABOUT_ROWS = (
    "site",
    "replicate",
    "status",
    "withdrawn",
    "sample_type",
    "medium",
    "fraction",
    "basis",
    "limit_unit",
)
_CONTROLS = ("blank", "spike", "standard", "reference material", "空白", "加标", "质控")
_TRUE = ("true", "yes", "y", "1")
_MOST_WAVELENGTH_ANALYTES = 10  # a few, such as a254 and a280, are analytes; more are a spectrum


class Entry(NamedTuple):
    """A result, and where it stood."""

    result: LabResult
    site: str
    table: Table
    line: int
    factor: float  # from the sheet's unit


def read_sheet(table: Table, options: ReadOptions, notes: Notes) -> list[Entry]:
    head = table.head
    refuse_estimates(table, head, "lab results")
    if is_on_its_side(head):
        table = table.transposed()
        head = table.head
    if (found := find_header_row(head, options)) and not names_wavelength(found[0][0]):
        return list(_Sheet(table, *found, options, notes).entries())
    begins = f"it begins {quote(' '.join(head[0].cells))}" if head else "it is empty"
    raise OtherKind(
        f"{table.name} is no lab sheet: no row names a time or a sample, and analytes ({begins}). "
        "Name its columns with --column, as in --column time=Taken"
    )


class _Sheet:
    def __init__(self, table: Table, cells: list[str], line: int, options: ReadOptions, notes: Notes) -> None:
        self._table, self._notes = table, notes
        header = self._header = Header(cells, options, table.name)
        self._at = {meaning: header.claim(meaning) for meaning in _ABOUT_ROWS}
        choice = RowChoice(header, options)
        channels, words = find_channels(tuple(cells))
        if with_spectra := len(channels) > (_MOST_WAVELENGTH_ANALYTES if words.strip() else 0):
            header.claimed.update(channels)
            if not any(may_be_analyte(header, column) for column in header.free()):
                raise OtherKind(f"{table.name} holds spectra, and no lab results")
        rows = [row for row in table.all_rows(line) if row.cells != cells]
        self._rows = list(compress(rows, choice.chosen(column_of(rows), len(rows), notes)))
        whole = [([row.line for row in rows], column_of(rows))]
        self._times = RowTimes(table, header, self._rows[:200], lambda: whole, options, 1)
        self._times.clock.logged = with_spectra
        self._fields = find_fields(header, self._rows)
        self._check_columns()
        self._times.explain(notes)
        values = (row.cell(field.column).lstrip("<> ") for row in self._rows for field in self._fields)
        self._mark = table.decimal_mark(values, options)
        self._analytes: dict[tuple[str, ...], tuple[str, str, float]] = {}
        for name in choice.absent:
            notes.caution(f"{table.name} has no column {quote(name)}, so --where does not apply to it")
        for column in header.free():
            if any(row.cell(column) for row in self._rows):
                notes.leave_out(
                    "column", "no analyte's values (--column can say otherwise)", header.label(column)
                )
        if not rows:
            notes.leave_out("file", "only a header, with no rows under it", table.name)

    def _check_columns(self) -> None:
        header = self._header
        if not self._fields or not (self._times.found or self._times.sample is not None):
            lacks = "a time or a sample's name" if self._fields else "an analyte's values"
            labels = ", ".join(header.label(column) for column in range(min(12, len(header.cells))))
            absent = "".join(f", and none called {quote(name)}" for name in header.lacking)
            raise OtherKind(
                f"{header.name} has no column with {lacks} among {labels}{absent}: name one with --column, "
                "as in --column time=Taken or --column 'cod (mg/L)=CSB'"
            )

    def entries(self) -> Iterator[Entry]:
        rows, timed = self._rows, self._times.timed
        times = self._times.read(column_of(rows), [row.line for row in rows]) if timed else [None] * len(rows)
        for row, time in zip(rows, times, strict=True):
            sample = unprotect(row.cell(self._times.sample))
            if timed and not sample and (replicate := row.cell(self._at["replicate"])):
                sample = f"#{replicate}"
            try:
                self._check_width(row)
                if why := self._objection(row, time, sample):
                    shown = quote(" ".join(filter(None, row.cells[:4])))
                    self._notes.leave_out("row", why, f"{self._table.place(row.line)}: {shown}")
                else:
                    yield from filter(None, [self._entry(row, field, time, sample) for field in self._fields])
            except InputError as error:
                raise InputError(f"{self._table.place(row.line)}: {error}") from None

    def _check_width(self, row: Row) -> None:
        """A decimal comma among separating commas shifts every value after it."""
        if len(row.cells) > len(self._header.cells) and self._table.delimiter == ",":
            for field in self._fields:
                whole, next_cell = row.cell(field.column), row.cell(field.column + 1)
                cut = whole.lstrip("<>- ").isdecimal() and next_cell[:1].isdecimal()
                if cut and (
                    any(row.cells[len(self._header.cells) :]) or field.column + 1 in field.beside.values()
                ):
                    raise InputError(
                        f"there are more cells than headers: if the comma in {whole},{next_cell} is part of the "
                        "number, put it in quotes or separate the cells with semicolons"
                    )
        if any(row.cells[len(self._header.cells) :]):
            self._notes.leave_out("cell", "under no header", self._table.place(row.line))

    def _objection(self, row: Row, time: int | None, sample: str) -> str:
        if self._times.timed and time is None:
            return "no date with a time of day (--time-of-day gives one to bare dates)"
        if not self._times.timed and (not sample or is_summary(sample)):
            return "no sample's name"
        if (kind := row.cell(self._at["sample_type"])) and any(word in kind.lower() for word in _CONTROLS):
            return "a quality-control sample"
        if row.cell(self._at["medium"]).lower() not in ("", "water"):
            return "not a sample of water"
        return "rejected by the laboratory" if row.cell(self._at["status"]).lower() == "rejected" else ""

    def _entry(self, row: Row, field: Field, time: int | None, sample: str) -> Entry | None:
        text, censored = row.cell(field.column), self._qualifier(row, field)
        if is_missing(text) and not censored:
            return self._omit("no value", row, field) if "analyte" in field.beside else None
        if (value := LabValue(None) if is_missing(text) else read_value(text, self._mark)) is None:
            return self._omit("not a number", row, field)
        number, censored = value.number, value.censored or censored
        unit = value.unit or unprotect(row.cell(field.beside.get("unit"))) or field.unit
        if (
            number is None
            and censored
            and (limit := read_value(row.cell(field.beside.get("limit")), self._mark))
        ):
            number, unit = limit.number, limit.unit or row.cell(self._at["limit_unit"]) or unit
        if number is None:
            why = "beyond a limit that the sheet does not give" if censored else "a code for no value"
            return self._omit(why, row, field)
        name = field.name or unprotect(row.cell(field.beside.get("analyte")))
        spelled = (name, unit, row.cell(self._at["basis"]), row.cell(self._at["fraction"]))
        try:
            analyte, kept, factor = self._analytes.get(spelled) or self._learn_analyte(*spelled)
        except InputError as error:
            return self._omit(str(error), row, field)
        if not math.isfinite(number := rescale(number, factor)):
            return self._omit("not a number", row, field)
        withdrawn = row.cell(self._at["withdrawn"]).lower() in _TRUE
        result = LabResult(analyte, number, kept, time, sample, censored, withdrawn)
        return Entry(result, row.cell(self._at["site"]), self._table, row.line, factor)

    def _qualifier(self, row: Row, field: Field) -> Censored:
        if not (text := row.cell(column := field.beside.get("censored"))):
            return ""
        says_so = text.lower() in _TRUE and "censor" in self._header.cells[column or 0].lower()
        return "<" if says_so else read_qualifier(text)

    def _omit(self, why: str, row: Row, field: Field) -> Entry | None:
        name = field.name or row.cell(field.beside.get("analyte"))
        self._notes.leave_out(
            "value", why, f"{self._table.place(row.line)}: {quote(name)} {quote(row.cell(field.column))}"
        )
        return None

    def _learn_analyte(
        self, spelled: str, stated_unit: str, basis: str, fraction: str
    ) -> tuple[str, str, float]:
        name, unit = self._header.renames.get(fold(spelled), spelled), stated_unit
        if find_concentration(name[:200])[0]:
            name, unit = split_header(name)[0], unit or split_header(name)[1]
        if basis:
            name = f"{name} as {basis.lower().removeprefix('as').strip()}"
        analyte, kept, factor = found = standardise(with_fraction(name, fraction), unit)
        self._analytes[spelled, stated_unit, basis, fraction] = found
        change = f" ({unit} × {factor:.6g})" if factor != 1 else ""
        self._notes.understand(f"{quote(name)} is {analyte}{f' in {kept}' * bool(kept)}{change}")
        if kept and not unit:
            self._notes.caution(f"{analyte} has no unit, so {kept} is assumed (--column can give one)")
        if analyte in ("no3", "no2") and "no" not in bare(f"{name} {unit}") and "ion" not in name.lower():
            advice = f"if it is as N, give --column '{analyte}_n={spelled}'"
            self._notes.caution(f"{quote(spelled)} is taken as the ion ({analyte}); {advice}")
        return found
