"""Differentiates an integral by Leibniz's rule, on the intervals that its value was found on.

An extrapolated value is a weighted sum over the intervals of several stages, and so is its
derivative. An interval in which a test flips is cut there, and the jump adds a term of its own.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fermiac.graph.arithmetic import without_gradient
from fermiac.graph.arrays import arange
from fermiac.graph.gradient import linearised
from fermiac.graph.program import Graph
from fermiac.tracing.control import get_row, loop, repeat, select, set_row, stack_for, when
from fermiac.tracing.scipy.functions import applied
from fermiac.tracing.scipy.quadrature.adaptive import NEVER, Integral
from fermiac.tracing.scipy.quadrature.extrapolation import LENGTH, sensitivities
from fermiac.tracing.scipy.quadrature.kronrod import Rule
from fermiac.tracing.scipy.quadrature.switches import Switches
from fermiac.tracing.tracer import Array, Tracer, node_of

_BISECTIONS = 50  # to locate a flip, as far as rounding allows
_MOST_CUTS = 64  # in one interval
_SINGULAR_DEPTH = 3  # of the interval at a limit, from which the integrand may be singular there
_INSET = 1e-3  # as a share of that interval, nearer than any node


class _Sums(NamedTuple):
    parameters: tuple[Array, ...]
    moments: tuple[Array, Array] = (0.0, 0.0)
    """The integrals of f'(x) times the distance from each limit."""


