"""The classic examples, and cases that other samplers get wrong."""

import math

import numpy as np
import pytest
from fitting import FALSE_ALARM, fit
from scipy import special, stats

import fermiac as fm

inf = np.inf
both_ways = pytest.mark.parametrize("compile", [True, False])
LEVELS = np.r_[1e-12, 1e-6, (np.arange(999) + 0.5) / 999, 1 - 1e-6]


def normal(x, mean, sd):
    return np.exp(-0.5 * ((x - mean) / sd) ** 2) / (sd * math.sqrt(2 * math.pi))


def mixture(x):
    return 0.3 * normal(x, -2, 1) + 0.7 * normal(x, 4, 1)


def assert_mean(draws, mean):
    assert abs(draws.mean() - mean) < 4.5 * draws.std() / math.sqrt(len(draws))


def u_error(sampler, cdf):
    """Beyond what four floats in x account for."""
    x = sampler.ppf(LEVELS)
    slack = 4 * np.spacing(abs(x))
    with np.errstate(all="ignore"):
        return np.fmax(cdf(x - slack) - LEVELS, LEVELS - cdf(x + slack)).max()


@both_ways
@pytest.mark.parametrize(
    "given",
    [
        {"ppf": lambda u: -math.log(1 - u) / 2},
        {"cdf": lambda x: 1 - math.exp(-2 * x)},
        {"pdf": lambda x: 2 * math.exp(-2 * x)},
        {"logpdf": lambda x: -2 * x},
    ],
    ids=lambda given: next(iter(given)),
)
def test_exponential(given, compile):
    sampler = fm.Inversion(**given, support=(0, inf), compile=compile)
    law, x = stats.expon(scale=0.5), np.array([-1, 0, 0.01, 0.5, 3])
    assert sampler.compiled == compile
    assert_mean(sampler.sample(50_000, seed=1), 0.5)
    assert u_error(sampler, law.cdf) < 1e-10
    np.testing.assert_allclose(sampler.cdf(x), law.cdf(x), atol=1e-10)
    np.testing.assert_allclose(sampler.pdf(x[[0, 2, 3, 4]]), law.pdf(x[[0, 2, 3, 4]]), rtol=1e-6)
    np.testing.assert_array_equal(sampler.ppf([0, 1, -0.1, np.nan]), [0, inf, np.nan, np.nan])


def test_lcg_and_box_muller():
    generator = fm.LCG(1, a=16807, c=0, m=2**31 - 1)
    assert generator.integers(10_000)[-1] == 1043618065
    first, second = fm.box_muller(generator.random(50_000), generator.random(50_000))
    for draws in (first, second, (first + second) / math.sqrt(2)):
        assert fit(draws, stats.norm()) > FALSE_ALARM


@both_ways
def test_mixture_by_rejection(compile):
    proposal = stats.uniform(-10, 20)
    found = fm.Rejection(pdf=mixture, proposal=proposal, compile=compile)
    given = fm.Rejection(pdf=mixture, proposal=proposal, bound=6, compile=compile)
    assert 5.585191 < found.bound < 5.58521
    assert (given.bound, given.acceptance) == (6, pytest.approx(1 / 6, rel=1e-4))
    assert_mean(given.sample(500_000 if compile else 5000, seed=1), 2.2)


@both_ways
def test_gamma_by_adaptive_rejection(compile):
    sampler = fm.AdaptiveRejection(lambda x: 2 * np.log(x) - x, support=(0, inf), compile=compile)
    assert_mean(sampler.sample(100_000, seed=1), 3)
    x = np.linspace(0.01, 30, 5000)
    height = 2 * np.log(x) - x
    assert (sampler.squeeze(x) - 1e-12 <= height).all()
    assert (height <= sampler.hull(x) + 1e-12).all()
    assert (sampler.hull(x) - sampler.squeeze(x))[x.searchsorted(3)] < 0.05


def in_two_intervals(x):
    return 1.0 if 0 <= x <= 1 or 2 <= x <= 3 else 0.0


