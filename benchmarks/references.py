"""Fits real posteriors at default settings on many seeds, and compares them with their references.

    POSTERIORS=FOLDER python benchmarks/references.py [--hard]

The folder is that of posteriors.py; `--hard` takes the models of hard_posteriors.py. A fit is right
if every mean and quantile is within 4.5 standard errors. Where there is no reference, the first fit
that isn't refused stands in for one. Each model's first fit is compiled afresh. The figures are the
worst over the seeds; gradients are evaluations of any kind, over the least bulk ESS.
"""

import argparse
import os
import sys
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
os.environ["FERMIAC_CACHE"] = ""

import hard_posteriors_cases as hard
import numpy as np
from posteriors_cases import description
from real_posteriors import FOLDER, NAMES, load, worst_error

import fermiac as fm

QUANTILES = {"q05": 0.05, "q50": 0.5, "q95": 0.95}


def summary(x):
    quantiles = {key: np.quantile(x, share, axis=(0, 1)) for key, share in QUANTILES.items()}
    return {"mean": x.mean(axis=(0, 1)), "sd": x.std(axis=(0, 1)), **quantiles}


def least(sizes):
    return min(np.min(size) for size in sizes.values())


def row(name, group, seeds):
    logp, params, reference = load(name, group)
    reference_ess = description(FOLDER, name, group).get("reference_ess", 10_000)
    errors, gradients, compiled, compiling, whole = [], [], [], [], []
    for seed in range(seeds):
        start = time.perf_counter()
        try:
            fit = fm.sample(logp, params, seed=seed)
        except (fm.ConvergenceError, fm.InputError):
            continue
        finally:
            whole.append(time.perf_counter() - start)
        draws = fm.Draws(hard.one_labelling(name, {key: fit[key] for key in params}))
        if reference is None:
            reference = {key: summary(draws[key]) for key in params}
            reference_ess = min(least(draws.ess_bulk), least(draws.ess_tail))
        errors.append(worst_error(draws, reference, reference_ess))
        gradients.append(fit.evaluations / least(draws.ess_bulk))
        compiled.append(fit.compiled)
        compiling.append(fit.seconds["compile"])
    right = sum(error < 4.5 for error in errors)
    counts = [sum(compiled), right, seeds - len(errors), len(errors) - right]
    worst = [
        format(max(figures), style) if figures else ""
        for figures, style in [(errors, ".1f"), (gradients, ",.0f"), (compiling, ".2f")]
    ]
    return [name, *map(str, counts), *worst, f"{max(whole):.2f}"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=[*NAMES, *hard.CASES])
    parser.add_argument("--hard", action="store_true", help="all the hard posteriors")
    parser.add_argument("--seeds", type=int, default=20)
    options = parser.parse_args()
    print(
        "| Posterior | Compiled | Right | Refused | Wrong | Worst error "
        "| Gradients per effective draw | Compiling, s | In all, s |"
    )
    print("| --- |" + " ---: |" * 8)
    for name in options.only or (hard.CASES if options.hard else NAMES):
        cells = row(name, hard.GROUP if name in hard.CASES else "models", options.seeds)
        print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
