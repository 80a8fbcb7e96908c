import arviz as az
import numpy as np
import pytest
from scipy import signal, stats

from fermiac.errors import InputError
from fermiac.results.diagnostics import diagnose, rhat_limit
from fermiac.results.quantiles import beta_quantile, normal_quantile, student_quantile
from fermiac.results.ranks import normal_scores, score_table

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def autoregression(rng, phi, shape):
    noise = rng.normal(size=shape)
    noise[:, 1:] *= np.sqrt(1 - phi**2)
    return signal.lfilter([1], [1, -phi], noise, axis=1)


def varied_draws(chains, draws):
    rng = np.random.default_rng(draws)
    shape = chains, draws
    normal = rng.normal(size=shape)
    moves = rng.random(shape) < 0.3
    moves[:, 2] = True
    last_move = np.maximum.accumulate(moves * np.arange(draws), axis=1)
    columns = [
        *(autoregression(rng, phi, shape) for phi in (-0.7, 0, 0.6, 0.9, 0.995)),
        np.take_along_axis(normal, last_move, axis=1),
        rng.poisson(3, shape),
        rng.random(shape) < 0.4,
        rng.standard_cauchy(shape),
        -rng.gamma(0.05, size=shape),
        1e6 + 1e-4 * normal,
        normal + np.arange(chains)[:, None],
        normal * (1 + np.arange(chains)[:, None]),
    ]
    return np.stack(columns, axis=-1)


@pytest.mark.parametrize("shape", [(4, 1000), (16, 301), (2, 9001), (3, 11), (8, 4), (6, 5)])
def test_agrees_with_arviz(shape):
    values = varied_draws(*shape)
    found = diagnose(values)
    for index in range(values.shape[2]):
        x = values[..., index]
        pairs = [
            (found.rhat, az.rhat(x)),
            (found.ess_bulk, az.ess(x, method="bulk")),
            (found.ess_tail, az.ess(x, method="tail", prob=(0.05, 0.95))),
            (found.moments.mean, x.mean()),
            (found.moments.sd, x.std(ddof=1)),
            (found.moments.ess_mean, az.ess(x, method="mean")),
            (found.moments.mcse_mean, az.mcse(x, method="mean")),
            (found.moments.mcse_sd, az.mcse(x, method="sd")),
        ]
        for row, p in enumerate((0.05, 0.5, 0.95)):
            pairs.append((found.quantiles[row], np.quantile(x, p)))
            pairs.append((found.mcse_quantiles[row], az.mcse(x, method="quantile", prob=p)))
        ours, theirs = zip(*((a[index], np.ravel(b)[0]) for a, b in pairs), strict=True)
        np.testing.assert_allclose(ours, theirs, rtol=1e-5, err_msg=f"component {index}")


def test_long_chains_keep_their_digits():
    rng = np.random.default_rng(5)
    shape = 2, 400_000
    values = np.stack([autoregression(rng, 0.9, shape), rng.random(shape) < 0.1], axis=-1)
    found = diagnose(values)
    for index, x in enumerate(np.moveaxis(values, 2, 0)):
        assert found.rhat[index] == pytest.approx(az.rhat(x), abs=1e-6)
        assert found.ess_bulk[index] == pytest.approx(az.ess(x, method="bulk"), rel=1e-4)


def test_values_that_differ_in_their_last_bits_are_ranked_exactly():
    rng = np.random.default_rng(6)
    rows = 1 + rng.integers(0, 3000, (3, 2000)) * np.finfo(float).eps
    rows[:, 0] = 0
    scores, _ = normal_scores(rows, score_table(2000))
    expected = stats.norm.ppf((stats.rankdata(rows, axis=1) - 0.375) / 2000.25)
    np.testing.assert_allclose(scores, expected, atol=1e-6)


def test_components_do_not_depend_on_their_block():
    values = np.tile(varied_draws(16, 1500), 2)
    together = diagnose(values)
    for index in (0, 5, 12, 25):
        alone = diagnose(values[..., index : index + 1])
        for name in ("rhat", "ess_bulk", "ess_tail"):
            assert getattr(alone, name)[0] == pytest.approx(getattr(together, name)[index], 1e-12)


