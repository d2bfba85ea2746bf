"""Parses numbers as people and spreadsheets write them."""

import math
import re
from collections.abc import Iterable

from streamproc.domain.errors import InputError

# Loggers' codes for no value.
PLACEHOLDERS = (-999.0, -999.9, -999.99, -9999.0, -9999.9, -9999.99, -99999.0, -999999.0)

_MISSING = frozenset(("", *"nan -nan +nan na n/a n.a. #n/a null none - -- --- – — / .".split()))  # noqa: SIM905
_PLAIN = re.compile(r"[+-]?(?:\d+[.,]?\d*|[.,]\d+)(?:[eE][+-]?\d+)?")
_GROUPED = re.compile(r"([+-]?[1-9]\d{0,2}([., '’])\d{3}(?:\2\d{3})*)(?:(?!\2)[.,](\d+))?")
_LOOKALIKES = str.maketrans("−–\u00a0\u202f\u2009．，", "--   .,")
LONGEST_NUMBER = 64


def to_number(text: str, mark: str | None = None) -> float | None:
    """Return the number in a cell, or None. `mark` is the file's decimal mark, which only settles forms like 1,234.

    >>> to_number("1,5"), to_number("1.234,5"), to_number("1,234", "."), to_number("high")
    (1.5, 1234.5, 1234.0, None)
    """
    if len(text) > LONGEST_NUMBER:
        return None
    if not text.isascii():
        text = text.translate(_LOOKALIKES)
    elif mark != "," and text.removeprefix("-").replace(".", "", 1).isdecimal():  # by far the commonest
        return float(text)
    if grouped := _GROUPED.fullmatch(text):
        whole, separator, fraction = grouped.groups()
        either = fraction is None and separator in ".," and whole.count(separator) == 1
        if either and separator == "," and mark is None:
            raise InputError(f"the comma in {text} may mark decimals or thousands: give --decimal , or .")
        if not either or separator != (mark or "."):
            return float(f"{whole.replace(separator, '')}.{fraction or 0}")
    if not _PLAIN.fullmatch(text):
        return None
    number = float(text.replace(",", "."))
    return number if math.isfinite(number) else None


def is_number(text: str) -> bool:
    return to_number(text, ".") is not None


def is_missing(text: str) -> bool:
    return text.lower() in _MISSING


def decimal_mark(cells: Iterable[str], delimiter: str) -> str | None:
    """Return the decimal mark that these cells use, or None if they show neither or both."""
    marks = set()
    for cell in set(cells):
        mark = "," if cell.rfind(",") > cell.rfind(".") else "."
        if mark not in marks and mark in cell and is_number(cell):
            grouped = _GROUPED.fullmatch(cell)
            # A spreadsheet separates with semicolons because its decimal mark is the comma.
            if not grouped or grouped[3] or (delimiter, mark, cell.count(mark)) == (";", ",", 1):
                marks.add(mark)
    return marks.pop() if len(marks) == 1 else None
