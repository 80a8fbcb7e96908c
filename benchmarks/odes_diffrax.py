"""Diffrax's side of odes.py, under BlackJAX's NUTS with a dense metric, in float64.

The whole run is compiled ahead of time, and each chain has a thread, since Diffrax's implicit
solvers fail under `pmap`. The settings are the fastest that were tried: Dopri8 ties with Tsit5,
forward mode beats checkpointed reverse mode, and on the stiff problem full Newton iterations are
six times faster than the default chord method.
"""

import os
import time
from concurrent.futures import ThreadPoolExecutor

# By default XLA interprets all but tiny loops, which costs small models a factor of several.
os.environ["XLA_FLAGS"] = (
    "--xla_backend_extra_options=xla_cpu_small_while_loop_byte_threshold=100000000"
)
os.environ.update(JAX_CPU_ENABLE_ASYNC_DISPATCH="0", JAX_ENABLE_X64="1", EQX_ON_ERROR="off")

import blackjax
import diffrax
import jax
import jax.numpy as jnp
import numpy as np
import odes_cases as cases
import optimistix
from jax.flatten_util import ravel_pytree
from jax.scipy.stats import norm


def solve(slope, solver, y0, times, args, case):
    return diffrax.diffeqsolve(
        diffrax.ODETerm(slope),
        solver,
        0.0,
        times[-1],
        None,
        y0,
        args,
        saveat=diffrax.SaveAt(ts=times),
        stepsize_controller=diffrax.PIDController(case.rtol, case.atol),
        adjoint=diffrax.ForwardMode(),
        max_steps=2000,
        throw=False,
    ).ys


def lotka_volterra(logs, data, case):
    """Of the logarithms of the parameters, as is the next."""

    def slope(t, y, k):
        return jnp.stack([k[0] - k[1] * y[1], k[3] * y[0] - k[2]]) * y

    theta, start = jnp.exp(logs["theta"]), jnp.exp(logs["z_init"])
    later = solve(slope, diffrax.Dopri8(), start, jnp.asarray(data["ts"], float), theta, case)
    prior = norm.logpdf(theta, np.tile([1, 0.05], 2), np.tile([0.5, 0.05], 2)) + logs["theta"]
    prior = prior.sum() + norm.logpdf(logs["z_init"], np.log(10)).sum()
    prior += norm.logpdf(logs["sigma"], -1).sum()
    pelts, fitted = np.vstack([data["y_init"], data["y"]]), jnp.vstack([start, later])
    return prior + norm.logpdf(np.log(pelts), jnp.log(fitted), jnp.exp(logs["sigma"])).sum()


def robertson(logs, data, case):
    def slope(t, y, rates):
        return jnp.stack(cases.kinetics(y, t, rates))

    start, rates = jnp.array([1.0, 0.0, 0.0]), jnp.exp(logs["rates"])
    solver = diffrax.Kvaerno5(root_finder=optimistix.Newton(case.rtol, case.atol))
    y = solve(slope, solver, start, jnp.asarray(data["ts"]), rates, case)
    prior = norm.logpdf(jnp.append(logs["rates"], logs["sigma"]), data["prior"]).sum()
    return prior + norm.logpdf(data["y"], y * cases.ROBERTSON_UNITS, jnp.exp(logs["sigma"])).sum()


def log_density_of(folder, name):
    """With its gradient by forward mode, and the start and the way back from a vector."""
    data, case = cases.load_data(folder, name), cases.CASES[name]
    start, unravel = ravel_pytree({key: jnp.log(np.array(x)) for key, x in case.start.items()})

    def plain(x):
        return globals()[name](unravel(x), data, case)

    @jax.custom_jvp
    def log_density(x):
        return plain(x)

    @log_density.defjvp
    def _(primals, tangents):
        gradient, value = jax.jacfwd(lambda x: (plain(x),) * 2, has_aux=True)(*primals)
        return value, gradient @ tangents[0]

    return log_density, start, unravel


def sample(folder, name, seed):
    case, (log_density, start, unravel) = cases.CASES[name], log_density_of(folder, name)

    def run_chain(key):
        first, second = jax.random.split(key)
        warm_up = blackjax.window_adaptation(
            blackjax.nuts, log_density, is_mass_matrix_diagonal=False, initial_step_size=0.01
        )
        (state, tuning), _ = warm_up.run(first, start, case.warmup)
        step = blackjax.nuts(log_density, **tuning).step

        def draw(state, key):
            state = step(key, state)[0]
            return state, unravel(jnp.exp(state.position))

        return jax.lax.scan(draw, state, jax.random.split(second, case.draws))[1]

    keys = list(jax.random.split(jax.random.key(seed), cases.CHAINS))
    began = time.perf_counter()
    compiled = jax.jit(run_chain).lower(keys[0]).compile()
    started = time.perf_counter()
    with ThreadPoolExecutor(cases.CHAINS) as pool:
        chains = list(pool.map(lambda key: jax.block_until_ready(compiled(key)), keys))
    seconds = time.perf_counter() - started
    draws = {key: np.stack([chain[key] for chain in chains]) for key in case.start}
    return draws, seconds, started - began


if __name__ == "__main__":
    cases.compete(sample)
