"""The alarm for a concentration above its limit, or above the limit of one of several classes."""

from functools import partial
from typing import NamedTuple

from streamproc.domain.alarms import AlarmKind
from streamproc.domain.flags import FAILED
from streamproc.domain.readings import Readings
from streamproc.domain.times import format_minute
from streamproc.station.alarms.debouncer import Debouncer, Delays, Transition
from streamproc.station.context import StationContext
from streamproc.station.settings import Limit

_DELAYS = Delays(on=2, off=3)
_DEADBAND = 0.05  # of the limit


class _Threshold(NamedTuple):
    limit: Limit
    clears_below: float
    debouncer: Debouncer

    def is_opposed(self, lowest: float, highest: float) -> bool:
        """Whether values in this range may switch its debouncer. NaN may."""
        return not (lowest >= self.clears_below if self.debouncer.active else highest <= self.limit.above)


class LimitAlarms:
    """Late frames have debouncers of their own: they can raise the alarm, but cannot end one of the present."""

    def __init__(self, context: StationContext, late: bool = False) -> None:
        self._context, self._late = context, late
        debouncers = context.frames.late_limits if late else context.frames.limits
        self._thresholds: dict[str, list[_Threshold]] = {}
        # Classes may share a limit, and a debouncer must see each frame once. The later class is the worse.
        ordered = sorted(context.settings.limits, key=lambda limit: limit.above)
        for name, limit in {_name(limit): limit for limit in ordered}.items():
            debouncer = debouncers.setdefault(name, Debouncer())
            threshold = _Threshold(limit, limit.above - _DEADBAND * abs(limit.above), debouncer)
            self._thresholds.setdefault(limit.analyte, []).append(threshold)

    def follow(self, readings: Readings, times: list[int]) -> list[Transition]:
        transitions = []
        for analyte, thresholds in self._thresholds.items():
            if analyte in readings.analytes:
                row = readings.analytes.index(analyte)
                values = readings.value[row].tolist()
                if not _is_settled(thresholds, values):
                    transitions += self._follow_values(
                        thresholds, times, values, readings.reasons[row].tolist()
                    )
        return transitions

    def _follow_values(
        self, thresholds: list[_Threshold], times: list[int], values: list[float], reasons: list[int]
    ) -> list[Transition]:
        transitions = []
        for time, value, reason in zip(times, values, reasons, strict=True):
            if reason & FAILED:
                continue
            turned = [
                threshold.debouncer.follow(threshold.is_opposed(value, value), 1, _DELAYS)
                for threshold in thresholds
            ]
            if any(frame is not None for frame in turned):
                exceeded = [threshold.limit for threshold in thresholds if threshold.debouncer.active]
                limit = exceeded[-1] if exceeded else thresholds[0].limit
                transitions.append(
                    Transition(time, partial(self._announce, limit, bool(exceeded), value, time))
                )
        return transitions

    def _announce(self, limit: Limit, exceeded: bool, value: float, time: int) -> None:
        kind, analyte = AlarmKind.LIMIT_EXCEEDED, limit.analyte
        champion = self._context.state.analytes[analyte].champion
        reading = f"{analyte} was {value:.3g} {champion.unit if champion else ''}".strip()
        named = f"{limit.name or 'the limit'} ({limit.above:g})"
        if self._late:
            if self._is_exceeded_now(analyte):
                return
            reading += f" in a late frame dated {format_minute(time)} UTC"
        if exceeded:
            self._context.raise_alarm(kind, analyte, f"{reading}, above {named}", again=True)
        else:
            self._context.clear_alarm(kind, analyte, f"{reading}, back under {named}")

    def take_over_from_late(self, continued: bool) -> None:
        """Frames of the present decide from here on. `continued` says that the late frames were such too."""
        frames = self._context.frames
        for name, late in frames.late_limits.items():
            if late.active or (continued and late.streak):
                own = frames.limits[name]
                if not own.active:
                    own.active, own.streak = late.active, 0 if late.active else late.streak
                late.active, late.streak = False, 0

    def forget_removed(self) -> None:
        """End the alarms of limits that are no longer in the settings."""
        frames = self._context.frames
        for name in sorted(frames.limits.keys() - set(map(_name, self._context.settings.limits))):
            del frames.limits[name]
            frames.late_limits.pop(name, None)
            analyte = name.rpartition(">")[0]
            if not self._is_exceeded_now(analyte):
                self._context.clear_alarm(AlarmKind.LIMIT_EXCEEDED, analyte, "the limit was changed")

    def _is_exceeded_now(self, analyte: str) -> bool:
        debouncers = self._context.frames.limits
        return any(debouncers[_name(own.limit)].active for own in self._thresholds.get(analyte, ()))


def _name(limit: Limit) -> str:
    return f"{limit.analyte}>{float(limit.above)!r}"


def _is_settled(thresholds: list[_Threshold], values: list[float]) -> bool:
    """The usual case, found cheaply. A NaN that `min` passes over is a failed reading, which counts for nothing."""
    lowest, highest = min(values), max(values)
    return not any(
        threshold.debouncer.streak or threshold.is_opposed(lowest, highest) for threshold in thresholds
    )
