"""How often fm.integrate's 95% interval holds the truth, on Genz's families in 2 to 20 dimensions.

Every run has its own random integrand and goes to its goal, so the stopping rule is part of the
test. The goal is 93% to 98% pooled and 90% in each family; refusals are counted apart. The full
test is --runs 5040.
"""

import argparse
import itertools
import sys
from pathlib import Path

import numpy as np

import fermiac as fm

sys.path.append(str(Path(__file__).resolve().parents[1] / "tests"))
from genz import FAMILIES, instance

DIMENSIONS = (2, 3, 5, 8, 12, 20)
# The methods that converge as 1 / sqrt(n) get a looser goal, so that they finish.
RTOL = {"auto": 1e-3, "qmc": 1e-3, "vegas": 1e-3, "mean": 1e-2, "hit-or-miss": 2e-2}


def outcome(method: str, family: object, dimension: int, seed: int) -> float:
    """1 if the interval holds the truth, 0 if not, and NaN for a refusal."""
    rng = np.random.default_rng([seed, list(RTOL).index(method)])
    args, truth = instance(family, dimension, rng)
    limits = [(0, 1)] * dimension
    try:
        estimate = fm.integrate(
            family, limits, args=args, method=method, rtol=RTOL[method], seed=rng
        )
    except fm.ConvergenceError:
        return np.nan
    low, high = estimate.interval(0.95)
    return float(low <= truth <= high)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=216, help="for each method")
    parser.add_argument("--only", nargs="+", choices=RTOL, default=list(RTOL))
    options = parser.parse_args()
    names = [family.__name__.replace("_", " ") for family in FAMILIES]
    print(f"| Method | Runs | Refused | Pooled | {' | '.join(names)} |")
    print(f"| --- |{' ---: |' * (len(names) + 3)}")
    for method in options.only:
        cases = itertools.cycle(itertools.product(DIMENSIONS, FAMILIES))
        runs = zip(range(options.runs), cases, strict=False)
        held = np.array([outcome(method, family, d, seed) for seed, (d, family) in runs])
        shares = [held, *(held[i :: len(FAMILIES)] for i in range(len(FAMILIES)))]
        cells = [method, len(held), np.isnan(held).sum(), *(f"{np.nanmean(x):.1%}" for x in shares)]
        print(f"| {' | '.join(map(str, cells))} |", flush=True)


if __name__ == "__main__":
    main()
