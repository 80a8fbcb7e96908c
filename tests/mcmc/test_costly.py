"""Costly functions: few calls, the user's limit on them, and an R-hat that ArviZ accepts."""

import numpy as np
import pytest
from invariance import LIMIT, PARAMS, exact_positions, logp, worst_moment
from scipy import special

import fermiac as fm
from fermiac.cli import main
from fermiac.mcmc.fitted import kernel
from fermiac.mcmc.fitted.surrogate import Surrogate, fitted_surrogate
from fermiac.mcmc.move import Chain
from fermiac.mcmc.settings.run import RunSettings
from fermiac.model.budget import Limit
from fermiac.model.calling import Calling
from fermiac.model.space import Space
from fermiac.model.target import Target
from fermiac.numerics.density import Density
from fermiac.numerics.mixture import Mixture

X0 = np.zeros(3)


def normal(x):
    return -0.5 * np.sum((x - 3) ** 2), x[0]


class Counted:
    def __init__(self, function):
        self.function, self.calls = function, 0

    def __call__(self, x):
        self.calls += 1
        return self.function(x)


def stopped(*args, **options):
    with pytest.raises(fm.ConvergenceError, match="max_evaluations=") as caught:
        fm.sample(*args, seed=0, **options)
    return caught.value.result


def after_screened_steps(count=40_000):
    """With a mixture and a surrogate that both fit poorly."""
    mixture, rng = Mixture.of([1], [[0.5, 0, 1]], [4 * np.eye(3) + 1]), np.random.default_rng(1)
    target = Target(logp, Space(PARAMS), Calling())
    density, start = Density.of(target), exact_positions(count, 0)
    with np.errstate(all="ignore"), target.probing():
        log_p = density.values(points := mixture.sample(2000, rng))
        log_weights = log_p - mixture.log_densities(points)
        surrogate, _ = fitted_surrogate(mixture, mixture, points, log_p, log_weights)
        chains = Chain(start, density.values(start), np.full(2, 0.3))
        tuning = kernel.Tuning(mixture, np.array([1, 0, 1, 1, 0, 1], bool), surrogate)
        end = kernel.block(rng, lambda x, _: density.values(x), chains, tuning, None)[0].position
    assert len(surrogate.coefficients)
    return worst_moment(end)


def test_screened_proposals_keep_the_target():
    assert after_screened_steps() < LIMIT


def test_a_tilt_that_is_weighed_but_not_drawn_from_fails(monkeypatch):
    monkeypatch.setattr(Surrogate, "sample", lambda _, mixture, *rest: mixture.sample(*rest))
    assert after_screened_steps() > 2 * LIMIT


@pytest.mark.parametrize("walkers", [8, 1000])
def test_a_skewed_posterior_takes_few_calls_however_many_walkers(walkers):
    def log_gamma(x):
        return np.sum(10 * x - np.exp(x)), x[0]

    start = 2 + 1e-3 * np.random.default_rng(0).normal(size=(walkers, 3))
    function = Counted(log_gamma)
    draws = fm.sample(function, start, compile=False, seed=0)
    assert draws.evaluations == function.calls < 5000
    assert draws.diagnostics.rhat.max() < 1.01
    assert (abs(draws["x"].mean(axis=(0, 1)) - special.digamma(10)) < 4 * draws.mcse["x"]).all()
    np.testing.assert_array_equal(draws["blobs"], draws["x"][..., 0])
    fewer = fm.sample(log_gamma, start, compile=False, seed=0, ess=200)
    assert fewer.evaluations < draws.evaluations - 400


def test_walkers_stay_chains_where_that_is_cheap_or_was_asked_for():
    walkers = np.random.default_rng(0).normal(3, 1, (20, 3))
    assert fm.sample(normal, walkers, seed=0).chains == 20
    for options in ({"draws": 100}, {"chains": 20}, {"warmup": 0}):
        assert fm.sample(normal, walkers, compile=False, seed=0, **options).chains == 20


def test_one_walker_with_a_density_is_enough():
    walkers = np.full((200, 1), -1.0)
    walkers[77] = 3
    draws = fm.sample(lambda x: normal(x) if x > 0 else -np.inf, walkers, compile=False, seed=0)
    assert abs(draws["x"].mean() - 3) < 0.2


