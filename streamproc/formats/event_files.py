"""A log of maintenance: a time, a kind and, if wanted, a text in each row."""

from collections.abc import Iterator

from streamproc.domain.errors import InputError
from streamproc.domain.events import Event, EventKind
from streamproc.formats.input_files import Paths, list_sources
from streamproc.formats.notes import Notes, OtherKind, quote, reported
from streamproc.formats.read_options import DEFAULTS, ReadOptions
from streamproc.formats.tables.files import each_table
from streamproc.formats.tables.headers import Header, bare
from streamproc.formats.tables.spreadsheet_text import unprotect
from streamproc.formats.tables.table import Table, column_of
from streamproc.formats.times.row_times import RowTimes

_KINDS = {bare(kind): kind for kind in EventKind}


def read_events(paths: Paths, options: ReadOptions = DEFAULTS, notes: Notes | None = None) -> list[Event]:
    """Return each event once, in order of time."""
    events: dict[str, Event] = {}
    with reported(notes) as kept:
        for source in list_sources(paths):
            for event in each_table(source, options, kept, lambda table: _events(table, options, kept)):
                if events.setdefault(event.key, event) is not event:
                    kept.leave_out("event", "a repeat", source.name)
    return sorted(events.values(), key=lambda event: event.time)


def _events(table: Table, options: ReadOptions, notes: Notes) -> Iterator[Event]:
    for top in table.head:
        header = Header(top.cells, options, table.name)
        if (kind_at := header.claim("kind")) is not None:
            break
    else:
        raise OtherKind(f"{table.name} is no log of events: it needs the columns time and kind")
    rows, text_at = table.all_rows(top.line), header.claim("text")
    times = RowTimes.of_rows(table, header, rows, options)
    if not times.found:
        raise OtherKind(f"{table.name} is no log of events: it has no time column")
    times.explain(notes)
    for column in header.free():
        notes.leave_out("column", "not part of an event", header.label(column))
    for row, time in zip(rows, times.read(column_of(rows), [row.line for row in rows]), strict=True):
        if time is None:
            notes.leave_out("row", "no date and time", table.place(row.line))
        elif kind := _KINDS.get(bare(row.cell(kind_at))):
            yield Event(time, kind, unprotect(row.cell(text_at)))
        else:
            kinds = ", ".join(EventKind)
            raise InputError(f"{table.place(row.line)}: {quote(row.cell(kind_at))} is not one of {kinds}")
