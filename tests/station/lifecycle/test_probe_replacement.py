from dataclasses import replace

import numpy as np
import pytest

from benchmarks.transfer import errors
from streamproc import InputError, LabResult, linear_model, load_models, save_models, score, transfer
from streamproc.calibration.fitting import tune
from streamproc.calibration.pairing import on_grid
from streamproc.domain.grid import Grid
from streamproc.domain.records import DecisionKind
from streamproc.domain.times import MINUTE
from streamproc.domain.units import AbsorbanceUnit
from streamproc.formats.writers.csv_tables import write_labs, write_spectra
from tests.support.mixtures import mixtures
from tests.support.stations import Rig, first_model

OTHER = Grid.regular(206, 2, 230)


def other_probe(spectra, gain=1.1, shift_nm=1.0):
    """Another grid, a wavelength error, a longer path, a baseline, and no last channels."""
    moved = on_grid(spectra, Grid(OTHER.wavelengths + shift_nm)).absorbance
    absorbance = gain * moved + 4 * np.exp(-(OTHER.wavelengths - 200) / 80)
    absorbance[:, -2:] = np.nan
    return replace(spectra, grid=OTHER, absorbance=absorbance.astype(np.float32), serial="new")


def error(model, **probe):
    water = mixtures(60, seed=8)
    return np.abs(model.equation.predict(other_probe(water.spectra, **probe)) - water.values).mean()


def as_labs(samples):
    names = samples.spectra.samples or [""] * len(samples)
    times = [None] * len(samples) if samples.spectra.times is None else samples.spectra.times.tolist()
    rows = zip(samples.values.tolist(), times, names, strict=True)
    return [LabResult("cod", value, "mg/L", time, sample=name) for value, time, name in rows]


@pytest.mark.parametrize(
    ("recipe", "settings"), [("pls", {}), ("ga-pls", {"wavelengths": 4}), ("auto", {"iterations": 2})]
)
def test_paired_spectra_carry_a_model_to_another_grid_gain_and_wavelength_scale(recipe, settings):
    model, old = tune(mixtures(), recipe, settings=settings), mixtures(15, seed=5, timed=False).spectra
    [carried] = transfer(model, other_probe(old).take(slice(None, None, -1)), old)
    assert carried.model.carried_by == "pds"
    assert error(carried.model) < 0.2
    assert carried.error_after < 0.2
    readings = score(carried.model, other_probe(mixtures(40, seed=3, timed=False).spectra))
    assert (readings.flags == 1).mean() > 0.9


def test_an_offset_is_chosen_where_it_is_enough_and_one_pair_gives_it():
    model, old = tune(mixtures(), "pls"), mixtures(15, seed=5).spectra
    noise = np.random.default_rng(0).normal(0, 0.02, old.absorbance.shape)
    new = replace(old, absorbance=old.absorbance + noise + np.linspace(3, 0, 221), times=old.times + MINUTE)
    assert transfer(model, new, old)[0].model.carried_by == "offset"
    [single] = transfer(model, new, old.take(slice(1)))
    assert np.isnan(single.error_after)
    assert single.model.equation.predict(new) == pytest.approx(model.equation.predict(old), abs=0.1)


@pytest.mark.parametrize("timed", [True, False])
def test_a_few_lab_results_carry_a_model_and_join_its_samples(timed):
    model = tune(mixtures(), "pls", settings={"band": (220, 600)})
    few = mixtures(40, seed=5, timed=timed).take(slice(34, None))
    [carried] = transfer(model, other_probe(few.spectra), labs=as_labs(few))
    assert error(carried.model) < 0.3 < 2 < carried.error_before
    assert len(carried.model.samples) == 36


def test_a_bare_equation_is_corrected():
    equation, old = linear_model("cod", "mg/L", {254: 0.6}, 0.0, 2.0), mixtures(15).spectra
    [carried] = transfer(equation, other_probe(old), old)
    assert carried.error_after < carried.error_before / 10


def test_pairs_of_different_waters_give_a_model_that_is_not_fit_for_use():
    old, new = mixtures(30, seed=5).spectra, mixtures(30, seed=6).spectra
    assert not transfer(tune(mixtures(), "pls"), new, old)[0].model.fit_for_use


@pytest.mark.parametrize(
    ("change", "method", "message"),
    [
        (lambda new: replace(new, times=new.times + 90 * MINUTE), "auto", "has a partner"),
        (lambda new: replace(new, unit=AbsorbanceUnit.AU), "auto", "--path-mm"),
        (lambda new: new.take(slice(3)), "pds", "needs 5 different waters"),
        (lambda new: replace(new, grid=Grid(new.grid.wavelengths + 900)), "auto", "miss"),
    ],
)
def test_spectra_that_cannot_serve_are_refused(change, method, message):
    old = mixtures(10, seed=5).spectra
    with pytest.raises(InputError, match=message):
        transfer(tune(mixtures(), "pls"), change(old), old, method=method)


def test_swapped_probes_are_refused():
    old = mixtures(10, seed=5).spectra
    new = replace(old, absorbance=old.absorbance + np.linspace(3, 0, 221))
    with pytest.raises(InputError, match="swapped"):
        transfer(tune(mixtures(), "pls"), new=old, old=new)


@pytest.mark.parametrize("installed_before_the_swap", [False, True])
def test_a_station_refits_a_carried_model_without_the_old_probes_spectra(installed_before_the_swap):
    rig = Rig()
    rig.days(12)
    old = first_model().samples.spectra
    [carried] = transfer(rig.model, other_probe(old), old)
    if not installed_before_the_swap:
        rig.station.take_frames(other_probe(rig.next_frames()))
    rig.station.install([carried.model])
    for _ in range(4):
        readings = rig.station.take_frames(other_probe(rig.next_frames()))
        rig.report(rig.result())
    assert rig.decisions(DecisionKind.PROBE_CHANGED)
    count = len(carried.model.samples)
    assert len(rig.model.samples) == count + 4
    np.testing.assert_array_equal(
        rig.model.samples.spectra.absorbance[:count], carried.model.samples.spectra.absorbance
    )
    assert readings.value[0] == pytest.approx(rig.water.truth["cod"][rig.frame - 12 : rig.frame], rel=0.1)
    assert installed_before_the_swap or not rig.summary.probe_changed


def test_the_command_writes_the_carried_model_and_never_over_its_input(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    waters = mixtures(10, seed=5, timed=False)
    save_models("old.model", [tune(mixtures(), "pls")])
    write_spectra("old.csv", [waters.spectra])
    write_spectra("new.csv", [other_probe(waters.spectra)])
    write_labs("labs.csv", as_labs(waters))
    command = ("transfer", "--model", "old.model", "--new", "new.csv", "--out")
    for given in (("--old", "old.csv"), ("--labs", "labs.csv")):
        run = cli(*command, "new.model", *given)
        assert "(held out)" in run.out
        assert error(load_models("new.model")[0]) < 0.3
    assert "also an input" in cli(*command, "old.model", *given).err
    assert cli(*command, "new.model").code == 2


@pytest.mark.field
@pytest.mark.parametrize("recipe", ["pls", "auto"])
def test_corn_on_the_second_instrument_is_nearly_as_good_as_on_the_first(field_data, recipe):
    found = errors(field_data / "corn", recipe)
    assert found["on b, from 30 pairs, the default"] <= 1.25 * found["on a"] < found["on b, not carried"]
