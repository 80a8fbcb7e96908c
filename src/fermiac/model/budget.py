"""How much work a method may do: the one place that knows what an evaluation costs.

Limits are counts of arithmetic or of calls, never seconds, so that a seed gives one result on a
fast machine and a slow one. A method states a `Limit`, and its `Budget` turns that into
evaluations, whether the function is compiled or not and wherever it runs.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

from fermiac.backends.placement import placement
from fermiac.backends.runner import is_compilable
from fermiac.graph.program import Graph, cost

CALL_COST = 200_000.0
"""The arithmetic that compiled code does in the time of a typical call of a Python function."""


@dataclass(frozen=True)
class Limit:
    """The most that one task may spend."""

    work: float = math.inf
    """Arithmetic operations. A core does about 10¹⁰ in a second."""
    calls: float | None = None
    """Evaluations, if each is a call into Python. By default, `work` at `CALL_COST` each."""
    least: float = 1
    """Compiled evaluations that it gets however costly they are."""
    most: float = math.inf
    """Compiled evaluations beyond which it gains nothing, however cheap they are."""


@dataclass(frozen=True)
class Budget:
    """The price of one evaluation."""

    cost: float
    """Its compiled arithmetic."""
    calls_python: bool = False
    scale: float = 1.0
    """A factor on every limit, as for thousands of chains in place of sixteen."""

    @staticmethod
    def of(graph: Graph) -> Budget:
        return Budget(cost(graph), not is_compilable(graph))

    @property
    def price(self) -> float:
        """In arithmetic, with a call into Python counted as `CALL_COST`."""
        return self.cost + CALL_COST * self.calls_python

    def evaluations(self, limit: Limit) -> int:
        if self.calls_python:
            count = limit.work / self.price if limit.calls is None else limit.calls
        else:
            count = min(max(limit.work / max(self.cost, 1), limit.least), limit.most)
        return int(min(count * self.scale, 2**62))

    def affords(self, evaluations: float, limit: Limit) -> bool:
        return evaluations <= self.evaluations(limit)

    def with_overhead(self, work: float, times: float = 1.0) -> Budget:
        """For a step that costs `times` an evaluation (3 with a gradient), and `work` besides."""
        return replace(self, cost=times * self.cost + work)

    def scaled(self, factor: float) -> Budget:
        return replace(self, scale=self.scale * factor)

    def on_the_device(self) -> Budget:
        """For work that is spread over all the lanes of the current device."""
        return self.scaled(placement.get().speed)
