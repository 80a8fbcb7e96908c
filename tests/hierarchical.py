"""Hierarchies on simulated data, each in two spellings, and their exact quantiles.

Given the hyperparameters, the latent values integrate out. A grid over the hyperparameters then
gives their quantiles, and those of one latent value.
"""

import functools
import itertools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy import exp, log
from scipy import interpolate, optimize, special, stats

import fermiac as fm

norm = stats.norm
LEVELS = np.array([0.025, 0.5, 0.975])


class Spelling(NamedTuple):
    logp: Callable
    params: Any
    quantities: Callable
    """The hyperparameters as the grid has them, then the latent value. Draws are the last axes."""


@dataclass(eq=False)
class Hierarchy:
    spellings: tuple[Spelling, Spelling]
    ranges: list[tuple[float, float, int]]
    marginal: Callable
    """The log density at a point of the grid, and the parameters of the latent value's `law`."""
    law: Any = norm

    @functools.cached_property
    def quantiles(self):
        """A row for each quantity, and a column for each level."""
        axes = [np.linspace(*ends) for ends in self.ranges]
        levels, *shapes = np.array([self.marginal(*h) for h in itertools.product(*axes)]).T
        weights = special.softmax(levels)
        grid, found = weights.reshape([len(axis) for axis in axes]), []
        for i, axis in enumerate(axes):
            margin = np.moveaxis(grid, i, 0).reshape(len(axis), -1).sum(axis=1)
            assert margin[[0, -1]].max() < 1e-4, "the grid cuts off some mass"
            fine = np.linspace(axis[0], axis[-1], 20_001)
            mass = exp(interpolate.CubicSpline(axis, log(margin + 1e-300))(fine)).cumsum()
            found.append(np.interp(LEVELS, mass / mass[-1], fine))

        def excess(x, level):
            return weights @ self.law.cdf(x, *shapes) - level

        return np.array([*found, [optimize.brentq(excess, -1e3, 1e3, (p,)) for p in LEVELS]])

    def sample(self, spelling=0, **options):
        return fm.sample(*self.spellings[spelling][:2], **options)

    def below(self, draws, spelling=0):
        """Whether each draw is under each quantile. The means should be `LEVELS`."""
        values = {name: np.moveaxis(x, (0, 1), (-2, -1)) for name, x in draws.items()}
        quantities = np.stack(self.spellings[spelling].quantities(**values), axis=-1)
        return quantities[..., None] < self.quantiles


def linear_normal(y, noise, design, root, log_prior):
    """For y ~ N(design @ u, noise²) and u = root @ z with standard z. The latent value is u[-1]."""
    noise = np.broadcast_to(noise, y.shape)
    whitened, y = design @ root / noise[:, None], y / noise
    factor = np.linalg.cholesky(np.eye(len(root)) + whitened.T @ whitened)
    fit, last = np.linalg.solve(factor, np.column_stack([y @ whitened, root[-1]])).T
    level = (fit @ fit - y @ y) / 2 - log(factor.diagonal()).sum() - log(noise).sum()
    return log_prior + level, last @ fit, np.sqrt(last @ last)


def half_normal(*log_scales):
    """The density of the logarithms of standard half-normal scales."""
    return sum(s - exp(2 * s) / 2 for s in log_scales)


def neal_funnel():
    def with_scipy(v, x):
        return norm.logpdf(v, 0, 3) + norm.logpdf(x, 0, exp(v / 2)).sum()

    def flat(x):
        precision = x[-1]
        if precision <= 0:
            return -np.inf
        return -(log(precision) ** 2) / 18 + 3.5 * log(precision) - precision * x[:9] @ x[:9] / 2

    spellings = (
        Spelling(with_scipy, {"v": fm.real(), "x": fm.real(9)}, lambda v, x: (v, x[0])),
        Spelling(flat, np.ones(10), lambda x: (-log(x[-1]), x[0])),
    )
    return Hierarchy(spellings, [(-15, 15, 121)], lambda v: (-v * v / 18, 0, exp(v / 2)))


