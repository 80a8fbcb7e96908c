"""The fermiac command beside the short script that a user would write instead.

Each time is from starting a process to its exit, with the output written, and is the best of
--repeats runs after one that warms every cache.
"""

import os
import shlex
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import harness
import numpy as np

MODEL = """
import fermiac as fm
params = {{"x": fm.real({size})}}
def logp(x):
    return -(x**2 / 2 + x**4 / 4).sum()
"""
NUMPYRO = """
import jax, numpy as np
from numpyro.infer import MCMC, NUTS
jax.config.update("jax_enable_x64", True)
jax.config.update("jax_compilation_cache_dir", "jax")
jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
run = MCMC(NUTS(potential_fn=lambda x: (x**2 / 2 + x**4 / 4).sum()), num_warmup=300,
           num_samples={draws}, progress_bar=False)
run.run(jax.random.key(1), init_params=np.zeros({size}))
run.print_summary()
x = np.asarray(run.get_samples())
"""
QUAD = """
import numpy as np
from scipy.integrate import quad
print(quad(lambda x: np.exp(-x**2), -np.inf, np.inf))
"""
VEGAS = """
import numpy as np, vegas
f = vegas.lbatchintegrand(lambda x: np.exp(-(x**2).sum(axis=1)))
integrator = vegas.Integrator([(-3, 3)] * 5)
integrator(f, nitn=5, neval=20_000)
print(integrator(f, nitn=1000, neval=200_000, rtol=1e-4))
"""
PINV = """
import math, types, numpy as np
from scipy.stats.sampling import NumericalInversePolynomial
density = types.SimpleNamespace(pdf=lambda x: math.exp(-x**4))
x = NumericalInversePolynomial(density, random_state=1).rvs({n})
print(x.mean(), x.std(), np.quantile(x, [0.05, 0.5, 0.95]))
"""
QUANTECON = """
import numpy as np, quantecon
chain = quantecon.MarkovChain(np.loadtxt("{size}.csv", delimiter=","))
print(chain.communication_classes, chain.period, chain.stationary_distributions)
"""
LAW_ALONE = """
import numpy as np
system = np.loadtxt("{size}.csv", delimiter=",").T - np.eye({size})
system[0] = 1
print(np.linalg.solve(system, np.eye(1, {size})[0]))
"""
PATH = "x = chain.simulate(3_000_001, 0, random_state=1)\n"
NPY = "np.save('out.npy', x)"
SAVETXT = "np.savetxt('out.csv', x, '%.17g', ',')"
ARROW = """
import pyarrow, pyarrow.csv
columns = list(x.reshape(len(x), -1).T)
pyarrow.csv.write_csv(pyarrow.table(columns, [str(i) for i in range(len(columns))]), "out.csv")
"""


def to_csv(script):
    return {"Usual script": script + SAVETXT, "With PyArrow": script + ARROW}


def chain(size):
    scripts = {"Usual script": QUANTECON, "LU, the law alone": LAW_ALONE}
    return f"markov {size}.csv", {name: text.format(size=size) for name, text in scripts.items()}


CASES = {
    "integrate, 1-D": ("integrate exp(-x^2) -inf inf", {"Usual script": QUAD}),
    "integrate, 5-D": (
        "integrate exp(-x1^2-x2^2-x3^2-x4^2-x5^2) --rtol 1e-4" + " -3 3" * 5,
        {"Usual script": VEGAS},
    ),
    "draw 1e4": ("draw exp(-x^4)", {"Usual script": PINV.format(n=10**4)}),
    "draw 1e7 to NPY": (
        "draw exp(-x^4) -n 1e7 --out out.npy",
        {"Usual script": PINV.format(n=10**7) + NPY},
    ),
    "draw 2e6 to CSV": ("draw exp(-x^4) -n 2e6 --out out.csv", to_csv(PINV.format(n=2 * 10**6))),
    "sample 3": ("sample 3.py", {"Usual script": NUMPYRO.format(size=3, draws=1500)}),
    "sample 100 to CSV": (
        "sample 100.py --chains 16 --draws 1250 --out out.csv",
        to_csv(NUMPYRO.format(size=100, draws=20_000)),
    ),
    "markov 3": chain(3),
    "markov 300": chain(300),
    "markov 1,500": chain(1500),
    "markov path 3e6 to CSV": (
        "markov 3.csv --simulate 3e6 --out out.csv",
        to_csv(QUANTECON.format(size=3) + PATH),
    ),
}


def write_input(folder, name):
    path = Path(folder, name)
    if path.suffix == ".py":
        path.write_text(MODEL.format(size=path.stem))
    elif path.suffix == ".csv":
        size = int(path.stem)
        np.savetxt(path, np.random.default_rng(0).dirichlet(np.ones(size), size), "%.17g", ",")


def seconds(command, folder, repeats):
    environment = {name: x for name, x in os.environ.items() if name not in harness.HANDICAPS}
    times = []
    for _ in range(1 + repeats):
        for output in Path(folder).glob("out.*"):
            output.unlink()
        started = time.perf_counter()
        process = subprocess.run(command, cwd=folder, env=environment, capture_output=True)
        times.append(time.perf_counter() - started)
        if process.returncode:
            raise RuntimeError(f"{shlex.join(command)} failed:\n{process.stderr.decode()}")
    return min(times[1:])


def main():
    options = harness.options(__doc__, CASES).parse_args()
    python, rows = os.path.abspath(harness.peer_python(options.peers)), {}
    with tempfile.TemporaryDirectory() as folder:
        for case in options.only:
            words, scripts = CASES[case][0].split(), CASES[case][1]
            write_input(folder, words[1])
            commands = {"fermiac": [sys.executable, "-m", "fermiac", *words, "--seed", "1"]}
            commands |= {name: [python, "-c", script] for name, script in scripts.items()}
            rows[case] = {name: seconds(c, folder, options.repeats) for name, c in commands.items()}
    harness.print_ratios("Fresh process to finished output, seconds", rows, higher_is_better=False)


if __name__ == "__main__":
    main()
