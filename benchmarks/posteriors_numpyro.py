"""NumPyro's side of posteriors.py: NUTS with a dense metric, in float64.

The whole run is compiled ahead of time, so that compilation can be left out of the rate and kept
in JAX's disk cache for the next process. Each chain has a device: on two cores that is as fast as
running two in turn on each core, and faster than vectorising them.
"""

import os
import time
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import posteriors_cases as cases
from numpyro.distributions import constraints
from numpyro.infer import MCMC, NUTS

CACHE = Path(__file__).with_name("__pycache__") / "jax"
WARMUP = 1000  # NumPyro has no default; this is Stan's and PyMC's


def eight_schools_noncentered(data):
    z = numpyro.sample("z", dist.Normal().expand([len(data["y"])]))
    mu = numpyro.sample("mu", dist.Normal(0, 5))
    tau = numpyro.sample("tau", dist.HalfCauchy(5))
    numpyro.sample("y", dist.Normal(mu + tau * z, data["sigma"]), obs=data["y"])


def kidiq_momiq(data):
    beta = numpyro.sample("beta", dist.ImproperUniform(constraints.real, (), (2,)))
    sigma = numpyro.sample("sigma", dist.HalfCauchy(2.5))
    line = beta[0] + beta[1] * data["mom_iq"]
    numpyro.sample("y", dist.Normal(line, sigma), obs=data["kid_score"])


def sblrc_blr(data):
    beta = numpyro.sample("beta", dist.Normal(0, 10).expand([data["X"].shape[1]]))
    sigma = numpyro.sample("sigma", dist.HalfNormal(10))
    numpyro.sample("y", dist.Normal(jnp.dot(data["X"], beta), sigma), obs=data["y"])


def diamonds(data):
    X = data["X"][:, 1:] - data["X"][:, 1:].mean(axis=0)
    b = numpyro.sample("b", dist.Normal().expand([X.shape[1]]))
    intercept = numpyro.sample("intercept", dist.StudentT(3, 8, 10))
    sigma = numpyro.sample("sigma", dist.FoldedDistribution(dist.StudentT(3, 0, 10)))
    numpyro.sample("y", dist.Normal(intercept + jnp.dot(X, b), sigma), obs=data["Y"])


def arK(data):
    lags, y = cases.lagged(data["y"], data["K"])
    alpha = numpyro.sample("alpha", dist.Normal(0, 10))
    beta = numpyro.sample("beta", dist.Normal(0, 10).expand([data["K"]]))
    sigma = numpyro.sample("sigma", dist.HalfCauchy(2.5))
    numpyro.sample("y", dist.Normal(alpha + jnp.dot(lags, beta), sigma), obs=y)


def low_dim_gauss_mix(data):
    mu = numpyro.sample("mu", dist.ImproperUniform(constraints.ordered_vector, (), (2,)))
    numpyro.factor("mu_prior", dist.Normal(0, 2).log_prob(mu).sum())
    sigma = numpyro.sample("sigma", dist.HalfNormal(2).expand([2]))
    theta = numpyro.sample("theta", dist.Beta(5, 5))
    first, second = (dist.Normal(mu[k], sigma[k]).log_prob(data["y"]) for k in range(2))
    numpyro.factor("y", jnp.logaddexp(jnp.log(theta) + first, jnp.log1p(-theta) + second).sum())


def logistic(data):
    beta = numpyro.sample("beta", dist.Normal().expand([data["X"].shape[1]]))
    numpyro.sample("y", dist.Bernoulli(logits=jnp.dot(data["X"], beta)), obs=data["y"])


large_logistic = logistic


def hierarchy(data):
    mu, slope = (numpyro.sample(name, dist.Normal(0, 5)) for name in ("mu", "slope"))
    tau, sigma = (numpyro.sample(name, dist.HalfNormal()) for name in ("tau", "sigma"))
    z = numpyro.sample("z", dist.Normal().expand([data["groups"]]))
    mean = (mu + tau * z)[data["group"]] + slope * data["x"]
    numpyro.sample("y", dist.Normal(mean, sigma), obs=data["y"])


def many_schools(data):
    mu, tau = numpyro.sample("mu", dist.Normal(0, 5)), numpyro.sample("tau", dist.HalfNormal())
    z = numpyro.sample("z", dist.Normal().expand([len(data["y"])]))
    numpyro.sample("y", dist.Normal(mu + tau * z, data["sigma"]), obs=data["y"])


def gaussian_process(data):
    length, amplitude = (numpyro.sample(k, dist.HalfNormal(2)) for k in ("length", "amplitude"))
    noise, size = numpyro.sample("noise", dist.HalfNormal()), len(data["y"])
    K = amplitude**2 * jnp.exp(-0.5 * data["squares"] / length**2) + noise**2 * jnp.eye(size)
    numpyro.sample("y", dist.MultivariateNormal(covariance_matrix=K), obs=data["y"])


def configure(devices):
    # By default XLA interprets all but tiny loops, which costs small models a factor of four.
    os.environ["XLA_FLAGS"] = (
        "--xla_backend_extra_options=xla_cpu_small_while_loop_byte_threshold=100000000"
    )
    numpyro.set_platform("cpu")
    numpyro.set_host_device_count(devices)
    numpyro.enable_x64()
    numpyro.enable_validation(False)
    cache = os.environ.get("JAX_COMPILATION_CACHE_DIR", str(CACHE))
    jax.config.update("jax_compilation_cache_dir", cache)
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)


def sample(folder, name, seed, long):
    configure(cases.PEER_CHAINS)
    data = cases.load_data(folder, name)
    warmup = WARMUP * 2 // 5 if name in cases.LARGE else WARMUP  # in step with the shorter run

    def run_chain(key):
        kernel = NUTS(lambda: globals()[name](data), dense_mass=name not in cases.WIDE)
        mcmc = MCMC(
            kernel, num_warmup=warmup, num_samples=cases.peer_draws(name, long), progress_bar=False
        )
        mcmc.run(key)
        return mcmc.get_samples()

    keys = jax.random.split(jax.random.key(seed), cases.PEER_CHAINS)
    compiled = jax.pmap(run_chain).lower(keys).compile()
    started = time.perf_counter()
    draws = jax.block_until_ready(compiled(keys))
    seconds = time.perf_counter() - started
    return {key: np.asarray(values) for key, values in draws.items()}, seconds


if __name__ == "__main__":
    cases.compete(sample)
