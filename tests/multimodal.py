"""Densities with several modes. Those with a known evidence are normalised."""

import itertools

import numpy as np

import fermiac as fm


def normals(weights, centres, widths):
    centres, widths = np.array(centres, float), np.array(widths, float)[:, None]
    heights = np.log(weights) - centres.shape[1] * np.log(widths[:, 0] * (2 * np.pi) ** 0.5)

    def logp(x):
        return np.logaddexp.reduce(heights - 0.5 * np.sum(((x - centres) / widths) ** 2, axis=1))

    return logp


def pair(size=2, share=0.7, centres=(-10, 10), widths=(1, 1)):
    """(logp, whether a point is in the second mode, that mode's share)."""
    first, second = (centre * np.ones(size) for centre in centres)

    def in_second(x):
        costs = [
            np.sum(((x - centre) / width) ** 2) + 2 * size * np.log(width)
            for centre, width in zip((first, second), widths, strict=True)
        ]
        return costs[1] < costs[0]

    return normals([1 - share, share], [first, second], widths), in_second, share


GRID = 10.0 * np.array(list(itertools.product(range(5), repeat=2)))
GRID_SHARES = np.arange(10, 35) / np.arange(10, 35).sum()


def underflowing(x):
    """Modes 1,000 apart, with no density at all to follow between them."""
    near, far = np.sum(x**2), (x[0] - 600) ** 2 + (x[1] + 800) ** 2
    return np.log((0.3 * np.exp(-near / 2) + 0.7 * np.exp(-far / 2)) / (2 * np.pi))


def underflowing_in_other_units(x):
    """The same, with no constant that says where the far mode is."""
    near, far = np.sum(x**2), 1e4 * ((x[0] / 100 - 6) ** 2 + (x[1] / 100 + 8) ** 2)
    return np.log((0.3 * np.exp(-near / 2) + 0.7 * np.exp(-far / 2)) / (2 * np.pi))


def bananas(x):
    def one(x, y):
        return -0.5 * (x / 3) ** 2 - 2 * (y - 0.3 * x**2) ** 2 - np.log(3 * np.pi)

    return np.logaddexp(np.log(0.3) + one(x[0] + 30, x[1]), np.log(0.7) + one(x[0] - 30, -x[1]))


def correlated(x):
    def one(x, r):
        square = (x[0] ** 2 - 2 * r * x[0] * x[1] + x[1] ** 2) / (1 - r * r)
        return -0.5 * square - np.log(2 * np.pi * (1 - r * r) ** 0.5)

    return np.logaddexp(np.log(0.3) + one(x + 8, 0.9999), np.log(0.7) + one(x - 8, -0.99))


_IN_THE_BOX = normals([0.3, 0.7], [[0.2, 0.6], [0.8, 0.3]], [0.02, 0.02])


def boxed(x):
    if np.any(x < 0) or np.any(x > 1):
        return -np.inf
    return _IN_THE_BOX(x)


def islands(x):
    if np.all(abs(x) < 1) or np.all(abs(x - np.array([6, -4])) < 1.5):
        return -np.log(13)
    return -np.inf


def rings(x):
    def one(centre):
        return -50 * (np.hypot(x[0] - centre, x[1]) - 2) ** 2

    return np.logaddexp(one(-3.5), one(3.5)) - np.log(0.8 * np.pi * (2 * np.pi) ** 0.5)


def constrained(s, p):
    low = np.log(0.3 / 0.1) - 0.5 * ((s - 1) / 0.1) ** 2 - 0.5 * ((p - 0.2) / 0.02) ** 2
    high = np.log(0.7 / 5) - 0.5 * ((s - 200) / 5) ** 2 - 0.5 * ((p - 0.9) / 0.02) ** 2
    return np.logaddexp(low, high) - np.log(2 * np.pi * 0.02)


CONSTRAINED = {"s": fm.positive(), "p": fm.interval(0, 1)}

_rng = np.random.default_rng(0)
_CLUSTERS = np.concatenate([_rng.normal(centre, 1, 30) for centre in (-6, 0, 7)])
_TIMES = _rng.uniform(0, 100, 60)
_SIGNAL = np.sin(2 * np.pi * 3.217 * _TIMES + 1) + 0.5 * _rng.normal(size=60)


def unordered_mixture(mu, w):
    terms = np.log(w) - 0.5 * (_CLUSTERS[:, None] - mu) ** 2
    return np.logaddexp.reduce(terms, axis=1).sum() - mu @ mu / 200


def sinusoid(x):
    frequency, amplitude, phase = x
    if not (0 < frequency < 5 and 0 < amplitude < 5 and 0 < phase < 2 * np.pi):
        return -np.inf
    return -2 * np.sum((_SIGNAL - amplitude * np.sin(2 * np.pi * frequency * _TIMES + phase)) ** 2)
