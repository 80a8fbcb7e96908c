"""What the routines share: a way to define one, polynomials, and the bits of a float."""

import importlib
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from fermiac.graph.arithmetic import fma, where
from fermiac.graph.control import when, while_loop
from fermiac.graph.nodes import (
    FLOAT,
    UINT,
    Elementwise,
    Node,
    Operand,
    Partial,
    as_node,
    cast,
    const,
    define,
    elementwise,
    known,
)

Function = Callable[..., Node]

ROUNDER = 1.5 * 2.0**52
"""Adding this rounds a float to an integer, which lands in the sum's low bits. AVX2 has no
instruction that converts between floats and 64-bit integers."""
LEAST_NORMAL = 2.0**-1022
TOLERANCE = 1e-16
MOST_TERMS = 50_000  # only arguments outside a function's domain get this far


def routine(
    value: Callable[..., Any] | None,
    *partials: Callable[..., Partial] | None,
    simplify: Callable[..., Node | None] | None = None,
) -> Callable[[Function], Function]:
    """Define the entry named as the decorated code, and return a function that applies it.

    A `value` of None stands for the function of that name in `scipy.special`.
    """

    def decorator(code: Function) -> Function:
        name = code.__name__
        reference = value or (lambda *args: getattr(special(), name)(*args))
        define(Elementwise(name, reference, partials, code, simplify=simplify))
        return lambda *args: elementwise(name, *args)

    return decorator


def composite(code: Function) -> Function:
    """Define an entry that is always rewritten in terms of others."""
    return routine(folded(code), simplify=code)(code)


def folded(code: Function) -> Callable[..., Any]:
    """The NumPy function of code that has no branches, since operations on constants are done."""
    return lambda *args: np.broadcast_to(
        np.asarray(known(code(*map(as_node, args)))), np.broadcast_shapes(*map(np.shape, args))
    )


def special() -> Any:
    return importlib.import_module("scipy.special")


def rarely(condition: Node, value: Callable[[], Operand], otherwise: Operand) -> Node:
    """`where`, but the value is worked out only if some lane needs it."""
    return when(condition, lambda _: [value()], [otherwise])[0]


def polynomial(x: Node, coefficients: Sequence[float], chains: int = 2) -> Node:
    """Horner's rule, constant term first. A long one runs as two chains that overlap in time."""
    if chains > 1 and len(coefficients) > 7:
        square = x * x
        odd, even = (_horner(square, coefficients[first::2]) for first in (1, 0))
        return fma(x, odd, even)
    return _horner(x, coefficients)


def _horner(x: Node, coefficients: Sequence[float]) -> Node:
    total = as_node(coefficients[-1])
    for coefficient in coefficients[-2::-1]:
        total = fma(total, x, coefficient)
    return total


def continued_fraction(
    needed: Node, first: Node, terms: Callable[[Node], tuple[Node, Node]]
) -> Node:
    """first + a₁ / (b₁ + a₂ / (b₂ + ...)), where `terms(m)` is (aₘ, bₘ), by Steed's method."""

    def step(i: Node, state: list[Node]) -> list[Node]:
        m, total, ratio, carried = state
        a, b = terms(m)
        ratio = 1.0 / fma(a, ratio, b)
        change = a * ratio * carried
        more = (abs(change) > TOLERANCE * abs(total)) & (i < MOST_TERMS)
        return [more, m + 1.0, total + change, ratio, -change * ratio]

    return while_loop(needed, step, [1.0, first, 0.0, 1.0])[1]


def exact_sum(a: Node, b: Node) -> tuple[Node, Node]:
    """The rounded sum and its error (Knuth)."""
    total = a + b
    share = total - a
    return total, (a - (total - share)) + (b - share)


def at_most(x: Node, limit: Operand) -> Node:
    """One instruction, unlike `minimum`. A NaN in `x` stays."""
    return where(x > limit, limit, x)


def at_least(x: Node, limit: Operand) -> Node:
    return where(x < limit, limit, x)


def inside_domain(slope: Node) -> Node:
    """A slope that is infinite only at the edge of a domain, where it counts as 0."""
    return where(abs(slope).eq(np.inf), 0.0, slope)


def copysign(size: Operand, sign: Operand) -> Node:
    return elementwise("copysign", size, sign)


def rint(x: Node) -> Node:
    return elementwise("rint", x)


def floor(x: Node) -> Node:
    return elementwise("floor", x)


def bits_of(x: Operand) -> Node:
    """Unsigned, since AVX2 has no signed shift of 64 bits."""
    return cast(elementwise("bits_of", x), UINT)


def from_bits(bits: Node) -> Node:
    """Made directly, since `elementwise` would first convert the bits to a float."""
    if bits.op == "const":
        return const(bits.attrs[0].view(FLOAT))
    return Node("from_bits", (bits,), (), bits.shape, FLOAT)


def is_whole(x: Node) -> Node:
    return floor(x).eq(x)


def is_odd(x: Node) -> Node:
    return is_whole(x) & ~is_whole(0.5 * x)
