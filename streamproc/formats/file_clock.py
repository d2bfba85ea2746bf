"""A file's times in UTC. What one cell leaves open is settled by the rest of the file, or refused."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import tzinfo
from functools import cached_property
from itertools import groupby, pairwise

from streamproc.domain.errors import InputError
from streamproc.formats.notes import quote
from streamproc.formats.reading_options import ReadOptions, find_zone
from streamproc.formats.time_spelling import read_clock, read_date, split_time
from streamproc.formats.zones import offsets, stated_zone, steady_offset

_ORDER_WORDS = {"dmy": "day first", "mdy": "month first", "ymd": "year first"}


class FileClock:
    def __init__(
        self,
        options: ReadOptions,
        place: Callable[[int], str],
        whole_column: Callable[[], Iterable[tuple[int, str]]],
        zone: str = "",
    ) -> None:
        """`whole_column` gives every line's time afresh; `zone` is one that the header states."""
        self._options, self._place, self._whole_column, self._zone = options, place, whole_column, zone
        self._days: dict[tuple[str, str], tuple[int, int | None]] = {}
        self._midnights: dict[tuple[str, str], int] = {}  # in UTC, of days on which the clocks do not change
        self.logged = False  # by an instrument: a row per time, and midnight may be a bare date
        self.growing = False

    def read(self, texts: Sequence[str], lines: Sequence[int]) -> list[int | None]:
        """None for a text that is no time, or is only a date."""
        times: list[int | None] = []
        midnights = self._midnights
        for text, line in zip(texts, lines, strict=True):
            # Most rows share their day and their zone with one before them.
            cut = text.find(":") - 2
            if (clock := read_clock(text[cut:])) and (start := midnights.get((text[:cut], clock[1]))):
                times.append(start + clock[0])
                continue
            try:
                times.append(self._read_anew(text, line))
            except InputError as error:
                raise InputError(f"{self._place(line)}: {quote(text)}: {error}".removeprefix(": ")) from None
        return times

    def _read_anew(self, text: str, line: int) -> int | None:
        if (parts := split_time(text)) is None or not (clock := read_clock(parts[1] or self._no_clock())):
            return None
        day, (since, zone) = parts[0], clock
        midnight, offset = self._days.get((day, zone)) or self._learn_day(day, zone)
        if offset is None:
            offset = self._offset_near_change(midnight + since, self._zone_of(zone), line)
        else:
            self._midnights[day, zone] = midnight - offset
        return midnight + since - offset

    def _no_clock(self) -> str:
        return self._options.time_of_day or ("00:00" if self.logged else "")

    def _learn_day(self, day: str, zone: str) -> tuple[int, int | None]:
        midnight = self._midnight(day)
        self._days[day, zone] = midnight, steady_offset(midnight, self._zone_of(zone))
        return self._days[day, zone]

    def _zone_of(self, spelled: str) -> tzinfo:
        home = self._options.tz
        if spelled := spelled or self._zone:
            return stated_zone(spelled, "America/Chicago" if spelled == "CST" and self._has_cdt else home)
        if home is None:
            raise InputError("the time has no zone: give --tz, such as UTC, Europe/Paris or +08:00")
        return find_zone(home)

    @cached_property
    def _has_cdt(self) -> bool:
        return any("CDT" in text for _, text in self._whole_column())

    def _midnight(self, day: str) -> int:
        readings = read_date(day)
        if "" in readings:
            return readings[""]
        orders = [order for order in self._orders if order in readings]
        if not orders:
            expected = " or ".join(_ORDER_WORDS[order] for order in self._orders)
            cause = "--date-order says" if self._options.date_order else "the file's other dates are"
            raise InputError(f"this date cannot be {expected}, as {cause}")
        if len({readings[order] for order in orders}) > 1:
            raise InputError(
                f"the date is ambiguous: it may be {' or '.join(_ORDER_WORDS[order] for order in orders)}, and "
                f"no other date in the file settles it: give --date-order {' or '.join(orders)}"
            )
        return readings[orders[0]]

    @cached_property
    def _orders(self) -> list[str]:
        if self._options.date_order:
            return [self._options.date_order]
        orders = list(_ORDER_WORDS)
        for _, text in self._whole_column():
            if (parts := split_time(text)) and "" not in (readings := read_date(parts[0])):
                if parts[0].count(".") >= 2 and "dmy" in readings:  # no country writes 08.14.2018
                    readings = {order: day for order, day in readings.items() if order != "mdy"}
                orders = [order for order in orders if order in readings] or orders
                if len(orders) == 1:
                    break
        return orders

    def _offset_near_change(self, local: int, zone: tzinfo, line: int) -> int:
        before, after = offsets(local, zone)
        if before == after:
            return before
        advice = "If the clock ignores daylight saving, give --tz a fixed offset, such as +01:00"
        if before < after:
            raise InputError(f"this time does not exist in {zone}: daylight saving skips it. {advice}")
        if line not in self._second_pass:
            raise InputError(
                f"this time is ambiguous: it comes twice in {zone}, as daylight saving ends, and the rows' "
                f"order does not say which is meant. Add its offset in the file. {advice}"
            )
        return after if self._second_pass[line] else before

    @cached_property
    def _second_pass(self) -> dict[int, bool]:
        """For lines in a repeated hour that the file runs through twice: whether in its second pass."""
        passes: dict[int, bool] = {}
        previous = None
        open_run: list[tuple[int, int, bool]] = []
        for repeated, group in groupby(self._local_times(), lambda row: row[2]):
            if not repeated:
                open_run, previous = [], deque(group, maxlen=1)[0][1]
                continue
            run = list(group)
            steps = [index for index, (a, b) in enumerate(pairwise(run), 1) if b[1] < a[1]]
            if not steps and len(run) == 2 and run[0][1] == run[1][1] and self.logged:
                steps = [1]  # hourly frames
            if previous is None or previous < run[0][1]:
                if len(steps) == 1:
                    passes |= {row[0]: index >= steps[0] for index, row in enumerate(run)}
                open_run = run if not steps and previous is not None else []
        if self.growing:  # the file ends in its first pass
            passes |= {row[0]: False for row in open_run}
        return passes

    def _local_times(self) -> Iterator[tuple[int, int, bool]]:
        for line, text in self._whole_column():
            if (parts := split_time(text)) and (clock := read_clock(parts[1])):
                (since, zone), day = clock, parts[0]
                midnight, offset = self._days.get((day, zone)) or self._learn_day(day, zone)
                before, after = offsets(midnight + since, self._zone_of(zone)) if offset is None else (0, 0)
                yield line, midnight + since, before > after
