"""nutpie's side of hard_posteriors.py: PyMC models compiled by Numba.

Each chain has a thread, so that all have come about as far if the run is stopped.
"""

import time

import hard_posteriors_cases as cases
import numpy as np
import nutpie
import pyarrow
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pymc.distributions import transforms
from pymc.initial_point import make_initial_point_fn
from threadpoolctl import threadpool_limits

ADAPTATIONS = {"diagonal": "diag", "low-rank": "low_rank"}


def normal_logp(x, scale, count):
    """Of `count` normal values about zero, with one logarithm for them all."""
    return -0.5 * pt.sum(x**2) / scale**2 - count * pt.log(scale)


def effects(name, loc, scale, size, centred):
    """Normal effects, which are the model's own parameters."""
    if centred:
        return pm.Normal(name, loc, scale, shape=size)
    return pm.Deterministic(name, loc + scale * pm.Normal(f"{name}_raw", shape=size))


def scaled(name, loc, scale, size, centred):
    """Normal effects, whose standardised values are the model's own parameters."""
    if not centred:
        return loc + scale * pm.Normal(name, shape=size)
    values = pm.Normal(f"{name}_scaled", loc, scale, shape=size)
    pm.Deterministic(name, (values - loc) / scale)
    return values


def eight_schools_centered(data, centred):
    theta = effects("theta", pm.Normal("mu", 0, 5), pm.HalfCauchy("tau", 5), data["J"], centred)
    pm.Normal("y", theta, data["sigma"], observed=data["y"])


def radon_intercept_centered(data, centred):
    mean, spread = pm.Normal("mu_alpha", 0, 10), pm.HalfNormal("sigma_alpha")
    alpha, beta = (
        effects("alpha", mean, spread, data["J"], centred),
        pm.Normal("beta", 0, 10, shape=2),
    )
    slopes = beta[0] * data["log_uppm"] + beta[1] * data["floor_measure"]
    residuals = data["log_radon"] - alpha[data["county_idx"] - 1] - slopes
    pm.Potential("y", normal_logp(residuals, pm.HalfNormal("sigma_y"), data["N"]))


def seeds_centered(data, centred):
    c = effects("c", 0, pm.HalfCauchy("sigma", 1), data["I"], centred)
    logits = pt.dot(data["X"], pm.Normal("alpha", shape=4)) + c - c.mean()
    pm.Potential("y", pt.sum(data["n"] * logits - data["N"] * pt.softplus(logits)))


def rats(data, centred):
    alpha, beta = (
        effects(
            key, pm.Normal(f"mu_{key}", 0, 100), pm.HalfFlat(f"sigma_{key}"), data["N"], centred
        )
        for key in ("alpha", "beta")
    )
    residuals = data["y"] - alpha[:, None] - beta[:, None] * data["x"]
    pm.Potential("y", normal_logp(residuals, pm.HalfFlat("sigma_y"), data["Npts"]))


def butterfly_occupancy(data, centred):
    visits, sites, seen, species = (data[key] for key in "KJnS")
    alpha, beta = pm.Cauchy("alpha", 0, 2.5), pm.Cauchy("beta", 0, 2.5)
    omega, rho = pm.Beta("omega", 2, 2), pm.Uniform("rho", -1, 1)
    pm.Potential("rho_prior", pt.log1p(-(rho**2)))
    sigma = pm.HalfCauchy("sigma", 2.5, shape=2)
    u = effects("u", 0, sigma[0], species, centred)
    given_u = rho * sigma[1] / sigma[0] * u, sigma[1] * pt.sqrt(1 - rho**2)
    v = effects("v", *given_u, species, centred)
    pm.Deterministic("uv", pt.stack([u, v], axis=1))
    present = -pt.softplus(-alpha - u)
    unnoticed = present - visits * pt.softplus(beta + v)
    missed = pt.logaddexp(unnoticed, present - alpha - u)
    known = data["sites"] * unnoticed[:seen] + (sites - data["sites"]) * missed[:seen]
    known += data["sightings"] * (beta + v[:seen]) + pt.log(omega)
    unknown = pt.log1p(omega * pt.expm1(sites * missed[seen:]))
    pm.Potential("y", known.sum() + unknown.sum())


