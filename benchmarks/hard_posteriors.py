"""Times fermiac beside nutpie and NumPyro on 13 hard posteriors.

    python benchmarks/hard_posteriors.py POSTERIORS_FOLDER --results FILE

The folder is that of posteriors.py, with the models in hard/. fermiac takes each NumPy density
unedited, at default settings; its whole time includes compiling. The peers have each model written
for them, centred and non-centred, and start near rough values. They run four chains, of 400 steps
of warm-up and enough draws for the best to approach fermiac's ESS. By default only the forms and
settings that can be the best are run.

Effective draws per second: ArviZ's least bulk ESS of the model's own parameters, over the time of
warm-up and sampling. A mixture's components are sorted first. A peer that is stopped at the limit
is credited with its draws so far. The lead is over the fastest peer, whether or not it converged.

A run has not converged if its R-hat is over 1.05, and is wrong if a mean is over 4.5 standard
errors from the reference. With no reference, the converged peer with the greatest ESS stands in.

references.py --hard counts fermiac's right answers on many seeds.
"""

import json
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import hard_posteriors_cases as cases
import harness
import judge
import numpy as np
from posteriors_cases import description

LARGEST_RHAT = 1.05  # converged chains pass 1.01 by chance somewhere among thousands of components
LARGEST_ERROR = 4.5  # standard errors, as in references.py
LARGEST_DENSITY_ERROR = 1e-8
OUR_LIMIT = 180  # seconds
GRACE = 120  # seconds beyond its limit, for a peer to compile and to stop


def script(sampler):
    return Path(__file__).with_name(f"hard_posteriors_{sampler.lower()}.py")


def measure(options, name, entry, seed):
    """One run's figures. The entry is "fermiac" or a peer's `Entry`."""
    if entry == "fermiac":
        command, timeout = [sys.executable, script(entry), options.folder, name, seed], OUR_LIMIT
    else:
        command = [options.peers, script(entry.peer), options.folder, name, entry, seed]
        limit = options.limit or cases.CASES[name].limit
        command, timeout = [*command, limit], limit + GRACE
    with tempfile.TemporaryDirectory() as scratch:
        file = Path(scratch, "draws.npz")
        try:
            run = harness.run(*command, file, timeout=timeout)
        except subprocess.TimeoutExpired:
            return {"outcome": "unfinished", "seconds": timeout}
        except RuntimeError as error:
            print(error, file=sys.stderr)
            return {"outcome": "failed"}
        if file.exists():
            run |= judge.verdicts(options.peers, [file])[0]
            run["ess"] /= run.get("share", 1)
    return run


def rate(run):
    """Zero with no draws, or with a component that never moved."""
    return float(np.nan_to_num(run["ess"] / run["seconds"])) if "ess" in run else 0.0


def has_converged(run):
    return run.get("rhat", np.inf) <= LARGEST_RHAT


def reference_for(folder, name, runs):
    """A run to compare with, or None."""
    about = description(folder, name, cases.GROUP)
    if about["reference"]:
        return {"moments": about["reference"], "ess": about["reference_ess"]}
    peers = [run for run in runs if run["entry"] != "fermiac" and has_converged(run)]
    return max(peers, key=lambda run: run["ess"], default=None)


def worst_error(run, reference):
    """The greatest gap between means, in standard errors of both sides together."""
    errors = []
    for name, theirs in reference["moments"].items():
        ours = run["moments"][name]
        variance = np.square(ours["sd"]) / run["ess"] + np.square(theirs["sd"]) / reference["ess"]
        errors.append(np.max(np.abs(np.subtract(ours["mean"], theirs["mean"])) / np.sqrt(variance)))
    return np.max(errors)


def verdict(run, reference):
    if run["outcome"] == "unfinished":
        return f"unfinished at {run['seconds']:.0f} s"
    if "ess" not in run:
        return run["outcome"]
    if not has_converged(run):
        word = "not converged"
    elif reference is None or reference is run:
        word = "converged"
    else:
        word = "right" if worst_error(run, reference) < LARGEST_ERROR else "wrong"
    return word + (", stopped early" if run["outcome"] == "stopped" else "")


def cells(runs, reference):
    """One entry's medians over its seeds, and all its verdicts."""

    def median(figure, needs="ess"):
        figures = [figure(run) for run in runs if needs in run]
        return statistics.median(figures) if figures else np.nan

    return {
        "rate": statistics.median(map(rate, runs)),
        "whole": median(lambda run: run["whole"], "whole"),
        "seconds": median(lambda run: run["seconds"], "seconds"),
        "ess": median(lambda run: run["ess"]),
        "gradients": median(lambda run: run["gradients"] / run["ess"]),
        "rhat": median(lambda run: run["rhat"]),
        "divergences": median(lambda run: run["divergences"], "divergences"),
        "verdict": "; ".join(sorted({verdict(run, reference) for run in runs})),
    }


