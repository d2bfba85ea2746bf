"""The operations on alarms that the commands, the console and other programs share."""

from collections.abc import Iterator
from dataclasses import dataclass

from msgspec.structs import replace

from streamproc.domain import times
from streamproc.domain.errors import InputError, NotFound
from streamproc.service.admin import commands
from streamproc.service.config import Config
from streamproc.service.health.alarms import check_kind, definition_of
from streamproc.store import alarms
from streamproc.store.alarms import Acknowledgement, Episode, Silence
from streamproc.store.database import Store

_LONGEST_NOTE = 2_000
_LONGEST_SILENCE = 366 * times.DAY  # a longer one is a mistyped year, or a station to retire


@dataclass(frozen=True, slots=True)
class ListedAlarm:
    number: int
    station: str
    kind: str
    analyte: str
    urgency: str
    cause: str
    since: int
    ended: int | None
    text: str  # the latest, while it was on
    old: bool  # old data raised it, so nobody was notified
    acknowledged: Acknowledgement | None  # since its text last changed
    history: list[Acknowledgement]  # all that were given or taken back
    silenced_until: int | None


def list_alarms(
    store: Store,
    station: str | None = None,
    active_only: bool = False,
    start: int = times.EARLIEST,
    end: int = times.LATEST,
) -> list[ListedAlarm]:
    """List the alarms that were on at some time in a period: the ended ones first, each group oldest first."""
    listed = alarms_by_number(store, station, active_only, start, end)
    return sorted(listed, key=lambda one: (one.ended is None, one.since))


def alarms_by_number(
    store: Store,
    station: str | None = None,
    active_only: bool = False,
    start: int = times.EARLIEST,
    end: int = times.LATEST,
    first: int | None = None,
    newest_first: bool = False,
) -> Iterator[ListedAlarm]:
    """Give the same alarms from the number `first`, in the order of their numbers or with the newest first."""
    silences, now = alarms.read_silences(store), times.now()
    found = alarms.episodes(store, station, active_only, start, end, first, newest_first)
    return (_listed(store, episode, silences, now) for episode in found)


def _find(store: Store, station: str | None, number: int) -> Episode:
    # A command is checked only here, and SQLite takes no number beyond 64 bits.
    found = next(alarms.episodes(store, station, first=number), None) if abs(number) < 2**62 else None
    if found is None or found.changes[0].id != number:
        raise NotFound(f"there is no alarm {number}: `streamproc alarms list` gives the numbers")
    return found


def _listed(store: Store, episode: Episode, silences: list[Silence], now: int) -> ListedAlarm:
    first, last = episode.changes[0], episode.changes[-1]
    known = definition_of(first.alarm.kind)
    quiet = (silence.end for silence in silences if not episode.end and silence.covers(last, now))
    return ListedAlarm(
        number=first.id,
        station=first.station,
        kind=first.alarm.kind,
        analyte=first.alarm.analyte,
        urgency=known.urgency.name.lower(),
        cause=known.cause.value,
        since=first.alarm.time,
        ended=episode.end.alarm.time if episode.end else None,
        text=last.alarm.text,
        old=last.alarm.old,
        acknowledged=alarms.standing_acknowledgement(store, last),
        history=[entry for change in episode.changes for entry in alarms.acknowledgements(store, change)],
        silenced_until=max(quiet, default=None),
    )


def chosen_alarms(store: Store, command: commands.AcknowledgeAlarms) -> list[alarms.StoredAlarm]:
    _check(command.kind, command.note)
    station = command.station or None
    found = [_find(store, station, number) for number in dict.fromkeys(command.numbers)]
    chosen = [
        episode.changes[-1]
        for episode in found or alarms.episodes(store, station, active_only=True)
        if alarms.matches(episode.changes[-1], command.station, command.kind, command.analyte)
        and (not command.undo or alarms.standing_acknowledgement(store, episode.changes[-1]))
    ]
    if not chosen:
        state = "acknowledged" if command.undo else "on"
        raise InputError(f"no such alarm is {state}: `streamproc alarms list` shows them")
    return chosen


def acknowledge(store: Store, command: commands.AcknowledgeAlarms) -> int:
    chosen = chosen_alarms(store, command)
    entry = Acknowledgement(times.now(), command.who, command.note, command.undo)
    for stored in chosen:
        alarms.add_acknowledgement(store, stored, entry)
    return len(chosen)


def add_silence(store: Store, config: Config, command: commands.AddSilence) -> int:
    _check(command.kind, command.note)
    if command.station and command.station not in config.stations:
        store.station(command.station)
    now = times.now()
    if not now < command.until <= now + _LONGEST_SILENCE:
        raise InputError(
            f"a silence must end in the coming year, unlike {times.format_minute(command.until)} UTC"
        )
    silence = Silence(
        command.station, command.kind, command.analyte, now, command.until, command.who, command.note
    )
    silences = [*alarms.read_silences(store), silence]
    alarms.save_silences(store, silences)
    return len(silences)


def end_silence(store: Store, command: commands.EndSilence) -> None:
    silences, place, now = alarms.read_silences(store), command.number - 1, times.now()
    if not 0 <= place < len(silences) or silences[place].end <= now:
        raise NotFound(f"no silence {command.number} is in force: `streamproc alarms silences` lists them")
    silences[place] = replace(silences[place], ended=now, ended_by=command.who)
    alarms.save_silences(store, silences)


def send_test(config: Config, who: str, only: str | None = None) -> dict[str, str]:
    """Send a test to each destination at once, from this process, and give what is wrong with each, or ""."""
    from streamproc.service.sinks.notifications.message import trial_message
    from streamproc.service.sinks.notifications.sender import Sender

    destinations = config.destinations
    if not destinations:
        raise InputError(
            "there is nobody to notify: add a [[notify]] section with a url to the configuration"
        )
    if only is not None and only not in destinations:
        raise InputError(f"there is no destination {only!r}, only {', '.join(destinations)}")
    sendings = {
        name: Sender(section.url).start(trial_message(config, name, who, times.now()))
        for name, section in destinations.items()
        if only in (None, name)
    }
    return {name: sending.result() for name, sending in sendings.items()}


def _check(kind: str, note: str) -> None:
    if kind:
        check_kind(kind)
    if len(note) > _LONGEST_NOTE:
        raise InputError(f"a note may have up to {_LONGEST_NOTE:,} characters")
