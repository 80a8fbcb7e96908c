"""The one trace of a user's function, from which all its compiled forms are made."""

from __future__ import annotations

from typing import Any

import numpy as np

from fermiac.backends.evaluator import evaluate
from fermiac.backends.plain import Plain, Point, rows_of, take
from fermiac.graph.arithmetic import where
from fermiac.graph.diagnosis import node_with_nan_gradient, node_without_derivative
from fermiac.graph.nodes import FLOAT, INT, UINT, Node, cast, const, placeholder
from fermiac.graph.program import close, inline
from fermiac.tracing.events import Failure, loop_budget
from fermiac.tracing.observation import observing
from fermiac.tracing.python import interpret_with_events
from fermiac.tracing.random import Generator
from fermiac.tracing.subroutine import Subroutine, type_of
from fermiac.tracing.tracer import Array, Tracer, is_traced, node_of
from fermiac.tracing.trees import leaves, refill, tree_map

FINITE = 1
"""The event of a call that ended well, with a finite result."""


class Trace:
    """A call's events are bits of 64-bit words: `FINITE`, then its failures, then its branches.

    The first word is left out if the function can't fail, and a plain formula has no words at all.
    """

    def __init__(self, plain: Plain, example: Point, random: bool) -> None:
        point = [placeholder(*type_of(x)) for x in leaves(example)]
        self.point = point
        """The input for each array of the point."""
        state = [placeholder((), UINT) for _ in range(2 * random)]
        self._inputs = [*point, *state, placeholder((), INT)]
        rng = Generator(*map(Tracer, state)) if random else None
        batch_of_one = None if plain.vectorized else ()
        args, kwargs = plain.arguments(take(refill(example, map(Tracer, point)), batch_of_one), rng)
        with observing(None), loop_budget(self._inputs[-1]):
            self._found = found = interpret_with_events(plain.function, *args, **kwargs)
        self.value = rows_of(found.value, 1)[0] if plain.vectorized else found.value
        """What the function returns, with Tracers in it."""
        self._counter = rng.counter if rng else None
        self.failures, self.outcomes = found.failures, found.outcomes
        self.failure_words = len(self.failures) // 64 + 1 if self.failures else 0
        self.words = self.failure_words + len(found.taken)
        self.is_constant = not (is_traced(self.value) or self.failures)

    def voided(self, result: Any) -> Any:
        """A record made from `value`, with NaN in its floats wherever the call failed."""
        parts = self.value if isinstance(self.value, list) else leaves(self.value)
        if not self.failures or all(getattr(x, "dtype", None) == FLOAT for x in parts):
            return result  # the interpreter has seen to that
        failed = Tracer(self._found.status) != 0
        return tree_map(
            lambda x: np.where(failed, np.nan, x) if node_of(x).dtype == FLOAT else x, result
        )

    def subroutine(self, result: Any) -> Subroutine:
        """From (point, generator state, loop limit) to (result, generator counter, events)."""
        events = (*self._failure_words(result), *self._found.taken)
        return Subroutine.between(self._inputs, (result, self._counter, tuple(map(Tracer, events))))

    def _failure_words(self, result: Any) -> list[Node]:
        status, words = self._found.status, []
        for word in range(self.failure_words):
            bit = const(1, UINT) << cast(status & 63, UINT)
            words.append(
                where((status >> 6).eq(word), bit, const(0, UINT))
                if self.failure_words > 1
                else bit
            )
        if any(failure.kind != "raise" for failure in self.failures):
            is_finite = node_of(np.isfinite(Tracer(node_of(leaves(result)[0]))).all())
            words[0] = where(is_finite | status.ne(0), words[0], const(0, UINT))
        return words

    def failure_in(self, events: int) -> Failure | None:
        bits = (events & ((1 << 64 * self.failure_words) - 1)) >> 1
        return self.failures[bits.bit_length() - 1] if bits else None

    def events_of(self, *kinds: str) -> int:
        """The bits of the failures of these kinds."""
        return sum(2 << k for k, failure in enumerate(self.failures) if failure.kind in kinds)

    def place_of_nan_gradient(self, result: Array, arguments: list[Any]) -> str:
        """The user's line at which the gradient of a scalar turns NaN, or ""."""
        node = node_with_nan_gradient(self._inputs, node_of(result), arguments, evaluate)
        return "" if node is None else self._found.place_of(node)

    def place_without_derivative(self, result: Array) -> str:
        node = node_without_derivative(self._inputs, node_of(result))
        loops = [failure.place for failure in self.failures if failure.kind == "loop"]
        if node is not None and node.op in ("scan", "when") and loops:  # it is inside that one
            return loops[0]
        return "" if node is None else self._found.place_of(node)

    def inlined(self, result: Any, arguments: list[Any]) -> Any:
        """A record that was made from `value`, traced again on other arguments."""
        graph, constants = close(
            self._inputs, [node_of(x) for x in leaves(result)], lambda _: False
        )
        return refill(result, map(Tracer, inline(graph, [*map(node_of, arguments), *constants])))
