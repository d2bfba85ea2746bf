"""Lists on standard output, for people or for programs."""

import re
from collections.abc import Iterable, Mapping, Sequence

from streamproc.domain.numbers import format_number

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")


def plain(text: str) -> str:
    """Users' text, with nothing left in it that could steer a terminal."""
    return _CONTROL.sub(" ", text)


def print_json(content: object) -> None:
    import msgspec

    print(msgspec.json.format(msgspec.json.encode(content)).decode())


def print_rows(rows: Iterable[Mapping[str, object]], as_json: bool = False, empty: str = "None.") -> None:
    """Rows with the same keys, as a table that leaves out empty columns."""
    rows = list(rows)
    if as_json:
        print_json(rows)
    elif not rows:
        print(empty)
    else:
        columns = [[name, *(_cell(row[name]) for row in rows)] for name in rows[0]]
        _print_columns([column for column in columns if any(column[1:])])


def _cell(value: object) -> str:
    if isinstance(value, float):
        return format_number(value)
    if isinstance(value, bool):
        return "yes" if value else ""
    return "" if value is None else plain(str(value))


def _print_columns(columns: Sequence[Sequence[str]]) -> None:
    widths = [max(map(len, column)) for column in columns]
    for cells in zip(*columns, strict=True):
        print("  ".join(cell.ljust(width) for cell, width in zip(cells, widths, strict=True)).rstrip())
