"""One lab sheet, long (a row per result) or wide (a column per analyte), as lab results."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

from streamproc.domain.analytes import is_known, standardise, with_fraction
from streamproc.domain.concentration import find_concentration, fold
from streamproc.domain.errors import InputError
from streamproc.domain.labs import LabResult
from streamproc.formats.headers import Header, bare, find_channels, names_wavelength
from streamproc.formats.lab_headers import companion, find_header_row, is_bookkeeping, split_header
from streamproc.formats.lab_values import LabValue, read_qualifier, read_value
from streamproc.formats.notes import Notes, OtherKind, quote
from streamproc.formats.numerals import is_missing, is_number
from streamproc.formats.own_estimates import refuse_estimates
from streamproc.formats.reading_options import ReadOptions
from streamproc.formats.row_choice import RowChoice
from streamproc.formats.row_times import RowTimes, column_of, names_time
from streamproc.formats.spreadsheet_text import unprotect
from streamproc.formats.tables import Row, Table

_CONTROLS = ("blank", "spike", "standard", "reference material", "空白", "加标", "质控")
_TRUE = ("true", "yes", "y", "1")


class Entry(NamedTuple):
    """A result, and where it stood."""

    result: LabResult
    site: str
    table: Table
    line: int
    spelled_unit: str
    converted: bool


@dataclass(frozen=True, slots=True)
class _Field:
    """A column of values, and the columns that say more of them."""

    value: int
    name: str = ""
    unit: str = ""
    analyte_at: int | None = None
    unit_at: int | None = None
    censored_at: int | None = None
    limit_at: int | None = None


def read_sheet(table: Table, options: ReadOptions, notes: Notes) -> list[Entry]:
    head = table.head()
    refuse_estimates(table, head, "lab results")
    if _is_on_its_side(head):
        table = table.transposed()
        head = table.head()
    if not (found := find_header_row(head, options)) or names_wavelength(found[0][0]):
        begins = f"it begins {quote(' '.join(head[0].cells))}" if head else "it is empty"
        raise OtherKind(
            f"{table.name} is no lab sheet: no row names a time or a sample, and analytes ({begins})"
        )
    return list(_Sheet(table, *found, options, notes).entries())


def is_readings_header(cells: list[str]) -> bool:
    return {"analyte", "value", "lower", "upper", "flag", "model"} <= set(map(bare, cells))


def _is_on_its_side(head: list[Row]) -> bool:
    """Whether samples run across, with their times in a row and a row for each analyte."""
    labels = [row.cells[0] for row in head]
    first = next((at for at, label in enumerate(labels) if is_known(split_header(label)[0])), 0)
    above = head[:first]
    if any(Header(row.cells, ReadOptions(), "").find("value") is not None for row in above):
        return False
    if any(
        names_time(cell) or is_known(split_header(cell)[0]) for row in above[-1:] for cell in row.cells[1:]
    ):
        return False
    return any(
        names_time(row.cells[0]) or bare(row.cells[0]).startswith(("sample", "样品"))
        for row in above
        if any(row.cells[1:])
    )


class _Sheet:
    def __init__(self, table: Table, cells: list[str], line: int, options: ReadOptions, notes: Notes) -> None:
        self._table, self._notes = table, notes
        header = self._header = Header(cells, options, table.name)
        channels, _ = find_channels(tuple(cells))
        if len(channels) > 10:
            header.claimed.update(channels)
            if not any(map(self._may_be_analyte, header.free())):
                raise OtherKind(f"{table.name} holds spectra, and no lab results")
        if is_readings_header(cells):
            raise OtherKind(f"{table.name} holds readings, which are a model's estimates and no lab results")
        self._rows = [row for row in table.all_rows(line) if row.cells != cells]
        self._at = {
            meaning: header.claim(meaning) for meaning in ("site", "replicate", "status", "withdrawn")
        }
        self._at |= {
            meaning: header.claim(meaning) for meaning in ("sample_type", "medium", "fraction", "basis")
        }
        self._at["limit_unit"] = header.claim("limit_unit")
        choice = RowChoice(header, options)
        if self._rows and len(channels) <= 10:
            for name in choice.absent:
                notes.caution(f"{table.name} has no column {quote(name)}, so --where does not apply to it")
        header.claimed |= choice.columns
        chosen = choice.chosen(column_of(self._rows), len(self._rows), notes)
        everything = [([row.line for row in self._rows], column_of(self._rows))]
        self._rows = [row for row, keep in zip(self._rows, chosen, strict=True) if keep]
        self._times = RowTimes(table, header, self._rows[:200], lambda: everything, options)
        self._times.clock.logged = len(channels) > 10
        self._fields = self._long_fields() or self._wide_fields()
        if not self._fields or not (self._times.found or self._times.sample is not None):
            lacks = "a time or a sample's name" if self._fields else "an analyte's values"
            absent = "".join(f"; it has no column {quote(name)}" for name in header.lacking)
            raise OtherKind(
                f"{table.name} has no column with {lacks} among {', '.join(map(header.label, header.free()[:12])) or 'its columns'}"
                f"{absent}: name one with --column, as in --column time=Taken or --column 'cod (mg/L)=CSB'"
            )
        self._times.explain(self._rows, notes)
        values = (row.cell(field.value).lstrip("<> ") for row in self._rows for field in self._fields)
        self._mark = table.decimal_mark(values, options)
        for column in header.free():
            if any(row.cell(column) for row in self._rows):
                notes.leave_out(
                    "column", "no analyte's values (--column can say otherwise)", header.label(column)
                )
        if not self._rows:
            notes.leave_out("file", "only a header, with no rows under it", table.name)

    def entries(self) -> Iterator[Entry]:
        rows, table = self._rows, self._table
        lines = [row.line for row in rows]
        times = self._times.read(column_of(rows), lines) if self._times.timed else [None] * len(rows)
        for row, time in zip(rows, times, strict=True):
            sample = unprotect(row.cell(self._times.sample))
            if self._times.timed and not sample and (replicate := row.cell(self._at["replicate"])):
                sample = f"#{replicate}"
            if why := self._objection(row, time, sample):
                shown = " ".join(filter(None, row.cells[:4]))
                self._notes.leave_out("row", why, f"{table.place(row.line)}: {quote(shown)}")
                continue
            for field in self._fields:
                try:
                    found = self._entry(row, field, time, sample)
                except InputError as error:
                    raise InputError(f"{table.place(row.line)}: {error}") from None
                if found:
                    yield found

    def _objection(self, row: Row, time: int | None, sample: str) -> str:
        if any(row.cells[len(self._header.cells) :]):
            if (
                self._table.delimiter == ","
                and any(cell[:1].isdecimal() for cell in row.cells[len(self._header.cells) :])
            ) or any(
                field.unit_at is not None and is_number(row.cell(field.unit_at)) for field in self._fields
            ):
                raise InputError(
                    f"{self._table.place(row.line)} has more cells than the header: if a comma marks decimals "
                    "there, put the value in quotes or separate the cells with semicolons"
                )
            return "more cells than the header has columns"
        if self._times.timed and time is None:
            return "no date with a time of day (--time-of-day gives one)"
        if not self._times.timed and not sample:
            return "no sample name"
        if any(word in row.cell(self._at["sample_type"]).lower() for word in _CONTROLS):
            return "a quality-control sample"
        if row.cell(self._at["medium"]).lower() not in ("", "water"):
            return "not a sample of water"
        return "rejected by the laboratory" if row.cell(self._at["status"]).lower() == "rejected" else ""

    def _entry(self, row: Row, field: _Field, time: int | None, sample: str) -> Entry | None:
        text, qualifier = row.cell(field.value), row.cell(field.censored_at)
        censored = (
            "<"
            if qualifier.lower() in _TRUE[:2]
            and field.censored_at is not None
            and "censor" in self._header.cells[field.censored_at].lower()
            else read_qualifier(qualifier)
        )
        if is_missing(text) and not censored:
            if field.analyte_at is not None:
                self._notes.leave_out("row", "no value", self._table.place(row.line))
            return None
        value = LabValue(None) if is_missing(text) else read_value(text, self._mark)
        name, unit = field.name, field.unit
        if field.analyte_at is not None:
            spelled = unprotect(row.cell(field.analyte_at))
            name, in_name = split_header(spelled) if find_concentration(spelled[:200])[0] else (spelled, "")
            unit = in_name or unit
            name, unit = self._renamed(spelled) or (name, unit)
        unit = (value and value.unit) or unprotect(row.cell(field.unit_at)) or unit
        place = f"{self._table.place(row.line)}: {quote(name)} {quote(text or qualifier)}"
        if value is None:
            return self._omit("not a number", place)
        censored, number = value.censored or censored, value.number
        if number is None and censored:
            limit = read_value(row.cell(field.limit_at), self._mark)
            number, unit = limit and limit.number, row.cell(self._at["limit_unit"]) or unit
        if number is None:
            return self._omit(
                "beyond a limit that the sheet does not give" if censored else "a code for no value", place
            )
        basis = row.cell(self._at["basis"])
        basis = f"as {basis}" if basis and not basis.lower().startswith("as") else basis
        try:
            analyte, kept, factor = standardise(
                with_fraction(f"{name} {basis}".strip(), row.cell(self._at["fraction"])), unit
            )
        except InputError as error:
            return self._omit(str(error), place)
        if not math.isfinite(number := float(f"{number * factor:.15g}") if factor != 1 else number):
            return self._omit("not a number", place)
        if (name, unit) not in self._explained:
            self._explain(name, unit, analyte, kept, factor)
        withdrawn = row.cell(self._at["withdrawn"]).lower() in _TRUE
        result = LabResult(analyte, number, kept, time, sample, censored, withdrawn)
        return Entry(
            result,
            row.cell(self._at["site"]),
            self._table,
            row.line,
            f"{fold(name)}|{fold(unit)}|{field.value}",
            factor != 1,
        )

    def _omit(self, why: str, place: str) -> None:
        self._notes.leave_out("value", why, place)

    def _renamed(self, spelled: str) -> tuple[str, str] | None:
        """--column also renames what a long sheet's analyte column holds."""
        return (
            self._header.renames.get(fold(spelled)) and split_header(self._header.renames[fold(spelled)])
        ) or None

    def _explain(self, name: str, unit: str, analyte: str, kept: str, factor: float) -> None:
        self._explained.add((name, unit))
        times = f", multiplied by {factor:.6g}" * (factor != 1)
        self._notes.understand(
            f"{quote(name)}{f' in {unit}' * bool(unit)} is {analyte}{f' in {kept}' * bool(kept)}{times}"
        )
        if kept and not unit:
            self._notes.caution(f"{analyte} has no unit in {self._table.name}, so {kept} is assumed")
        if (
            analyte in ("no3", "no2")
            and bare(name).startswith("nitr")
            and "no" not in fold(f"{name} {unit}")
            and self._at["basis"] is None
        ):
            self._notes.caution(
                f"{quote(name)} is taken as the ion ({analyte}); if it is as N, give --column {analyte}_n={name}"
            )

    def _long_fields(self) -> list[_Field]:
        header = self._header
        self._explained: set[tuple[str, str]] = set()
        analyte, value = header.find("analyte"), header.find("value")
        if value is None:
            value = next(
                (
                    at
                    for at in header.free()
                    if bare(split_header(header.cells[at])[0]) in ("value", "result", "concentration")
                ),
                None,
            )
        if analyte is None or value is None:
            return []
        header.claimed |= {analyte, value}
        unit, censored, limit = map(header.claim, ("unit", "censored", "limit"))
        return [_Field(value, "", split_header(header.cells[value])[1], analyte, unit, censored, limit)]

    def _may_be_analyte(self, column: int) -> bool:
        cell = self._header.cells[column]
        return column in self._header.told or not (
            is_bookkeeping(cell) or bare(cell).startswith(("status", "sample", "unit", "serial"))
        )

    def _wide_fields(self) -> list[_Field]:
        header = self._header
        fields: dict[str, _Field] = {}
        for column in header.free():
            cell = header.told.get(column, header.cells[column])
            name, unit = split_header(cell)
            if column in header.told:
                unit = unit or split_header(header.cells[column])[1]
            elif (about := companion(cell)) and (owner := _owner(fields, about[0])):
                if about[1]:
                    fields[owner] = replace(fields[owner], **{f"{about[1]}_at": column})  # type: ignore[arg-type]
                    header.claimed.add(column)
                continue
            elif (
                not self._may_be_analyte(column)
                or not bare(name)
                or not self._holds_values(column, is_known(name))
            ):
                continue
            fields[f"{column} {bare(name)}"] = _Field(column, name, unit)
            header.claimed.add(column)
        shared_unit = header.claim("unit")
        return [
            field if field.unit or field.unit_at is not None else replace(field, unit_at=shared_unit)
            for field in fields.values()
        ]

    def _holds_values(self, column: int, known: bool) -> bool:
        cells = [cell for row in self._rows[:2000] if not is_missing(cell := row.cell(column))]
        return known or 2 * sum(read_value(cell, ".") is not None for cell in cells) > len(cells)


def _owner(fields: dict[str, _Field], name: str) -> str | None:
    return next(
        (key for key in reversed(fields) if not name or key.partition(" ")[2] == bare(split_header(name)[0])),
        None,
    )
