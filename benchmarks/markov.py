"""Finite Markov chains beside QuantEcon, and sparse chains of a million states on their own.

Each time covers making the chain and answering the question, and is the best of a few in one
process, so that neither library's compilation counts.
"""

import sys
import time
from pathlib import Path

import harness
import numpy as np

STATIONARY = {"dense 2,000": 2000, "dense 200": 200}
PATHS = {  # states, paths, steps
    "3 states, many paths": (3, 10_000, 1000),
    "3 states, 100 long paths": (3, 100, 100_000),
    "3 states, one path": (3, 1, 10_000_000),
    "50 states, many paths": (50, 10_000, 1000),
    "50 states, one path": (50, 1, 10_000_000),
    "1,000 states, many paths": (1000, 10_000, 1000),
    "1,000 states, one path": (1000, 1, 10_000_000),
}
MILLION = ("birth-death", "random graph", "two halves", "grid")


def best_of(repeats, work):
    times = []
    for _ in range(repeats):
        started = time.perf_counter()
        answer = work()
        times.append(time.perf_counter() - started)
    return min(times), answer


def imbalance(law, matrix):
    """The largest relative difference between a state's mass before and after a step."""
    counted = law > 1e-280
    return float(np.abs((law @ matrix)[counted] / law[counted] - 1).max())


def contest(library, case):
    size, paths, steps = PATHS.get(case) or (STATIONARY[case], 0, 0)
    matrix = np.random.default_rng(0).dirichlet(np.ones(size), size)
    if library == "fermiac":
        from fermiac import MarkovChain

        def solve():
            return MarkovChain(matrix).stationary()

        def simulate():
            return MarkovChain(matrix).simulate(steps, start=0, paths=paths, seed=1)
    else:
        from quantecon import MarkovChain, gth_solve

        def solve():
            return gth_solve(matrix)

        def simulate():
            return MarkovChain(matrix).simulate_indices(steps + 1, 0, paths, random_state=1)

    if case in PATHS:
        harness.reply(seconds=best_of(3, simulate)[0])
    else:
        seconds, law = best_of(3, solve)
        harness.reply(seconds=seconds, imbalance=imbalance(law, matrix))


def million(case):
    import resource

    sys.path.append(str(Path(__file__).resolve().parents[1] / "tests"))
    import chains

    from fermiac import MarkovChain

    size, rng = 10**6, np.random.default_rng(0)
    if case == "birth-death":
        matrix = chains.walk(size)
    elif case == "random graph":
        matrix = chains.random_graph(size, rng)
    elif case == "two halves":
        halves = chains.linked([chains.shuffles(size // 2, rng) for _ in range(2)], 1e-15)
        matrix = chains.from_flows(halves, rng.uniform(1, 2, size))
    else:
        matrix = chains.tandem(1000, 0.25, 0.35, 0.4)
    seconds, law = best_of(1, lambda: MarkovChain(matrix).stationary())
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    gigabytes = peak / (1e9 if sys.platform == "darwin" else 1e9 / 1024)
    harness.reply(seconds=seconds, gigabytes=gigabytes, imbalance=imbalance(law, matrix))


def main():
    options = harness.options(__doc__, [*STATIONARY, *PATHS, *MILLION]).parse_args()
    for title, cases in (("Stationary law", STATIONARY), ("Simulation", PATHS)):
        rows = {}
        for case in filter(options.only.__contains__, cases):
            pythons = {"fermiac": sys.executable, "QuantEcon": harness.peer_python(options.peers)}
            runs = [
                {
                    name: harness.run(python, __file__, "run", name, case)
                    for name, python in pythons.items()
                }
                for _ in range(options.repeats)
            ]
            rows[case] = harness.medians(
                [{name: 1000 * reply["seconds"] for name, reply in run.items()} for run in runs]
            )
            if case in STATIONARY:
                errors = (f"{name} {reply['imbalance']:.0e}" for name, reply in runs[0].items())
                print(f"Imbalance, {case}: {', '.join(errors)}")
        if rows:
            harness.print_ratios(f"{title}, milliseconds", rows, higher_is_better=False)

    if cases := [case for case in MILLION if case in options.only]:
        print("| A million states | Seconds | Peak GB | Imbalance |\n| --- | ---: | ---: | ---: |")
    for case in cases:
        runs = [
            harness.run(sys.executable, __file__, "million", case) for _ in range(options.repeats)
        ]
        print(
            "| {} | {seconds:.1f} | {gigabytes:.2f} | {imbalance:.0e} |".format(
                case, **harness.medians(runs)
            )
        )


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["run", library, case]:
            contest(library, case)
        case ["million", case]:
            million(case)
        case _:
            main()
