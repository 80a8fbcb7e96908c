"""Where each part of a `Draws` goes in a store."""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from fermiac.results.draws import Draws
from fermiac.storage.chunks import KINDS

GROUP_OF = {
    "values": "posterior",
    "stats": "sample_stats",
    "extras": "sample_stats",
    "positions": "unconstrained_posterior",
    "path": "path",
}
FACTS = ("method", "problems", "notes", "evaluations", "seconds", "compiled", "compile_note")
_EVIDENCE = (*(name for name in FACTS if name != "seconds"), "value", "error")
_EVIDENCE += ("degrees_of_freedom", "history")
_LONGEST_NAME = 48  # characters, of up to four bytes each


class Key(NamedTuple):
    role: str
    name: str
    column: int | None = None
    """Of blobs that differ in shape or type, which are stored one by one."""


Table: TypeAlias = dict[Key, Any]
"""Arrays that start with the axes (chain, draw), in memory or stored."""


def keyed(role: str, arrays: Mapping[str, Any]) -> Table:
    """Those of the arrays that hold numbers or text. Other objects would need pickle."""
    table: Table = {}
    for name, array in arrays.items():
        if isinstance(array, Columns):
            table |= {Key(role, name, i): part for i, part in enumerate(array.parts)}
        elif array.dtype.kind in KINDS:
            table[Key(role, name)] = array
        elif array.dtype == object and array.ndim == 3 and array.size:
            parts = [_plain(array[..., i]) for i in range(array.shape[2])]
            if all(part is not None for part in parts):
                table |= {Key(role, name, i): part for i, part in enumerate(parts)}
    return table


def named(role: str, table: Table) -> dict[str, Any]:
    """The inverse of `keyed`."""
    arrays: dict[str, Any] = {}
    for key, array in table.items():
        if key.role == role and key.column is None:
            arrays[key.name] = array
        elif key.role == role:
            arrays.setdefault(key.name, Columns([])).parts.append(array)
    return arrays


class Columns(NamedTuple):
    """An array of objects, of shape (chain, draw, column), held as a plain array per column."""

    parts: list[Any]

    @property
    def shape(self) -> tuple[int, ...]:
        return (*self.parts[0].shape[:2], len(self.parts))

    def read(self, steps: slice = slice(None)) -> NDArray[Any]:
        parts = [part[:, steps] for part in self.parts]
        result = np.empty((*parts[0].shape[:2], len(parts)), object)
        for chain, draw, column in np.ndindex(result.shape):
            result[chain, draw, column] = parts[column][chain, draw]
        return result


def _plain(objects: NDArray[Any]) -> NDArray[Any] | None:
    try:
        array = np.array(objects.tolist())
    except ValueError:
        return None
    spoiled = array.dtype.kind in "US" and not all(isinstance(x, str | bytes) for x in objects.flat)
    return array if array.dtype.kind in KINDS and not spoiled else None


def facts_of(draws: Draws) -> dict[str, Any]:
    evidence = draws.log_evidence
    return {name: getattr(draws, name) for name in (*FACTS, "superchains")} | {
        "log_evidence": evidence and {name: getattr(evidence, name) for name in _EVIDENCE},
        "angles": draws.angles,
        "most_judged": getattr(draws, "most_judged", 0),
    }


def objects_note(name: str) -> str:
    return f"The store lacks {name}, which holds Python objects; it keeps only numbers and text."


def free_name(wanted: str, taken: set[str]) -> str:
    """Take a name like that one, which any file system allows and none confuses with another."""
    name = re.sub(r"[^\w \-+,.=()\[\]{}^$@]|^[. ]|[. ]$", "_", wanted[:_LONGEST_NAME]) or "_"
    while name.casefold() in taken:
        name = f"{name}_" if len(name) <= _LONGEST_NAME else f"{name[:_LONGEST_NAME]}_{len(taken)}"
    taken.add(name.casefold())
    return name
