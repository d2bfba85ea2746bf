"""Tables whose wavelengths run down: two-column exports, Ocean Optics, Cary, JASCO, a column per spectrum."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import PurePath

import numpy as np

from streamproc.domain.arrays import Floats, Mask
from streamproc.domain.concentration import fold
from streamproc.formats.notes import Notes, located, quote
from streamproc.formats.read_options import ReadOptions
from streamproc.formats.spectra.column_layout import SEARCHED_ROWS, ColumnLayout, find_wavelength_column
from streamproc.formats.spectra.quantities import (
    MISSING_CHANNEL,
    choose_conversion,
    named_quantity,
    quantity_above,
)
from streamproc.formats.spectra.traces import Trace, in_nanometres, onto_grid
from streamproc.formats.tables.headers import bare
from streamproc.formats.tables.row_blocks import block_of_rows
from streamproc.formats.tables.row_filter import is_summary
from streamproc.formats.tables.spreadsheet_text import unprotect
from streamproc.formats.tables.table import Table
from streamproc.formats.times.spelling import read_clock, split_time

_ONLY_A_QUANTITY = re.compile(
    r"|abs|(?:\d+mm)?absorbance|m?au|od|t|r|transmi\w+|reflect\w+|counts?|intensity|irradiance|values?|y"
    r"|吸光度|透过率"
)
_POINTS = re.compile(r"(?:npoints|number of pixels in (?:processed )?spectrum)\W+(\d{1,6})\b")


def read_columns(table: Table, options: ReadOptions, notes: Notes) -> list[Trace]:
    """Nothing, if the table is not of this kind."""
    if not (start := find_wavelength_column(list(islice(table.rows(), SEARCHED_ROWS)))):
        return []
    layout = ColumnLayout(table, *start, notes)
    if not layout.body:
        return []
    preamble = fold(" ".join(" ".join(row.cells[:4])[:200] for row in layout.above))
    _caution(table, layout, preamble, notes)
    mark = table.decimal_mark((cell for row in layout.body[:200] for cell in row.cells[:20]), options)
    with located(table.name):
        values, is_text = block_of_rows(layout.body).numbers(np.arange(layout.width), mark)
    pairs = layout.pair(_numeric_columns(table, layout, values, is_text, notes))
    stated, traces = quantity_above(layout.above), []
    status = next((row for row in layout.headers if _is_status(row.cell(min(pairs)))), None)
    for axis, columns in pairs.items():
        measured = np.isfinite(values[:, axis])
        own = values[:, columns]
        if np.isfinite(own[~measured]).any():
            raise layout.unpaired(axis)
        label = " ".join(layout.labels(axis) + re.findall(r"xunits \S+", preamble))
        wavelengths = in_nanometres(values[measured, axis], label)
        grid, spectra = onto_grid(wavelengths, own[measured], table.name, notes)
        for column, spectrum in zip(columns, spectra.T, strict=True):
            said = map(named_quantity, filter(_states_quantity, reversed(layout.labels(column))))
            conversion = choose_conversion(next(filter(None, said), stated), spectrum, options)
            # Cary writes a sample's name above its wavelengths.
            beside = axis if len(pairs) > 1 else None
            name = _name(
                [row.cell(column) or row.cell(beside) for row in layout.headers if row is not status]
            )
            traces.append(Trace(name, grid, spectrum, conversion, status.cell(column) if status else ""))
    return list(_named_after_file(table, _without_summaries(table, traces, notes)))


def _caution(table: Table, layout: ColumnLayout, preamble: str, notes: Notes) -> None:
    cells = layout.body[0].cells
    halves = len(cells) == layout.width == 4 and all(map(str.isdecimal, cells[:2] + cells[3:]))
    if halves and table.delimiter == "," and not layout.headers:
        notes.caution(
            f"{table.name}: read as three spectra; if commas mark decimals, separate with semicolons"
        )
    if (points := _POINTS.search(preamble)) and int(points[1]) > len(layout.body):
        notes.caution(f"{table.name} is cut off: it has {len(layout.body)} of its {points[1]} values")


def _numeric_columns(
    table: Table, layout: ColumnLayout, values: Floats, is_text: Mask, notes: Notes
) -> list[int]:
    """The columns that hold numbers. The others, and text among numbers, are reported."""
    numeric = [not np.isnan(column).all() for column in values.T]
    for column, words in enumerate(is_text.T):
        if not numeric[column]:
            if words.any() or any(layout.labels(column)):
                notes.leave_out("column", "no numbers", f"{table.name} column {column + 1}")
        elif words.any():
            row = layout.body[int(words.argmax())]
            place = f"{table.place(row.line)}: {quote(row.cell(column))}"
            notes.leave_out("cell", MISSING_CHANNEL, place, int(words.sum()))
    return [column for column, has_numbers in enumerate(numeric) if has_numbers]


def _is_status(label: str) -> bool:
    return bare(label).startswith("status")


def _states_quantity(label: str) -> bool:
    """A sample may be called "dark river": only a label that is no more than a quantity, or has a unit, counts."""
    word = bare(label)
    return bool(_ONLY_A_QUANTITY.fullmatch(word) or re.search(r"[(\[%/]", label) or word in ("dark", "scope"))


def _name(labels: Sequence[str]) -> str:
    """A column's time or, failing that, its first label that is more than a quantity."""
    if stamps := [label for label in labels if split_time(label) and not label.isdecimal()]:
        return " ".join([stamps[0], *list(filter(read_clock, labels))[:1]])
    for label in labels:
        lettered = len(label) == 1 and not named_quantity(label)  # samples R, S and T
        if lettered or not _ONLY_A_QUANTITY.fullmatch(bare(label)):
            return unprotect(label)
    return ""


def _without_summaries(table: Table, traces: list[Trace], notes: Notes) -> list[Trace]:
    samples = [trace for trace in traces if not is_summary(trace.name)]
    for trace in traces:
        if samples and is_summary(trace.name):
            notes.leave_out("column", "a summary of other spectra", f"{table.name}: {quote(trace.name)}")
    return samples or traces


def _named_after_file(table: Table, traces: list[Trace]) -> Iterator[Trace]:
    """Spectra without a name take their sheet's, unless that is a default such as Sheet1, or their file's."""
    own_name = table.sheet and not re.fullmatch(r"\D+1", table.sheet)
    stem = table.sheet if own_name else PurePath(table.source.name).stem
    several, number = sum(not trace.name and trace.conversion.usable for trace in traces) > 1, 0
    for trace in traces:
        if several and not trace.name and trace.conversion.usable:
            number += 1
            yield replace(trace, name=f"{stem} {number}")
        else:
            yield replace(trace, name=trace.name or stem)
