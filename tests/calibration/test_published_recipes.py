import re
from dataclasses import replace

import numpy as np
import pytest

from streamproc.calibration.fitting import refit, tune, validate
from streamproc.calibration.pairing import on_grid
from streamproc.calibration.recipe import NAMES, preprocessed, read_settings
from streamproc.calibration.samples import Samples
from streamproc.calibration.scorer import Scorer
from streamproc.domain.errors import InputError
from streamproc.domain.grid import Grid
from streamproc.domain.records import DecisionKind
from streamproc.domain.spectra import Spectra
from streamproc.simulation.absorptivity import nitrate, nitrite
from tests.support.mixtures import PROBE, mixtures
from tests.support.stations import Rig, first_model

SWARM, SVR = {"particles": 16, "iterations": 5}, {"kernel": "rbf", "penalty": 20, "epsilon": 0.05}
QUICK = {
    "auto": {"particles": 4, "iterations": 2},
    "svr": SVR,
    "pso-lssvm": SWARM,
    "pca-pso-lssvm": SWARM,
    "ga-pls": {"generations": 60, "max_wavelengths": 4},
    "derivative-svr": SVR,
}


def ions(count, ion, seed, noise=0.1):
    random, grid = np.random.default_rng(seed), Grid.regular(190, 1, 60)
    amounts = random.uniform(0, 2, (count, 2))
    clean = amounts @ [nitrate(grid.wavelengths), nitrite(grid.wavelengths)]
    spectra = Spectra(grid, clean + random.normal(0, noise, clean.shape) + random.normal(0, 3, (count, 1)))
    return Samples.measured("ion", "mg/L", spectra, amounts[:, ion])


@pytest.mark.parametrize("recipe", NAMES)
def test_every_recipe_is_scored_refitted_and_retuned_in_a_station(recipe):
    model = tune(first_model().samples, recipe, settings=QUICK.get(recipe))
    assert len(preprocessed(model).spectra) == len(model.samples)
    rig = Rig(model=model)
    rig.days(3)
    rig.station.retune("cod")
    rig.days(1)
    assert rig.decisions(DecisionKind.RETUNED, DecisionKind.CHALLENGER_REJECTED)
    assert not rig.decisions(DecisionKind.FIT_FAILED)
    assert rig.model.recipe == recipe
    assert len(rig.model.samples) > len(model.samples)
    frames = rig.next_frames()
    expected = rig.model.equation.predict(frames)
    assert rig.station.take_frames(frames).value[0] == pytest.approx(expected, rel=1e-4)


def test_the_published_settings_are_the_defaults():
    genetic, derivative = read_settings("ga-pls", {}), read_settings("derivative-svr", {})
    assert (genetic.population, genetic.generations, genetic.crossover, genetic.mutation) == (
        10,
        1000,
        0.5,
        0.02,
    )
    assert (genetic.band, read_settings("correlation-pls", {}).wavelengths) == ((190, 400), 6)
    assert (derivative.band, derivative.gap_nm, derivative.step_nm) == ((190, 240), 10, 5)


def test_the_ga_beats_correlation_and_254_nm_where_particles_interfere():
    errors = [
        tune(mixtures(40), recipe, settings=settings).validation.errors.rmse
        for recipe, settings in (("ga-pls", {"wavelengths": 4}), ("correlation-pls", {}), ("uv254", {}))
    ]
    assert errors[0] < 0.2 < errors[2]
    assert errors[0] < errors[1]


def test_the_printed_formula_gives_the_models_readings_and_repeats_for_a_seed():
    samples, settings = mixtures(), {"wavelengths": 6, "generations": 50}
    model = tune(samples, "ga-pls", 4, settings)
    assert model.id == tune(samples, "ga-pls", 4, settings).id != tune(samples, "ga-pls", 5, settings).id
    spectrum = dict(zip(PROBE.wavelengths, samples.spectra.absorbance[0].tolist(), strict=True))
    typed, count = re.subn(r"A([\d.]+)", lambda at: str(spectrum[float(at[1])]), model.formula.split("=")[1])
    assert count == 6
    assert eval(typed) == pytest.approx(model.equation.predict(samples.spectra)[0], abs=1e-3)
    assert tune(samples, "pls").formula is None


@pytest.mark.parametrize("recipe", ["ga-pls", "correlation-pls", "uv254", "derivative-linear"])
def test_a_model_reads_its_own_kind_of_water_unflagged_and_refits_on_another_grid(recipe):
    model = tune(mixtures(60), recipe, settings=QUICK.get(recipe))
    assert (Scorer([model], PROBE).score(mixtures(100, seed=7).spectra.absorbance).reasons == 0).mean() > 0.95
    moved = replace(model.samples, spectra=on_grid(model.samples.spectra, Grid.regular(200, 0.5, 600)))
    assert refit(model, moved).equation.predict(moved.spectra) == pytest.approx(
        model.equation.predict(model.samples.spectra), abs=0.01
    )


@pytest.mark.parametrize(
    "recipe", ["ga-pls", "correlation-pls", "uv254", "derivative-svr", "derivative-linear"]
)
def test_spectra_that_miss_the_band_are_refused(recipe):
    with pytest.raises(InputError, match="miss"):
        tune(mixtures(grid=Grid.regular(420, 5, 40)), recipe)


def test_more_wavelengths_than_the_band_has_are_refused():
    with pytest.raises(InputError, match="cannot choose 6 wavelengths"):
        tune(mixtures(), "ga-pls", settings={"wavelengths": 6, "band": "250,255"})


@pytest.mark.parametrize("ion", [0, 1])
def test_the_derivative_parts_the_two_ions_over_a_wandering_baseline(ion):
    model, new = tune(ions(30, ion, 0), "derivative-svr", settings={"epsilon": 0.001}), ions(50, ion, 1)
    assert np.abs(model.equation.predict(new.spectra) - new.values).mean() < 0.03
    assert validate(ions(30, ion, 0), "derivative-ann").errors.mae < 0.06


def test_the_detection_limit_lies_above_the_blanks_and_follows_the_noise():
    quiet, noisy = (tune(ions(90, 1, 0, noise), "derivative-linear") for noise in (0.1, 0.4))
    assert noisy.detection_limit == pytest.approx(4 * quiet.detection_limit, rel=0.2)
    waters = ions(300, 1, 2)
    blanks = waters.spectra.absorbance - np.outer(waters.values, nitrite(waters.spectra.grid.wavelengths))
    readings = quiet.equation.predict(replace(waters.spectra, absorbance=blanks))
    assert quiet.detection_limit / 3.3 == pytest.approx(readings.std(), rel=0.35)


def test_the_network_gives_no_model():
    with pytest.raises(InputError, match="only be compared"):
        tune(mixtures(), "derivative-ann")
