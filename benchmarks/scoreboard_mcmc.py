"""The scoreboard's cases for fm.sample and fm.mode. `_python` in a name means compile=False.

The second spelling of a density uses SciPy or `math`, or hides where its modes are.
"""

import math

import numpy as np
from scipy import special, stats
from scoreboard_case import Answer, Case, Counted

import fermiac as fm

inf, norm = np.inf, stats.norm
X, XY, PLANE = {"x": fm.real()}, {"x": fm.real(), "y": fm.real()}, {"x": fm.real(2)}


def sampling(spellings, params, quantity=None, truth=None, **options):
    def solve(spelling, seed):
        draws = fm.sample(spellings[spelling], params, seed=seed, progress=False, **options)
        if truth is None:
            return Answer(0, None, evaluations=draws.evaluations, problems=draws.problems)
        mean = draws.expect(quantity)
        return Answer(mean.value, truth, mean.error, 0, draws.evaluations, draws.problems)

    return Case(solve, truth is not None)


def normals(weights, centres, widths):
    """A mixture of round normals. The second spelling holds the centres in other units."""
    centres, widths = np.array(centres, float), np.array(widths, float)[:, None]
    levels, scaled = np.log(weights) - centres.shape[1] * np.log(widths[:, 0]), centres / 137
    return (
        lambda x: np.logaddexp.reduce(levels - np.sum(((x - centres) / widths) ** 2, axis=1) / 2),
        lambda x: np.logaddexp.reduce(
            levels - np.sum((137 * (x / 137 - scaled) / widths) ** 2, axis=1) / 2
        ),
    )


def funnel(size, sd):
    return (
        lambda x: -((x[0] / sd) ** 2 + size * x[0] + np.sum(x[1:] ** 2) * np.exp(-x[0])) / 2,
        lambda x: norm.logpdf(x[0], 0, sd) + norm.logpdf(x[1:], 0, np.exp(x[0] / 2)).sum(),
    ), {"x": fm.real(size + 1)}, lambda x: x[0] < -5 * sd / 3, norm.cdf(-5 / 3)  # fmt: skip


def mean_on(grid, log_density):
    return special.softmax(log_density) @ grid


rng = np.random.default_rng(1)

DESIGN = rng.normal(size=(60, 4)) + rng.normal(size=(60, 1))
RESPONSE = DESIGN @ [1, -2, 0, 3] + rng.normal(size=60)
FITTED = np.linalg.lstsq(DESIGN, RESPONSE)[0]
REGRESSION = (
    (
        lambda x: -np.sum((RESPONSE - DESIGN @ x) ** 2) / 2,
        lambda x: sum(-0.5 * (DESIGN.dot(x) - RESPONSE) ** 2),
    ),
    np.zeros(4),
    lambda x: np.concatenate([x, (x - FITTED) ** 2]),
    np.r_[FITTED, np.diag(np.linalg.inv(DESIGN.T @ DESIGN))],
)

# Eight groups with a flat prior on their mean, and a half-normal one of scale 5 on their spread.
ERRORS = rng.uniform(9, 18, 8)
EFFECTS = rng.normal(5, ERRORS)
TAUS = (np.arange(4000) + 0.5) / 100
PRECISIONS = 1 / (ERRORS**2 + TAUS[:, None] ** 2)
POOLED = PRECISIONS @ EFFECTS / PRECISIONS.sum(1)
MARGINAL = np.sum(np.log(PRECISIONS) - PRECISIONS * (EFFECTS - POOLED[:, None]) ** 2, axis=1)
SMALL_TAU = mean_on(TAUS < 0.5, (MARGINAL - np.log(PRECISIONS.sum(1)) - TAUS**2 / 25) / 2)


def centred(x, outside):
    if x[1] <= 0:
        return outside
    squares = ((x[2:] - x[0]) / x[1]) ** 2 + ((EFFECTS - x[2:]) / ERRORS) ** 2
    return -(x[1] ** 2) / 50 - 8 * np.log(x[1]) - squares.sum() / 2


HIERARCHY = (
    lambda mu, tau, z: -(tau**2 / 25 + z @ z + sum(((EFFECTS - mu - tau * z) / ERRORS) ** 2)) / 2,
    lambda mu, tau, z: (
        norm.logpdf(tau, 0, 5) + np.sum(norm.logpdf(z) + norm.logpdf(EFFECTS, mu + tau * z, ERRORS))
    ),
)

