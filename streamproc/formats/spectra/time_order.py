"""Merging files into one run of spectra in order of time, each time once, in bounded memory."""

import heapq
import zlib
from collections.abc import Iterator, Sequence
from itertools import groupby, pairwise
from typing import NamedTuple

import numpy as np

from streamproc.domain.arrays import Indices, Mask, Times
from streamproc.domain.spectra import Spectra, concatenate
from streamproc.domain.times import EARLIEST, LATEST, format_time
from streamproc.formats.notes import Notes, quote

BATCH_VALUES = 1_000_000  # large enough that a batch's overhead does not show, and only 4 MB


class Feed(NamedTuple):
    """One file's batches, which are not read until the merge has come to `start`."""

    name: str
    start: int
    batches: Iterator[Spectra]


def _kind(spectra: Spectra) -> object:
    """Batches of one kind can be joined."""
    return spectra.grid, spectra.unit, spectra.serial, spectra.times is None


def merge(feeds: Sequence[Feed], notes: Notes) -> Iterator[Spectra]:
    """Of spectra that share a time, the first in the first file stays. Those with only names keep their order."""
    waiting = [(feed.start, number) for number, feed in enumerate(feeds)]
    heapq.heapify(waiting)
    timed, named = _Timed([feed.name for feed in feeds], notes), _Named(notes)
    fresh = 0
    while waiting:
        reached, number = heapq.heappop(waiting)
        if (batch := next(feeds[number].batches, None)) is not None:
            if batch.times is None:
                named.add(batch, feeds[number].name)
            else:
                timed.add(batch, number)
                reached = int(batch.times[-1])
            heapq.heappush(waiting, (reached, number))
            fresh += batch.absorbance.size
        if fresh >= BATCH_VALUES or not waiting:
            yield from named.release()
            earliest_unread, _ = waiting[0] if waiting else (LATEST, None)
            yield from timed.release(earliest_unread)
            fresh = 0


class _Named:
    def __init__(self, notes: Notes) -> None:
        self._notes = notes
        self._held: list[Spectra] = []
        self._seen: dict[str, set[int]] = {}

    def add(self, batch: Spectra, file: str) -> None:
        keep = np.ones(len(batch), dtype=bool)
        for row, name in enumerate(batch.samples or ()):
            earlier, content = self._seen.setdefault(name, set()), hash(batch.absorbance[row].tobytes())
            if content in earlier:
                keep[row] = False
                self._notes.leave_out(
                    "spectrum", "a repeat of a name and its values", f"{file}: {quote(name)}"
                )
            elif earlier:
                self._notes.caution("some sample names come with several spectra, which are all kept")
            earlier.add(content)
        if keep.any():
            self._held.append(batch.take(keep))

    def release(self) -> Iterator[Spectra]:
        held, self._held = self._held, []
        return (concatenate(list(run)) for _, run in groupby(held, _kind))


class _Held(NamedTuple):
    file: int
    batch: Spectra
    times: Times


class _Timed:
    def __init__(self, files: list[str], notes: Notes) -> None:
        self._files, self._notes = files, notes
        self._held: list[_Held] = []
        self._cutoff = self._newest = EARLIEST
        # Times already given out, as packed differences: a few bytes for each batch of a steady probe.
        self._given: list[tuple[int, int, bytes]] = []

    def add(self, batch: Spectra, file: int) -> None:
        assert batch.times is not None
        self._held.append(_Held(file, batch, batch.times))

    def release(self, before: int) -> Iterator[Spectra]:
        """Give out what is earlier than anything that the files still hold."""
        self._cutoff = max(self._cutoff, before)
        held, self._held = sorted(self._held, key=lambda part: part.file), []
        if not held:
            return
        batches = [part.batch for part in held]
        times = np.concatenate([part.times for part in held])
        owners = np.repeat(np.arange(len(held)), list(map(len, batches)))
        rows = np.concatenate([np.arange(len(batch)) for batch in batches])
        for file, batch, own in held:
            if (later := own >= self._cutoff).any():
                self.add(batch.take(np.flatnonzero(later)), file)
        order = np.argsort(times, kind="stable")[: int(np.sum(times < self._cutoff))]
        times, owners, rows = times[order], owners[order], rows[order]
        first = np.searchsorted(times, times)
        given = self._already_given(times)
        repeats = given | (first != np.arange(len(times)))
        for index in np.flatnonzero(repeats).tolist():
            one, other = (batches[owners[at]].absorbance[rows[at]].tobytes() for at in (index, first[index]))
            why = "a repeated time" if given[index] else "a repeated time with the same values"
            if one != other:
                why = (
                    "a repeated time with other values; the first is kept (--where chooses rows by a column)"
                )
            place = f"{self._files[held[owners[index]].file]} at {format_time(times[index])}"
            self._notes.leave_out("spectrum", why, place)
        times, owners, rows = times[~repeats], owners[~repeats], rows[~repeats]
        if not len(times):
            return
        self._given.append(
            (int(times[0]), int(times[-1]), zlib.compress(np.diff(times, prepend=0).tobytes(), 1))
        )
        self._newest = max(self._newest, int(times[-1]))
        cuts = [0, *(np.flatnonzero(np.diff(owners)) + 1).tolist(), len(owners)]
        parts = [_rows_of(batches[owners[a]], rows[a:b]) for a, b in pairwise(cuts)]
        yield from (concatenate(list(run)) for _, run in groupby(parts, _kind))

    def _already_given(self, times: Times) -> Mask:
        found = np.zeros(len(times), dtype=bool)
        if len(times) and times[0] <= self._newest:
            for first, last, packed in self._given:
                if np.searchsorted(times, first) < np.searchsorted(times, last, side="right"):
                    found |= np.isin(times, np.frombuffer(zlib.decompress(packed), np.int64).cumsum())
        return found


def _rows_of(batch: Spectra, rows: Indices) -> Spectra:
    whole = len(rows) == len(batch) and bool(np.all(np.diff(rows) == 1))
    return batch if whole else batch.take(rows)
