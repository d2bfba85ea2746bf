from dataclasses import replace

import numpy as np
import pytest

import streamproc
from streamproc.calibration.accuracy import Accuracy
from streamproc.calibration.bounds import Adjustments
from streamproc.calibration.fitting import refit, tune
from streamproc.calibration.model import linear_model
from streamproc.calibration.model_file import join_model, split_model
from streamproc.calibration.samples import Samples
from streamproc.calibration.scorer import Scorer
from streamproc.domain.errors import InputError
from streamproc.domain.flags import Reason
from streamproc.domain.grid import Grid
from streamproc.domain.spectra import Spectra
from streamproc.station.active_models import ActiveModel, ActiveModels
from tests.support.mixtures import PROBE, mixtures, water


def solids(count, seed, share=0.15, amount=0.0):
    random = np.random.default_rng(seed)
    particles = random.lognormal(2, 1, count)
    spectra = Spectra(PROBE, water(random.uniform(3, 9, count), 4, particles, seed=seed))
    values = particles * random.lognormal(0, share, count) + random.normal(0, amount, count)
    return Samples.measured("tss", "mg/L", spectra, values)


def test_an_interval_grows_where_errors_do_and_covers_the_highest_third():
    new, inside = solids(600, 100), []
    for seed in range(6):
        model = tune(solids(80, seed), "pls")
        scores = Scorer([model], PROBE).score(new.spectra.absorbance)
        inside.append((scores.lower[0] <= new.values) & (new.values <= scores.upper[0]))
    low, _, high = np.array_split(np.argsort(new.values), 3)
    assert 0.85 < np.mean(inside) < 0.95
    assert np.array(inside)[:, high].mean() > 0.8
    assert scores.half_width[0, high].mean() > 3 * scores.half_width[0, low].mean()
    assert (scores.lower[scores.reasons == 0] > 0).all()
    np.testing.assert_allclose(scores.half_width, (scores.upper - scores.lower) / 2)
    np.testing.assert_allclose(
        scores.half_width, model.interval.half_width(scores.t2, scores.q, scores.value)
    )


def test_an_interval_stays_flat_where_errors_are():
    assert tune(solids(120, 0, share=0, amount=0.5), "pls").interval.growth is None


def test_a_stretch_multiplies_the_distance_to_each_bound():
    model, spectra = tune(solids(40, 0), "pls"), solids(5, 1).spectra
    own = Scorer([model], PROBE).score(spectra.absorbance)
    active = ActiveModels([ActiveModel("tss", model.id, stretch=2.0)], lambda _: model.without_samples())
    stretched = active.read(spectra, np.zeros(5, np.uint32))
    np.testing.assert_allclose(stretched.upper - own.value, 2 * (own.upper - own.value))
    np.testing.assert_allclose(stretched.lower - own.value, 2 * (own.lower - own.value))


@pytest.mark.parametrize(
    ("unit", "needed", "expected"),
    [
        ("mg/L", None, [Reason.BELOW_ZERO, Reason.IMPRECISE, Reason.IMPRECISE, 0, 0]),
        ("mg/L", "10%", [Reason.BELOW_ZERO, *[Reason.IMPRECISE] * 3, 0]),
        ("NTU", "10% or 3", [Reason.BELOW_ZERO, Reason.IMPRECISE, 0, 0, 0]),
        ("mV", None, [0] * 5),
        ("mV", "1", [Reason.IMPRECISE] * 5),
    ],
)
def test_an_impossible_value_or_a_wide_interval_is_not_good(unit, needed, expected):
    model, accuracy = linear_model("x", unit, {254: 1}, -10, 2), needed and Accuracy.parse(needed)
    absorbance, grid = 10 + np.array([[-0.5], [1], [3], [5], [30]]), Grid([254.0])
    own = Scorer([replace(model, accuracy=accuracy)], grid).score(absorbance)
    adjusted = Scorer([model], grid).score(absorbance, None, Adjustments.of([(1.0, accuracy, 0)]))
    assert own.reasons[0].tolist() == adjusted.reasons[0].tolist() == expected


def test_a_reading_under_the_detection_limit_is_marked():
    model = tune(solids(60, 0, share=0, amount=0.5), "pls")
    absorbance = water(6, 4, model.detection_limit * np.array([0.7, 1.5]))
    reasons = Scorer([model.without_samples()], PROBE).score(absorbance).reasons[0]
    assert (reasons & Reason.BELOW_DETECTION > 0).tolist() == [True, False]


def test_a_model_keeps_its_accuracy_and_scoring_can_replace_it():
    samples = mixtures(timed=False)
    model = join_model(*split_model(tune(samples, "pls", accuracy=Accuracy(0.1))))
    assert refit(model, samples).id == model.id != tune(samples, "pls").id
    assert not (streamproc.score(model, samples.spectra).reasons & Reason.IMPRECISE).any()
    strict = streamproc.score(model, samples.spectra, accuracy={"COD": "0.1%"})
    assert (strict.reasons & Reason.IMPRECISE).all()
    assert strict.models == (model.id,)
    with pytest.raises(InputError, match="set for doc"):
        streamproc.score(model, samples.spectra, accuracy={"doc": 1})


@pytest.mark.parametrize("text", ["", "0", "-5%", "nan", "inf", "1 or 2", "5% or 6%", "ten"])
def test_a_bad_accuracy_is_refused(text):
    with pytest.raises(InputError, match="as in 15%"):
        Accuracy.parse(text)
