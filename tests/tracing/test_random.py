import math

import numpy as np
import pytest
from fitting import FALSE_ALARM, LANES, draws, fit
from scipy import stats

from fermiac.backends.kernel import Kernel, Streams
from fermiac.graph.control import while_loop
from fermiac.tracing.python import interpret
from fermiac.tracing.random import Generator, streams
from fermiac.tracing.random.core import NO_COUNT
from fermiac.tracing.tracer import Tracer, UntraceableError, node_of

MEAN, COV = np.array([1.0, -2.0, 0.5]), np.array([[2, 0.9, 0], [0.9, 1, -0.3], [0, -0.3, 0.5]])
WEIGHTS = np.arange(50.0) % 7 / 147


def split_mix(counter, increment):
    while True:
        z = counter = (counter + increment) % 2**64
        z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9 % 2**64
        z = (z ^ z >> 27) * 0x94D049BB133111EB % 2**64
        yield z ^ z >> 31


def test_the_plain_version_gives_the_published_sequence():
    words = split_mix(1234567, 0x9E3779B97F4A7C15)
    assert [next(words), next(words)] == [6457827717110365317, 3203168211198807973]


def test_draws_follow_split_mix_bit_for_bit():
    def some(rng):
        return np.concatenate([rng.random(1), rng.random((2, 3)).ravel(), [rng.random()]])

    counters, increments = streams(np.random.SeedSequence(0), 5)
    for lane, counter, increment in zip(draws(some, lanes=5), counters, increments, strict=True):
        words = split_mix(int(counter), int(increment))
        assert list(lane) == [((next(words) >> 12) + 0.5) / 2**52 for _ in range(8)]


@pytest.mark.parametrize("span", [1, 7, 2**32 + 1, 3 * 2**62, 2**64 - 1])
def test_integers_are_the_whole_part_of_a_128_bit_product(span):
    values = draws(lambda rng: rng.integers(span, dtype=np.uint64), lanes=200)
    for value, *state in zip(values, *streams(np.random.SeedSequence(0), 200), strict=True):
        words = split_mix(*map(int, state))
        assert int(value) == ((next(words) << 64) + next(words)) * span >> 128


def test_streams_are_distinct_strong_and_the_same_for_any_number_of_lanes():
    few, many = (np.array(streams(np.random.SeedSequence(3), n)) for n in (3, 5000))
    assert np.array_equal(few, many[:, :3])
    assert len(set(many[1])) == 5000
    assert all(g % 2 and (g ^ g >> 1).bit_count() >= 24 for g in map(int, many[1]))


def test_a_lane_is_unaffected_by_its_neighbours_loops():
    def some(rng):
        return [rng.gamma(2 * rng.random()), rng.poisson(40 * rng.random()), rng.random()]

    assert np.array_equal(draws(some, lanes=1), draws(some, lanes=50)[:1])


def test_compiled_draws_are_the_evaluators():
    def some(rng, *_):
        u = rng.random()
        counts = [rng.poisson(30 * u, 2), rng.binomial(60, u, 2), rng.permutation(5)]
        return np.concatenate([rng.normal(size=5), rng.gamma(2 * u, size=3), *counts])

    compiled = Kernel(some)(Streams.new(np.random.SeedSequence(0), 99))
    np.testing.assert_allclose(compiled, draws(some, lanes=99), 1e-9)


def test_the_counter_can_be_carried_through_a_loop():
    def tosses(rng):
        def body(_, state):
            rng.counter = Tracer(state[0])
            return [(rng.random() > 0.25).node, rng.counter.node, state[1] + 1]

        return Tracer(while_loop(True, body, [rng.counter.node, 0])[1])

    assert fit(draws(tosses), stats.geom(0.25)) > FALSE_ALARM


def test_a_users_branch_draws_and_shuffles_only_where_it_is_taken():
    def top_card(rng):
        deck = np.arange(4)
        if rng.random() < 0.4:
            rng.shuffle(deck)
        return deck[0]

    values = draws(lambda rng: interpret(top_card, rng))
    assert fit(values, finite([0.7, 0.1, 0.1, 0.1])) > FALSE_ALARM


def finite(probabilities):
    return stats.rv_discrete(values=(range(len(probabilities)), probabilities))


