"""Analytes' names and the units their values are kept in."""

from streamproc.domain.errors import InputError


def standardise(analyte: str, unit: str) -> tuple[str, str, float]:
    """The analyte's own name, the unit it is kept in, and the factor that takes a value there."""
    name = analyte.strip().lower()
    if not name:
        raise InputError("a lab result needs an analyte")
    return name, unit.strip(), 1.0
