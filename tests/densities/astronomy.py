"""Astronomy: a prior, a likelihood and their sum, with `return -np.inf` for walls."""

import numpy as np
from scipy import integrate
from scipy.linalg import LinAlgError, cho_factor, cho_solve

from .record import Density, points_near

C_KM_S = 299792.458
TWOPI = 2.0 * np.pi


def ln_prior(theta):
    slope, offset, ln_scatter = theta
    if -4.0 < slope < 4.0 and -20.0 < offset < 20.0 and -8.0 < ln_scatter < 2.0:
        return 0.0
    return -np.inf


def ln_like(theta, x, y, dy):
    slope, offset, ln_scatter = theta
    line = offset + slope * x
    var = dy**2 + (np.exp(ln_scatter) * line) ** 2
    return -0.5 * np.sum(np.log(TWOPI * var) + (y - line) ** 2 / var)


def ln_post(theta, x, y, dy):
    prior = ln_prior(theta)
    if not np.isfinite(prior):
        return -np.inf
    return prior + ln_like(theta, x, y, dy)


def line_fit():
    """Three module-level functions, unpacking, chained comparisons and data passed in `args`."""
    rng = np.random.default_rng(1)
    x = np.sort(rng.uniform(0, 8, 50))
    dy = rng.uniform(0.2, 0.7, 50)
    y = (3 + 1.2 * x) * rng.normal(1, 0.15, 50) + rng.normal(0, dy)
    points = points_near([1.2, 3, -1.9], [0.1, 0.3, 0.2], [5, 3, -2], [1, 3, -9])
    return Density(ln_post, (x, y, dy), points)


def line_with_outliers():
    """A mixture by `logaddexp`, bounds in a list checked by a generator, and array blobs."""
    rng = np.random.default_rng(2)
    x = rng.uniform(-3, 3, 40)
    err = np.full(40, 0.25)
    y = np.where(rng.random(40) < 0.8, 0.8 * x - 0.3, rng.normal(0.5, 3, 40)) + rng.normal(0, err)
    limits = [(-3, 3), (-3, 3), (0, 1), (-5, 5), (-4, 5)]

    def gauss(resid, var):
        return -0.5 * (resid**2 / var + np.log(var))

    def lnprob(p):
        if not all(lo < value < hi for value, (lo, hi) in zip(p, limits, strict=True)):
            return -np.inf, np.full(len(x), np.nan)
        good_fraction, bad_mean, ln_bad_var = p[2:]
        good = np.log(good_fraction) + gauss(y - np.polyval(p[:2], x), err**2)
        bad = np.log(1 - good_fraction) + gauss(y - bad_mean, np.exp(ln_bad_var) + err**2)
        either = np.logaddexp(good, bad)
        return either.sum(), np.exp(good - either)

    outside = [[0.8, 0, 1.2, 0, 2], [0.8, 0, 0.5, 0, 6]]
    return Density(lnprob, (), points_near([0.8, -0.3, 0.8, 0.5, 2.2], 0.1, *outside))


class FlatCosmology:
    """Built anew from the parameters at every call."""

    def __init__(self, H0=70.0, Om=0.3, w=-1.0):
        self.H0, self.Om, self.w = H0, Om, w

    @property
    def hubble_distance(self):
        return C_KM_S / self.H0

    def efunc(self, z):
        return np.sqrt(self.Om * (1 + z) ** 3 + (1 - self.Om) * np.power(1 + z, 3 * (1 + self.w)))

    def distmod(self, z):
        grid = np.linspace(0, z.max(), 100)
        chi = integrate.cumulative_trapezoid(1 / self.efunc(grid), grid, initial=0)
        return 25 + 5 * np.log10((1 + z) * self.hubble_distance * np.interp(z, grid, chi))

    def angular_distance(self, z):
        grid = np.linspace(0, z, 60)
        return self.hubble_distance * np.trapezoid(1 / self.efunc(grid), grid) / (1 + z)


def supernova_cosmology():
    """An object made from the parameters, trapezoids, `interp` and a covariance matrix."""
    rng = np.random.default_rng(3)
    z = np.sort(rng.uniform(0.02, 1.4, 40))
    cov = 0.1**2 * np.eye(40) + 0.02**2
    mu = rng.multivariate_normal(FlatCosmology().distmod(z), cov)
    lower, upper = np.array([50, 0.0, -2.5]), np.array([90, 1.0, -0.3])

    def log_posterior(theta, z, mu, icov):
        if np.any(theta < lower) or np.any(theta > upper):
            return -np.inf
        cosmo = FlatCosmology(*theta)
        delta = mu - cosmo.distmod(z)
        chi2 = np.dot(delta, np.dot(icov, delta))
        chi2 += ((cosmo.angular_distance(2.3) - 1690.0) / 40.0) ** 2
        return -chi2 / 2

    points = points_near([70, 0.3, -1], [1, 0.03, 0.1], [70, -0.1, -1], [95, 0.3, -1])
    return Density(log_posterior, (z, mu, np.linalg.inv(cov)), points)


