import pytest

from streamproc.calibration.comparison import MEASURES, compare, share_settings
from streamproc.calibration.fitting import tune
from streamproc.domain.errors import InputError
from streamproc.domain.grid import Grid
from tests.support.mixtures import mixtures


def compared(samples, *recipes, **options):
    return compare({"cod": samples}, share_settings(recipes, {}), **options)["cod"]


@pytest.mark.parametrize("measure", MEASURES)
def test_recipes_are_ranked_by_their_own_validation_and_the_first_is_kept(measure):
    result = compared(mixtures(), "uv254", "pls", "correlation-pls", rank_by=measure)
    scores = [MEASURES[measure](entry) for entry in result.ranking]
    assert scores == sorted(scores)
    first = next(entry for entry in result.ranking if entry.model.fit_for_use)  # uv254 is not
    assert result.best.id == tune(mixtures(), first.recipe).id
    assert measure in ("time", "bias") or result.ranking[-1].recipe == "uv254"


def test_all_are_judged_on_the_samples_that_all_can_read_and_the_winner_gets_its_own_back():
    samples = mixtures()
    samples.spectra.absorbance[3, 3] = float("nan")  # 207.5 nm, which pls does not read
    result = compared(samples, "derivative-linear", "pls", "derivative-ann")
    assert [entry.errors.count for entry in result.ranking] == [29] * 3
    assert (result.best.recipe, result.best.validation.errors.count) == ("pls", 30)


def test_a_recipe_that_cannot_run_is_left_out_with_its_reason():
    visible = mixtures(grid=Grid.regular(260, 5, 60))
    result = compared(visible, "derivative-svr", "pls")
    assert [entry.recipe for entry in result.ranking] == ["pls"]
    assert "derivative-svr is left out" in result.notes[0]
    assert isinstance(compared(visible, "derivative-svr", "uv254"), InputError)


def test_a_setting_goes_to_those_that_have_it_unless_one_is_named():
    shared = share_settings(["ga-pls", "correlation-pls", "pls"], {"ga-pls.wavelengths": 3, "wavelengths": 5})
    assert shared == {"ga-pls": {"wavelengths": 3}, "correlation-pls": {"wavelengths": 5}, "pls": {}}
    for wrong, message in (("gap_nm", "no setting"), ("svr.kernel", "none of the recipes")):
        with pytest.raises(InputError, match=message):
            share_settings(["pls", "uv254"], {wrong: 1})
