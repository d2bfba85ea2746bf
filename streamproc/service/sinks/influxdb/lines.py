"""What the store holds, as InfluxDB line protocol with times in microseconds."""

import math
from collections.abc import Mapping, Sequence

import msgspec
import numpy as np

from streamproc.domain.flags import explain
from streamproc.store.database import Store
from streamproc.store.readings import POINT, PUBLISHED, ReadingRow, read_model_set

FRAMES_AT_ONCE = 2_500  # to a request: InfluxDB advises 5,000 to 10,000 lines

# Line protocol has no way to write a line break, nor a backslash in a tag that every server reads alike.
_BREAKS = dict.fromkeys(range(32), " ")
_TAG = str.maketrans(dict.fromkeys(range(33), r"\ ") | {",": r"\,", "=": r"\=", "\\": "%5C"})
_TEXT = str.maketrans(_BREAKS | {'"': r"\"", "\\": r"\\"})
_LONGEST_TEXT = 8_000  # characters; servers refuse strings over 64 KB
_CACHED_SERIES = 50_000

Field = float | int | str | None


def line(measurement: str, tags: Mapping[str, str], fields: Mapping[str, Field], time: int) -> str:
    """Empty tags are left out, and so are fields that are None or not finite. A bool is written as 0 or 1."""
    formatted = [f"{name}={text}" for name, value in fields.items() if (text := _format_field(value))]
    return f"{_series(measurement, tags)} {','.join(formatted)} {time}"


def _series(measurement: str, tags: Mapping[str, str]) -> str:
    return measurement + "".join(
        f",{name}={tag.translate(_TAG)}" for name, tag in sorted(tags.items()) if tag
    )


def _format_field(value: Field) -> str:
    if isinstance(value, str):
        return f'"{value[:_LONGEST_TEXT].translate(_TEXT)}"'
    if isinstance(value, int):
        return f"{value:d}i"
    return repr(float(value)) if value is not None and math.isfinite(value) else ""


class ReadingLines:
    """Formats rows of the readings table. This is every frame's path, so what repeats is formatted once."""

    def __init__(self) -> None:
        self._series_cache: dict[tuple[int, int, int], list[tuple[str, str]]] = {}

    def __call__(self, store: Store, rows: Sequence[ReadingRow]) -> list[str]:
        if not rows:
            return []
        if len(self._series_cache) > _CACHED_SERIES:
            self._series_cache.clear()
        known = self._series_cache
        places = [
            (series, model, time)
            for _, station, revision, time, model_set, _ in rows
            for series, model in known.get((station, revision, model_set))
            or self._series_of(store, station, revision, model_set)
        ]
        points = np.frombuffer(b"".join([row[5] for row in rows]), POINT)
        reasons = points["reasons"].tolist()
        flags = {bits: _flag_fields(bits) for bits in set(reasons)}
        # The JSON encoder formats floats exactly, several times faster than repr, and what is not finite as null.
        columns = [
            msgspec.json.encode(points[name].tolist())[1:-1].decode().split(",")
            for name in ("value", "lower", "upper")
        ]
        return [
            f"{series} value={value},lower={lower},upper={upper},{flags[bits]},model={model} {time}"
            if lower != "null" and upper != "null"
            else f"{series} {'' if value == 'null' else f'value={value},'}{flags[bits]},model={model} {time}"
            for (series, model, time), bits, value, lower, upper in zip(
                places, reasons, *columns, strict=True
            )
        ]

    def _series_of(self, store: Store, station: int, revision: int, model_set: int) -> list[tuple[str, str]]:
        tags = {"station": store.station_name(station)}
        measurement = "reading"
        if revision != PUBLISHED:  # a series of its own, since InfluxDB 3 may keep either version of a point
            measurement, tags["revision"] = "revised_reading", str(revision)
        found = self._series_cache[station, revision, model_set] = [
            (_series(measurement, tags | {"analyte": analyte}), _format_field(model))
            for analyte, model in zip(*read_model_set(store, model_set), strict=True)
        ]
        return found


def _flag_fields(reasons: int) -> str:
    flag, words = explain(reasons)
    return f"flag={flag:d}i,reason={_format_field(words)}"
