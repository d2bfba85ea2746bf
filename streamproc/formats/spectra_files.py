"""Spectra from files and folders, in whatever layout they were saved."""

from collections.abc import Iterator
from itertools import islice

import numpy as np

from streamproc.domain.errors import InputError
from streamproc.domain.spectra import Spectra, concatenate
from streamproc.domain.times import EARLIEST
from streamproc.formats.jcamp_dx import read_jcamp
from streamproc.formats.notes import Notes, OtherKind, quote, reported
from streamproc.formats.own_estimates import refuse_estimates
from streamproc.formats.reading_options import DEFAULTS, ReadOptions
from streamproc.formats.sources import Paths, Source, list_sources
from streamproc.formats.spectra_columns import SEARCHED_ROWS, find_wavelength_column, read_columns
from streamproc.formats.spectra_rows import SpectraRows, find_wavelength_row
from streamproc.formats.tables import Table, TextTable, each_table
from streamproc.formats.time_order import Feed, merge
from streamproc.formats.traces import Trace, as_spectra


def read_spectra(paths: Paths, options: ReadOptions = DEFAULTS, notes: Notes | None = None) -> list[Spectra]:
    """A batch for each grid and unit, in order of time. What is left out is logged, or put in `notes`."""
    groups: dict[object, list[Spectra]] = {}
    for batch in stream_spectra(paths, options, notes):
        groups.setdefault((batch.grid, batch.unit, batch.times is None), []).append(batch)
    batches = [_in_order(concatenate(parts)) for parts in groups.values()]
    return sorted(batches, key=lambda batch: EARLIEST if batch.times is None else int(batch.times[0]))


def stream_spectra(
    paths: Paths, options: ReadOptions = DEFAULTS, notes: Notes | None = None
) -> Iterator[Spectra]:
    """The same spectra in batches of bounded size.

    Files are merged by time. Where the clock steps far back inside a large file, those rows come as late
    frames would.
    """
    with reported(notes) as notes:
        sources = list_sources(paths)
        feeds = [
            Feed(
                source.name,
                _start(source, options) if len(sources) > 1 else 0,
                _batches(source, options, notes),
            )
            for source in sources
        ]
        found = False
        for batch in merge(feeds, notes):
            found = True
            yield batch
        if not found:
            where = sources[0].name if len(sources) == 1 else f"any of the {len(sources)} files"
            raise InputError("; ".join([f"there are no spectra in {where}", *notes.lines()[:4]]))


def open_spectra(table: Table, options: ReadOptions, notes: Notes) -> SpectraRows | list[Trace]:
    head = table.head()
    refuse_estimates(table, head, "spectra")
    if isinstance(table, TextTable) and any(row.cells[0].upper().startswith("##TITLE") for row in head):
        return read_jcamp(table, options, notes)
    if (row := find_wavelength_row(head)) is not None:
        return SpectraRows(table, head, row, options, notes)
    if start := find_wavelength_column(list(islice(table.rows(), SEARCHED_ROWS))):
        if traces := read_columns(table, *start, options, notes):
            return traces
    begins = f"it begins {quote(' '.join(head[0].cells))}" if head else "it is empty"
    raise OtherKind(f"{table.name} holds no spectra: no row or column has wavelengths in nm ({begins})")


def table_batches(
    name: str, found: SpectraRows | list[Trace], options: ReadOptions, notes: Notes
) -> Iterator[Spectra]:
    if isinstance(found, list):
        usable = [trace for trace in found if trace.conversion.usable]
        if not usable:
            raise OtherKind(f"{name} holds {found[0].conversion.refusal}")
        for trace in found:
            if not trace.conversion.usable:
                notes.leave_out("spectrum", trace.conversion.refusal, f"{name}: {quote(trace.name)}")
        yield from as_spectra(usable, name, options, notes)
        return
    if not found.conversion.usable:
        raise OtherKind(f"{name} holds {found.conversion.refusal}")
    for column in found.header.free():
        notes.leave_out("column", "not part of a spectrum", found.header.label(column))
    batches = found.batches()
    if (first := next(batches, None)) is None:
        if found.empty:
            notes.leave_out("file", "only a header, with no rows under it", name)
    elif first.times is not None and np.sum(np.diff(first.times) < 0) > len(first) // 4:
        found.table.source.check_size()  # newest first, or shuffled: the merge needs it in order
        yield from merge([Feed(name, EARLIEST, iter([batch])) for batch in (first, *batches)], notes)
    else:
        yield first
        yield from batches


def _batches(source: Source, options: ReadOptions, notes: Notes) -> Iterator[Spectra]:
    def read(table: Table) -> Iterator[Spectra]:
        return table_batches(table.name, open_spectra(table, options, notes), options, notes)

    return each_table(source, options, notes, read)


def _start(source: Source, options: ReadOptions) -> int:
    first = next(_batches(source, options, Notes()), None)
    return EARLIEST if first is None or first.times is None else int(first.times.min())


def _in_order(batch: Spectra) -> Spectra:
    if batch.times is None or np.all(np.diff(batch.times) > 0):
        return batch
    return batch.take(np.argsort(batch.times, kind="stable"))
