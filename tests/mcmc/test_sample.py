import os
import signal
import threading

import arviz
import numpy as np
import pytest

import fermiac as fm
from fermiac.mcmc.adaptation.metric import Metric, fit_metric
from fermiac.model.space import Space
from fermiac.numerics.modes.mode import Mode
from fermiac.numerics.modes.trials import at_constants

PARAMS = {"mu": fm.real(), "tau": fm.positive(), "z": fm.real((2, 3))}


def logp(mu, tau, z):
    return -0.5 * mu**2 + 2 * np.log(tau) - tau - 0.5 * np.sum((z - mu) ** 2)


def normal(x):
    return -0.5 * np.sum(x**2)


@pytest.mark.parametrize("method", [None, fm.NUTS(0.9), fm.Metropolis()])
def test_a_run_reaches_its_goal_by_arviz(method):
    draws = fm.sample(logp, PARAMS, method=method, ess=3000, seed=1)
    data = draws.to_arviz()
    for name in draws:
        assert arviz.ess(data)[name].min() >= 3000
        assert arviz.ess(data, method="tail", prob=(0.05, 0.95))[name].min() >= 3000
        assert arviz.rhat(data)[name].max() < 1.01
    assert draws["z"].shape == (16, draws.draws, 2, 3)
    assert abs(draws["tau"].mean() - 3) < 4.5 * draws.mcse["tau"]
    assert draws.evaluations > draws["mu"].size
    assert set(draws.seconds) == {"compile", "warmup", "sampling"}


def test_a_fixed_length_is_kept_and_a_short_one_warns():
    assert fm.sample(normal, 0.0, draws=700, chains=3, thin=2, seed=1)["x"].shape == (3, 700)
    with pytest.warns(fm.ConvergenceWarning, match="x"):
        short = fm.sample(normal, 0.0, draws=20, chains=1, seed=1)
    assert short["x"].shape == (1, 20)
    assert short.problems


def test_without_warm_up_a_chain_begins_at_its_start():
    with pytest.warns(fm.ConvergenceWarning):
        draws = fm.sample(
            normal, [[30.0], [-40]], method=fm.Metropolis(scale=0.1), chains=2, warmup=0, draws=9
        )
    assert draws["x"][:, 0, 0] == pytest.approx([30, -40], abs=1)


def test_further_arguments_follow_x_or_fill_the_free_names():
    by_position = fm.sample(lambda x, m, s: normal((x - m) / s), 0.0, args=(5, 0.1), seed=1)
    by_name = fm.sample(
        lambda m, x, s: normal((x - m) / s), {"x": fm.real()}, args=(5, 0.1), seed=1
    )
    for draws in (by_position, by_name):
        assert abs(draws["x"].mean() - 5) < 4.5 * draws.mcse["x"]


def test_every_kind_of_seed_repeats_and_global_state_is_untouched():
    def run(seed):
        return fm.sample(normal, 0.0, seed=seed)["x"][:, :100]

    before, sequence = np.random.get_state()[1].copy(), np.random.SeedSequence(3)
    assert np.array_equal(run(3), run(sequence))
    assert np.array_equal(run(sequence), run(sequence))
    assert np.array_equal(run(np.random.default_rng(3)), run(np.random.default_rng(3)))
    assert not np.array_equal(run(None), run(None))
    assert np.array_equal(np.random.get_state()[1], before)


