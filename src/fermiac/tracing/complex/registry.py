"""Which functions take complex arguments, and what their rules share.

A rule here is given the real callable and then its arguments. Callables are registered by name, so
that no package is imported before the user's function has imported it.
"""

import functools
import importlib
import operator
import sys
from collections.abc import Callable
from numbers import Number
from typing import Any, TypeVar

import numpy as np

from fermiac.graph.maths.complex_plane import Pair
from fermiac.graph.nodes import Node, broadcast
from fermiac.tracing.complex.values import Complex, Parts
from fermiac.tracing.numpy.masked import entrywise
from fermiac.tracing.numpy.ufuncs import deliver
from fermiac.tracing.rules import Rule, rule_for
from fermiac.tracing.tracer import (
    Array,
    Tracer,
    UntraceableError,
    as_tracer,
    holds_complex,
    node_of,
    traced,
)

_R = TypeVar("_R", bound=Rule)
_LONG = 32  # numbers in a list, beyond which they are taken apart all at once
_RULES: dict[Any, Rule] = {}
_WAITING: dict[str, dict[str, Rule]] = {}


def extends(names: str, package: str = "numpy") -> Callable[[_R], _R]:
    """Register the complex rule of some functions, and of an array's methods of those names."""

    def register(rule: _R) -> _R:
        methods = [f"ndarray.{name}" for name in names.split()] if package == "numpy" else []
        _WAITING.setdefault(package, {}).update(dict.fromkeys([*names.split(), *methods], rule))
        return rule

    return register


@functools.cache
def _load() -> None:
    for name in ("linear", "elementwise", "reductions", "linalg"):
        importlib.import_module(f"{__package__}.{name}")


def _rule(function: Any) -> Rule | None:
    _load()
    for package in [name for name in _WAITING if name in sys.modules]:
        for name, rule in _WAITING.pop(package).items():
            try:
                _RULES[operator.attrgetter(name)(sys.modules[package])] = rule
            except AttributeError:  # not a method, or not in this release
                continue
    return _RULES.get(function if function.__hash__ else type(function))


def call(function: Any, *args: Any, **kwargs: Any) -> Any:
    """What `traced` does, given anything complex."""
    if isinstance(function, np.ufunc) and len(args) > function.nin:
        args, kwargs["out"] = args[: function.nin], args[function.nin :]
    if (out := kwargs.pop("out", None)) is not None:
        chosen = kwargs.pop("where", True) if isinstance(function, np.ufunc) else True
        result, out = traced(function, *args, **kwargs), out[0] if type(out) is tuple else out
        return deliver(result if chosen is True else traced(np.where, chosen, result, out), out)
    real_rule, given = rule_for(function), (*args, *kwargs.values())
    if rule := _rule(function):
        return rule(function, *args, **kwargs)
    if real_rule and any(callable(x) and not isinstance(x, type) for x in given):
        return real_rule(*args, **kwargs)  # a solver passes them on to the user's function
    raise refusal(function)


def refusal(function: Any) -> UntraceableError:
    name = getattr(function, "__name__", type(function).__name__)
    return UntraceableError(f"{name} can't be compiled for these complex numbers")


def parts(z: Any) -> Parts:
    """Of anything that stands for an array. Real data, and the parts of data, stay data."""
    if isinstance(z, list) and len(z) > _LONG and all(isinstance(x, Number) for x in z):
        z = np.array(z)
    if isinstance(z, list | tuple):
        pairs = list(map(parts, z))
        return Parts(*(type(z)(pair[side] for pair in pairs) for side in (0, 1)))
    if not holds_complex([z]):
        return Parts(z, z if z is None else traced(np.zeros_like, z, float))
    z = np.asarray(z) if type(z).__module__.startswith("pandas") else z
    z = z.astype(complex) if getattr(z, "dtype", None) == np.complex64 else z
    return Parts(z.real, z.imag)


def as_complex(z: Array) -> Complex:
    """Itself if it is a traced complex array, and otherwise a copy."""
    if isinstance(z, Complex):
        return z
    real, imag = parts(z)
    if isinstance(z, np.ndarray) and holds_complex([z]):
        return Complex(as_tracer(real), as_tracer(imag))  # which refuse to be written
    return Complex(traced(np.array, real, float), traced(np.array, imag, float))


def from_pair(z: Pair) -> tuple[Tracer, ...]:
    shape = np.broadcast_shapes(z.x.shape, z.y.shape)
    return tuple(Tracer(broadcast(part, shape)) for part in z)


def on_pairs(formula: Callable[..., Pair | Node]) -> Rule:
    """The function of arrays that applies a formula entry by entry."""

    @entrywise
    def on_parts(*given: Array) -> Any:
        nodes = list(map(node_of, given))
        result = formula(*map(Pair.of, nodes[::2], nodes[1::2]))
        if isinstance(result, Node):
            return Tracer(result)
        return from_pair(result)

    def function(*args: Array) -> Array:
        pairs = [parts(z) if holds_complex([z]) else (z, 0.0) for z in args]
        result = on_parts(*(part for pair in pairs for part in pair))
        return Complex(*result) if isinstance(result, tuple) else result

    return function
