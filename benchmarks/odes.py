"""Times fermiac beside Diffrax under BlackJAX's NUTS, and CmdStan, on two models with ODEs.

    python benchmarks/odes.py POSTERIORS_FOLDER [--cmdstan FOLDER]

The folder is that of posteriors.py, and gives the Lotka-Volterra model and its data. Robertson's
stiff reaction is fitted to simulated data. All solve to the same tolerances. fermiac is given the
NumPy density, with its call of `odeint`; the peers have it written for them, and start in the bulk.

Effective draws per second: ArviZ's least bulk ESS, over the time of warm-up and sampling. fermiac
runs to as many effective draws as the peers take draws. All means are checked.

CmdStan is timed only if it is named. It comes from conda-forge, with its compiler:
`micromamba create -p FOLDER -c conda-forge cmdstan`, and then run this under
`micromamba run -p FOLDER`, with `--cmdstan FOLDER/bin/cmdstan`.
"""

import os
import sys
import tempfile
from pathlib import Path

import harness
import judge
import odes_cases as cases
import posteriors_cases


def measure(folder, name, pythons, seed):
    """Each sampler's effective draws per second, and its seconds of compiling."""
    replies = {}
    with tempfile.TemporaryDirectory() as scratch:
        files = {sampler: Path(scratch, f"{sampler}.npz") for sampler in pythons}
        for sampler, python in pythons.items():
            script = Path(__file__).with_name(f"odes_{sampler.lower()}.py")
            replies[sampler] = harness.run(python, script, folder, name, seed, files[sampler])
        verdicts = dict(zip(files, judge.verdicts(pythons["Diffrax"], files.values()), strict=True))
    reference = verdicts["Diffrax"]["moments"]
    if name != "robertson":
        reference = posteriors_cases.load_reference(folder, name)
    for sampler, verdict in verdicts.items():
        judge.check_means(f"{sampler} on {name}", verdict["moments"], reference)
    rates = {sampler: verdicts[sampler]["ess"] / replies[sampler]["seconds"] for sampler in pythons}
    return rates, {sampler: replies[sampler]["compiling"] for sampler in pythons}


def main():
    parser = harness.options(__doc__, list(cases.CASES))
    parser.add_argument("folder", type=Path, help="the folder that holds data/ and models/")
    parser.add_argument("--cmdstan", help="CmdStan's own folder")
    options = parser.parse_args()
    if not (options.folder / "models").is_dir():
        parser.error(f"{options.folder} has no models/ folder")
    peers = harness.peer_python(options.peers)
    pythons = {"fermiac": sys.executable, "Diffrax": peers}
    if options.cmdstan:
        os.environ["CMDSTAN"], pythons["CmdStan"] = options.cmdstan, peers
    rates, compiling = {}, {}
    for name in options.only:
        print(f"Timing {name}", file=sys.stderr)
        runs = [measure(options.folder, name, pythons, seed) for seed in range(options.repeats)]
        rates[name], compiling[name] = map(harness.medians, zip(*runs, strict=True))
    harness.print_ratios("Effective draws per second", rates, higher_is_better=True)
    harness.print_ratios("Seconds of compiling, with no cache", compiling, higher_is_better=False)


if __name__ == "__main__":
    main()
