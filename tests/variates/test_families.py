"""Every sampler on SciPy's families, judged by one chi-square test.

Each of the 200 or so checks has a false-alarm rate of 1e-5, so the file's is about 0.2%.
"""

import numpy as np
import pytest
from fitting import FALSE_ALARM, fit
from scipy import stats

import fermiac as fm
from fermiac.model.pointwise import Pointwise
from fermiac.variates import adaptive
from fermiac.variates.alias import alias_table
from fermiac.variates.cells import quick_quantile
from fermiac.variates.hull import _through

LOG_CONCAVE = [
    stats.norm(3, 2), stats.expon(-1, 5), stats.gamma(3), stats.beta(2, 5), stats.laplace(1),
    stats.logistic(), stats.gumbel_r(), stats.gumbel_l(7), stats.weibull_min(1.7), stats.chi(3),
    stats.chi2(5), stats.rayleigh(), stats.maxwell(), stats.halfnorm(), stats.uniform(2, 3),
    stats.triang(0.3), stats.semicircular(), stats.gennorm(4), stats.truncnorm(-1, 2),
]  # fmt: skip
OTHERS = [
    stats.cauchy(), stats.t(2.5), stats.lognorm(1), stats.pareto(1.5), stats.invgamma(2),
    stats.f(5, 7), stats.levy(), stats.fisk(3), stats.lomax(2), stats.halfcauchy(),
    stats.dweibull(2), stats.johnsonsu(1, 2),
]  # fmt: skip
DISCRETE = [stats.binom(30, 0.3), stats.poisson(4), stats.geom(0.2), stats.hypergeom(50, 20, 12)]


def named(law):
    return law.dist.name


def assert_fits(sampler, law, n=30_000):
    assert fit(sampler.sample(n, seed=1), law) > FALSE_ALARM


@pytest.mark.parametrize("law", LOG_CONCAVE + OTHERS, ids=named)
def test_continuous(law):
    levels = np.linspace(0.001, 0.999, 200)
    for kind in ("logpdf", "cdf", "ppf"):
        sampler = fm.Inversion(**{kind: getattr(law, kind)})
        assert_fits(sampler, law)
        assert abs(law.cdf(sampler.ppf(levels)) - levels).max() < 1e-10
    spread = law.ppf(0.75) - law.ppf(0.25)
    assert_fits(fm.Rejection(pdf=law.pdf, proposal=stats.t(0.4, law.median(), spread)), law, 10_000)
    if law in LOG_CONCAVE:
        assert_fits(fm.AdaptiveRejection(law.logpdf), law)


@pytest.mark.parametrize("law", [stats.norm(3, 2), stats.gamma(3), stats.beta(2, 5)], ids=named)
def test_long_runs(law):
    assert_fits(fm.Inversion(pdf=law.pdf), law, 2 * 10**6)
    assert_fits(fm.AdaptiveRejection(law.logpdf), law, 2 * 10**6)
    assert_fits(fm.Rejection(logpdf=law.logpdf, proposal=stats.cauchy(1)), law, 10**6)


@pytest.mark.parametrize("law", DISCRETE, ids=named)
def test_discrete(law):
    for n in (30_000, 10**6):
        assert_fits(fm.Discrete(law.pmf(np.arange(300))), law, n)
    assert_fits(fm.Rejection(pdf=law.pmf, proposal=stats.geom(0.1, loc=-1)), law)


@pytest.mark.parametrize("n", [30_000, 300_000])
def test_a_million_outcomes(n):
    law = stats.geom(2e-5, loc=-1)
    assert_fits(fm.Discrete(law.pmf(np.arange(10**6))), law, n)


def test_the_check_catches_a_slightly_wrong_sampler():
    with pytest.raises(AssertionError):
        assert_fits(fm.Inversion(pdf=stats.norm(0, 1.05).pdf), stats.norm())


def test_adaptive_rejection_is_exact_under_a_crude_hull():
    """With four points nearly every draw comes from a cap, which is otherwise seldom tested."""
    sampler, x = fm.AdaptiveRejection(lambda x: -x * x / 2), np.array([-2, -0.7, 0.4, 1.5])
    sampler._hull = _through(x, -x * x / 2, (-30, 30), 0.0, 1e-15)
    assert sampler._hull.parts()[1].sum() > 0.5
    draws = np.concatenate([sampler.sample(adaptive.FEW, seed=seed) for seed in range(10)])
    assert fit(draws, stats.norm()) > FALSE_ALARM


@pytest.mark.parametrize("law", [stats.norm(), stats.cauchy(), stats.gamma(0.2)], ids=named)
def test_the_short_cut_of_long_runs_meets_the_error_in_u(law):
    u = np.random.default_rng(1).random(200_000)
    x = Pointwise(quick_quantile(fm.Inversion(logpdf=law.logpdf)._law))(u)
    assert abs(law.cdf(x) - u).max() < 1e-10


@pytest.mark.parametrize("size", [1, 2, 255, 256, 257, 100_000])
@pytest.mark.parametrize("power", [0, 1, 30])
def test_alias_tables_hold_the_probabilities(size, power):
    weights = np.random.default_rng(size).random(size) ** power
    weights[1::3] *= power == 0
    probabilities = weights / weights.sum()
    table = alias_table(probabilities)
    cells = len(table)
    mass = table // cells
    np.add.at(mass, table % cells, 2**62 // cells - table // cells)
    assert not mass[size:].any() and not mass[:size][weights == 0].any()
    np.testing.assert_allclose(mass[:size] / 2**62, probabilities, rtol=1e-8, atol=2.0**-62)


@pytest.mark.parametrize("n", [5000, 200_000])
@pytest.mark.parametrize(
    ("given", "first", "rate"),
    [
        (
            {"pdf": lambda x: x @ x < 1, "proposal": stats.uniform([-1] * 3, 2)},
            stats.beta(2, 2, -1, 2),
            np.pi / 6,
        ),
        (
            {
                "logpdf": lambda x: -x @ x / 2,
                "proposal": stats.multivariate_normal(np.zeros(10), 1.5),
            },
            stats.norm(),
            1.5**-5,
        ),
        (
            {"pdf": lambda x: x[0] * x[1], "proposal": stats.dirichlet([1, 1, 1])},
            stats.beta(2, 3),
            1 / 3,
        ),
        (
            {
                "logpdf": lambda x: -x @ x / 2,
                "proposal": stats.norm([0, 0]),
                "support": (0, np.inf),
            },
            stats.halfnorm(),
            1 / 4,
        ),
    ],
)
def test_rejection_in_several_dimensions(given, first, rate, n):
    sampler = fm.Rejection(**given)
    assert fit(sampler.sample(n, seed=1)[:, 0], first) > FALSE_ALARM
    assert sampler.acceptance == pytest.approx(rate, rel=0.01)
