"""The default changes method where the gradient is of no use, and only there."""

import numpy as np
import pytest
from agreement import assert_mean
from scipy import special
from stores import assert_same, commit_eagerly, crashes, outcome

import fermiac as fm
from fermiac.mcmc.fitted.sampler import FittedChains
from fermiac.mcmc.settings.race import RACE

CLOCK = np.arange(200) / 100
SIGNAL = (CLOCK > 0.8) + np.random.default_rng(4).normal(size=200)


def assert_near(draws, quantity, truth):
    mean = draws.expect(quantity)
    assert np.all(abs(mean.value - truth) < 4.5 * mean.error), (mean, truth)


def test_steps_are_sampled_without_a_gradient_or_a_long_search():
    def logp(x):
        return -np.sum((SIGNAL - (x < CLOCK)) ** 2) / 2 if 0 < x < 2 else -np.inf

    draws, middles = fm.sample(logp, 0.8, seed=1), CLOCK + 0.005
    assert (draws.method, draws.compiled) == ("Fitted", True)
    assert draws.evaluations < 60_000
    assert_near(draws, lambda x: x, special.softmax([*map(logp, middles)]) @ middles)


def in_a_wedge(x):
    return -x.sum() if 0 < x[0] < x[1] else -np.inf


@pytest.fixture
def costly_gradients(monkeypatch):
    """As if the density were a large one, beside which `Fitted`'s own work is slight."""
    monkeypatch.setattr(RACE, "overhead", 0)


def test_a_slanted_wall_changes_the_method(costly_gradients):
    draws = fm.sample(in_a_wedge, [0.5, 1.0], seed=1)
    assert draws.method == "Fitted" and "Changed from NUTS" in draws.notes[0]
    assert_near(draws, lambda x: x, [0.5, 1.5])
    kept = fm.sample(in_a_wedge, [0.5, 1.0], method=fm.NUTS(), seed=1)
    assert kept.method == "NUTS" and kept.evaluations > 2 * draws.evaluations


def test_a_smooth_density_keeps_nuts(costly_gradients):
    draws = fm.sample(lambda x: -x @ x / 2, [0.5, 1.0], seed=1)
    assert (draws.method, draws.notes) == ("NUTS", [])


def test_nuts_gets_the_run_back_from_a_rival_that_fails(costly_gradients, monkeypatch):
    monkeypatch.setattr(FittedChains, "problems", lambda _: ["Some mass was missed."])
    draws = fm.sample(in_a_wedge, [0.5, 1.0], seed=1)
    assert draws.method == "NUTS" and "Went back to NUTS" in draws.notes[1]
    assert_near(draws, lambda x: x, [0.5, 1.5])


def test_a_trial_counts_towards_the_limit(costly_gradients):
    draws = outcome(in_a_wedge, [0.5, 1.0], ess=1e5, max_evaluations=150_000, seed=1)
    assert "max_evaluations" in draws.problems[0]
    assert 100_000 < draws.evaluations < 150_000 + 16 * 1024


def test_a_stored_run_resumes_on_either_side_of_the_change(costly_gradients, monkeypatch, tmp_path):
    def call(store=None, **options):
        return fm.sample(in_a_wedge, [0.5, 1.0], seed=1, store=store, **options)

    commit_eagerly(monkeypatch)
    whole, copies = crashes(monkeypatch, call, tmp_path / "run", 4)
    assert whole.method == "Fitted"
    for copy in copies:
        assert_same(call(copy), whole)
    more = call(tmp_path / "run", ess=10_000)
    assert more.method == "Fitted" and more.draws > whole.draws
    np.testing.assert_array_equal(more["x"][:, : whole.draws], whole["x"])


@pytest.mark.parametrize("width", [1, 40])
def test_wide_steps_get_a_method_that_needs_no_gradient(width):
    draws = fm.sample(lambda x: -0.5 * np.sum(np.round(x / width) ** 2), np.zeros(2), seed=1)
    assert draws.method == "Fitted"
    assert_mean(abs(draws["x"]) < width / 2, [(2 * np.pi) ** -0.5] * 2)
