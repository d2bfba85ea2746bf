"""Tables whose wavelengths run down: two-column exports, Ocean Optics, Cary, JASCO, a column per spectrum."""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import takewhile
from pathlib import PurePath

import numpy as np

from streamproc.domain.analytes import is_known
from streamproc.domain.arrays import Floats
from streamproc.domain.concentration import fold
from streamproc.domain.errors import InputError
from streamproc.formats.cell_blocks import block_of_rows
from streamproc.formats.headers import bare, names_wavelength
from streamproc.formats.notes import Notes, quote
from streamproc.formats.numerals import is_number, to_number
from streamproc.formats.quantities import choose_conversion, named_quantity, quantity_above
from streamproc.formats.reading_options import ReadOptions
from streamproc.formats.spreadsheet_text import unprotect
from streamproc.formats.tables import Row, Table
from streamproc.formats.time_spelling import read_clock, split_time
from streamproc.formats.traces import Trace, onto_grid

SEARCHED_ROWS = 300  # PerkinElmer's exports have some ninety lines above the values
_RUN = 5
_ONLY_A_QUANTITY = re.compile(
    r"|abs|absorbance|au|od|t|r|transmi\w+|reflect\w+|counts?|intensity|irradiance|values?|y|吸光度|透过率"
)
_POINTS = re.compile(r"(?:npoints|number of pixels in (?:processed )?spectrum)\W+(\d{1,6})\b")


def find_wavelength_column(rows: Sequence[Row]) -> tuple[int, int] | None:
    """The row and the column where a run of wavelengths starts."""
    for index in range(len(rows) - 2):
        for column in range(min(4, len(rows[index].cells) - 1)):
            run = [to_number(row.cell(column), ",") or 0 for row in rows[index : index + _RUN]]
            if "." in rows[index].cell(column):
                run = [to_number(row.cell(column), ".") or 0 for row in rows[index : index + _RUN]]
            if not all(100 <= nm <= 60_000 for nm in run):
                continue
            steps = np.diff(run)
            if not (np.all(steps > 0) or np.all(steps < 0)):
                continue
            above = rows[max(0, index - 3) : index]
            if any(names_wavelength(row.cell(column)) for row in above):
                return index, column
            headers = [cell for row in above[-1:] for cell in row.cells]
            if len(run) < _RUN or any(rows[index].cells[:column]) or any(map(is_known, headers)):
                return None
            return None if "analyte" in map(bare, headers) else (index, column)
    return None


def read_columns(table: Table, start: int, left: int, options: ReadOptions, notes: Notes) -> list[Trace]:
    rows = table.all_rows()
    above, width = rows[:start], max(len(row.cells) for row in rows[start : start + _RUN])
    # Lines of settings above a two-column export are no headers, though they have two cells.
    headers = [row for row in above[-4:] if _is_header(row, left, width, row is above[-1])]
    axes = [left] + [
        column
        for column in range(left + 2, width - 1)
        if is_number(rows[start].cell(column))
        and (
            any(
                names_wavelength(row.cell(column)) and not named_quantity(row.cell(column))
                for row in headers[-1:]
            )
            or all(row.cell(column) == row.cell(left) for row in rows[start : start + _RUN])
        )
    ]
    body = _body(table, rows[start:], axes, notes)
    mark = table.decimal_mark((cell for row in body[:200] for cell in row.cells[:20]), options)
    if (
        table.delimiter == ","
        and not headers
        and width == 4
        and all(map(str.isdecimal, body[0].cells[:2] + body[0].cells[3:]))
    ):
        notes.caution(
            f"{table.name}: read as three spectra; if commas mark decimals, separate with semicolons"
        )
    try:
        values, wordy = block_of_rows(body).numbers(np.arange(left, width), mark)
    except InputError as error:
        raise InputError(f"{table.name}: {error}") from None
    preamble = fold(" ".join(" ".join(row.cells[:4])[:200] for row in above))
    if (points := _POINTS.search(preamble)) and int(points[1]) > len(body):
        notes.caution(f"{table.name} is cut off: it has {len(body)} of its {points[1]} values")
    stated = quantity_above(above)
    traces = []
    for axis, end in zip(axes, [*axes[1:], width], strict=True):
        measured = np.isfinite(values[:, axis - left])
        label = " ".join([row.cell(axis) for row in headers] + re.findall(r"xunits \S+", preamble))
        wavelengths = in_nanometres(values[measured, axis - left], label)
        grid, spectra = onto_grid(
            wavelengths, values[measured, axis - left + 1 : end - left], table.name, notes
        )
        for column, spectrum in enumerate(spectra.T, axis + 1):
            words = wordy[:, column - left]
            if np.isnan(spectrum).all():
                if words.any() or any(row.cell(column) for row in headers):
                    notes.leave_out("column", "no numbers", f"{table.name} column {column + 1}")
                continue
            if words.any():
                row = body[int(words.argmax())]
                place = f"{table.place(row.line)}: {quote(row.cell(column))}"
                notes.leave_out("cell", "not a number, so the channel is missing", place, int(words.sum()))
            labels = [row.cell(column) for row in reversed(headers)]
            said = (named_quantity(text) for text in labels if _states_quantity(text))
            conversion = choose_conversion(next(filter(None, said), stated), spectrum, options)
            status = next(
                (row.cell(column) for row in headers if bare(row.cell(left)).startswith("status")), ""
            )
            name = _name(headers, column, axis if len(axes) > 1 else None)
            traces.append(Trace(name, grid, spectrum, conversion, status))
    stem = (
        table.sheet
        if table.sheet and not re.fullmatch(r"\D+1", table.sheet)
        else PurePath(table.source.name).stem
    )
    unnamed = [trace for trace in traces if not trace.name and trace.conversion.usable]
    names = {id(trace): f"{stem} {number}" for number, trace in enumerate(unnamed, 1) if len(unnamed) > 1}
    return [replace(trace, name=trace.name or names.get(id(trace), stem)) for trace in traces]