def solve_kepler(M, e, tol=1e-12):
    E = M + e * np.sin(M)
    for _ in range(50):
        step = (E - e * np.sin(E) - M) / (1 - e * np.cos(E))
        E -= step
        if np.max(np.abs(step)) < tol:
            break
    return E


def keplerian(t, period, t_peri, K, e, omega):
    E = solve_kepler(np.mod(TWOPI * (t - t_peri) / period, TWOPI), e)
    nu = 2 * np.arctan2(np.sqrt(1 + e) * np.sin(E / 2), np.sqrt(1 - e) * np.cos(E / 2))
    return K * (np.cos(nu + omega) + e * np.cos(omega))


def radial_velocities():
    """Newton's method that breaks on convergence, and offsets added through a data mask."""
    rng = np.random.default_rng(4)
    t = np.sort(rng.uniform(0, 120, 36))
    instrument = rng.choice(["north", "south"], 36)
    rv = keplerian(t, 17.3, 4, 25, 0.25, 0.9) + 6 * (instrument == "south") + rng.normal(0, 2.5, 36)

    def lnprob(pars, t, rv, rv_err):
        period, t_peri, K, secosw, sesinw, *gammas, jitter = pars
        e = secosw**2 + sesinw**2
        if e >= 0.9 or K <= 0 or jitter < 0 or abs(period - 17) > 2:
            return -np.inf
        model = keplerian(t, period, t_peri, K, e, np.arctan2(sesinw, secosw))
        for name, gamma in zip(("north", "south"), gammas, strict=True):
            model[instrument == name] += gamma
        s = np.hypot(rv_err, jitter)
        return -np.sum(0.5 * ((rv - model) / s) ** 2 + np.log(s)) - np.log(K + 1)

    points = points_near(
        [17.3, 4, 25, 0.31, 0.39, 0, 6, 1.5],
        [0.03, 0.2, 1, 0.05, 0.05, 0.5, 0.5, 0.4],
        [17.3, 4, 25, 0.8, 0.8, 0, 6, 1.5],
        [17.3, 4, 25, 0.3, 0.4, 0, 6, -1],
    )
    return Density(lnprob, (t, rv, np.full(36, 2.0)), points)


def broken_power_law():
    """Boolean masks that depend on a parameter, read from and assigned through."""

    def flux(energy, log_norm, e_break, index1, index2):
        out = np.empty_like(energy)
        below = energy < e_break
        out[below] = (energy[below] / e_break) ** -index1
        out[~below] = (energy[~below] / e_break) ** -index2
        return 10**log_norm * out

    edges = np.geomspace(0.5, 50, 41)
    energy = np.sqrt(edges[1:] * edges[:-1])
    counts = np.random.default_rng(5).poisson(flux(energy, 2, 6, 1.1, 2.6) * np.diff(edges))

    def cash(theta):
        if theta[1] <= energy[0] or theta[1] >= energy[-1]:
            return float("-inf")
        if theta[3] < theta[2]:
            return float("-inf")
        expected = np.clip(flux(energy, *theta) * np.diff(edges), 1e-30, None)
        return float(np.sum(counts * np.log(expected) - expected))

    points = points_near([2, 6, 1.1, 2.6], [0.05, 1.5, 0.1, 0.1], [2, 80, 1, 2], [2, 6, 2, 1])
    return Density(cash, (), points)


def stellar_rotation():
    """A Gaussian process: `cho_factor` in `try`, and noise added to the diagonal in place."""
    rng = np.random.default_rng(6)
    t = np.sort(rng.uniform(0, 30, 30))
    brightness = 1 + 0.8 * np.sin(TWOPI * t / 7) + rng.normal(0, 0.2, 30)

    def lnlike(p, t, y):
        if (np.abs(p) > 10).any():
            return -np.inf
        amp, decay, period = np.exp(p[:3])
        lag = np.subtract.outer(t, t)
        K = amp**2 * np.exp(-0.5 * (lag / decay) ** 2 - 2 * np.sin(np.pi * lag / period) ** 2)
        K[np.diag_indices_from(K)] += p[3]  # a negative variance is left to the factorisation
        try:
            factor = cho_factor(K, lower=True)
        except LinAlgError:
            return -np.inf
        r = y - p[-1]
        logdet = 2 * np.log(np.diag(factor[0])).sum()
        return -0.5 * (r @ cho_solve(factor, r) + logdet + len(t) * np.log(TWOPI))

    outside = [[-0.3, 3, 1.95, -0.5, 1], [-0.3, 11, 1.95, 0.04, 1]]
    points = points_near([-0.3, 3, 1.95, 0.04, 1], [0.2, 0.3, 0.03, 0.01, 0.2], *outside)
    return Density(lnlike, (t, brightness), points)
