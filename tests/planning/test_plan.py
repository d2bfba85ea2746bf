from dataclasses import replace

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from benchmarks.papers.catchment import NO_EFFECT, simulate_creeks
from streamproc.domain.errors import InputError
from streamproc.planning.plan import make_plan
from streamproc.planning.settings import PlanSettings
from streamproc.planning.sites import Roles, Sites
from streamproc.planning.verdict import Support

QUICK = PlanSettings(folds=4, grid_steps=5, population=30, generations=40, crossover=0.9, mutation=0.3)


def table(inputs, outputs, roles):
    return Sites(tuple(f"site {row}" for row in range(len(inputs))), roles, inputs, np.column_stack(outputs))


def uniform(rows, columns):
    return np.random.default_rng(0).uniform(size=(rows, columns))


def test_the_defaults_are_the_published_settings():
    s = PlanSettings()
    assert (s.variance, s.folds, s.max_penalty, s.max_squared_width) == (0.9, 10, 1000, 100)
    assert (s.population, s.generations, s.crossover, s.mutation) == (100, 1000, 0.4, 0.05)


@pytest.mark.parametrize("strongest", range(3))
def test_the_strongest_source_ranks_first_whichever_it_is(strongest):
    effects = tuple(np.roll([10.0, 1.0, 1.0], strongest))
    sites = simulate_creeks(60, seed=1, effects=effects, noise=0.5, shared=0.2)
    sites = replace(sites, roles=replace(sites.roles, to_raise=()), outputs=sites.outputs[:, :1])
    plan = make_plan(sites, settings=QUICK)
    assert (plan.sources[0].name, plan.sources[0].cut) == (sites.roles.controllable[strongest], True)
    assert plan.verdict.support is Support.FIRM


def test_the_front_and_its_quadratic_match_a_known_trade_off():
    x = uniform(60, 2)
    roles = Roles(("ponds", "sewage"), to_lower=("index",), to_raise=("oxygen",))
    sites = table(x, [x[:, 0] + x[:, 1], 2 * x[:, 0] - 0.8 * x[:, 0] ** 2 - x[:, 1]], roles)
    front = make_plan(sites, settings=replace(QUICK, generations=120)).front
    assert np.all(np.diff(front.outputs, axis=0) > 0)
    assert np.median(front.inputs[:, 1]) < 0.02
    assert np.ptp(front.inputs[:, 0]) > 0.9
    assert np.all((x.min(axis=0) <= front.inputs) & (front.inputs <= x.max(axis=0)))
    index = np.linspace(0, 1, 11)
    assert front.quadratics[0](index) == pytest.approx(2 * index - 0.8 * index**2, abs=0.06)
    assert front.quadratics[0].coefficients == pytest.approx(np.polyfit(*front.outputs.T, 2)[::-1])


def test_outputs_that_do_not_conflict_give_one_point_and_no_quadratic():
    x = uniform(30, 1)
    sites = table(x, [x[:, 0], -x[:, 0]], Roles(("sewage",), to_lower=("index",), to_raise=("oxygen",)))
    front = make_plan(sites, settings=QUICK).front
    assert (len(front), front.quadratics) == (1, ())
    assert front.inputs[0, 0] == pytest.approx(x.min(), abs=0.01)


def test_fixed_inputs_are_held_at_the_named_sites_values():
    x = uniform(50, 2)
    sites = table(x, [x[:, 0] + 3 * x[:, 1]], Roles(("sewage",), ("rain",), ("index",)))
    for row in (3, 7):
        plan = make_plan(sites, f"Site {row}", QUICK)
        assert plan.front.outputs[0, 0] == pytest.approx(x[:, 0].min() + 3 * x[row, 1], abs=0.06)
        assert plan.sources[0].changes[0] == pytest.approx(x[:, 0].min() - x[row, 0], abs=0.06)


def test_correlated_sources_are_ranked_on_every_component_and_the_front_is_doubted():
    x = uniform(80, 2)
    x[:, 1] = 0.7 * x[:, 0] + 0.3 * x[:, 1]
    roles = Roles(("farms", "sewage"), to_lower=("index",))
    plans = [make_plan(table(x, [x[:, column]], roles), settings=QUICK) for column in (0, 1)]
    assert [plan.for_front.model.components for plan in plans] == [1, 1]
    assert [plan.sources[0].name for plan in plans] == ["farms", "sewage"]
    assert sum("put another source first" in "".join(plan.verdict.reasons) for plan in plans) == 1


