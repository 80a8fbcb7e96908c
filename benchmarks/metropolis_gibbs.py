"""Metropolis steps per second beside BlackJAX, and Gibbs sweeps per second beside JAGS.

Both sides use every core and keep one step in THIN; compiling and warm-up are left out. BlackJAX
gets the best of several chain counts. fermiac's time includes its diagnostics. JAGS must be on the
path (Debian's `jags`), and runs as one process for each core.
"""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import harness
import numpy as np

THIN = 100
CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
JAX_CHAINS = (16, 256, 4096)
WALKS = {"normal-2": (2, 1.7, 2e8), "schools-10": (10, 0.5, 4e7), "logistic-5": (5, 0.15, 3e6)}
"""Dimensions, the walk's scale, and how many steps fermiac takes in all."""
HIERARCHIES = {"groups-8": (8, 5, 1e7), "groups-100": (100, 10, 1e6)}
"""Groups, observations in each, and how many sweeps fermiac takes in all."""

JAGS_MODEL = """model {
  for (j in 1:J) {
    theta[j] ~ dnorm(mu, tau)
    for (i in 1:N) { y[j, i] ~ dnorm(theta[j], noise) }
  }
  mu ~ dnorm(0, 0.01)
  tau ~ dgamma(1, 1)
  noise ~ dgamma(1, 1)
}"""


def density(case, xp):
    """One source for both contestants: `xp` is NumPy or jax.numpy."""
    effects = np.array([28.0, 8, -3, 7, -1, 1, 18, 12])
    errors = np.array([15.0, 10, 16, 11, 9, 11, 10, 18])
    rng = np.random.default_rng(0)
    design = rng.normal(size=(200, 5))
    signs = np.where(design.sum(axis=1) / 2 + rng.logistic(size=200) > 0, 1.0, -1.0)

    def normal(x):
        return -(x[0] ** 2 - x[0] * x[1] + x[1] ** 2) / 1.5

    def schools(x):
        mu, tau, z = 5 * x[0], xp.exp(x[1]), x[2:]
        prior = -0.5 * x[0] ** 2 - xp.log1p((tau / 5) ** 2) + x[1] - 0.5 * xp.sum(z**2)
        return prior - 0.5 * xp.sum(((effects - mu - tau * z) / errors) ** 2)

    def logistic(x):
        return -0.5 * xp.sum(x**2) - xp.sum(xp.logaddexp(0, -signs * (design @ x)))

    return {"normal-2": normal, "schools-10": schools, "logistic-5": logistic}[case]


def observations(case):
    groups, each, _ = HIERARCHIES[case]
    rng = np.random.default_rng(0)
    return 3 + rng.normal(size=(groups, 1)) + rng.normal(size=(groups, each))


def fermiac_rate(logp, params, method, steps):
    import fermiac as fm

    draws = fm.sample(logp, params, method=method, draws=2000, thin=int(steps / 32_000), seed=1)
    return draws.chains * draws.draws * int(steps / 32_000) / draws.seconds["sampling"], draws


def fermiac_walk(case):
    import fermiac as fm

    size, scale, steps = WALKS[case]
    method = fm.Metropolis(scale=scale)
    rate, draws = fermiac_rate(density(case, np), np.zeros(size), method, steps)
    harness.reply(rate=rate, mean=draws["x"][..., 0].mean())


