"""What the reruns of the three spectroscopy papers share: an instrument, and recipes tried on a split."""

import time
from typing import NamedTuple

import numpy as np

from streamproc.calibration.recipe import SearchContext, find_recipe, read_settings
from streamproc.calibration.samples import Samples
from streamproc.calibration.training import default_band, prepare
from streamproc.calibration.validation import Errors, measure_errors
from streamproc.chemometrics.resampling import resample
from streamproc.domain.spectra import Spectra
from streamproc.library import find_samples, load_labs, load_spectra


class Trial(NamedTuple):
    errors: Errors
    worst_share: float  # the largest relative error
    seconds: float  # of CPU, for one search and fit
    chosen: dict


def measured(grid, absorbance, values, path_mm, noise_au, random):
    """Samples as an instrument sees them: 0.1% of stray light, a wandering baseline, and noise."""
    light = 0.999 * 10 ** (-absorbance * path_mm / 1000) + 0.001
    level, tilt = random.normal(0, 3 * noise_au, (2, len(values), 1))
    noise = random.normal(0, noise_au, light.shape) / np.sqrt(light)
    au = level + tilt * np.linspace(-0.5, 0.5, len(grid)) + noise - np.log10(light)
    return Samples.measured("simulated", "mg/L", Spectra(grid, au * 1000 / path_mm), values)


def field_samples(spectra_file, labs_file):
    return find_samples(load_spectra(spectra_file), load_labs(labs_file)).samples


def try_recipe(name, train, test, settings=None):
    """Search and fit on `train` alone, and judge on `test`."""
    recipe, options = find_recipe(name, comparing=True), read_settings(name, settings, comparing=True)
    data, _ = prepare(train, options.band or default_band(train, recipe.deep_uv))
    start = time.process_time()
    chosen = recipe.search(data, options, SearchContext(0, lambda _: None, in_fold=False)).chosen
    equation = recipe.fit(data, options, chosen).equation
    seconds, spectra = time.process_time() - start, test.spectra
    band = resample(spectra.absorbance, spectra.grid.wavelengths, equation.grid.wavelengths)
    predicted, nonzero = equation(band, spectra.times), test.values != 0
    worst = np.abs(predicted[nonzero] / test.values[nonzero] - 1).max()
    return Trial(measure_errors(predicted, test.values), worst, seconds, chosen)


def tabulate(title, designs, recipes, figures):
    """Rows of text. A design is a list of splits, and a figure its name, published value, format and measure.

    A measure takes one split's trials by recipe. Its median over the splits is shown.
    """
    trials = [
        [
            {label: try_recipe(name, *split, given) for label, (name, given) in recipes.items()}
            for split in splits
        ]
        for splits in designs.values()
    ]
    rows = [[title, "published", *designs]]
    for name, published, form, measure in figures:
        medians = [np.median([measure(split) for split in design]) for design in trials]
        rows.append([name, published, *(format(median, form) for median in medians)])
    return rows


def each(recipes, name, form, measure, published=()):
    """One figure for every recipe. `published` has the paper's values, in the recipes' order."""
    known = dict(zip(recipes, published, strict=False))
    return [
        (f"{name}, {label}", known.get(label, ""), form, lambda split, label=label: measure(split[label]))
        for label in recipes
    ]
