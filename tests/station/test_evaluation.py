from streamproc import StationSettings, backtest, evaluate
from tests.support.stations import first_model, river


def test_an_installed_model_is_not_judged_on_the_period_of_its_own_samples():
    water, model = river(days=45), first_model()
    run = backtest(water.spectra, [], warmup=0, models=[model], settings=StationSettings(recipe="pls"))
    judged = evaluate(run, water.true_results(), with_baselines=False).analytes["cod"].times
    assert len(judged) > 100 and judged.min() > model.samples.spectra.times.max()
