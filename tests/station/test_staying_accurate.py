"""The whole loop, with the default settings."""

import numpy as np
import pytest

from streamproc.calibration.fitting import tune
from streamproc.calibration.pairing import pair_labs
from streamproc.domain.times import DAY
from streamproc.formats.labs.files import read_labs
from streamproc.formats.spectra.files import read_spectra
from streamproc.simulation.river import simulate_station
from streamproc.station.backtest.baselines import baselines
from streamproc.station.backtest.run import backtest
from streamproc.station.evaluation import evaluate
from streamproc.station.recorded import usable


def after_a_campaign(spectra, labs):
    """Backtests from models calibrated on the first 60 days: with later lab results, and without."""
    end = spectra.times[0] + 60 * DAY
    samples, _ = pair_labs(spectra, usable(spectra), [one for one in labs if one.time <= end])
    models, rest = [tune(own) for own in samples.values()], spectra.take(spectra.times > end)
    return [backtest(rest, given, warmup=0, models=models) for given in (labs, [])]


def test_changing_organic_matter_raises_drift_and_the_error_stays_under_half_of_frozen_pls():
    water = simulate_station(
        days=300, seed=1, interval="6h", campaign_days=60, organic_change_day=120, analytes=["cod"]
    )
    run = backtest(water.spectra, water.labs)
    frozen = next(one for one in baselines(run, "cod") if one.name == "frozen PLS")
    ours, theirs = evaluate(run, water.true_results(), {"cod": [frozen]}, False).analytes["cod"].rows
    assert ours.mae <= theirs.mae / 2
    after = [one.kind for one in run.decisions if one.time > water.times[0] + 120 * DAY]
    assert "retune_requested" in after[after.index("drift") :]


@pytest.mark.field
def test_on_a_real_river_drift_leads_to_a_retune_and_the_loop_beats_a_frozen_model(field_data):
    folder = field_data / "river"
    (spectra,), truth = read_spectra([folder / "spectra.csv"]), read_labs([folder / "labs-all.csv"])
    looped, frozen = after_a_campaign(spectra, read_labs([folder / "labs-weekly.csv"]))
    assert {"drift", "retune_requested", "retuned"} <= {one.kind for one in looped.decisions}
    with_loop, without = (evaluate(run, truth, with_baselines=False).analytes for run in (looped, frozen))
    for analyte in ("no3_n", "doc"):
        row = with_loop[analyte].rows[0]
        assert row.mae < without[analyte].rows[0].mae
        assert 0.85 <= row.coverage <= 0.95
        assert np.isfinite(row.estimates).mean() >= 0.97