def eight_schools():
    rng = np.random.default_rng(1)
    errors = rng.uniform(9, 18, 8)
    y = rng.normal(rng.normal(5, 3, 8), errors)

    def with_scipy(mu, tau, theta):
        prior = norm.logpdf(mu, 0, 5) + stats.halfcauchy.logpdf(tau, scale=5)
        return prior + norm.logpdf(theta, mu, tau).sum() + norm.logpdf(y, theta, errors).sum()

    def flat(x):
        theta, (mu, variance) = x[:8], x[8:]
        if not variance > 0:
            return -np.inf
        squares = np.sum((theta - mu) ** 2 / variance + ((y - theta) / errors) ** 2) + mu**2 / 25
        return -squares / 2 - 4.5 * log(variance) - log(25 + variance)

    def marginal(s):
        root = np.diag([5, *[exp(s)] * 8])
        root[:, 0] = 5
        return linear_normal(y, errors, np.eye(9)[1:], root, s - log(25 + exp(2 * s)))

    params = {"mu": fm.real(), "tau": fm.positive(), "theta": fm.real(8)}
    spellings = (
        Spelling(with_scipy, params, lambda mu, tau, theta: (log(tau), theta[-1])),
        Spelling(flat, np.ones(10), lambda x: (log(x[9]) / 2, x[7])),
    )
    return Hierarchy(spellings, [(-10, 5, 76)], marginal)


def uneven_groups():
    """From 1 to 40 observations each, so that neither form suits all the groups."""
    rng = np.random.default_rng(2)
    group = np.repeat(np.arange(30), np.geomspace(40, 1, 30).astype(int))
    y = rng.normal(rng.normal(1, 0.2, 30)[group], 1)

    def precisions(mu, between, within, a):
        prior = norm.logpdf(mu, 0, 10) + stats.gamma.logpdf([between, within], 0.5, 0, 1e3).sum()
        effects = norm.logpdf(a, mu, between**-0.5).sum()
        return prior + effects + norm.logpdf(y, a[group], 1 / np.sqrt(within)).sum()

    def log_prior(s, t):
        return -s - t - (exp(-2 * s) + exp(-2 * t)) / 1e3

    def logarithms(a, mu, s, t):
        effects = np.sum((a - mu) ** 2) * exp(-2 * s) / 2 + 30 * s + mu**2 / 200
        return log_prior(s, t) - effects - np.sum((y - a[group]) ** 2) / exp(2 * t) / 2 - len(y) * t

    def marginal(s, t):
        root = np.diag([10, *[exp(s)] * 30])
        root[:, 0] = 10
        return linear_normal(y, exp(t), np.eye(31)[group + 1], root, log_prior(s, t))

    spellings = (
        Spelling(
            precisions,
            {"mu": fm.real(), "between": fm.positive(), "within": fm.positive(), "a": fm.real(30)},
            lambda mu, between, within, a: (-log(between) / 2, -log(within) / 2, a[-1]),
        ),
        Spelling(
            logarithms,
            {"a": fm.real(30), "mu": fm.real(), "s": fm.real(), "t": fm.real()},
            lambda a, mu, s, t: (s, t, a[-1]),
        ),
    )
    return Hierarchy(spellings, [(-5, 0, 34), (-0.3, 0.3, 21)], marginal)


def crossed_effects():
    rng = np.random.default_rng(3)
    row, column = rng.integers(20, size=150), rng.integers(12, size=150)
    y = rng.normal(2 + rng.normal(0, 0.8, 20)[row] + rng.normal(0, 0.1, 12)[column])

    def with_scipy(mu, sd, a, b):
        prior = norm.logpdf(mu, 0, 5) + stats.halfnorm.logpdf(sd).sum()
        effects = norm.logpdf(a, 0, sd[0]).sum() + norm.logpdf(b, 0, sd[1]).sum()
        return prior + effects + norm.logpdf(y, mu + a[row] + b[column]).sum()

    design = np.column_stack([np.ones(150), np.eye(20)[row], np.eye(12)[column]])

    def flat(x):
        if np.any(x[:2] <= 0):
            return -np.inf
        sd = np.concatenate([[5], np.full(20, x[0]), np.full(12, x[1])])
        residuals = y - design @ x[2:]
        return -(x[:2] @ x[:2] + np.sum((x[2:] / sd) ** 2) + residuals @ residuals) / 2 - sum(
            log(sd)
        )

    def marginal(s, t):
        root = np.diag(np.repeat([5, exp(s), exp(t)], [1, 20, 12]))
        return linear_normal(y, 1, design, root, half_normal(s, t))

    params = {"mu": fm.real(), "sd": fm.positive(2), "a": fm.real(20), "b": fm.real(12)}
    spellings = (
        Spelling(with_scipy, params, lambda mu, sd, a, b: (*log(sd), b[-1])),
        Spelling(flat, np.ones(35), lambda x: (*log(x[:2]), x[-1])),
    )
    return Hierarchy(spellings, [(-2.5, 1.2, 31), (-12, 1, 53)], marginal)


