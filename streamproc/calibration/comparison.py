"""Several recipes on the same samples and splits, ranked."""

import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from streamproc.calibration.fitting import tune, usable_samples, validate
from streamproc.calibration.model import Model
from streamproc.calibration.recipe import COMPARISON_ONLY, Progress, find_recipe, read_settings
from streamproc.calibration.samples import Samples
from streamproc.calibration.validation import Errors
from streamproc.domain.errors import InputError


@dataclass(frozen=True, eq=False)
class Entry:
    recipe: str
    errors: Errors
    seconds: float  # of CPU, to search, validate and fit
    model: Model | None  # None for a recipe that serves comparisons only


@dataclass(frozen=True, eq=False)
class Comparison:
    best: Model
    ranking: list[Entry]  # the best first
    notes: list[str]  # recipes and samples that had to be left out


MEASURES: dict[str, Callable[[Entry], float]] = {
    "rmse": lambda entry: entry.errors.rmse,
    "mre": lambda entry: entry.errors.mre or 0.0,
    "mae": lambda entry: entry.errors.mae,
    "r2": lambda entry: -entry.errors.r2,
    "bias": lambda entry: abs(entry.errors.bias),
    "worst": lambda entry: entry.errors.worst,
    "time": lambda entry: entry.seconds,
}


def share_settings(recipes: Sequence[str], settings: Mapping[str, Any] | None) -> dict[str, dict[str, Any]]:
    """Each recipe's settings, checked. `KEY` goes to every recipe that has it, and `RECIPE.KEY` to one."""
    shared: dict[str, dict[str, Any]] = {name: {} for name in recipes}
    known = {name: find_recipe(name, comparing=len(shared) > 1).settings.__struct_fields__ for name in shared}
    for key, value in sorted((settings or {}).items(), key=lambda item: "." in item[0]):
        owner, _, setting = key.rpartition(".")
        if owner and owner not in shared:
            raise InputError(f"the setting {key!r} is for none of the recipes given: {', '.join(shared)}")
        takers = [owner] if owner else [name for name in shared if setting.replace("-", "_") in known[name]]
        for name in takers or recipes[:1]:
            shared[name][setting] = value
    for name, given in shared.items():
        read_settings(name, given, comparing=True)
    return shared


def compare(
    samples: Samples,
    shared: dict[str, dict[str, Any]],
    seed: int = 0,
    progress: Progress | None = None,
    rank_by: str = "rmse",
) -> Comparison:
    """Validate each recipe on the samples that all of them can read, so that their splits are the same.

    `shared` has each recipe's settings. A model that is fit for use goes before any that is not.
    """
    if rank_by not in MEASURES:
        raise InputError(f"cannot rank by {rank_by!r}: use one of {', '.join(MEASURES)}")
    failures: dict[str, InputError] = {}
    common = _readable_by_all(samples, shared, failures)
    ranking = []
    for number, (name, given) in enumerate(shared.items()):
        report = progress and partial(_report, progress, number, len(shared))
        try:
            ranking += [] if name in failures else [_enter(common, name, seed, given, report)]
        except InputError as error:
            failures[name] = error
    ranking.sort(key=MEASURES[rank_by])
    models = [entry.model for entry in ranking if entry.model]
    if not models:
        raise next(iter(failures.values()))
    best = next((model for model in models if model.fit_for_use), models[0])
    notes = [f"{name} is left out: {error}" for name, error in failures.items()]
    if len(common) < len(samples):
        notes.append(f"ranked without {len(samples) - len(common)} samples that not every recipe can read")
        best = tune(samples, best.recipe, seed, shared[best.recipe])
    return Comparison(best, ranking, notes)


def _report(progress: Progress, done: int, total: int, share: float) -> None:
    progress((done + share) / total)


def _readable_by_all(
    samples: Samples, shared: dict[str, dict[str, Any]], failures: dict[str, InputError]
) -> Samples:
    kept = np.ones(len(samples), bool)
    for name, given in shared.items():
        try:
            kept &= usable_samples(samples, name, given)
        except InputError as error:
            failures[name] = error
    # Without those samples a band may gain a channel, which others then lack.
    return samples if kept.all() else _readable_by_all(samples.take(kept), shared, failures)


class _WarmedUpError(Exception):
    pass


def _stop(_: float) -> None:
    raise _WarmedUpError


def _enter(samples: Samples, name: str, seed: int, given: dict[str, Any], progress: Progress | None) -> Entry:
    with suppress(_WarmedUpError):  # the first step compiles kernels, which is no part of the recipe's time
        validate(samples, name, seed, given, _stop)
    start = time.process_time()
    model = None if name in COMPARISON_ONLY else tune(samples, name, seed, given, progress)
    validation = (model and model.validation) or validate(samples, name, seed, given, progress)
    return Entry(name, validation.errors, time.process_time() - start, model)
