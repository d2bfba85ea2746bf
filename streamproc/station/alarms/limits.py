"""The alarm for a concentration above its limit, or above a rung in a ladder of classes."""

from functools import partial
from typing import NamedTuple

from streamproc.domain.alarms import AlarmKind
from streamproc.domain.flags import FAILED
from streamproc.domain.readings import Readings
from streamproc.station.alarms.debouncer import Debouncer, Patience, Turn
from streamproc.station.context import StationContext
from streamproc.station.settings import Limit

_PATIENCE = Patience(on=2, off=3)
_DEADBAND = 0.05  # of the limit


class _Rung(NamedTuple):
    limit: Limit
    clears_below: float
    latch: Debouncer

    def is_pulled(self, lowest: float, highest: float) -> bool:
        """Whether values in this range may turn it. NaN may."""
        return not (lowest >= self.clears_below if self.latch.active else highest <= self.limit.above)


class LimitAlarms:
    def __init__(self, book: StationContext) -> None:
        self._book = book
        self._ladders: dict[str, list[_Rung]] = {}
        # Classes may share a limit, and a latch must see each frame once. The later class is the worse.
        ordered = sorted(book.settings.limits, key=lambda limit: limit.above)
        for name, limit in {_name(limit): limit for limit in ordered}.items():
            latch = book.frames.limits.setdefault(name, Debouncer())
            rung = _Rung(limit, limit.above - _DEADBAND * abs(limit.above), latch)
            self._ladders.setdefault(limit.analyte, []).append(rung)

    def follow(self, readings: Readings, times: list[int]) -> list[Turn]:
        turns = []
        for analyte, ladder in self._ladders.items():
            if analyte in readings.analytes:
                row = readings.analytes.index(analyte)
                values = readings.value[row].tolist()
                if not _is_settled(ladder, values):
                    turns += self._climb(ladder, times, values, readings.reasons[row].tolist())
        return turns

    def _climb(
        self, ladder: list[_Rung], times: list[int], values: list[float], reasons: list[int]
    ) -> list[Turn]:
        turns = []
        for time, value, reason in zip(times, values, reasons, strict=True):
            if reason & FAILED:
                continue
            turned = [rung.latch.follow(rung.is_pulled(value, value), 1, _PATIENCE) for rung in ladder]
            if any(frame is not None for frame in turned):
                exceeded = [rung.limit for rung in ladder if rung.latch.active]
                limit = exceeded[-1] if exceeded else ladder[0].limit
                turns.append(Turn(time, partial(self._announce, limit, bool(exceeded), value)))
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
        latches = self._book.frames.limits
        for name in sorted(latches.keys() - set(map(_name, self._book.settings.limits))):
            del latches[name]
            analyte = name.rpartition(">")[0]
            if not any(rung.latch.active for rung in self._ladders.get(analyte, ())):
                self._book.clear_alarm(AlarmKind.LIMIT_EXCEEDED, analyte, "the limit was changed")


def _name(limit: Limit) -> str:
    return f"{limit.analyte}>{float(limit.above)!r}"


def _is_settled(ladder: list[_Rung], values: list[float]) -> bool:
    """The usual case, found cheaply. A NaN that `min` passes over is a failed reading, which counts for nothing."""
    lowest, highest = min(values), max(values)
    return not any(rung.latch.streak or rung.is_pulled(lowest, highest) for rung in ladder)
