"""Checking stored frames afresh: in time order, and with the events as they stand now."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from streamproc.domain.flags import PROBE_FAULTS, Reason
from streamproc.domain.records import ProbeHealth
from streamproc.domain.times import DAY
from streamproc.station.context import StationContext
from streamproc.station.history import History, Published
from streamproc.station.memory_history import MemoryHistory
from streamproc.station.quality.checks import ProbeChecks
from streamproc.station.quality.visits import LONGEST_GROWTH

# The other reasons rest on more than frames and events, and stay as they were published.
_RECHECKED = np.uint32((PROBE_FAULTS | Reason.SPIKE) & ~int(Reason.CLOCK_FAULT))


class Recheck:
    """It reads the months before `start` at once, since a film is known only by its growth."""

    def __init__(self, history: History, first_frame: int, start: int) -> None:
        self._history, self._scratch = history, MemoryHistory()
        self.checks = ProbeChecks(StationContext(self._scratch))
        for event in history.events():
            self.checks.take_event(event)
        for _ in self.frames(max(first_frame, start - LONGEST_GROWTH), start - 1):
            pass

    def frames(self, start: int, end: int) -> Iterator[Published]:
        """The next frames with their new checks, a day at a time. A frame with a wrong time keeps its own."""
        for day in range(start, end + 1, DAY):
            for part in self._history.frames(day, min(end, day + DAY - 1)):
                dated, checks = part.checks & Reason.CLOCK_FAULT == 0, part.checks.copy()
                if dated.any():
                    found = self.checks.check(part.spectra if dated.all() else part.spectra.take(dated))
                    checks[dated] = checks[dated] & ~_RECHECKED | found & _RECHECKED
                yield replace(part, checks=checks)

    def film_estimates(self, start: int) -> list[ProbeHealth]:
        """The daily records from a time on. The steps at cleanings are not measured again."""
        visits = {event.time for event in self._history.events()}
        return [record for record in self._scratch.records(ProbeHealth, start) if record.time not in visits]