def correlated_slopes():
    rng = np.random.default_rng(4)
    group, time = np.repeat(np.arange(12), 5), np.tile(np.arange(-2.0, 3), 12)
    true = rng.multivariate_normal([0, 0], [[1, 0.1], [0.1, 0.04]], 12)
    y = rng.normal(true[group, 0] + true[group, 1] * time)

    def with_scipy(sd, corr, b):
        effects = stats.multivariate_normal.logpdf(b, np.zeros(2), corr * np.outer(sd, sd)).sum()
        prior = stats.halfnorm.logpdf(sd).sum() + log(np.linalg.det(corr))
        return prior + effects + norm.logpdf(y, b[group, 0] + b[group, 1] * time).sum()

    def by_hand(a, b, s, t, rho):
        u, v, rest = a / exp(s), b / exp(t), 1 - rho**2
        effects = np.sum(u * u - 2 * rho * u * v + v * v) / (2 * rest) + 12 * (s + t)
        fit = np.sum((y - a[group] - b[group] * time) ** 2) / 2
        return half_normal(s, t) - 5 * log(rest) - effects - fit

    design = np.hstack([np.eye(12)[group], np.eye(12)[group] * time[:, None]])

    def marginal(s, t, z):
        root = np.kron([[exp(s), 0], [exp(t) * np.tanh(z), exp(t) / np.cosh(z)]], np.eye(12))
        return linear_normal(y, 1, design, root, half_normal(s, t) - 4 * log(np.cosh(z)))

    scalars = {"s": fm.real(), "t": fm.real(), "rho": fm.interval(-1, 1)}
    spellings = (
        Spelling(
            with_scipy,
            {"sd": fm.positive(2), "corr": fm.correlation(2), "b": fm.real((12, 2))},
            lambda sd, corr, b: (*log(sd), np.arctanh(corr[0, 1]), b[-1, 1]),
        ),
        Spelling(
            by_hand,
            {"a": fm.real(12), "b": fm.real(12), **scalars},
            lambda a, b, s, t, rho: (s, t, np.arctanh(rho), b[-1]),
        ),
    )
    return Hierarchy(spellings, [(-2.5, 1.3, 23), (-12, 0.6, 43), (-3.5, 3.5, 21)], marginal)


def random_walk():
    rng = np.random.default_rng(5)
    y = rng.normal(rng.normal(0, 0.05, 100).cumsum(), 0.5)

    def with_scipy(step, noise, level):
        prior = stats.halfnorm.logpdf([step, noise]).sum() + norm.logpdf(level[0])
        walk = norm.logpdf(level[1:], level[:-1], step).sum()
        return prior + walk + norm.logpdf(y, level, noise).sum()

    def flat(x):
        level, q, r = x[:-2], x[-2], x[-1]
        if q <= 0 or r <= 0:
            return -np.inf
        squares = level[0] ** 2 + np.sum(np.diff(level) ** 2) / q + np.sum((y - level) ** 2) / r
        return -(squares + q + r + 100 * log(q) + 101 * log(r)) / 2

    def marginal(s, t):
        root = np.tri(100) * [1, *[exp(s)] * 99]
        return linear_normal(y, exp(t), np.eye(100), root, half_normal(s, t))

    params = {"step": fm.positive(), "noise": fm.positive(), "level": fm.real(100)}
    spellings = (
        Spelling(with_scipy, params, lambda step, noise, level: (log(step), log(noise), level[-1])),
        Spelling(flat, np.ones(102), lambda x: (*log(x[-2:]) / 2, x[99])),
    )
    return Hierarchy(spellings, [(-13, -0.5, 63), (-1.3, -0.2, 23)], marginal)


