"""A model written for emcee, unedited: the dip of a transit in a simulated light curve.

With emcee, the call would be

    sampler = emcee.EnsembleSampler(32, 4, log_probability, args=(t, flux, error))
    sampler.run_mcmc(walkers, 5000)
"""

import matplotlib.pyplot as plt
import numpy as np

import fermiac as fm


def model(theta, t):
    depth, middle, width, _ = theta
    return 1 - depth * np.exp(-0.5 * ((t - middle) / width) ** 2)


def log_prior(theta):
    depth, middle, width, log_jitter = theta
    if 0 < depth < 0.1 and -1 < middle < 1 and 0.01 < width < 1 and -9 < log_jitter < -3:
        return 0.0
    return -np.inf


def log_likelihood(theta, t, flux, error):
    variance = error**2 + np.exp(2 * theta[3])
    return -0.5 * np.sum((flux - model(theta, t)) ** 2 / variance + np.log(variance))


def log_probability(theta, t, flux, error):
    lp = log_prior(theta)
    if not np.isfinite(lp):
        return -np.inf
    return lp + log_likelihood(theta, t, flux, error)


rng = np.random.default_rng(1)
truth = np.array([0.02, 0.1, 0.15, np.log(0.003)])
t, error = np.linspace(-1, 1, 200), np.full(200, 0.002)
flux = rng.normal(model(truth, t), np.hypot(error, np.exp(truth[3])))
walkers = truth + 1e-4 * rng.normal(size=(32, 4))

draws = fm.sample(log_probability, walkers, args=(t, flux, error), seed=1)
print(draws.summary())

names = ["depth", "middle", "width", "log jitter"]
fm.Draws({name: draws["x"][..., i] for i, name in enumerate(names)}).plot("corner")
plt.show()
