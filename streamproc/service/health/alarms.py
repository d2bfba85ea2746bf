"""The list of all kinds of alarm, and the monitor that evaluates the service's own."""

import sqlite3
from collections.abc import Iterator
from contextlib import suppress
from pkgutil import resolve_name

from streamproc.domain.alarms import Alarm, AlarmDefinition, AlarmKind, Cause, Urgency
from streamproc.domain.errors import InputError
from streamproc.service.config import Config
from streamproc.service.faults import Faults
from streamproc.service.health.checks.backlog import BacklogCheck
from streamproc.service.health.checks.check import AlarmCheck, AlarmState, CheckContext
from streamproc.service.live_alarms import confirm_lasting_alarms, note_uptime
from streamproc.service.sinks.registry import SINK_TYPES
from streamproc.store.database import SERVICE, Store
from streamproc.store.integrity import is_unwritable
from streamproc.store.records import add_record, stations_with_alarm

_CHECKS = (
    "streamproc.service.health.checks.silence:SilenceCheck",
    "streamproc.service.health.checks.silent_sensors:SilentSensorCheck",
    "streamproc.service.health.checks.disk:DiskCheck",
    "streamproc.service.health.checks.unknown_names:UnknownNameCheck",
    "streamproc.service.health.checks.session:ConflictCheck",
    "streamproc.service.health.checks.session:GapCheck",
    "streamproc.service.health.checks.faults:UnwritableCheck",
    "streamproc.service.health.checks.faults:DamageCheck",
    "streamproc.service.health.checks.faults:BackupCheck",
    "streamproc.service.health.checks.faults:ProcessingCheck",
    "streamproc.service.health.checks.refused:RefusedCheck",
)


def _new_checks() -> list[AlarmCheck]:
    return [*(resolve_name(name)() for name in _CHECKS), *map(BacklogCheck, SINK_TYPES)]


# Of two with the same urgency, the earlier is shown first: a silent station says nothing about the river.
_LISTED = (*(check.definition for check in _new_checks()), *(kind.definition for kind in AlarmKind))
# Refusals go last, since they may be the effect of another alarm's cause, such as a wrong clock.
DEFINITIONS = tuple(sorted(_LISTED, key=lambda definition: definition.kind == "messages_refused"))
STATION_ALARMS = [definition for definition in DEFINITIONS if definition.cause is not Cause.SERVICE]
SERVICE_ALARMS = [definition for definition in DEFINITIONS if definition.cause is Cause.SERVICE]
# Kinds of a station that the service also raises for itself, where no station is to blame.
SHARED_ALARMS = [one for one in STATION_ALARMS if one.kind in ("messages_refused", "processing_fault")]
_BY_KIND = {definition.kind: definition for definition in DEFINITIONS}


def definition_of(kind: str) -> AlarmDefinition:
    """A kind whose check has since been removed is taken for a warning about the probe."""
    return _BY_KIND.get(kind) or AlarmDefinition(kind, kind, Cause.PROBE, Urgency.WARNING, "")


def check_kind(kind: str) -> None:
    if kind not in _BY_KIND:
        raise InputError(f"{kind[:60]!r} is not a kind of alarm: use {', '.join(sorted(_BY_KIND))}")


class AlarmMonitor:
    def __init__(self, store: Store, config: Config, started: int, faults: Faults | None = None) -> None:
        self._faults = faults or Faults()
        self._store, self._config, self._started = store, config, started
        self._checks = _new_checks()

    def confirm_old_alarms(self, now: int, subscribed: bool) -> Iterator[None]:
        """There may be thousands, so it pauses after each."""
        with self._faults.contained(SERVICE, "the check of old alarms"):
            if subscribed:
                note_uptime(self._store, now)
            yield from confirm_lasting_alarms(self._store, self._config, now)

    def run_checks(self, now: int, subscribed: bool) -> None:
        """Record each alarm that has gone on or off. A check that fails holds up no other."""
        context = CheckContext(self._store, self._config, now, self._started, subscribed, self._faults)
        for check in self._checks:
            kind = check.definition.kind
            with self._faults.contained(SERVICE, work_of(kind)):
                active = stations_with_alarm(self._store, kind)
                states = check.evaluate(context, active)
                changes = [one for one in states if one.renewed or one.active != (one.station in active)]
                self._record(now, kind, [one for one in changes if not self._is_retired(one.station)])

    def _is_retired(self, station: int) -> bool:
        return self._config.is_retired(self._store.station_name(station))

    def _record(self, now: int, kind: str, changes: list[AlarmState]) -> None:
        """If they cannot be recorded together, each is tried alone, and the failure is raised afterwards."""
        if not changes:
            return
        try:
            with self._store.savepoint():
                for state in changes:
                    alarm = Alarm(now, kind, "", state.active, state.text, recorded=now)
                    add_record(self._store, state.station, alarm)
        except sqlite3.DatabaseError as error:
            if len(changes) > 1 and not is_unwritable(error):
                for state in changes:
                    with suppress(sqlite3.DatabaseError):
                        self._record(now, kind, [state])
            raise


def work_of(kind: str) -> str:
    """What a check's failure is noted under."""
    return f"the check for {kind}"