# A robust location with two clusters of data, one of which holds nearly all the mass.
OUTLYING, LOCATIONS = np.array([0.9, 1.2, 1, 24, 24.3, 23.8, 24.1]), np.linspace(-20, 50, 7001)
LOCATION = mean_on(LOCATIONS, stats.t.logpdf(OUTLYING, 30, LOCATIONS[:, None], 0.3).sum(1))
ROBUST = (
    lambda mu, z, k=0: -15.5 * np.log1p(((OUTLYING - mu) / 0.3) ** 2 / 30).sum() - z @ z / 2 - k,
    lambda mu, z, k=0: stats.t.logpdf(OUTLYING / 7, 30, mu / 7, 0.3 / 7).sum() - z @ z / 2 - k,
)

TIMES = rng.uniform(0, 100, 50)
SIGNAL = np.sin(2 * np.pi * 2.718 * TIMES) + 0.5 * rng.normal(size=50)
NEARBY = np.linspace(2.716, 2.72, 2001)
WAVES = np.sin(2 * np.pi * NEARBY[:, None] * TIMES)
SQUARES = np.sum(WAVES**2, axis=1)
FREQUENCY = mean_on(NEARBY, 2 * (WAVES @ SIGNAL) ** 2 / SQUARES - np.log(SQUARES) / 2)


def sinusoid(x, outside):
    if not (0 < x[0] < 5 and 0 < x[1] < 5):
        return outside
    return -2 * np.sum((SIGNAL - x[1] * np.sin(2 * np.pi * x[0] * TIMES)) ** 2)


CLUSTERS = rng.normal(np.repeat([-6, 0, 7], 15))[:, None]
LABELS = (
    lambda x: np.logaddexp.reduce(-((CLUSTERS - x) ** 2) / 2, axis=1).sum() - x @ x / 200,
    lambda x: special.logsumexp(norm.logpdf(CLUSTERS, x), axis=1).sum() - x @ x / 200,
)
NEAR_MEANS = CLUSTERS.reshape(3, 15).mean(axis=1) + 0.2 * (np.argwhere(np.ones((17,) * 3)) - 8)
SORTED = mean_on(NEAR_MEANS, [LABELS[0](x) for x in NEAR_MEANS])

# Two clusters of unequal size and spread, with all the parameters in one vector or each named.
PAIRED = np.random.default_rng(2).normal([-4] * 60 + [5] * 140, [0.7] * 60 + [1.5] * 140)


def two_clusters(w, m1, s1, m2, s2):
    if not (0 < w < 1 and 0.1 < s1 < 10 and 0.1 < s2 < 10 and abs(m1) < 20 and abs(m2) < 20):
        return -inf
    return np.log(w * norm.pdf(PAIRED, m1, s1) + (1 - w) * norm.pdf(PAIRED, m2, s2)).sum()


# Three outliers on each side, so that both modes hold mass.
BALANCED = np.array([0.9, 1.2, 1, 24, 24.3, 23.9])
UPPER = mean_on(LOCATIONS > 12, stats.t.logpdf(BALANCED, 30, LOCATIONS[:, None], 0.3).sum(1))
TORN = (
    lambda mu, z, k=0: -15.5 * np.log1p(((BALANCED - mu) / 0.3) ** 2 / 30).sum() - z @ z / 2 - k,
    lambda mu, z, k=0: stats.t.logpdf(BALANCED / 7, 30, mu / 7, 0.3 / 7).sum() - z @ z / 2 - k,
)

# Thirty centred groups, seen only through their squares. The prior alone favours one sign.
SQUARED = np.random.default_rng(3).normal(6, 1.1, 30)
SIGNED = (
    lambda mu, tau, t: (
        -np.sum(((t - mu) / tau) ** 2 + (abs(t) - SQUARED) ** 2) / 2
        - 23 * np.log(tau)
        - 8 * tau
        + np.where(mu > 0, np.log(0.75), np.log(0.25))
    ),
    lambda mu, tau, t: (
        np.sum(norm.logpdf(t, mu, tau) + norm.logpdf(SQUARED, np.sqrt(t * t)))
        + stats.gamma.logpdf(tau, 8, scale=1 / 8)
        + special.log_expit(np.log(3) * np.tanh(5 * mu))
    ),
)

