"""The `math` module. Where NumPy gives NaN or infinity, it raises, and user code may catch that."""

import functools
import math
import operator
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from fermiac.graph.arithmetic import quotient
from fermiac.graph.arrays import gather
from fermiac.graph.control import while_loop
from fermiac.graph.nodes import Node, const, elementwise
from fermiac.tracing.kinds import EXACT, PYTHON_BIG, check_size, with_kind
from fermiac.tracing.rules import Rule, implements
from fermiac.tracing.tracer import (
    Array,
    InexactError,
    Tracer,
    as_tracer,
    may_raise,
    node_of,
    raise_if_any,
    traced,
)

Test = Callable[..., Array]

_FACTORIALS = np.array([*(float(math.factorial(n)) for n in range(171)), math.inf])
_ROUNDS_RIGHT = 2.0**32


def _number(x: Array) -> Array:
    if (x := as_tracer(x)).size != 1:
        raise TypeError("only length-1 arrays can be converted to Python scalars")
    return traced(np.reshape, x, ()) if x.ndim else x


def _real(x: Array) -> Array:
    return _number(x).astype(float)


def _count(x: Array) -> Array:
    if (x := _number(x)).dtype.kind == "f":
        raise TypeError("'float' object cannot be interpreted as an integer")
    may_raise(node_of(x < 0), ValueError("the argument must not be negative"))
    return x.astype(int)


def _entry(name: str) -> Rule:
    """By name, so that SciPy stays unloaded."""
    return lambda *args: Tracer(elementwise(name, *map(node_of, args)))


def _checked(function: Rule, outside: Test | None = None, overflows: bool = False) -> Rule:
    def rule(*args: Array) -> Array:
        args = tuple(map(_real, args))
        result, invalid = function(*args), outside(*args) if outside else False
        if outside:
            may_raise(node_of(invalid), ValueError("math domain error"))
        if overflows:
            finite = functools.reduce(operator.and_, map(np.isfinite, args))
            overflow = np.isinf(result) & finite & np.logical_not(invalid)
            may_raise(node_of(overflow), OverflowError("math range error"))
        return result

    return rule


def _exponential(function: Rule) -> Rule:
    """As `_checked`, with a shorter test, since these are common in inner loops."""

    def rule(x: Array) -> Array:
        result = function(x := _real(x))
        may_raise(node_of((result == math.inf) & (x < math.inf)), OverflowError("math range error"))
        return result

    return rule


def _is_pole(x: Array) -> Array:
    return (x <= 0) & (np.floor(x) == x)


def _has_no_power(x: Array, y: Array) -> Array:
    return np.isfinite(x) & np.isfinite(y) & (((x < 0) & (np.floor(y) != y)) | ((x == 0) & (y < 0)))


def _to_integer(rounding: Rule) -> Rule:
    def rule(x: Array) -> Array:
        x = _number(x)
        may_raise(node_of(np.isnan(x)), ValueError("cannot convert float NaN to integer"))
        may_raise(node_of(np.isinf(x)), OverflowError("cannot convert float infinity to integer"))
        check_size(x)
        return rounding(x).astype(int)

    return rule


_RULES: dict[str, Rule] = {
    **{
        name: _checked(getattr(np, name))
        for name in (
            "fabs", "copysign", "cbrt", "tanh", "atan", "atan2", "asinh", "degrees", "radians",
            "isnan", "isinf", "isfinite", "modf",
        )
    },
    **{
        name: _checked(getattr(np, name), overflows=True)
        for name in ("sinh", "cosh", "ldexp")
    },
    **{name: _exponential(getattr(np, name)) for name in ("exp", "exp2", "expm1")},
    **{name: _checked(getattr(np, name), np.isinf) for name in ("sin", "cos", "tan")},
    **{name: _checked(getattr(np, name), lambda x: x <= 0) for name in ("log2", "log10")},
    **{name: _checked(getattr(np, name), lambda x: abs(x) > 1) for name in ("asin", "acos")},
    **{name: _checked(_entry(name)) for name in ("erf", "erfc")},
    **{name: _to_integer(getattr(np, name)) for name in ("floor", "ceil", "trunc")},
    "sqrt": _checked(np.sqrt, lambda x: x < 0),
    "log1p": _checked(np.log1p, lambda x: x <= -1),
    "acosh": _checked(np.acosh, lambda x: x < 1),
    "atanh": _checked(np.atanh, lambda x: abs(x) >= 1),
    "pow": _checked(np.power, _has_no_power, overflows=True),
    "fmod": _checked(np.fmod, lambda x, y: (np.isinf(x) | (y == 0)) & (x == x) & (y == y)),
    "gamma": _checked(_entry("gamma"), _is_pole, overflows=True),
    "lgamma": _checked(
        lambda x: np.where(np.isinf(x), math.inf, _entry("gammaln")(x)),
        lambda x: _is_pole(x) & (x > -math.inf),
        overflows=True,
    ),
}  # fmt: skip
for _name, _rule in _RULES.items():
    implements(getattr(math, _name))(_rule)

