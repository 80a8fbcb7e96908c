"""NumPyro's side of hard_posteriors.py: NUTS in float64, compiled ahead of time.

Each chain advances a block of steps at a time, so that it can be stopped. It has a thread and a
device of its own, since one device runs one program at a time.
"""

import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import hard_posteriors_cases as cases
import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from jax.flatten_util import ravel_pytree
from jax.nn import log_sigmoid, softplus
from numpyro import deterministic, factor, handlers
from numpyro.distributions import biject_to, constraints
from numpyro.infer import NUTS, init_to_feasible, util
from posteriors_numpyro import configure

BLOCK = 100  # steps; it divides every length of warm-up and sampling


def normal(name, loc=0.0, scale=1.0, shape=()):
    return numpyro.sample(name, dist.Normal(loc, scale).expand(shape))


def flat(name, support=constraints.real, shape=()):
    return numpyro.sample(name, dist.ImproperUniform(support, (), shape))


def observe(y, loc, scale):
    numpyro.sample("y", dist.Normal(loc, scale), obs=y)


def effects(name, loc, scale, size, centred):
    """Normal effects, which are the model's own parameters."""
    if centred:
        return normal(name, loc, scale, (size,))
    return deterministic(name, loc + scale * normal(f"{name}_raw", shape=(size,)))


def scaled(name, loc, scale, size, centred):
    """Normal effects, whose standardised values are the model's own parameters."""
    if not centred:
        return loc + scale * normal(name, shape=(size,))
    values = normal(f"{name}_scaled", loc, scale, (size,))
    deterministic(name, (values - loc) / scale)
    return values


def eight_schools_centered(data, centred):
    mu, tau = normal("mu", 0, 5), numpyro.sample("tau", dist.HalfCauchy(5))
    observe(data["y"], effects("theta", mu, tau, data["J"], centred), data["sigma"])


def radon_intercept_centered(data, centred):
    spread, noise = (numpyro.sample(key, dist.HalfNormal()) for key in ("sigma_alpha", "sigma_y"))
    alpha = effects("alpha", normal("mu_alpha", 0, 10), spread, data["J"], centred)
    beta = normal("beta", 0, 10, (2,))
    slopes = beta[0] * data["log_uppm"] + beta[1] * data["floor_measure"]
    observe(data["log_radon"], alpha[data["county_idx"] - 1] + slopes, noise)


def seeds_centered(data, centred):
    c = effects("c", 0, numpyro.sample("sigma", dist.HalfCauchy()), data["I"], centred)
    logits = jnp.dot(data["X"], normal("alpha", shape=(4,))) + c - c.mean()
    factor("y", jnp.sum(data["n"] * logits - data["N"] * softplus(logits)))


def rats(data, centred):
    alpha, beta = (
        effects(
            key,
            normal(f"mu_{key}", 0, 100),
            flat(f"sigma_{key}", constraints.positive),
            data["N"],
            centred,
        )
        for key in ("alpha", "beta")
    )
    lines = alpha[:, None] + beta[:, None] * data["x"]
    observe(data["y"], lines, flat("sigma_y", constraints.positive))


def butterfly_occupancy(data, centred):
    visits, sites, seen, species = (data[key] for key in "KJnS")
    alpha, beta = (numpyro.sample(key, dist.Cauchy(0, 2.5)) for key in ("alpha", "beta"))
    omega = numpyro.sample("omega", dist.Beta(2, 2))
    rho = flat("rho", constraints.interval(-1, 1))
    factor("rho_prior", jnp.log1p(-(rho**2)))
    sigma = numpyro.sample("sigma", dist.HalfCauchy(2.5).expand([2]))
    u = effects("u", 0, sigma[0], species, centred)
    given_u = rho * sigma[1] / sigma[0] * u, sigma[1] * jnp.sqrt(1 - rho**2)
    v = effects("v", *given_u, species, centred)
    deterministic("uv", jnp.stack([u, v], axis=1))
    present = log_sigmoid(alpha + u)
    unnoticed = present - visits * softplus(beta + v)
    missed = jnp.logaddexp(unnoticed, present - alpha - u)
    known = data["sites"] * unnoticed[:seen] + (sites - data["sites"]) * missed[:seen]
    known += data["sightings"] * (beta + v[:seen]) + jnp.log(omega)
    unknown = jnp.logaddexp(jnp.log1p(-omega), jnp.log(omega) + sites * missed[seen:])
    factor("y", known.sum() + unknown.sum())


