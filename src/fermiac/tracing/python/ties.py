"""Notices a tie between a compiled statistic and one that the library itself worked out.

An exact test asks whether `pmf(k) <= pmf(observed)`, and a permutation test does the same with a
correlation. In Python the two are equal whenever their arguments are. Compiled by other formulas,
one differs in its last digits, and the whole probability of the tie may go to the wrong side.
"""

from __future__ import annotations

import enum
from typing import Any

import numpy as np

from fermiac.graph.nodes import FLOAT, UINT, Node
from fermiac.graph.program import ancestors
from fermiac.tracing.python.origins import module_of
from fermiac.tracing.python.values import is_numeric
from fermiac.tracing.tracer import InexactError, Tracer, node_of, raise_if_any

_OTHER_FORMULAS = (np.corrcoef, np.cov, np.polyfit)
_CLOSE = 1e-12  # relative


class _Values(enum.IntEnum):
    """What a node can hold. A node has the greatest of its arguments'."""

    DISCRETE = enum.auto()
    APPROXIMATE = enum.auto()
    """Discrete, and not the library's in their last digits."""
    CONTINUOUS = enum.auto()


class Ties:
    def __init__(self) -> None:
        self._values: dict[Node, _Values] = {}
        self._are_possible = False

    def note(self, function: Any, args: tuple[Any, ...], result: Any) -> None:
        """Of each call that a rule has stood in for."""
        is_stats = module_of(function).startswith("scipy.stats")
        if not (is_stats or any(function is f for f in _OTHER_FORMULAS)):
            return
        given = [x for x in args if isinstance(x, Tracer)]
        if not (given and all(map(is_numeric, (*given, result)))):
            return
        if all(self.is_discrete(x.node) for x in given):
            self._values[node_of(result)], self._are_possible = _Values.APPROXIMATE, True

    def check(self, a: Any, b: Any) -> None:
        """Before a comparison. A whole number is no observed statistic, but a limit or a count."""
        x, fixed = (a, b) if isinstance(a, Tracer) else (b, a)
        if not (self._are_possible and isinstance(x, Tracer) and is_numeric(x)):
            return
        is_fixed = isinstance(fixed, float | np.ndarray) and is_numeric(fixed)
        if is_fixed and x.dtype == FLOAT and self._of(x.node) is _Values.APPROXIMATE:
            is_tie = (abs(x - fixed) < _CLOSE * abs(fixed)) & (fixed != np.floor(fixed))
            raise_if_any(is_tie, InexactError("the last digits of a statistic decide a tie"))

    def is_discrete(self, x: Node) -> bool:
        return self._of(x) < _Values.CONTINUOUS

    def _of(self, x: Node) -> _Values:
        found = self._values
        for node in ancestors([x], lambda node: node in found or node.dtype != FLOAT):
            if node in found:
                continue
            if node.dtype != FLOAT:  # only random bits are unsigned
                found[node] = _Values.CONTINUOUS if node.dtype == UINT else _Values.DISCRETE
            elif node.op in ("input", "result", "from_bits"):
                found[node] = _Values.CONTINUOUS
            else:
                found[node] = max((found[arg] for arg in node.args), default=_Values.DISCRETE)
        return found[x]