def test_ctrl_c_keeps_the_draws(monkeypatch):
    from fermiac.model.progress import Progress

    def press_once_sampling(_, stage, *__):
        if stage == "sampling" and timer.ident is None:
            timer.start()

    timer = threading.Timer(0.05, os.kill, (os.getpid(), signal.SIGINT))
    monkeypatch.setattr(Progress, "update", press_once_sampling)
    with pytest.warns(fm.ConvergenceWarning, match="interrupted"):
        draws = fm.sample(normal, 0.0, draws=100_000, thin=100, seed=1)
    assert 0 < draws.draws < 100_000
    assert abs(draws["x"].mean()) < 4.5 * draws.mcse["x"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"params": {"mu": fm.real(), "sigma": fm.positive()}}, "takes .*tau.*names mu, sigma"),
        ({"params": {**PARAMS, "mu": 0.0}}, r"params\['mu'\].*start="),
        ({"params": {**PARAMS, "mu": fm.real}}, "parentheses"),
        ({"params": {}}, "0 free numbers"),
        ({"params": np.zeros((2, 2, 2))}, "dict form"),
        ({"params": {**PARAMS, "mu": fm.real(4)}}, r"shape.*mu = "),
        ({"params": {**PARAMS, "tau": fm.positive(2)}}, r"one number.*\(2,\)"),
        ({"logp": lambda mu, tau, z: None}, "return missing"),
        ({"logp": 3}, "must be a function"),
        ({"start": {"tau": -1}}, r"tau = -1.*positive"),
        ({"start": {"z": [1, 2]}}, r"z has the shape \(2,\).*\(2, 3\)"),
        ({"start": {"nu": 1}}, "'nu'.*mu, tau, z"),
        ({"method": "nuts"}, r"fm.NUTS\(\)"),
        ({"draws": 0}, "draws"),
        ({"draws": 10**12}, "memory"),
        ({"chains": 2.5}, "chains"),
        ({"ess": np.nan}, "ess"),
        ({"seed": -1}, "seed"),
        ({"args": np.zeros(3)}, "tuple"),
        ({"device": "tpu"}, "tpu"),
    ],
)
def test_bad_input_is_named(arguments, message):
    with pytest.raises(fm.InputError, match=message):
        fm.sample(**{"logp": logp, "params": PARAMS, **arguments})


def test_a_lost_gradient_is_stated():
    from scipy.integrate import quad

    def logp(a):
        return -quad(lambda t: abs(t + a - np.rint(t + a)) + a, 0, 1)[0]

    draws = fm.sample(logp, {"a": fm.positive()}, seed=1)
    assert draws.compiled
    assert "has no gradient" in draws.compile_note
    assert f"{draws.method} was used, since the function has no gradient" in draws.notes[0]


def test_a_start_of_no_density_is_named():
    with pytest.raises(fm.InputError, match=r"at the start, x = -2.*nan"):
        fm.sample(lambda x: np.log(x) - x, -2.0)


@pytest.mark.parametrize(("size", "draws", "left"), [(6, 3, 1.25), (400, 40, 2.5)])
def test_the_metric_of_a_normal_is_found_from_unmixed_draws(size, draws, left):
    rng = np.random.default_rng(0)
    directions = np.linalg.qr(rng.normal(size=(size, 2)))[0]
    root = np.eye(size) + directions @ np.diag([0.01 - 1, 9]) @ directions.T
    root *= np.logspace(-4, 4, size)[:, None]
    z = rng.normal(size=(16, draws, size)) * (0.01 if size < 10 else 1) + 5
    metric = fit_metric(Metric.diagonal(np.ones(size)), z @ root.T, -z @ np.linalg.inv(root), False)
    u = metric.directions
    fitted = metric.scale[:, None] * (np.eye(size) + u.T * (metric.eigenvalues - 1) @ u)
    assert np.linalg.cond(np.linalg.solve(fitted, root)) < left**2


def test_a_nan_among_the_functions_constants_leaves_a_seed_reproducible():
    def logp(x):
        return np.where(x[0] > 50, np.nan, -0.5 * x @ x + 0.1 * x[0] + 0.3 * x[1] + 0.7 * x[2])

    tried, modes = [], [Mode(np.ones(3), 0.0, np.ones(3), 0.0)]
    for _ in range(8):
        constants = [np.array([np.nan, 0.1, 0.3, 0.7, 50.0, np.nan, 2.5])]
        kept = [float("nan") for _ in range(len(tried))]  # so that new NaNs lie elsewhere
        rng = np.random.default_rng(0)
        tried.append((at_constants(Space(np.zeros(3)), constants, modes, 64, rng), kept))
    assert all(np.array_equal(points, tried[0][0]) for points, _ in tried)
    first, second = (fm.sample(logp, np.zeros(3), seed=1)["x"] for _ in range(2))
    assert np.array_equal(first, second)
