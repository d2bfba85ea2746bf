"""The alarm for a concentration above its limit, or above a rung in a ladder of classes."""

from functools import partial
from typing import NamedTuple

from streamproc.domain.arrays import Floats, Reasons, Times
from streamproc.domain.flags import NO_VALUE, PROBE_FAULTS, Reason
from streamproc.domain.readings import Readings
from streamproc.domain.records import AlarmKind
from streamproc.station.latch import Latch, Turn, follow_named
from streamproc.station.logbook import Logbook
from streamproc.station.settings import Limit

_FAILED = (PROBE_FAULTS | NO_VALUE) & ~int(Reason.FOULED)
_FRAMES = (2, 3)  # in a row, to turn the alarm on and to turn it off
_DEADBAND = 0.05  # of the limit
_OFF = Latch()


class _Rung(NamedTuple):
    limit: Limit
    name: str
    clears_below: float


class LimitWatch:
    def __init__(self, book: Logbook, latches: dict[str, Latch]) -> None:
        self._book, self._latches = book, latches
        self.ladders: dict[str, list[_Rung]] = {}
        for limit in sorted(book.settings.limits, key=lambda limit: limit.above):
            ladder, name = self.ladders.setdefault(limit.analyte, []), f"{limit.analyte}>{limit.above!r}"
            # Classes may share a limit, and a latch must see each frame once. The later class is the worse.
            ladder[:] = [rung for rung in ladder if rung.name != name]
            ladder.append(_Rung(limit, name, limit.above - _DEADBAND * abs(limit.above)))

    def follow(self, readings: Readings, times: Times) -> list[Turn]:
        turns = []
        for row, analyte in enumerate(readings.analytes):
            if (ladder := self.ladders.get(analyte)) and not self._is_settled(ladder, readings.value[row]):
                turns += self._follow(ladder, times, readings.value[row], readings.reasons[row])
        return turns

    def _is_settled(self, ladder: list[_Rung], values: Floats) -> bool:
        """The usual case, found cheaply: no value pulls against any rung's state."""
        lowest, highest = float(values.min()), float(values.max())
        for rung in ladder:
            latch = self._latches.get(rung.name, _OFF)
            if latch.streak or not (
                lowest >= rung.clears_below if latch.active else highest <= rung.limit.above
            ):
                return False
        return True

    def _follow(self, ladder: list[_Rung], times: Times, values: Floats, reasons: Reasons) -> list[Turn]:
        counted = (reasons & _FAILED) == 0
        times, values = times[counted], values[counted]
        held = {rung: self._latches.get(rung.name, _OFF).active for rung in ladder}
        turned: dict[int, dict[_Rung, bool]] = {}
        for rung in ladder:
            above, below = values > rung.limit.above, values < rung.clears_below
            for at, on in follow_named(self._latches, rung.name, above, below, _FRAMES):
                turned.setdefault(at, {})[rung] = on
        turns: list[Turn] = []
        for at in sorted(turned):
            held |= turned[at]
            exceeded = [rung.limit for rung in ladder if held[rung]]
            limit = exceeded[-1] if exceeded else ladder[0].limit
            turns.append((int(times[at]), partial(self._announce, limit, bool(exceeded), values[at])))
        return turns

    def _announce(self, limit: Limit, exceeded: bool, value: float) -> None:
        kind, analyte = AlarmKind.LIMIT_EXCEEDED, limit.analyte
        standing = self._book.state.tracks[analyte].standing
        reading = f"{analyte} was {value:.3g} {standing.unit if standing else ''}".strip()
        named = f"{limit.name or 'the limit'} ({limit.above:g})"
        if exceeded:
            self._book.raise_alarm(kind, analyte, f"{reading}, above {named}", again=True)
        else:
            self._book.clear_alarm(kind, analyte, f"{reading}, back under {named}")

    def forget_removed(self) -> None:
        """End the alarms of limits that are no longer in the settings."""
        names = {rung.name for ladder in self.ladders.values() for rung in ladder}
        for name in sorted(self._latches.keys() - names):
            del self._latches[name]
            analyte = name.rpartition(">")[0]
            if not any(self._latches.get(rung.name, _OFF).active for rung in self.ladders.get(analyte, ())):
                self._book.clear_alarm(AlarmKind.LIMIT_EXCEEDED, analyte, "the limit was changed")
