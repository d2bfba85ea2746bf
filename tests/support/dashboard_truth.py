"""What dashboards should show, worked out without InfluxDB."""

import numpy as np

from streamproc.domain.alarms import Alarm
from streamproc.domain.flags import explain
from streamproc.domain.records import Decision, DriftStatus, LabRecord, LabState
from streamproc.service.health.overview import fleet_overview
from streamproc.store.history import StoredHistory
from streamproc.store.readings import readings_between
from streamproc.store.records import records_after


class Truth:
    """What the dashboards should show for COD at `weir`, read from the store."""

    def __init__(self, filled):
        self.filled, self.river, store = filled, filled.rivers["weir"], filled.store
        self.records = StoredHistory(store, "weir").records
        self.stations = {one.name: one for one in fleet_overview(store, filled.config)}
        self.weir = self.stations["weir"]
        self.journal = records_after(store, 0, 1 << 30)
        self.labs = [
            one
            for one in self.records(LabRecord)
            if one.result.analyte == "cod" and one.state is not LabState.WITHDRAWN
        ]
        self.compared = [one for one in self.labs if one.residual is not None]
        self.drift = [one for one in self.records(DriftStatus) if one.analyte == "cod"]
        self.decisions = [one for one in self.records(Decision) if one.analyte in ("cod", "")]

    def readings(self, station="weir"):
        """Time, value, lower, upper, flag and reason of each."""
        store = self.filled.store
        return [
            (
                int(time),
                *(float(one[row, at]) for one in (part.value, part.lower, part.upper)),
                *explain(bits),
            )
            for part in readings_between(store, store.station(station).id)
            if "cod" in part.analytes
            for row in [part.analytes.index("cod")]
            for at, (time, bits) in enumerate(zip(part.times, part.reasons[row].tolist(), strict=True))
        ]

    def shown(self, station="weir"):
        return [one for one in self.readings(station) if one[4] < 4 and np.isfinite(one[1])]

    def alarms(self):
        """A later record of one alarm at one time replaces the earlier."""
        latest = {(name, one.key, one.time): one for _, name, one in self.journal if isinstance(one, Alarm)}
        return [(key[0], alarm) for key, alarm in latest.items()]
