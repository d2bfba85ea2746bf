"""One lab sheet as lab results."""

import math
import re
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

from streamproc.domain.analytes import standardise, with_fraction
from streamproc.domain.concentration import find_concentration, fold
from streamproc.domain.errors import InputError
from streamproc.domain.labs import Censored, LabResult
from streamproc.formats.estimates import refuse_estimates
from streamproc.formats.labs.headers import (
    ValueColumn,
    find_fields,
    find_header_row,
    is_transposed,
    may_be_analyte,
    split_header,
)
from streamproc.formats.labs.rows import YES, LabRows, SampleRow
from streamproc.formats.labs.values import LabValue, read_qualifier, read_value, rescale
from streamproc.formats.notes import Notes, OtherKind, quote
from streamproc.formats.read_options import ReadOptions
from streamproc.formats.tables.headers import Header, bare, find_channels, names_wavelength
from streamproc.formats.tables.numerals import is_missing
from streamproc.formats.tables.spreadsheet_text import unprotect
from streamproc.formats.tables.table import Table, TableRow, column_of

_MAX_WAVELENGTH_ANALYTES = 10  # a few, such as a254 and a280, are analytes; more are a spectrum
_FRENCH_OR_SPANISH = {"dco", "dqo", "cot", "mes"}  # in which COD is dissolved organic carbon


class LabEntry(NamedTuple):
    """A lab result with the place in the file that it came from."""

    result: LabResult
    site: str
    table: Table
    line: int
    factor: float  # from the sheet's unit

    @property
    def place(self) -> str:
        return self.table.place(self.line)


class _Omitted(Exception):
    """Raised with the reason why a cell gives no result."""


def read_sheet(table: Table, options: ReadOptions, notes: Notes) -> list[LabEntry]:
    refuse_estimates(table, "lab results")
    if is_transposed(table.head):
        table = table.transposed()
    if found := find_header_row(table.head, options):
        cells, line = found
        if not names_wavelength(cells[0]):
            return list(_Sheet(table, Header(cells, options, table.name), line, options, notes).entries())
    raise OtherKind(
        f"{table.name} is no lab sheet: no row names a time or a sample, and analytes ({table.beginning}). "
        "Name its columns with --column, as in --column time=Taken"
    )


