"""Finite Markov chains beside their peers, and sparse chains of a million states on their own.

Each time covers making the chain and answering the question. It is the best of a few in one
process, so that no import or compilation counts; "first" is from starting a process to the answer.
SciPy stands for a few lines of NumPy or SciPy, which check nothing and lose small entries.
"""

import sys
import time
from functools import partial

import harness
import numpy as np
from markov_cases import CASES

FIRST = ("dense 3", "dense 200", "dense 500")
MILLION = ("birth-death", "random graph", "two halves", "grid")


def best_of(work):
    """Of one run, and as many more as fill a twentieth of a second."""
    times = []
    while sum(times[1:]) < 0.05:
        started = time.perf_counter()
        work()
        times.append(time.perf_counter() - started)
    return min(times)


def contest(side, groups):
    """All of one side's times, in milliseconds."""
    times = {group: {case: {} for case in CASES[group]} for group in groups}
    for group in groups:
        for case, (question, make, size) in CASES[group].items():
            given = make(size)
            for name, ask in question.items():
                if (name == "fermiac") == (side == "fermiac"):
                    times[group][case][name] = 1000 * best_of(partial(ask, given))
    harness.reply(**times)


def first(name, case):
    question, make, size = CASES["stationary"][case]
    question[name](make(size))
    harness.reply()


def imbalance(law, matrix):
    """The largest relative difference between a state's mass before and after a step."""
    counted = law > 1e-280
    return float(np.abs((law @ matrix)[counted] / law[counted] - 1).max())


def million(case):
    import resource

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
    started = time.perf_counter()
    law = MarkovChain(matrix).stationary()
    seconds = time.perf_counter() - started
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    gigabytes = peak / (1e9 if sys.platform == "darwin" else 1e9 / 1024)
    harness.reply(seconds=seconds, gigabytes=gigabytes, imbalance=imbalance(law, matrix))


def compare(options, groups):
    pythons = {"fermiac": sys.executable, "peers": harness.peer_python(options.peers)}
    runs = [
        [harness.run(python, __file__, "run", side, *groups) for side, python in pythons.items()]
        for _ in range(options.repeats)
    ]
    for group in groups:
        rows = {
            case: harness.medians(
                [ours[group][case] | theirs[group][case] for ours, theirs in runs]
            )
            for case in CASES[group]
        }
        harness.print_ratios(f"{group.capitalize()}, milliseconds", rows, higher_is_better=False)


def compare_first(options):
    pythons = {"fermiac": sys.executable, "gth_solve": harness.peer_python(options.peers)}

    def once(case):
        return {
            name: harness.run(python, __file__, "first", name, case)["process_seconds"]
            for name, python in pythons.items()
        }

    once(FIRST[0])  # fills the caches of bytecode, and Numba's
    rows = {case: harness.medians([once(case) for _ in range(options.repeats)]) for case in FIRST}
    harness.print_ratios("First stationary law, seconds", rows, higher_is_better=False)


def main():
    options = harness.options(__doc__, [*CASES, "first", *MILLION]).parse_args()
    if groups := [group for group in CASES if group in options.only]:
        compare(options, groups)
    if "first" in options.only:
        compare_first(options)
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
        case ["run", side, *groups]:
            contest(side, groups)
        case ["first", name, case]:
            first(name, case)
        case ["million", case]:
            million(case)
        case _:
            main()
