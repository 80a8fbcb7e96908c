"""The running total of the builtin `sum`, which from Python 3.12 adds back its rounding errors.

That is done here only for discrete terms, such as decimals and counts. The last digit of a
continuous total decides nothing.
"""

from __future__ import annotations

import operator
import sys
from typing import TYPE_CHECKING, Any

from fermiac.tracing.kinds import kind_of
from fermiac.tracing.python import containers, prelude
from fermiac.tracing.python.numbers import letter
from fermiac.tracing.tracer import Tracer

if TYPE_CHECKING:
    from fermiac.tracing.python.machine import Machine

COMPENSATES = sys.version_info >= (3, 12)


def new_total(machine: Machine, start: Any) -> Any:
    return machine.heap.born({"total": start, "error": 0.0})


def add_term(machine: Machine, running: dict[str, Any], term: Any) -> None:
    before = running["total"]
    containers.store_in_dict(machine, running, "total", machine.call(operator.add, before, term))
    if COMPENSATES and _is_python_float(term) and _is_python_float(running["total"]):
        if isinstance(term, Tracer) and not machine.ties.is_discrete(term.node):
            return
        error = machine.call(prelude.with_rounding_error, running["error"], before, term)
        containers.store_in_dict(machine, running, "error", error)


def final_total(machine: Machine, running: dict[str, Any]) -> Any:
    total, error = running["total"], running["error"]
    is_exact = type(error) is float and not error
    return total if is_exact else machine.call(prelude.corrected, total, error)


def _is_python_float(x: Any) -> bool:
    return kind_of(x).python is True and letter(x) == "f"