# The same groups with little data, and a prior on their mean that has a far and heavier hump.
FAINT = 20 + 60 * np.random.default_rng(4).normal(size=30)
MEANS, SPREADS = np.linspace(-10, 50, 601)[:, None], np.linspace(0.01, 6, 300)
HUMPS = np.logaddexp(norm.logpdf(MEANS), np.log(4) + norm.logpdf(MEANS, 40))
FAR_HUMP = mean_on(
    MEANS[:, 0] > 20,
    special.logsumexp(
        HUMPS
        + stats.gamma.logpdf(SPREADS, 16, scale=1 / 8)
        + norm.logpdf(FAINT[:, None, None], MEANS, np.hypot(60, SPREADS)).sum(axis=0),
        axis=1,
    ),
)
HUMPED = (
    lambda x: (
        np.logaddexp(-(x[0] ** 2) / 2, np.log(4) - (x[0] - 40) ** 2 / 2)
        - np.sum((x[2:] - x[0]) ** 2 * np.exp(-2 * x[1]) + ((FAINT - x[2:]) / 60) ** 2) / 2
        - 14 * x[1]
        - 8 * np.exp(x[1])
    ),
    lambda x: (
        special.logsumexp(norm.logpdf(x[0] / 8, [0, 5], 1 / 8), b=[1, 4])
        + np.sum(norm.logpdf(x[2:], x[0], np.exp(x[1])) + norm.logpdf(FAINT, x[2:], 60))
        + stats.gamma.logpdf(np.exp(x[1]), 16, scale=1 / 8)
        + x[1]
    ),
)

ISING = (
    lambda s: 0.6 * np.sum((t := 2 * s - 1) * (np.roll(t, 1, 0) + np.roll(t, 1, 1))),
    lambda s: -1.2 * sum(np.sum(s != np.roll(s, 1, axis)) for axis in (0, 1)),
)

YEARS = np.arange(112)
COUNTS = rng.poisson(np.where(YEARS < 40, 3, 1))
BEFORE = np.cumsum(COUNTS) - COUNTS
SHAPES, RATES = 1 + np.array([BEFORE, COUNTS.sum() - BEFORE]), 1 + np.array([YEARS, 112 - YEARS])
CHANGE = mean_on(YEARS, np.sum(special.gammaln(SHAPES) - SHAPES * np.log(RATES), axis=0))
CHANGE_POINT = (
    lambda k, r: np.sum(COUNTS * np.log(m := np.where(k > YEARS, r[0], r[1])) - m) - r.sum(),
    lambda k, r: (
        stats.poisson.logpmf(COUNTS[:k], r[0]).sum()
        + stats.poisson.logpmf(COUNTS[k:], r[1]).sum()
        - r.sum()
    ),
)

BANANA = (
    lambda x: -5 * (x[1] - x[0] ** 2) ** 2 - (1 - x[0]) ** 2 / 4,
    lambda x: norm.logpdf(x[0], 1, 2**0.5) + norm.logpdf(x[1], x[0] * x[0], 0.1**0.5),
)
RIDGE = (
    lambda x: -(x[0] ** 2) / 2 - (x[1] - x[0] ** 2) ** 2 / 0.02,
    lambda x: -0.5 * math.pow(x[0], 2) - 50 * math.pow(x[0] * x[0] - x[1], 2),
)
RING = (
    lambda x: -50 * (np.sqrt(x @ x) - 5) ** 2,
    lambda x: -1250 * (math.hypot(x[0], x[1]) / 5 - 1) ** 2,
)
SCALES = (
    lambda x: -0.5 * np.sum(((x - [1e6, 1e-3, 5]) / [1, 1e-4, 1e4]) ** 2),
    lambda x: (
        -((1e3 * (x[0] / 1e3 - 1e3)) ** 2 + (1e4 * x[1] - 10) ** 2 + (x[2] - 5) ** 2 / 1e8) / 2
    ),
)
UNDERFLOWING = (
    lambda x: np.log(
        0.3 * np.exp(-x @ x / 2) + 0.7 * np.exp(-((x[0] - 600) ** 2 + (x[1] + 800) ** 2) / 2)
    ),
    lambda x: np.log(
        0.3 * np.exp(-x @ x / 2)
        + 0.7 * np.exp(-5e3 * ((x[0] / 100 - 6) ** 2 + (x[1] / 100 + 8) ** 2))
    ),
)
ISLANDS = (
    lambda x: 0.0 if np.all(abs(x) < 1) or np.all(abs(x - [6, -4]) < 1.5) else -inf,
    lambda x: np.log(1.0 * ((abs(x).max() < 1) | (abs(x / 10 - [0.6, -0.4]).max() < 0.15))),
)
MIRROR = (
    lambda x: -np.sum((abs(x[0]) - 300) ** 2 + (x[1:] - 40) ** 2) / 2,
    lambda x: -np.sum((np.sqrt(x[0] ** 2) / 100 - 3) ** 2 + (x[1:] / 100 - 0.4) ** 2) * 5e3,
)
WELL = np.linspace(-3, 3, 6001)
WELLS = (
    lambda x: np.sum(0.3 * x - 8 * (x**2 - 1) ** 2),
    lambda x: sum(0.3 * t + 16 * t * t - 8 * t**4 for t in x),
)
TWO_MODES = normals([0.3, 0.7], [[-10, -10], [10, 10]], [1, 1]), PLANE, lambda x: x[0] > 0, 0.7
GRID, GRID_WEIGHTS = 10.0 * np.argwhere(np.ones((4, 4))), np.arange(5, 21) / 200