ndtr = special.ndtr
# The function, its support and the true cdf. Products such as 3 * x keep a feature's place from
# being a number written in the function.
HARD = {
    "far mode": (
        {"pdf": lambda x: normal(x, 0, 1) + normal(x, 20, 1)},
        lambda x: (ndtr(x) + ndtr(x - 20)) / 2,
    ),
    "far narrow mode": (
        {"logpdf": lambda x: np.logaddexp(-x * x / 2, -((3 * x - 1e7) ** 2) / 2)},
        lambda x: (3 * ndtr(x) + ndtr(3 * x - 1e7)) / 4,
    ),
    "spike": (
        {"pdf": lambda x: 0.9 * normal(x, 0, 1) + 0.1 * normal(x, 1.2345, 1e-4)},
        lambda x: 0.9 * ndtr(x) + 0.1 * ndtr((x - 1.2345) / 1e-4),
    ),
    "unwritten spike": (
        {"pdf": lambda x: 0.99 * normal(x, 0, 1) + 0.03 * normal(3 * x, -2.2, 3e-4)},
        lambda x: 0.99 * ndtr(x) + 0.01 * ndtr((3 * x + 2.2) / 3e-4),
    ),
    "needle": (
        {
            "logpdf": lambda x: np.logaddexp(
                -x * x / 2, np.log(100) - (100 * x - 12345678.9) ** 2 / 2
            )
        },
        lambda x: (ndtr(x) + ndtr((x - 123456.789) / 1e-2)) / 2,
    ),
    "gap": ({"pdf": in_two_intervals}, lambda x: (x.clip(0, 1) + (x - 2).clip(0, 1)) / 2),
    "unwritten gap": (
        {"pdf": lambda x: in_two_intervals(7 * x)},
        lambda x: ((7 * x).clip(0, 1) + (7 * x - 2).clip(0, 1)) / 2,
    ),
    "widest": ({"pdf": lambda x: 1, "support": (-1e308, 1e308)}, lambda x: (x / 1e308 + 1) / 2),
    "at 50": ({"pdf": lambda x: normal(x, 50, 1)}, stats.norm(50).cdf),
    "raised": ({"logpdf": lambda x: 1000 - x * x / 2}, ndtr),
    "lowered": ({"logpdf": lambda x: -1000 - x * x / 2}, ndtr),
    "at 1e9": ({"logpdf": lambda x: -((x - 1e9) ** 2) / 2}, stats.norm(1e9).cdf),
    "at 1e9 pi": ({"logpdf": lambda x: -((x - 1e9 * np.pi) ** 2) / 2}, stats.norm(1e9 * np.pi).cdf),
    "narrow": ({"logpdf": lambda x: -(((x - 1) / 1e-8) ** 2) / 2}, stats.norm(1, 1e-8).cdf),
    "tiny": ({"pdf": lambda x: normal(x, 0, 1e-200)}, stats.norm(0, 1e-200).cdf),
    "huge": ({"pdf": lambda x: normal(x, 0, 1e200)}, stats.norm(0, 1e200).cdf),
    "far tail": (
        {"logpdf": lambda x: -x * x / 2, "support": (40, inf)},
        stats.truncnorm(40, inf).cdf,
    ),
    "gamma": ({"pdf": lambda x: x**-0.99 * np.exp(-x), "support": (0, inf)}, stats.gamma(0.01).cdf),
    "arcsine": (
        {"pdf": lambda x: 1 / math.sqrt(x * (1 - x)), "support": (0, 1)},
        stats.beta(0.5, 0.5).cdf,
    ),
    "strong poles": ({"logpdf": lambda x: -0.9 * np.log(x * (1 - x))}, stats.beta(0.1, 0.1).cdf),
    "inner pole": (
        {"pdf": lambda x: abs(x - 0.25) ** -0.5, "support": (-0.75, 1.25)},
        lambda x: 0.5 + np.sign(x - 0.25) * abs(x - 0.25) ** 0.5 / 2,
    ),
    "heavy tail": ({"pdf": lambda x: x**-1.1, "support": (1, inf)}, lambda x: 1 - x**-0.1),
    "many zeros": (
        {"pdf": lambda x: math.sin(x) ** 2, "support": (0, 100 * np.pi)},
        lambda x: (x - np.sin(2 * x) / 2) / (100 * np.pi),
    ),
    "inf over inf": ({"pdf": lambda x: np.exp(x) / (1 + np.exp(x)) ** 2}, special.expit),
    "overflow that revives the tails": (
        {"pdf": lambda x: (1 - (x / np.sqrt(3 + x * x)) ** 2) ** 2},
        stats.t(3).cdf,
    ),
    "cdf with a pole": ({"cdf": stats.arcsine.cdf}, stats.arcsine.cdf),
    "cdf with atoms": ({"cdf": stats.poisson(3).cdf}, stats.poisson(3).cdf),
    "truncated cdf": ({"cdf": ndtr, "support": (1, 2)}, stats.truncnorm(1, 2).cdf),
    "truncated ppf": ({"ppf": special.ndtri, "support": (1, 2)}, stats.truncnorm(1, 2).cdf),
}


