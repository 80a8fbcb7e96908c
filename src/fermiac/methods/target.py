"""A user's log density as a function of the unconstrained position."""

from __future__ import annotations

import contextlib
import functools
import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fermiac.backends.kernel import Kernel, compiling
from fermiac.backends.plain import Plain, Point
from fermiac.backends.user_function import Calling, UserFunction
from fermiac.errors import InputError
from fermiac.graph.gradient import NotDifferentiableError
from fermiac.graph.program import cost
from fermiac.methods.parameters import Floats
from fermiac.methods.space import Space
from fermiac.tracing.subroutine import Subroutine
from fermiac.tracing.tracer import Array, Tracer, is_traced, node_of
from fermiac.tracing.trees import leaves, tree_map

_LOG_DENSITY_ERROR = 1e-6


class Target:
    """`log_density(position)` and `with_gradient(position)` are for traced code.

    `gradient` is the user's own, for a function that can't be traced: a function of the same
    arguments, or True if `logp` returns (value, gradient).
    """

    def __init__(
        self,
        logp: Callable[..., Any],
        space: Space,
        calling: Calling,
        args: Sequence[Any] = (),
        kwargs: dict[str, Any] | None = None,
        gradient: Callable[..., Any] | bool | None = None,
    ) -> None:
        self.space = space
        self._logp, self._gradient = logp, gradient
        self._blobs: dict[bytes, Any] = {}
        self.has_blobs = False
        self.evaluations = 0
        """Those made from outside the samplers' kernels."""
        example = space.point(space.natural(np.zeros(space.dimension))[0])
        self._wrap = functools.partial(
            UserFunction, example=example, calling=calling, args=args, kwargs=kwargs
        )
        _check_signature(logp, example, args, kwargs or {})
        self.function = self._wrap(logp, pick=self._first, returns=0.0)
        if not self.compiled:
            self.function.observe = self._remember_blobs
        with compiling():
            self.log_density = self._unconstrained(self.function)
        self.cost = cost(self.log_density.graph)
        """Roughly the arithmetic in one evaluation, if it is compiled."""
        self._values = Kernel(lambda _, position, __: self.log_density(position))
        self._both = Kernel(lambda _, position, __: self.with_gradient(position))

    @property
    def compiled(self) -> bool:
        return self.function.compiled

    @functools.cached_property
    def _differentiated(self) -> Subroutine | str:
        density = self.log_density
        if self._gradient and not self.compiled:
            both = self._logp if self._gradient is True else _Paired(self._logp, self._gradient)
            returns = (0.0, *(np.zeros(p.shape) for p in self.space.parameters.values()))
            function = self._wrap(
                both, pick=self._with_partials, returns=returns, has_gradient=True
            )
            density = self._unconstrained(function)
        try:
            with compiling():
                return density.with_gradient()
        except NotDifferentiableError as error:
            return self.function.note or str(error)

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
        result: tuple[Array, Array] = self._differentiated(position)
        return result

    def evaluate(self, positions: Floats) -> Floats:
        """The log density at each row, from outside any kernel. +inf is refused."""
        self.evaluations += len(positions)
        # Where NUTS will need the gradient's code anyway, compiling a second version isn't worth it.
        shared = self.compiled and not self.why_no_gradient
        values: Floats = self._both(None, positions)[0] if shared else self._values(None, positions)
        self.refuse_infinity(positions, values)
        return values

    def gradients(self, positions: Floats) -> Floats:
        self.evaluations += len(positions)
        gradients: Floats = self._both(None, positions)[1]
        return gradients

    def call(self, position: Floats, quiet: tuple[type[Exception], ...] = ()) -> None:
        """Call the user's own function, so that any exception but the `quiet` ones is heard."""
        with contextlib.suppress(*quiet):
            self.function.plain.map(
                [self.function.batched(self.space.point(self.space.natural(position)[0]))], [None]
            )

    def refuse_infinity(self, positions: Floats, values: Floats) -> None:
        # Far out, a parameter rounds to the edge of its set, where a pole is no fault.
        infinite = np.flatnonzero(values == np.inf)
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
        """Raise MismatchError unless the user's own function agrees with these log densities."""
        natural, log_jacobian = self.space.natural(positions)
        with np.errstate(invalid="ignore"):
            own = values - log_jacobian
        error = _LOG_DENSITY_ERROR + 1e-14 * abs(np.nan_to_num(log_jacobian)).max(initial=0)
        self.function.check(self.space.point(natural), own, atol=error)

    def blobs(self, natural: dict[str, NDArray[Any]]) -> NDArray[Any]:
        """What the function returns after the log density, at points with a leading axis."""
        points = self.space.point(natural)
        if self.compiled:
            columns = self._wrap(self._logp, pick=lambda result: tuple(result[1:])).batch(points)
            if len({column.shape for column in columns}) == 1:
                return np.asarray(columns[0] if len(columns) == 1 else np.stack(columns, axis=1))
            return _stacked(list(zip(*columns, strict=True)))
        rows = [tree_map(lambda x, i=i: x[i], points) for i in range(len(leaves(points)[0]))]
        for row in rows:
            if _key(row) not in self._blobs:
                self._remember_blobs(row, self.function.plain(row))
        return _stacked([self._blobs[_key(row)] for row in rows])

    def _remember_blobs(self, point: Point, result: Any) -> None:
        if isinstance(result, tuple) and self._gradient is not True and result[0] > -np.inf:
            self._blobs[_key(point)] = result[1:]

    def _unconstrained(self, function: UserFunction) -> Subroutine:
        def log_density(position: Array) -> Array:
            values, log_jacobian = self.space.constrain(position)
            return leaves(function(self.space.point(values)))[0] + log_jacobian

        return Subroutine.of(log_density, np.zeros(self.space.dimension))

    def _first(self, result: Any) -> Array:
        if isinstance(result, float):
            return result
        if isinstance(result, tuple) and result:
            self.has_blobs |= len(result) > 1 and self._gradient is not True
            result = result[0]
        value = Tracer(node_of(result)) if is_traced(result) else np.asarray(result)
        if value.dtype.kind not in "iuf":
            hint = "; is a return missing?" if result is None else ""
            raise InputError(f"the log density must be a real number, not {result!r}{hint}")
        if value.size != 1:
            raise InputError(
                f"the log density must be one number, not an array of shape {value.shape}; "
                "is a sum missing?"
            )
        return value.reshape(()).astype(float)

    def _with_partials(self, result: Any) -> tuple[Any, ...]:
        parameters = self.space.parameters
        if not isinstance(result, tuple | list):
            if np.isfinite(self._first(result)):
                raise InputError("with gradient=True the function must return (value, gradient)")
            return (result, *[0.0] * len(parameters))
        value, gradient = self._first(result[0]), result[1]
        if isinstance(gradient, Mapping):
            gradient = [gradient.get(name) for name in parameters]
        elif len(parameters) == 1:
            gradient = [gradient]
        try:
            pairs = zip(gradient, parameters.values(), strict=True)
            return (value, *(np.asarray(g, float).reshape(p.shape) for g, p in pairs))
        except (TypeError, ValueError):
            shapes = {name: parameter.shape for name, parameter in parameters.items()}
            raise InputError(
                f"the gradient must have an array for each parameter, of shapes {shapes}"
            ) from None


