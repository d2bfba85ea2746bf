"""The accuracy that a user needs of an analyte's readings."""

import math
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np

from streamproc.domain.analytes import standardise
from streamproc.domain.arrays import Floats
from streamproc.domain.concentration import find_concentration
from streamproc.domain.errors import InputError

TWOFOLD = 2.0  # the accuracy that a concentration needs by default
_TURBIDITY_UNITS = ("fnu", "ntu", "ftu", "fau")  # concentrations of formazin
_EXAMPLES = "give a share as in 15%, an amount in the analyte's unit as in 2, or both as in '15% or 2'"


def is_concentration(unit: str) -> bool:
    """Whether the unit is that of a concentration, which cannot be negative and is judged by ratios."""
    return unit.lower() in _TURBIDITY_UNITS or find_concentration(unit)[0] is not None


@dataclass(frozen=True)
class Accuracy:
    """How far a reading may be off: by a share of its value or by an amount, whichever is greater."""

    share: float = 0.0
    amount: float = 0.0

    def __post_init__(self) -> None:
        if not (0 <= self.share < math.inf and 0 <= self.amount < math.inf and self.share + self.amount):
            raise InputError(f"an accuracy must be above zero: {_EXAMPLES}")

    @classmethod
    def parse(cls, given: "str | float | Accuracy") -> "Accuracy":
        """Read an accuracy as users write it.

        >>> Accuracy.parse("15% or 2")
        Accuracy(share=0.15, amount=2.0)
        """
        if isinstance(given, Accuracy):
            return given
        parts = [part.strip(" ±") for part in re.split(r"\bor\b", str(given))]
        try:
            [share] = [float(part[:-1]) / 100 for part in parts if part.endswith("%")] or [0.0]
            [amount] = [float(part) for part in parts if not part.endswith("%")] or [0.0]
        except ValueError:
            raise InputError(f"{given!r} is not an accuracy: {_EXAMPLES}") from None
        return cls(share, amount)

    def allowed(self, values: Floats) -> Floats:
        """The largest error that is acceptable at each value."""
        return np.maximum(self.share * np.abs(values), self.amount)

    def describe(self, unit: str) -> str:
        parts = [f"±{100 * self.share:g}%"] if self.share else []
        parts += [f"±{self.amount:g} {unit}".rstrip()] if self.amount else []
        return " or ".join(parts)


GivenAccuracies = Mapping[str, str | float | Accuracy]


def read_accuracies(
    given: GivenAccuracies | None, analytes: Iterable[str] | None = None
) -> dict[str, Accuracy]:
    """Parse accuracies by analyte. If `analytes` are given, an accuracy for any other is refused."""
    present = sorted(analytes or ())
    found = {
        name if name in present else standardise(name, "")[0]: Accuracy.parse(accuracy)
        for name, accuracy in (given or {}).items()
    }
    if analytes is not None and (absent := sorted(found.keys() - set(present))):
        raise InputError(f"an accuracy is set for {absent[0]}, but the analytes are {', '.join(present)}")
    return found
