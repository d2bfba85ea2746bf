"""Progress of long work, on standard error."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_LOG_EVERY_SECONDS = 10.0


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
