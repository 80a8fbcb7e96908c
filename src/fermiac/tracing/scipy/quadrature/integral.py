"""An integral over a finite range, as one call with its own gradient rule."""

from __future__ import annotations

import functools
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from fermiac.graph.arithmetic import where, without_gradient
from fermiac.graph.control import Pull, call, call_ruled
from fermiac.graph.gradient import NotDifferentiableError
from fermiac.graph.nodes import FLOAT, Node, Type, cast, const
from fermiac.graph.program import Graph, cost, inline
from fermiac.tracing.callback import Callback, meter
from fermiac.tracing.control import select, when
from fermiac.tracing.scipy.functions import applied, sealed
from fermiac.tracing.scipy.quadrature.adaptive import Goal, Scheme, integrate
from fermiac.tracing.scipy.quadrature.derivatives import Leibniz
from fermiac.tracing.scipy.quadrature.kronrod import estimate, heights
from fermiac.tracing.scipy.quadrature.switches import Switches, switches_of
from fermiac.tracing.tracer import Array, Tracer, node_of

_SETTINGS = 4  # the limits and the tolerances, which come before what the integrand captures
_USUAL_ROWS, _BOOKKEEPING = 3, 10  # for a rough cost: rules applied, and operations for each node


class Result(NamedTuple):
    value: Array
    error: Array
    has_failed: Array
    rows: Array
    """How many intervals the rule was applied to."""
    diverges: Array = False
    """Whether it seems to, so that the value may be far further off than the error says."""


def integral(
    scheme: Scheme, integrand: Callback, a: Array, b: Array, epsabs: Array, epsrel: Array
) -> Result:
    settings = a, b, where(meter().is_reached(), node_of(epsabs), np.nan), epsrel
    args = [*(cast(node_of(x), FLOAT) for x in settings), *integrand.captured]
    value, error, *others = call_ruled(
        _Integral(scheme, integrand.graph, switches_of(integrand)), args
    )
    return Result(*map(Tracer, [value, without_gradient(error), *others]))


@dataclass(frozen=True)
class _Integral:
    scheme: Scheme
    integrand: Graph
    switches: Switches

    @property
    def cost(self) -> float:
        return _USUAL_ROWS * len(self.scheme.rule.nodes) * (cost(self.integrand) + _BOOKKEEPING)

    def __call__(self, *args: Node) -> list[Node]:
        return inline(_graph(self, None), args)

    def linearised(self, wanted: list[bool], *args: Node) -> tuple[list[Node], Pull]:
        count = len(Result._fields)
        places = [0, 1, *(i for i in range(_SETTINGS, len(args)) if wanted[i])]

        def both(cotangent: Node) -> list[Node]:
            return call(_graph(self, tuple(wanted)), [*args, cotangent])

        # A scalar's derivatives are found with it, so that a loop needn't keep its intervals.
        is_scalar = not self.integrand.output_types[0].shape
        try:
            results = both(const(1.0)) if is_scalar else call(_graph(self, None), args)
        except NotDifferentiableError:
            results = call(_graph(self, None), args)

        def pull(cotangents: list[Node]) -> list[Node | None]:
            if len(results) == count:
                slopes = both(cotangents[0])[count:]
            else:
                is_unused = cotangents[0].eq(0.0)
                slopes = [where(is_unused, 0.0, cotangents[0] * x) for x in results[count:]]
            return list(map(dict(zip(places, slopes, strict=True)).get, range(len(args))))

        return results[:count], pull


@functools.lru_cache(64)
def _graph(problem: _Integral, wanted: tuple[bool, ...] | None) -> Graph:
    """To a `Result`. If any are `wanted` it also takes a cotangent, and gives the derivatives."""
    scheme, integrand, switches = problem.scheme, problem.integrand, problem.switches
    count = len(integrand.inputs) - 1
    varied = [i + 1 for i in range(count) if wanted and wanted[_SETTINGS + i]]
    if set(varied) & set(switches.hidden):
        raise NotDifferentiableError("an integral whose integrand may have jumps has no derivative")

    def traced(a: Array, b: Array, epsabs: Array, epsrel: Array, *more: Array) -> tuple[Array, ...]:
        goal, captured, leibniz = Goal(scheme, epsabs, epsrel), more[:count], None

        def f(x: Array) -> Array:
            return applied(integrand, x, *captured)[0]

        def adaptively(_: Any) -> tuple[Result, tuple[Array, ...]]:
            found = integrate(goal, f, a, b, first)
            result = Result(found.value, found.error, found.has_failed, found.rows, found.diverges)
            return result, leibniz.derivatives(found, more[count]) if leibniz else ()

        # Most integrals need only the first rule, so it is kept apart from all the bookkeeping.
        if wanted:
            leibniz = Leibniz(
                integrand, switches, scheme.rule, (a, b), captured, varied, any(wanted[:2])
            )
            values, slopes = leibniz.at_once(more[count])
        else:
            values, slopes = heights(scheme.rule, f, a, b), ()
        first = estimate(scheme.rule, values, b - a, scheme.norm)
        # SciPy doesn't look at the integrand of an empty range.
        result = select(a == b, Result(0.0, 0.0, False, 0), Result(*first[:2], False, 1))
        slopes = (*slopes[:2], *(np.where(a == b, 0.0, x) for x in slopes[2:]))
        is_hard = goal.needs_more(first) | bool(leibniz and leibniz.cuts)
        is_hard &= (a != b) & ~np.isnan(epsabs)  # which it is on a branch that Python doesn't take
        return when(is_hard, adaptively, (result, slopes))

    cotangent = integrand.output_types if wanted else []
    return sealed(traced, [*[Type((), FLOAT)] * _SETTINGS, *integrand.inputs[1:], *cotangent])
