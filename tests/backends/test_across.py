"""The second layout: one lane, with vectors across its arrays."""

import inspect

import numpy as np
import pytest
from scipy import special, stats

import fermiac as fm
from fermiac.backends import kernel
from fermiac.backends.kernel import Kernel, Streams
from fermiac.graph.nodes import ELEMENTWISE, elementwise
from fermiac.mcmc.chains import Chains
from fermiac.model.calling import Calling
from fermiac.model.space import Space
from fermiac.model.target import Target
from fermiac.tracing.python import interpret
from fermiac.tracing.subroutine import Subroutine
from fermiac.tracing.tracer import Tracer


def in_both_layouts(monkeypatch, work):
    found = []
    for one_lane in (False, True):
        monkeypatch.setattr(kernel, "suits_one_lane", lambda *_, choice=one_lane: choice)
        found.append(work())
    return found


def recurrence(x):
    level = total = 0.0
    for value in x:
        level = 0.5 * level + value
        total += level**2
    return total


def running_total(x):
    total = squares = 0.0
    for value in x:
        total += value
        squares += total**2
    return squares


def alternating(x):
    this, other, total = x, x**2, 0.0
    for i in range(len(x)):
        total += this[i]
        this, other = other, this
    return total


def shifted(x):
    y = x.copy()
    y[1:] += y[:-1] ** 2
    y[::2] = np.sin(y[::2])
    y[3:20] = 0.5
    return y @ x[::-1]


FUNCTIONS = {
    "sums": lambda x: np.sum(stats.t.logpdf(x[2:], 4, x[0], np.exp(x[1]))) + np.diff(x) @ x[1:],
    "strides": lambda x: x[::3].sum() * np.sum(np.cos(x[::-1]) * x),
    "choices": lambda x: np.sum(np.where(x > 0, special.gammaln(x + 3), x**2)) + np.sum(x > 0.1),
    "gathers": lambda x: np.sum(np.sin(x[np.arange(len(x)) ** 2 % len(x)]) * x),
    "extremes": lambda x: x.max() * special.logsumexp(x) + np.logaddexp(0, x).sum(),
    "recurrence": recurrence,
    "running total": running_total,
    "shifted": shifted,
}


@pytest.mark.parametrize("size", [24, 131, 206])
@pytest.mark.parametrize("name", FUNCTIONS)
def test_values_and_gradients_are_alike_in_both(monkeypatch, name, size):
    function, points = FUNCTIONS[name], 0.5 * np.random.default_rng(0).normal(size=(3, size))
    both = Subroutine.of(lambda x: interpret(function, x), np.zeros(size)).with_gradient()
    lanes, one = in_both_layouts(
        monkeypatch, lambda: Kernel(lambda _, x, __: both(x))(None, points)
    )
    np.testing.assert_allclose(one[0], [function(x) for x in points], rtol=1e-11)
    np.testing.assert_allclose(one[1], lanes[1], rtol=1e-10, atol=1e-11)


def test_a_loop_may_exchange_its_arrays():
    x = np.random.default_rng(0).normal(size=1204)
    alone = Kernel(lambda _, x, __: interpret(alternating, x), alone=True)
    assert alone(None, x[None]) == pytest.approx(alternating(x))


def test_every_maths_routine_gives_the_same_bits_in_both(monkeypatch):
    routines = {
        name: len(inspect.signature(entry.code).parameters)
        for name, entry in ELEMENTWISE.items()
        if callable(entry.code) and name[0] != "_"
    }
    x = np.random.default_rng(0).choice([0.0, 0.2, 0.7, 1.5, 3.0, 40.0, -0.6, np.inf], (1, 5, 21))

    def function(_, x, __):
        return tuple(
            Tracer(elementwise(name, *(x[i].node for i in range(count))))
            for name, count in routines.items()
        )

    np.testing.assert_array_equal(*in_both_layouts(monkeypatch, lambda: Kernel(function)(None, x)))


def test_random_arrays_are_the_same_in_both(monkeypatch):
    def draws():
        streams = Streams.new(np.random.SeedSequence(0), 3)
        return Kernel(lambda rng, *_: (rng.normal(size=203), rng.integers(7, size=203)))(streams)

    np.testing.assert_array_equal(*in_both_layouts(monkeypatch, draws))


@pytest.mark.parametrize("method", [fm.NUTS(), fm.HMC(), fm.Metropolis()], ids=repr)
@pytest.mark.parametrize("rank", [0, 2, 7])
def test_a_wide_chain_takes_one_lane_and_the_same_steps(monkeypatch, method, rank):
    """So it keeps its target as the chains in lanes are shown to."""
    rng = np.random.default_rng(0)
    start, directions = rng.normal(size=(4, 203)), np.linalg.qr(rng.normal(size=(203, rank)))[0].T

    def steps():
        target = Target(lambda x: -np.sum(np.cosh(x)), Space(start[0]), Calling())
        move = method.move(target.space, np.full(203, 0.7))
        metric = move.tuning.metric
        metric.directions[:rank], metric.eigenvalues[:rank] = directions, 1.5
        move.tuning = move.tuning._replace(metric=metric._replace(rank=rank))
        chains = Chains("test", target, move, start, 4, np.random.SeedSequence(0))
        return chains.advance(1, thin=6).positions, chains._kernel.runner.code

    code = steps()[1]
    assert code.width == 1
    assert "<8 x double>" in code.ir
    (lanes, _), (one, _) = in_both_layouts(monkeypatch, steps)
    np.testing.assert_allclose(one, lanes, atol=1e-8)
    assert (one[:, 0] != start).any()


def test_a_wide_model_with_gathers_keeps_its_lanes():
    group = np.random.default_rng(0).integers(200, size=900)
    gathering = Kernel(lambda _, x, __: np.sum(np.sin(x[group])))
    assert gathering.prepare(None, np.zeros((1, 200))).code.width > 1


def test_a_wide_slow_run_is_thinned_early_and_is_right():
    y = np.random.default_rng(0).normal(size=300) * 1.5

    def logp(tau, z):
        return -0.5 * (tau**2 + z @ z + 4 * np.sum((y - tau * z) ** 2))

    params = {"tau": fm.positive(), "z": fm.real(300)}
    draws = fm.sample(logp, params, method=fm.HMC(steps=3), ess=4000, seed=1)
    assert any("was kept" in note for note in draws.notes)
    assert draws.chains * draws.draws < 4 * 4000
    tau = np.linspace(0.01, 3, 3000)
    logs = stats.norm.logpdf(y[:, None], 0, np.hypot(0.5, tau)).sum(axis=0) - tau**2 / 2
    assert abs(draws["tau"].mean() - special.softmax(logs) @ tau) < 4 * draws.mcse["tau"]
