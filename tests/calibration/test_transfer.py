from dataclasses import replace

from streamproc.calibration.fitting import tune
from streamproc.calibration.transfer import carry_by_pairs
from tests.support.mixtures import mixtures


def test_a_transfer_that_nothing_checks_widens_the_interval_by_its_correction():
    model, old = tune(mixtures(), "pls"), mixtures(1, seed=5).spectra
    carried = carry_by_pairs(model, old, replace(old, absorbance=1.1 * old.absorbance))
    assert carried.model.interval.scale > carried.error_before > 3 * model.interval.scale
