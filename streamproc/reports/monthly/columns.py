"""What a report's table is, and the names by which it calls analytes and sensors."""

from collections.abc import Callable, Iterable
from datetime import date
from typing import Literal, NamedTuple

from streamproc.domain.display_names import display_name
from streamproc.reports.monthly.station_month import StationMonth

Cell = str | float | date | None
Row = tuple[Cell, ...]
Kind = Literal["text", "number", "exact", "count", "hours", "share", "time", "date"]


class Column(NamedTuple):
    heading: str
    kind: Kind = "text"


class Table(NamedTuple):
    """Its rows leave the station out. The page gives each station its own, and the workbook joins them."""

    title: str  # also a sheet's name, so at most 31 characters
    columns: tuple[Column, ...]
    rows: Callable[[StationMonth], Iterable[Row]]
    empty: str = ""  # what the page says in its place; with nothing to say, it is left out


def columns(*described: str) -> tuple[Column, ...]:
    """Read columns such as "Mean:number". One without a kind holds text."""
    return tuple(Column(*text.split(":")) for text in described)  # type: ignore[arg-type]


def quantity(month: StationMonth, name: str, kind: str = "analyte") -> str:
    """Name an analyte or a sensor as a reader knows it. A station may have both under one name."""
    twin = kind == "sensor" and ("analyte", name) in month.daily
    return display_name(name) + " (sensor)" * twin
