import functools
import itertools
import pickle

import numpy as np
import pytest
import scipy.stats as st
from estimates import holds
from scipy.special import expit

import fermiac as fm


def two_modes(x):
    return np.logaddexp(
        np.log(0.3) + st.norm.logpdf(x, -10).sum(), np.log(0.7) + st.norm.logpdf(x, 10).sum()
    )


def test_the_classic_example():
    w = fm.importance(st.norm(3.5).logpdf, proposal=st.norm(3), n=10**6, seed=1)
    assert not w.problems
    assert holds(w.expect(expit), 0.95546) and holds(w.log_evidence, 0)
    assert holds(w.expect(expit, self_normalize=False), 0.95546)
    assert w.ess / 10**6 == pytest.approx(0.779, abs=0.003) and w.pareto_k < 0.5


def test_the_classic_example_from_a_far_proposal_is_doubted():
    with pytest.warns(fm.ConvergenceWarning):
        w = fm.importance(st.norm(3.5).logpdf, proposal=st.norm(1), n=10**6, seed=1)
        assert w.expect(expit).value == pytest.approx(0.95546, abs=0.005)
    assert w.ess / 10**6 < 0.01 and w.problems


@pytest.mark.parametrize(
    ("logp", "proposal", "cause"),
    [
        (st.norm.logpdf, st.norm(0, 0.3), "Pareto k"),
        (st.cauchy.logpdf, st.norm(), "Pareto k"),
        (lambda x: -0.5 * x @ x, st.multivariate_normal(np.ones(50)), "worth only"),
        (two_modes, st.norm(10, 1.5), "mode at x = -"),
        (st.norm.logpdf, st.expon(), "never draws"),
    ],
)
def test_a_poor_proposal_is_a_problem(logp, proposal, cause):
    with pytest.warns(fm.ConvergenceWarning, match=cause):
        w = fm.importance(logp, proposal=proposal, n=20_000, seed=1)
    assert w.problems and w.log_evidence.problems and "Problem" in repr(w)


def test_without_a_length_a_poor_proposal_is_refused():
    with pytest.raises(fm.ConvergenceError, match="Pareto k") as caught:
        fm.importance(st.norm.logpdf, proposal=st.norm(0, 0.3), seed=1)
    assert caught.value.result.problems


def test_log_weights_far_below_zero():
    w = fm.importance(
        lambda k: np.where(k == 0, -1000.0, -1001.0), proposal=st.randint(0, 2), n=10_000, seed=1
    )
    assert not w.problems
    first, second = (w.weights[w["x"] == k][0] for k in (0, 1))
    assert first / (first + second) == pytest.approx(0.731059, abs=1e-6)
    assert holds(w.log_evidence, np.logaddexp(-1000, -1001))


def test_a_rare_event_is_judged_by_its_own_terms():
    with pytest.warns(fm.ConvergenceWarning):  # of the weights as a whole
        w = fm.importance(st.norm.logpdf, proposal=st.norm(6), n=100_000, seed=1)
    assert holds(w.expect(lambda z: z > 6, self_normalize=False), 9.86588e-10)
    with pytest.warns(fm.ConvergenceWarning, match="no hits"):
        assert w.expect(lambda z: z > 20, self_normalize=False).error > 0


@pytest.mark.parametrize("options", [{}, {"compile": False, "n": 2000}])
def test_a_fitted_proposal_weighs_two_modes(options):
    w = fm.importance(two_modes, np.zeros(2), seed=1, **options)
    assert holds(w.log_evidence, 0) and holds(w.expect(lambda x: x[0] > 0), 0.7)
    x = pickle.loads(pickle.dumps(w)).resample(1000)["x"]
    with pytest.MonkeyPatch.context() as patch, pytest.raises(fm.InputError, match="memory"):
        patch.setattr("fermiac.backends.memory.limit", lambda: 1e6)
        w.resample(1e6)
    assert x.shape == (1000, 2) and abs((x[:, 0] > 0).mean() - 0.7) < 0.06


def failing_after(calls, error):
    count = itertools.count()

    def logp(x):
        if next(count) == calls:
            raise error
        return -0.5 * x * x

    return functools.partial(
        fm.importance, logp, proposal=st.norm(0, 2), n=10**5, compile=False, seed=1
    )


def test_ctrl_c_returns_the_draws_so_far():
    with pytest.warns(fm.ConvergenceWarning, match="interrupted"):
        w = failing_after(2500, KeyboardInterrupt)()
    assert len(w) == 2048


def test_an_exception_carries_the_draws_so_far():
    with pytest.raises(RuntimeError) as caught:
        failing_after(2500, RuntimeError)()
    assert len(caught.value.result) == 2048


def test_named_parameters():
    def logp(rate, count, shift):
        return st.gamma.logpdf(rate, 20) + st.poisson.logpmf(count, rate) + shift

    params = {"rate": fm.positive(), "count": fm.integer(0, 1000)}
    w = fm.importance(logp, params, args=(-5000.0,), ess=5000, seed=1)
    assert w.ess >= 5000 and holds(w.log_evidence, -5000)
    assert holds(w.expect(lambda rate, count: np.array([rate, count])), 20)


@pytest.mark.parametrize(
    ("logp", "options", "cause"),
    [
        (st.norm.logpdf, {}, "give a proposal"),
        (lambda x: -np.inf, {"proposal": st.norm()}, "not finite at any"),
        (lambda x: np.where(x > 1, np.inf, 0), {"proposal": st.norm()}, r"\+inf"),
        (st.norm.logpdf, {"proposal": st.norm(), "n": 10**13}, "memory"),
    ],
)
def test_bad_input(logp, options, cause):
    with pytest.raises(fm.InputError, match=cause):
        fm.importance(logp, seed=1, **options)