def hard(name, compile=True):
    return fm.Inversion(**HARD[name][0], compile=compile)


@both_ways
@pytest.mark.parametrize("name", HARD)
def test_error_in_u(name, compile):
    sampler = hard(name, compile)
    assert u_error(sampler, HARD[name][1]) < 1e-10
    assert not sampler.problems


def test_stated_figures():
    assert_mean(hard("far mode").sample(100_000, seed=1), 10)
    assert_mean(hard("far tail").sample(100_000, seed=1), 40.024969)
    assert_mean(abs(hard("spike").sample(10**6, seed=1) - 1.2345) < 5e-4, 0.10017)
    assert hard("gamma").ppf(0.5) == pytest.approx(4.46554e-31, rel=2e-6, abs=0)
    assert hard("arcsine").cdf(0.01) == pytest.approx(0.063769, abs=1e-6)
    assert hard("heavy tail").ppf(0.5) == pytest.approx(1024)


@pytest.mark.parametrize("n", [1000, 10**6])
def test_nothing_falls_in_a_gap(n):
    draws = hard("gap").sample(n, seed=1)
    assert_mean(draws, 1.5)
    assert ((draws >= 0) & (draws <= 1) | (draws >= 2) & (draws <= 3)).all()


def test_tails_keep_relative_accuracy():
    sampler = fm.Inversion(pdf=lambda x: np.exp(-x * x / 2))
    assert sampler.ppf(1e-12) == pytest.approx(-7.034484, abs=1e-6)
    levels = 10.0 ** -np.arange(1, 300, 7)
    np.testing.assert_allclose(ndtr(sampler.ppf(levels)), levels, rtol=1e-8)
    np.testing.assert_allclose(sampler.cdf(special.ndtri(levels)), levels, rtol=1e-8)
    assert sampler.ppf(1 - 2.0**-50) == pytest.approx(-special.ndtri(2.0**-50), rel=1e-11)


def test_infinities_from_rounding_are_no_fault():
    planck = fm.Inversion(pdf=lambda x: x**3 / (np.exp(x) - 1), support=(0, inf))
    assert planck.pdf(1.0) == pytest.approx(15 / np.pi**4 / (np.e - 1), rel=1e-10)


def test_endless_oscillation_is_reported():
    with pytest.warns(fm.ConvergenceWarning, match="off by"):
        sampler = fm.Inversion(pdf=lambda x: np.sinc(x) ** 2)
    assert sampler.problems
    assert sampler.pdf(0.0) == pytest.approx(1, rel=1e-6)