def test_an_input_that_helps_is_raised():
    x = uniform(40, 2)
    sites = table(x, [0.2 * x[:, 0] - x[:, 1]], Roles(("sewage", "wetland"), to_lower=("index",)))
    assert "raise wetland first" in make_plan(sites, settings=QUICK).verdict.headline


@pytest.mark.parametrize("seed", range(4))
def test_noise_cannot_carry_a_conclusion(seed):
    verdict = make_plan(simulate_creeks(13, seed, NO_EFFECT), settings=QUICK).verdict
    assert verdict.support is Support.NONE
    assert "13 sites cannot carry" in verdict.headline


def test_thirteen_rows_are_called_few_even_without_noise():
    verdict = make_plan(simulate_creeks(13, seed=1, noise=0), settings=QUICK).verdict
    assert verdict.support is not Support.FIRM
    assert "13 sites are few for 3 inputs: aim for 30 or more." in verdict.reasons


def test_a_source_that_follows_a_fixed_input_is_not_firmly_blamed():
    x = uniform(60, 2)
    x[:, 0] = x[:, 1] + 0.1 * x[:, 0]
    verdict = make_plan(
        table(x, [x[:, 1]], Roles(("sewage",), ("area",), ("index",))), settings=QUICK
    ).verdict
    assert verdict.support is Support.WEAK
    assert any("sewage moves with area" in reason for reason in verdict.reasons)


def test_a_sites_own_value_has_no_say_in_its_held_out_prediction():
    sites = simulate_creeks(20, seed=2)
    changed = sites.outputs.copy()
    changed[5] *= 7
    before, after = (
        make_plan(s, settings=QUICK).for_front.skills for s in (sites, replace(sites, outputs=changed))
    )
    assert [skill.held_out[5] for skill in before] == [skill.held_out[5] for skill in after]
    assert not np.array_equal(before[0].held_out, after[0].held_out)


def test_repeated_rows_do_not_pass_noise_off_as_skill():
    sites = simulate_creeks(13, 0, NO_EFFECT).take(np.tile(np.arange(13), 4))
    plan = make_plan(replace(sites, names=tuple(map(str, range(52)))), settings=QUICK)
    assert not any(skill.shown for skill in plan.for_front.skills)
    assert "13 sites" in plan.verdict.headline


def test_a_seed_repeats_exactly_and_another_does_not():
    sites = simulate_creeks(15, seed=3)
    first, again, other = (make_plan(sites, settings=replace(QUICK, seed=seed)).front for seed in (4, 4, 5))
    assert np.array_equal(first.inputs, again.inputs)
    assert not np.array_equal(first.inputs, other.inputs)


@settings(max_examples=15)
@given(st.integers(0, 999), st.integers(6, 12), st.integers(1, 8), st.integers(1, 3), st.integers(-9, 9))
def test_any_small_table_gives_an_undominated_front_inside_its_ranges(seed, rows, inputs, outputs, magnitude):
    # Coarse values, so that ties, repeated rows and columns that are constant within a fold all occur.
    cells = np.random.default_rng(seed).poisson(2, (rows, inputs + outputs)) * 10.0**magnitude
    roles = Roles(tuple("abcdefgh"[:inputs]), to_raise=tuple("xyz"[:outputs]))
    sites = table(cells[:, :inputs], cells.T[inputs:], roles)
    assume(np.ptp(cells, axis=0).all() and np.unique(sites.groups).size >= 6)
    front = make_plan(sites, settings=PlanSettings(folds=2, grid_steps=2, population=8, generations=3)).front
    assert np.all((sites.inputs.min(axis=0) <= front.inputs) & (front.inputs <= sites.inputs.max(axis=0)))
    assert np.isfinite(front.outputs).all()
    assert not (front.outputs[:, None] > front.outputs + 1e-9 * 10.0**magnitude).all(axis=2).any()


def test_a_table_too_small_or_constant_is_refused_by_name():
    with pytest.raises(InputError, match="5 different sites"):
        make_plan(simulate_creeks(5, 0))
    sites = simulate_creeks(13, 0)
    with pytest.raises(InputError, match="'cod_mn' is 4 at every site"):
        make_plan(replace(sites, outputs=np.full((13, 2), 4.0)))
    with pytest.raises(InputError, match="no site 'Atlantis'"):
        make_plan(sites, "Atlantis")