class _Sheet:
    def __init__(self, table: Table, header: Header, line: int, options: ReadOptions, notes: Notes) -> None:
        self._table, self._header, self._notes = table, header, notes
        self._basis, self._fraction, self._limit_unit = map(header.claim, ("basis", "fraction", "limit_unit"))
        with_spectra = self._claim_spectra()
        self._rows = LabRows(table, header, line, options, notes)
        self._rows.times.clock.logged = with_spectra
        column = column_of(self._rows.rows)
        self._fields = find_fields(header, self._rows.rows)
        self._check_columns()
        self._rows.times.explain(notes)
        values = (cell.lstrip("<> ") for field in self._fields for cell in column(field.column))
        self._mark = table.decimal_mark(values, options)
        self._analyte = cache(self._identify_analyte)
        names = {field.name for field in self._fields}
        for field in self._fields:
            if "analyte" in field.beside:
                names.update(column(field.beside["analyte"]))
        words = {bare(split_header(name)[0]) for name in names}
        told = "cod" in header.renames or "cod" in (split_header(one)[0] for one in header.assigned.values())
        self._cod_is_carbon = bool(words & _FRENCH_OR_SPANISH) and "doc" not in words and not told
        for at in header.free():
            if any(column(at)):
                notes.leave_out(
                    "column", "no analyte's values (--column can say otherwise)", header.label(at)
                )

    def _claim_spectra(self) -> bool:
        header = self._header
        channels, words = find_channels(tuple(header.cells))
        if len(channels) <= (_MAX_WAVELENGTH_ANALYTES if words.strip() else 0):
            return False
        header.claimed.update(channels)
        if not any(may_be_analyte(header, column) for column in header.free()):
            raise OtherKind(f"{header.name} holds spectra, and no lab results")
        return True

    def _check_columns(self) -> None:
        header, times = self._header, self._rows.times
        if not self._fields or not (times.found or times.sample is not None):
            lacks = "a time or a sample's name" if self._fields else "an analyte's values"
            labels = ", ".join(header.label(column) for column in range(min(12, len(header.cells))))
            absent = "".join(f", and none called {quote(name)}" for name in header.missing)
            raise OtherKind(
                f"{header.name} has no column with {lacks} among {labels}{absent}: name one with --column, "
                "as in --column time=Taken or --column 'cod (mg/L)=CSB'"
            )

    def entries(self) -> Iterator[LabEntry]:
        for sample in self._rows.samples():
            row = sample.row
            if len(row.cells) > len(self._header.cells):
                self._check_extra_cells(row)
            for field in self._fields:
                try:
                    if entry := self._entry(sample, field):
                        yield entry
                except _Omitted as why:
                    name = field.name or row.cell(field.beside.get("analyte"))
                    shown = f"{quote(name)} {quote(row.cell(field.column))}"
                    self._notes.leave_out("value", str(why), f"{self._table.place(row.line)}: {shown}")
                except InputError as error:
                    raise InputError(f"{self._table.place(row.line)}: {error}") from None

    def _check_extra_cells(self, row: TableRow) -> None:
        """Refuse a row in which a decimal comma was taken for a delimiter, which shifts the later values."""
        place, filled = self._table.place(row.line), any(row.cells[len(self._header.cells) :])
        for field in self._fields if self._table.delimiter == "," else ():
            whole, next_cell = row.cell(field.column), row.cell(field.column + 1)
            cut = whole.lstrip("<>- ").isdecimal() and next_cell[:1].isdecimal()
            if cut and (filled or field.column + 1 in field.beside.values()):
                raise InputError(
                    f"{place}: there are more cells than headers: if the comma in {whole},{next_cell} is part "
                    "of the number, put it in quotes or separate the cells with semicolons"
                )
        if filled:
            self._notes.leave_out("cell", "under no header", place)

    def _entry(self, sample: SampleRow, field: ValueColumn) -> LabEntry | None:
        row, time, sample_name, site, withdrawn = sample
        if (value := self._value(row, field)) is None:
            return None
        number, censored, unit = value
        name = field.name or row.cell(field.beside["analyte"])
        unit = unit or row.cell(field.beside.get("unit")) or field.unit
        analyte, kept, factor = self._analyte(name, unit, row.cell(self._basis), row.cell(self._fraction))
        if number is None or not math.isfinite(number := rescale(number, factor)):
            raise _Omitted("not a number")
        result = LabResult(analyte, number, kept, time, sample_name, censored, withdrawn)
        return LabEntry(result, site, self._table, row.line, factor)

    def _value(self, row: TableRow, field: ValueColumn) -> LabValue | None:
        """Read a cell together with its qualifier and limit columns. Return None for a gap in a wide sheet."""
        text = row.cell(field.column)
        qualifier = self._qualifier(row, field) if "censored" in field.beside else ""
        if not is_missing(text):
            value = read_value(text, self._mark)
        elif qualifier:
            value = LabValue(None)
        elif "analyte" in field.beside:
            raise _Omitted("no value")
        else:
            return None
        if value is None:
            raise _Omitted("not a number")
        if qualifier and not value.censored:
            value = value._replace(censored=qualifier)
        if value.number is not None:
            return value
        if not value.censored:
            raise _Omitted("a code for no value")
        limit = read_value(row.cell(field.beside.get("limit")), self._mark)
        if limit is None or limit.number is None:
            raise _Omitted("beyond a limit that the sheet does not give")
        return LabValue(limit.number, value.censored, limit.unit or row.cell(self._limit_unit) or value.unit)

    def _qualifier(self, row: TableRow, field: ValueColumn) -> Censored:
        column = field.beside["censored"]
        text = row.cell(column).lower()
        subject, _, said = text.partition(" ")
        name = field.name or row.cell(field.beside.get("analyte"))
        if said and bare(subject) and bare(name).startswith(bare(subject)):
            text = said  # as in "NO2 below LOQ"
        if text in ("r", "rejected"):
            raise _Omitted("rejected by the laboratory")
        return "<" if text in YES and "censor" in self._header.cells[column].lower() else read_qualifier(text)

    def _identify_analyte(self, spelled: str, unit: str, basis: str, fraction: str) -> tuple[str, str, float]:
        spelled, unit = unprotect(spelled), unprotect(unit)
        name = self._header.renames.get(fold(spelled), spelled)
        if find_concentration(name[:200])[0]:
            name, own_unit = split_header(name)
            unit = unit or own_unit
        if basis:
            name = f"{name} as {basis.lower().removeprefix('as').strip()}"
        if self._cod_is_carbon and fold(name) == "cod" and not re.search(r"o ?2", fold(unit)):
            name = "doc"
            self._notes.caution(
                f"{quote(spelled)} is taken as dissolved organic carbon, as in French and Spanish; "
                "if it is the oxygen demand, give --column cod=COD"
            )
        try:
            analyte, kept, factor = standardise(with_fraction(name, fraction), unit)
        except InputError as error:
            raise _Omitted(error) from None
        change = f" ({unit} × {factor:.6g})" if factor != 1 else ""
        self._notes.understand(f"{quote(name)} is {analyte}{f' in {kept}' if kept else ''}{change}")
        if kept and not unit:
            self._notes.caution(f"{analyte} has no unit, so {kept} is assumed (--column can give one)")
        if analyte in ("no3", "no2") and "no" not in fold(f"{name} {unit}") and "ion" not in name.lower():
            advice = f"if it is as N, give --column '{analyte}_n={spelled}'"
            self._notes.caution(f"{quote(spelled)} is taken as the ion ({analyte}); {advice}")
        return analyte, kept, factor
