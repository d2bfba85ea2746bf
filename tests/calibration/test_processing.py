from dataclasses import replace

import numpy as np
import pytest

from streamproc import calibrate, load_labs, load_spectra
from streamproc.calibration.fitting import refit, tune
from streamproc.calibration.processing import learn_processing
from streamproc.calibration.scorer import Scorer
from streamproc.domain.flags import Reason
from streamproc.simulation.river import simulate_station
from tests.support.mixtures import PROBE, mixtures, water

NM = PROBE.wavelengths


def compensated(absorbance):
    """Less an offset and a term in 1 / wavelength that are fitted in the visible."""
    shapes, visible = np.vander(550 / NM, 2), NM >= 450
    return np.float32(absorbance - absorbance[:, visible] @ np.linalg.pinv(shapes[visible]).T @ shapes.T)


def changed(samples, change, rows=slice(None)):
    absorbance = samples.spectra.absorbance.copy()
    absorbance[rows] = change(absorbance[rows])
    return replace(samples, spectra=replace(samples.spectra, absorbance=absorbance))


def having(reason, model, absorbance):
    return Scorer([model], PROBE).score(absorbance).reasons[0] & reason > 0


@pytest.mark.parametrize("band", [None, (230, 350)])
def test_each_kind_is_flagged_under_a_model_of_the_other_whatever_its_band(band):
    raw = mixtures(seed=3).spectra.absorbance
    for samples, own, other in [
        (mixtures(), raw, compensated(raw)),
        (changed(mixtures(), compensated), compensated(raw), raw),
    ]:
        model = tune(samples, "pls", settings={"band": band})
        assert not having(Reason.OTHER_PROCESSING, model, own).any()
        assert having(Reason.OTHER_PROCESSING, model, other).all()


@pytest.mark.parametrize("baseline", [0, -0.3, -2, (NM - 700) / 250], ids=["none", "low", "lower", "rising"])
def test_clear_water_is_not_taken_for_compensated(baseline):
    model = tune(changed(mixtures(), lambda rows: rows + baseline), "pls")
    carbon, particles = np.meshgrid([0, 0.2, 1, 3, 9], np.linspace(0, 2, 40))
    clear = water(carbon.ravel(), 3, particles.ravel()) + baseline
    assert not having(Reason.OTHER_PROCESSING, model, clear).any()


def test_samples_of_the_other_kind_train_nothing_until_fifteen_take_over():
    model = tune(mixtures(60), "pls")
    for count, trained in ((14, np.arange(46)), (15, np.arange(45, 60))):
        samples = changed(mixtures(60), compensated, slice(-count, None))
        later = refit(model, samples)
        assert np.array_equal(np.flatnonzero(later.weights), trained)
        flagged = having(Reason.OTHER_PROCESSING, later, samples.spectra.absorbance)
        assert np.array_equal(flagged, learn_processing(samples.spectra)[1])  # the kernel's slow twin
        assert np.array_equal(np.flatnonzero(~flagged), trained)


def test_a_file_with_the_wrong_path_length_is_seldom_good_and_a_sound_one_is_not_flagged():
    station = simulate_station(days=300, interval="6h", analytes=("cod",), spills_per_month=2)
    scorer = Scorer(calibrate(station.spectra, station.labs, recipe="pls"), PROBE)
    assert not (scorer.score(station.spectra.absorbance).reasons & Reason.GAIN_STEP).any()
    for factor in (0.2, 0.4, 0.5, 2, 2.5, 5):
        assert np.mean(scorer.score(station.spectra.absorbance * factor).reasons == 0) < 0.1


@pytest.mark.field
def test_the_streams_compensated_or_halved_spectra_are_flagged(field_data):
    raw, other = (load_spectra(field_data / f"river/spectra{end}.csv") for end in ("", "-compensated"))
    model = calibrate(raw, load_labs(field_data / "river/labs-weekly.csv"), recipe="pls")[0]
    assert not having(Reason.OTHER_PROCESSING | Reason.GAIN_STEP, model, raw.absorbance).any()
    assert having(Reason.OTHER_PROCESSING, model, other.absorbance).all()
    assert having(Reason.OUTSIDE_CALIBRATION | Reason.GAIN_STEP, model, raw.absorbance / 2).mean() > 0.99
