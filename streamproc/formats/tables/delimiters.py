"""Which mark separates the cells of a text file. `csv.Sniffer` is misled by titles and by decimal commas."""

import re
from collections.abc import Sequence

_NUMBER = r"[<>]?[+-]?(?:\d+(?:[.,]\d*)?|[.,]\d+)(?:[eE][+-]?\d+)?"
_QUOTED_WORDS = re.compile(r'"(?![\d.,+-]+")[^"]*"')


def _number_between(mark: str) -> re.Pattern[str]:
    return re.compile(rf'(?:^|[{mark}]) *"?{_NUMBER}"? *(?:[{mark}]|$)')


# In order of preference. Spaces and commas come last, since cells hold them too.
_SEPARATED_NUMBER = {
    **{mark: _number_between(mark) for mark in "\t;|"},
    " ": re.compile(rf"(?:^| )(?:{_NUMBER} +){{2}}|^ *{_NUMBER} +{_NUMBER} *$"),
    ",": _number_between(","),
}


def find_delimiter(lines: Sequence[str]) -> str:
    """The mark that sets numbers apart in most lines or, where there are no numbers, that most lines have."""
    lines = [_QUOTED_WORDS.sub("x", line).strip(" ") for line in lines]
    scores = {}
    for mark, pattern in _SEPARATED_NUMBER.items():
        scores[mark] = sum(1 for line in lines if mark in line and pattern.search(line))
        if 2 * scores[mark] > len(lines):
            return mark
    if not any(scores.values()):
        scores = {mark: sum(mark in line for line in lines) for mark in "\t;|,"}
    return next((mark for mark, score in scores.items() if 2 * score > max(scores.values())), " ")
