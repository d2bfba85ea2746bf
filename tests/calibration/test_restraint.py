from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamproc.calibration.fitting import tune
from streamproc.calibration.model_file import load_models, save_models
from streamproc.calibration.packing import pack
from streamproc.calibration.samples import Samples
from streamproc.calibration.scorer import Scorer
from streamproc.domain.errors import InputError
from streamproc.domain.flags import Reason
from streamproc.simulation.river import simulate_station

STATION = simulate_station(days=60, seed=3, interval="6h")


@pytest.fixture(scope="module")
def model():
    rows = np.arange(0, len(STATION.times), 5)
    return tune(Samples.measured("doc", "mg/L", STATION.spectra.take(rows), STATION.truth["doc"][rows]))


def with_peak(height, at_nm=290.0):
    peak = height * np.exp(-(((STATION.spectra.grid.wavelengths - at_nm) / 8) ** 2))
    return replace(STATION.spectra, absorbance=(STATION.spectra.absorbance + peak).astype(np.float32))


def score(model, spectra):
    return Scorer([model], spectra.grid).score(spectra.absorbance, spectra.times)


@given(height=st.floats(0, 30), at_nm=st.floats(230, 700))
def test_the_kernel_restrains_as_the_equation_does(model, height, at_nm):
    spectra = with_peak(height, at_nm)
    np.testing.assert_allclose(score(model, spectra).value[0], model.equation.predict(spectra), atol=1e-6)


def test_axes_are_packed_once_and_others_work_as_well(model):
    restraint, spectra = model.equation.restraint, with_peak(20)
    turned = replace(restraint, axes=restraint.axes[::-1], growth=restraint.growth[::-1])
    unshared = replace(model, equation=replace(model.equation, restraint=turned))
    assert len(pack(model, spectra.grid).numbers) < len(pack(unshared, spectra.grid).numbers)
    for field in ("value", "t2", "q"):
        np.testing.assert_allclose(*(getattr(score(each, spectra), field) for each in (model, unshared)))


def test_ordinary_water_is_left_alone(model):
    band = model.equation.band(STATION.spectra)
    np.testing.assert_array_equal(model.equation.restraint(band), band)


def test_an_unknown_absorber_loses_its_say_and_is_still_flagged(model):
    spectra = with_peak(30)
    band, restraint = model.equation.band(spectra), model.equation.restraint
    peak = band - model.equation.band(STATION.spectra)
    left = restraint(band) - model.equation.band(STATION.spectra)
    assert np.all(np.linalg.norm(left, axis=1) < 0.7 * np.linalg.norm(peak, axis=1))
    assert np.all(score(model, spectra).reasons & Reason.OUTSIDE_CALIBRATION)


def test_a_model_file_keeps_the_restraint(model, tmp_path):
    save_models(tmp_path / "doc.model", [model])
    (loaded,) = load_models(tmp_path / "doc.model")
    np.testing.assert_array_equal(score(loaded, with_peak(30)).value, score(model, with_peak(30)).value)


def test_a_restraint_that_the_kernel_could_not_apply_is_refused(model):
    restraint = model.equation.restraint
    with pytest.raises(InputError, match="axes"):
        replace(restraint, axes=restraint.axes[:, 1:])
    with pytest.raises(InputError, match="same mean"):
        replace(
            model, equation=replace(model.equation, restraint=replace(restraint, mean=restraint.mean + 1))
        )
