"""How well and how fast the probe checks work: `python -m benchmarks.quality [FIELD_DATA_FOLDER]`."""

import sys
import time
from pathlib import Path

import numpy as np

from benchmarks.table import Row, print_table
from streamproc.domain.flags import PROBE_FAULTS, Flag, Reason, explain
from streamproc.domain.spectra import Spectra
from streamproc.domain.timeline import in_arrival_order
from streamproc.formats.spectra.files import read_spectra
from streamproc.simulation.fleet import simulate_fleet
from streamproc.simulation.river import simulate_station
from streamproc.simulation.scenario import load_scenario
from streamproc.station.context import StationContext
from streamproc.station.memory_history import MemoryHistory
from streamproc.station.quality.checks import ProbeChecks, warm_up

SEEDS = range(200, 210)
SOUND_RIVERS = {
    "calm": {},
    "ten storms a month": {"storms_per_month": 10},
    "three spills a month": {"spills_per_month": 3},
    "new organic matter": {"organic_change_day": 100, "organic_change": 2, "organic_change_days": 30},
    "peaty, no nitrate": {"doc": 12, "no3_n": 0.1, "no2_n": 0},
    "muddy": {"tss": 80, "path_mm": 2},
}


def flag_station(station):
    """Each frame's reasons, and whether cleaning was due on its day."""
    checks, reasons, due = ProbeChecks(), [], []
    for _, content in in_arrival_order(station.blocks(24), events=station.events):
        if isinstance(content, Spectra):
            reasons.append(checks.check(content))
            due += [checks.cleaning_due] * len(content)
        else:
            checks.take_event(content)
    return np.concatenate(reasons), np.array(due)


def detection():
    runs = {}
    for seed in SEEDS:
        for name, station in simulate_fleet(load_scenario("faults", seed)).items():
            runs.setdefault(name, []).append((flag_station(station)[0], station.true_reasons))
    runs["all"] = [run for station in runs.values() for run in station]
    print(f"Simulated, {len(SEEDS)} years each   faulty frames  flagged (>= 95%)  sound flagged (<= 2%)")
    for name, pairs in runs.items():
        found, true = np.concatenate(pairs, axis=1)
        caught, wrong = np.mean(found[true > 0] > 0), np.mean(found[true == 0] > 0)
        print(f"{name:26} {np.count_nonzero(true):13,} {caught:17.1%} {wrong:22.2%}")
    print("\nFault                             frames  flagged as that")
    for reason in Reason:
        if (having := true & reason > 0).any():
            print(f"{reason.name.lower():26} {having.sum():13,} {np.mean(found[having] & reason > 0):16.1%}")


def false_alarms():
    print("\nSound probe, simulated     sound flagged  days with cleaning due")
    for name, settings in SOUND_RIVERS.items():
        stations = (simulate_station(days=365, seed=seed, **settings) for seed in SEEDS)
        runs = [(*flag_station(station), station.true_reasons) for station in stations]
        found, due, true = np.concatenate(runs, axis=1)
        print(f"{name:26} {np.mean(found[true == 0] > 0):13.2%} {due.mean():23.1%}")


def field(folder):
    print("\nMeasured                          frames  fail (<= 3%)  barred from training")
    for name in ("river", "delta"):
        [spectra] = read_spectra([folder / name / "spectra.csv"])
        found = ProbeChecks().check(spectra)
        failing = np.mean([explain(bits)[0] is Flag.FAIL for bits in found.tolist()])
        print(f"{name:26} {len(found):13,} {failing:13.1%} {np.mean(found & PROBE_FAULTS > 0):21.1%}")


class NumpyChecks:
    """The peer: range, flat-line and spike tests over a batch. It estimates no fouling and stores nothing."""

    def __init__(self, grid):
        bands = np.abs(grid.wavelengths[:, None] - [220, 254, 650]) <= [4, 4, 15]
        self.means = (bands / bands.sum(axis=0)).astype(np.float32)
        self.tail = np.zeros((2, 3), np.float32)

    def check(self, spectra):
        levels = np.concatenate([self.tail, spectra.absorbance @ self.means])
        self.tail, steps = levels[-2:], levels[1:] - levels[:-1]
        far, uv, _ = levels[2:].T
        flat, same = far < 1.05 * uv, ~steps.any(axis=1)
        spike = (steps[1:, 2] > 3) & (steps[1:, 1] < 1.25 * steps[1:, 2])
        return flat * np.where(uv > 50, 16, 32) | (same[1:] & same[:-1]) * 64 | spike * 512


class RememberedChecks(ProbeChecks):
    """Ours as a station runs them, which saves their state after each batch."""

    def __init__(self):
        self.book = StationContext(MemoryHistory())
        super().__init__(self.book)

    def check(self, spectra):
        reasons = super().check(spectra)
        self.checkpoint()
        self.book.checkpoint()
        return reasons


def rows():
    warm_up()
    station = simulate_station(days=28, interval="1min")
    for size in (1, 20, 5000):
        batches = list(station.blocks(size))
        ours, peer = (
            min(_microseconds(make(), batches) for _ in range(3))
            for make in (RememberedChecks, lambda: NumpyChecks(station.site.grid))
        )
        yield Row(
            f"probe checks, {size:,} frames a call", "NumPy, with no fouling estimate", ours, peer, "µs", 2
        )


def _microseconds(checks, batches):
    began = time.process_time()
    for batch in batches:
        checks.check(batch)
    return (time.process_time() - began) / len(batches) * 1e6


def main():
    detection()
    false_alarms()
    if sys.argv[1:]:
        field(Path(sys.argv[1]))
    print()
    print_table(rows())


if __name__ == "__main__":
    main()