# (method, parameters, the law of a draw). Extreme parameters are judged by their limiting laws.
LAWS = [
    ("random", (), stats.uniform()),
    ("uniform", (-2, 3), stats.uniform(-2, 5)),
    ("standard_normal", (), stats.norm()),
    ("normal", (1, 3), stats.norm(1, 3)),
    ("standard_exponential", (), stats.expon()),
    ("exponential", (3,), stats.expon(0, 3)),
    ("integers", (-3, 9), stats.randint(-3, 9)),
    ("integers", (-(2**62), 2**63 - 1), stats.uniform(-(2.0**62), 3 * 2.0**62)),
    *(("standard_gamma", (a,), stats.gamma(a)) for a in (0.02, 0.7, 1, 3.5, 1e4)),
    ("standard_gamma", (1e22,), stats.norm(1e22, 1e11)),
    ("gamma", (2, 3), stats.gamma(2, 0, 3)),
    *(("beta", ab, stats.beta(*ab)) for ab in [(2, 5), (0.5, 0.4), (0.03, 9), (1e8, 3e8)]),
    ("chisquare", (3,), stats.chi2(3)),
    *(("standard_t", (df,), stats.t(df)) for df in (0.1, 3, math.inf)),
    ("f", (0.8, 7), stats.f(0.8, 7)),
    ("lognormal", (1, 0.5), stats.lognorm(0.5, 0, math.e)),
    ("standard_cauchy", (), stats.cauchy()),
    ("laplace", (1, 2), stats.laplace(1, 2)),
    ("logistic", (1, 2), stats.logistic(1, 2)),
    ("gumbel", (1, 2), stats.gumbel_r(1, 2)),
    ("weibull", (0.7,), stats.weibull_min(0.7)),
    ("pareto", (2.5,), stats.lomax(2.5)),
    ("power", (2.5,), stats.powerlaw(2.5)),
    ("rayleigh", (2,), stats.rayleigh(0, 2)),
    ("triangular", (1, 2, 5), stats.triang(0.25, 1, 4)),
    ("wald", (2, 3), stats.invgauss(2 / 3, 0, 3)),
    ("wald", (1e12, 1), stats.levy()),
    *(("vonmises", (0, kappa), stats.vonmises_line(kappa)) for kappa in (0, 0.5, 6)),
    ("vonmises", (7, 1e18), stats.norm(7 - 2 * math.pi, 1e-9)),
    ("geometric", (0.3,), stats.geom(0.3)),
    ("geometric", (1e-15,), stats.expon(0, 1e15)),
    *(("poisson", (mean,), stats.poisson(mean)) for mean in (0.01, 3, 9.9, 10, 14.05, 1e6)),
    ("poisson", (4e18,), stats.norm(4e18, 2e9)),
    *(
        ("binomial", pair, stats.binom(*pair))
        for pair in [(1, 0.3), (12, 0.8), (20, 0.5), (1000, 0.93), (10**7, 0.2)]
    ),
    *(("binomial", (10**18, mean / 1e18), stats.poisson(mean)) for mean in (4, 50)),
    ("binomial", (4 * 10**18, 0.5), stats.norm(2e18, 1e9)),
    ("negative_binomial", (2.5, 0.1), stats.nbinom(2.5, 0.1)),
]


@pytest.mark.parametrize("traced", [False, True])
@pytest.mark.parametrize(("name", "parameters", "law"), LAWS, ids=[f"{x[0]}{x[1]}" for x in LAWS])
def test_draws_fit_their_law(name, parameters, law, traced):
    if traced:
        values = draws(lambda rng, *args: getattr(rng, name)(*args), *parameters, lanes=3 * LANES)
    else:
        values = draws(lambda rng: getattr(rng, name)(*parameters, size=3))
        assert stats.spearmanr(values[:, 0], values[:, 2]).pvalue > FALSE_ALARM
    assert fit(values, law) > FALSE_ALARM


@pytest.mark.parametrize(
    ("wrong", "law"),
    [
        (lambda rng: rng.normal(0, 1.04, 3), stats.norm()),
        (lambda rng: 9 * (1 - 1 / 81 + rng.normal(0, 0.106, 3)) ** 3, stats.gamma(9)),
        (lambda rng: np.rint(rng.normal(30, 30**0.5, 3)).astype(int), stats.poisson(30)),
    ],
)
def test_the_fit_rejects_a_close_approximation(wrong, law):
    assert fit(draws(wrong), law) < FALSE_ALARM


