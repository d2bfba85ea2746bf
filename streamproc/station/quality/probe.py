"""Which probe a station's frames come from, and what its own status means."""

import re
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple
from unicodedata import normalize
from zlib import crc32

from streamproc.domain.grid import Grid
from streamproc.domain.spectra import Spectra
from streamproc.domain.times import DAY, EARLIEST

_LONGEST_STRAY = DAY  # a probe that is back sooner never left: the frames between were strays
_FORMER_KEPT = 4
_SOUND = re.compile(
    r"|(0x)?0+([.,]0+)?|ok|okay|good|normal|valid|true|pass(ed)?|ready|running|measuring|online|none|n/?a|nan|-"
    r"|no[ _-]?(error|fault)s?|正常"
)


@dataclass(frozen=True, slots=True)
class Probe:
    serial: str = ""
    grid: str = ""

    def after(self, spectra: Spectra) -> "Probe":
        """The probe once these frames are seen. Frames that give no serial leave it as it was."""
        serial, grid = spectra.serial or self.serial, _describe(spectra.grid)
        return self if serial == self.serial and grid == self.grid else Probe(serial, grid)

    def change_to(self, later: "Probe") -> str:
        """In words; empty if nothing that was known has changed."""
        if self.serial and later.serial != self.serial:
            return f"the probe's serial changed from {self.serial} to {later.serial}"
        if self.grid and later.grid != self.grid:
            return f"the probe's wavelengths changed from {self.grid} to {later.grid}"
        return ""

    def known_to(self, calibrated_on: Grid) -> tuple["Probe", ...]:
        """What a model that trusts this probe takes for its own: this may have been a stray first frame."""
        return self, Probe(self.serial, _describe(calibrated_on))

    def is_among(self, known: tuple["Probe", ...]) -> bool:
        return any(not probe.change_to(self) for probe in known)

    def has_grid(self, grid: Grid) -> bool:
        return self.grid == _describe(grid)


class FormerProbe(NamedTuple):
    probe: Probe
    since: int
    until: int


@dataclass(frozen=True, slots=True)
class ProbeChanges:
    """Since when the frames have come from the present probe."""

    since: int = EARLIEST
    former: tuple[FormerProbe, ...] = ()

    def after(self, time: int, before: Probe, present: Probe) -> "ProbeChanges":
        recent = [one for one in self.former if time - one.until < _LONGEST_STRAY]
        since = min((one.since for one in recent if present.is_among((one.probe,))), default=time)
        return ProbeChanges(since, (*recent[1 - _FORMER_KEPT :], FormerProbe(before, self.since, time)))


@lru_cache(maxsize=256)
def _describe(grid: Grid) -> str:
    first, last = grid.wavelengths[[0, -1]]
    return f"{len(grid)} channels of {first:g}-{last:g} nm ({crc32(grid.key):08x})"


@lru_cache(maxsize=256)
def reports_fault(status: str) -> bool:
    """Makers have many words for a fault and few for its absence, so an unknown one counts as a fault."""
    return not _SOUND.fullmatch(normalize("NFKC", status).lower().strip().rstrip(".!。"))
