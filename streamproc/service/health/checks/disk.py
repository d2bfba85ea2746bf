"""The alarm for a disk that is nearly full."""

import shutil
from collections.abc import Iterator, Set

from streamproc.domain.alarms import AlarmDefinition, Cause, Urgency
from streamproc.service.health.checks.check import AlarmCheck, AlarmState, CheckContext
from streamproc.store.database import SERVICE_ID

_CLEARS_AT = 1.25  # times the threshold, so that the alarm does not flicker


class DiskCheck(AlarmCheck):
    definition = AlarmDefinition(
        "disk_low", "Disk low", Cause.SERVICE, Urgency.ALARM, "Free some room, or set keep_frames."
    )

    def evaluate(self, context: CheckContext, active: Set[int]) -> Iterator[AlarmState]:
        free_mb = shutil.disk_usage(context.config.state_dir).free // 2**20
        needed_mb = context.config.alarms.disk_low_mb * (_CLEARS_AT if active else 1)
        yield AlarmState(SERVICE_ID, free_mb < needed_mb, f"{free_mb:,} MB free for the store")
