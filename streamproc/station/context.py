"""What the parts of a station share: its history, settings and state, and one way to write things down."""

from streamproc.domain.alarms import Alarm, AlarmKind
from streamproc.domain.records import Decision, DecisionKind, LabRecord
from streamproc.domain.times import EARLIEST
from streamproc.station.history import History
from streamproc.station.settings import StationSettings
from streamproc.station.state import STATE_NAME, FrameState, StationState, load_state, save_state

CLEANING_CALL = "clean the probe: its window is fouling"

_FRAMES_NAME = "frames"
_DEEPEST_LOOK = 20_000  # lab records; keeps a rare analyte's look-up from growing with history


class StationContext:
    __slots__ = ("changed", "frames", "history", "settings", "state")

    def __init__(self, history: History, settings: StationSettings | None = None) -> None:
        self.history = history
        self.settings = settings or StationSettings()
        self.state = load_state(history, STATE_NAME, StationState) or StationState()
        self.frames = load_state(history, _FRAMES_NAME, FrameState) or FrameState()
        self.changed = False  # whether `state` has, since the last checkpoint
        self.advance(self.frames.newest)

    def advance(self, time: int) -> None:
        """The station's clock is its newest frame: a lab sheet may run far ahead of a replay."""
        if time > self.state.now:
            self.state.now = time

    def decide(self, kind: DecisionKind, analyte: str, evidence: str, model: str = "") -> None:
        self.state.decisions += 1
        self.changed = True
        self.history.add(Decision(self.state.now, self.state.decisions, kind, analyte, evidence, model))

    def alarmed(self, kind: AlarmKind, analyte: str = "") -> bool:
        return f"{kind}/{analyte}" in self.state.alarms

    def raise_alarm(self, kind: AlarmKind, analyte: str, text: str, again: bool = False) -> None:
        """`again` announces an alarm that is on already, because its text has news."""
        if again or not self.alarmed(kind, analyte):
            alarm = Alarm(self.state.now, kind, analyte, True, text)
            self.state.alarms[alarm.key] = text
            self.changed = True
            self.history.add(alarm)

    def clear_alarm(self, kind: AlarmKind, analyte: str, text: str) -> None:
        if self.state.alarms.pop(f"{kind}/{analyte}", None) is not None:
            self.changed = True
            self.history.add(Alarm(self.state.now, kind, analyte, False, text))

    def lab_records(self, analyte: str, count: int, start: int = EARLIEST) -> list[LabRecord]:
        """An analyte's last `count` records, in the order of sampling whatever their order of arrival."""
        limit = count * max(1, len(self.state.tracks))
        while True:
            found = self.history.records(LabRecord, start, limit=min(limit, _DEEPEST_LOOK))
            own = [record for record in found if record.result.analyte == analyte]
            if len(own) >= count or len(found) < limit:
                return sorted(own, key=lambda record: (record.time, record.key))[-count:]
            limit *= 4

    def checkpoint(self) -> None:
        save_state(self.history, _FRAMES_NAME, self.frames)
        if self.changed:
            save_state(self.history, STATE_NAME, self.state)
            self.changed = False
