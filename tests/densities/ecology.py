"""Ecology: compositions, latent counts summed out, and traits that vary together."""

import numpy as np
import scipy as sp
from scipy.special import comb, softmax, xlog1py, xlogy
from scipy.stats import dirichlet, multinomial, multivariate_normal

from .record import Density, points_near


def diet_composition():
    """Shares whose last entry is what is left; Dirichlet, multinomial and `softmax`."""
    rng = np.random.default_rng(61)
    prey_size, seasons = np.array([-1.0, -0.2, 0.4, 1.1]), np.linspace(-1, 1, 6)
    shares = softmax(np.log([0.4, 0.3, 0.2, 0.1]) + 0.6 * np.outer(seasons, prey_size), axis=1)
    stomachs = rng.multinomial(rng.integers(30, 60, 6), shares)

    def log_prob(theta, stomachs):
        base = np.append(theta[:3], 1.0 - theta[:3].sum())
        if np.min(base) <= 0:
            return -np.inf
        lp = dirichlet.logpdf(base, alpha=[2, 2, 1.5, 1]) + sp.stats.logistic.logpdf(theta[3])
        for i in range(stomachs.shape[0]):
            p = softmax(np.log(base) + theta[3] * seasons[i] * prey_size)
            lp = lp + multinomial.logpmf(stomachs[i], n=stomachs[i].sum(), p=p)
        return lp

    points = points_near([0.4, 0.3, 0.2, 0.6], 0.03, [0.5, 0.4, 0.3, 0], [0.4, -0.1, 0.2, 0])
    return Density(log_prob, (stomachs,), points)


def site_occupancy():
    """Abundance summed out on a three-way grid, with extra zeros and an import in the function."""
    rng = np.random.default_rng(62)
    cover = rng.uniform(-1, 1, 25)
    birds = rng.poisson(np.exp(1.2 + 0.6 * cover)) * (rng.random(25) < 0.75)
    seen = rng.binomial(birds[:, None], 0.5, (25, 3))

    def log_post(theta, y, cover, most=25):
        from scipy.stats import poisson

        occupied, detect = theta[-2:]
        if not (0.0 < occupied < 1.0 and 0.0 < detect < 1.0):
            return -np.inf
        N = np.arange(most + 1)
        mean = np.exp(np.vander(cover, 2, increasing=True) @ theta[:2])
        y3 = np.expand_dims(y, -1)
        missed = np.maximum(N - y3, 0)
        visits = comb(N, y3) * np.exp(xlogy(y3, detect) + xlog1py(missed, -detect))
        site = occupied * (visits.prod(axis=1) * poisson.pmf(N, mean.reshape(-1, 1))).sum(axis=-1)
        site[y.sum(axis=1) == 0] += 1 - occupied
        return np.log(site).sum() - (theta[:2] ** 2).sum() / 8

    points = points_near([1.2, 0.6, 0.75, 0.5], 0.12, [1.2, 0.6, 1.1, 0.5], [1.2, 0.6, 0.7, 0])
    return Density(log_post, (seen, cover), points)


def correlated_traits():
    """A correlation matrix filled through index arrays, and rejected by its eigenvalues."""
    cov = np.array([[1, 0.5, 0.2], [0.5, 1, -0.3], [0.2, -0.3, 1]]) * np.outer(*[[1, 2, 0.5]] * 2)
    traits = np.random.default_rng(63).multivariate_normal([3, 10, -1], cov, 40)

    def lnprob(theta):
        mean, log_sd, rho = theta.reshape(3, 3)
        corr = np.zeros((3, 3))
        corr[np.triu_indices(3, k=1)] = rho
        corr = corr + corr.T + np.eye(3)
        if np.linalg.eigvalsh(corr)[0] <= 1e-6:
            return -np.inf
        D = np.diag(np.exp(log_sd))
        ll = multivariate_normal(mean=mean, cov=D @ corr @ D).logpdf(traits).sum()
        return ll + np.log(np.linalg.det(corr))

    truth = [3, 10, -1, 0, 0.7, -0.7, 0.5, 0.2, -0.3]
    outside = [[*truth[:6], 0.9, 0.9, -0.9], [*truth[:6], 1.2, 0, 0]]
    return Density(lnprob, (), points_near(truth, 0.1, *outside))
