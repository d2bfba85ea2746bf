"""The alarm for a station that has stopped sending."""

from collections.abc import Iterator, Set

from streamproc.domain.alarms import AlarmDefinition, Cause, Urgency
from streamproc.domain.times import MINUTE, format_minute
from streamproc.service.health.checks.check import AlarmCheck, AlarmState, CheckContext

_GRACE = 2 * MINUTE  # after a start, for the frames that queued while the service was down


class SilenceCheck(AlarmCheck):
    definition = AlarmDefinition(
        "station_silent",
        "Station silent",
        Cause.PROBE,
        Urgency.ALARM,
        "Check its power and its link.",
        "Silent",
    )

    def evaluate(self, context: CheckContext, active: Set[int]) -> Iterator[AlarmState]:
        for station in context.store.stations():
            limit, heard = context.config.silent_after(station.name), station.heard or context.started
            silent = 0 < limit < context.now - heard
            if silent == (station.id in active):
                continue
            if not silent:
                text = "frames arrive again" if limit else "its frames are no longer expected"
                yield AlarmState(station.id, False, text)
            elif context.now - context.started > min(limit, _GRACE):
                text = f"no frame since {format_minute(heard)} UTC"
                text += "" if context.subscribed else "; the broker is unreachable"
                yield AlarmState(station.id, True, text)