def bym2(data, centred):
    size = data["N"]
    beta0, sigma, rho = pm.Normal("beta0"), pm.HalfNormal("sigma"), pm.Beta("rho", 0.5, 0.5)
    spatial = sigma * pt.sqrt(rho / data["scaling_factor"])
    if centred:
        phi = pm.Deterministic("phi", pm.Flat("phi_scaled", shape=size) / spatial)
        pm.Potential("phi_scale", -size * pt.log(spatial))
    else:
        phi = pm.Flat("phi", shape=size)
    steps = phi[data["node1"] - 1] - phi[data["node2"] - 1]
    pm.Potential("field", -0.5 * (pt.sum(steps**2) + (phi.sum() / (0.001 * size)) ** 2))
    risk = scaled("theta", beta0 + spatial * phi, sigma * pt.sqrt(1 - rho), size, centred)
    pm.Potential("y", pt.sum(data["y"] * risk - data["E"] * pt.exp(risk)))


def sv_centered(data, centred):
    size = len(data["y"])
    mu, phi, sigma = pm.Cauchy("mu", 0, 10), pm.Uniform("phi", -1, 1), pm.HalfCauchy("sigma", 5)
    stationary = sigma / pt.sqrt(1 - phi**2)
    if centred:
        h = pm.Flat("h", shape=size)
        pm.Potential("first", normal_logp(h[0] - mu, stationary, 1))
        pm.Potential("later", normal_logp(h[1:] - mu - phi * (h[:-1] - mu), sigma, size - 1))
    else:  # a cumulative sum for the recursion; it overflows below phi = 0.5, where there's no mass
        shocks = pm.Normal("h_raw", shape=size) * pt.where(np.arange(size), sigma, stationary)
        powers = pt.exp(np.arange(size) * pt.log(phi))
        h = pm.Deterministic("h", mu + powers * pt.cumsum(shocks / powers))
    pm.Potential("y", -0.5 * pt.sum(h + data["y"] ** 2 * pt.exp(-h)))


def accel_gp(data, centred):
    def curve(suffix, basis, roots):
        sd = pm.HalfStudentT(f"sd{suffix}", nu=3, sigma=36)
        length = pm.InverseGamma(f"length{suffix}", 1.124909, 0.0177)
        decay = pt.exp(-0.25 * (length * roots[:, 0]) ** 2)
        scales = sd * pt.sqrt(np.sqrt(2 * np.pi) * length) * decay
        return pt.dot(basis, scaled(f"z{suffix}", 0, scales, len(roots), centred))

    mean = pm.StudentT("intercept", nu=3, mu=-13, sigma=36)
    mean += curve("", data["Xgp_1"], data["slambda_1"])
    log_sd = pm.StudentT("intercept_s", nu=3, mu=0, sigma=10)
    log_sd += curve("_s", data["Xgp_sigma_1"], data["slambda_sigma_1"])
    pm.Potential("y", -pt.sum(log_sd + 0.5 * ((data["Y"] - mean) * pt.exp(-log_sd)) ** 2))


def election88(data, centred):
    sigma = pm.Uniform("sigma", 0, 100, shape=5)
    logits = pt.dot(data["X"], pm.Normal("beta", 0, 100, shape=5))
    for k, (key, level) in enumerate(data["levels"].items()):
        logits += effects(key, 0, sigma[k], data["sizes"][key], centred)[level]
    pm.Potential("y", pt.sum(data["yes"] * logits - data["asked"] * pt.softplus(logits)))


def uk_drivers(data, centred):
    """The level is centred in both forms, since it presses against its bounds."""
    size = data["n"]
    increasing = transforms.Ordered(positive=True)
    sigma = pm.HalfStudentT("sigma", nu=4, sigma=1, shape=3, default_transform=increasing)
    mu = pm.Uniform("mu", *data["bounds"], shape=size)
    pm.Potential("level", normal_logp(pt.diff(mu), sigma[1], size - 1))
    if centred:
        seasonal = pm.Flat("seasonal", shape=size)
        totals = pt.concatenate([[0.0], pt.cumsum(seasonal)])
        pm.Potential("years", normal_logp(totals[12:] - totals[:-12], sigma[0], size - 11))
    else:  # a month differs from that of a year before as the sums over twelve months do
        first, years = pm.Flat("first", shape=11), sigma[0] * pm.Normal("years", shape=size - 11)
        changes = pt.concatenate([first, years[:1] - first.sum(), pt.diff(years)])
        seasonal = pm.Deterministic("seasonal", changes.reshape((-1, 12)).cumsum(axis=0).ravel())
    trend = pm.Flat("beta") * data["x"] + pm.Flat("lam") * data["w"]
    pm.Potential("y", normal_logp(data["y"] - mu - seasonal - trend, sigma[2], size))