def blackjax_walk(case):
    os.environ["XLA_FLAGS"] = f"--xla_force_host_platform_device_count={CORES}"
    import blackjax
    import jax

    jax.config.update("jax_enable_x64", True)
    size, scale, steps = WALKS[case]
    walk = blackjax.normal_random_walk(density(case, jax.numpy), scale)
    rates = []
    for chains in JAX_CHAINS:
        draws = max(int(steps / 40 / chains / THIN), 1)

        def chain(key, draws=draws):
            def step(state, key):
                return walk.step(key, state)[0], None

            def draw(state, key):
                state = jax.lax.scan(step, state, jax.random.split(key, THIN))[0]
                return state, state.position

            start = walk.init(jax.numpy.zeros(size))
            return jax.lax.scan(draw, start, jax.random.split(key, draws))[1]

        keys = jax.random.split(jax.random.key(1), (CORES, max(chains // CORES, 1)))
        run = jax.pmap(jax.vmap(chain)).lower(keys).compile()
        started = time.perf_counter()
        positions = np.asarray(run(keys))
        rates.append(positions[..., 0].size * THIN / (time.perf_counter() - started))
        if chains == JAX_CHAINS[0]:
            mean = positions[..., 0].mean()
    harness.reply(rate=max(rates), mean=mean)


def fermiac_gibbs(case):
    import fermiac as fm

    y = observations(case)
    groups, each = y.shape

    def logp(theta, mu, tau, noise):
        above = 0.5 * groups * np.log(tau) - 0.5 * tau * np.sum((theta - mu) ** 2)
        below = 0.5 * y.size * np.log(noise) - 0.5 * noise * np.sum((y - theta[:, None]) ** 2)
        return above + below - 0.005 * mu**2 - tau - noise

    def draw_theta(rng, mu, tau, noise):
        precision = tau + each * noise
        return rng.normal((tau * mu + noise * y.sum(axis=1)) / precision, precision**-0.5)

    def draw_mu(rng, theta, tau):
        precision = 0.01 + groups * tau
        return rng.normal(tau * theta.sum() / precision, precision**-0.5)

    def draw_tau(rng, theta, mu):
        return rng.gamma(1 + groups / 2, 1 / (1 + 0.5 * np.sum((theta - mu) ** 2)))

    def draw_noise(rng, theta):
        return rng.gamma(1 + y.size / 2, 1 / (1 + 0.5 * np.sum((y - theta[:, None]) ** 2)))

    params = {
        "theta": fm.real(groups),
        "mu": fm.real(),
        "tau": fm.positive(),
        "noise": fm.positive(),
    }
    method = fm.Gibbs({"theta": draw_theta, "mu": draw_mu, "tau": draw_tau, "noise": draw_noise})
    rate, draws = fermiac_rate(logp, params, method, HIERARCHIES[case][2])
    harness.reply(rate=rate, mean=draws["mu"].mean())


def jags_gibbs(case):
    """The time of a run of no sweeps is taken off."""
    y, sweeps = observations(case), int(HIERARCHIES[case][2] / 20)
    values = ", ".join(map(str, y.ravel("F")))
    data = f"J <- {len(y)}\nN <- {y.shape[1]}\ny <- structure(c({values}), .Dim = c{y.shape})\n"

    def seconds(folder, sweeps):
        for i in range(CORES):
            (folder / f"{i}.jags").write_text(
                'model in "model"\ndata in "data"\ncompile\ninitialize\nupdate 200\n'
                f"monitor mu, thin({THIN})\nupdate {sweeps}\ncoda *, stem(out{i})\n"
            )
        started = time.perf_counter()
        commands = [["jags", f"{i}.jags"] for i in range(CORES)]
        for process in [
            subprocess.Popen(c, cwd=folder, stdout=subprocess.DEVNULL) for c in commands
        ]:
            process.wait()
        return time.perf_counter() - started

    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "model").write_text(JAGS_MODEL)
        (folder / "data").write_text(data)
        overhead = seconds(folder, 1)
        rate = CORES * sweeps / (seconds(folder, sweeps) - overhead)
        harness.reply(rate=rate, mean=np.loadtxt(folder / "out0chain1.txt")[:, 1].mean())


def race(title, cases, contestants, repeats):
    rows = {}
    for case in cases:
        runs = [
            {name: harness.run(py, __file__, job, case) for name, (py, job) in contestants.items()}
            for _ in range(repeats)
        ]
        means = [answer["mean"] for answer in runs[0].values()]
        if np.ptp(means) > 0.1:
            raise RuntimeError(f"the contestants disagree about {case}: their means are {means}")
        rows[case] = harness.medians([{k: v["rate"] for k, v in run.items()} for run in runs])
    if rows:
        harness.print_ratios(title, rows, higher_is_better=True)


def main():
    options = harness.options(__doc__, [*WALKS, *HIERARCHIES]).parse_args()
    walks, hierarchies = ([c for c in options.only if c in kind] for kind in (WALKS, HIERARCHIES))
    if hierarchies and not shutil.which("jags"):
        sys.exit("jags is not on the path; install it, or choose other cases with --only")
    ours, peers = sys.executable, walks and harness.peer_python(options.peers)
    contestants = {"fermiac": (ours, "fermiac_walk"), "BlackJAX": (peers, "blackjax_walk")}
    race("Metropolis steps per second (goal 10x)", walks, contestants, options.repeats)
    contestants = {"fermiac": (ours, "fermiac_gibbs"), "JAGS": (ours, "jags_gibbs")}
    race("Gibbs sweeps per second (goal 5x)", hierarchies, contestants, options.repeats)


JOBS = {job.__name__: job for job in (fermiac_walk, blackjax_walk, fermiac_gibbs, jags_gibbs)}

if __name__ == "__main__":
    if sys.argv[1:2] and sys.argv[1] in JOBS:
        JOBS[sys.argv[1]](sys.argv[2])
    else:
        main()