def autoregression():
    rng = np.random.default_rng(6)
    lags = np.subtract.outer(np.arange(60), np.arange(60)).clip(0)

    def root(phi):
        return np.tril(phi**lags) * [(1 - phi**2) ** -0.5, *[1] * 59]

    y = rng.normal(0.3 * root(0.8) @ rng.normal(size=60))

    def with_scipy(phi, sigma, x):
        prior = stats.beta.logpdf((phi + 1) / 2, 5, 2) + stats.halfnorm.logpdf(sigma)
        first = norm.logpdf(x[0], 0, sigma / np.sqrt(1 - phi**2))
        return (
            prior + first + norm.logpdf(x[1:], phi * x[:-1], sigma).sum() + norm.logpdf(y, x).sum()
        )

    def log_prior(z, s):
        return 5 * np.log1p(np.tanh(z)) + 2 * np.log1p(-np.tanh(z)) + half_normal(s)

    def with_a_loop(z, s, x):
        squares = (x[0] / np.cosh(z)) ** 2
        for t in range(1, 60):
            squares += (x[t] - np.tanh(z) * x[t - 1]) ** 2
        states = squares * exp(-2 * s) / 2 + 60 * s + log(np.cosh(z))
        return log_prior(z, s) - states - (y - x) @ (y - x) / 2

    def marginal(z, s):
        return linear_normal(y, 1, np.eye(60), exp(s) * root(np.tanh(z)), log_prior(z, s))

    spellings = (
        Spelling(
            with_scipy,
            {"phi": fm.interval(-1, 1), "sigma": fm.positive(), "x": fm.real(60)},
            lambda phi, sigma, x: (np.arctanh(phi), log(sigma), x[-1]),
        ),
        Spelling(
            with_a_loop,
            {"z": fm.real(), "s": fm.real(), "x": fm.real(60)},
            lambda z, s, x: (z, s, x[-1]),
        ),
    )
    return Hierarchy(spellings, [(-2, 4.5, 34), (-12, 0.8, 65)], marginal)


def spatial_field():
    """On a 12 × 12 lattice, with a precision of (κ + the lattice's Laplacian) / sd²."""
    path = np.diff(np.eye(12), axis=0)
    laplacian = np.kron(path.T @ path, np.eye(12)) + np.kron(np.eye(12), path.T @ path)
    values, vectors = np.linalg.eigh(laplacian)
    rng = np.random.default_rng(7)
    root = np.linalg.inv(np.linalg.cholesky(0.1 * np.eye(144) + laplacian)).T
    y = rng.normal(0.5 * root @ rng.normal(size=144))

    def by_differences(sd, kappa, u):
        squares = np.sum(np.diff(u, axis=0) ** 2) + np.sum(np.diff(u, axis=1) ** 2)
        field = log(kappa + values).sum() - (squares + kappa * np.sum(u**2)) / sd**2
        prior = stats.halfnorm.logpdf(sd) + stats.lognorm.logpdf(kappa, 1, scale=0.1)
        return prior + field / 2 - 144 * log(sd) + norm.logpdf(y, u.ravel()).sum()

    def with_a_matrix(u, tau, k):
        field = log(exp(k) + values).sum() - tau * (u @ laplacian @ u + exp(k) * u @ u)
        prior = -1 / tau - 3 * log(tau) - (k - log(0.1)) ** 2
        return (prior + field + 144 * log(tau) - np.sum((y - u) ** 2)) / 2

    def marginal(s, k):
        variances, rotated = 1 + exp(2 * s) / (exp(k) + values), y @ vectors
        level = -(log(variances).sum() + np.sum(rotated**2 / variances) + (k - log(0.1)) ** 2) / 2
        weights = vectors[-1] * (1 - 1 / variances)
        return level + half_normal(s), weights @ rotated, np.sqrt(weights @ vectors[-1])

    spellings = (
        Spelling(
            by_differences,
            {"sd": fm.positive(), "kappa": fm.positive(), "u": fm.real((12, 12))},
            lambda sd, kappa, u: (log(sd), log(kappa), u[-1, -1]),
        ),
        Spelling(
            with_a_matrix,
            {"u": fm.real(144), "tau": fm.positive(), "k": fm.real()},
            lambda u, tau, k: (-log(tau) / 2, k, u[-1]),
        ),
    )
    return Hierarchy(spellings, [(-12, 1, 131), (-8, 3, 45)], marginal)


