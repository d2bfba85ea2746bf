"""Which columns say when each row was measured: one, a date and a time, or the sample's name."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial

from streamproc.domain.analytes import is_known
from streamproc.domain.concentration import fold
from streamproc.domain.errors import InputError
from streamproc.formats.file_clock import FileClock
from streamproc.formats.headers import Header, bare
from streamproc.formats.notes import Notes, quote
from streamproc.formats.reading_options import ReadOptions
from streamproc.formats.tables import Column, Row, Table, column_of
from streamproc.formats.time_spelling import read_clock, spell_clock, split_time, time_in_name
from streamproc.formats.zones import ABBREVIATIONS

_TIMELY = re.compile(
    r"date|time|datum|zeit|heure|fecha|hora|^day$|^hour$|^dt$|^ts$|^utc$|sampled|collected|时间|日期|时刻"
)
_SAMPLING = re.compile(r"sampl(?!e.*(?:id|no)$)|collect|taken|activitystart|采样|取样|监测")
_OTHER_EVENT = re.compile(
    r"analy|receiv|process|report|prep|extract|chang|updat|modif|creat|export|print|approv|enter|test|hold|run"
    r"|integration|zone|end(?:date|time)|(?:date|time)end|basis|分析|检测|报告|接收|收样|送样|结束"
)
_PARTS = (("year", "年"), ("month", "月"), ("day", "日"), ("hour", "时"), ("minute", "分"), ("second", "秒"))
_WORDED_CLOCK = r"(?:[上下]午 ?)?\d{1,2}(?:[时点：:].*| ?[AaPp][Mm])"
_HEADER_ZONE = re.compile(r"(?:utc|gmt) ?[+-]\d{1,2}(?::?\d\d)?|[a-z]+")
_HEADER_ORDER = {"dmy": r"dd?\Wmm?\Wyy", "mdy": r"mm?\Wdd?\Wyy", "ymd": r"yy\Wmm?\Wdd?"}

WholeTable = Callable[[], Iterable[tuple[Sequence[int], Column]]]  # every row's line and cells, in parts


def names_time(header: str) -> bool:
    return bool(_TIMELY.search(bare(header))) and not _OTHER_EVENT.search(bare(header))


class RowTimes:
    def __init__(
        self,
        table: Table,
        header: Header,
        first_rows: Sequence[Row],
        whole: WholeTable,
        options: ReadOptions,
        names_within: int = 0,
    ) -> None:
        """Failing a time and a sample column, the first free one of `names_within` columns holds names."""
        self._first_rows = first_rows
        self._table, self._header, self._whole, self._pattern = table, header, whole, options.sample_time
        self._zone = header.claim("zone")
        self.sample = header.claim("sample")
        self._parts: list[int] = []
        self._columns = self._choose(column_of(first_rows))
        if self.sample is None and not (self._columns or self._parts):
            free = (at for at in header.free() if at < names_within and at not in header.told)
            self.sample = next((at for at in free if not is_known(header.cells[at])), None)
            header.claimed.update([] if self.sample is None else [self.sample])
        named = column_of(first_rows)(self.sample) if self.sample is not None and self._pattern else []
        self._from_name = any(time_in_name(name, self._pattern or "") for name in named)
        header.claimed.update(self._columns, self._parts)
        said = " ".join(fold(header.cells[column]) for column in self._columns)
        order = next((order for order, shape in _HEADER_ORDER.items() if re.search(shape, said)), None)
        options = replace(options, date_order=order or options.date_order)
        if self._zone is not None and bare(header.cells[self._zone]).startswith("activity"):
            options = replace(options, tz="America/Chicago")  # the Water Quality Portal's CST is American
        self.clock = FileClock(options, table.place, self._whole_column, _zone_in(said))
        stamps = [split_time(text) for text in self.texts(column_of(first_rows))]
        self.dated = any(stamps)
        self.timed = any(stamp and (stamp[1] or options.time_of_day) for stamp in stamps)

    @property
    def found(self) -> bool:
        return bool(self._columns or self._parts or self._from_name)

    def explain(self, notes: Notes) -> None:
        """Say how rows are told apart, or refuse a table whose rows have neither times nor names."""
        first_rows = self._first_rows
        columns = [self.sample] if self._from_name else [*self._columns, *self._parts]
        labels = " and ".join(self._header.label(column) for column in columns if column is not None)
        if self.timed:
            notes.understand(f"times come from {labels}")
        elif first_rows and self._pattern and not self._from_name and not self.found:
            name = quote(first_rows[0].cell(self.sample))
            raise InputError(f"{self._table.name}: --sample-time {self._pattern} finds no time in {name}")
        elif first_rows and self.found:
            text = quote(self.texts(column_of(first_rows))[0])
            why = (
                "has no time of day: add one, or give --time-of-day"
                if self.dated
                else "is not a date and time"
            )
            if self.sample is None:
                raise InputError(f"{self._table.place(first_rows[0].line)}: {text} in {labels} {why}")
            notes.caution(f"{self._table.name}: rows go by their sample names only, since {text} {why}")

    def read(self, column: Column, lines: Sequence[int]) -> list[int | None]:
        return self.clock.read(self.texts(column), lines)

    def texts(self, column: Column) -> list[str]:
        if self._from_name and self.sample is not None:
            texts = list(map(partial(time_in_name, pattern=self._pattern or ""), column(self.sample)))
            if len(self._columns) == 1 and not re.search("%[HI]", self._pattern or ""):
                texts = list(map(_join, texts, column(self._columns[0])))
        elif self._parts:
            rows = zip(*map(column, self._parts), strict=True)
            texts = [f"{'-'.join(row[:3])} {':'.join((*row[3:], '00')[:3]) * (len(row) > 3)}" for row in rows]
        elif len(self._columns) == 2:
            texts = list(map(_join, *map(column, self._columns)))
        else:
            texts = column(self._columns[0]) if self._columns else []
        if self._zone is not None and texts:
            texts = list(map(_with_zone, texts, column(self._zone)))
        return texts

    def _whole_column(self) -> Iterator[tuple[int, str]]:
        for lines, column in self._whole():
            yield from zip(lines, self.texts(column), strict=True)

    def _choose(self, column: Column) -> list[int]:
        header = self._header
        told = [at for meaning in ("date", "time") if (at := header.find(meaning)) is not None]
        free = [at for at in header.free() if at not in header.told]
        named = [at for at in free if names_time(header.cells[at])]
        named.sort(key=lambda at: not _SAMPLING.search(bare(header.cells[at])))
        shapes = {at: _shape(column(at)) for at in told + named}
        first = {shape: at for at, shape in reversed(shapes.items())}
        if len(told) == 2 or (told and shapes[told[0]] == "both"):
            return told
        if (
            "date" in first
            and "clock" in first
            and (told or "both" not in first or named[0] != first["both"])
        ):
            return [first["date"], first["clock"]]
        if told or "both" in first:
            return told or [first["both"]]
        spelled = {bare(header.cells[at]): at for at in free}
        for words in _PARTS:
            if (at := next((spelled[word] for word in words if word in spelled), None)) is None:
                break
            self._parts.append(at)
        if len(self._parts) >= 3:
            return []
        self._parts = []
        if not named:  # a first column of times needs no header
            unnamed = [at for at in free[:2] if not _OTHER_EVENT.search(bare(header.cells[at]))]
            return [at for at in unnamed if _shape([text for text in column(at) if ":" in text]) == "both"][
                :1
            ]
        return [first.get("date", named[0])]


def _shape(cells: list[str]) -> str:
    cells = [cell for cell in cells if cell]
    stamps = [stamp for stamp in map(split_time, cells) if stamp]
    if 2 * sum(
        bool(read_clock(spell_clock(cell)) or re.fullmatch(_WORDED_CLOCK, cell)) for cell in cells
    ) > len(cells):
        return "clock"
    if not stamps:
        return ""
    # A spreadsheet may show a bare date as midnight.
    return "both" if any(clock and read_clock(clock) != (0, "") for _, clock in stamps) else "date"


def _join(day: str, clock: str) -> str:
    stamp = split_time(day)
    return f"{stamp[0] if stamp else day} {spell_clock(clock)}".strip()


def _with_zone(text: str, zone: str) -> str:
    stamp, zone = split_time(text), zone.rstrip(".")
    clock = read_clock(stamp[1]) if stamp else None
    if not (stamp and clock) or clock[1] or not zone:
        return text
    return f"{stamp[0]} {stamp[1]} {'+' * zone.isdecimal()}{zone if '/' in zone else zone.upper()}"


def _zone_in(header: str) -> str:
    if "北京时间" in header:
        return "+08:00"
    words = [word.upper() for word in _HEADER_ZONE.findall(header)]
    return next((word for word in words if word in ABBREVIATIONS or word[-1].isdigit()), "")