def bym2(data, centred):
    size = data["N"]
    beta0, sigma = normal("beta0"), numpyro.sample("sigma", dist.HalfNormal())
    rho = numpyro.sample("rho", dist.Beta(0.5, 0.5))
    spatial = sigma * jnp.sqrt(rho / data["scaling_factor"])
    if centred:
        phi = deterministic("phi", flat("phi_scaled", shape=(size,)) / spatial)
        factor("phi_scale", -size * jnp.log(spatial))
    else:
        phi = flat("phi", shape=(size,))
    steps = phi[data["node1"] - 1] - phi[data["node2"] - 1]
    factor("field", -0.5 * (jnp.sum(steps**2) + (phi.sum() / (0.001 * size)) ** 2))
    risk = scaled("theta", beta0 + spatial * phi, sigma * jnp.sqrt(1 - rho), size, centred)
    factor("y", jnp.sum(data["y"] * risk - data["E"] * jnp.exp(risk)))


def sv_centered(data, centred):
    size = len(data["y"])
    mu, sigma = (
        numpyro.sample("mu", dist.Cauchy(0, 10)),
        numpyro.sample("sigma", dist.HalfCauchy(5)),
    )
    phi = numpyro.sample("phi", dist.Uniform(-1, 1))
    stationary = sigma / jnp.sqrt(1 - phi**2)
    if centred:
        h = flat("h", shape=(size,))
        factor("first", dist.Normal(mu, stationary).log_prob(h[0]))
        factor("later", dist.Normal(mu + phi * (h[:-1] - mu), sigma).log_prob(h[1:]).sum())
    else:
        shocks = normal("h_raw", shape=(size,)) * jnp.where(np.arange(size), sigma, stationary)
        _, path = jax.lax.scan(lambda last, shock: (phi * last + shock,) * 2, 0.0, shocks)
        h = deterministic("h", mu + path)
    factor("y", -0.5 * jnp.sum(h + data["y"] ** 2 * jnp.exp(-h)))


def accel_gp(data, centred):
    def curve(suffix, basis, roots):
        sd = numpyro.sample(f"sd{suffix}", dist.FoldedDistribution(dist.StudentT(3, 0, 36)))
        length = numpyro.sample(f"length{suffix}", dist.InverseGamma(1.124909, 0.0177))
        decay = jnp.exp(-0.25 * (length * roots[:, 0]) ** 2)
        scales = sd * jnp.sqrt(np.sqrt(2 * np.pi) * length) * decay
        return jnp.dot(basis, scaled(f"z{suffix}", 0, scales, len(roots), centred))

    mean = numpyro.sample("intercept", dist.StudentT(3, -13, 36))
    mean += curve("", data["Xgp_1"], data["slambda_1"])
    log_sd = numpyro.sample("intercept_s", dist.StudentT(3, 0, 10))
    log_sd += curve("_s", data["Xgp_sigma_1"], data["slambda_sigma_1"])
    factor("y", -jnp.sum(log_sd + 0.5 * ((data["Y"] - mean) * jnp.exp(-log_sd)) ** 2))


def election88(data, centred):
    sigma = numpyro.sample("sigma", dist.Uniform(0, 100).expand([5]))
    logits = jnp.dot(data["X"], normal("beta", 0, 100, (5,)))
    for k, (key, level) in enumerate(data["levels"].items()):
        logits += effects(key, 0, sigma[k], data["sizes"][key], centred)[level]
    factor("y", jnp.sum(data["yes"] * logits - data["asked"] * softplus(logits)))


def uk_drivers(data, centred):
    """The level is centred in both forms, since it presses against its bounds."""
    size = data["n"]
    sigma = flat("sigma", constraints.positive_ordered_vector, (3,))
    factor("sigma_prior", dist.StudentT(4).log_prob(sigma).sum())
    mu = flat("mu", constraints.interval(*data["bounds"]), (size,))
    factor("level", dist.Normal(0, sigma[1]).log_prob(jnp.diff(mu)).sum())
    if centred:
        seasonal = flat("seasonal", shape=(size,))
        years = sum(seasonal[k : size - 11 + k] for k in range(12))
        factor("years", dist.Normal(0, sigma[0]).log_prob(years).sum())
    else:  # a month differs from that of a year before as the sums over twelve months do
        first, years = flat("first", shape=(11,)), sigma[0] * normal("years", shape=(size - 11,))
        changes = jnp.concatenate([first, years[:1] - first.sum(), jnp.diff(years)])
        seasonal = deterministic("seasonal", changes.reshape(-1, 12).cumsum(axis=0).ravel())
    trend = flat("beta") * data["x"] + flat("lam") * data["w"]
    observe(data["y"], mu + seasonal + trend, sigma[2])


def normal_mixture_k(data, centred):
    theta = numpyro.sample("theta", dist.Dirichlet(np.ones(data["K"])))
    mu = normal("mu", 0, 10, (data["K"],))
    sigma = numpyro.sample("sigma", dist.Uniform(0, 10).expand([data["K"]]))
    squares = ((data["y"] - mu[:, None]) * (1 / sigma[:, None])) ** 2
    factor("y", jnp.log(jnp.dot(theta / sigma, jnp.exp(-0.5 * squares))).sum())


