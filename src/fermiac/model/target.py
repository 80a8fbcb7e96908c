"""A user's log density as a function of the unconstrained position."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from fermiac.backends.kernel import Kernel, compiling
from fermiac.backends.plain import Point, take
from fermiac.errors import InputError
from fermiac.graph.gradient import NotDifferentiableError
from fermiac.model.blobs import Blobs
from fermiac.model.budget import Budget
from fermiac.model.calling import Calling, MismatchError
from fermiac.model.comparison import Call
from fermiac.model.failures import NEGLIGIBLE, is_cut_off, refuse_failed_calls
from fermiac.model.function import Function
from fermiac.model.parameters import Floats
from fermiac.model.returns import (
    Paired,
    check_signature,
    one_number,
    with_partials,
)
from fermiac.model.space import Space
from fermiac.model.staircase import has_many_jumps, is_staircase
from fermiac.model.state import Stateful
from fermiac.tracing.python.heap import KEEPS_STATE
from fermiac.tracing.subroutine import Subroutine
from fermiac.tracing.tracer import Array
from fermiac.tracing.trees import leaves

_LOG_DENSITY_ERROR = 1e-6
_TAME = 20.0  # on the unconstrained scale; further out, arithmetic may well overflow


class Target(Stateful):
    """`log_density(position)` and `with_gradient(position)` are for traced code.

    `gradient` is the user's own, for a function that can't be traced: a function of the same
    arguments, or True if `logp` returns (value, gradient). Without `jacobian`, the density is that
    of the natural values. A `logp` of None, for a method that needs none, is 0 everywhere.
    """

    checkpointed = (
        "evaluations",
        "noise",
        "_witnesses",
        "_is_staircase",
        "has_jumps",
        "needs_values_only",
    )

    def __init__(
        self,
        logp: Callable[..., Any] | None,
        space: Space,
        calling: Calling,
        args: Sequence[Any] = (),
        kwargs: dict[str, Any] | None = None,
        gradient: Callable[..., Any] | bool | None = None,
        jacobian: bool = True,
    ) -> None:
        self.has_density = logp is not None
        self._jacobian = jacobian and self.has_density
        self.helpers: list[tuple[Function, Callable[[Any], Point]]] = []
        """The user's other functions in this run, and the point that each takes of the values."""
        self.uncompiled_helper = ""
        logp = _nothing if logp is None else logp
        self._logp, self._gradient = logp, gradient
        self.has_blobs, self.quota = False, calling.quota
        self.needs_values_only = False
        """Set for a method that makes so many evaluations that code with no gradient pays."""
        self.noise = 0.0
        """The most that two calls at one point were seen to differ by."""
        self.lowest = -np.inf
        """The log density under which there is no mass, by the points last given to `check`."""
        self.change = 0.0
        """How far its values had moved by the end of a run, beyond that noise."""
        self.evaluations = 0
        """Those made from outside the samplers' kernels."""
        self._is_staircase: bool | None = None  # until the first check
        self.may_forgo_gradient = self.has_jumps = False
        """Whether a method with no gradient may be chosen, should that be of little use."""
        example = space.point(space.natural(np.zeros(space.dimension))[0])
        self._wrap = functools.partial(
            Function, example=example, calling=calling, args=args, kwargs=kwargs
        )
        if not (gradient is None or isinstance(gradient, bool) or callable(gradient)):
            raise InputError(f"gradient must be a function or True, not {gradient!r}")
        if self.has_density:
            check_signature(logp, example, args, kwargs or {})
        self.function = self._wrap(logp, pick=self._first, returns=0.0)
        self._witnesses = self.function.witnesses if self.function.compiled else None
        self.place_in(space)

    def place_in(self, space: Space) -> None:
        """Take positions in these coordinates of the same parameters, with no new trace."""
        self.space, self.lowest = space, -np.inf
        self.highest: tuple[float, Floats] = -np.inf, np.zeros(space.dimension)
        """The greatest finite log density that `evaluate` has given, and its position."""
        self._functions, self.blobs = [self.function], Blobs(self.function, space)
        if not self.compiled and self._gradient is not True:
            self.function.observe = self.blobs.observe
        if self._witnesses:
            self._witnesses.lowest, self._witnesses.failed = -np.inf, {}
        self._locate = functools.partial(self._as_a_call)  # a new one, since the size may change
        vars(self).pop("_differentiated", None)
        with compiling():
            self._density = self._unconstrained(self.function)
        self._cost = Budget.of(self._density.graph).cost
        self._values = Kernel(lambda _, position, __: self.log_density(position))
        self.values_and_gradients = Kernel(lambda _, position, __: self.with_gradient(position))
        self._prefer_own_gradient()

    def _prefer_own_gradient(self) -> None:
        if self._gradient and self.compiled and self.why_no_gradient:
            raise MismatchError(f"its own gradient is needed, since {self.why_no_gradient}")

    @property
    def compiled(self) -> bool:
        return self.function.compiled and not self.uncompiled_helper

    @property
    def budget(self) -> Budget:
        """Probes among steps go by differences, in Python, and more would find more steps."""
        among_steps = self.has_jumps and self.function.is_probing
        return Budget(self._cost, calls_python=among_steps or not self.compiled)

    @property
    def note(self) -> str:
        """Why it isn't `compiled`, or why it has no gradient although it is."""
        if self.compiled and self.has_density and self.why_no_gradient:
            return f"The function is compiled, but has no gradient: {self.why_no_gradient}"
        return self.function.note or self.uncompiled_helper

    def log_density(self, position: Array) -> Array:
        return self._watched(position, lambda limit: self._density(position, limit))

    @functools.cached_property
    def _differentiated(self) -> Subroutine | str:
        density = self._density
        if not self.has_density:
            return "There is no density."
        if self._gradient and not self.function.compiled:
            own = self._gradient
            both = self._logp if own is True else Paired(self._logp, own, self.space)
            returns = (0.0, *(np.zeros(p.shape) for p in self.space.parameters.values()))
            pick = functools.partial(with_partials, self.space.parameters)
            function = self._wrap(both, pick=pick, returns=returns, has_gradient=True)
            self._functions.append(function)
            density = self._unconstrained(function)
        try:
            with compiling():
                return density.with_gradient()
        except NotDifferentiableError as error:
            if not (function := self.function).compiled:
                return function.note
            place = function.trace.place_without_derivative(function.traced_result)
            return f"{place}{': ' * bool(place)}{error}."

    @property
    def why_no_gradient(self) -> str:
        """Empty if there is a gradient."""
        if self._is_staircase:
            return "it moves in fine steps, as a bisection's result does, whose slopes are all 0."
        if self.has_jumps:
            return "it moves in many steps, of which its slopes say nothing."
        return self._differentiated if isinstance(self._differentiated, str) else ""

    def with_gradient(self, position: Array) -> tuple[Array, Array]:
        if isinstance(self._differentiated, str):
            raise InputError(
                "this method needs a gradient: pass gradient=, or leave method= out. "
                + self._differentiated
            )
        differentiated, gradients = self._differentiated, []

        def call(loop_limit: Array) -> Any:
            value_and_events, gradient = differentiated(position, loop_limit)
            gradients.append(gradient)
            return value_and_events

        return self._watched(position, call), gradients[0]

    def _watched(self, position: Array, call: Callable[[Array], Any]) -> Array:
        if not self.function.compiled:
            return call(0)[0]
        return self.function.witnesses.watch(call, position, self._locate)

    def _as_a_call(self, position: Floats, value: Floats) -> Call:
        natural, log_jacobian = self.space.natural(position)
        added = float(log_jacobian) if self._jacobian else 0.0
        with np.errstate(invalid="ignore"):
            return Call(self.space.point(natural), None, np.ravel(value - added), added)

    def evaluate(self, positions: Floats) -> Floats:
        """The log density at each row, from outside any kernel. +inf beside mass is refused."""
        self.quota.admit(len(positions))
        self.evaluations += len(positions)
        values = self.unjudged(positions)
        finite = np.where(values < np.inf, values, -np.inf)
        if finite.max(initial=-np.inf) > self.highest[0]:
            self.highest = finite.max(), positions[finite.argmax()].copy()
        self.refuse_infinity(positions, values)
        return values

    def unjudged(self, positions: Floats) -> Floats:
        # Where NUTS will need the gradient's code anyway, a second version isn't worth compiling.
        if self.compiled and not (self.why_no_gradient or self.needs_values_only):
            return np.asarray(self.values_and_gradients(None, positions)[0])
        return np.asarray(self._values(None, positions))

    def evaluate_here(self, positions: Floats) -> Floats:
        """As `evaluate`, by the user's own function in this very process."""
        self.quota.admit(len(positions))
        self.evaluations += len(positions)
        natural, log_jacobian = self.space.natural(positions)
        results = self.function.results(self.space.point(natural), here=True)
        return np.asarray([self._first(x) for x in results] + log_jacobian * self._jacobian)

    def gradients(self, positions: Floats) -> Floats:
        self.quota.admit(len(positions))
        self.evaluations += len(positions)
        gradients: Floats = self.values_and_gradients(None, positions)[1]
        return gradients

    def call(self, position: Floats) -> None:
        """Call the user's own function, so that any exception is heard."""
        self.function.results(take(self.point(position), None))

    def fills_a_cache(self, starts: Floats | None) -> bool:
        """Whether it kept state that may be only a first call's cache. That call is then made."""
        if not self.function.note.endswith(KEEPS_STATE):
            return False
        with self.probing():
            self.call(
                np.zeros(self.space.dimension) if starts is None else np.nan_to_num(starts[0])
            )
        return True

    def gives_up(self, position: Floats) -> bool:
        """Whether compiled code has no result there although Python may, as in a very long loop."""
        return bool(self._witnesses and self._witnesses.gives_up(self.point(position)))

    @contextlib.contextmanager
    def probing(self) -> Iterator[None]:
        """For wild points of our own choosing, where a call that fails only gives NaN."""
        with contextlib.ExitStack() as stack:
            for function in self._functions:
                stack.enter_context(function.probing())
            yield

    def point(self, position: Floats) -> Point:
        """What the user's function is given there."""
        return self.space.point(take(self.space.natural(position[None])[0], 0))

    def refuse_infinity(self, positions: Floats, values: Floats) -> None:
        # Far out, a parameter rounds to the edge of its set, where a pole is no fault.
        if not len(infinite := (values == np.inf).nonzero()[0]):
            return
        if self.function.is_probing:  # and at a wild probe it is likely an overflow
            infinite = infinite[abs(positions[infinite]).max(axis=1) < _TAME]
        for position in positions[infinite[:20]]:
            natural = self.space.natural(position[None])[0]
            inside = all(
                np.isfinite(self.space.unconstrain(*item)).all() for item in natural.items()
            )
            if inside and not is_cut_off(self, position):
                self.check(position[None], np.array([np.inf]))
                raise InputError(
                    f"the log density is +inf at {self.space.describe(position)}, so it can't be "
                    "normalised; outside the support it should be -inf"
                )

    def check(self, positions: Floats, values: Floats) -> None:
        """Raise MismatchError unless the user's own function agrees with these log densities.

        They also show where the mass is, and so which of the faults seen elsewhere matter.
        """
        if (finite := np.isfinite(values)).any():
            self.lowest = values[finite].min() - NEGLIGIBLE
            if self._witnesses:
                self._witnesses.lowest = self.lowest
                refuse_failed_calls(self, positions[np.where(finite, values, -np.inf).argmax()])
        natural, log_jacobian = self.space.natural(positions)
        with np.errstate(invalid="ignore"):
            own = values - log_jacobian if self._jacobian else values
        error = _LOG_DENSITY_ERROR + 1e-14 * abs(np.nan_to_num(log_jacobian)).max(initial=0)
        self.function.check(self.space.point(natural), own, atol=error)
        self.check_helpers(positions)
        if self._is_staircase is None and finite.any():
            self._check_gradient(positions[finite])

    def _check_gradient(self, positions: Floats) -> None:
        self._is_staircase = False
        if self.compiled and not self.why_no_gradient:
            both = functools.partial(self.values_and_gradients, None)
            with self.probing():
                self._is_staircase = is_staircase(both, positions, 1.0 - self.space.discrete)
                if self.may_forgo_gradient and not self._gradient:
                    self.has_jumps = has_many_jumps(both, positions[0])
            self._prefer_own_gradient()

    def check_helpers(self, positions: Floats) -> None:
        for function, point in self.helpers:
            function.check(point(self.space.natural(positions)[0]))

    def _unconstrained(self, function: Function) -> Subroutine:
        """From a position and a limit on loops, to the log density and the call's events."""

        def log_density(position: Array, loop_limit: Array) -> tuple[Array, Any]:
            values, log_jacobian = self.space.constrain(position)
            if not self.has_density:
                return 0.0, ()
            if function.compiled:
                value, _, events = function.with_events(self.space.point(values), None, loop_limit)
            else:
                value, events = leaves(function(self.space.point(values)))[0], ()
            return value + log_jacobian if self._jacobian else value, events

        return Subroutine.of(log_density, np.zeros(self.space.dimension), 0)

    def _first(self, result: Any) -> Array:
        if isinstance(result, float):
            return result
        if isinstance(result, tuple) and result:
            self.has_blobs |= len(result) > 1 and self._gradient is not True
            result = result[0]
        return one_number(result)


def _nothing(*args: Any, **kwargs: Any) -> float:
    return 0.0
