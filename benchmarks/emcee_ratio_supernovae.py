"""Fits of a flat universe to simulated supernovae, with one call of `quad` for each distance."""

import numpy as np
from scipy.integrate import quad

SPEED_OF_LIGHT = 299792.458  # km/s
COUNT = 200


def inverse_hubble(z, omega_m):
    return 1 / np.sqrt(omega_m * (1 + z) ** 3 + 1 - omega_m)


def inverse_hubble_w(z, omega_m, w):
    return 1 / np.sqrt(omega_m * (1 + z) ** 3 + (1 - omega_m) * (1 + z) ** (3 * (1 + w)))


def distance_moduli(redshifts, h0, integrand, *args):
    comoving = np.array([quad(integrand, 0, z, args=args)[0] for z in redshifts])
    return 5 * np.log10((1 + redshifts) * SPEED_OF_LIGHT / h0 * comoving) + 25


def cosmological_constant(theta, z, moduli, errors):
    h0, omega_m, scatter = theta
    if not (50 < h0 < 100 and 0 < omega_m < 1 and 0 < scatter < 1):
        return -np.inf
    residuals = moduli - distance_moduli(z, h0, inverse_hubble, omega_m)
    variances = errors**2 + scatter**2
    return -0.5 * np.sum(residuals**2 / variances + np.log(variances))


def dark_energy(theta, z, moduli, errors):
    """Harder: the integrand has a general power, and the posterior is a thin, curved ridge."""
    h0, omega_m, w = theta
    if not (50 < h0 < 100 and 0 < omega_m < 1 and -3 < w < 0):
        return -np.inf
    residuals = moduli - distance_moduli(z, h0, inverse_hubble_w, omega_m, w)
    return -0.5 * np.sum(residuals**2 / (errors**2 + 0.1**2))


def simulated():
    """Redshifts, distance moduli and their errors, which leave out an intrinsic scatter of 0.1."""
    rng = np.random.default_rng(0)
    z, errors = np.sort(rng.uniform(0.02, 1.4, COUNT)), rng.uniform(0.05, 0.15, COUNT)
    moduli = rng.normal(distance_moduli(z, 70, inverse_hubble, 0.3), np.hypot(errors, 0.1))
    return z, moduli, errors


# Each log density, its true parameters, and about how well they are known.
MODELS = {
    "supernovae": (cosmological_constant, [70, 0.3, 0.1], [1, 0.03, 0.01]),
    "supernovae_w": (dark_energy, [70, 0.3, -1], [1, 0.05, 0.2]),
}
