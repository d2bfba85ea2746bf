import numpy as np
import pytest

from benchmarks.accuracy import errors, load, paired
from streamproc.calibration.fitting import tune
from streamproc.station.backtest.run import backtest
from streamproc.station.evaluation import evaluate

pytestmark = pytest.mark.field


@pytest.mark.parametrize(
    ("name", "analyte", "most"),
    [("nitrite", "no2", 0.086), ("nitrite", "no3", 0.075), ("tecator", "fat", 0.5)],
)
def test_bench_test_splits_are_predicted_well(field_data, name, analyte, most):
    train, test = (
        paired(field_data / name / f"{part}-spectra.csv", field_data / name / f"{part}-labs.csv")[analyte]
        for part in ("train", "test")
    )
    assert np.sqrt((errors(train, test, "auto") ** 2).mean()) <= most


def test_the_reservoir_is_not_fit_for_use(field_data):
    folder = field_data / "reservoir"
    assert not tune(paired(folder / "unfit-spectra.csv", folder / "unfit-labs.csv")["doc"]).fit_for_use


def test_the_river_is_read_clearly_better_than_by_refitted_pls(field_data):
    spectra, weekly = load(field_data / "river/spectra.csv", field_data / "river/labs-weekly.csv")
    _, truth = load(field_data / "river/spectra.csv", field_data / "river/labs-all.csv")
    analytes = evaluate(backtest(spectra, weekly), truth, with_baselines=False).analytes
    # Refitted PLS's MAE and RMSE, which `benchmarks.accuracy` works out afresh.
    for analyte, mae, rmse in (("no3_n", 0.694, 1.156), ("doc", 0.984, 1.963)):
        (ours,) = analytes[analyte].rows
        assert ours.mae <= 0.9 * mae
        assert ours.rmse <= rmse
        assert ours.valued >= 0.97
        assert 0.85 <= ours.coverage <= 0.95
