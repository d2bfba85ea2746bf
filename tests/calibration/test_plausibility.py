from dataclasses import replace

import numpy as np
import pytest

from streamproc import load_labs, load_spectra
from streamproc.calibration.fitting import tune
from streamproc.calibration.pairing import pair_labs
from streamproc.calibration.plausibility import implausible_ratios
from streamproc.calibration.samples import Samples
from streamproc.simulation.river import simulate_station
from tests.support.stations import first_model


def impossible(samples, factor=1.0):
    return np.isfinite(implausible_ratios(replace(samples, values=samples.values * factor))).mean()


@pytest.mark.parametrize("analyte", ["cod", "doc", "no3_n", "no2_n", "tss"])
@pytest.mark.parametrize("water", [{}, {"tss": 200}, {"doc": 30, "no3_n": 0.02}, {"no3_n": 20}])
def test_simulated_waters_are_plausible(analyte, water):
    river = simulate_station(days=60, interval="6h", spills_per_month=2, **water)
    assert impossible(Samples.measured(analyte, "mg/L", river.spectra, river.truth[analyte])) == 0


@pytest.mark.field
@pytest.mark.parametrize(
    ("folder", "labs"), [("river", "labs-all.csv"), ("river", "solids-all.csv"), ("delta", "labs.csv")]
)
def test_real_results_are_plausible_and_a_wrong_unit_is_not(field_data, folder, labs):
    spectra, results = (
        load_spectra(field_data / folder / "spectra.csv"),
        load_labs(field_data / folder / labs),
    )
    for analyte, samples in pair_labs(spectra, np.ones(len(spectra), bool), results)[0].items():
        assert impossible(samples) < 0.01
        assert analyte == "tp" or impossible(samples, 1000) > 0.9


@pytest.mark.parametrize("factor", [1000, 0.001])
def test_a_calibration_that_is_wholly_in_a_wrong_unit_is_not_fit_for_use(factor):
    samples = first_model().samples
    model = tune(replace(samples, values=samples.values * factor), "pls")
    assert first_model().fit_for_use and not model.fit_for_use
    assert "Check their unit" in model.validation.verdict
