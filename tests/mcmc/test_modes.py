"""The search finds the modes that are there, and no others, whatever the seed."""

import multimodal as cases
import numpy as np
import pytest
import real_posteriors
from agreement import assert_mean
from multimodal import normals, pair

import fermiac as fm
from fermiac.model.calling import Calling
from fermiac.model.space import Space
from fermiac.model.target import Target
from fermiac.numerics.modes import exploration
from fermiac.numerics.modes.starts import find_starts

PLANE = {"x": fm.real(2)}


@pytest.fixture(autouse=True)
def without_hints(monkeypatch):
    """What is found must not depend on how a function is spelled."""
    monkeypatch.setattr(exploration, "constants_in", lambda *things: [])


def searches(logp, params, seeds=5, compile=True):
    space = Space(params)
    target = Target(logp, space, Calling(compile=compile))
    given = None if space.named else space.given(params)
    return [find_starts(target, given, 16, False, np.random.default_rng(s)) for s in range(seeds)]


def funnel(x):
    return -(x[0] ** 2) / 18 - 4.5 * x[0] - 0.5 * np.sum(x[1:] ** 2) * np.exp(-x[0])


ONE_MODE = {
    "valley": (lambda x: -5 * (x[1] - x[0] ** 2) ** 2 - (1 - x[0]) ** 2 / 20, PLANE),
    "ring": (lambda x: -50 * (np.sqrt(x @ x) - 5) ** 2, PLANE),
    "corner": (lambda x: -10 * x.sum() if np.all(abs(x) < 1) else -np.inf, np.zeros(5)),
    "plateau": (lambda x: 0.0 if np.all(abs(x) < 5) else -np.inf, np.zeros(3)),
    "heavy tails": (lambda x: -np.log1p(x**2).sum(), {"x": fm.real(4)}),
}


@pytest.mark.parametrize("name", ONE_MODE)
def test_no_mode_is_invented(name):
    assert [len(starts.modes) for starts in searches(*ONE_MODE[name])] == [1] * 5


def test_a_funnel_has_no_second_mode():
    assert all(len(starts.modes) < 2 for starts in searches(funnel, {"x": fm.real(10)}))


@pytest.mark.parametrize("logp", [cases.underflowing, cases.underflowing_in_other_units])
def test_a_far_mode_is_found_where_the_density_underflows(logp):
    for starts in searches(logp, [0.0, 0.0], seeds=10):
        places = [mode.position for mode in starts.modes]
        np.testing.assert_allclose(places, [[600, -800], [0, 0]], atol=0.05)


@pytest.mark.parametrize(
    ("logp", "params"),
    [
        (cases.rings, PLANE),
        (pair(share=0.4, centres=(0, 0), widths=(10, 0.01))[0], PLANE),
        (pair(share=0.4, centres=(0, 1), widths=(5, 0.01))[0], [[0.0, 0.0], [1.0, 1.0]]),
    ],
    ids=["rings", "spike on a slab", "spike on a shoulder"],
)
def test_parts_that_chains_seldom_pass_between_are_separate_modes(logp, params):
    assert [len(starts.modes) for starts in searches(logp, params, seeds=3)] == [2] * 3


@real_posteriors.needs_posteriors
@pytest.mark.parametrize("name", [n for n in real_posteriors.NAMES if n != "lotka_volterra"])
def test_no_mode_is_invented_in_a_real_posterior(name):
    assert all(len(starts.modes) <= 1 for starts in searches(*real_posteriors.load(name)[:2], 3))


def test_one_mode_takes_few_evaluations():
    target = Target(lambda x: -x @ x, Space({"x": fm.real(5)}), Calling())
    find_starts(target, None, 16, False, np.random.default_rng(0))
    assert target.evaluations < 12_000


def test_stalls_of_bfgs_in_a_valley_are_no_modes():
    assert [len(s.modes) for s in searches(*ONE_MODE["valley"], compile=False)] == [1] * 5


@pytest.mark.parametrize("compile", [True, False])
def test_laplace_weighs_correlated_modes(compile):
    for starts in searches(cases.correlated, PLANE, compile=compile):
        heavy, light = starts.modes
        assert heavy.log_mass - light.log_mass == pytest.approx(np.log(0.7 / 0.3), abs=0.5)
        scale = light.scale
        assert scale[0, 1] / np.sqrt(scale[0, 0] * scale[1, 1]) == pytest.approx(0.9999, abs=1e-5)


def test_a_start_in_a_narrow_mode_of_an_uncompiled_function_finds_it():
    logp, given = pair(centres=(0, 7), widths=(3, 0.05))[0], [[0.0, 0.0], [7.1, 6.9]]
    assert all(len(starts.modes) == 2 for starts in searches(logp, given, compile=False))


@pytest.mark.parametrize("compile", [True, False])
def test_starts_that_are_close_together_may_still_be_in_different_modes(compile):
    logp, given = pair(centres=(100, 110), widths=(1, 0.01))[0], [[100.0, 100.0], [110.0, 110.0]]
    assert all(len(starts.modes) == 2 for starts in searches(logp, given, 2, compile))


def test_scattered_modes_are_all_found():
    centres = np.random.default_rng(0).uniform(-40, 40, (30, 5))
    for starts in searches(normals([1 / 30] * 30, centres, [1] * 30), {"x": fm.real(5)}, 3):
        places = np.array([mode.position for mode in starts.modes])
        np.testing.assert_allclose(np.sort(places[:, 0]), np.sort(centres[:, 0]), atol=0.05)


def test_aliases_of_a_frequency_are_left_behind():
    for starts in searches(cases.sinusoid, [1.0, 1.0, 1.0]):
        [mode] = starts.modes
        assert mode.position[0] == pytest.approx(3.217, abs=0.002)
        assert "negligible mass" in starts.notes[0]


def test_funnel_beside_a_normal_mode_is_not_overlooked():
    def logp(x):
        return np.logaddexp(funnel(x) - np.log(3), -0.5 * np.sum((x - 12) ** 2))

    for starts in searches(logp, {"x": fm.real(10)}):
        assert set(np.median(starts.positions, axis=1) > 9) == {False, True}


def test_a_mode_a_short_way_off_in_each_of_many_coordinates():
    def logp(x):
        narrow = np.log(7 / 0.7**300) - np.sum((x - 2) ** 2) / 0.98
        return np.logaddexp(np.log(3) - np.sum((x + 1) ** 2) / 2, narrow)

    assert_mean(fm.sample(logp, {"x": fm.real(300)}, seed=1)["x"].mean(axis=2) > 0, 0.7)