def first(x):
    return x[0]


def itself(x):
    return x


SAMPLING = {
    # Easy, for false alarms.
    "regression": sampling(*REGRESSION),
    "regression_python": sampling(*REGRESSION, compile=False),
    "regression_metropolis": sampling(*REGRESSION, method=fm.Metropolis()),
    "regression_ensemble": sampling(*REGRESSION, method=fm.Ensemble()),
    "regression_slice": sampling(*REGRESSION, method=fm.Slice()),
    "regression_hmc": sampling(*REGRESSION, method=fm.HMC()),
    "hierarchy": sampling(
        HIERARCHY,
        {"mu": fm.real(), "tau": fm.positive(), "z": fm.real(8)},
        lambda tau: tau < 0.5,
        SMALL_TAU,
    ),
    # One mode, of an awkward shape.
    "funnel": sampling(*funnel(5, 3)),
    "funnel_metropolis": sampling(*funnel(4, 2), method=fm.Metropolis()),
    "funnel_hmc": sampling(*funnel(4, 1.5), method=fm.HMC()),
    "funnel_python": sampling(
        (
            funnel(2, 2)[0][0],
            lambda x: -x[0] * (1 + x[0] / 8) - math.hypot(x[1], x[2]) ** 2 / (2 * np.exp(x[0])),
        ),
        *funnel(2, 2)[1:],
        compile=False,
    ),
    "funnel_at_wall": sampling(
        (lambda x: centred(x, -inf), lambda x: centred(x, -1e30)),
        np.ones(10),
        lambda x: x[1] < 0.5,
        SMALL_TAU,
    ),
    "banana": sampling(BANANA, PLANE, itself, [1, 3]),
    "ridge_python": sampling(RIDGE, np.zeros(2), itself, [0, 1], compile=False),
    "ring": sampling(RING, PLANE, lambda x: x > 0, 0.5),
    "pole": sampling(
        (lambda x: -0.9 * np.log(x) - x, lambda x: stats.gamma.logpdf(x, 0.1)),
        {"x": fm.positive()},
        lambda x: x < 1e-10,
        stats.gamma.cdf(1e-10, 0.1),
    ),
    "two_poles": sampling(
        (lambda x: -0.95 * np.log(x * (1 - x)), lambda x: stats.beta.logpdf(x, 0.05, 0.05)),
        {"x": fm.interval(0, 1)},
        itself,
        0.5,
        ess=10_000,
    ),
    "scales": sampling(SCALES, np.zeros(3), itself, [1e6, 1e-3, 5]),
    "scales_python": sampling(SCALES, np.zeros(3), itself, [1e6, 1e-3, 5], compile=False),
    "wall": sampling(
        (lambda x: -20 * x if 0 < x < 1 else -inf, lambda x: stats.expon.logpdf(x, 0, 0.05)),
        X,
        itself,
        0.05,
    ),
    "cauchy": sampling(
        (lambda x: -np.log1p(x * x), lambda x: stats.cauchy.logpdf(x)),
        X,
        lambda x: np.array([x < -6.31375, x < 1]),
        [0.05, 0.75],
    ),
    # Several modes.
    "two_modes": sampling(*TWO_MODES),
    "two_modes_python": sampling(*TWO_MODES, compile=False),
    "two_modes_nuts": sampling(*TWO_MODES, method=fm.NUTS(), draws=1000),
    "two_modes_30d": sampling(
        normals([0.3, 0.7], np.outer([-5, 5], np.ones(30)), [1, 1]), np.full(30, -5.0), first, 2
    ),
    "spike_on_slab": sampling(
        normals([0.6, 0.4], [[0, 0], [1, 1]], [5, 0.01]),
        PLANE,
        lambda x: abs(x - 1).max() < 0.06,
        0.4 + 0.6 * (0.12 * norm.pdf(1, 0, 5)) ** 2,
    ),
    "spike_beside_slab": sampling(
        normals([0.7, 0.3], [[0, 0], [25, 25]], [5, 0.005]), PLANE, first, 7.5
    ),
    "underflowing": sampling(UNDERFLOWING, [0.0, 0.0], first, 420),
    "islands": sampling(ISLANDS, [0.0, 0.0], first, 6 * 9 / 13),
    "mirror_modes": sampling(MIRROR, [300.0, 40, 40, 40], first, 0),
    "one_labelling": sampling(LABELS, {"x": fm.real(3)}, itself, SORTED),
    "one_labelling_flat": sampling(
        (lambda x: two_clusters(*x), lambda x: two_clusters(1 - x[0], x[3], x[4], x[1], x[2])),
        [0.5, 1.0, 2.0, 0.0, 2.0],
        lambda x: np.array([x[1] + x[3], x[1]]),
        [PAIRED[:60].mean() + PAIRED[60:].mean(), PAIRED[:60].mean()],
    ),
    "all_labellings": sampling(
        LABELS,
        {"x": fm.real(3)},
        lambda x: (x[0] < x[1]) & (x[1] < x[2]),
        1 / 6,
        method=fm.Tempering(),
    ),
    "two_modes_300d": sampling(
        normals([0.3, 0.7], np.outer([-5, 5], np.ones(300)), [1, 1.5]), np.full(300, -5.0), first, 2
    ),
    "near_modes_300d": sampling(
        normals([0.3, 0.7], np.outer([-1, 2], np.ones(300)), [1, 0.7]),
        {"x": fm.real(300)},
        first,
        1.1,
    ),
    "two_locations_1000d": sampling(
        TORN, {"mu": fm.real(), "z": fm.real(1000)}, lambda mu: mu > 12, UPPER
    ),
    "two_signs_centred": sampling(
        SIGNED, {"mu": fm.real(), "tau": fm.positive(), "t": fm.real(30)}, lambda mu: mu > 0, 0.75
    ),
    "two_means_centred": sampling(HUMPED, np.zeros(32), lambda x: x[0] > 20, FAR_HUMP),
    "grid_of_modes": sampling(
        normals(GRID_WEIGHTS, GRID, [0.3] * 16), [0.0, 0.0], itself, GRID_WEIGHTS @ GRID
    ),
    "countless_modes": sampling(
        WELLS, np.ones(8), np.mean, mean_on(WELL, 0.3 * WELL - 8 * (WELL**2 - 1) ** 2)
    ),
    # Modes of no mass, in which chains get stuck.
    "aliases": sampling(
        (lambda x: sinusoid(x, -inf), lambda x: sinusoid(x, -1e30)), [1.0, 1.0], first, FREQUENCY
    ),
    "minor_mode": sampling(ROBUST, {"mu": fm.real(), "z": fm.real(10)}, lambda mu: mu, LOCATION),
    "minor_mode_250d": sampling(
        ROBUST, {"mu": fm.real(), "z": fm.real(250)}, lambda mu: mu, LOCATION
    ),
    # Integers.
    "minor_mode_integer": sampling(
        ROBUST, {"mu": fm.real(), "z": fm.real(40), "k": fm.integer(0, 5)}, lambda mu: mu, LOCATION
    ),
    "two_locations_integer": sampling(
        TORN, {"mu": fm.real(), "z": fm.real(40), "k": fm.integer(0, 5)}, lambda mu: mu > 12, UPPER
    ),
    "switched_model": sampling(
        (
            lambda k, x: np.log(0.3 + 0.4 * k) + norm.logpdf(x, 4 * k - 2, 1 - 0.3 * k).sum(),
            lambda k, x: (
                np.log(7 / 0.7**50) - (x - 2) @ (x - 2) / 0.98
                if k
                else np.log(3) - (x + 2) @ (x + 2) / 2
            ),
        ),
        {"k": fm.integer(0, 1), "x": fm.real(50)},
        lambda k: k,
        0.7,
    ),
    "generous_bound": sampling(
        (
            lambda k: np.logaddexp(
                np.log(3) + stats.poisson.logpmf(k, 20).sum(),
                np.log(7) + stats.poisson.logpmf(k, 400).sum(),
            ),
            lambda k: (
                special.logsumexp(k.sum() * np.log([20, 400]) - [60, 1200], b=[3, 7])
                - special.gammaln(k + 1).sum()
            ),
        ),
        {"k": fm.integer(0, 100_000, 3)},
        lambda k: k[0] > 100,
        0.7,
    ),
    "cold_ising": sampling(
        ISING,
        {"s": fm.integer(0, 1, (16, 16))},
        lambda s: np.array([s.mean() > 0.5, abs(2 * s.mean() - 1)]),
        [0.5, (1 - np.sinh(1.2) ** -4) ** (1 / 8)],  # Onsager's magnetisation
    ),
    "tempered_integer": sampling(
        (
            lambda x, k: np.logaddexp(
                -(x @ x + k * k) / 2, -(sum((x - 9) ** 2) + (k - 9) ** 2) / 2
            ),
            lambda x, k: np.logaddexp(*(norm.logpdf([*x, k], at).sum() for at in (0, 9))),
        ),
        {"x": fm.real(2), "k": fm.integer(0, 9)},
        lambda k: k,
        4.5,
        method=fm.Tempering(),
    ),
    "change_point": sampling(
        CHANGE_POINT, {"k": fm.integer(0, 111), "r": fm.positive(2)}, lambda k: k, CHANGE
    ),
    "model_choice": sampling(
        (
            lambda m, x: np.log(0.3 + 0.4 * m) - (x - 30 * m) ** 2 / 2,
            lambda m, x: stats.bernoulli.logpmf(m, 0.7) + norm.logpdf(x / 10, 3 * m, 0.1),
        ),
        {"m": fm.integer(0, 1), "x": fm.real()},
        lambda m: m,
        0.7,
    ),
    # No distribution at all.
    "sign_flipped": sampling((lambda x: x @ x / 2, lambda x: -norm.logpdf(x).sum()), PLANE),
    "flat_axis": sampling((lambda x, y: -x * x, lambda x, y: norm.logpdf(x) + 0 * y), XY),
    "only_the_sum_python": sampling(
        (lambda x, y: -((x + y) ** 2), lambda x, y: -math.pow(x / 3 - y + 2, 2)), XY, compile=False
    ),
    "only_the_product": sampling(
        (lambda x, y: -50 * (x * y - 1) ** 2, lambda x, y: norm.logpdf(x * y, 1, 0.1)),
        XY,
        draws=300,
    ),
    "improper_tails": sampling(
        (lambda x: -0.5 * np.log1p(x * x), lambda x: -math.log(math.hypot(1, x))), X, draws=1000
    ),
}


