"""CmdStan's side of odes.py: NUTS with a dense metric, and the solver that suits each problem.

CmdStan is found as CmdStanPy finds it, as by the variable CMDSTAN. Programs are built once.
"""

import os
import time
from pathlib import Path

import cmdstanpy
import numpy as np
import odes_cases as cases

BUILDS = Path(__file__).with_name("__pycache__") / "stan"

PROGRAMS = {
    "lotka_volterra": """
functions {
  vector slope(real t, vector y, vector k) {
    return [(k[1] - k[2] * y[2]) * y[1], (k[4] * y[1] - k[3]) * y[2]]';
  }
}
data {
  int N; array[N] real ts; vector[2] y_init; array[N] vector[2] y; real rtol; real atol;
}
parameters {
  vector<lower=0>[4] theta; vector<lower=0>[2] z_init; vector<lower=0>[2] sigma;
}
model {
  array[N] vector[2] later = ode_rk45_tol(slope, z_init, 0, ts, rtol, atol, 2000, theta);
  theta ~ normal([1, 0.05, 1, 0.05], [0.5, 0.05, 0.5, 0.05]);
  z_init ~ lognormal(log(10), 1);
  sigma ~ lognormal(-1, 1);
  y_init ~ lognormal(log(z_init), sigma);
  for (k in 1:2) y[:, k] ~ lognormal(log(later[:, k]), sigma[k]);
}
""",
    "robertson": """
functions {
  vector slope(real t, vector y, vector k) {
    real slow = k[1] * y[1], fast = k[2] * square(y[2]), back = k[3] * y[2] * y[3];
    return [back - slow, slow - back - fast, fast]';
  }
}
data {
  int N; array[N] real ts; array[N] vector[3] y; vector[4] prior; vector[3] units;
  real rtol; real atol;
}
parameters {
  vector<lower=0>[3] rates; real<lower=0> sigma;
}
model {
  array[N] vector[3] fitted = ode_bdf_tol(slope, [1, 0, 0]', 0, ts, rtol, atol, 2000, rates);
  rates ~ lognormal(prior[1:3], 1);
  sigma ~ lognormal(prior[4], 1);
  for (n in 1:N) y[n] ~ normal(fitted[n] .* units, sigma);
}
""",
}


def built(name):
    """The model, and the seconds that it took to build, now or when it was built."""
    source, timing = BUILDS / f"{name}.stan", BUILDS / f"{name}.seconds"
    BUILDS.mkdir(parents=True, exist_ok=True)
    is_new = not (timing.exists() and source.read_text() == PROGRAMS[name])
    if is_new:
        source.write_text(PROGRAMS[name])
    started = time.perf_counter()
    model = cmdstanpy.CmdStanModel(
        stan_file=source, stanc_options={"O1": True}, cpp_options={"STAN_NO_RANGE_CHECKS": True}
    )
    if is_new:
        timing.write_text(str(time.perf_counter() - started))
    return model, float(timing.read_text())


def sample(folder, name, seed):
    case, data, (model, compiling) = cases.CASES[name], cases.load_data(folder, name), built(name)
    data |= {"N": len(data["ts"]), "rtol": case.rtol, "atol": case.atol}
    started = time.perf_counter()
    fit = model.sample(
        data | {"units": cases.ROBERTSON_UNITS},
        chains=cases.CHAINS,
        parallel_chains=min(cases.CHAINS, os.cpu_count()),
        seed=seed + 1,
        inits=case.start,
        iter_warmup=case.warmup,
        iter_sampling=case.draws,
        metric="dense_e",
        step_size=0.01,
        show_progress=False,
    )
    seconds = time.perf_counter() - started
    draws = {key: fit.stan_variable(key) for key in case.start}
    shaped = {k: np.reshape(x, (cases.CHAINS, -1, *x.shape[1:])) for k, x in draws.items()}
    return shaped, seconds, compiling


if __name__ == "__main__":
    cases.compete(sample)
