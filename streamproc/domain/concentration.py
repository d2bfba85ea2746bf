"""Units of concentration as laboratories spell them: mg/L, µg N/l, uMol/L, mg L-1, mg_l, ppm."""

import re
import unicodedata
from dataclasses import dataclass

_PREFIXES = {"": 1e3, "m": 1.0, "u": 1e-3, "micro": 1e-3, "mc": 1e-3, "milli": 1.0, "n": 1e-6}
_LITRES = {"l": 1.0, "liter": 1.0, "litre": 1.0, "dm3": 1.0, "ml": 1e-3, "m3": 1e3}
_SHORT = {"ppm": "mg/l", "ppb": "ug/l", "毫克/升": "mg/l", "微克/升": "ug/l"}
_BASIS = r"(?:n-?)?no[23](?:-?n)?|nh[34](?:-?n)?|po4(?:-?p)?|o2|[ncpo]"
_UNIT = re.compile(
    rf"(?<![a-z0-9])(?P<prefix>micro|milli|mc|[mun]?) ?(?P<amount>g|grams?|mol|moles?)"
    rf"[ _.-]?(?:\(?(?P<basis>{_BASIS})\)?)?"
    r"(?:\s?/\s?|[ _]per[ _]|[ _.·*]?)(?P<volume>liter|litre|dm3|ml|m3|l)(?:\^?-1|_1)?"
    r"(?:[ _-](?P<after>o2|c)(?!-))?(?![a-z0-9])"
)
_ALIAS = re.compile(rf"(?<![a-z0-9])(?:{'|'.join(_SHORT)})(?![a-z0-9])")
_LOST_MICRO = re.compile(r"[?\ufffd](?=g|mol)")  # what is left of µ in an encoding that lacks it
_PLAIN_LETTERS = str.maketrans("μ−–—‐", "u----")
_MOLAR = re.compile(r"(?<![A-Za-z0-9])([mun])M(?![A-Za-z0-9/])")  # only its case tells µM from µm


@dataclass(frozen=True, slots=True)
class Concentration:
    factor: float  # to mg/L, or to mmol/L if molar
    molar: bool
    basis: str  # what is weighed, if the unit says: the "n" of mg N/L
    spelled: str


def fold(text: str) -> str:
    """Text in lower case, with full-width forms, subscripts, µ and dashes made plain."""
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text).translate(_PLAIN_LETTERS)
    return " ".join(_MOLAR.sub(r"\1mol/l", text).lower().split())


def find_concentration(text: str) -> tuple[Concentration | None, str]:
    """The unit of concentration in a text, if there is one, and the rest of the text, folded."""
    text = _ALIAS.sub(lambda alias: _SHORT[alias[0]], _LOST_MICRO.sub("u", fold(text)))
    if not (match := _UNIT.search(text)):
        return None, text
    factor = _PREFIXES[match["prefix"]] / _LITRES[match["volume"]]
    basis = match["basis"] or match["after"] or ""
    unit = Concentration(factor, match["amount"].startswith("mol"), basis, match[0].strip())
    return unit, f"{text[: match.start()]} {text[match.end() :]}".strip()
