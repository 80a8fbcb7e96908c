"""The calls that made the stores in store/first-release.tar.xz, each with `seed=3`."""

import numpy as np
from scipy import special, stats

import fermiac as fm

PAIR = {"mu": fm.real(2), "tau": fm.positive()}
XY = {"x": fm.real(), "y": fm.real()}
TIMES = np.linspace(0, 1, 30)
COUNTS = np.round(3 + 2 * np.sin(40 * TIMES))


def smooth(mu, tau):
    return -0.5 * mu @ mu - tau


def with_blobs(mu, tau):
    return smooth(mu, tau), 2 * tau, mu + 1


def two_modes(x):
    return np.logaddexp(-0.5 * (x - 8) ** 2, -0.5 * (x + 8) ** 2)


def with_integer(k, x):
    return -0.5 * (x - 0.3 * k) ** 2 - 0.2 * k


def funnel(v, x):
    return -(v**2) / 18 - 0.5 * x @ x * np.exp(-v) - 1.5 * v


def regression(beta, shape, share, counts=COUNTS):
    mean = np.exp(beta[0] + beta[1] * TIMES)
    fit = stats.nbinom.logpmf(counts, shape, shape / (shape + mean)).sum()
    return fit + stats.gamma.logpdf(shape, 2) - beta @ beta + special.xlogy(2, share).sum()


def ill_conditioned(length, height):
    kernel = height * np.exp(-(((TIMES[:, None] - TIMES) / length) ** 2)) + 1e-7 * np.eye(30)
    values = np.sin(3 * TIMES)
    fit = values @ np.linalg.solve(kernel, values) + np.linalg.slogdet(kernel)[1]
    return -0.5 * fit - length - height


CONDITIONALS = {
    "x": lambda rng, y: rng.normal(y / 2),
    "y": lambda rng, x: rng.normal(x / 2) + rng.gamma(2.0) - 2,
}
FIXED = {"chains": 2, "draws": 80}
CALLS = {
    "nuts": (smooth, PAIR, FIXED),
    "metropolis": (smooth, PAIR, FIXED | {"method": fm.Metropolis(), "thin": 2}),
    "independence": (lambda x: -x * x, 0.5, FIXED | {"method": fm.Metropolis(stats.norm(0, 2))}),
    "hmc": (smooth, PAIR, FIXED | {"method": fm.HMC(steps=4), "start": {"tau": 0.3}}),
    "slice": (smooth, PAIR, FIXED | {"method": fm.Slice()}),
    "griddy": (smooth, PAIR, FIXED | {"method": fm.Griddy(8)}),
    "ensemble": (smooth, PAIR, {"method": fm.Ensemble(), "chains": 8, "draws": 40}),
    "uncompiled": (with_blobs, PAIR, FIXED | {"compile": False}),
    "blobs": (with_blobs, PAIR, FIXED),
    "tempering": (two_modes, 0.0, FIXED),
    "integer": (with_integer, {"k": fm.integer(0, 9), "x": fm.real()}, FIXED),
    "gibbs": (None, XY, FIXED | {"method": fm.Gibbs(CONDITIONALS, record_path=True)}),
    "blocks": (smooth, PAIR, FIXED | {"method": fm.Gibbs({"mu": fm.NUTS(0.9), "tau": fm.Slice()})}),
    "thinned": (
        lambda x: -x * x,
        0.0,
        {"method": fm.Metropolis(scale=0.1), "chains": 2, "ess": 60},
    ),
    "regression": (
        regression,
        {"beta": fm.real(2), "shape": fm.positive(), "share": fm.simplex(3)},
        FIXED,
    ),
    "ill_conditioned": (ill_conditioned, {"length": fm.positive(), "height": fm.positive()}, FIXED),
}
