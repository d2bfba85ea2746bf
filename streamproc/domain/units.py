"""Units of absorbance."""

import math
from enum import StrEnum

from streamproc.domain.errors import InputError

IMPOSSIBLE = 1e6  # Abs/m; a logger's code for overflow, such as 9.9e37, is a missing channel


class AbsorbanceUnit(StrEnum):
    PER_METRE = "abs/m"
    AU = "au"


def per_metre_factor(path_mm: float) -> float:
    """What turns absorbance over a path of this length into Abs/m."""
    if not (math.isfinite(path_mm) and 0.01 <= path_mm <= 10_000):
        raise InputError(f"a path length of {path_mm:g} mm is not plausible: give the optical path in mm")
    return 1000.0 / path_mm
