import numpy as np
import scipy.stats

from fermiac.backends.kernel import Kernel, Streams
from fermiac.numerics.mixture import Mixture
from fermiac.numerics.mixture_fit import cross_validated_refit, refit

SCALES = np.array([[[1, 0.8], [0.8, 1]], [[4, 0], [0, 1e-2]]])
TWO = Mixture.of([3, 7], [[-8, 0], [8, 1]], SCALES, [4, 9])


def test_draws_and_densities_agree_with_scipy():
    def one(rng, _, mixture):
        x = mixture.draw(rng)
        return x, mixture.log_density(x)

    x, log_density = Kernel(one)(
        Streams.new(np.random.SeedSequence(1), 20_000), None, TWO.padded(4)
    )
    laws = list(map(scipy.stats.multivariate_t, TWO.centres, SCALES, [4, 9]))
    expected = np.log(0.3 * laws[0].pdf(x) + 0.7 * laws[1].pdf(x))
    np.testing.assert_allclose(log_density, expected, atol=1e-10)
    np.testing.assert_allclose(TWO.log_densities(x), expected, atol=1e-10)

    def cdf(sums):
        first, second = scipy.stats.t(4, -8, 3.6**0.5), scipy.stats.t(9, 9, 4.01**0.5)
        return 0.3 * first.cdf(sums) + 0.7 * second.cdf(sums)

    for points in (x, TWO.sample(20_000, np.random.default_rng(1))):
        assert scipy.stats.kstest(points.sum(axis=1), cdf).pvalue > 1e-3
        assert scipy.stats.kstest(1.02 * points.sum(axis=1), cdf).pvalue < 1e-3


def test_a_fit_finds_as_many_components_as_there_are():
    points = TWO.sample(4000, np.random.default_rng(2))
    start = Mixture.of([1], [points.mean(axis=0)], [np.diag(points.var(axis=0))], 5)
    fitted = refit(start, points, np.ones(len(points)), most=8)
    order = np.argsort(fitted.centres[:, 0])
    np.testing.assert_allclose(fitted.weights[order], [0.3, 0.7], atol=0.03)
    np.testing.assert_allclose(fitted.centres[order], TWO.centres, atol=0.2)


def test_the_traced_gradient_is_that_of_the_density():
    x, steps = TWO.sample(50, np.random.default_rng(3)), 1e-6 * np.eye(2)
    gradients = Kernel(lambda _, x, mixture: mixture.with_gradient(x)[1])(None, x, TWO)
    rises = [TWO.log_densities(x + step) - TWO.log_densities(x - step) for step in steps]
    np.testing.assert_allclose(gradients, np.transpose(rises) / 2e-6, atol=1e-5)


def test_a_refit_is_kept_only_if_it_suits_draws_that_it_has_not_seen():
    normal = Mixture.of([1], [np.zeros(10)], [np.eye(10)])
    stuck = np.repeat(normal.sample(16, np.random.default_rng(0)), 100, axis=0)
    assert cross_validated_refit(normal, stuck, np.ones(1600), most=4) == (normal, 0)


def test_a_refit_learns_heavy_tails():
    fit = Mixture.of([1], [np.zeros(4)], [np.eye(4)])
    cauchy = Mixture.of([1], fit.centres, fit.scales, 1).sample(4000, np.random.default_rng(0))
    for _ in range(2):
        fit = cross_validated_refit(fit, cauchy, np.ones(4000), most=1)[0]
    assert fit.degrees_of_freedom == [1]


def test_a_fit_in_many_dimensions_adds_little_noise():
    truth = Mixture.of([1], [np.zeros(60)], [np.eye(60)], 30)
    fitted = refit(truth, truth.sample(2000, np.random.default_rng(4)), np.ones(2000))
    # The sample's own correlations would put it 60**2 / 4 / 2000 = 0.45 away.
    others = truth.sample(4000, np.random.default_rng(5))
    assert np.mean(truth.log_densities(others) - fitted.log_densities(others)) < 0.1
