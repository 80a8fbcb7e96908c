"""JAX's side of gpu.py. Each run is compiled ahead of time, as one program."""

import time

import gpu_cases
import jax
import jax.numpy as jnp
import numpyro
import posteriors_cases as cases
import posteriors_numpyro as models
from numpyro.infer import MCMC, NUTS

WARMUP = 300


def timed(function, device, seed):
    jax.config.update("jax_platforms", device)  # an error if there is no such device
    jax.config.update("jax_enable_x64", True)
    key = jax.random.key(seed)
    compiled = jax.jit(function).lower(key).compile()
    started = time.perf_counter()
    result = jax.block_until_ready(compiled(key))
    return result, time.perf_counter() - started


def sample(device, seed, chains, folder, name):
    numpyro.enable_validation(False)
    data = cases.load_data(folder, name)

    def run(key):
        mcmc = MCMC(
            NUTS(lambda: getattr(models, name)(data), dense_mass=True),
            num_warmup=WARMUP,
            num_samples=gpu_cases.DRAWS,
            num_chains=chains,
            chain_method="vectorized",
            progress_bar=False,
        )
        mcmc.run(key)
        return mcmc.get_samples(group_by_chain=True)

    return timed(run, device, seed)


def integrate(device, seed, batch, points):
    def run(key):
        def add(i, total):
            x = jax.random.uniform(jax.random.fold_in(key, i), (batch, 8))
            return total + jax.vmap(lambda x: jnp.exp(-x @ x))(x).sum()

        return jax.lax.fori_loop(0, points // batch, add, 0.0) / points

    value, seconds = timed(run, device, seed)
    return float(value), seconds


if __name__ == "__main__":
    gpu_cases.compete(sample, integrate)
