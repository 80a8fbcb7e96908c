"""The posteriors whose data are simulated: `SIMULATED[name]` is (data maker, NumPy model)."""

import numpy as np


def logistic_data(rows, columns):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, columns))
    logits = X @ rng.normal(0, 0.5, columns)
    return {"X": X, "y": rng.binomial(1, 1 / (1 + np.exp(-logits)))}


def logistic(data):
    X, y = data["X"], data["y"]

    def logp(beta):
        logits = X @ beta
        return np.sum(y * logits - np.logaddexp(0, logits)) - 0.5 * beta @ beta

    return logp, {"beta": ("real", (X.shape[1],))}


def hierarchy_data(groups=1996):
    rng = np.random.default_rng(0)
    group = rng.permutation(np.repeat(np.arange(groups), 5))
    x = rng.normal(size=len(group))
    y = 1 + 0.7 * rng.normal(size=groups)[group] + 0.5 * x + rng.normal(size=len(group))
    return {"groups": groups, "group": group, "x": x, "y": y}


def hierarchy(data):
    group, x, y = data["group"], data["x"], data["y"]

    def logp(mu, slope, tau, sigma, z):
        residual = y - (mu + tau * z)[group] - slope * x
        prior = -0.5 * (mu**2 / 25 + slope**2 / 25 + tau**2 + sigma**2 + z @ z)
        return prior - len(y) * np.log(sigma) - 0.5 * np.sum((residual / sigma) ** 2)

    kinds = {"mu": "real", "slope": "real", "tau": "positive", "sigma": "positive"}
    return logp, {
        **{name: (kind, ()) for name, kind in kinds.items()},
        "z": ("real", data["groups"]),
    }


def many_schools_data(schools=1998):
    rng = np.random.default_rng(0)
    errors = rng.uniform(0.5, 2, schools)
    return {"y": rng.normal(rng.normal(0.3, 0.8, schools), errors), "sigma": errors}


def many_schools(data):
    y, errors = data["y"], data["sigma"]

    def logp(mu, tau, z):
        prior = -0.5 * (mu**2 / 25 + tau**2 + z @ z)
        return prior - 0.5 * np.sum(((y - mu - tau * z) / errors) ** 2)

    return logp, {"mu": ("real", ()), "tau": ("positive", ()), "z": ("real", len(y))}


def gaussian_process_data():
    rng = np.random.default_rng(0)
    x = np.sort(rng.uniform(0, 20, 200))
    y = np.sin(x) + 0.5 * np.cos(2.3 * x) + 0.3 * rng.normal(size=len(x))
    return {"squares": (x[:, None] - x) ** 2, "y": y}


def gaussian_process(data):
    squares, y = data["squares"], data["y"]

    def logp(length, amplitude, noise):
        K = amplitude**2 * np.exp(-0.5 * squares / length**2) + noise**2 * np.eye(len(y))
        L = np.linalg.cholesky(K)
        w = np.linalg.solve(L, y)
        prior = -0.5 * ((length / 2) ** 2 + (amplitude / 2) ** 2 + noise**2)
        return prior - 0.5 * w @ w - np.sum(np.log(np.diag(L)))

    return logp, dict.fromkeys(("length", "amplitude", "noise"), ("positive", ()))


SIMULATED = {
    "logistic": (lambda: logistic_data(1000, 25), logistic),
    "large_logistic": (lambda: logistic_data(100_000, 50), logistic),
    "hierarchy": (hierarchy_data, hierarchy),
    "many_schools": (many_schools_data, many_schools),
    "gaussian_process": (gaussian_process_data, gaussian_process),
}