def normal_mixture_k(data, centred):
    theta = pm.Dirichlet("theta", np.ones(data["K"]))
    mu, sigma = pm.Normal("mu", 0, 10, shape=data["K"]), pm.Uniform("sigma", 0, 10, shape=data["K"])
    squares = ((data["y"] - mu[:, None]) / sigma[:, None]) ** 2
    pm.Potential("y", pt.log(pt.dot(theta / sigma, pt.exp(-0.5 * squares))).sum())


def lda_k2(data, centred):
    theta = pm.Dirichlet("theta", np.ones((data["M"], 2)))
    phi = pm.Dirichlet("phi", np.ones((2, data["V"])))
    pm.Potential("y", pt.sum(data["counts"] * pt.log(pt.dot(theta, phi))))


def ovarian_horseshoe(data, centred):
    half = data["slab_df"] / 2
    slab = data["slab_scale"] ** 2 * pm.InverseGamma("caux", half, half)
    tau = pm.HalfCauchy("tau", 2 * data["scale_global"])
    local = tau * pm.HalfCauchy("lam", 1, shape=data["d"])
    beta = scaled("z", 0, local / pt.sqrt(1 + local**2 / slab), data["d"], centred)
    logits = pm.Normal("beta0", 0, data["scale_icept"]) + pt.dot(data["x_times_20"] / 20, beta)
    pm.Potential("y", pt.sum(data["y"] * logits - pt.softplus(logits)))


def build(folder, name, form):
    """The model, and the starts of its free variables."""
    data = cases.load_data(folder, name)
    with pm.Model(check_bounds=False) as model:
        globals()[name](data, form == cases.CENTRED)
    free = {variable.name for variable in model.free_RVs}
    return model, {key: x for key, x in cases.starts(name, data).items() if key in free}


def compiled_model(folder, name, form):
    model, start = build(folder, name, form)
    _, own = cases.parameters(folder, name)
    return nutpie.compile_pymc_model(model, freeze_model=True, initial_points=start, var_names=own)


def sample(folder, name, entry, seed, limit):
    draws, (_, own) = cases.CASES[name].draws, cases.parameters(folder, name)
    compiled = compiled_model(folder, name, entry.form)
    settings = {
        "chains": cases.CHAINS,
        "cores": cases.CHAINS,
        "seed": seed,
        "adaptation": ADAPTATIONS[entry.metric],
        "target_accept": entry.acceptance,
        "progress_bar": False,
        "return_raw_trace": True,  # conversion for ArviZ is no part of sampling
    }
    threadpool_limits(1)  # the chains already fill the cores
    nutpie.sample(compiled, tune=10, draws=1, maxdepth=2, **settings)  # this finishes compiling
    started, cpu = time.perf_counter(), time.process_time()
    sampler = nutpie.sample(compiled, tune=cases.WARMUP, draws=draws, blocking=False, **settings)
    try:
        trace = sampler.wait(timeout=limit)
    except TimeoutError:
        trace = sampler.abort()
    figures = {"seconds": time.perf_counter() - started, "cpu_seconds": time.process_time() - cpu}
    chains, reports = ([*map(pyarrow.record_batch, part)] for part in trace.get_arrow_trace())
    figures["gradients"] = sum(sum(report["n_steps"].tolist()) for report in reports)
    figures["divergences"] = sum(
        sum(report["diverging"][cases.WARMUP :].tolist()) for report in reports
    )
    return [
        {key: _array(chain[key][cases.WARMUP :], compiled.shapes[key]) for key in own}
        for chain in chains
    ], figures


def _array(column, shape):
    return np.asarray(column.flatten() if shape else column).reshape(-1, *shape)


def check(folder, name, form):
    logp, own = cases.parameters(folder, name)
    model, start = build(folder, name, form)
    free = model.free_RVs
    with pytensor.config.change_flags(mode="FAST_COMPILE"):
        point = make_initial_point_fn(
            model=model, overrides=start, jitter_rvs=set(free), return_transformed=False
        )
        terms = [pm.logp(variable, variable) for variable in free + model.observed_RVs]
        outputs = [sum(term.sum() for term in terms + model.potentials)]
        data = {variable: model.rvs_to_values[variable] for variable in model.observed_RVs}
        density = pytensor.function(free, outputs, givens=data)
        transform = pytensor.function(free, [model[key] for key in own], on_unused_input="ignore")
    return cases.density_error(
        logp,
        [point(seed) for seed in range(3)],
        lambda values: density(**values)[0],
        lambda values: dict(zip(own, transform(**values), strict=True)),
    )


if __name__ == "__main__":
    cases.compete(sample, check)