@both_ways
@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"pdf": lambda x: 1 / x, "support": (1, inf)}, "no finite integral"),
        ({"pdf": lambda x: 1 / x, "support": (0, 1)}, "no finite integral"),
        ({"pdf": lambda x: abs(x - 2) ** -1.5}, "no finite integral"),
        ({"pdf": lambda x: (1 + x * x) ** -0.5}, "no finite integral"),
        ({"pdf": lambda x: -1 / (x * np.log(x)), "support": (0, 0.5)}, "may be infinite"),
        ({"logpdf": lambda x: np.exp(-x * x)}, "not its logarithm"),
        ({"pdf": lambda x: np.exp(-x)}, r"\+inf"),
        ({"pdf": lambda x: x**200 * np.exp(-x), "support": (0, inf)}, "give logpdf="),
        ({"pdf": lambda x: np.exp(-x * x / 2), "support": (40, inf)}, "give logpdf="),
        ({"logpdf": lambda x: 1e18 - x * x / 2}, "rounding"),
        ({"pdf": np.sin, "support": (0, 5)}, "negative"),
        ({"cdf": lambda x: x + 0.2 * np.sin(2 * np.pi * x), "support": (0, 1)}, "never fall"),
        ({"cdf": lambda x: 1 - np.exp(-x)}, "between 0 and 1"),
        ({"cdf": lambda x: ndtr(x) / 2}, "tend to 1"),
        ({"ppf": lambda u: -np.log(u)}, "1 - u"),
        ({"ppf": lambda u: np.sqrt(u - 0.5)}, "finite"),
    ],
)
def test_inversion_refuses(given, cause, compile):
    with pytest.raises(fm.InputError, match=cause):
        fm.Inversion(**given, compile=compile)


def gaussian(x):
    return -np.sum(x * x) / 2


@both_ways
@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"pdf": stats.norm.pdf, "proposal": stats.cauchy(), "bound": 1}, "1.520347"),
        ({"pdf": stats.norm.pdf, "proposal": stats.cauchy(), "bound": 1.52}, "too low"),
        ({"pdf": stats.norm.pdf, "proposal": stats.cauchy(), "bound": 1e12}, "1e-12"),
        ({"logpdf": lambda x: gaussian(x * 1e12), "proposal": stats.norm()}, "1e-12"),
        ({"logpdf": lambda x: gaussian(x * 1e3), "proposal": stats.norm([0] * 4)}, "e-1[23]"),
        ({"logpdf": gaussian, "proposal": stats.norm(), "support": (7, inf)}, "1.3e-12"),
        ({"pdf": stats.cauchy.pdf, "proposal": stats.norm()}, "too light"),
        ({"logpdf": gaussian, "proposal": stats.norm(0, 0.9)}, "too light"),
        ({"logpdf": gaussian, "proposal": stats.norm([0, 0], [2, 0.9])}, "too light"),
        ({"pdf": stats.t(3).pdf, "proposal": stats.t(4)}, "too light"),
        ({"logpdf": gaussian, "proposal": stats.uniform(-3, 6)}, "never reaches"),
        ({"logpdf": gaussian, "proposal": stats.uniform([-2, -2], 4)}, "never reaches"),
        ({"pdf": stats.poisson(3).pmf, "proposal": stats.randint(0, 8)}, "never reaches"),
        (
            {
                "logpdf": lambda x: np.logaddexp(gaussian(x), gaussian(3 * x - 1e7)),
                "proposal": stats.cauchy(),
            },
            "rate",
        ),
        (
            {
                "logpdf": lambda x: np.logaddexp(gaussian(x), gaussian(7 * (x / 7 - 2))),
                "proposal": stats.multivariate_t([0] * 5, df=5),
            },
            "rate",
        ),
        ({"pdf": stats.gamma(0.5).pdf, "proposal": stats.expon()}, "pole"),
        ({"pdf": lambda x: x - 0.1, "proposal": stats.uniform()}, "negative"),
        ({"pdf": lambda x: normal(x, 50, 1), "proposal": stats.uniform()}, "0 or NaN"),
    ],
)
def test_rejection_refuses(given, cause, compile):
    with pytest.raises(fm.InputError, match=cause):
        fm.Rejection(**given, compile=compile)


