"""Times fermiac beside emcee on the same unedited functions, in 3 to 10 dimensions.

    python benchmarks/emcee_ratio.py

The figure is ArviZ's least bulk ESS per second, with burn-in counted and compilation not. Both
start from the same walkers. fermiac is at its defaults, compiled and with `compile=False`. emcee
runs with its default stretch move and with differential evolution, and its walkers count as chains.
"""

import sys
import tempfile
from pathlib import Path

import emcee_ratio_runs as runs
import harness
import judge


def measure(name, peers, seed):
    """Each sampler's effective draws per second."""
    pythons = dict.fromkeys(runs.FERMIAC, sys.executable) | dict.fromkeys(runs.EMCEE, peers)
    with tempfile.TemporaryDirectory() as scratch:
        files = {sampler: Path(scratch, f"{sampler}.npz") for sampler in pythons}
        seconds = {
            sampler: harness.run(python, runs.__file__, sampler, name, seed, files[sampler])[
                "seconds"
            ]
            for sampler, python in pythons.items()
        }
        verdicts = dict(zip(files, judge.verdicts(peers, files.values()), strict=True))
    for sampler, verdict in verdicts.items():
        judge.check_means(
            f"{sampler} on {name}", verdict["moments"], verdicts["emcee DE"]["moments"]
        )
    return {sampler: verdicts[sampler]["ess"] / seconds[sampler] for sampler in pythons}


def main():
    options = harness.options(__doc__, runs.NAMES).parse_args()
    peers = harness.peer_python(options.peers)
    rates = {}
    for name in options.only:
        print(f"Timing {name}", file=sys.stderr)
        repeats = [measure(name, peers, seed) for seed in range(options.repeats)]
        rates[f"{name}, {runs.load(name).points.shape[1]}-D"] = harness.medians(repeats)
    for ours in runs.FERMIAC:
        rows = {
            case: {"fermiac": row[ours]} | {peer: row[peer] for peer in runs.EMCEE}
            for case, row in rates.items()
        }
        harness.print_ratios(f"Effective draws per second, {ours}", rows, higher_is_better=True)


if __name__ == "__main__":
    main()
