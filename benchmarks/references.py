"""Fits real posteriors at default settings on many seeds, and compares them with their references.

    POSTERIORS=FOLDER python benchmarks/references.py

The folder is that of posteriors.py. A fit matches if every mean and quantile is within 4.5 standard
errors. Each model's first fit is compiled afresh; the times are the longest over the seeds.
"""

import argparse
import os
import sys
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
os.environ["FERMIAC_CACHE"] = ""

from real_posteriors import NAMES, load, worst_error

import fermiac as fm


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=NAMES, default=NAMES)
    parser.add_argument("--seeds", type=int, default=20)
    options = parser.parse_args()
    print("| Posterior | Compiled | Matches | Worst error | Compiling, s | In all, s |")
    print("| --- | --- | ---: | ---: | ---: | ---: |")
    for name in options.only:
        logp, params, reference = load(name)
        errors, compiling, whole = [], [], []
        for seed in range(options.seeds):
            start = time.perf_counter()
            draws = fm.sample(logp, params, seed=seed)
            whole.append(time.perf_counter() - start)
            compiling.append(draws.seconds["compile"])
            errors.append(worst_error(draws, reference))
        matches = f"{sum(error < 4.5 for error in errors)} of {len(errors)}"
        figures = f"{max(errors):.1f} | {max(compiling):.2f} | {max(whole):.2f}"
        print(
            f"| {name} | {'yes' if draws.compiled else 'no'} | {matches} | {figures} |", flush=True
        )


if __name__ == "__main__":
    main()
