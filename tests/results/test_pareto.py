import arviz as az
import numpy as np
import pytest
from scipy import stats

from fermiac.results.moments import moments
from fermiac.results.pareto import fit_pareto, weights_k

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def psislw(log_weights):
    if az.__version__.startswith("0."):
        return az.psislw(log_weights)
    from arviz_stats.base import array_stats

    return array_stats.psislw(-log_weights)  # it takes log likelihoods


# These sizes have tails of a whole length, which versions of ArviZ otherwise round differently.
@pytest.mark.parametrize("size", [30, 900, 40_000])
@pytest.mark.parametrize("spread", [0.1, 1, 10])
def test_weights_agree_with_arviz(size, spread):
    log_weights = spread * np.random.default_rng(size).normal(size=size) - 1000
    log_weights[:3] = -np.inf
    with np.errstate(over="ignore"):
        _, expected = psislw(log_weights)
    assert weights_k(log_weights) == pytest.approx(float(expected), rel=1e-9)


@pytest.mark.parametrize("shape", [-0.3, 0.0, 0.5, 1.2])
def test_fit_recovers_a_pareto_law(shape):
    size = 4000
    excess = np.sort(stats.genpareto(shape, scale=3).rvs(size, random_state=1))
    k, scale = fit_pareto(excess)
    assert abs(k - shape) < 4 * (1 + shape) / np.sqrt(size)
    assert abs(scale / 3 - 1) < 4 * np.sqrt(2 * (1 + shape) / size)


def test_weights_without_a_tail_to_fit():
    assert weights_k(np.zeros(1000)) == -np.inf
    assert weights_k(np.arange(1000) * -800.0) == np.inf
    assert weights_k(np.full(1000, -np.inf)) == np.inf
    assert weights_k([0.0, -1.0]) == np.inf


SHAPE = (8, 500, 40)


@pytest.mark.parametrize(
    "draw",
    [
        lambda rng: rng.normal(size=SHAPE),
        lambda rng: rng.gamma(0.1, size=SHAPE),
        lambda rng: rng.lognormal(size=SHAPE),
        lambda rng: rng.geometric(0.2, SHAPE),
        lambda rng: rng.random(SHAPE) < 0.002,
        lambda rng: rng.normal(size=SHAPE) + 30 * (rng.random(SHAPE) < 0.01),
        lambda rng: rng.normal(1, 0.1, SHAPE) * np.where(rng.random(SHAPE) < 0.005, 3, 1),
    ],
)
def test_ordinary_tails_raise_no_alarm(draw):
    assert not moments(draw(np.random.default_rng(2))).heavy_tailed.any()


@pytest.mark.parametrize("side", [np.positive, np.abs, lambda x: -np.abs(x)])
def test_cauchy_tails_are_found_on_either_side(side):
    assert moments(side(np.random.default_rng(3).standard_cauchy(SHAPE))).heavy_tailed.all()
