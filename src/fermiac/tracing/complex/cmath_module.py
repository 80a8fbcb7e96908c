"""The `cmath` module, which raises where NumPy gives NaN or infinity."""

import cmath
from typing import Any

import numpy as np

from fermiac.graph.maths import complex_plane as plane
from fermiac.tracing.complex.registry import as_complex, on_pairs
from fermiac.tracing.rules import Rule, implements
from fermiac.tracing.tracer import Array, InexactError, may_raise, node_of, raise_if_any, traced

_DOMAIN, _RANGE = (ValueError, "math domain error"), (OverflowError, "math range error")


def _number(x: Array) -> Array:
    if (z := as_complex(x)).ndim:
        raise TypeError("only 0-dimensional arrays can be converted to Python scalars")
    return z


def _checked(function: Rule, error: Any = None) -> Rule:
    def rule(*args: Array) -> Array:
        numbers = list(map(_number, args))
        for z in numbers:
            may_raise(node_of(np.isinf(z)), InexactError("a complex number is infinite"))
        result = function(*numbers)
        if error:
            may_raise(node_of(np.isinf(result)), error[0](error[1]))
        return result

    return rule


_natural_log, _modulus = _checked(np.log, _DOMAIN), _checked(abs, _RANGE)

for _error, _names in {
    None: "sqrt tan tanh asin acos asinh acosh",
    _RANGE: "exp sin cos sinh cosh",
    _DOMAIN: "log10 atan atanh",
}.items():
    for _name in _names.split():
        implements(getattr(cmath, _name))(_checked(getattr(np, _name), _error))
for _name in ("isnan", "isinf", "isfinite"):
    implements(getattr(cmath, _name))(lambda z, name=_name: getattr(np, name)(_number(z)))
implements(cmath.phase)(lambda z: np.angle(_number(z)))
implements(cmath.polar)(lambda z: (_modulus(z), np.angle(_number(z))))


@implements(cmath.isclose)
def _isclose(a: Array, b: Array, *, rel_tol: Array = 1e-9, abs_tol: Array = 0.0) -> Array:
    raise_if_any((rel_tol < 0) | (abs_tol < 0), ValueError("tolerances must be non-negative"))
    limit = np.maximum(rel_tol * np.maximum(_modulus(a), _modulus(b)), abs_tol)
    return abs(_number(a) - _number(b)) <= limit


@implements(cmath.rect)
def _rect(r: Array, phi: Array) -> Array:
    r, phi = (traced(np.asarray, x, float) for x in (r, phi))
    return _checked(on_pairs(lambda r, phi: plane.polar(r.x, phi.x)))(r, phi)


@implements(cmath.log)
def _log(z: Array, base: Array = None) -> Array:
    if base is None:
        return _natural_log(z)
    result = _natural_log(z) / _natural_log(base)
    may_raise(node_of(_number(base) == 1), ValueError("math domain error"))
    return result
