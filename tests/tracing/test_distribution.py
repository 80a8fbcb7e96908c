from types import SimpleNamespace

import numpy as np
import pytest
from fitting import FALSE_ALARM, draws, fit
from scipy import stats

from fermiac.errors import InputError
from fermiac.tracing.distribution import as_distribution

COV = np.array([[2, 0.9], [0.9, 1]])
POINTS = np.array([-1.0, 0.5, 3.0])


class Ramp(stats.rv_continuous):
    def _pdf(self, x):
        return 2 * x

    def _cdf(self, x):
        return x * x

    def _ppf(self, q):
        return np.sqrt(q)


# (the argument, its law, whether it compiles)
SCALARS = [
    (stats.norm, stats.norm(), True),
    (stats.gamma(2, scale=3), None, True),
    (stats.truncnorm(8, np.inf), None, True),
    (stats.poisson(4), None, True),
    (stats.geom(0.3, loc=0.5), None, True),
    (stats.Normal(mu=1, sigma=2), stats.norm(1, 2), True),
    (stats.Uniform(a=1, b=4), stats.uniform(1, 3), True),
    (stats.levy(1, 2), None, False),
    (stats.hypergeom(30, 12, 5), None, False),
    (stats.rv_discrete(values=([0.5, 2, 3], [0.2, 0.5, 0.3])), None, False),
    (Ramp(a=0, b=1, name="uniform"), None, False),
    (2 * stats.Normal() + 1, stats.norm(1, 2), False),
]


@pytest.mark.parametrize(("argument", "law", "compiled"), SCALARS)
def test_a_distribution_of_scalars(argument, law, compiled):
    dist, law = as_distribution(argument), law or argument
    assert (dist.shape, dist.compiled, dist.support) == ((), compiled, law.support())
    assert fit(draws(dist.draw), law) > FALSE_ALARM
    expected = law.logpmf(POINTS) if dist.discrete else law.logpdf(POINTS)
    np.testing.assert_allclose(
        draws(lambda _, x: dist.log_density(x), POINTS, lanes=1)[0], expected
    )
    if dist.quantile:
        assert draws(lambda _, u: dist.quantile(u), 0.6, lanes=1) == pytest.approx(law.ppf(0.6))


def inverse_form(x):
    return np.linalg.inv(x)[:, 0, 0] / np.linalg.inv(COV)[0, 0]


# (the argument, a statistic of its draws, that statistic's law, whether it compiles)
ARRAYS = [
    (stats.norm([0, 3], [3, 4]), lambda x: x.sum(1), stats.norm(3, 5), True),
    (stats.levy([0, 3]), lambda x: x.sum(1), stats.levy(3, 4), False),
    (stats.multivariate_normal([1, 2], COV), lambda x: x.sum(1), stats.norm(3, 4.8**0.5), True),
    (stats.multivariate_t([1, 2], COV, 3), lambda x: x.sum(1), stats.t(3, 3, 4.8**0.5), True),
    (stats.dirichlet([1, 2, 3]), lambda x: x[:, 1], stats.beta(2, 4), True),
    (stats.multinomial(9, [0.2, 0.3, 0.5]), lambda x: x[:, 1], stats.binom(9, 0.3), True),
    (stats.wishart(3.5, COV), lambda x: x.sum((1, 2)) / 4.8, stats.chi2(3.5), True),
    (stats.invwishart(3.5, COV), inverse_form, stats.chi2(3.5), True),
    (stats.matrix_normal(COV, COV), lambda x: x[:, 0, 0], stats.norm(2, 2**0.5), False),
    (stats.multivariate_hypergeom([5, 9], 4), lambda x: x[:, 0], stats.hypergeom(14, 5, 4), False),
]


@pytest.mark.parametrize(("argument", "statistic", "law", "compiled"), ARRAYS)
def test_a_distribution_of_arrays(argument, statistic, law, compiled):
    dist = as_distribution(argument)
    values = draws(dist.draw, lanes=20_000 if compiled else 3000)
    assert (dist.shape, dist.compiled) == (values.shape[1:], compiled)
    assert fit(statistic(values), law) > FALSE_ALARM
    expected = np.sum((argument.logpmf if dist.discrete else argument.logpdf)(values[0]))
    assert draws(lambda _, x: dist.log_density(x), values[0], lanes=1) == pytest.approx(expected)
    if dist.quantile:
        values = draws(lambda rng: dist.quantile(rng.random(dist.shape)))
        assert fit(statistic(values), law) > FALSE_ALARM


@pytest.mark.parametrize("data", [POINTS, np.stack([POINTS, POINTS**2])])
def test_a_kernel_density_estimate(data):
    estimate = stats.gaussian_kde(data)
    dist = as_distribution(estimate)
    [point] = draws(dist.draw, lanes=1)
    assert point.shape == dist.shape == data.shape[:-1]
    density = draws(lambda _, x: dist.log_density(x), point, lanes=1)
    assert density == pytest.approx(estimate.logpdf(point))


def test_our_own_samplers_supply_theirs():
    dist = as_distribution(stats.norm)
    assert as_distribution(SimpleNamespace(traced_distribution=lambda: dist)) is dist


@pytest.mark.parametrize(
    ("argument", "message"),
    [
        ("normal", "proposal must be a SciPy distribution.* not str"),
        (stats.norm.pdf, "proposal must be"),
        (stats.gamma, r"proposal lacks its parameters: write gamma\(a\)"),
        (stats.dirichlet, "proposal lacks its parameters: write dirichlet"),
        (stats.norm(0, -1), "proposal has invalid parameters"),
        (stats.Normal(mu=0, sigma=-1), "proposal has invalid parameters"),
        (stats.multinomial(3, [1.5, -0.5]), "proposal has invalid parameters"),
    ],
)
def test_anything_else_is_refused_by_name(argument, message):
    with pytest.raises(InputError, match=message):
        as_distribution(argument, "proposal")
