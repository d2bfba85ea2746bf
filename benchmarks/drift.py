"""How soon the drift watch sees a bias in weekly lab results, and how often it cries wolf."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from streamproc.domain.labs import LabResult
from streamproc.domain.records import LabRecord, LabState
from streamproc.domain.times import DAY
from streamproc.station.drift.detectors import judge_residuals
from streamproc.station.labs import residuals

YEAR = 52
CALIBRATION_SAMPLES = 30  # behind the model's own interval, where the spread is estimated
GIVE_UP = 40


@dataclass(frozen=True)
class Study:
    false_alarms: float  # share of stable station-years
    after_step: float  # lab results to the alarm: medians
    from_start: float
    doubled_spread: float


def study(runs: int, estimated: bool = False, correlation: float = 0.0) -> Study:
    def delay(seed: int, calm: int, bias: float = 0.0, spread: float = 1.0) -> int:
        rng = np.random.default_rng(seed)
        errors = _noise(rng, calm + GIVE_UP, correlation)
        errors[calm:] = spread * errors[calm:] + bias * rng.choice([-1, 1])
        alarms = _alarms(errors, rng if estimated else None)
        return next((count - calm for count in alarms if count > calm), GIVE_UP)

    def cries_wolf(seed: int) -> bool:
        rng = np.random.default_rng(seed)
        return any(_alarms(_noise(rng, YEAR, correlation), rng if estimated else None))

    return Study(
        float(np.mean([cries_wolf(seed) for seed in range(runs)])),
        float(np.median([delay(seed, 20, bias=2) for seed in range(runs)])),
        float(np.median([delay(seed, 0, bias=2) for seed in range(runs)])),
        float(np.median([delay(seed, 20, spread=2) for seed in range(runs)])),
    )


def _noise(rng: np.random.Generator, count: int, correlation: float) -> np.ndarray:
    errors = rng.standard_normal(count)
    for week in range(1, count):
        errors[week] = correlation * errors[week - 1] + np.sqrt(1 - correlation**2) * errors[week]
    return errors


def _alarms(errors: np.ndarray, rng: np.random.Generator | None) -> Iterator[int]:
    """Counts of results at which drift is on. With `rng`, the spread is estimated as a station does it."""
    own = residuals.Z90 * (1.0 if rng is None else rng.standard_normal(CALIBRATION_SAMPLES).std())
    records = []
    for week, error in enumerate(errors.tolist()):
        result = LabResult("cod", error, "mg/L", 7 * week * DAY)
        records.append(LabRecord(7 * week * DAY, result, LabState.PAIRED, residual=error, own_half_width=own))
    standardised = errors.tolist() if rng is None else residuals.standardised(records, 0)
    return (count for count in range(1, len(errors) + 1) if judge_residuals(standardised[:count]).drifting)


def main(runs: int = 500) -> None:
    print(f"{runs} seeded runs each; lab results to the alarm are medians (at most {GIVE_UP})")
    print(
        f"{'residuals':<36}{'false alarms/year':>19}{'2 sd step':>11}{'2 sd from start':>17}{'spread x2':>11}"
    )
    print(f"{'target, for the first row':<36}{'10%':>19}{5:>11}{5:>17}")
    for name, estimated, correlation in (
        ("independent, known spread", False, 0.0),
        ("independent, estimated spread", True, 0.0),
        ("lag-1 0.3, estimated spread", True, 0.3),
    ):
        found = study(runs, estimated, correlation)
        print(
            f"{name:<36}{found.false_alarms:>19.1%}{found.after_step:>11g}{found.from_start:>17g}"
            f"{found.doubled_spread:>11g}"
        )


if __name__ == "__main__":
    main()