def whitened(x):
    return np.linalg.solve(np.linalg.cholesky(COV), (x.reshape(-1, 3) - MEAN).T)


def order_of(x):
    """Which of the six orders of three things each row is in."""
    return 2 * x.argmin(-1) + (np.diff(x[x != x.min(-1, keepdims=True)].reshape(-1, 2)) > 0)[:, 0]


def shuffled(rng, x):
    rng.shuffle(x[1:])
    return x[1:]


# (draw, its parameter, a statistic of the draws, that statistic's law)
JOINT = {
    "choice": (lambda rng, x: rng.choice(x, 2), [3, 4, 5], lambda x: x, stats.randint(3, 6)),
    "choice of rows": (
        lambda rng, x: rng.choice(x),
        [[0, 1], [2, 3]],
        lambda x: x.sum(1) // 4,
        stats.bernoulli(0.5),
    ),
    "few weights": (
        lambda rng, p: rng.choice(4, p=p),
        [0.2, 0, 0.8, 0],
        lambda x: x,
        finite([0.2, 0, 0.8, 0]),
    ),
    "many weights": (lambda rng, p: rng.choice(50, 2, p=p), WEIGHTS, lambda x: x, finite(WEIGHTS)),
    "without replacement": (
        lambda rng, x: rng.choice(x, 3, replace=False),
        np.arange(6),
        order_of,
        stats.randint(0, 6),
    ),
    "weights without replacement": (
        lambda rng, p: rng.choice(3, 2, False, p),
        [0.5, 0.3, 0.2],
        lambda x: x @ [3, 1],
        finite([0, 0.3, 0.2, 0.15 / 0.7, 0, 0.06 / 0.7, 0.125, 0.075]),
    ),
    "permutation": (lambda rng, x: rng.permutation(3) + x, 0, order_of, stats.randint(0, 6)),
    "shuffle": (lambda rng, x: shuffled(rng, x + 0.0), np.arange(4), order_of, stats.randint(0, 6)),
    "multinomial": (
        lambda rng, p: rng.multinomial(300, p, 2),
        [0.1, 0, 0.5, 0.15, 0.25],
        lambda x: x[..., 2] + x[..., 4],
        stats.binom(300, 0.75),
    ),
    "dirichlet": (
        lambda rng, alpha: rng.dirichlet(alpha, 2),
        [0.3, 2, 1.5],
        lambda x: x[..., 0] + x[..., 2],
        stats.beta(1.8, 2),
    ),
    "sparse dirichlet": (
        lambda rng, alpha: rng.dirichlet(alpha),
        [1e-200, 3e-200],
        lambda x: x[:, 0].astype(int),
        stats.bernoulli(0.25),
    ),
    "sparse beta": (
        lambda rng, a: rng.beta(a, 3 * a),
        1e-200,
        lambda x: x.astype(int),
        stats.bernoulli(0.25),
    ),
    "last bits of a huge count": (
        lambda rng, mean: rng.poisson(mean),
        4e18,
        lambda x: x % 8,
        stats.randint(0, 8),
    ),
    "mixed shapes": (
        lambda rng, a: rng.gamma(a, size=(2, 2)),
        [0.2, 5.0],
        lambda x: stats.gamma([0.2, 5.0]).cdf(x),
        stats.uniform(),
    ),
    "multivariate normal": (
        lambda rng, cov: rng.multivariate_normal(MEAN, cov, 2),
        COV,
        lambda x: (whitened(x) ** 2).sum(0),
        stats.chi2(3),
    ),
    "singular normal": (
        lambda rng, cov: rng.multivariate_normal([0, 0, 0], cov),
        [[1.0, 3, 0], [3, 9, 0], [0, 0, 16]],
        lambda x: x @ [301, -99, 0.75],
        stats.norm(0, 5),
    ),
}


