"""A model from a network: alone for a new station, and averaged with its own fit for an established one."""

from dataclasses import replace

import numpy as np

from streamproc.calibration.accuracy import Accuracy, is_concentration
from streamproc.calibration.borrowing import Borrowing
from streamproc.calibration.equation import Equation, Offset
from streamproc.calibration.interval import SITE_DOUBT, Interval, learn_interval
from streamproc.calibration.model import Model
from streamproc.calibration.network.pooling import OWN, Borrowed, Pool, pool_samples
from streamproc.calibration.network.solution import NetworkSolution
from streamproc.calibration.processing import learn_processing
from streamproc.calibration.recipe import FittedEquation, read_settings
from streamproc.calibration.recipes.auto_ensemble import restrained
from streamproc.calibration.samples import MEASURED, Samples
from streamproc.calibration.training import TrainingSet, default_band, prepare
from streamproc.calibration.validation import GROSS_FACTOR, GROSS_SPREADS, SPREAD_PER_MEDIAN, judge
from streamproc.calibration.validity import Validity, learn_validity
from streamproc.domain.arrays import Floats, Mask
from streamproc.domain.errors import InputError
from streamproc.domain.spectra import Spectra

RECIPE = "auto"  # the only one that borrows
_FEWEST_POOLED = 8
_MOST_OWN = 200  # samples, beyond which neighbours add nothing that is worth the time
_SHARES = np.linspace(0, 1, 11)
_TEMPERATURE = 2.0  # residuals of one station are not independent, so they count half
_LEAST_SHARE = 0.05
_FEWEST_TO_OUTVOTE = 3  # stations
# Held-out errors are too small, since the variances were learned with those samples, and later ones were known.
# Without this factor, new stations' intervals covered 85 to 89% on three real sets and 93% in simulation.
_OPTIMISM = 1.1
_NEAR_ZERO = 0.1  # of a typical value: added before taking a ratio


def blend(
    alone: FittedEquation, own: TrainingSet, borrowed: Borrowed, compensated: bool, unit: str
) -> FittedEquation:
    """Average the station's own fit with the network's, as far as its own samples bear that out."""
    assert isinstance(alone.equation, Equation)
    own = own.on_present_scale(alone.equation.former)
    solution = _solve(own, borrowed, compensated) if len(own) <= _MOST_OWN else None
    if solution is None or alone.leave_one_out is None or alone.weights is None:
        return alone
    errors = np.outer(1 - _SHARES, alone.leave_one_out) + np.outer(
        _SHARES, solution.leave_one_out[solution.pool.own_rows]
    )
    sizes = np.abs(errors) @ alone.weights / alone.weights.sum() + 1e-300
    odds = (sizes.min() / sizes) ** (len(own) / _TEMPERATURE)
    share = float(odds @ _SHARES / odds.sum())
    share = share if share >= _LEAST_SHARE else 0.0
    borrowing = replace(
        _borrowing(solution, unit)[0],
        share=share,
        error=float(np.interp(share, _SHARES, np.abs(errors).mean(axis=1))),
        error_alone=float(np.abs(alone.leave_one_out).mean()),
    )
    equation = _weighted(own, alone.equation, solution.equation(), share) if share else alone.equation
    return replace(alone, equation=equation, borrowing=borrowing)


def _solve(own: TrainingSet, borrowed: Borrowed, compensated: bool) -> NetworkSolution | None:
    """Solve without the neighbours whose results the rest of the network contradicts, as with a wrong unit."""
    pool = pool_samples(own, borrowed, compensated)
    if pool is None or len(pool.data) < _FEWEST_POOLED:
        return None
    solution = NetworkSolution(pool)
    if (odd := _contradicted_neighbour(solution)) is None:
        return solution
    return _solve(own, {name: one for name, one in borrowed.items() if name != odd}, compensated) or solution


def _contradicted_neighbour(solution: NetworkSolution) -> str | None:
    pool = solution.pool
    stations = np.unique(pool.stations)
    if len(stations) < _FEWEST_TO_OUTVOTE:
        return None
    values = pool.data.values
    near_zero = _NEAR_ZERO * np.abs(values).mean()
    sums = [
        np.bincount(pool.stations, np.abs(each) + near_zero)[stations]
        for each in (values, values - solution.errors_after(0))
    ]
    ratios = np.log(sums[0] / sums[1])
    misses = np.abs(ratios - np.median(ratios))
    limit = max(np.log(GROSS_FACTOR), GROSS_SPREADS * SPREAD_PER_MEDIAN * np.median(misses))
    worst = int(np.argmax(misses * (stations != OWN)))
    return pool.neighbours[stations[worst] - 1] if stations[worst] != OWN and misses[worst] > limit else None


