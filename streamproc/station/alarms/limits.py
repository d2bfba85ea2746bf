"""The alarm for an analyte or a sensor that is beyond a limit, or beyond the limit of one of several classes."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import NamedTuple

from streamproc.domain.alarms import Alarm, AlarmKind
from streamproc.domain.flags import FAILED
from streamproc.domain.readings import Readings
from streamproc.domain.times import format_minute
from streamproc.station.alarms.debouncer import Debouncer, Delays, Transition
from streamproc.station.context import StationContext
from streamproc.station.settings import Limit

_DELAYS = Delays(on=2, off=3)
_DEADBAND = 0.05  # of the limit, or of the range between a minimum and a maximum if that is less
# Their zeros are arbitrary, so a share of the limit means little.
_WIDEST_DEADBAND = {"ph": 0.1, "level": 0.05}


class _Threshold(NamedTuple):
    limit: Limit
    clears_at: float
    debouncer: Debouncer

    def is_opposed(self, lowest: float, highest: float) -> bool:
        """Whether values in this range may switch its debouncer. NaN may."""
        if not self.debouncer.active:
            return not (self.limit.below <= lowest and highest <= self.limit.above)
        return not (highest <= self.clears_at if self.limit.is_minimum else lowest >= self.clears_at)


class LimitAlarms:
    """Late frames have debouncers of their own: they can raise the alarm, but cannot end one of the present."""

    def __init__(self, context: StationContext, late: bool = False) -> None:
        self._context, self._late = context, late
        debouncers = context.frames.late_limits if late else context.frames.limits
        self._thresholds: dict[str, list[_Threshold]] = {}
        # Classes may share a limit, and a debouncer must see each frame once. The later class is the worse.
        ordered = sorted(context.settings.limits, key=lambda limit: limit.severity)
        for name, limit in {_name(limit): limit for limit in ordered}.items():
            threshold = _Threshold(
                limit, _clears_at(limit, ordered), debouncers.setdefault(name, Debouncer())
            )
            self._thresholds.setdefault(limit.analyte, []).append(threshold)

    def follow(self, readings: Readings, times: list[int]) -> list[Transition]:
        transitions = []
        for analyte, thresholds in self._thresholds.items():
            if analyte in readings.analytes:
                row = readings.analytes.index(analyte)
                values = readings.value[row].tolist()
                if not _is_settled(thresholds, values):
                    champion = self._context.state.analytes[analyte].champion
                    failed = [bool(reasons & FAILED) for reasons in readings.reasons[row].tolist()]
                    unit = champion.unit if champion else ""
                    transitions += self.follow_series(analyte, unit, times, values, failed)
        return transitions

    def follow_series(
        self, name: str, unit: str, times: Sequence[int], values: Sequence[float], failed: Sequence[bool]
    ) -> list[Transition]:
        """Follow the values of any analyte or sensor, in time order. Failed ones count for nothing."""
        thresholds, transitions = self._thresholds.get(name, []), []
        for time, value, has_failed in zip(times, values, failed, strict=True):
            if has_failed:
                continue
            turned = [
                threshold.limit
                for threshold in thresholds
                if threshold.debouncer.follow(threshold.is_opposed(value, value), 1, _DELAYS) is not None
            ]
            if turned:
                exceeded = [threshold.limit for threshold in thresholds if threshold.debouncer.active]
                # After a swing from one side to the other, both are on for a moment.
                worst = [limit for limit in exceeded if limit.is_exceeded_by(value)] or exceeded
                reading = f"{name} was {float(f'{value:.3g}'):g} {unit}".strip()
                limit = worst[-1] if worst else turned[0]
                transitions.append(
                    Transition(time, partial(self._announce, limit, bool(worst), reading, time))
                )
        return transitions

    def _announce(self, limit: Limit, exceeded: bool, reading: str, time: int) -> None:
        kind, analyte = AlarmKind.LIMIT_EXCEEDED, limit.analyte
        named = f"{limit.name or 'the limit'} ({limit.value:g})"
        if self._late:
            if self._is_exceeded_now(analyte):
                return
            reading += f" in a late frame dated {format_minute(time)} UTC"
        if exceeded:
            text = f"{reading}, {limit.side} {named}"
            self._context.raise_alarm(
                kind, analyte, text, again=True, late_frame=time if self._late else None, limit=_bound(limit)
            )
        else:
            side = "over" if limit.is_minimum else "under"
            self._context.clear_alarm(kind, analyte, f"{reading}, back {side} {named}")

    def take_over_from_late(self, series: str, continued: bool) -> None:
        """Its values of the present decide from here on. `continued` says that the late ones were such too."""
        frames = self._context.frames
        for name, late in frames.late_limits.items():
            if (late.active or (continued and late.streak)) and _series(name) == series:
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
            analyte = _series(name)
            if not self._is_exceeded_now(analyte):
                self._context.clear_alarm(AlarmKind.LIMIT_EXCEEDED, analyte, "the limit was changed")

    def _is_exceeded_now(self, analyte: str) -> bool:
        debouncers = self._context.frames.limits
        return any(debouncers[_name(own.limit)].active for own in self._thresholds.get(analyte, ()))


def _bound(limit: Limit) -> tuple[str, float]:
    return limit.side, float(limit.value)


def limits_in_alarm(limits: Sequence[Limit], alarm: Alarm, value: float) -> list[Limit]:
    """Of one series' limits, give the one that its active alarm names, and the milder ones on that side.

    If that limit has since been changed, or the alarm is of release 0.1.0 and names none, the latest value decides.
    """
    for worst in limits:
        if alarm.limit == _bound(worst):
            return [
                one
                for one in limits
                if one == worst or (one.side == worst.side and one.is_exceeded_by(worst.value))
            ]
    return [one for one in limits if one.is_exceeded_by(value)]


def _name(limit: Limit) -> str:
    return f"{limit.analyte}{'<' if limit.is_minimum else '>'}{float(limit.value)!r}"


def _series(name: str) -> str:
    return name.replace("<", ">").rpartition(">")[0]


def debouncers_of(debouncers: Mapping[str, Debouncer], series: str) -> list[Debouncer]:
    """Pick those of one analyte or sensor from a station's saved debouncers of limits."""
    return [debouncer for name, debouncer in debouncers.items() if _series(name) == series]


def end_limit_alarm(context: StationContext, analyte: str, why: str) -> None:
    """An analyte without a model has no readings that could end its alarm, unless a sensor has its name."""
    if analyte not in context.sensor_names:
        for debouncers in (context.frames.limits, context.frames.late_limits):
            for debouncer in debouncers_of(debouncers, analyte):
                debouncer.active, debouncer.streak = False, 0
        context.clear_alarm(AlarmKind.LIMIT_EXCEEDED, analyte, why)


def _clears_at(limit: Limit, limits: Sequence[Limit]) -> float:
    opposite = (one for one in limits if one.analyte == limit.analyte and one.side != limit.side)
    scale = min([abs(limit.value), *(abs(limit.value - one.value) for one in opposite)])
    deadband = min(_DEADBAND * scale, _WIDEST_DEADBAND.get(limit.analyte, scale))
    return limit.value + deadband if limit.is_minimum else limit.value - deadband


def _is_settled(thresholds: list[_Threshold], values: list[float]) -> bool:
    """The usual case, found cheaply. A NaN that `min` passes over is a failed reading, which counts for nothing."""
    lowest, highest = min(values), max(values)
    return not any(
        threshold.debouncer.streak or threshold.is_opposed(lowest, highest) for threshold in thresholds
    )
