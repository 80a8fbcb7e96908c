"""Seeds, pickling, threads, bad input, and samplers as distribution arguments."""

import decimal
import math
import pickle
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pandas as pd
import pytest
from fitting import FALSE_ALARM, draws, fit
from scipy import integrate, stats

import fermiac as fm
from fermiac.tracing.distribution import as_distribution
from fermiac.variates.pieces import flat
from fermiac.variates.table import Table

SAMPLERS = {
    "pdf": lambda: fm.Inversion(pdf=lambda x: math.exp(-x * x / 2)),
    "cdf": lambda: fm.Inversion(cdf=lambda x: math.erfc(-x / 2**0.5) / 2),
    "ppf": lambda: fm.Inversion(ppf=stats.norm.ppf),
    "plain ppf": lambda: fm.Inversion(ppf=stats.norm.ppf, compile=False),
    "adaptive": lambda: fm.AdaptiveRejection(lambda x: -x * x / 2),
    "rejection": lambda: fm.Rejection(logpdf=lambda x: -x * x / 2, proposal=stats.laplace()),
    "nested": lambda: fm.Rejection(
        logpdf=lambda x: -x * x / 2, proposal=fm.Inversion(logpdf=lambda x: -abs(x))
    ),
    "discrete": lambda: fm.Discrete(stats.binom(9, 0.4).pmf(range(10))),
}


@pytest.mark.parametrize("name", SAMPLERS)
def test_a_seed_gives_the_same_draws(name, monkeypatch):
    """From a pickled copy, from several threads at once, and on one core."""
    sampler, sizes = SAMPLERS[name](), [10, 200_000] * 2
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda n: sampler.sample(n, seed=5), sizes))
    monkeypatch.setenv("FERMIAC_THREADS", "1")
    copy = pickle.loads(pickle.dumps(sampler))
    for n, result in zip(sizes, results, strict=True):
        np.testing.assert_array_equal(copy.sample(n, seed=5), result)
    assert (sampler.sample(10, seed=6) != results[0]).any()
    assert (sampler.sample(0).shape, sampler.sample((2, 3)).shape) == ((0,), (2, 3))
    assert repr(copy) == repr(sampler) and type(sampler).__name__ in sampler._repr_html_()


@pytest.mark.parametrize("name", SAMPLERS)
def test_as_a_distribution(name):
    law = as_distribution(SAMPLERS[name]())
    true = stats.binom(9, 0.4) if law.discrete else stats.norm()
    x, u = np.array([-1.0, 0, 2, 3.5]), np.array([0.01, 0.5, 0.9])
    assert fit(draws(law.draw), true) > FALSE_ALARM
    logs = true.logpmf(x) if law.discrete else true.logpdf(x)
    np.testing.assert_allclose(draws(lambda _, x: law.log_density(x), x, lanes=1)[0], logs, 1e-6)
    quantiles = draws(lambda _, u: law.quantile(u), u, lanes=1)[0]
    np.testing.assert_allclose(quantiles, true.ppf(u), atol=1e-9)


def test_vectors_as_a_distribution():
    disc = fm.Rejection(pdf=lambda x: x @ x < 1, proposal=stats.uniform([-1, -1], 2))
    law = as_distribution(disc)
    assert fit(draws(law.draw)[:, 0], stats.semicircular()) > FALSE_ALARM
    height = draws(lambda _, x: law.log_density(x), np.zeros(2), lanes=1)[0]
    assert height == pytest.approx(-math.log(math.pi), abs=5e-4)


@pytest.mark.parametrize("name", ["pdf", "adaptive", "rejection", "discrete"])
def test_in_expectations(name):
    estimate = fm.expect(lambda x: x * x, SAMPLERS[name](), seed=1)
    true = stats.binom(9, 0.4).moment(2) if name == "discrete" else 1
    assert abs(estimate.value - true) <= 5 * estimate.error + 1e-9


def test_a_function_that_cannot_be_traced():
    def logpdf(x):
        return float(-(decimal.Decimal(x) ** 2) / 2)

    for sampler in (
        fm.Inversion(logpdf=logpdf),
        fm.AdaptiveRejection(logpdf),
        fm.Rejection(logpdf=logpdf, proposal=stats.laplace()),
    ):
        assert not sampler.compiled and "line" in sampler.compile_note
        assert fit(sampler.sample(40_000, seed=1), stats.norm()) > FALSE_ALARM


def test_a_density_defined_by_an_integral():
    sampler = fm.Inversion(pdf=lambda x: integrate.quad(lambda t: t, 0, x)[0], support=(0, 1))
    assert sampler.cdf(0.5) == pytest.approx(1 / 8, abs=1e-10)


def test_later_changes_to_captured_data_change_nothing():
    mean = np.array([3.0])
    samplers = [
        fm.Inversion(logpdf=lambda x: -((x - mean[0]) ** 2) / 2),
        fm.AdaptiveRejection(lambda x: -((x - mean[0]) ** 2) / 2),
    ]
    mean[0] = 50
    for sampler in samplers:
        assert fit(sampler.sample(100_000, seed=1), stats.norm(3)) > FALSE_ALARM