def in_nanometres(positions: Floats, label: str) -> Floats:
    if re.search(r"cm\^?-1|1/cm|wavenumber", label := fold(label)):
        return 1e7 / np.where(positions > 0, positions, np.nan)
    return positions * 1000 if re.search(r"micromet|\bum\b", label) else positions


def _is_header(row: Row, left: int, width: int, last: bool) -> bool:
    corner, filled = row.cell(left), sum(map(bool, row.cells[left:]))
    if width - left > 2:
        return 2 * filled >= width - left - 1 and filled > 1
    known = names_wavelength(corner) or bare(corner) in ("", "x", "sample", "time", "datetime", "status")
    return (
        bool(row.cell(left + 1))
        and known
        and (last or bare(corner) != "time" or bool(split_time(row.cell(left + 1))))
    )


def _states_quantity(text: str) -> bool:
    """A sample may be called "dark river": only a label that is no more than a quantity, or has a unit, counts."""
    return bool(
        _ONLY_A_QUANTITY.fullmatch(bare(text))
        or re.search(r"[(\[%/]", text)
        or bare(text) in ("dark", "scope")
    )


def _name(headers: Sequence[Row], column: int, axis: int | None) -> str:
    cells = [
        row.cell(column) or row.cell(axis) for row in headers if not bare(row.cells[0]).startswith("status")
    ]
    stamps = [cell for cell in cells if split_time(cell) and not cell.isdecimal()]
    if stamps:
        return " ".join([stamps[0], *[cell for cell in cells if read_clock(cell)][:1]])
    names = (cell for cell in cells if not (named_quantity(cell) and _ONLY_A_QUANTITY.fullmatch(bare(cell))))
    return unprotect(
        next((name for name in names if not _ONLY_A_QUANTITY.fullmatch(bare(name)) or len(name) == 1), "")
    )


def _body(table: Table, rows: list[Row], axes: list[int], notes: Notes) -> list[Row]:
    def has_wavelength(row: Row) -> bool:
        return any(is_number(row.cell(axis)) for axis in axes) and len(row.cells) > axes[0] + 1

    body = list(takewhile(has_wavelength, rows))
    if rest := [row for row in rows[len(body) :] if not row.cell(0).startswith(">>>")]:
        if find_wavelength_column(rest[:SEARCHED_ROWS]):
            raise InputError(
                f"{table.place(rest[0].line)}: {quote(' '.join(rest[0].cells))} interrupts the values: remove "
                "it or, if another spectrum follows, give that a file of its own"
            )
        torn = len(rest) == 1 and is_number(rest[0].cell(axes[0]))
        why = "torn, with its last values cut off" if torn else "text below the values"
        notes.leave_out("row", why, table.place(rest[0].line), len(rest))
    return body