def gamma_poisson():
    rng = np.random.default_rng(8)
    exposure = rng.uniform(1, 20, 25)
    y = rng.poisson(exposure * rng.gamma(20, 0.05, 25))

    def with_scipy(mean, shape, rate):
        prior = stats.lognorm.logpdf(mean, 1) + stats.lognorm.logpdf(shape, 2, scale=exp(3))
        rates = stats.gamma.logpdf(rate, shape, scale=mean / shape).sum()
        return prior + rates + stats.poisson.logpmf(y, rate * exposure).sum()

    def log_prior(m, s):
        return -m * m / 2 - (s - 3) ** 2 / 8 + 25 * (exp(s) * (s - m) - special.gammaln(exp(s)))

    def logarithms(m, s, u):
        return log_prior(m, s) + np.sum((exp(s) + y) * u - (exp(s - m) + exposure) * exp(u))

    def marginal(m, s):
        shapes, rates = exp(s) + y, exp(s - m) + exposure
        level = np.sum(special.gammaln(shapes) - shapes * log(rates))
        return log_prior(m, s) + level, shapes[-1], 0, 1 / rates[-1]

    spellings = (
        Spelling(
            with_scipy,
            {"mean": fm.positive(), "shape": fm.positive(), "rate": fm.positive(25)},
            lambda mean, shape, rate: (log(mean), log(shape), rate[-1]),
        ),
        Spelling(
            logarithms,
            {"m": fm.real(), "s": fm.real(), "u": fm.real(25)},
            lambda m, s, u: (m, s, exp(u[-1])),
        ),
    )
    return Hierarchy(spellings, [(-0.8, 0.8, 65), (-1, 13, 57)], marginal, stats.gamma)


def beta_binomial():
    rng = np.random.default_rng(9)
    n = rng.integers(10, 60, 30)
    y = rng.binomial(n, rng.beta(12, 48, 30))

    def with_scipy(mean, size, p):
        chances = stats.beta.logpdf(p, mean * size, (1 - mean) * size).sum()
        return (
            stats.lognorm.logpdf(size, 2, scale=exp(3))
            + chances
            + stats.binom.logpmf(y, n, p).sum()
        )

    def log_prior(a, b):
        return -((log(a + b) - 3) ** 2) / 8 - 2 * log(a + b) - 30 * special.betaln(a, b)

    def flat(x):
        a, b, p = x[0], x[1], x[2:]
        if a <= 0 or b <= 0 or (p <= 0).any() or (p >= 1).any():
            return -np.inf
        return log_prior(a, b) + (a + y - 1) @ log(p) + (b + n - y - 1) @ log(1 - p)

    def marginal(m, s):
        a, b = exp(s) * special.expit([m, -m])
        level = log_prior(a, b) + log(a * b) + special.betaln(a + y, b + n - y).sum()
        return level, a + y[-1], b + n[-1] - y[-1]

    spellings = (
        Spelling(
            with_scipy,
            {"mean": fm.interval(0, 1), "size": fm.positive(), "p": fm.interval(0, 1, 30)},
            lambda mean, size, p: (special.logit(mean), log(size), p[-1]),
        ),
        Spelling(flat, np.full(32, 0.5), lambda x: (log(x[0] / x[1]), log(x[0] + x[1]), x[-1])),
    )
    return Hierarchy(spellings, [(-2.3, -0.5, 61), (0, 13, 53)], marginal, stats.beta)


def strong_data():
    """Written non-centred, although the data pin every group."""
    rng = np.random.default_rng(10)
    y = rng.normal(3, 1, 10)

    def with_scipy(mu, tau, z):
        prior = norm.logpdf(mu, 0, 5) + stats.halfnorm.logpdf(tau) + norm.logpdf(z).sum()
        return prior + norm.logpdf(y, mu + tau * z, 0.02).sum()

    def flat(x):
        mu, s, z = x[0], x[1], x[2:]
        return half_normal(s) - (mu**2 / 25 + z @ z + 2500 * np.sum((mu + exp(s) * z - y) ** 2)) / 2

    def marginal(s):
        root = np.diag([5, *[exp(s)] * 10])
        root[:, 0] = 5
        return linear_normal(y, 0.02, np.eye(11)[1:], root, half_normal(s))

    params = {"mu": fm.real(), "tau": fm.positive(), "z": fm.real(10)}
    spellings = (
        Spelling(with_scipy, params, lambda mu, tau, z: (log(tau), mu + tau * z[-1])),
        Spelling(flat, np.zeros(12), lambda x: (x[1], x[0] + exp(x[1]) * x[-1])),
    )
    return Hierarchy(spellings, [(-1.8, 1.5, 45)], marginal)


