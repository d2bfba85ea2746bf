"""The drill's probes. Each keeps its own record of what it measured, for the audit."""

import random
import threading
import time

import numpy as np

from simulators.modbus_probe import Probe
from streamproc.domain.times import SECOND
from streamproc.simulation.river import simulate_station
from tests.support.gateway import append, fp_header, fp_rows

ANALYTES = ["cod", "no3_n"]
_FRAMES_A_DAY = 288
_ROWS_A_FILE = 1500
_YEAR_2000 = 946_684_800 * SECOND


def river(frames, seed):
    """With daily lab results."""
    days = frames // _FRAMES_A_DAY + 1
    return simulate_station(
        days=days, seed=seed, interval="5min", analytes=ANALYTES, campaign_days=days, lab_blunders=0
    )


class FileProbe:
    """Writes an .fp file in pieces that end anywhere, and rotates it by renaming."""

    def __init__(self, folder, frames, seed):
        self.river = river(frames, seed)
        self.absorbance = np.round(self.river.spectra.absorbance.astype(float), 4).astype(np.float32)
        self.times = self.river.times.copy()
        self.written = 0
        self.invalid, self.garbage = set(), []  # rows that the service must refuse; lines that are no rows
        self._path, self._header = folder / "now.fp", fp_header(self.river.spectra.grid)
        self._unwritten, self._rotated_at, self._resets = self._header, 0, 0
        self._random, self._lock = random.Random(seed), threading.RLock()

    def write(self, count, whole=False):
        with self._lock:
            rows = slice(self.written, min(self.written + count, len(self.times)))
            text = self._unwritten + fp_rows(self.times[rows], self.absorbance[rows])
            self.written = rows.stop
            rotate = self.written - self._rotated_at >= _ROWS_A_FILE
            cut = len(text) if whole or rotate else max(0, len(text) - self._random.randrange(1500))
            append(self._path, text[:cut])
            self._unwritten = text[cut:]
            if rotate:
                self._path.rename(self._path.with_name(f"{self.written}.fp"))
                self._unwritten, self._rotated_at = self._header, self.written

    def reset_clock(self, to, count):
        """Writes rows by a clock that fell back to "1970", to "2000" or to "used" times, and gives them."""
        with self._lock:
            rows = np.arange(self.written, self.written + count)
            self._resets += 1
            # The rows of one reset to 2000 are valid, as long as no other reset took their times.
            start = {"1970": 0, "2000": _YEAR_2000 + self._resets * SECOND, "used": self.times[0]}[to]
            self.times[rows] += start - self.times[rows[0]]
            self.invalid.update(rows.tolist() if to != "2000" else ())
            self.write(count)
            return rows

    def write_garbage(self, word):
        with self._lock:
            self.garbage.append(word)
            self._unwritten += f"{word}\tOk" + "\t1.0" * self.absorbance.shape[1] + "\r\n"
            self.write(1)


class PolledProbe(Probe):
    """Holds each measurement until its gateway has it, as a probe with a long interval does."""

    def __init__(self, frames, seed):
        super().__init__()
        self.absorbance = river(frames, seed).spectra.absorbance
        self.written, self.clock_error = 0, 0.0
        self.spooled = -1  # by the gateway, as far as the drill has seen
        self.on_read = self._measure_if_due

    def _measure_if_due(self, _):
        if self.spooled == self.written < len(self.absorbance):
            self.measure(self.absorbance[self.written], time.time() + self.clock_error)
            self.written += 1
