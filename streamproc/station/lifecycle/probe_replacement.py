"""Carrying models to a new probe, from paired spectra, from a few lab results, or from both."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from logging import getLogger

import numpy as np

from streamproc.calibration.fitting import refit
from streamproc.calibration.gathering import gather_samples
from streamproc.calibration.model import Model
from streamproc.calibration.pairing import pair_labs
from streamproc.calibration.samples import MEASURED, Samples
from streamproc.calibration.transfer import (
    FEWEST_TO_CHECK,
    METHODS,
    Transfer,
    carry_by_pairs,
    known_channels,
    refit_carried,
    root_mean_square,
    unchecked,
)
from streamproc.calibration.validation import split_blocks
from streamproc.chemometrics.components import principal_axes
from streamproc.chemometrics.standardisation import known_mean
from streamproc.domain.arrays import Floats
from streamproc.domain.errors import InputError
from streamproc.domain.labs import LabResult
from streamproc.domain.spectra import Spectra, concatenate
from streamproc.station.lifecycle.provisional import correct
from streamproc.station.lifecycle.training import same_unit
from streamproc.station.recorded import usable

log = getLogger(__name__)

_MOST_PAIRS = 500
_WATER_COMPONENTS = 5  # of the samples; a mean difference along these may be the water's, not the probe's
_LARGEST_GAIN = 3.0


def carry_models(
    models: Sequence[Model],
    new: Spectra,
    old: Spectra | None,
    labs: Sequence[LabResult],
    method: str,
    window: int,
    clock_offset: int,
    progress: Callable[[str, float], None] | None = None,
) -> list[Transfer]:
    """`old` is the old probe's record of waters in `new`, and `labs` are results for waters in `new`."""
    if method not in METHODS:
        raise InputError(f"there is no method {method!r}: use one of {', '.join(METHODS)}")
    if old is None and (not labs or method != "auto"):
        needs = "the old probe's spectra of the same waters" + ", or lab results" * (method == "auto")
        raise InputError(f"a transfer by the method {method} needs {needs}")
    if len({new.unit, (old or new).unit, *(model.absorbance_unit for model in models)}) > 1:
        raise InputError("some of the model and the spectra are in AU and some in Abs/m: give --path-mm")
    pairs = None if old is None else _pair_spectra(old, new, window)
    results = {}
    if labs:
        gathered = gather_samples([(new, usable(new))], labs, window, clock_offset)
        results = gathered.samples
        for line in gathered.explain_unpaired():
            log.warning("%s", line)
    transfers = []
    for done, model in enumerate(models):
        if progress:
            progress(model.analyte, done / len(models))
        transfers.append(_carry(model, pairs, results.get(model.analyte), method))
    return transfers


def _pair_spectra(old: Spectra, new: Spectra, window: int) -> tuple[Spectra, Spectra]:
    """Each old spectrum finds its partner as a lab result would, with its row standing for the value."""
    sound = usable(old)
    if old.times is not None and new.times is not None and len(new):
        sound &= (old.times >= new.times.min() - window) & (old.times <= new.times.max() + window)
    stride = np.count_nonzero(sound) // _MOST_PAIRS + 1
    tokens = []
    for row in np.flatnonzero(sound)[::stride].tolist():
        time = None if old.times is None else int(old.times[row])
        tokens.append(LabResult("", row, "", time, sample=old.samples[row] if old.samples else ""))
    paired = pair_labs(new, usable(new), tokens, window)[0].get("")
    if paired is None:
        raise InputError(
            "no sound spectrum of the old probe has a partner from the new one: "
            "give both the same sample names, or times within --window of each other"
        )
    return old.take(paired.values.astype(np.intp)), paired.spectra


