"""What a spectrum's values are, and the way from there to absorbance."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from functools import lru_cache

import numpy as np

from streamproc.domain.arrays import Absorbance, Floats
from streamproc.domain.concentration import fold
from streamproc.domain.units import AbsorbanceUnit, per_metre_factor
from streamproc.formats.reading_options import ReadOptions
from streamproc.formats.tables import Row


class Quantity(StrEnum):
    PER_METRE = "absorbance in Abs/m"
    PER_CENTIMETRE = "absorbance in Abs/cm"
    AU = "absorbance in AU"
    PERCENT = "transmittance in %"
    FRACTION = "transmittance"
    COUNTS = "raw detector counts"
    IRRADIANCE = "irradiance"
    REFLECTANCE = "reflectance"
    ABSORPTIVITY = "molar absorptivity (epsilon or its logarithm)"
    OTHER = "a quantity other than absorbance"
    UNSTATED = "processed values of an unstated kind (transmittance, reflectance, irradiance or counts)"


_OPTIONS = dict(zip(("abs/m", "abs/cm", "au", "%t", "t"), Quantity, strict=False))
_ABSORBANCE = (Quantity.PER_METRE, Quantity.PER_CENTIMETRE, Quantity.AU)
_TRANSMITTANCE = (Quantity.PERCENT, Quantity.FRACTION)
_WORDS = (
    (Quantity.IRRADIANCE, r"radiance|[um]?w ?/ ?c?m\^?2|辐照"),
    (Quantity.COUNTS, r"\bcounts?\b|intensit|\bcps\b|^(?:scope|dark|energy)\b|强度"),
    (Quantity.REFLECTANCE, r"reflect|% ?r\b|\br ?%|反射"),
    (Quantity.ABSORPTIVITY, r"epsilon|absorptivit|ε"),
    (Quantity.PERCENT, r"% ?t\b|\bt ?\(?%|transmi.*(?:%|percent)|(?:%|percent).*transmi|透[过射光].*%"),
    (Quantity.FRACTION, r"transmi(?:tt|ss)|透[过射光]"),
    (Quantity.PER_CENTIMETRE, r"(?:abs|au|\b1) ?/ ?cm\b"),
    (Quantity.PER_METRE, r"(?:abs|au|\b1) ?/ ?m\b|\bm\^?-1|per met"),
    (Quantity.AU, r"\bau\b|\babs\b|absorbance|optical density|^od$|吸光度"),
)
_KEY = re.compile(
    r"(?:y ?(?:units?|mode|axis)|(?:data|photometric|measur\w+) mode|units?|quantity)\b\W*?([%\w].*)"
)
_OCEAN_OPTICS = re.compile(r"spectrasuite data file|ooibase32|>>>+ ?begin")


@lru_cache(maxsize=256)
def named_quantity(label: str) -> Quantity | None:
    label = fold(label[:200]).replace("_", " ")
    return next((quantity for quantity, words in _WORDS if re.search(words, label)), None)


def quantity_above(rows: Sequence[Row]) -> Quantity | None:
    """What the lines above the values say that they are."""
    lines = [fold(" ".join(filter(None, row.cells[:8]))[:200]) for row in rows]
    for line in lines:
        if (said := _KEY.match(line)) and (quantity := named_quantity(said[1])):
            return quantity
    text = "\n".join(lines)
    if not _OCEAN_OPTICS.search(text):
        return next(filter(None, map(named_quantity, re.findall(r"[(\[](.*?)[)\]]", text))), None)
    # Ocean Optics' software does not record its mode, though OceanView names its files after it.
    if (node := re.search(r"data from (.*) node", text)) and (quantity := named_quantity(node[1])):
        return quantity
    if re.search(r"collection area|joule", text):
        return Quantity.IRRADIANCE
    return Quantity.COUNTS if "reference spectrum present: no" in text else Quantity.UNSTATED


@dataclass(frozen=True, slots=True)
class Conversion:
    quantity: Quantity
    path_mm: float | None
    authority: str

    @property
    def usable(self) -> bool:
        return self.quantity in _ABSORBANCE + _TRANSMITTANCE

    @property
    def unit(self) -> AbsorbanceUnit:
        per_length = self.quantity in (Quantity.PER_METRE, Quantity.PER_CENTIMETRE)
        return AbsorbanceUnit.PER_METRE if per_length or self.path_mm else AbsorbanceUnit.AU

    @property
    def refusal(self) -> str:
        if self.quantity is Quantity.UNSTATED:
            return f"{self.quantity}, not absorbance; if they are transmittance, give --unit %T"
        return f"{self.quantity}, not absorbance; export absorbance or transmittance from the instrument"

    def __str__(self) -> str:
        path = f", over {self.path_mm:g} mm" if self.path_mm else ""
        return f"values are {self.quantity}{path} ({self.authority})"

    def apply(self, values: Floats) -> Absorbance:
        """No light, and what float32 cannot hold, become missing channels."""
        with np.errstate(all="ignore"):
            if self.quantity in _TRANSMITTANCE:
                values = -np.log10(values / (100 if self.quantity is Quantity.PERCENT else 1))
            if self.quantity is Quantity.PER_CENTIMETRE:
                values = values * 100
            elif self.path_mm:
                values = values * per_metre_factor(self.path_mm)
            absorbance = values.astype(np.float32)
        absorbance[np.isinf(absorbance)] = np.nan
        return absorbance


def choose_conversion(
    stated: Quantity | None, some: Floats, options: ReadOptions, path_mm: float | None = None
) -> Conversion:
    """Weigh the file's word, the user's and the size of `some` of the values."""
    told = _OPTIONS.get(options.unit or "")
    path_mm = path_mm or options.path_mm
    alike = any(stated in kind and told in kind for kind in (_ABSORBANCE, _TRANSMITTANCE))
    if told and (stated in (None, Quantity.UNSTATED) or alike):
        quantity, authority = told, "from --unit"
    elif stated is None:
        quantity, authority = (Quantity.AU if path_mm else Quantity.PER_METRE), "assumed; see --unit"
    else:
        quantity, authority = stated, "as the file says"
    if quantity in (*_TRANSMITTANCE, Quantity.UNSTATED) and (finite := np.abs(some[np.isfinite(some)])).size:
        median, high = np.percentile(finite, [50, 80])
        if median > 300:  # three times all the light
            quantity, authority = Quantity.COUNTS, "by their size"
        elif quantity is Quantity.FRACTION and high > 2 and told is not quantity:
            quantity = Quantity.PERCENT
        elif quantity is Quantity.UNSTATED and high < 3:
            quantity, authority = Quantity.AU, "by their size"
    per_length = quantity in (Quantity.PER_METRE, Quantity.PER_CENTIMETRE)
    return Conversion(quantity, None if per_length else path_mm, authority)
