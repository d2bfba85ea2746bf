"""What commands print: lists on standard output, and notes and progress on standard error."""

import re
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager

from streamproc.domain.numbers import format_number

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")
_LOG_EVERY_SECONDS = 10.0


def plain(text: str) -> str:
    """Users' text, with nothing left in it that could steer a terminal."""
    return _CONTROL.sub(" ", text)


def print_notes(*notes: str) -> None:
    for note in notes:
        print(plain(note), file=sys.stderr)


def print_skipped(why: str) -> None:
    print_notes(f"Skipped {why}")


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


@contextmanager
def progress_bar() -> Iterator[Callable[..., None]]:
    """Gives `progress(task, done, total=1)`. A terminal shows a bar, and a log gets a line now and then."""
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

    console = Console(stderr=True)
    columns = (
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TaskProgressColumn(),
        TimeElapsedColumn(),
    )
    bar = Progress(
        *columns, console=console, transient=True, redirect_stdout=False, disable=not console.is_terminal
    )
    row = bar.add_task("", total=1.0)
    logged = time.monotonic()

    def progress(task: str, done: float, total: float = 1) -> None:
        nonlocal logged
        if console.is_terminal:
            bar.update(row, description=task, completed=done / total)
        elif time.monotonic() - logged >= _LOG_EVERY_SECONDS:
            logged = time.monotonic()
            console.out(f"{task}: {done / total:.0%}", highlight=False)

    with bar:
        yield progress
