"""The questions that markov.py asks, each as fermiac and as the users of its peers would put it.

A question is a function of the matrix that makes the chain and answers. Libraries are imported on
first use, so that a fresh process pays for its own alone.
"""

import functools
import sys
from importlib import import_module
from pathlib import Path

import numpy as np

sys.path.append(str(Path(__file__).resolve().parents[1] / "tests"))
module = functools.cache(import_module)


def ours(P):
    return module("fermiac").MarkovChain(P)


def theirs(P):
    return module("quantecon").MarkovChain(P)


def dense(size):
    return np.random.default_rng(0).dirichlet(np.ones(size), size)


def autoregression(size):
    """A persistent AR(1) process on a grid, as economists make them. It mixes slowly."""
    x = np.linspace(-4, 4, size)
    weights = np.exp(-((x - 0.95 * x[:, None]) ** 2) / (2 * (1 - 0.95**2)))
    return weights / weights.sum(axis=1, keepdims=True)


def trapped(size):
    """Its last two states absorb."""
    return np.vstack([dense(size)[:-2], np.eye(size)[-2:]])


def graph(size):
    chains, rng = module("chains"), np.random.default_rng(0)
    return chains.from_flows(chains.shuffles(size, rng), rng.uniform(1, 2, size))


def grid(size):
    return module("chains").tandem(round(size**0.5), 0.25, 0.35, 0.4)


def line(size):
    return module("chains").walk(size, 0.3, 0.31)


def observed(length):
    return np.random.default_rng(0).integers(20, size=length)


def solve(inner, right):
    """(I - inner) x = right by LU, which loses small entries."""
    size = inner.shape[0]
    if isinstance(inner, np.ndarray):
        return np.linalg.solve(np.eye(size) - inner, right)
    system = (module("scipy.sparse").eye_array(size) - inner).tocsc()
    return module("scipy.sparse.linalg").spsolve(system, right)


def stepped(P, steps):
    law, backwards = np.eye(1, P.shape[0])[0], P.T
    for _ in range(steps):
        law = backwards @ law
    return law


def gap(P):
    if isinstance(P, np.ndarray):
        return 1 - np.sort(abs(np.linalg.eigvals(P)))[-2]
    return 1 - abs(module("scipy.sparse.linalg").eigs(P, 2, tol=1e-8)[0]).min()


def simulation(paths, steps):
    return {
        "fermiac": lambda P: ours(P).simulate(steps, start=0, paths=paths, seed=1),
        "QuantEcon": lambda P: theirs(P).simulate_indices(steps + 1, 0, paths, random_state=1),
    }


GTH = {
    "fermiac": lambda P: ours(P).stationary(),
    "QuantEcon": lambda P: theirs(P).stationary_distributions[0],
    "gth_solve": lambda P: module("quantecon").gth_solve(P),
}
SPARSE_LAW = {
    "fermiac": GTH["fermiac"],
    "SciPy": lambda P: solve(P[1:, 1:].T, P[[0], 1:].toarray()[0]),
}
HITTING = {
    "fermiac": lambda P: ours(P).hitting_time(0),
    "SciPy": lambda P: solve(P[1:, 1:], np.ones(P.shape[0] - 1)),
}
ABSORPTION = {
    "fermiac": lambda P: ours(P).absorption(),
    "SciPy": lambda P: solve(P[:-2, :-2], P[:-2, -2:]),
}
CLASSES = {
    "fermiac": lambda P: ours(P).classes,
    "QuantEcon": lambda P: theirs(P).communication_classes,
}
PERIOD = {"fermiac": lambda P: ours(P).period, "QuantEcon": lambda P: theirs(P).period}
POWER = {
    "fermiac": lambda P: ours(P).power(1000),
    "SciPy": lambda P: np.linalg.matrix_power(P, 1000),
}
LATER = {"fermiac": lambda P: ours(P).distribution(0, 200), "SciPy": lambda P: stepped(P, 200)}
GAP = {"fermiac": lambda P: ours(P).spectral_gap, "SciPy": gap}
FIT = {
    "fermiac": lambda x: module("fermiac").MarkovChain.fit(x),
    "QuantEcon": lambda x: module("quantecon.markov.estimate").estimate_mc(x),
}


def each(question, **sizes):
    makers = globals()
    return {f"{kind} {n:,}": (question, makers[kind], n) for kind in sizes for n in sizes[kind]}


def simulations(*shapes):
    return {
        f"{make.__name__} {n:,}, {paths:,} x {steps:,}": (simulation(paths, steps), make, n)
        for make, n, paths, steps in shapes
    }


CASES = {
    "stationary": each(GTH, dense=[3, 20, 50, 200, 500, 2000], autoregression=[200, 500]),
    "sparse": each(SPARSE_LAW, line=[100, 10**5], grid=[400, 40_000], graph=[3000]),
    "hitting": each(HITTING, dense=[5, 200, 2000], line=[10**5], grid=[40_000], graph=[3000]),
    "absorption": each(ABSORPTION, trapped=[5, 200, 2000]),
    "classes": each(CLASSES, dense=[5, 1000], trapped=[1000], graph=[10**5]),
    "period": each(PERIOD, dense=[5, 1000], graph=[10**5]),
    "power": each(POWER, dense=[5, 500], autoregression=[500]),
    "distribution": each(LATER, dense=[5, 1000], graph=[10**5]),
    "gap": each(GAP, dense=[5, 300, 1000], autoregression=[1000], graph=[3000]),
    "fit": each(FIT, observed=[1000, 10**6]),
    "simulate": simulations(
        (dense, 3, 1, 100),
        (dense, 3, 10_000, 1000),
        (dense, 3, 100, 100_000),
        (dense, 3, 1, 10**7),
        (dense, 50, 10_000, 1000),
        (dense, 50, 1, 10**7),
        (dense, 1000, 1, 1000),
        (dense, 1000, 10_000, 1000),
        (dense, 1000, 1, 10**7),
        (graph, 10**5, 1000, 1000),
    ),
}
