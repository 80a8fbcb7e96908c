"""Checks what a user's log density takes, and reads what it returns: value, gradient and blobs."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np

from fermiac.backends.plain import Plain, Point
from fermiac.errors import InputError
from fermiac.model.parameters import Parameter
from fermiac.model.space import Space
from fermiac.tracing.tracer import Array, Tracer, UntraceableError, is_traced, node_of


def check_signature(logp: Any, example: Point, args: Sequence[Any], kwargs: dict[str, Any]) -> None:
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


def numbers(result: Any, what: str, kinds: str = "biuf") -> Array:
    """What `what` returned, traced or not, as floats. `kinds` are the NumPy kinds allowed."""
    try:
        value = Tracer(node_of(result)) if is_traced(result) else np.asarray(result)
    except ValueError:
        raise InputError(f"{what} must return values of one shape") from None
    if value.dtype.kind == "O" and hasattr(result, "__float__"):
        value = np.asarray(float(result))
    if value.dtype.kind not in kinds:
        hint = "; is a return missing?" if result is None else ""
        raise InputError(f"{what} must return a real number, not {result!r:.80}{hint}")
    return value.astype(float)


def one_number(result: Any, what: str = "the log density", kinds: str = "iuf") -> Array:
    if isinstance(result, float):
        return result
    value = numbers(result, what, kinds)
    if value.size != 1:
        raise InputError(
            f"{what} must return one number for one point, not an array of shape {value.shape}; "
            "is a sum missing?"
        )
    return value.reshape(())


def with_partials(parameters: Mapping[str, Parameter], result: Any) -> tuple[Any, ...]:
    """The value, and then its gradient in each parameter."""
    if not isinstance(result, tuple | list):
        if np.isfinite(one_number(result)):
            raise InputError("with gradient=True the function must return (value, gradient)")
        return (result, *[0.0] * len(parameters))
    value, gradient = one_number(result[0]), result[1]
    if not value > -np.inf:
        return (value, *[0.0] * len(parameters))
    if isinstance(gradient, Mapping):
        gradient = [gradient.get(name) for name in parameters]
    elif len(parameters) == 1:
        gradient = [gradient]
    elif getattr(gradient, "ndim", 0) == 1:  # all in one vector
        sizes = [np.prod(p.shape, dtype=int) for p in parameters.values()]
        gradient = np.split(np.asarray(gradient), np.cumsum(sizes)[:-1])
    try:
        if any(g is None for g in gradient):
            raise ValueError("a gradient is missing")
        pairs = zip(gradient, parameters.values(), strict=True)
        return (value, *(np.asarray(g, float).reshape(p.shape) for g, p in pairs))
    except (TypeError, ValueError):
        shapes = {name: parameter.shape for name, parameter in parameters.items()}
        raise InputError(
            f"the gradient must have an array for each parameter, of shapes {shapes}"
        ) from None


class Paired:
    """A density and its gradient as one function that can be pickled."""

    def __init__(self, logp: Callable[..., Any], gradient: Any, space: Space) -> None:
        self.logp, self.gradient = logp, gradient
        self.names = list(space.parameters) if space.named else []
        self.__wrapped__ = logp

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        # The density may change its point, which the gradient has yet to see.
        copies = {name: kwargs[name].copy() for name in self.names}
        own = args if self.names else (args[0].copy(), *args[1:])
        value = self.logp(*own, **kwargs | copies)
        if isinstance(value, float) and not value > -np.inf:  # the gradient may not exist there
            return value
        return value, self.gradient(*args, **kwargs)


def numeric_blobs(result: Any) -> tuple[Array, ...]:
    blobs = [x if is_traced(x) else np.asarray(x, object) for x in result[1:]]
    for blob in blobs:
        entries = blob.flat if isinstance(blob, np.ndarray) else ()
        if isinstance(blob, dict) or not all(isinstance(x, Real) for x in entries):
            raise UntraceableError("the blobs are not all numbers")
    return tuple(Tracer(node_of(x)) if is_traced(x) else np.asarray(x) for x in result[1:])