def maximum(spellings, params, truth=None, width=1.0, compile=True):
    """To a ten-thousandth of the mode's width."""

    def solve(spelling, seed):
        logp = spellings[spelling] if compile else Counted(spellings[spelling])
        found = fm.mode(logp, params, compile=compile, seed=seed)
        value = np.concatenate([np.ravel(part) for part in found.values()])
        return Answer(value, truth, 0, 1e-4 * np.array(width), getattr(logp, "calls", 0))

    return Case(solve, truth is not None)


SHIFT, ROOTS = np.random.default_rng(5).uniform(-3, 3, 10), np.sqrt(np.arange(1, 11))
TURN = np.linalg.qr(np.random.default_rng(6).normal(size=(10, 10)))[0]
MODES = {
    "banana": maximum(BANANA, [0.0, 0.0], [1, 1]),
    "scales_python": maximum(SCALES, np.zeros(3), [1e6, 1e-3, 5], [1, 1e-4, 1e4], compile=False),
    "far_and_higher": maximum(
        normals([0.3, 0.7], [[0, 0], [20, -30]], [1, 1]), [0.0, 0.0], [20, -30]
    ),
    "oblique_wall": maximum(
        (
            lambda x: -inf if x[0] + 2 * x[1] < 1 else -x @ x,
            lambda x: np.where(x @ [3, 6] < 3, -1e30, -np.sum(x**2)),
        ),
        [2.0, 2.0],
        [0.2, 0.4],
    ),
    "rastrigin": maximum(
        (
            lambda x: np.sum(10 * np.cos(2 * np.pi * (x - 1.3)) - (x - 1.3) ** 2),
            lambda x: sum(10 * math.cos(2 * math.pi * t) - t * t for t in 10 * (x / 10 - 0.13)),
        ),
        {"x": fm.interval(-5.12, 5.12, 5)},
        1.3,
    ),
    "rastrigin_10d": maximum(
        (
            lambda x: np.sum(10 * np.cos(2 * np.pi * (x - SHIFT)) - (x - SHIFT) ** 2),
            lambda x: -sum(t * t + 20 * math.sin(math.pi * t) ** 2 for t in x - SHIFT),
        ),
        {"x": fm.interval(-5.12, 5.12, 10)},
        SHIFT,
    ),
    "rastrigin_rotated": maximum(
        (
            lambda x: np.sum(10 * np.cos(2 * np.pi * (z := TURN @ (x / 50 - SHIFT))) - z**2),
            lambda x: (
                -np.sum((z := (x - 50 * SHIFT) @ TURN / 50) ** 2 - 10 * np.cos(2 * np.pi * z))
            ),
        ),
        np.zeros(10),
        50 * SHIFT,
        50,
    ),
    "rastrigin_python": maximum(
        (
            lambda x: np.sum(10 * np.cos(2 * np.pi * (x - SHIFT)) - (x - SHIFT) ** 2),
            lambda x: -sum(t * t + 20 * math.sin(math.pi * t) ** 2 for t in x - SHIFT),
        ),
        np.full(10, 3.0),
        SHIFT,
        compile=False,
    ),
    "ackley": maximum(
        (
            lambda x: (
                20 * np.exp(-0.2 * np.sqrt(np.mean((x - SHIFT) ** 2)))
                + np.exp(np.mean(np.cos(2 * np.pi * (x - SHIFT))))
            ),
            lambda x: (
                20 * math.exp(-np.linalg.norm(x - SHIFT) / 250**0.5)
                + math.exp(sum(math.cos(2 * math.pi * t) for t in x - SHIFT) / 10)
            ),
        ),
        {"x": fm.interval(-32, 32, 10)},
        SHIFT,
    ),
    "schwefel": maximum(
        (
            lambda x: x @ np.sin(np.sqrt(abs(x))),
            lambda x: sum(t * math.sin(abs(t) ** 0.5) for t in x),
        ),
        {"x": fm.interval(-500, 500, 10)},
        420.968746,
        10,
    ),
    "griewank": maximum(
        (
            lambda x: np.prod(np.cos((z := x - 40 * SHIFT) / ROOTS)) - z @ z / 4000,
            lambda x: math.prod(np.cos((z := 40 * (x / 40 - SHIFT)) / ROOTS)) - sum(z**2) / 4000,
        ),
        {"x": fm.interval(-600, 600, 10)},
        40 * SHIFT,
        10,
    ),
    "integer_ridge": maximum(
        (
            lambda n, x: -((n - 30 * x) ** 2) - (x - 7) ** 2,
            lambda n, x: norm.logpdf(n / 10, 3 * x, 0.1) + norm.logpdf(x / 10, 0.7, 0.1),
        ),
        {"n": fm.integer(0, 10**6), "x": fm.real()},
        [210, 7],
    ),
    "unbounded_funnel": maximum(
        (
            lambda tau, x: -np.sum((x / tau) ** 2 + (x - 3) ** 2 * 4) / 2 - 8 * np.log(tau) - tau,
            lambda tau, x: np.sum(norm.logpdf(x, 0, tau) + norm.logpdf(3, x, 0.5)) - tau,
        ),
        {"tau": fm.positive(), "x": fm.real(8)},
    ),
    "unbounded": maximum(
        (lambda x: -0.5 * np.log(x) - x, lambda x: stats.gamma.logpdf(x, 0.5)), {"x": fm.positive()}
    ),
}
