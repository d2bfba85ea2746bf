"""Escapes text that a spreadsheet would run as a formula, and removes that escape."""

import re

_FORMULA = re.compile(r"'*(?:[\t\r\n]|\s*[=+\-@＝＋－＠])")


def protect(text: str) -> str:
    """Put a quote before text that starts like a formula."""
    return "'" + text if _FORMULA.match(text) else text


def unprotect(text: str) -> str:
    return text[1:] if text[:1] == "'" and _FORMULA.match(text) else text