def test_a_bound_in_a_corner_is_found():
    sampler = fm.Rejection(pdf=np.prod, proposal=stats.uniform([0] * 6, 1))
    assert 1 <= sampler.bound < 1.002


def with_hidden_step(x):
    return 200.0 if abs(3 * x[0] - 1) < 6e-3 and abs(3 * x[1] - 2) < 6e-3 else 1.0


@pytest.mark.parametrize("n", [100_000, 10**6])
def test_a_peak_that_the_search_missed_biases_nothing(n):
    square = stats.uniform([0, 0], 1)
    sampler = fm.Rejection(pdf=with_hidden_step, proposal=square)
    assert sampler.bound < 2
    on_step = (abs(3 * sampler.sample(n, seed=1) - [1, 2]) < 6e-3).all(1)
    assert sampler.bound >= 200
    assert_mean(on_step, 200 * 16e-6 / (1 + 199 * 16e-6))
    with pytest.raises(fm.InputError, match="too low"):
        fm.Rejection(pdf=with_hidden_step, proposal=square, bound=2).sample(n, seed=1)


@both_ways
@pytest.mark.parametrize(
    ("logpdf", "cause"),
    [
        (lambda x: np.log(mixture(x)), "log-concave"),
        (lambda x: np.logaddexp(-x * x, -((3 * x - 1e4) ** 2)), "log-concave"),
        (lambda x: np.log(normal(x, 0, 1) + 0.1 * normal(3 * x, 3.7, 0.03)), "log-concave"),
        (lambda x: np.log(in_two_intervals(x)), "log-concave"),
        (stats.t(3).logpdf, "log-concave"),
        (stats.t(100).logpdf, "log-concave"),
        (stats.gamma(0.9).logpdf, "log-concave"),
        (lambda x: 0, "no finite integral"),
        (lambda x: -x, "no finite integral"),
    ],
)
def test_adaptive_rejection_refuses(logpdf, cause, compile):
    with pytest.raises(fm.InputError, match=cause):
        fm.AdaptiveRejection(logpdf, compile=compile)


def test_a_fresh_adaptive_sampler_for_each_draw():
    rng = np.random.default_rng(1)
    draws = [
        fm.AdaptiveRejection(lambda x, m=m: gaussian(x - m)).sample(1, seed=rng)[0] - m
        for m in rng.normal(0, 100, 150)
    ]
    assert stats.kstest(draws, "norm").pvalue > FALSE_ALARM


@pytest.mark.parametrize("n", [30_000, 300_000])
@pytest.mark.parametrize(
    ("logpdf", "law"),
    [
        (lambda x: 1000 + gaussian(x - 1e9 * np.pi), stats.norm(1e9 * np.pi)),
        (lambda x: gaussian((x - 1) / 1e-8), stats.norm(1, 1e-8)),
        (lambda x: gaussian(x) if x > 40 else -inf, stats.truncnorm(40, inf)),
        (lambda x: -x / 1e30 if x > 0 else -inf, stats.expon(0, 1e30)),
        (lambda x: 0 if 1 < 3 * x < 2 else -inf, stats.uniform(1 / 3, 1 / 3)),
        (lambda x: 1e6 * math.log(x) - x, stats.gamma(1e6 + 1)),
        (lambda x: np.log(normal(x, 3, 2)), stats.norm(3, 2)),
        (lambda x: np.log(1 - ndtr(x)) + gaussian(x), stats.skewnorm(-1)),
        (lambda x: np.log(1 - np.exp(-x)) - x, stats.exponweib(2, 1)),
        (stats.gamma(1e9).logpdf, stats.gamma(1e9)),
    ],
)
def test_adaptive_rejection_at_any_scale(logpdf, law, n):
    assert fit(fm.AdaptiveRejection(logpdf).sample(n, seed=1), law) > FALSE_ALARM
