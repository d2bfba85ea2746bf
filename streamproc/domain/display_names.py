"""The names by which the console and the reports call analytes and sensors."""

from streamproc.domain.sensors import SENSOR_UNITS

ANALYTE_NAMES = {
    "cod_mn": "COD (Mn)",
    "cod_dissolved": "Dissolved COD",
    "no3_n": "Nitrate-N",
    "no2_n": "Nitrite-N",
    "nox_n": "NOx-N",
    "nh4_n": "Ammonium-N",
    "po4_p": "Phosphate-P",
    "no3": "Nitrate (as NO3)",
    "no2": "Nitrite (as NO2)",
    "nox": "NOx",
    "nh4": "Ammonium (as NH4)",
    "po4": "Phosphate (as PO4)",
} | {name: name.upper() for name in ("cod", "doc", "toc", "tss", "bod", "tn", "tp")}
_SENSOR_NAMES = {name: name.capitalize() for name in SENSOR_UNITS} | {"do": "Dissolved oxygen", "ph": "pH"}


def display_name(name: str) -> str:
    """A name of the user's own is shown as it is."""
    return ANALYTE_NAMES.get(name) or _SENSOR_NAMES.get(name, name)
