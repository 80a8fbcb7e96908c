"""Hard targets with exact answers: how often each is right, refused or silently wrong.

Every case runs on many seeds and in two spellings of one function. An answer is wrong if it is over
five of its standard errors, plus the case's tolerance, from the truth, with no problem listed.
Where there is no answer, a refusal is right and any result is wrong. A run that passes the limit on
CPU time, or raises anything but a refusal, counts as refused and is named in the last column.

Only public names are used, so this scores whichever fermiac is on the path.
"""

import argparse
import fnmatch
import json
import os
import signal
import time
import warnings
from collections import Counter, defaultdict
from multiprocessing import Pool
from pathlib import Path

import numpy as np
import scoreboard_evidence
import scoreboard_hierarchies
import scoreboard_integrals
import scoreboard_markov
import scoreboard_mcmc
import scoreboard_supports
import scoreboard_variates

import fermiac as fm

FAMILIES = {
    "mcmc": scoreboard_mcmc.SAMPLING
    | scoreboard_hierarchies.CASES
    | scoreboard_supports.CASES
    | scoreboard_evidence.CASES,
    "mode": scoreboard_mcmc.MODES,
    "integrals": scoreboard_integrals.CASES,
    "variates": scoreboard_variates.CASES,
    "markov": scoreboard_markov.CASES,
}
CASES = {f"{family}/{name}": case for family in FAMILIES for name, case in FAMILIES[family].items()}
STANDARD_ERRORS = 5


class OutOfTime(BaseException):
    """Not an Exception, so that no fallback in the library catches it."""


def interrupt(*_):
    raise OutOfTime


def judge(answer) -> tuple[str, str]:
    """(outcome, detail) for a call that returned."""
    if answer.problems:
        return "refused", " ".join(answer.problems)
    if answer.truth is None:
        return "wrong", "answered, though there is no answer"
    value, truth, error = np.broadcast_arrays(answer.value, answer.truth, answer.error)
    excess = np.ravel(abs(value - truth) - STANDARD_ERRORS * error - answer.tolerance)
    i = np.argmax(excess)  # the first NaN, if there is one
    detail = f"{value.flat[i]:.10g} ± {error.flat[i]:.2g} for {truth.flat[i]:.10g}"
    return "right" if excess[i] <= 0 else "wrong", detail


def run(task: tuple[str, int, int, float]) -> dict:
    name, spelling, seed, limit = task
    case, evaluations, start = CASES[name], 0, time.process_time()
    signal.signal(signal.SIGPROF, interrupt)
    try:
        signal.setitimer(signal.ITIMER_PROF, limit)
        with warnings.catch_warnings(action="ignore"):
            answer = case.solve(spelling, 2 * seed + spelling)
        evaluations, (outcome, detail) = answer.evaluations, judge(answer)
    except (fm.InputError, fm.ConvergenceError) as refusal:
        evaluations = getattr(getattr(refusal, "result", None), "evaluations", 0)
        outcome, detail = "refused", str(refusal)
    except OutOfTime:
        outcome, detail = "unfinished", f"over {limit} s"
    except Exception as error:
        outcome, detail = "crashed", repr(error)
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
    if outcome == "refused" and not case.answerable:
        outcome = "right"
    return {
        "case": name,
        "spelling": spelling,
        "seed": seed,
        "outcome": outcome,
        "evaluations": int(evaluations),
        "seconds": round(time.process_time() - start, 4),
        "detail": detail[:300],
    }


def key(row: dict) -> tuple[str, int, int]:
    return row["case"], row["spelling"], row["seed"]


def read(path: Path | None) -> dict:
    lines = path.read_text().splitlines() if path and path.exists() else []
    return {key(row): row for row in map(json.loads, lines)}


def cells(rows: list[dict]) -> list[str]:
    """Counts, then the work of one run of each case: mean evaluations and median seconds.

    The median leaves out the first compilation, whose code is then cached.
    """
    counts, by_case = Counter(row["outcome"] for row in rows), defaultdict(list)
    for row in rows:
        by_case[row["case"]].append((row["evaluations"], row["seconds"]))
    evaluations = sum(np.mean(work, axis=0)[0] for work in by_case.values())
    seconds = sum(np.median(work, axis=0)[1] for work in by_case.values())
    return [
        str(counts["right"]),
        str(len(rows) - counts["right"] - counts["wrong"]),
        str(counts["wrong"]),
        f"{evaluations:,.0f}" if evaluations else "",
        f"{seconds:.2f}",
        ", ".join(f"{counts[kind]} {kind}" for kind in ("unfinished", "crashed") if counts[kind]),
    ]


def compared(groups: list[list[dict]]) -> list[str]:
    """A cell that differs between the groups of runs reads `old → new`."""
    return [" → ".join(dict.fromkeys(column)) for column in zip(*map(cells, groups), strict=True)]


def table(boards: list[dict], names: list[str]) -> str:
    """Of the runs that all the boards share."""
    shared = [run for run in boards[0] if all(run in board for board in boards)]
    groups = {name: [name] for name in names}
    for family in FAMILIES:
        groups[f"**{family}**"] = [name for name in names if name.startswith(f"{family}/")]
    groups["**all**"] = names
    lines = [
        "| Case | Right | Refused | Silently wrong | Evaluations | CPU seconds | |",
        f"| --- |{' ---: |' * 5} --- |",
    ]
    for label, members in groups.items():
        if runs := [run for run in shared if run[0] in members]:
            texts = compared([[board[run] for run in runs] for board in boards])
            lines.append(f"| {label} | {' | '.join(texts)} |")
    return "\n".join(lines)


def chosen(patterns: list[str]) -> list[str]:
    def matches(name: str, pattern: str) -> bool:
        return any(fnmatch.fnmatchcase(part, pattern) for part in (name, *name.split("/")))

    for pattern in patterns:
        if not any(matches(name, pattern) for name in CASES):
            raise SystemExit(f"No case matches {pattern}. There are: {' '.join(CASES)}")
    return [name for name in CASES if any(matches(name, pattern) for pattern in patterns)]


def runs_of(names: list[str], seeds: int) -> list[tuple[str, int, int]]:
    return [(name, way, seed) for seed in range(seeds) for name in names for way in (0, 1)]


def add_run_options(parser: argparse.ArgumentParser, seeds: int) -> None:
    add = parser.add_argument
    add("--seeds", type=int, default=seeds)
    add("--workers", type=int, default=1, help="processes, each on one thread")
    add("--limit", type=float, default=20, help="CPU seconds for one run")
    add("--out", type=Path, help="the scoreboard's JSON lines; runs in it are not repeated")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--only", nargs="+", default=["*"], help="cases or families; * is a wildcard")
    add_run_options(parser, seeds=20)
    add("--compare", type=Path, nargs=2, metavar=("OLD", "NEW"), help="two files from --out")
    add("--verbose", action="store_true", help="print every run")
    options = parser.parse_args()
    names = chosen(options.only)
    if options.compare:
        print(table([read(path) for path in options.compare], names))
        return
    os.environ["FERMIAC_THREADS"] = "1"
    done, wanted = read(options.out), runs_of(names, options.seeds)
    tasks = [(*one, options.limit) for one in wanted if one not in done]
    with Pool(options.workers) as pool, open(options.out or os.devnull, "a") as out:
        for row in pool.imap_unordered(run, tasks):
            done[key(row)] = row
            print(json.dumps(row), file=out, flush=True)
            if options.verbose:
                print(*row.values(), flush=True)
    print(table([{one: done[one] for one in wanted}], names))


if __name__ == "__main__":
    main()
