"""What the store holds, as InfluxDB line protocol with times in microseconds."""

import math
from collections.abc import Mapping, Sequence

import msgspec
import numpy as np

from streamproc.domain.flags import explain
from streamproc.store.database import Store
from streamproc.store.points import POINT, PUBLISHED, ReadingRow, read_lineup

FRAMES_AT_ONCE = 2_500  # to a request: InfluxDB advises 5,000 to 10,000 lines

# Line protocol has no way to write a line break, nor a backslash in a tag that every server reads alike.
_BREAKS = dict.fromkeys(range(32), " ")
_TAG = str.maketrans(dict.fromkeys(range(33), r"\ ") | {",": r"\,", "=": r"\=", "\\": "%5C"})
_TEXT = str.maketrans(_BREAKS | {'"': r"\"", "\\": r"\\"})
_LONGEST_TEXT = 8_000  # characters; servers refuse strings over 64 KB
_CACHED_HEADS = 50_000

Field = float | int | str | None


def line(measurement: str, tags: Mapping[str, str], fields: Mapping[str, Field], time: int) -> str:
    """Empty tags are left out, and so are fields that are None or not finite. A bool is written as 0 or 1."""
    spelled = [f"{name}={text}" for name, value in fields.items() if (text := _spell(value))]
    return f"{_series(measurement, tags)} {','.join(spelled)} {time}"


def _series(measurement: str, tags: Mapping[str, str]) -> str:
    return measurement + "".join(
        f",{name}={tag.translate(_TAG)}" for name, tag in sorted(tags.items()) if tag
    )


def _spell(value: Field) -> str:
    if isinstance(value, str):
        return f'"{value[:_LONGEST_TEXT].translate(_TEXT)}"'
    if isinstance(value, int):
        return f"{value:d}i"
    return repr(float(value)) if value is not None and math.isfinite(value) else ""


class ReadingLines:
    """Spells rows of the readings table. This is every frame's path, so what repeats is spelled once."""

    def __init__(self) -> None:
        self._heads: dict[tuple[int, int, int], list[tuple[str, str]]] = {}

    def __call__(self, store: Store, rows: Sequence[ReadingRow]) -> list[str]:
        if not rows:
            return []
        if len(self._heads) > _CACHED_HEADS:
            self._heads.clear()
        known = self._heads
        places = [
            (series, model, time)
            for _, station, revision, time, lineup, _ in rows
            for series, model in known.get((station, revision, lineup))
            or self._head(store, station, revision, lineup)
        ]
        points = np.frombuffer(b"".join([row[5] for row in rows]), POINT)
        reasons = points["reasons"].tolist()
        verdicts = {bits: _verdict(bits) for bits in set(reasons)}
        # The JSON encoder spells floats exactly, several times faster than repr, and what is not finite as null.
        columns = [
            msgspec.json.encode(points[name].tolist())[1:-1].decode().split(",")
            for name in ("value", "lower", "upper")
        ]
        return [
            f"{series} value={value},lower={lower},upper={upper},{verdicts[bits]},model={model} {time}"
            if lower != "null" and upper != "null"
            else f"{series} {'' if value == 'null' else f'value={value},'}{verdicts[bits]},model={model} {time}"
            for (series, model, time), bits, value, lower, upper in zip(
                places, reasons, *columns, strict=True
            )
        ]

    def _head(self, store: Store, station: int, revision: int, lineup: int) -> list[tuple[str, str]]:
        tags = {"station": store.station_name(station)}
        measurement = "reading"
        if revision != PUBLISHED:  # a series of its own, since InfluxDB 3 may keep either version of a point
            measurement, tags["revision"] = "revised_reading", str(revision)
        head = self._heads[station, revision, lineup] = [
            (_series(measurement, tags | {"analyte": analyte}), _spell(model))
            for analyte, model in zip(*read_lineup(store, lineup), strict=True)
        ]
        return head


def _verdict(reasons: int) -> str:
    flag, words = explain(reasons)
    return f"flag={flag:d}i,reason={_spell(words)}"