class _Paired:
    """A density and its gradient as one function that can be pickled."""

    def __init__(self, logp: Callable[..., Any], gradient: Any) -> None:
        if not callable(gradient):
            raise InputError(f"gradient must be a function or True, not {gradient!r}")
        self.logp, self.gradient = logp, gradient
        self.__wrapped__ = logp

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.logp(*args, **kwargs), self.gradient(*args, **kwargs)


def _key(point: Point) -> bytes:
    return b"".join(np.asarray(x).tobytes() for x in leaves(point))


def _stacked(rows: list[Any]) -> NDArray[Any]:
    """As emcee keeps blobs: a plain array if they are alike, without an axis for a single one."""
    try:
        array = np.array(rows)
        if array.dtype.kind in "US" and not all(isinstance(x, str | bytes) for x in rows[0]):
            raise ValueError("numbers would turn into text")
    except ValueError:
        array = np.empty((len(rows), len(rows[0])), dtype=object)
        for i, row in enumerate(rows):
            for j, blob in enumerate(row):
                array[i, j] = blob
    return array[:, 0] if array.shape[1] == 1 else array


def _check_signature(
    logp: Any, example: Point, args: Sequence[Any], kwargs: dict[str, Any]
) -> None:
    if not callable(logp):
        raise InputError(f"logp must be a function, not {type(logp).__name__}")
    try:
        signature = inspect.signature(logp, follow_wrapped=False)
    except ValueError:  # some built-in functions have none
        return
    try:
        positional, named = Plain(logp, tuple(args), kwargs).arguments(example)
        signature.bind(*positional, **named)
        if len(positional) + len(named) != len(example) + len(args) + len(kwargs):
            raise TypeError("too many arguments")
    except TypeError as error:
        given = f"params names {', '.join(example)}" if isinstance(example, dict) else "it gets x"
        raise InputError(
            f"the function takes {signature}, but {given} and args has {len(args)} more: {error}"
        ) from None