def _carry(
    model: Model, pairs: tuple[Spectra, Spectra] | None, labs: Samples | None, method: str
) -> Transfer:
    if labs is not None and not same_unit(labs.unit, model.unit):
        raise InputError(f"the results of {model.analyte} are in {labs.unit}, and its model in {model.unit}")
    if pairs is None:
        if labs is None or not (labs.censored == MEASURED).any():
            raise InputError(f"no measured result of {model.analyte} has a spectrum from the new probe")
        transfer = _by_values(model, labs.take(labs.censored == MEASURED), "the lab")
    else:
        readings = model.equation.predict(pairs[0])
        read = np.isfinite(readings)
        if not read.any():
            raise InputError(f"the {model.analyte} model cannot read the old spectra: are they its probe's?")
        old, new = (spectra.take(read) for spectra in pairs)
        if len(model.samples):
            transfer = carry_by_pairs(model, old, new, method)
        else:
            as_results = Samples.measured(model.analyte, model.unit, new, readings[read])
            transfer = _by_values(model, as_results, "the old probe's readings")
    carried = transfer.model
    if labs is not None and len(carried.samples):
        carried = replace(refit(carried, _joined(carried.samples, labs)), carried_by=carried.carried_by)
    return replace(transfer, model=carried)


def _by_values(model: Model, results: Samples, against: str) -> Transfer:
    before = root_mean_square(model.equation.predict(results.spectra) - results.values)
    if not len(model.samples) and np.isnan(before):
        raise InputError(f"the new spectra miss wavelengths that the {model.analyte} equation reads")
    gaps = _held_out_gaps(model, results)
    after, carried = root_mean_square(gaps), _aligned(model, results)
    if len(model.samples) and model.validation and after > model.validation.errors.rmse:
        # The model's own error is in its held-out predictions already, so only the excess is added.
        excess = gaps[np.isfinite(gaps)] * np.sqrt(1 - (model.validation.errors.rmse / after) ** 2)
        carried = refit_carried(carried, results.spectra, carried.samples.spectra.absorbance, excess)
    if not gaps.size:
        carried = unchecked(carried, before)
    return Transfer(replace(carried, carried_by="gain and offset"), len(results), against, before, after)


def _held_out_gaps(model: Model, results: Samples) -> Floats:
    """Each result's error after an alignment that never saw it. Empty where there are too few to tell."""
    folds, gaps = split_blocks(results.spectra.absorbance.astype(float), results.spectra.times), np.empty(0)
    if len(set(folds)) >= FEWEST_TO_CHECK:
        for fold in set(folds):
            held = folds == fold
            predicted = _aligned(model, results.take(~held)).equation.predict(results.spectra.take(held))
            gaps = np.append(gaps, predicted - results.values[held])
    return gaps


def _aligned(model: Model, results: Samples) -> Model:
    """Scale and shift the samples' spectra until the model reads these results without bias."""
    if not len(model.samples):
        return correct(model, results)[0]
    probe, values = results.spectra, model.samples.values
    target = known_channels(probe, probe.grid)
    carried = known_channels(model.samples.spectra, probe.grid)
    carried[:, np.isnan(known_mean(target))] = np.nan  # channels that the new probe never gives
    gain = correct(refit_carried(model, probe, carried), results)[0].equation.gain
    if not 1 / _LARGEST_GAIN < gain < _LARGEST_GAIN:
        raise InputError(
            f"the {model.analyte} model would need a gain of {gain:.2g} to meet the lab results: "
            "check them, --unit and --path-mm, or calibrate afresh"
        )
    carried /= gain
    centred, shift = np.nan_to_num(carried - known_mean(carried)), known_mean(target) - known_mean(carried)
    axes, shift = principal_axes(centred)[0][:_WATER_COMPONENTS], np.nan_to_num(shift)
    carried += shift - axes @ shift @ axes
    # The change of spectrum that goes with one unit of the analyte, which moves the readings by about as much.
    per_unit = values @ centred / (len(values) * values.var())
    for _ in range(3):
        gaps = refit_carried(model, probe, carried).equation.predict(probe) - results.values
        if np.isnan(gaps).all():
            raise InputError(f"the new spectra lack channels that the {model.analyte} model reads")
        carried += np.nanmedian(gaps) * per_unit
    return refit_carried(model, probe, carried)


def _joined(carried: Samples, results: Samples) -> Samples:
    """A result that is among the carried samples keeps only its true spectrum."""
    if carried.spectra.times is not None and results.spectra.times is not None:
        carried = carried.take(~np.isin(carried.spectra.times, results.spectra.times))
    spectra = concatenate([carried.spectra, results.spectra])
    if spectra.times is None:
        spectra = replace(spectra, samples=carried.names + results.names)
    values = np.append(carried.values, results.values)
    censored = np.append(carried.censored, results.censored)
    return Samples(carried.analyte, carried.unit, spectra, values, censored)
