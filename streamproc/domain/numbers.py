"""Numbers as people read them."""

import math

NO_NUMBER = "–"


def format_number(value: float | None, digits: int = 3) -> str:
    """Rounded to significant digits, though never inside the whole part: 0.0123, 4.50, 12,345."""
    if value is None or not math.isfinite(value):
        return NO_NUMBER
    if value == 0:
        return "0"
    scientific = f"{value:.{digits - 1}e}"
    exponent = int(scientific.partition("e")[2])
    return f"{value:,.{max(digits - 1 - exponent, 0)}f}" if -6 < exponent < 12 else scientific


def format_share(share: float | None, decimals: int = 0) -> str:
    """A share of one, in per cent."""
    return NO_NUMBER if share is None or not math.isfinite(share) else f"{share:z,.{decimals}%}"
