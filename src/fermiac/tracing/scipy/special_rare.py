"""The functions of `scipy.special` that `graph/maths/rare` works out, and their ranges."""

import math
from typing import Any

import numpy as np
from scipy import special

from fermiac.graph.arithmetic import where
from fermiac.graph.maths.rare import elliptic, integrals
from fermiac.graph.maths.rare.gamma_quantile import gamma_quantile
from fermiac.graph.maths.rare.hypergeometric import gauss_series
from fermiac.graph.maths.rare.spherical_bessel import spherical_jn, spherical_jn_slope
from fermiac.graph.maths.routines import at_most, rint
from fermiac.graph.nodes import FLOAT, Node, cast, known
from fermiac.tracing.numpy.masked import entrywise
from fermiac.tracing.rules import Rule, implements
from fermiac.tracing.tracer import (
    Array,
    InexactError,
    Tracer,
    UntraceableError,
    node_of,
    raise_if_any,
)

HIGHEST_ORDER = 10_000


def _real(x: Array) -> Node:
    return cast(node_of(x), FLOAT)


def _ask_python(unsure: Node, name: str) -> None:
    raise_if_any(unsure, InexactError(f"{name} is out of its compiled range"))


def _each_of(*routines: Any) -> Rule:
    def rule(x: Array) -> Any:
        values = tuple(Tracer(routine(_real(x))) for routine in routines)
        return values if len(values) > 1 else values[0]

    return rule


implements(special.ellipk)(_each_of(elliptic.ellipk))
implements(special.ellipkm1)(_each_of(elliptic.ellipkm1))
implements(special.ellipe)(_each_of(elliptic.ellipe))
implements(special.sici)(_each_of(integrals.sine_integral, integrals.cosine_integral))
implements(special.fresnel)(_each_of(integrals.fresnel_sine, integrals.fresnel_cosine))


def _order(n: Array, name: str) -> Node:
    order = node_of(n)
    if order.dtype == FLOAT and ((fixed := known(order)) is None or np.any(fixed % 1)):
        raise UntraceableError(f"{name} is compiled for whole orders only")
    order = cast(order, FLOAT)
    unsure = (order < 0.0) | (order > HIGHEST_ORDER)
    _ask_python(unsure, name)
    return node_of(np.where(Tracer(unsure), 0.0, Tracer(order)))


@implements(special.expn)
def _expn(n: Array, x: Array) -> Array:
    return Tracer(integrals.expn(_order(n, "expn"), _real(x)))


@implements(special.spherical_jn)
@entrywise
def _spherical_jn(n: Array, z: Array, derivative: bool = False) -> Array:
    routine = spherical_jn_slope if derivative else spherical_jn
    return Tracer(routine(_order(n, "spherical_jn"), _real(z)))


def gamma_inverse(shape: Array, tail: Array, upper: Array) -> Array:
    """`gammaincinv`, or `gammainccinv` where `upper`."""
    a, p = _real(shape), _real(tail)
    x = gamma_quantile(a, p, _real(upper))
    # For some shapes, SciPy answers a tail outside [0, 1] with a number.
    failed = x.ne(x) & (a >= 0.0) & p.eq(p)
    _ask_python(failed | ((p > 0.0) & (p < 1e-300)), "the inverse of gammainc")
    return Tracer(x)


implements(special.gammaincinv)(lambda a, p: gamma_inverse(a, p, 0.0))
implements(special.gammainccinv)(lambda a, q: gamma_inverse(a, q, 1.0))


def _is_clear_of_whole(x: Node, highest: float = 0.0) -> Node:
    return abs(x - at_most(rint(x), highest)) > 1e-9


@implements(special.hyp2f1)
def _hyp2f1(*inputs: Array) -> Array:
    a, b, c, x = map(_real, inputs)
    # Beyond 1 SciPy gives infinity, except where it can turn the function into a polynomial.
    generic = _is_clear_of_whole(a) & _is_clear_of_whole(b) & _is_clear_of_whole(c)
    diverges = generic & _is_clear_of_whole(c - a - b, -1.0) & (x > 1.0)
    value = gauss_series(a, b, c, where(diverges, 0.0, x), 1.0)
    # With a or b of 0, SciPy gives 1 even for an x of NaN.
    _ask_python(~(abs(value) < math.inf) & (x.eq(x) | (a * b).eq(0.0)), "hyp2f1")
    return Tracer(where(diverges, math.inf, value))
