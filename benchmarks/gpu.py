"""Times device="cuda" beside JAX on the same card, in float64.

    python benchmarks/gpu.py POSTERIORS_FOLDER --peers PYTHON

PYTHON has requirements.txt and a CUDA build of JAX; the folder is that of posteriors.py. Each side
is given its best of several batch sizes, and compilation is left out.

Posteriors: ArviZ's least bulk ESS over the time of warm-up and sampling, against NumPyro's NUTS
with vectorised chains. fermiac's time includes its own diagnostics. All means are checked. The goal
is 5x on eight schools and kidiq, and 1x on the logistic regression.

Integral: points per second for the plain mean of exp(-|x|²) on the 8-D cube, against `vmap`. The
goal is 3x.

`--cpu` rehearses it all without a GPU, at small sizes. Its figures say nothing about one.
"""

import math
import sys
import tempfile
from pathlib import Path

import harness
import judge
import posteriors_cases as cases

POSTERIORS = ("eight_schools_noncentered", "kidiq_momiq", "logistic", "diamonds")
INTEGRAL = (math.erf(1) * math.sqrt(math.pi) / 2) ** 8
CHAINS = {"cuda": (512, 4096, 32768), "cpu": (16,)}
BATCHES = {"cuda": (2**18, 2**21, 2**24), "cpu": (2**14,)}
POINTS = {"cuda": 2**34, "cpu": 2**22}


def contestant(who):
    return Path(__file__).with_name(f"gpu_{who.lower()}.py")


def draws_per_second(folder, name, device, pythons, seed):
    best, reference = dict.fromkeys(pythons, 0.0), cases.load_reference(folder, name)
    with tempfile.TemporaryDirectory() as scratch:
        file = Path(scratch, "draws.npz")
        for who, python in pythons.items():
            for chains in CHAINS[device]:
                run = harness.run(python, contestant(who), device, seed, chains, folder, name, file)
                [verdict] = judge.verdicts(pythons["JAX"], [file])
                reference = reference or verdict["moments"]
                judge.check_means(f"{who} on {name}", verdict["moments"], reference)
                best[who] = max(best[who], verdict["ess"] / run["share"] / run["seconds"])
    return best


def points_per_second(device, pythons, seed):
    best = dict.fromkeys(pythons, 0.0)
    for who, python in pythons.items():
        for batch in BATCHES[device][: 1 if who == "fermiac" else None]:  # it has no such setting
            run = harness.run(python, contestant(who), device, seed, batch, POINTS[device])
            if abs(run["value"] - INTEGRAL) > POINTS[device] ** -0.5:
                sys.exit(f"{who}: the integral is {run['value']}, not {INTEGRAL}")
            best[who] = max(best[who], POINTS[device] / run["seconds"])
    return best


def main():
    parser = harness.options(__doc__, (*POSTERIORS, "integral"))
    parser.add_argument("folder", type=Path, help="the folder that holds data/ and models/")
    parser.add_argument("--cpu", action="store_true", help="rehearse without a GPU")
    options = parser.parse_args()
    device, seeds = "cpu" if options.cpu else "cuda", range(options.repeats)
    pythons = {"JAX": harness.peer_python(options.peers), "fermiac": sys.executable}
    rates = {
        name: harness.medians(
            [draws_per_second(options.folder, name, device, pythons, seed) for seed in seeds]
        )
        for name in options.only
        if name in POSTERIORS
    }
    if rates:
        harness.print_ratios(
            f"Effective draws per second on {device}", rates, higher_is_better=True
        )
    if "integral" in options.only:
        row = harness.medians([points_per_second(device, pythons, seed) for seed in seeds])
        harness.print_ratios(f"Points per second on {device}", {"8-D": row}, higher_is_better=True)


if __name__ == "__main__":
    main()