def lda_k2(data, centred):
    theta = flat("theta", constraints.simplex, (data["M"], 2))
    phi = flat("phi", constraints.simplex, (2, data["V"]))
    factor("y", jnp.sum(data["counts"] * jnp.log(theta[:, :1] * phi[0] + theta[:, 1:] * phi[1])))


def ovarian_horseshoe(data, centred):
    half = data["slab_df"] / 2
    slab = data["slab_scale"] ** 2 * numpyro.sample("caux", dist.InverseGamma(half, half))
    tau = numpyro.sample("tau", dist.HalfCauchy(2 * data["scale_global"]))
    local = tau * numpyro.sample("lam", dist.HalfCauchy().expand([data["d"]]))
    beta = scaled("z", 0, local * jax.lax.rsqrt(1 + local**2 / slab), data["d"], centred)
    logits = normal("beta0", 0, data["scale_icept"]) + jnp.dot(data["x_times_20"] / 20, beta)
    factor("y", jnp.sum(data["y"] * logits - softplus(logits)))


def build(folder, name, form):
    """The model, and a function that draws a start on the unconstrained scale as nutpie does."""
    configure(cases.CHAINS)
    data = cases.load_data(folder, name)
    model = partial(globals()[name], data, form == cases.CENTRED)

    def start(key):
        rough = handlers.substitute(handlers.seed(model, 0), cases.starts(name, data))
        sites = handlers.trace(handlers.substitute(rough, substitute_fn=init_to_feasible))
        centre = {
            label: biject_to(site["fn"].support).inv(jnp.asarray(site["value"], float))
            for label, site in sites.get_trace().items()
            if site["type"] == "sample" and not site["is_observed"]
        }
        vector, unravel = ravel_pytree(centre)
        return unravel(vector + jax.random.uniform(key, vector.shape, minval=-1))

    return model, start


def sample(folder, name, entry, seed, limit):
    draws, (_, own) = cases.CASES[name].draws, cases.parameters(folder, name)
    model, start = build(folder, name, entry.form)
    kernel = NUTS(
        potential_fn=partial(util.potential_energy, model, (), {}),
        dense_mass=entry.metric == "dense",
        target_accept_prob=entry.acceptance,
    )

    def begin(key):
        first, second = jax.random.split(key)
        return kernel.init(first, cases.WARMUP, start(second))

    def step(state, _):
        state = kernel.sample(state, (), {})
        values = util.constrain_fn(model, (), {}, state.z, return_deterministic=True)
        return state, ({key: values[key] for key in own}, state.num_steps, state.diverging)

    def compile_chain(key, device):
        key = jax.device_put(key, device)
        initialise = jax.jit(begin).lower(key).compile()
        return key, initialise, jax.jit(take_block).lower(initialise(key)).compile()

    def run_chain(chain):
        key, initialise, advance = chain
        state, blocks = initialise(key), []
        while len(blocks) * BLOCK < cases.WARMUP + draws:
            state, block = jax.block_until_ready(advance(state))
            blocks.append(block)
            if time.perf_counter() > deadline:
                break
        return blocks

    take_block = partial(jax.lax.scan, step, length=BLOCK)
    keys = jax.random.split(jax.random.key(seed), cases.CHAINS)
    chains = list(map(compile_chain, keys, jax.devices()))
    started, cpu = time.perf_counter(), time.process_time()
    deadline = started + limit
    with ThreadPoolExecutor(cases.CHAINS) as threads:
        runs = list(threads.map(run_chain, chains))
    figures = {"seconds": time.perf_counter() - started, "cpu_seconds": time.process_time() - cpu}
    runs = [jax.tree.map(lambda *parts: np.concatenate(parts), *blocks) for blocks in runs]
    figures["gradients"] = sum(int(steps.sum()) for _, steps, _ in runs)
    figures["divergences"] = sum(int(diverged[cases.WARMUP :].sum()) for *_, diverged in runs)
    return [{key: x[cases.WARMUP :] for key, x in kept.items()} for kept, *_ in runs], figures


def check(folder, name, form):
    logp, own = cases.parameters(folder, name)
    model, start = build(folder, name, form)
    point = jax.jit(lambda seed: util.constrain_fn(model, (), {}, start(jax.random.key(seed))))
    density = jax.jit(lambda values: util.log_density(model, (), {}, values)[0])

    @jax.jit
    def transform(values):
        sites = handlers.trace(handlers.substitute(model, values)).get_trace()
        return {key: sites[key]["value"] for key in own}

    points = [jax.device_get(point(seed)) for seed in range(3)]
    return cases.density_error(logp, points, density, lambda x: jax.device_get(transform(x)))


if __name__ == "__main__":
    cases.compete(sample, check)
