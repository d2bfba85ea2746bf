"""The JSON that the service sends out: readings and alarms."""

from collections.abc import Iterator

import msgspec

from streamproc.domain.alarms import Alarm
from streamproc.domain.flags import explain
from streamproc.domain.readings import Readings
from streamproc.domain.times import format_time


def reading_objects(readings: Readings) -> Iterator[dict[str, object]]:
    """Yield an object for each frame and analyte, with the columns of a readings file."""
    assert readings.times is not None
    for column, moment in enumerate(readings.times.tolist()):
        for row, (analyte, model) in enumerate(zip(readings.analytes, readings.models, strict=True)):
            flag, reason = explain(int(readings.reasons[row, column]))
            yield {
                "time": format_time(moment),
                "analyte": analyte,
                "value": float(readings.value[row, column]),
                "lower": float(readings.lower[row, column]),
                "upper": float(readings.upper[row, column]),
                "flag": int(flag),
                "reason": reason,
                "model": model,
            }


def encode_alarm(station: str, alarm: Alarm) -> bytes:
    return msgspec.json.encode(
        {
            "station": station,
            "time": format_time(alarm.time),
            "kind": alarm.kind,
            "analyte": alarm.analyte or None,
            "active": alarm.active,
            "text": alarm.text,
        }
    )