def long_walk():
    """So many steps that their scale is well known."""
    rng = np.random.default_rng(11)
    y = rng.normal(rng.normal(0, 0.5, 400).cumsum())

    def with_scipy(sd, x):
        walk = norm.logpdf(np.diff(x, prepend=0), 0, sd).sum()
        return stats.halfnorm.logpdf(sd) + walk + norm.logpdf(y, x).sum()

    def flat(x):
        s, squares = x[0], x[1] ** 2 + np.sum((x[2:] - x[1:-1]) ** 2)
        return half_normal(s) - 400 * s - (squares * exp(-2 * s) + np.sum((y - x[1:]) ** 2)) / 2

    def marginal(s):
        """By the Kalman filter."""
        level, mean, variance = half_normal(s), 0, 0
        for value in y:
            total = variance + exp(2 * s) + 1
            level -= (log(total) + (value - mean) ** 2 / total) / 2
            mean, variance = value - (value - mean) / total, 1 - 1 / total
        return level, mean, variance**0.5

    params = {"sd": fm.positive(), "x": fm.real(400)}
    spellings = (
        Spelling(with_scipy, params, lambda sd, x: (log(sd), x[-1])),
        Spelling(flat, np.zeros(401), lambda x: (x[0], x[-1])),
    )
    return Hierarchy(spellings, [(-1.4, 0, 29)], marginal)


def local_scales():
    """A scale for each coefficient, as in the horseshoe. Only the last is judged."""

    def with_scipy(sd, x):
        return stats.lognorm.logpdf(sd, 1.5).sum() + norm.logpdf(x, 0, sd).sum()

    def flat(x):
        v, x = x[::2], x[1::2]
        return -np.sum(v * v / 9 + v + x * x * exp(-v)) / 2

    params = {"sd": fm.positive(26), "x": fm.real(26)}
    spellings = (
        Spelling(with_scipy, params, lambda sd, x: (log(sd[-1]), x[-1])),
        Spelling(flat, np.zeros(52), lambda x: (x[-2] / 2, x[-1])),
    )
    return Hierarchy(spellings, [(-8, 8, 81)], lambda s: (-s * s / 4.5, 0, exp(s)))


def laplace_effects():
    """A prior with no curvature, about a mean that is far from 0."""

    def with_scipy(mu, sd, x):
        prior = norm.logpdf(mu, 30) + stats.lognorm.logpdf(sd, 1.5)
        return prior + stats.laplace.logpdf(x, mu, sd).sum()

    def flat(x):
        mu, s = x[-2:]
        return -((mu - 30) ** 2) / 2 - s * s / 4.5 - np.sum(s + abs(x[:-2] - mu) * exp(-s))

    params = {"mu": fm.real(), "sd": fm.positive(), "x": fm.real(12)}
    spellings = (
        Spelling(with_scipy, params, lambda mu, sd, x: (mu, log(sd), x[-1])),
        Spelling(flat, np.zeros(14), lambda x: (x[-2], x[-1], x[-3])),
    )
    return Hierarchy(
        spellings,
        [(25, 35, 201), (-8, 8, 81)],
        lambda mu, s: (-((mu - 30) ** 2) / 2 - s * s / 4.5, mu, exp(s)),
        stats.laplace,
    )


def horseshoe():
    """With a global scale too, and no data. The local scales are log-normal."""

    def with_scipy(sd, local, x):
        prior = stats.lognorm.logpdf(sd, 1.2) + stats.lognorm.logpdf(local, 0.9).sum()
        return prior + norm.logpdf(x, 0, sd * local).sum()

    def flat(x):
        s, v, x = x[0], x[1:16], x[16:]
        return -s * s / 2.88 - np.sum(v * v / 1.62 + s + v + x * x * exp(-2 * (s + v)) / 2)

    params = {"sd": fm.positive(), "local": fm.positive(15), "x": fm.real(15)}
    spellings = (
        Spelling(with_scipy, params, lambda sd, local, x: (log(sd), log(local[-1]), x[-1])),
        Spelling(flat, np.zeros(31), lambda x: (x[0], x[15], x[-1])),
    )
    ranges = [(-6, 6, 41), (-4.5, 4.5, 31)]
    return Hierarchy(spellings, ranges, lambda s, v: (-s * s / 2.88 - v * v / 1.62, 0, exp(s + v)))


HIERARCHIES = {
    make.__name__: make()
    for make in (
        neal_funnel,
        eight_schools,
        uneven_groups,
        crossed_effects,
        correlated_slopes,
        random_walk,
        autoregression,
        spatial_field,
        gamma_poisson,
        beta_binomial,
        strong_data,
        long_walk,
        local_scales,
        laplace_effects,
        horseshoe,
    )
}