_natural_log = _checked(np.log, lambda x: x <= 0)


@implements(math.log)
def _log(x: Array, base: Array = None) -> Array:
    if base is None:
        return _natural_log(x)
    above, below = _natural_log(x), _natural_log(base)
    may_raise(node_of(below == 0), ZeroDivisionError("division by zero"))
    return above / below


@implements(math.hypot)
def _hypot(*sides: Array) -> Array:
    return functools.reduce(np.hypot, map(_real, sides)) if len(sides) > 1 else abs(_real(*sides))


@implements(math.dist)
def _dist(p: Iterable[Array], q: Iterable[Array]) -> Array:
    return _hypot(*(a - b for a, b in zip(p, q, strict=True)))


def _terms(values: Iterable[Array]) -> Any:
    return values if isinstance(values, Tracer) else traced(np.asarray, list(values))


@implements(math.fsum)
def _fsum(values: Iterable[Array]) -> Array:
    """An ordinary sum: the order of additions is the back end's."""
    return _terms(values).astype(float).sum(0)


@implements(math.prod)
def _prod(values: Iterable[Array], *, start: Array = 1) -> Array:
    if isinstance(values, Tracer):
        return start * values.prod(0)
    return functools.reduce(operator.mul, values, start)


@implements(math.isclose)
def _isclose(a: Array, b: Array, *, rel_tol: Array = 1e-9, abs_tol: Array = 0.0) -> Array:
    a, b = _real(a), _real(b)
    raise_if_any((rel_tol < 0) | (abs_tol < 0), ValueError("tolerances must be non-negative"))
    limit = np.maximum(rel_tol * np.maximum(abs(a), abs(b)), abs_tol)
    return (a == b) | ((abs(a - b) <= limit) & np.isfinite(a) & np.isfinite(b))


def _big(value: Array) -> Array:
    may_raise(node_of(np.isinf(value)), InexactError("an integer is too big for a float"))
    return with_kind(value, PYTHON_BIG)


def _factorial_of(n: Array) -> Array:
    return Tracer(gather(const(_FACTORIALS), n.node))


def _combinations(n: Array, k: Array) -> Array:
    """Rounding the binomial function gives small counts exactly, and a loop gives the others."""
    rough = np.where(k <= n, np.rint(_entry("binom")(n, k)), 0.0)
    doubtful = (rough > _ROUNDS_RIGHT) & (rough < 2 * EXACT)
    factors = np.minimum(k, n - k).node

    def step(i: Node, state: list[Node]) -> list[Node]:
        return [i + 1 < factors, quotient(state[0] * (n.node - i), i + 1)]

    [count] = while_loop(node_of(doubtful), step, [const(1)])
    return np.where(doubtful, Tracer(count), rough)


@implements(math.factorial)
def _factorial(n: Array) -> Array:
    return _big(_factorial_of(_count(n)))


@implements(math.comb)
def _comb(n: Array, k: Array) -> Array:
    return _big(_combinations(_count(n), _count(k)))


@implements(math.perm)
def _perm(n: Array, k: Array = None) -> Array:
    n, k = _count(n), _count(n if k is None else k)
    return _big(np.where(k <= n, _combinations(n, k) * _factorial_of(k), 0.0))