@pytest.mark.parametrize("compile", [True, False])
def test_the_functions_own_exception_is_heard(compile):
    with pytest.raises(NameError):
        fm.Inversion(pdf=lambda x: x * undefined, compile=compile)  # noqa: F821


@pytest.mark.parametrize("n", [100, 100_000])
def test_discrete_values(n):
    def drawn(*args):
        return fm.Discrete(*args).sample(n, seed=1)

    index = drawn([1, 0, 3])
    assert set(index) == {0, 2}
    for values in ([0.5, 1.5, 2.5], [7, 8, 9], ["a", "b", "c"], [[1, 2], [3, 4], [5, 6]]):
        np.testing.assert_array_equal(drawn([1, 0, 3], values), np.array(values)[index])
    assert set(drawn([1, 0, 3], [1, None, "a"])) == {1, "a"}
    assert set(drawn({"x": 1e308, "y": 1e308})) == {"x", "y"}
    assert set(drawn(pd.Series(list("aab")).value_counts())) == {"a", "b"}


@pytest.mark.parametrize(
    ("a", "c", "m"),
    [
        (1103515245, 12345, 2**31),
        (2**32 - 6, 2**32 - 7, 2**32 - 5),
        (25214903917, 11, 2**48),
        (6364136223846793005, 1442695040888963407, 2**64),
        (437799614237992725, 0, 2**61 - 1),
        (3**70, 1, 2**128),
        (5, 3, 16),
    ],
)
def test_lcg_is_exact(a, c, m):
    generator, x, expected = fm.LCG(7, a=a, c=c, m=m), 7, []
    for _ in range(110):
        expected.append(x := (a * x + c) % m)
    assert [int(x) for n in (0, 1, 99) for x in generator.integers(n)] == expected[:100]
    np.testing.assert_allclose(generator.random(10), [x / m for x in expected[100:]], 1e-15)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: fm.Inversion(), "exactly one"),
        (lambda: fm.Inversion(pdf=abs, cdf=abs), "exactly one"),
        (lambda: fm.Inversion(pdf=[1, 2]), "function"),
        (lambda: fm.Inversion(pdf=abs, support=(1, 0)), "lower < upper"),
        (lambda: fm.Inversion(pdf=abs, support=3), "support"),
        (lambda: fm.Inversion(pdf=lambda x: None), "return missing"),
        (lambda: fm.Inversion(pdf=lambda x: x * np.ones(2)), "one number"),
        (lambda: fm.Rejection(pdf=abs, proposal=np.random.rand), "proposal"),
        (lambda: fm.Rejection(pdf=abs, proposal=stats.uniform(), bound=-1), "bound"),
        (lambda: fm.Discrete([]), "weights"),
        (lambda: fm.Discrete([1, -1]), r"weights\[1\]"),
        (lambda: fm.Discrete([np.nan, 1]), r"weights\[0\]"),
        (lambda: fm.Discrete([0, 0]), "all 0"),
        (lambda: fm.Discrete([1, 2], "abc"), "3 values"),
        (lambda: fm.Discrete([1]).sample(-1), "n must"),
        (lambda: fm.Discrete([1]).sample(10**14), "memory"),
        (lambda: as_distribution(fm.Discrete([1], ["a"])), "numbers"),
        (lambda: fm.LCG(0), "seed"),
        (lambda: fm.LCG(1, m=1), "m must"),
        (lambda: fm.box_muller(2, 0.5), "u1"),
    ],
)
def test_bad_input(call, cause):
    with pytest.raises(fm.InputError, match=cause):
        call()


def test_a_table_has_no_hole_where_a_piece_was_too_narrow_to_keep():
    edges = np.array([-1, -1e-304, -1e-308, 1e-308, 1])
    table = Table(flat(edges[:-1], edges[1:], np.log(np.diff(edges))))
    np.testing.assert_allclose(table.logpdf(np.array([-0.5, 0, 0.5])), np.log(0.5))


def test_very_many_quantiles_keep_their_error_in_u_and_the_digits_of_the_tails():
    sampler = fm.Inversion(logpdf=lambda x: -0.5 * x**2)
    u = np.random.default_rng(0).random(2**20 + 8)
    u[:5] = 1e-200, 1e-9, 1e-4, 0.004, 0.006
    found = stats.norm.cdf(sampler.ppf(u))
    assert abs(found - u).max() < 1e-10
    np.testing.assert_allclose(found[:5], u[:5], rtol=2e-8)
    u[:3] = 0, 1, 2
    np.testing.assert_array_equal(sampler.ppf(u)[:3], [-np.inf, np.inf, np.nan])


@pytest.mark.parametrize("compile", [True, False])
@pytest.mark.parametrize("make", [fm.Inversion, partial(fm.Rejection, proposal=stats.norm(2, 3))])
def test_an_exception_beside_the_mass_is_heard(make, compile):
    heights = [1.0, 2.0, 3.0, 2.0]
    with pytest.raises(IndexError):
        make(pdf=lambda x: heights[int(x)], support=(0, 5), compile=compile)
