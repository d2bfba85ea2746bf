"""Fits. Each is a pure function of its request, so it can run in another process, or twice."""

import hashlib
from dataclasses import dataclass, field
from typing import Any

from streamproc.calibration.model import Model
from streamproc.calibration.samples import Samples
from streamproc.station.state import FitKind


@dataclass(frozen=True, eq=False)
class FitJob:
    """Names a fit that a station wants. Unlike the request, it costs nothing to make or to queue."""

    analyte: str
    number: int
    kind: FitKind

    @property
    def slow(self) -> bool:
        return self.kind in (FitKind.RETUNE, FitKind.CALIBRATE)


@dataclass(frozen=True, eq=False)
class FitRequest(FitJob):
    samples: Samples
    model: Model | None = None  # the one in force; for a correction, the one that was installed
    rival: Model | None = None  # in a review, the model that the one in force replaced
    holdout: int = 0  # recent sampling times to compare the two on
    margin: float = 0.0  # by which the rival's mean error must be smaller, in half-widths of the interval
    recipe: str = "auto"  # these two serve where there is no model
    recipe_settings: dict[str, Any] = field(default_factory=dict)
    seed: int = 0

    @property
    def digest(self) -> bytes:
        """The same for two requests that have the same outcome, whatever their numbers."""
        samples, models = self.samples, [model and model.id for model in (self.model, self.rival)]
        terms = (
            self.analyte,
            samples.unit,
            self.kind,
            models,
            self.holdout,
            self.margin,
            self.recipe,
            self.recipe_settings,
            self.seed,
        )
        digest = hashlib.blake2b(repr(terms).encode() + samples.spectra.grid.key)
        for array in (samples.spectra.times, samples.spectra.absorbance, samples.values, samples.censored):
            digest.update(b"" if array is None else array.tobytes())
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


def run_fit(request: FitRequest) -> FitResult:
    # Imported here, so that a process that only scores never loads the recipes.
    from streamproc.calibration.fitting import refit, tune
    from streamproc.station.lifecycle.challenge import challenge
    from streamproc.station.lifecycle.provisional import correct

    samples, model, challenger_won = request.samples, request.model, False
    if model is None or request.kind is FitKind.CALIBRATE:
        recipe = model.recipe if model else request.recipe
        settings = model.settings if model else request.recipe_settings
        fitted = tune(samples, recipe, request.seed, settings or None)
        evidence = f"calibrated on {len(samples)} of the station's own lab results"
        evidence += f". {fitted.validation.verdict}" if fitted.validation else ""
    elif request.kind is FitKind.CORRECT:
        fitted, evidence = correct(model, samples)
    elif request.kind is FitKind.REFIT:
        fitted = refit(model, samples)
        evidence = f"refitted on {len(samples)} samples, with the same settings"
    else:
        fitted, evidence, challenger_won = challenge(model, request)
    return FitResult(request.analyte, request.number, fitted, evidence, challenger_won)
