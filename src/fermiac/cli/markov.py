"""`fermiac markov`."""

from argparse import Namespace
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from fermiac.cli.answer import Answer, attributes
from fermiac.cli.table import Named, write_csv
from fermiac.cli.text import printable
from fermiac.errors import ConvergenceError, InputError
from fermiac.markov import MarkovChain
from fermiac.results.display import as_text, name_some, remarks

_STRUCTURE = (
    "states",
    "classes",
    "closed_classes",
    "transient",
    "absorbing",
    "period",
    "is_irreducible",
    "is_ergodic",
    "is_reversible",
)
_MOST_ROWS, _MOST_CLASSES, _MOST_STEPS = 40, 6, 30
_MOST_FOR_MIXING = 500  # states; beyond it, mixing costs far more than all the rest


def answer(options: Namespace) -> Answer:
    if options.start is not None and options.steps is None and options.simulate is None:
        raise InputError("--start goes with --steps N or --simulate N")
    try:
        chain = MarkovChain.read(options.matrix, encoding=options.encoding)
    except LookupError:
        raise InputError(f"--encoding: there is no text encoding {options.encoding!r}") from None
    start = chain.states[0] if options.start is None else _state(chain, options.start, "--start")
    facts = attributes(chain, *_STRUCTURE)
    facts["notes"] = []
    columns = _long_run(chain, facts)
    if options.target:
        target = [_state(chain, text, "--target") for text in options.target]
        for name in ("hitting_probability", "hitting_time"):
            facts[name] = columns[name] = getattr(chain, name)(target)
    if options.steps is not None:
        law = facts["distribution"] = chain.distribution(start, options.steps)
        columns[f"{options.steps} steps from {start}"] = law
    lines = [*_structure(chain, facts), *remarks(facts["notes"], [])]
    if options.simulate is not None:
        numbered, first = MarkovChain(chain.matrix), chain.states.index(start)
        path = numbered.simulate(options.simulate, first, seed=options.seed)
        labels = np.array(chain.states, object)
        lines.append(f"Path: {', '.join(_names(labels[path[: _MOST_STEPS + 1]].tolist()))}")
        lines[-1] += ", ..." * (options.simulate > _MOST_STEPS)
        facts |= {"path": labels[path]} if options.json and not options.out else {}

    def write(file: Path) -> None:
        if options.simulate is not None:
            write_csv(file, ["step", "state"], [[np.arange(len(path)), Named(path, chain.states)]])
        else:
            states = Named(np.arange(size), chain.states)
            write_csv(file, ["state", *columns], [[states, *columns.values()]])

    size = len(chain.states)
    if size > _MOST_ROWS:
        lines.insert(0, f"Showing {_MOST_ROWS} of {size:,} states; --json and --out have all.")
    table = [["state", *_names(list(columns))]] + [
        [name, *(f"{column[row]:.6g}" for column in columns.values())]
        for row, name in enumerate(_names(chain.states[:_MOST_ROWS]))
    ]
    title = f"Markov chain on {size:,} state{'s' * (size > 1)}"
    return Answer(as_text(title, table, lines), facts, chain.plot, write)


def _state(chain: MarkovChain, text: str, option: str) -> Any:
    states = {str(state): state for state in chain.states}
    if text not in states:
        raise InputError(f"{option}: there is no state {text!r}; there are {name_some([*states])}")
    return states[text]


def _names(labels: Sequence[Any]) -> list[str]:
    return [printable(str(label), keep="") for label in labels]


def _long_run(chain: MarkovChain, facts: dict[str, Any]) -> dict[str, Any]:
    """Add the long run to `facts`, and return those of them that are columns, a row per state."""
    laws, closed = chain.stationaries(), chain.closed_classes
    unique = len(closed) == 1
    facts |= {"stationary": laws[0] if unique else None, "stationaries": laws}
    columns = {"stationary" if unique else "stationary in its class": laws.sum(axis=0)}
    if chain.transient:
        facts["absorption_time"] = columns["absorption_time"] = chain.absorption_time()
        facts["absorption"] = chances = chain.absorption()
        if 1 < len(closed) <= _MOST_CLASSES:
            for members, column in zip(closed, chances.T, strict=True):
                columns[f"ends in {members[0]}" + "..." * (len(members) > 1)] = column

    def optional(name: str, figure: Callable[[], Any]) -> None:
        try:
            facts[name] = figure()
        except (InputError, ConvergenceError) as error:
            facts["notes"].append(f"No {name.replace('_', ' ')}: {error}")

    facts |= {"spectral_gap": None, "mixing_time": None}
    if len(chain.states) <= _MOST_FOR_MIXING:
        optional("spectral_gap", lambda: chain.spectral_gap)
        if unique and chain.period == 1:
            optional("mixing_time", chain.mixing_time)
    else:
        facts["notes"].append(f"Mixing is left out for over {_MOST_FOR_MIXING} states.")
    return columns


def _structure(chain: MarkovChain, facts: dict[str, Any]) -> list[str]:
    words = [
        "Irreducible" if chain.is_irreducible else "Reducible",
        "aperiodic" if chain.period == 1 else f"period {chain.period}",
        *["ergodic"] * chain.is_ergodic,
        "reversible" if chain.is_reversible else "not reversible",
    ]
    lines = [", ".join(words) + "."]
    if not chain.is_irreducible:
        closed = [f"{{{name_some(_names(members))}}}" for members in chain.closed_classes]
        lines.append(f"Closed classes: {name_some(closed)}.")
        if len(closed) > 1:
            lines.append("The stationary law is not unique: each closed class has its own.")
    for name in ("absorbing", "transient"):
        if facts[name]:
            lines.append(f"{name.capitalize()}: {name_some(_names(facts[name]))}.")
    if facts["mixing_time"] is not None:
        lines.append(
            f"Mixing time: {facts['mixing_time']:,} step{'s' * (facts['mixing_time'] != 1)}."
        )
    if facts["spectral_gap"]:
        lines.append(f"Spectral gap: {facts['spectral_gap']:.6g}.")
    return lines
