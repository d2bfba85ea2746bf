"""Fitting one station's analytes from recorded files, with the choices that a running station would make."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from streamproc.calibration.accuracy import GivenAccuracies, read_accuracies
from streamproc.calibration.gathering import PairedSamples
from streamproc.calibration.model import Model
from streamproc.calibration.pairing import sampling_period
from streamproc.calibration.samples import MEASURED, Samples
from streamproc.domain.errors import InputError
from streamproc.domain.sensors import SensorSeries
from streamproc.runtime.workers import IN_PROCESS, Workers
from streamproc.station.recorded import checked_sensors
from streamproc.station.sensors.lookup import values_for_samples
from streamproc.station.settings import StationSettings

if TYPE_CHECKING:
    from streamproc.calibration.comparison import Comparison


@dataclass(frozen=True, eq=False)
class Calibrated:
    models: tuple[Model, ...]
    skipped: list[str]  # why an analyte has no model
    comparisons: dict[str, "Comparison"]  # by analyte, if several recipes were given


def fit_analytes(
    gathered: PairedSamples,
    every: bool,
    recipes: Sequence[str] = ("auto",),
    seed: int = 0,
    settings: Mapping[str, Any] | None = None,
    progress: Callable[[str, float], None] | None = None,
    rank_by: str = "rmse",
    workers: Workers = IN_PROCESS,
    accuracy: GivenAccuracies | None = None,
    borrowed: Mapping[str, dict[str, Samples]] | None = None,
) -> Calibrated:
    """Fit each analyte. One that cannot be fitted raises if `every` is set, or if no analyte can be fitted.

    `borrowed` holds other stations' samples by analyte, from which the recipe `auto` learns too.
    """
    from streamproc.calibration import comparison, fitting  # scoring does without SciPy

    shared = comparison.share_settings(recipes, settings)
    borrowed = (borrowed or {}) if "auto" in shared else {}
    analytes = sorted({*gathered.samples, *borrowed, *(left.result.analyte for left in gathered.unpaired)})
    needed = read_accuracies(accuracy, analytes)
    models, skipped, comparisons = [], [], {}
    several = gathered.samples if len(shared) > 1 else {}
    compared = comparison.compare(several, shared, seed, rank_by, progress, workers, needed, borrowed)

    def calibrated(analyte: str) -> Model:
        if analyte not in gathered.samples:
            raise InputError(f"no result of {analyte} could be paired with a spectrum")
        outcome = compared.get(analyte)
        if isinstance(outcome, InputError):
            raise outcome
        if outcome:
            comparisons[analyte] = outcome
            return outcome.best
        report, samples = progress and partial(progress, analyte), gathered.samples[analyte]
        task = samples, recipes[0], seed, shared[recipes[0]], report
        return fitting.tune(*task, accuracy=needed.get(analyte), borrowed=borrowed.get(analyte))

    def from_network(analyte: str) -> Model:
        own, theirs = gathered.samples.get(analyte), next(iter(borrowed[analyte].values()))
        example = None if own else gathered.example
        return fitting.borrow(
            own or theirs.take(slice(0)), borrowed[analyte], shared["auto"], needed.get(analyte), example
        )

    for analyte in analytes:
        try:
            model = None
            if (
                analyte in borrowed
                and _has_too_few(gathered.samples.get(analyte))
                and not isinstance(compared.get(analyte), comparison.Comparison)
            ):
                # If the neighbours' spectra are unlike its own, its own few samples may still do.
                with suppress(InputError):
                    model = from_network(analyte)
            models.append(_with_borrowed(model or calibrated(analyte), borrowed.get(analyte, {})))
        except InputError as error:
            if every:
                raise
            skipped.append(str(error))
    if not models:
        raise InputError("; ".join(list(dict.fromkeys(skipped))[:3]) or "it has no lab results")
    return Calibrated(tuple(models), skipped, comparisons)


def with_predictors(
    calibrated: Calibrated, gathered: PairedSamples, sensors: SensorSeries | None, clock_offset: int
) -> Calibrated:
    """Let each model read one of these sensors, where that helps. It keeps their values for a service's refits."""
    from streamproc.calibration.predictors.fitting import add_predictor

    if sensors is None:
        return calibrated
    history, names = checked_sensors(sensors), sorted(filter(StationSettings().may_predict, sensors.names))
    models = []
    for model in calibrated.models:
        composites = [
            sampling_period(one, clock_offset)[0]
            for one in gathered.results
            if one.end and one.analyte == model.analyte
        ]
        sampled = values_for_samples(history, names, model.samples.spectra.times, composites)
        note = () if sampled else ("no sensor has a good value at the times of its samples",)
        model = replace(model, sensors=sampled or None, notes=(*model.notes, *note))
        models.append(add_predictor(model, sampled, model.borrowing.samples if model.borrowing else None))
    return replace(calibrated, models=tuple(models))


def _has_too_few(samples: Samples | None) -> bool:
    """Whether a station in the service would still read from its network."""
    names = np.array(samples.names)[samples.censored == MEASURED] if samples else ()
    return len(set(names)) < StationSettings().min_samples


def _with_borrowed(model: Model, borrowed: dict[str, Samples]) -> Model:
    """The model keeps what it borrowed, so that a service without those stations can refit it."""
    if model.borrowing is None:
        return model
    used = {name: borrowed[name] for name in model.borrowing.stations}
    return replace(model, borrowing=replace(model.borrowing, samples=used))
