"""Series in time: filters and recursions written as Python loops."""

import math

import numpy as np
from numpy.linalg import inv, slogdet
from scipy.special import logsumexp

from .record import Density, points_near


def kalman_filter():
    """Small matrices built from the parameters, and missing observations skipped."""
    rng = np.random.default_rng(41)
    slope, level, readings = 0.0, 0.0, np.empty((60, 2))
    for k in range(60):
        level, slope = level + slope + rng.normal(0, 0.3), 0.8 * slope + rng.normal(0, 0.2)
        readings[k] = level + rng.normal(0, [0.5, 1.0])
    readings[[9, 10, 33]] = np.nan

    def loglik(theta, ys):
        phi = theta[0]
        if not -1 < phi < 1 or min(theta[1:]) <= 0:
            return -np.inf
        F = np.array([[1, 1], [0, phi]])
        H = np.array([[1.0, 0.0], [1.0, 0.0]])
        Q = np.diag(theta[1:3] ** 2)
        R = np.eye(2)
        R[0, 0] = theta[3] ** 2
        m, P = np.zeros((2, 1)), 10 * np.identity(2)
        ll = 0
        for y in ys:
            m = F @ m
            P = F @ P @ F.T + Q
            if np.isnan(y).any():
                continue
            v = y[:, np.newaxis] - H @ m
            S = H @ P @ H.T + R
            gain = P @ H.T @ inv(S)
            m = m + gain @ v
            P = (np.eye(2) - gain @ H) @ P
            ll -= 0.5 * (slogdet(2 * np.pi * S)[1] + (v.T @ np.linalg.solve(S, v))[0, 0])
        return ll

    outside = [[1.1, 0.3, 0.2, 0.5], [0.8, 0.3, -0.2, 0.5]]
    return Density(loglik, (readings,), points_near([0.8, 0.3, 0.2, 0.5], 0.1, *outside))


def regime_switching():
    """The forward algorithm in a table filled cell by cell, and scales put in order by `sort`."""
    rng = np.random.default_rng(42)
    stormy = np.cumsum(rng.random(80) < 0.08) % 2
    returns = rng.normal(0.05, np.where(stormy, 2.0, 0.6))

    def logp(x, r):
        stay = 1.0 / (1.0 + np.exp(-x[:2]))
        vol = np.sort(x[2:4])
        if vol[0] <= 0.05:
            return -np.inf
        A = np.zeros((2, 2))
        np.fill_diagonal(A, stay)
        A[0, 1], A[1, 0] = 1 - stay
        emit = -0.5 * ((r[:, None] - x[4]) / vol[None, :]) ** 2 - np.log(vol)
        T, K = emit.shape
        alpha = np.full((T, K), -np.inf)
        alpha[0, :] = np.log(0.5) + emit[0]
        for t in range(1, T):
            for j in range(K):
                alpha[t, j] = logsumexp(alpha[t - 1] + np.log(A[:, j])) + emit[t, j]
        return np.logaddexp.reduce(alpha[-1]) + np.log(np.prod(stay * (1 - stay))) - vol.sum()

    others = [[2, 2, 2.0, 0.6, 0], [2, 2, 0.6, -2, 0], [2, 2, 0.01, 2, 0]]
    return Density(logp, (returns,), points_near([2.4, 2.4, 0.6, 2, 0.05], 0.2, *others))


def self_exciting_events():
    """A Hawkes process: a generator function, a `while` loop with a counter, and `math.fsum`."""
    rng = np.random.default_rng(43)
    times = rng.uniform(0, 100, 40).tolist()
    for parent in times:
        times.extend(parent + rng.exponential(0.5, rng.poisson(0.4)))
    times = sorted(float(t) for t in times if t < 100)

    def intensities(base, branching, decay):
        memory, i = 0.0, 0
        while i < len(times):
            if i > 0:
                memory = math.exp(-decay * (times[i] - times[i - 1])) * (1 + memory)
            yield base + branching * decay * memory
            i += 1

    def log_likelihood(params, horizon):
        base, branching, decay = params.tolist()
        if base <= 0 or not 0 <= branching < 1 or not 0 < decay < 50:
            return -math.inf
        expected = base * horizon - branching * math.fsum(
            math.expm1(-decay * (horizon - t)) for t in times
        )
        return sum(map(math.log, intensities(base, branching, decay))) - expected

    points = points_near([0.4, 0.4, 2], [0.1, 0.1, 0.6], [0.4, 1.1, 2], [-0.4, 0.4, 2])
    return Density(log_likelihood, (100.0,), points)


def flood_maxima():
    """Extreme values: a support that moves with the parameters, and a limit taken by hand."""
    rng = np.random.default_rng(44)
    years = np.arange(1961, 2021)
    peaks = 100 + 0.3 * (years - 1990) + 20 * (rng.exponential(size=60) ** -0.15 - 1) / 0.15

    def negative_loglik(par, flow, year):
        loc = np.interp(year, [1961, 2020], par[0:2])
        scale, xi = par[2], par[3]
        if scale <= 0:
            return np.inf
        z = (flow - loc) / scale
        if np.isclose(xi, 0, atol=1e-6):
            return np.sum(z + np.exp(-z)) + z.size * np.log(scale)
        u = 1 + xi * z
        if u.min() <= 0:
            return np.inf
        return len(z) * np.log(scale) + (1 + 1 / xi) * np.log(u).sum() + (u ** (-1 / xi)).sum()

    others = [[91, 109, 20, 0], [91, 109, 20, -0.9], [91, 109, -20, 0.15]]
    points = points_near([91, 109, 20, 0.15], [3, 3, 2, 0.08], *others)
    return Density(lambda *args: -negative_loglik(*args), (peaks, years), points)