class Leibniz:
    """`varied` are the positions of the integrand's inputs, after the first, that are wanted."""

    def __init__(
        self,
        integrand: Graph,
        switches: Switches,
        rule: Rule,
        limits: tuple[Array, Array],
        captured: Sequence[Array],
        varied: Sequence[int],
        limits_vary: bool,
    ) -> None:
        self.integrand, self.switches, self.rule = integrand, switches, rule
        self.limits, self.captured = limits, captured
        self.varied, self.limits_vary = varied, limits_vary
        self.cuts = bool(switches.graph and (limits_vary or set(varied) & set(switches.moved_by)))

    def at_once(self, cotangent: Array) -> tuple[Array, tuple[Array, ...]]:
        """The heights on the whole range, and the derivatives if one rule is enough for it."""
        a, b = self.limits
        sums, heights = self._over(self._nothing, a, b, cotangent, False)
        total = (b - a) / 2 * np.tensordot(self.rule.kronrod, heights, 1)
        return heights, self._completed(sums, cotangent, total, self._singular(cotangent, (0, 0)))

    def derivatives(self, integral: Integral, cotangent: Array) -> tuple[Array, ...]:
        """In the two limits, and then in the varied inputs."""
        singular = self._singular(cotangent, self._depths_at_limits(integral))
        sums = self._over_intervals(integral, cotangent, singular)
        return self._completed(sums, cotangent, integral.value, singular)

    @property
    def _nothing(self) -> _Sums:
        return _Sums(tuple(np.zeros(self.captured[i - 1].shape) for i in self.varied))

    def _singular(self, cotangent: Array, depths: Sequence[Array]) -> list[Array]:
        """Whether the integrand may be, at each limit."""
        return [
            ~np.isfinite(self._height(limit, cotangent))
            | (self.switches.is_complete & (depth >= _SINGULAR_DEPTH))
            for limit, depth in zip(self.limits, depths, strict=True)
        ]

    def _completed(
        self, sums: _Sums, cotangent: Array, value: Array, singular: list[Array]
    ) -> tuple[Array, ...]:
        if not self.limits_vary:
            return 0.0, 0.0, *sums.parameters
        a, b = self.limits
        at_limits = [self._height(x, cotangent) for x in self.limits]
        # A singularity at a limit moves with it. Only when the whole range is stretched do the
        # infinite parts of the derivatives in that limit and in the parameters cancel.
        total = (cotangent * value).sum()
        stretched = [np.where(a == b, 0.0, (total + x) / (b - a)) for x in sums.moments[::-1]]
        lower, upper = map(select, singular, stretched, at_limits)
        return -lower, upper, *sums.parameters

    def _height(self, x: Array, cotangent: Array) -> Array:
        return (cotangent * applied(self.integrand, x, *self.captured)[0]).sum()

    def _slopes(self, graph: Graph, x: Array, cotangent: Array, in_x: bool) -> list[Array]:
        """The graph's value, its slope in x if that is wanted, and those in the varied inputs."""
        args = [without_gradient(node_of(x)), *map(node_of, self.captured)]
        outputs, pull = linearised(graph, args, [0] * in_x + [*self.varied])
        return [Tracer(outputs[0]), *[0.0] * (not in_x), *map(Tracer, pull([node_of(cotangent)]))]

    def _added(self, sums: _Sums, x: Array, slope: Array, *others: Array) -> _Sums:
        parameters = tuple(map(np.add, sums.parameters, others))
        if not self.limits_vary:
            return sums._replace(parameters=parameters)
        (a, b), (first, second) = self.limits, sums.moments
        return _Sums(parameters, (first + slope * (x - a), second + slope * (x - b)))

    def _depths_at_limits(self, integral: Integral) -> tuple[Array, ...]:
        def include(row: Array, depths: tuple[Array, ...]) -> tuple[Array, tuple[Array, ...]]:
            *ends, depth, _ = get_row(integral.intervals, row)
            triples = zip(ends, self.limits, depths, strict=True)
            deepest = tuple(np.where(end == limit, depth, old) for end, limit, old in triples)
            return row + 1 < integral.rows, deepest

        return loop(include, (0, 0), integral.rows > 1)

    def _over_intervals(self, integral: Integral, cotangent: Array, singular: list[Array]) -> _Sums:
        source, column = integral.acceleration.source, integral.acceleration.best.column

        def extrapolated_weight(row: Array, until: Array) -> Array:
            is_whole = ((row + 1) >> 1 <= source.stages) & (source.stages < until)
            return np.where(is_whole, shares, 0.0).sum()

        def include(row: Array, sums: _Sums) -> tuple[Array, _Sums]:
            left, right, _, until = get_row(integral.intervals, row)
            weight = when(
                integral.is_extrapolated,
                lambda _: extrapolated_weight(row, until),
                np.where(until == NEVER, 1.0, 0.0),
            )

            def add(sums: _Sums) -> _Sums:
                if not self.cuts:
                    return self._over(sums, left, right, weight * cotangent, False)[0]
                return self._in_pieces(sums, left, right, weight * cotangent, singular)

            return row + 1 < integral.rows, when(weight != 0, add, sums)

        shares = when(
            integral.is_extrapolated, lambda _: sensitivities(source.sums, column), np.zeros(LENGTH)
        )
        return loop(include, self._nothing)

    def _over(
        self, sums: _Sums, left: Array, right: Array, cotangent: Array, is_cut: Array
    ) -> tuple[_Sums, Array]:
        """Also gives the heights. By a cut, where the slope may be infinite, the nodes crowd."""
        plain = np.array(self.rule.nodes), np.array(self.rule.kronrod)
        angles = np.pi / 2 * plain[0]
        crowded = np.sin(angles), np.pi / 2 * np.cos(angles) * plain[1]
        centre, half = (left + right) / 2, (right - left) / 2

        def add(j: Array, state: tuple[_Sums, Array]) -> tuple[_Sums, Array]:
            node, weight = select(is_cut, get_row(crowded, j), get_row(plain, j))
            x, share = centre + half * node, half * weight * cotangent
            height, *slopes = self._slopes(self.integrand, x, share, self.limits_vary)
            set_row(state[1], j, height)
            return self._added(state[0], x, *slopes), state[1]

        return repeat(len(angles), add, (sums, stack_for(cotangent, len(angles))))

    def _in_pieces(
        self, sums: _Sums, left: Array, right: Array, cotangent: Array, singular: list[Array]
    ) -> _Sums:
        tests = self.switches.graph
        assert tests is not None

        def truths(x: Array) -> Array:
            return applied(tests, x, *self.captured)[1]

        def cut(i: Array, state: tuple[Array, Array, _Sums]) -> tuple[Array, tuple[Array, ...]]:
            start, probe, sums = state
            before = truths(probe)

            def narrow(_: Array, ends: tuple[Array, Array]) -> tuple[Array, Array]:
                middle = (ends[0] + ends[1]) / 2
                return select(
                    (truths(middle) == before).all(), (middle, ends[1]), (ends[0], middle)
                )

            def jump(sums: _Sums) -> _Sums:
                rise = self._height(above, cotangent) - self._height(below, cotangent)
                flipped = Tracer(arange(before.size)) == (truths(above) != before).argmax()
                _, slope, *others = self._slopes(tests, below, flipped.astype(float), True)
                terms = [rise * x / slope for x in others]
                terms = [np.where(np.isfinite(x), x, 0.0) for x in (rise, *terms)]
                return self._added(sums, below, *terms)

            flips = (truths(last) != before).any() & (i < _MOST_CUTS)
            below, above = when(flips, lambda x: repeat(_BISECTIONS, narrow, x), (probe, last))
            end = np.where(flips, below, right)
            is_cut = flips | (i > 0) | touches
            sums = when(
                start != end, lambda x: self._over(x, start, end, cotangent, is_cut)[0], sums
            )
            return flips, (above, above, when(flips, jump, sums))

        # A test that flips just at a singular limit moves with it, as the singularity does.
        inset = _INSET * (right - left)
        first = np.where(singular[0] & (left == self.limits[0]), left + inset, left)
        last = np.where(singular[1] & (right == self.limits[1]), right - inset, right)
        margins = [applied(tests, x, *self.captured)[0] for x in (first, last)]
        touches = ((margins[0] == 0) | (margins[1] == 0)).any()
        found: _Sums = loop(cut, (left, first, sums))[2]
        return found
