"""Choosing a table's rows by the value in a column: a multiplexer's valve, or one station of several."""

from collections.abc import Iterable
from functools import lru_cache

from streamproc.domain.concentration import fold
from streamproc.domain.errors import InputError
from streamproc.formats.headers import Header
from streamproc.formats.notes import Notes, listed
from streamproc.formats.numerals import to_number
from streamproc.formats.reading_options import ReadOptions
from streamproc.formats.tables import Column

NOT_CHOSEN = "not chosen by"
_SUMMARIES = {"total", "sum", "mean", "average", "avg", "median", "sd", "stdev", "合计", "平均", "平均值"}


class RowChoice:
    """`--where`. Values given for one column are alternatives; every column must match."""

    def __init__(self, header: Header, options: ReadOptions, site: int | None = None) -> None:
        self._name = header.name
        self._wanted: dict[int, set[str | float]] = {}
        self.absent = []
        for pair in options.where:
            name, value = (part.strip() for part in pair.split("=", 1))
            if (column := header.locate(name)) is None:
                self.absent.append(name)
            else:
                self._wanted.setdefault(column, set()).add(_comparable(value))
        if site is not None and options.site is not None:
            self._wanted[site] = {_comparable(options.site)}
        self._header = header
        header.claimed.update(self._wanted)

    def insist(self) -> None:
        """Refuse a table that lacks a column to choose by."""
        for name in self.absent:
            self._header.require(name)

    @property
    def columns(self) -> set[int]:
        return set(self._wanted)

    def chosen(self, column: Column, count: int, notes: Notes | None = None) -> list[bool]:
        keep = [True] * count
        for index, wanted in self._wanted.items():
            cells = column(index)
            matching = {cell for cell in set(cells) if _comparable(cell) in wanted}
            others = [cell for cell, kept in zip(cells, keep, strict=True) if kept and cell not in matching]
            if notes and others:
                why = f"{NOT_CHOSEN} {self._header.label(index)}"
                notes.leave_out("row", why, f"{self._name} has {listed(others)}", len(others))
            keep = [kept and cell in matching for cell, kept in zip(cells, keep, strict=True)]
        return keep


def _comparable(text: str) -> str | float:
    number = to_number(text, ".")
    return site_key(text) if number is None else number


@lru_cache(maxsize=1024)
def site_key(name: str) -> str:
    """Spellings of one station differ in case, width, spaces and a last full stop."""
    return fold(name).replace(" ", "").rstrip(".")


def is_summary(name: str) -> bool:
    """Whether a row's name marks it as the sum or the mean of the rows above."""
    return name.lower().rstrip(":.") in _SUMMARIES


def several_sites(name: str, sites: Iterable[str]) -> InputError:
    return InputError(
        f"{name} holds several stations ({listed(sites)}): choose one with --site NAME, or give --site all "
        "if one probe measured at them all"
    )
