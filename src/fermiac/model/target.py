"""A user's log density as a function of the unconstrained position."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fermiac.backends.kernel import Kernel, compiling
from fermiac.backends.plain import Point, is_out_of_domain, take
from fermiac.errors import InputError
from fermiac.graph.gradient import NotDifferentiableError
from fermiac.model.blobs import Blobs, stacked
from fermiac.model.budget import Budget
from fermiac.model.calling import Calling, MismatchError
from fermiac.model.comparison import Call
from fermiac.model.edges import edge_between
from fermiac.model.function import Function
from fermiac.model.parameters import Floats
from fermiac.model.returns import (
    Paired,
    check_signature,
    numeric_blobs,
    one_number,
    with_partials,
)
from fermiac.model.space import Space
from fermiac.model.state import Stateful
from fermiac.tracing.python.heap import KEEPS_STATE
from fermiac.tracing.subroutine import Subroutine
from fermiac.tracing.tracer import Array, UntraceableError
from fermiac.tracing.trees import leaves

_LOG_DENSITY_ERROR = 1e-6
_BLOBS_CHECKED = 8
_TAME = 20.0  # on the unconstrained scale; further out, arithmetic may well overflow
_NEGLIGIBLE = 20.0  # in log density, below the lowest of some typical points
_JITTER = 1e-9  # takes a point off a corner or a cusp


class Target(Stateful):
    """`log_density(position)` and `with_gradient(position)` are for traced code.

    `gradient` is the user's own, for a function that can't be traced: a function of the same
    arguments, or True if `logp` returns (value, gradient). Without `jacobian`, the density is that
    of the natural values. A `logp` of None, for a method that needs none, is 0 everywhere.
    """

    checkpointed = ("evaluations", "noise", "_witnesses")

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
        self.space, self.has_density = space, logp is not None
        self._jacobian = jacobian and self.has_density
        self.helpers: list[tuple[Function, Callable[[Any], Point]]] = []
        """The user's other functions in this run, and the point that each takes of the values."""
        self.uncompiled_helper = ""
        logp = _nothing if logp is None else logp
        self._logp, self._gradient = logp, gradient
        self._blobs = Blobs()
        self.has_blobs = False
        self.noise = 0.0
        """The most that two calls at one point were seen to differ by."""
        self._lowest = -np.inf
        self.change = 0.0
        """How far its values had moved by the end of a run, beyond that noise."""
        self.evaluations = 0
        """Those made from outside the samplers' kernels."""
        example = space.point(space.natural(np.zeros(space.dimension))[0])
        self._wrap = functools.partial(
            Function, example=example, calling=calling, args=args, kwargs=kwargs
        )
        if not (gradient is None or isinstance(gradient, bool) or callable(gradient)):
            raise InputError(f"gradient must be a function or True, not {gradient!r}")
        if self.has_density:
            check_signature(logp, example, args, kwargs or {})
        self.function = self._wrap(logp, pick=self._first, returns=0.0)
        self._functions = [self.function]
        if not self.compiled and gradient is not True:
            self.function.observe = self._blobs.observe
        self._witnesses = self.function.witnesses if self.function.compiled else None
        if self._witnesses:
            self._witnesses.lowest = -np.inf
        with compiling():
            self._density = self._unconstrained(self.function)
        self._cost = Budget.of(self._density.graph).cost
        self._values = Kernel(lambda _, position, __: self.log_density(position))
        self._both = Kernel(lambda _, position, __: self.with_gradient(position))
        if gradient and self.compiled and self.why_no_gradient:
            raise MismatchError(f"its own gradient is needed, since {self.why_no_gradient}")

    @property
    def compiled(self) -> bool:
        return self.function.compiled and not self.uncompiled_helper

    @property
    def budget(self) -> Budget:
        return Budget(self._cost, calls_python=not self.compiled)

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
        return self.function.witnesses.watch(call, position, self._as_a_call)

    def _as_a_call(self, position: Floats, value: Floats) -> Call:
        natural, log_jacobian = self.space.natural(position)
        added = float(log_jacobian) if self._jacobian else 0.0
        with np.errstate(invalid="ignore"):
            return Call(self.space.point(natural), None, np.ravel(value - added), added)

    def evaluate(self, positions: Floats) -> Floats:
        """The log density at each row, from outside any kernel. +inf is refused."""
        self.evaluations += len(positions)
        # Where NUTS will need the gradient's code anyway, a second version isn't worth compiling.
        shared = self.compiled and not self.why_no_gradient
        values: Floats = self._both(None, positions)[0] if shared else self._values(None, positions)
        self.refuse_infinity(positions, values)
        return values

    def evaluate_here(self, positions: Floats) -> Floats:
        """As `evaluate`, by the user's own function in this very process."""
        self.evaluations += len(positions)
        natural, log_jacobian = self.space.natural(positions)
        results = self.function.plain.map(self.space.point(natural), [None] * len(positions))
        return np.asarray([self._first(x) for x in results] + log_jacobian * self._jacobian)

    def gradients(self, positions: Floats) -> Floats:
        self.evaluations += len(positions)
        gradients: Floats = self._both(None, positions)[1]
        return gradients

    def call(self, position: Floats) -> None:
        """Call the user's own function, so that any exception is heard."""
        self.function.results(self._points(position[None]))

    def fills_a_cache(self, starts: Floats | None) -> bool:
        """Whether it kept state that may be only a first call's cache. That call is then made."""
        if not self.function.note.endswith(KEEPS_STATE):
            return False
        with self.probing():
            self.call(
                np.zeros(self.space.dimension) if starts is None else np.nan_to_num(starts[0])
            )
        return True

    def check_nan(self, position: Floats, lowest: float) -> None:
        """Where compiled code gave NaN, the user's may raise, and then they must hear of it.

        It may also have a value, which is a mismatch unless that is negligible beside the `lowest`
        of the draws. An error of arithmetic counts as no density.
        """
        if self.function.compiled:
            witnesses, point = self.function.witnesses, take(self._points(position[None]), 0)
            if witnesses.gives_up(point):  # `check` has judged those
                return
        with contextlib.suppress(ArithmeticError, np.linalg.LinAlgError), np.errstate(all="ignore"):
            if lowest - _NEGLIGIBLE < self.evaluate_here(position[None])[0] < np.inf:
                self.check(position[None], np.array([np.nan]))

    def refuse_nan_gradient(self, positions: Floats) -> None:
        """Raise, naming the line, if the gradient is NaN all about one of these and it has mass.

        Mass is judged beside the points last given to `check`.
        """
        jitter = 1 + _JITTER * np.random.default_rng(0).standard_normal(positions.shape)
        positions = np.where(self.space.discrete, positions, (positions + _JITTER) * jitter)
        with self.probing():
            values, gradients = self._both(None, positions)
        faulty = (values > self._lowest) & ~np.isfinite(gradients).all(axis=1)
        if not faulty.any():
            return
        position = positions[np.where(faulty, values, -np.inf).argmax()]
        place = ""
        if self.function.compiled:
            function, point = self.function, take(self._points(position[None]), 0)
            arguments = [*leaves(point), function.witnesses.loop_limit]
            place = function.trace.place_of_nan_gradient(function.traced_result, arguments)
        raise InputError(
            f"{place}{': ' * bool(place)}the gradient is NaN or infinite at "
            f"{self.space.describe(position)}, although the log density is finite. Rewrite that so "
            "that nothing in it is infinite or 0 / 0, or pass compile=False to do without the "
            "gradient"
        )

    @contextlib.contextmanager
    def probing(self) -> Iterator[None]:
        """For wild points of our own choosing, where a call that fails only gives NaN."""
        with contextlib.ExitStack() as stack:
            for function in self._functions:
                stack.enter_context(function.probing())
            yield

    def _points(self, positions: Floats) -> Point:
        return self.space.point(self.space.natural(positions)[0])

    def refuse_infinity(self, positions: Floats, values: Floats) -> None:
        # Far out, a parameter rounds to the edge of its set, where a pole is no fault.
        infinite = np.flatnonzero(values == np.inf)
        if self.function.is_probing:  # and at a wild probe it is likely an overflow
            infinite = infinite[abs(positions[infinite]).max(axis=1) < _TAME]
        for position in positions[infinite[:20]]:
            natural = self.space.natural(position[None])[0]
            inside = all(
                np.isfinite(self.space.unconstrain(*item)).all() for item in natural.items()
            )
            if inside:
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
            self._lowest = values[finite].min() - _NEGLIGIBLE
            if self.function.compiled:
                self.function.witnesses.lowest = self._lowest
                self._refuse_failures(positions[np.where(finite, values, -np.inf).argmax()])
        natural, log_jacobian = self.space.natural(positions)
        with np.errstate(invalid="ignore"):
            own = values - log_jacobian if self._jacobian else values
        error = _LOG_DENSITY_ERROR + 1e-14 * abs(np.nan_to_num(log_jacobian)).max(initial=0)
        self.function.check(self.space.point(natural), own, atol=error)
        self.check_helpers(positions)

    def _refuse_failures(self, typical: Floats) -> None:
        """A call that fails counts as no density, which is right only where there is none."""
        witnesses = self.function.witnesses
        while witnesses.failed:
            number, position = witnesses.failed.popitem()
            failure = self.function.trace.failures[int(number)]
            if failure.error and _means_no_density(failure.error):
                continue
            with self.probing():
                value, position = edge_between(self.evaluate, typical, position)
            if failure.kind == "loop" and value > self._lowest:
                witnesses.refuse_failure(take(self._points(position[None]), 0))
            elif failure.kind == "raise" and value > self._lowest + _NEGLIGIBLE:
                with self.function.probing(False):
                    self.call(position)

    def check_helpers(self, positions: Floats) -> None:
        for function, point in self.helpers:
            function.check(point(self.space.natural(positions)[0]))

    def keep_blobs(self, positions: Floats) -> None:
        """These are draws, whose blobs will be asked for."""
        if self.has_blobs and not self.function.compiled:
            self._blobs.keep(self._points(positions.reshape(-1, self.space.dimension)))

    def forget_blobs(self) -> None:
        self._blobs.forget()

    def remembers_blobs(self, natural: dict[str, NDArray[Any]]) -> bool:
        """Whether `blobs` needs no call, at values with the axes (chain, draw)."""
        flat = {name: x.reshape(-1, *x.shape[2:]) for name, x in natural.items()}
        return not self._blobs.missing(self.space.point(flat))

    def blobs(self, natural: dict[str, NDArray[Any]]) -> NDArray[Any]:
        """What the function returns after the log density, at points with a leading axis."""
        points = self.space.point(natural)
        if self.function.compiled:
            # Blobs that aren't numbers, or that disagree, come from the function itself.
            with contextlib.suppress(MismatchError, UntraceableError):
                function = self.function.reading(numeric_blobs)
                columns = function.batch(points)
                some = np.linspace(0, len(columns[0]) - 1, _BLOBS_CHECKED).astype(int)
                function.check(take(points, some), take(columns, some), _LOG_DENSITY_ERROR)
                if len({column.shape for column in columns}) > 1:
                    return stacked(list(zip(*columns, strict=True)))
                return np.asarray(columns[0] if len(columns) == 1 else np.stack(columns, 1))
        return self._blobs.at(points, self.function.results)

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


def _means_no_density(error: BaseException) -> bool:
    """Whether it is only how a library says NaN."""
    return is_out_of_domain(error) or isinstance(error, FloatingPointError | np.linalg.LinAlgError)


def _nothing(*args: Any, **kwargs: Any) -> float:
    return 0.0
