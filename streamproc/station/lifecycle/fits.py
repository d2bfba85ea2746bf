"""Running a fit. It is a pure function of its request, so it can run in another process, or twice."""

import hashlib
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from streamproc.calibration.lag import NearbyFrames
from streamproc.calibration.model import Model
from streamproc.calibration.predictors.sensor import SampledSensor
from streamproc.calibration.samples import Samples
from streamproc.domain.arrays import Mask
from streamproc.domain.spectra import Spectra
from streamproc.station.lifecycle.jobs import FitJob, FitKind
from streamproc.station.settings import StationSettings


class FitRequest(FitJob, frozen=True, kw_only=True):
    """A job with its samples and models loaded."""

    samples: Samples
    sensors: dict[str, SampledSensor]
    lag: int | None  # beyond `clock_offset`. The samples are still those of their own times
    with_queried: Samples  # for the search for a lag
    nearby: NearbyFrames | None
    champion: Model | None  # for a correction, the model that was installed
    challenger: Model | None
    settings: StationSettings
    borrowed: dict[str, Samples]
    example_spectrum: Spectra | None

    @property
    def digest(self) -> bytes:
        """The same for two requests that have the same outcome, whatever their numbers."""
        samples, settings = self.samples, self.settings
        models = [model and model.id for model in (self.champion, self.challenger)]
        recipe = settings.recipe, dict(settings.recipe_settings), settings.seed
        terms = (
            self.analyte,
            samples.unit,
            self.kind,
            models,
            self.holdout,
            self.margin,
            self.changed,
            self.lag,
            self.queried * self.searches,
            self.confirmed,
            recipe,
        )
        digest = hashlib.blake2b(repr(terms).encode() + samples.spectra.grid.key)
        for part in (samples, *self.borrowed.values()):
            for array in (part.spectra.times, part.spectra.absorbance, part.values, part.censored):
                digest.update(b"" if array is None else array.tobytes())
        for name, sensor in self.sensors.items():
            digest.update(f"{name} {sensor.max_age}".encode() + sensor.values.tobytes())
        return digest.digest()


@dataclass(frozen=True, eq=False)
class FitResult:
    analyte: str
    number: int
    model: Model
    evidence: str
    challenger_won: bool = False

    def __post_init__(self) -> None:
        _ = self.model.id  # hashed once, and better where the fit ran than where frames wait


def trusted_results(request: FitRequest) -> Mask:
    """The results that a search must not take for mistakes.

    In a re-tune those include all that a sound champion believes: a real change contradicts the old samples too.
    """
    times, champion = request.samples.spectra.times, request.champion
    if times is None:
        return np.zeros(len(request.samples), bool)
    trusted = np.isin(times, request.confirmed)
    if request.kind is FitKind.RETUNE and champion and champion.fit_for_use:
        trusted |= ~np.isin(times, contradicted_times(champion))
    return trusted


def contradicted_times(model: Model) -> list[int]:
    times = model.samples.spectra.times
    return [] if times is None or model.contradicted is None else times[model.contradicted].tolist()


def run_fit(request: FitRequest) -> FitResult:
    # Imported here, so that a process that only scores never loads the recipes.
    from streamproc.calibration.fitting import borrow, refit, tune
    from streamproc.calibration.lag_search import search_lag
    from streamproc.calibration.predictors.fitting import add_predictor
    from streamproc.station.lifecycle.challenge import challenge
    from streamproc.station.lifecycle.provisional import correct

    samples, model, settings, won = request.samples, request.champion, request.settings, False
    accuracy, trusted = model.accuracy if model else None, trusted_results(request)
    borrowed, lag = request.borrowed, request.lag
    if request.nearby:
        if request.searches:
            lag = search_lag(request.with_queried, request.nearby, settings.max_lag, lag, settings.seed)
        samples = request.nearby.at_lag(samples, lag)
    search = partial(tune, samples, accuracy=accuracy, trusted=trusted, borrowed=borrowed)
    if request.kind is FitKind.BORROW:
        fitted = borrow(samples, borrowed, settings.recipe_settings, example=request.example_spectrum)
        evidence = f"fitted on the network's samples and {len(samples)} of the station's own"
    elif model is None or request.kind is FitKind.CALIBRATE:
        recipe = model.recipe if model else settings.recipe
        chosen = model.settings if model else dict(settings.recipe_settings)
        fitted = search(recipe, settings.seed, chosen or None)
        evidence = f"calibrated on {len(samples)} of the station's own lab results"
        evidence += f". {fitted.validation.verdict}" if fitted.validation else ""
    elif request.kind is FitKind.RECALIBRATE:
        fitted = search(model.recipe, model.seed, model.settings)
        evidence = (
            f"calibrated again on {len(samples)} samples, since results of the installed model have changed"
        )
    elif lag != request.lag:
        fitted, won = search(model.recipe, settings.seed, model.settings), True
        found = "that there is no" if lag is None else "a new"
        evidence = f"PSO found {found} lag between sampler and probe, and calibrated again"
    elif request.kind is FitKind.CORRECT:
        fitted, evidence = correct(model, samples)
    elif request.kind is FitKind.REFIT:
        fitted = refit(model, samples, trusted, borrowed)
        evidence = f"refitted on {len(samples)} samples, with the same settings"
    else:
        fitted, evidence, won = challenge(
            model,
            request.challenger,
            samples,
            trusted,
            request.holdout,
            request.margin,
            settings.seed,
            borrowed,
            request.changed,
        )
    if request.kind not in (FitKind.BORROW, FitKind.CORRECT):
        fitted = replace(fitted, lag=None if lag is None else lag + settings.clock_offset)
        fitted = add_predictor(fitted, request.sensors, borrowed)
    if fitted.remarks:
        evidence = f"{evidence.rstrip('.')}. {fitted.remarks}"
    return FitResult(request.analyte, request.number, fitted, evidence, won)