def _weighted(own: TrainingSet, alone: Equation, network: Equation, share: float) -> Equation:
    def widened(rows: Floats, equation: Equation) -> Floats:
        wide = np.zeros((*rows.shape[:-1], len(own.grid)))
        wide[..., np.isin(own.wavelengths, equation.grid.wavelengths)] = rows
        return wide

    parts = ((1 - share, alone), (share, network))
    kernels = tuple(
        replace(kernel, projection=widened(kernel.projection, alone), weights=(1 - share) * kernel.weights)
        for kernel in alone.kernels
    )
    equation = Equation(
        own.grid,
        np.asarray(sum(weight * widened(one.coefficients, one) for weight, one in parts)),
        sum(weight * one.intercept for weight, one in parts),
        kernels,
        Offset.sum([(weight, one.offset) for weight, one in parts if one.offset]),
        former=alone.former,
    )
    return restrained(equation, own)


def fit_new_station(
    samples: Samples,
    borrowed: Borrowed,
    settings: dict[str, object] | None = None,
    accuracy: Accuracy | None = None,
    example: Spectra | None = None,
) -> Model:
    """A model for a station with too few results of its own. With none, it needs an `example` of its spectra."""
    shown = (
        samples if example is None else Samples.measured(samples.analyte, samples.unit, example, np.zeros(1))
    )
    band = read_settings(RECIPE, settings).band or default_band(shown, deep_uv=False)
    own, kept = prepare(shown, band)
    used: Mask = (shown.censored == MEASURED) & (example is None)
    solution = _solve(own.take(used[kept]), borrowed, learn_processing(shown.spectra)[0].compensated)
    if solution is None:
        raise InputError(
            f"the network has too few samples of {samples.analyte} whose spectra can be compared with this "
            "station's: they need wavelengths in common, and the same compensation for turbidity"
        )
    pool = solution.pool
    borrowing, distances = _borrowing(solution, samples.unit)
    errors = _likely_errors(solution, len(pool.own_rows))
    validation = judge(pool.data.values - errors, pool.data.values, samples.unit, accuracy)
    held_out, weights = np.full(len(samples), np.nan), np.zeros(len(samples))
    rows = np.flatnonzero(kept & used)
    held_out[rows] = (pool.data.values - solution.leave_one_out)[pool.own_rows]
    weights[rows] = solution.weights[pool.own_rows]
    return Model(
        samples.analyte,
        samples.unit,
        RECIPE,
        restrained(solution.equation(), pool.data),
        _interval(pool, errors, distances, samples.unit, len(pool.own_rows)),
        replace(samples, spectra=shown.spectra.take(np.arange(len(samples)))),
        borrowing.shared_validity,
        replace(
            validation, held_out=held_out, verdict=f"{validation.verdict} Those are the network's samples."
        ),
        settings=settings or {},
        band=band,
        weights=weights,
        accuracy=accuracy,
        borrowing=borrowing,
    )


def _borrowing(solution: NetworkSolution, unit: str) -> tuple[Borrowing, tuple[Floats, Floats]]:
    """Also gives each sample's T² and Q, as seen from the other stations."""
    pool, shared = solution.pool, solution.equation(own=False).trimmed()
    validity, t2, q = _validity(pool, shared)
    interval = _interval(pool, _likely_errors(solution, 0), (t2, q), unit, 0)
    counts = np.bincount(pool.stations).tolist()
    stations = dict(zip(pool.neighbours, counts[OWN + 1 :], strict=True))
    return Borrowing(stations, 1.0, shared, interval, validity), (t2, q)


def _validity(pool: Pool, equation: Equation) -> tuple[Validity, Floats, Floats]:
    data = pool.data
    band = data.absorbance[:, np.isin(data.wavelengths, equation.grid.wavelengths)]
    blocks = pool.stations if _can_hold_out_stations(pool) else data.blocks()
    return learn_validity(equation.grid.wavelengths, band, data.values, blocks)


def _can_hold_out_stations(pool: Pool) -> bool:
    return bool(len(pool.stations) - np.bincount(pool.stations).max() >= _FEWEST_POOLED)


def _likely_errors(solution: NetworkSolution, known: int) -> Floats:
    """The errors that the network's stations would have had with as few results as this one."""
    return solution.errors_after(known) if _can_hold_out_stations(solution.pool) else solution.leave_one_out


def _interval(
    pool: Pool, errors: Floats, distances: tuple[Floats, Floats], unit: str, known: int
) -> Interval:
    """A few stations say little of how far the next one may differ, so the interval allows for more."""
    judged = np.isfinite(errors)
    data, (t2, q) = pool.data.take(judged), distances
    # Without times, since samples of one day at different stations are independent.
    learned = learn_interval(
        data.values - errors[judged], data.values, t2[judged], q[judged], None, is_concentration(unit)
    )
    doubt = SITE_DOUBT / (len(pool.neighbours) * np.sqrt(1 + known))
    widened = learned.widened(doubt * float(np.median(np.abs(data.values))))
    return replace(widened, scale=_OPTIMISM * widened.scale)
