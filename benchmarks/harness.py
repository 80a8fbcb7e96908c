"""What every benchmark shares: the peers' environment, fresh processes and a table of ratios.

A benchmark starts each contestant with `run`, in a process of its own, so that none inherits
another's threads, imports or compiled code. The contestant ends by calling `reply`. This module
needs only the standard library, so both environments can import it.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import time
import venv
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from contestant import reply as reply

REQUIREMENTS = Path(__file__).resolve().with_name("requirements.txt")
PEER_ENVIRONMENT = REQUIREMENTS.with_name(f".venv-peers-{sys.implementation.cache_tag}")

# These would make imports recompile, or hold BLAS to the kernels of an older processor.
HANDICAPS = ("PYTHONDONTWRITEBYTECODE", "OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")


def options(
    description: str, cases: Sequence[str], repeats: int = 1, peers: bool = True
) -> argparse.ArgumentParser:
    """A parser with the options that all benchmarks take: --only, --repeats and --peers."""
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument(
        "--only", nargs="+", choices=cases, default=list(cases), help="the cases to run"
    )
    parser.add_argument(
        "--repeats", type=int, default=repeats, help="report the median of this many runs"
    )
    if peers:
        made = f"made on first use from {REQUIREMENTS.name}"
        parser.add_argument(
            "--peers", metavar="PYTHON", help=f"a Python that has the peers (default: {made})"
        )
    return parser


def peer_python(given: str | None = None) -> str:
    """The Python that runs the peers: the one given, or ours, brought up to date if need be."""
    python = given or _install_peers()
    if subprocess.run(
        [python, "-c", "import sys; sys.exit(sys.version_info < (3, 12))"]
    ).returncode:
        print(
            "Before Python 3.12 only older, slower releases of the peers install, which flatters "
            "fermiac. Use a newer Python for figures that you mean to quote.",
            file=sys.stderr,
        )
    return python


def _install_peers() -> str:
    python = PEER_ENVIRONMENT / ("Scripts" if os.name == "nt" else "bin") / "python"
    # Written last, so that an interrupted install is taken up again.
    installed = PEER_ENVIRONMENT / REQUIREMENTS.name
    if not installed.exists() or installed.read_bytes() != REQUIREMENTS.read_bytes():
        print(f"Installing the peers in {PEER_ENVIRONMENT}", file=sys.stderr)
        venv.create(PEER_ENVIRONMENT, with_pip=True)
        subprocess.run([python, "-m", "pip", "install", "-q", "-r", REQUIREMENTS], check=True)
        installed.write_bytes(REQUIREMENTS.read_bytes())
    return str(python)


def run(
    python: str, script: str | Path, *arguments: object, timeout: float | None = None
) -> dict[str, Any]:
    """Run a script in a fresh process and return what it gave to `reply`.

    The key "process_seconds" is added: the time from starting the process to its reply. A
    script that outlasts `timeout` is killed, and `subprocess.TimeoutExpired` is raised.
    """
    environment = {name: value for name, value in os.environ.items() if name not in HANDICAPS}
    command = [python, str(script), *map(str, arguments)]
    started = time.time()
    process = subprocess.run(
        command, env=environment, capture_output=True, text=True, timeout=timeout
    )
    if process.returncode != 0:
        raise RuntimeError(f"{' '.join(command)} failed:\n{process.stderr}")
    answer: dict[str, Any] = json.loads(process.stdout.splitlines()[-1])
    answer["process_seconds"] = answer.pop("replied_at") - started
    return answer


def medians(repeats: Sequence[Mapping[str, float]]) -> dict[str, float]:
    """Each contestant's median over repeats of one case."""
    return {name: statistics.median(row[name] for row in repeats) for name in repeats[0]}


def print_ratios(
    title: str, rows: Mapping[str, Mapping[str, float]], *, higher_is_better: bool
) -> None:
    """Print a Markdown table of `rows[case][contestant]`, and fermiac's lead over the best peer.

    Every row has the key "fermiac"; a peer may be missing from a row. A lead above 1 is a win.
    """
    peers = list(dict.fromkeys(name for row in rows.values() for name in row if name != "fermiac"))
    contestants = ["fermiac", *peers]
    lines = [["Case", *contestants, "Lead"], ["---", *["---:"] * (len(contestants) + 1)]]
    leads = []
    for case, row in rows.items():
        theirs = [row[peer] for peer in peers if peer in row]
        ours = row["fermiac"]
        leads.append(ours / max(theirs) if higher_is_better else min(theirs) / ours)
        figures = [three_digits(row[name]) if name in row else "" for name in contestants]
        lines.append([case, *figures, f"{three_digits(leads[-1])}x"])
    if len(leads) > 1:
        mean = three_digits(statistics.geometric_mean(leads))
        lines.append(["Geometric mean", *[""] * len(contestants), f"{mean}x"])
    table = "\n".join(f"| {' | '.join(cells)} |" for cells in lines)
    print(f"{title}\n\n{table}\n", flush=True)


def three_digits(figure: float) -> str:
    rounded = float(f"{figure:.3g}")
    return f"{rounded:,.0f}" if rounded >= 100 else f"{rounded:.3g}"