@pytest.mark.parametrize("scale", [2.0**-700, 2.0**700])
def test_scale_does_not_matter(scale):
    values = varied_draws(4, 200)
    plain, scaled = diagnose(values), diagnose(values * scale)
    np.testing.assert_allclose(scaled.rhat, plain.rhat)
    np.testing.assert_allclose(scaled.ess_tail, plain.ess_tail)
    for name in ("mean", "sd", "mcse_mean", "mcse_sd"):
        expected = getattr(plain.moments, name)
        np.testing.assert_allclose(getattr(scaled.moments, name) / scale, expected)


def test_chains_that_never_move_never_pass():
    rng = np.random.default_rng(1)
    values = rng.normal(size=(256, 100, 4))
    values[..., 0] = 0.1
    values[..., 1] = values[:, :1, 1]
    values[7, :, 2] = 0.0
    values[..., 3] = np.arange(256)[:, None] % 3
    found = diagnose(values)
    assert not (found.rhat < 100).any()
    assert found.constant.tolist() == [True, False, False, False]
    assert np.isnan(found.ess_bulk[0])


def test_a_rare_integer_value_is_no_fault():
    values = np.zeros((16, 500, 1), dtype=int)
    values[3, 100] = values[9, 7] = 1
    assert diagnose(values).rhat[0] < 1.01


@pytest.mark.parametrize("shape", [(4, 0, 2), (4, 1, 2), (1, 1, 2), (4, 3, 2), (4, 10, 0)])
def test_too_few_draws_give_nan(shape):
    found = diagnose(np.random.default_rng(2).normal(size=shape))
    for vector in (found.rhat, found.ess_tail, found.moments.mcse_mean, found.mcse_quantiles[1]):
        assert vector.shape == shape[2:]
        assert np.isnan(vector).all()
    assert found.quantiles.shape == (3, shape[2])


def test_values_that_are_not_finite_spoil_only_their_component():
    values = np.random.default_rng(3).normal(size=(4, 100, 3))
    values[0, 0, :2] = np.nan, np.inf
    before = values.copy()
    found = diagnose(values)
    for vector in (found.rhat, found.ess_bulk, found.moments.mcse_mean):
        assert np.isnan(vector).tolist() == [True, True, False]
    np.testing.assert_array_equal(values, before)


def test_wrong_shape_is_refused():
    with pytest.raises(InputError, match="chain, draw, k"):
        diagnose(np.zeros((4, 100)))


@pytest.mark.parametrize(("chains", "draws", "phi"), [(4, 300, 0.5), (16, 200, 0.5), (64, 20, 0)])
def test_rhat_limit_passes_healthy_chains_and_not_a_stray_one(chains, draws, phi):
    values = autoregression(np.random.default_rng(4), phi, (chains, draws, 1000))
    limit = rhat_limit(chains, draws, chains * draws * (1 - phi) / (1 + phi), 1000)
    assert diagnose(values).rhat.max() < limit
    values[: chains // 4, :, 0] += 2
    assert diagnose(values[..., :1]).rhat[0] > limit
    assert rhat_limit(chains, 10**6, 10**6, 1) == 1.01


def test_quantile_functions_agree_with_scipy():
    p = np.concatenate((np.geomspace(2e-11, 0.5, 500), 1 - np.geomspace(2e-11, 0.4, 500)))
    np.testing.assert_allclose(normal_quantile(p), stats.norm.ppf(p), rtol=1e-13)
    ess = np.geomspace(0.1, 1e8, 50)
    for share in (0.05, 0.5, 0.95):
        a, b = ess * share + 1, ess * (1 - share) + 1
        for q in (0.16, 0.84):
            np.testing.assert_allclose(beta_quantile(q, a, b), stats.beta.ppf(q, a, b), rtol=1e-7)
    for freedom in (1, 1.5, 2, 7, 31, 1000, 1e7):
        for tail in (0.499, 0.16, 0.025, 1e-4, 1e-12):
            expected = stats.t.isf(tail, freedom)
            assert student_quantile(tail, freedom) == pytest.approx(expected, rel=1e-8)
