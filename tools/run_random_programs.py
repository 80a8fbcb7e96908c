"""Compare a range of the tests' random programs with plain Python.

    python tools/run_random_programs.py 0 100000

It prints each fault with its program, and the running counts after every thousand seeds.
"""

import argparse
import gc
import os
import sys
import time
from collections import Counter
from pathlib import Path


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("first", type=int)
    parser.add_argument("end", type=int, help="the seed after the last")
    parser.add_argument("--kind", help="run only the programs of this kind")
    parser.add_argument("--show", nargs="*", default=[], help="print these outcomes too")
    options = parser.parse_args()
    os.environ["FERMIAC_CACHE"] = ""
    sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
    from random_programs import FAULTS, Outcome, compare, program

    gc.freeze()  # the collector would go through all of SciPy again and again
    outcomes, kinds, compiled, start = Counter(), Counter(), 0, time.process_time()
    for seed in range(options.first, options.end):
        chosen = program(seed)
        if options.kind in (None, chosen.kind):
            try:
                outcome = compare(chosen)
            except Exception as error:
                outcome = Outcome("crash", repr(error))
            outcomes[outcome.name] += 1
            kinds[chosen.kind] += 1
            compiled += chosen.is_compiled and outcome.name not in ("refused", "crash")
            if outcome.name in (*FAULTS, "crash", *options.show):
                how = "machine code" if chosen.is_compiled else "evaluator"
                print(f"seed {seed} ({chosen.kind}, {how}): {outcome.name}: {outcome.detail}")
                print(chosen.source, end="\n\n")
        if (seed + 1) % 1000 == 0 or seed + 1 == options.end:
            print(
                f"seeds {options.first} to {seed}: {dict(outcomes)}; {compiled} as machine code;"
                f" {dict(kinds)}; {time.process_time() - start:.0f} s",
                flush=True,
            )
    return int(any(outcomes[name] for name in (*FAULTS, "crash")))


if __name__ == "__main__":
    sys.exit(main())
