"""Every branch that a run takes is compared with the user's function, however rare it is."""

import math
import time

import numpy as np
import pytest

import fermiac as fm
from fermiac.backends.kernel import Kernel
from fermiac.model import trace
from fermiac.model.calling import Calling, MismatchError, checked
from fermiac.model.function import Function


@pytest.fixture
def mistranslated(monkeypatch):
    """Compiles a function with `WRONG` set to 1, and leaves it 0 for Python."""
    honest = trace.interpret_with_events

    def interpret(*args, **kwargs):
        with monkeypatch.context() as patch:
            patch.setitem(globals(), "WRONG", 1.0)
            return honest(*args, **kwargs)

    monkeypatch.setattr(trace, "interpret_with_events", interpret)


WRONG = 0.0


def test_a_narrow_branch_of_a_density(mistranslated):
    def logp(x):
        if 0.5 < x < 0.51:
            return -0.5 * x * x + WRONG
        return -0.5 * x * x

    draws = fm.sample(logp, 0.0, ess=200, seed=0)
    assert not draws.compiled
    assert "x = 0.50" in draws.compile_note


def test_a_difference_where_there_is_no_mass_is_no_mismatch(mistranslated):
    def logp(x):
        return -0.5 * x * x if x < 2 else -300 - x + WRONG

    assert fm.sample(logp, 0.0, method=fm.Metropolis(), ess=200, seed=0).compiled


def test_a_rare_branch_of_a_trial(mistranslated):
    def trial(rng):
        x = rng.random()
        return x + WRONG if x < 1e-3 else x

    assert not fm.simulate(trial, n=20_000, seed=0).compiled


def test_a_rare_branch_of_an_integrand(mistranslated):
    estimate = fm.integrate(lambda x: x + WRONG if 0.3 < x < 0.301 else x, (0, 1), seed=0)
    assert not estimate.compiled


def test_a_rare_branch_of_a_conditional(mistranslated):
    def conditional(rng):
        z = rng.normal()
        return z + WRONG if 1 < z < 1.02 else z

    method = fm.Gibbs({"x": conditional})
    assert not fm.sample(None, {"x": fm.real()}, method=method, ess=200, seed=0).compiled


def test_a_witness_that_was_crowded_out_of_its_lane_is_fetched(mistranslated):
    def f(x):
        return x + WRONG if x < 0 else x

    function = Function(f, (0.0,), Calling())
    twice = Kernel(lambda _, x, __: function((-x,)) + function((x,)))
    twice(None, np.ones(3))
    with pytest.raises(MismatchError, match="x = -1"):
        function.witnesses.judge(0.0)


def test_each_branch_costs_one_call_of_the_users_function():
    function = Function(lambda x: 1.0 if x < 0 else 2.0 if x < 1 else 3.0, (0.0,), Calling())
    called = []
    function.observe = lambda points, _: called.extend(points[0])
    for _ in range(3):
        function.batch((np.linspace(-5, 5, 1001),))
    assert sorted(np.digitize(called, [0, 1])) == [0, 1, 2]


def test_cancellation_at_a_corner_is_rounding():
    def cancels(x):
        top = 1 - 0.3 / (1 - x)
        return (1 - top) * (1 - x) - 0.3 + x

    function, corner = Function(cancels, (0.0,), Calling()), np.array([1e-13])
    function.check((corner,), cancels(corner) + 1e-16)
    with pytest.raises(MismatchError):
        function.check((corner,), cancels(corner) + 1e-9)


def test_a_matrix_that_is_singular_to_rounding_is_no_mismatch():
    def logp(rho):
        return -np.log(np.linalg.cholesky(np.array([[0.3, 0.3 * rho], [0.3 * rho, 0.3]]))[1, 1])

    function = Function(logp, (0.0,), Calling())
    edge = np.array([1 + 4e-16])
    with pytest.raises(np.linalg.LinAlgError):
        logp(edge[0])
    function.check((edge,), function.batch((edge - 1e-14,)), atol=1e-6)


def test_a_long_run_says_that_it_starts_again(monkeypatch):
    def job(calling):
        if calling.compile:
            monkeypatch.setattr(time, "monotonic", lambda: math.inf)
            raise MismatchError("they differ.")
        return calling.note

    with pytest.warns(UserWarning, match="starting again.*they differ"):
        assert "they differ" in checked(job, Calling())
    monkeypatch.undo()


def test_a_lost_gradient_is_stated_with_its_line():
    from scipy.integrate import quad

    def logp(x):
        area = quad(lambda t: np.floor(t + x), 0, 1)[0]
        return -area * area / 2

    draws = fm.sample(logp, 0.0, ess=200, seed=0)
    assert draws.compiled
    assert "no gradient" in draws.compile_note and "`area = quad(" in draws.compile_note


def test_an_exception_at_a_point_of_an_integral_is_the_users_own():
    def f(x):
        if 0.4 < x < 0.41:
            raise KeyError("mine")
        return x > 0.5

    with pytest.raises(KeyError, match="mine"):
        fm.integrate(f, (0, 1), seed=0)