@pytest.mark.parametrize("traced", [False, True])
@pytest.mark.parametrize("name", JOINT)
def test_joint_draws_fit_their_law(name, traced):
    draw, parameter, statistic, law = JOINT[name]
    fixed = lambda rng: draw(rng, Tracer(node_of(parameter)))  # noqa: E731
    values = draws(draw, parameter) if traced else draws(fixed)
    assert fit(statistic(values), law) > FALSE_ALARM


@pytest.mark.parametrize(
    "call",
    [
        lambda rng: rng.normal(np.zeros((2, 1)), np.ones(3)),
        lambda rng: rng.normal(size=[2, 0]),
        lambda rng: rng.gamma([1, 2], size=(3, 2)),
        lambda rng: rng.gamma(2, [1, 2]),
        lambda rng: rng.beta(1, 2, 0),
        lambda rng: rng.integers([1, 2], 5, endpoint=True),
        lambda rng: rng.integers(2, size=3, dtype=bool),
        lambda rng: rng.poisson([[1.0, 50.0]]),
        lambda rng: rng.binomial([3, 900], 0.5, (1, 2)),
        lambda rng: rng.choice(np.ones((4, 2)), (3, 1)),
        lambda rng: rng.choice(5, replace=False),
        lambda rng: rng.choice([0.5, 1.5], p=[0.5, 0.5], replace=False),
        lambda rng: rng.permutation(np.ones((2, 3)), axis=1),
        lambda rng: rng.multinomial([4, 5], [0.5, 0.25, 0.25]),
        lambda rng: rng.multinomial(4, [1.0]),
        lambda rng: rng.dirichlet([1, 2], (3, 1)),
        lambda rng: rng.multivariate_normal(MEAN, COV, (2, 1)),
    ],
)
def test_shapes_and_types_are_numpys(call):
    ours, numpys = draws(call, lanes=2)[0], np.asarray(call(np.random.default_rng(0)))
    assert (ours.shape, ours.dtype) == (numpys.shape, numpys.dtype)


@pytest.mark.parametrize(
    ("name", "parameters", "value"),
    [
        ("gamma", (0.0,), 0),
        ("normal", (2.0, 0.0), 2),
        ("weibull", (0.0,), 0),
        ("poisson", (0.0,), 0),
        ("geometric", (1.0,), 1),
        ("binomial", (0, 0.5), 0),
        ("binomial", (50, 0.0), 0),
        ("binomial", (2**62 + 1, 1.0), 2**62 + 1),
        ("negative_binomial", (3, 1.0), 0),
    ],
)
def test_degenerate_parameters_give_the_one_value(name, parameters, value):
    assert (draws(lambda rng, *x: getattr(rng, name)(*x), *parameters, lanes=99) == value).all()


@pytest.mark.parametrize(
    ("name", "parameters"),
    [
        ("normal", (0.0, -1.0)),
        ("gamma", (-0.5,)),
        ("beta", (1.0, 0.0)),
        ("standard_t", (-3.0,)),
        ("integers", (3, 3)),
        *(("poisson", (mean,)) for mean in (-1.0, -900.0, math.nan, math.inf)),
        *(("binomial", x) for x in [(-90, 0.5), (-90, 2.0), (90, 1.5), (90, math.nan)]),
        ("negative_binomial", (3.0, 0.0)),
        ("multinomial", (5, [0.9, 0.9, 0.1])),
        ("dirichlet", ([1.0, -1.0],)),
        ("multivariate_normal", ([0.0, 0.0], [[1.0, 2.0], [2.0, 1.0]])),
    ],
)
def test_invalid_parameters_are_refused_if_fixed_and_marked_if_traced(name, parameters):
    with pytest.raises(ValueError):
        draws(lambda rng: getattr(rng, name)(*parameters))
    values = draws(lambda rng, *x: getattr(rng, name)(*x), *parameters, lanes=50)
    assert (np.isnan(values) | (values == NO_COUNT)).all()


@pytest.mark.parametrize("shape", [math.nan, math.inf])
def test_the_gamma_loop_ends_whatever_its_shape(shape):
    assert not np.isfinite(draws(lambda rng, a: rng.gamma(a), shape, lanes=50)).any()


def test_a_method_we_lack_is_untraceable():
    with pytest.raises(UntraceableError, match="logseries"):
        Generator(np.uint64(1), np.uint64(3)).logseries(0.5)
