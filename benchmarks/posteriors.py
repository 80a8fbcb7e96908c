"""Times fermiac beside nutpie (low-rank metric) and NumPyro (dense metric) on seven posteriors.

    python benchmarks/posteriors.py POSTERIORS_FOLDER

The folder holds posteriordb's data as data/DATA.json, a NumPy density as models/NAME.py, and its
reference figures as models/NAME.json. The logistic regression, 1,000 rows by 25, is simulated.

Effective draws per second: ArviZ's least bulk ESS, over the time of warm-up and sampling. fermiac
runs to an ESS of 20,000; the peers run four chains of 5,000 draws. All means are checked.

Fresh process to answer: imports, compilation and sampling, with disk caches warm from the run
before. fermiac is at its defaults; the peers run four chains of 1,000 draws. A last table gives
the part of fermiac's time that goes on loading the data and the NumPy model, with its own imports.

`--only large_logistic hierarchy many_schools gaussian_process` times large simulated problems
instead, to an ESS of 4,000 against four chains of 1,000 draws. On the two with 2,000 parameters the
peers use a diagonal metric, which is their faster one there.
"""

import sys
import tempfile
from pathlib import Path

import harness
import judge
import posteriors_cases as cases


def measure(folder, name, pythons, seed):
    """Each sampler's effective draws per second, and its seconds from a fresh process."""
    seconds, fresh = {}, {}
    with tempfile.TemporaryDirectory() as scratch:
        files = {sampler: Path(scratch, f"{sampler}.npz") for sampler in pythons}
        for sampler, python in pythons.items():
            script = Path(__file__).with_name(f"posteriors_{sampler.lower()}.py")
            command = (python, script, folder, name, seed)
            seconds[sampler] = harness.run(*command, files[sampler])["seconds"]
            if name in cases.LARGE:
                continue
            if sampler != "nutpie" and seed == 0:
                harness.run(*command)  # a shorter run needs other code in the cache
            fresh[sampler] = harness.run(*command)["process_seconds"]
        if fresh:
            script = Path(__file__).with_name("posteriors_cases.py")
            fresh["model"] = harness.run(sys.executable, script, folder, name)["process_seconds"]
        verdicts = dict(zip(files, judge.verdicts(pythons["nutpie"], files.values()), strict=True))
    reference = cases.load_reference(folder, name) or verdicts["nutpie"]["moments"]
    for sampler, verdict in verdicts.items():
        judge.check_means(f"{sampler} on {name}", verdict["moments"], reference)
    return {sampler: verdicts[sampler]["ess"] / seconds[sampler] for sampler in pythons}, fresh


def main():
    parser = harness.options(__doc__, cases.NAMES + cases.LARGE)
    parser.set_defaults(only=cases.NAMES)
    parser.add_argument("folder", type=Path, help="the folder that holds data/ and models/")
    options = parser.parse_args()
    if not (options.folder / "models").is_dir():
        parser.error(f"{options.folder} has no models/ folder")
    peers = harness.peer_python(options.peers)
    pythons = {"fermiac": sys.executable, "nutpie": peers, "NumPyro": peers}
    rates, fresh = {}, {}
    for name in options.only:
        print(f"Timing {name}", file=sys.stderr)
        runs = [measure(options.folder, name, pythons, seed) for seed in range(options.repeats)]
        rates[name], fresh[name] = map(harness.medians, zip(*runs, strict=True))
    harness.print_ratios("Effective draws per second", rates, higher_is_better=True)
    if fresh := {name: row for name, row in fresh.items() if row}:
        title = "Seconds from a fresh process to the answer"
        loading = {name: row.pop("model") for name, row in fresh.items()}
        harness.print_ratios(title, fresh, higher_is_better=False)
        print("| Case | Seconds before fermiac is imported |\n| --- | ---: |")
        print("\n".join(f"| {name} | {seconds:.2f} |" for name, seconds in loading.items()))


if __name__ == "__main__":
    main()
