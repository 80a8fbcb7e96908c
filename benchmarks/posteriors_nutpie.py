"""nutpie's side of posteriors.py: PyMC models compiled by Numba, with the low-rank metric."""

import time

import numpy as np
import nutpie
import posteriors_cases as cases
import pyarrow
import pymc as pm
from pymc.distributions import transforms


def eight_schools_noncentered(data):
    z = pm.Normal("z", shape=len(data["y"]))
    mu = pm.Normal("mu", 0, 5)
    tau = pm.HalfCauchy("tau", 5)
    pm.Normal("y", mu + tau * z, data["sigma"], observed=data["y"])


def kidiq_momiq(data):
    beta = pm.Flat("beta", shape=2)
    sigma = pm.HalfCauchy("sigma", 2.5)
    pm.Normal("y", beta[0] + beta[1] * data["mom_iq"], sigma, observed=data["kid_score"])


def sblrc_blr(data):
    beta = pm.Normal("beta", 0, 10, shape=data["X"].shape[1])
    sigma = pm.HalfNormal("sigma", 10)
    pm.Normal("y", pm.math.dot(data["X"], beta), sigma, observed=data["y"])


def diamonds(data):
    X = data["X"][:, 1:] - data["X"][:, 1:].mean(axis=0)
    b = pm.Normal("b", shape=X.shape[1])
    intercept = pm.StudentT("intercept", nu=3, mu=8, sigma=10)
    sigma = pm.HalfStudentT("sigma", nu=3, sigma=10)
    pm.Normal("y", intercept + pm.math.dot(X, b), sigma, observed=data["Y"])


def arK(data):
    lags, y = cases.lagged(data["y"], data["K"])
    alpha = pm.Normal("alpha", 0, 10)
    beta = pm.Normal("beta", 0, 10, shape=data["K"])
    sigma = pm.HalfCauchy("sigma", 2.5)
    pm.Normal("y", alpha + pm.math.dot(lags, beta), sigma, observed=y)


def low_dim_gauss_mix(data):
    mu = pm.Normal("mu", 0, 2, shape=2, transform=transforms.ordered)
    sigma = pm.HalfNormal("sigma", 2, shape=2)
    theta = pm.Beta("theta", 5, 5)
    first, second = (pm.logp(pm.Normal.dist(mu[k], sigma[k]), data["y"]) for k in range(2))
    either = pm.math.logaddexp(pm.math.log(theta) + first, pm.math.log(1 - theta) + second)
    pm.Potential("y", either.sum())


def logistic(data):
    beta = pm.Normal("beta", shape=data["X"].shape[1])
    pm.Bernoulli("y", logit_p=pm.math.dot(data["X"], beta), observed=data["y"])


large_logistic = logistic


def hierarchy(data):
    mu, slope = pm.Normal("mu", 0, 5), pm.Normal("slope", 0, 5)
    tau, sigma = pm.HalfNormal("tau"), pm.HalfNormal("sigma")
    z = pm.Normal("z", shape=data["groups"])
    pm.Normal("y", (mu + tau * z)[data["group"]] + slope * data["x"], sigma, observed=data["y"])


def many_schools(data):
    mu, tau = pm.Normal("mu", 0, 5), pm.HalfNormal("tau")
    z = pm.Normal("z", shape=len(data["y"]))
    pm.Normal("y", mu + tau * z, data["sigma"], observed=data["y"])


def gaussian_process(data):
    length, amplitude = pm.HalfNormal("length", 2), pm.HalfNormal("amplitude", 2)
    noise, size = pm.HalfNormal("noise"), len(data["y"])
    K = amplitude**2 * pm.math.exp(-0.5 * data["squares"] / length**2) + noise**2 * np.eye(size)
    pm.MvNormal("y", np.zeros(size), cov=K, observed=data["y"])


def sample(folder, name, seed, long):
    with pm.Model(check_bounds=False) as model:
        globals()[name](cases.load_data(folder, name))
    # PyMC would start the ordered means equal, which is outside their support.
    start = {"mu": np.array([-1.0, 1.0])} if name == "low_dim_gauss_mix" else None
    compiled = nutpie.compile_pymc_model(model, freeze_model=True, initial_points=start)
    settings = {
        "chains": cases.PEER_CHAINS,
        "seed": seed,
        "low_rank_modified_mass_matrix": name not in cases.WIDE,  # there the diagonal is faster
        "save_warmup": False,
        "progress_bar": False,
        "return_raw_trace": True,  # conversion for ArviZ is no part of sampling
    }
    if long:
        nutpie.sample(compiled, tune=10, draws=1, **settings)  # first calls finish compiling
    count = cases.peer_draws(name, long)
    started = time.perf_counter()
    trace = nutpie.sample(compiled, draws=count, **settings)
    seconds = time.perf_counter() - started
    chains = [pyarrow.record_batch(chain) for chain in trace.get_arrow_trace()[0]]
    draws = {
        variable.name: np.array([chain[variable.name][-count:].tolist() for chain in chains])
        for variable in model.free_RVs
    }
    return draws, seconds


if __name__ == "__main__":
    cases.compete(sample)