def test_a_slow_run_goes_on_until_its_r_hat_is_under_1_01():
    options = {"method": fm.Metropolis(scale=0.3), "compile": False, "ess": 100, "seed": 0}
    draws = fm.sample(lambda x: -0.5 * x * x, 0.0, **options)
    assert draws.rhat["x"] < 1.01
    assert draws.ess_bulk["x"] > 500  # far beyond the goal, which alone would have ended it
    assert draws.chains * draws.draws < 5 * draws.ess_bulk["x"]  # thinned, to pass sooner


@pytest.mark.parametrize("limit", [800, 2000])
@pytest.mark.parametrize("method", [None, fm.Metropolis(), fm.Ensemble()], ids=str)
def test_an_uncompiled_function_is_never_called_past_the_limit(method, limit):
    function = Counted(normal)
    draws = stopped(function, X0, method=method, compile=False, max_evaluations=limit)
    assert 0.7 * limit < function.calls == draws.evaluations <= limit
    assert draws["blobs"].shape == (draws.chains, draws.draws)


@pytest.mark.parametrize("limit", [2000, 15_000])
def test_compiled_code_stops_at_the_limit_with_draws(limit):
    draws = stopped(normal, X0, max_evaluations=limit, ess=5000)
    assert draws.compiled
    assert abs(draws.evaluations - limit) < 300
    assert abs(draws["blobs"].mean() - 3) < 1


def test_a_fixed_length_that_is_not_reached_is_an_error():
    assert 10 < stopped(normal, X0, draws=10_000, max_evaluations=30_000).draws < 10_000


def test_a_limit_too_low_for_any_draw():
    assert stopped(normal, X0, compile=False, max_evaluations=5) is None


@pytest.mark.parametrize("compile", [True, False])
def test_a_limit_that_is_enough_changes_nothing(compile):
    free = fm.sample(normal, X0, compile=compile, seed=0)
    limited = fm.sample(normal, X0, compile=compile, seed=0, max_evaluations=2 * free.evaluations)
    np.testing.assert_array_equal(free["x"], limited["x"])


def test_a_search_that_was_cut_short_is_a_problem_however_good_the_draws():
    draws = stopped(normal, X0, compile=False, ess=1, max_evaluations=600)
    assert any("search for modes was cut short" in problem for problem in draws.problems)


@pytest.mark.parametrize("stored", [False, True])
def test_a_higher_limit_lets_a_refused_run_go_on(monkeypatch, tmp_path, stored):
    monkeypatch.setattr(RunSettings, "budget", Limit(least=20_000, most=20_000))
    options = {"method": fm.Metropolis(scale=0.3), "seed": 0, "store": tmp_path if stored else None}
    with pytest.raises(fm.ConvergenceError):
        fm.sample(normal, X0, **options)
    assert not fm.sample(normal, X0, max_evaluations=1e7, **options).problems


@pytest.mark.parametrize("compile", [True, False])
@pytest.mark.parametrize("share", [0.1, 0.8], ids=["cut in the search", "cut in sampling"])
def test_a_stored_run_goes_on_under_a_higher_limit(tmp_path, compile, share):
    options = {"compile": compile, "ess": 5000}
    whole = fm.sample(normal, X0, seed=0, **options)
    limit = int(share * whole.evaluations)
    for _ in range(2):
        part = stopped(normal, X0, store=tmp_path, max_evaluations=limit, **options)
        assert 0 < part.draws == fm.load(tmp_path).draws < whole.draws
    rest = fm.sample(normal, X0, seed=0, store=tmp_path, **options)
    np.testing.assert_array_equal(rest["x"], whole["x"])


def test_a_store_keeps_its_chains_when_the_goal_is_raised(tmp_path):
    options = {"compile": False, "seed": 0, "store": tmp_path}
    first, more = (fm.sample(normal, X0, ess=ess, **options) for ess in (100, 2500))
    np.testing.assert_array_equal(more["x"][:, : first.draws], first["x"])


def test_the_command_line_takes_a_limit(tmp_path, capsys):
    (model := tmp_path / "model.py").write_text("params = 0.0\nlogp = lambda x: -x * x")
    assert main(["sample", str(model), "--max-evaluations", "5e3", "--seed", "1"]) == 1
    assert "--max-evaluations 5000" in capsys.readouterr().err
