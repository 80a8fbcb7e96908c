"""A hierarchical model: the effect of coaching in eight schools (data from Rubin 1981)."""

import numpy as np

import fermiac as fm

effect = np.array([28.0, 8, -3, 7, -1, 1, 18, 12])
error = np.array([15.0, 10, 16, 11, 9, 11, 10, 18])


def logp(mu, tau, z):
    prior = -0.5 * (mu / 5) ** 2 - np.log1p((tau / 5) ** 2) - 0.5 * np.sum(z**2)
    return prior - 0.5 * np.sum(((effect - (mu + tau * z)) / error) ** 2)


params = {"mu": fm.real(), "tau": fm.positive(), "z": fm.real(8)}

if __name__ == "__main__":
    draws = fm.sample(logp, params, seed=1)
    print(draws.summary())
    # For its picture: draws.plot().figure.savefig("eight_schools.png")
