"""Calls on an object that is already set up, and short jobs, beside SciPy and NumPy.

Each time is the best of a few in one process, so that no import or compilation counts. The peers'
lines check nothing, and fermiac's fixed costs show here as nowhere else.
"""

import math
import timeit
import types

import harness
import numpy as np
from scipy import integrate, stats
from scipy.stats.sampling import NumericalInversePolynomial

import fermiac as fm


def by_hand(n):
    """Self-normalised importance sampling: the means, and their errors."""
    x = np.random.default_rng(1).normal(0, 1.1, (n, 10))
    logs = np.einsum("ij,ij->i", x, x) * (0.5 / 1.1**2 - 0.5)
    weights = np.exp(logs - logs.max())
    weights /= weights.sum()
    return weights @ x, np.sqrt(weights**2 @ (x - weights @ x) ** 2)


def by_importance(n):
    proposal = stats.norm(0, 1.1)
    weighted = fm.importance(lambda x: -0.5 * x @ x, np.zeros(10), proposal=proposal, n=n, seed=1)
    return weighted.expect(lambda x: x)


def cases():
    """Each case's call, and its peer's."""

    def quartic(x):
        return math.exp(-(x**4))

    ours = fm.Inversion(pdf=quartic)
    theirs = NumericalInversePolynomial(types.SimpleNamespace(pdf=quartic))
    u = np.random.default_rng(0).random(10**7)
    return {
        "sample 100": (lambda: ours.sample(100), lambda: theirs.rvs(100)),
        "sample 1e4": (lambda: ours.sample(10**4), lambda: theirs.rvs(10**4)),
        "sample 1e6": (lambda: ours.sample(10**6), lambda: theirs.rvs(10**6)),
        "ppf 1e4": (lambda: ours.ppf(u[: 10**4]), lambda: theirs.ppf(u[: 10**4])),
        "ppf 1e7": (lambda: ours.ppf(u), lambda: theirs.ppf(u)),
        "importance 1e6": (lambda: by_importance(10**6), lambda: by_hand(10**6)),
        "integrate 1-D": (
            lambda: fm.integrate(quartic, (0, 2), seed=1),
            lambda: integrate.quad(quartic, 0, 2),
        ),
    }


def main():
    calls = cases()
    options = harness.options(__doc__, calls, repeats=7, peers=False).parse_args()
    rows = {
        case: {
            name: 1000 * min(timeit.repeat(call, number=1, repeat=options.repeats))
            for name, call in zip(("fermiac", "Peer"), calls[case], strict=True)
        }
        for case in options.only
    }
    harness.print_ratios("Milliseconds", rows, higher_is_better=False)


if __name__ == "__main__":
    main()
