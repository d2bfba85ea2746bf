"""A station's state for people, read from its history without changing it."""

from dataclasses import dataclass

from streamproc.station.history import History
from streamproc.station.settings import StationSettings
from streamproc.station.state import STATE_NAME, AnalyteState, StationState, decode_state


@dataclass(frozen=True, slots=True)
class AnalyteSummary:
    analyte: str
    model: str  # "" while there is none
    unit: str
    previous: str  # where a rollback goes by default
    pinned: bool
    provisional: bool
    needed: int  # paired lab results still needed before the station calibrates itself
    drifting: bool
    probe_changed: bool
    fitting: str  # the kind of fit that is running, if one is
    interval_stretch: float


@dataclass(frozen=True, slots=True)
class StationSummary:
    analytes: tuple[AnalyteSummary, ...]
    alarms: dict[str, str]  # the station's own active alarms: key to text
    last_sampled: int | None
    serial: str


def summarise(history: History, settings: StationSettings | None = None) -> StationSummary:
    return summarise_saved(history.load_state(STATE_NAME), settings)


def summarise_saved(content: bytes | None, settings: StationSettings | None = None) -> StationSummary:
    """From what a history holds under `STATE_NAME`."""
    state = decode_state(content, StationState) or StationState()
    least = (settings or StationSettings()).min_samples
    analytes = tuple(_summarise_track(name, track, least) for name, track in sorted(state.tracks.items()))
    return StationSummary(analytes, state.alarms, state.last_sampled, state.probe.serial)


def _summarise_track(analyte: str, track: AnalyteState, least: int) -> AnalyteSummary:
    standing = track.standing
    return AnalyteSummary(
        analyte=analyte,
        model=standing.model if standing else "",
        unit=standing.unit if standing else "",
        previous=standing.previous if standing else "",
        pinned=track.pinned,
        provisional=bool(standing and standing.provisional),
        needed=0 if standing and not standing.provisional else max(0, least - track.usable),
        drifting=track.drifting,
        probe_changed=track.probe_changed is not None,
        fitting=str(track.job.kind) if track.job else "",
        interval_stretch=track.stretch,
    )
