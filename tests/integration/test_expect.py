import numpy as np
import pytest
import scipy.stats as st
from estimates import holds
from scipy.special import expit

import fermiac as fm

KNOWN = {
    "logistic": (expit, st.norm(3.5), st.norm(3.5).expect(expit)),
    "six sigma": (lambda z: z > 6, st.norm(), 9.86587645e-10),
    "nine sigma": (lambda z: z > 9, st.norm(), st.norm.sf(9)),
    "infinite variance": (lambda z: np.exp(0.45 * z**2), st.norm(), 10**0.5),
    "no quantile formula": (lambda x: x * x, st.t(3), 3),
    "mass against the ends": (lambda x: x, st.beta(0.01, 0.01), 0.5),
    "discrete": (lambda k: k, st.poisson(3), 3),
    "rare counts": (lambda k: k > 30, st.poisson(5), st.poisson.sf(30, 5)),
    "a rare prize": (lambda k: k + 1e12 * (k > 25), st.poisson(5), 35.49970780085191),
    "a rarer prize": (lambda x: x, fm.Discrete([1, 1e-10], [1, 1e10]), 2 - 2e-10),
    "beyond a gap": (lambda k: k**2, st.rv_discrete(values=([0, 1000], [1 - 1e-9, 1e-9])), 1e-3),
    "labels": (len, fm.Discrete({"a": 1, "bb": 3}), 1.75),
    "a short table": (lambda k: np.arange(40)[k], st.poisson(3), 3),
    "a power tail": (lambda k: k, st.zipf(3), st.zipf(3).mean()),
    "only for integers": (lambda k: len(str(k)), st.randint(0, 100), 1.9),
    "a circle": (lambda x: x, st.vonmises(2, loc=1), 1),
    "a kernel estimate": (lambda x: x, st.gaussian_kde([1.0, 2.0, 6.0]), 3),
    "joint": (lambda x: x[0] * x[1], st.multivariate_normal([0, 0], [[1, 0.5], [0.5, 1]]), 0.5),
    "simplex": (lambda x: x, st.dirichlet([1, 2, 3]), [1 / 6, 1 / 3, 1 / 2]),
}


@pytest.mark.parametrize("name", KNOWN)
def test_known_expectations(name):
    g, distribution, truth = KNOWN[name]
    estimate = fm.expect(g, distribution, seed=1)
    assert holds(estimate, truth) and np.all(estimate.error <= 1e-3 * abs(estimate.value))


@pytest.mark.parametrize(
    ("g", "distribution", "method", "cause"),
    [
        (lambda x: x, st.cauchy(), "auto", "diverges"),
        (lambda k: 2**k, st.geom(0.5), "auto", "variance seems infinite"),
        (lambda z: z > 6, st.norm(), "mean", "no hits"),
        (lambda z: np.exp(0.45 * z**2), st.norm(), "mean", "variance seems infinite"),
    ],
)
def test_refusals(g, distribution, method, cause):
    with pytest.raises(fm.ConvergenceError, match=cause) as caught:
        fm.expect(g, distribution, method=method, max_evaluations=4e6, seed=1)
    assert caught.value.result.error > 0


def test_draws_of_a_fixed_number_are_checked_against_the_sum():
    with pytest.warns(fm.ConvergenceWarning, match="missed rare outcomes"):
        estimate = fm.expect(lambda k: k + 1e12 * (k > 25), st.poisson(5), n=1000, seed=1)
    assert estimate.evaluations == 1000


@pytest.mark.parametrize(
    ("g", "distribution"), [(lambda k: 2**k, st.poisson(40)), (lambda k: k**20 / 2, st.poisson(5))]
)
def test_integer_overflow_is_named(g, distribution):
    with pytest.raises(fm.InputError, match="overflows a 64-bit integer"):
        fm.expect(g, distribution)


def test_draws_from_a_tail_too_heavy_for_scipys_quantiles():
    law = st.yulesimon(0.5)
    assert holds(fm.expect(lambda k: k > 2, law, n=2000, seed=1), law.sf(2))


def test_a_noisy_function_is_not_summed():
    noise = np.random.default_rng(1)
    estimate = fm.expect(lambda k: k + noise.random(), st.bernoulli(0.5), rtol=0.05, seed=1)
    assert holds(estimate, 1) and estimate.error > 1e-4


def test_a_constant_is_exact():
    estimates = [
        fm.integrate(lambda x: -1, [(0, 2), (1, 0)]),
        fm.expect(lambda x: 2, st.norm()),
        fm.simulate(lambda rng: 2.0),
    ]
    assert [(estimate.value, estimate.error) for estimate in estimates] == [(2, 0)] * 3


def test_nan_is_named():
    with pytest.raises(fm.InputError, match="NaN at x = -"):
        fm.expect(np.sqrt, st.norm(), seed=1)


def test_a_sum_over_many_coordinates_is_not_warped():
    estimate = fm.expect(lambda x: np.mean(x * x), st.norm(np.zeros(300)), n=2**12, seed=1)
    assert holds(estimate, 1) and estimate.error < (2 / 300 / 2**12) ** 0.5


def test_each_branch_of_a_summed_function_is_checked():
    def payout(k):
        return 1 // int(k - 7) if k > 5 else 0

    with pytest.raises(ZeroDivisionError):
        fm.expect(payout, st.poisson(2))
