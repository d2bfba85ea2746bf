"""Tables with a row per value: a time or a sample, a wavelength, and the value."""

from collections.abc import Sequence
from itertools import compress

import numpy as np

from streamproc.domain.errors import InputError
from streamproc.formats.cell_blocks import block_of_rows
from streamproc.formats.headers import Header, names_wavelength
from streamproc.formats.notes import Notes
from streamproc.formats.quantities import choose_conversion, named_quantity
from streamproc.formats.reading_options import ALL_SITES, ReadOptions
from streamproc.formats.row_choice import RowChoice, several_sites
from streamproc.formats.row_times import names_time
from streamproc.formats.tables import Row, Table, column_of
from streamproc.formats.traces import Trace, onto_grid


def read_long(table: Table, head: Sequence[Row], options: ReadOptions, notes: Notes) -> list[Trace]:
    """Nothing, if the table is not of this kind."""
    for top in head:
        if (
            3 <= len(top.cells) <= 20
            and len(axes := [at for at, cell in enumerate(top.cells) if names_wavelength(cell)]) == 1
        ):
            break
    else:
        return []
    header = Header(top.cells, options, table.name)
    header.claimed.update(axes)
    keys = [at for at in header.free() if names_time(top.cells[at])][:2]
    if not keys and (sample := header.find("sample")) is not None:
        keys = [sample]
    header.claimed.update(keys)
    value = next((at for at in header.free() if named_quantity(top.cells[at])), header.find("value"))
    if not keys or value is None or not (rows := table.all_rows(top.line)):
        return []
    site = header.claim("site")
    choice = RowChoice(header, options, None if options.site == ALL_SITES else site)
    choice.insist()
    rows = list(compress(rows, choice.chosen(column_of(rows), len(rows), notes)))
    if options.site is None and len(sites := {row.cell(site) for row in rows} - {""}) > 1:
        raise several_sites(table.name, sorted(sites))
    if not rows:
        return []
    for column in set(header.free()) - {value}:
        notes.leave_out("column", "not part of a spectrum", header.label(column))
    mark = table.decimal_mark((cell for row in rows[:200] for cell in row.cells), options)
    try:
        numbers, _ = block_of_rows(rows).numbers(np.array([axes[0], value]), mark)
    except InputError as error:
        raise InputError(f"{table.name}: {error}") from None
    groups: dict[str, list[int]] = {}
    for index, (row, measured) in enumerate(zip(rows, np.isfinite(numbers[:, 0]).tolist(), strict=True)):
        if measured:
            groups.setdefault(" ".join(map(row.cell, keys)), []).append(index)
        else:
            notes.leave_out("row", "no wavelength", table.place(row.line))
    conversion = choose_conversion(named_quantity(top.cells[value]), numbers[:, 1], options)
    return [
        Trace(name, *onto_grid(numbers[some, 0], numbers[some, 1], table.name, notes), conversion)
        for name, some in groups.items()
    ]