def print_table(headings, rows):
    def text(cell, heading):
        if isinstance(cell, str):
            return cell
        if np.isnan(cell):
            return ""
        return f"{cell:.3f}" if heading == "R-hat" else harness.three_digits(cell)

    rules = ["---" if isinstance(cell, str) else "---:" for cell in rows[0]]
    for row in [headings, rules, *rows]:
        print(f"| {' | '.join(map(text, row, headings))} |")
    print()


def report(folder, names, results):
    """Print every entry, and then fermiac beside the fastest peer."""
    columns = {
        "seconds": "Seconds",
        "ess": "ESS",
        "rate": "ESS/s",
        "gradients": "Gradients per effective draw",
        "rhat": "R-hat",
        "divergences": "Divergences",
        "verdict": "Verdict",
    }
    every, leads = [], []
    for name in names:
        runs = [run for run in results if run["case"] == name]
        reference = reference_for(folder, name, runs)
        rows = {
            entry: cells([run for run in runs if run["entry"] == entry], reference)
            for entry in dict.fromkeys(run["entry"] for run in runs)
        }
        every += [[name, entry, *map(row.get, columns)] for entry, row in rows.items()]
        ours = rows.pop("fermiac", None)
        if ours and rows:
            entry, best = max(rows.items(), key=lambda item: item[1]["rate"])
            lead = ours["rate"] / best["rate"] if best["rate"] else np.nan
            figures = [ours[key] for key in ("verdict", "whole", "gradients", "rate")]
            leads.append([name, *figures, entry, best["verdict"], best["rate"], lead])
    if every:
        print_table(["Posterior", "Entry", *columns.values()], every)
    if leads:
        headings = ["Posterior", "fermiac", "Whole time, s", columns["gradients"], "ESS/s"]
        print_table([*headings, "Fastest peer", "Verdict", "ESS/s", "Lead"], leads)


def check_densities(options):
    for name in options.only:
        for peer in (peer for peer in cases.METRICS if peer in options.samplers):
            for form in cases.CASES[name].forms:
                error = harness.run(options.peers, script(peer), options.folder, name, form)[
                    "error"
                ]
                print(f"{name}, {peer}, {form}: relative error {error:.0e}", flush=True)
                if not error < LARGEST_DENSITY_ERROR:
                    sys.exit("That density is not the NumPy model's.")


def arguments():
    samplers = ["fermiac", *cases.METRICS]
    parser = harness.options(__doc__, list(cases.CASES))
    add = parser.add_argument
    add("folder", type=Path, help="the folder that holds data/ and hard/")
    add("--samplers", nargs="*", choices=samplers, default=samplers, help="those to run")
    add("--results", type=Path, help="a file that keeps each run; those in it are not run again")
    add("--again", action="store_true", help="replace the chosen runs in that file")
    add("--all", action="store_true", help="every form, metric and target acceptance")
    add("--limit", type=float, help="stop a peer after these seconds (default: mostly 45)")
    add("--check", action="store_true", help="only compare the peers' densities with NumPy's")
    options = parser.parse_args()
    if not (options.folder / cases.GROUP).is_dir():
        parser.error(f"{options.folder} has no {cases.GROUP}/ folder")
    options.peers = harness.peer_python(options.peers)
    return options


def main():
    options = arguments()
    if options.check:
        return check_densities(options)
    kept = options.results and options.results.exists()
    runs = map(json.loads, options.results.read_text().splitlines() if kept else [])
    results = {(run["case"], run["entry"], run["seed"]): run for run in runs}  # the last counts
    planned = [
        (name, entry, seed)
        for name in options.only
        for entry in ["fermiac", *cases.CASES[name].entries(options.all)]
        if str(entry).split()[0] in options.samplers
        for seed in range(options.repeats)
    ]
    for name, entry, seed in planned:
        key = name, str(entry), seed
        if key in results and results[key]["outcome"] != "failed" and not options.again:
            continue
        run = {"case": name, "entry": str(entry), "seed": seed}
        run = results[key] = run | measure(options, name, entry, seed)
        print(f"{name}, {entry}: {run['outcome']}, {rate(run):,.1f} ESS/s", file=sys.stderr)
        if options.results:
            with options.results.open("a") as file:
                print(json.dumps(run), file=file)
    return report(options.folder, options.only, results.values())


if __name__ == "__main__":
    main()
