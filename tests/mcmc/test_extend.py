"""The manual's MALA, and the rest of what a new method is given."""

import re
from pathlib import Path

import numpy as np
import pytest
from agreement import assert_mean
from invariance import assert_invariant, assert_not_invariant

import fermiac as fm
from fermiac.extend import Adaptation, Move, MoveMethod, WindowAdaptation, accept_or_stay

PAGE = (Path(__file__).parents[2] / "docs" / "extending.md").read_text(encoding="utf-8")
BLOCKS = re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL)
MALA = BLOCKS[0]


def mala(source=MALA):
    names = {}
    exec(source, names)
    return names["MALA"]()


def method_of(make_move):
    class Own(MoveMethod):
        def move(self, space, widths):
            return make_move(widths)

    return Own()


def test_mala_keeps_the_target():
    assert_invariant(mala(), count=100_000)


def test_mala_without_its_hastings_term_fails():
    assert_not_invariant(mala(MALA.replace("noise + drift + drift_back", "noise")), count=100_000)


def test_mala_is_tuned():
    widths = np.geomspace(1e-3, 1e3, 10)
    draws = fm.sample(
        lambda x: -0.5 * np.sum((x / widths) ** 2), np.zeros(10), method=mala(), seed=1
    )
    assert_mean((draws["x"] / widths) ** 2, 1)
    assert abs(draws.stats["acceptance_rate"].mean() - 0.574) < 0.1


def test_a_move_that_reports_no_divergences_is_checked_for_a_missed_neck():
    def funnel(v, x):
        return -(v**2) / 18 - 4.5 * v - 0.5 * np.sum(x**2) * np.exp(-v)

    with pytest.warns(fm.ConvergenceWarning, match="funnel"):
        fm.sample(funnel, {"v": fm.real(), "x": fm.real(9)}, method=mala(), draws=2000, seed=1)


def walk(rng, density, chain, scale):
    proposed = chain.position + scale * rng.standard_normal(len(chain.position))
    return accept_or_stay(rng, density, chain, proposed)[0], {"scale": scale[0], "one": 1}


def test_an_adaptation_of_ones_own():
    class Spread(Adaptation):
        def adapt(self, window, own):
            self.tuning = 2 * window.positions.std(axis=(0, 1))
            return own

    method = method_of(lambda widths: Move(walk, Spread(widths / 10), steps_per_draw=4))
    draws = fm.sample(lambda x: -x * x / 200, 0.0, method=method, seed=1)
    assert_mean(draws["x"] ** 2, 100)
    assert np.ptp(draws.stats["scale"]) == 0
    assert 15 < draws.stats["scale"][0, 0] < 25


def retuned(tuning, new, own=None):
    class Changing(Adaptation):
        def adapt(self, window, own):
            self.tuning = new

    return Move(walk, Changing(tuning, own))


def forgetful(rng, density, chain, tuning):
    return chain._replace(position=rng.standard_normal(2)), {}


@pytest.mark.parametrize(
    ("move", "message"),
    [
        (Move(lambda rng, density, chain, _: chain), "the new Chain and a dict"),
        (Move(lambda rng, density, chain, _: (chain, {"x": chain.position})), "'x' is an array"),
        (Move(forgetful), "not those of its positions"),
        (retuned(np.array([1]), np.array([1.7])), "from integers of shape .* to floats"),
        (retuned(np.ones(1), np.ones(2)), r"to floats of shape \(2,\)"),
        (retuned(np.ones(1), np.ones(1), own=0.5), "is a return missing"),
    ],
)
def test_a_newcomers_mistake_is_named(move, message):
    with pytest.raises(fm.InputError, match=message):
        fm.sample(lambda x: -x @ x / 2, np.zeros(2), method=method_of(lambda _: move), seed=1)


def test_a_kernel_that_gives_nothing_to_tune_on_is_named():
    method = method_of(lambda widths: Move(lambda *a: (a[2], {}), WindowAdaptation(widths, 1, 0.5)))
    with pytest.raises(fm.InputError, match="acceptance_rate"):
        fm.sample(lambda x: -x * x, 0.0, method=method, seed=1)


@pytest.mark.parametrize("name", ["MALA", "Walk"])
def test_the_manuals_methods_extend_a_stored_run(name, tmp_path):
    names = {}
    for block in (BLOCKS[0], BLOCKS[-1].partition("draws = ")[0]):
        exec(block, names)

    def run(draws, store):
        options = {"method": names[name](), "draws": draws, "store": store, "seed": 1}
        return fm.sample(lambda x: -x * x, 0.0, **options)["x"]

    run(600, tmp_path / "run")
    np.testing.assert_array_equal(run(900, tmp_path / "run"), run(900, None))


@pytest.mark.parametrize(
    "method", [fm.NUTS(), mala(), fm.Gibbs({"x": fm.Slice()})], ids=["NUTS", "MALA", "Gibbs"]
)
def test_every_move_has_a_nan_gradient_named(method):
    def logp(x, k):
        # Beyond x = 2 the logarithm is finite, and the reciprocal of its argument is not.
        return -x * x / 2 - k * k + 9.4 * x + np.log(1e-300 * np.exp(0.1 * k - 9.4 * x))

    with pytest.raises(fm.InputError, match=r"test_extend.py.*the gradient is NaN.* at x = 2"):
        fm.sample(logp, {"x": fm.real(), "k": fm.real()}, method=method, seed=1)
