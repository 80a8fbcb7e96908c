"""The entry-by-entry operations that are single machine instructions.

In the code, `{0}` and `{1}` are operands, `{T}` is their LLVM type and `{R}` the result's, and
`{S}` is the suffix that names an intrinsic for that type.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from fermiac.graph.nodes import (
    BOOL,
    ELEMENTWISE,
    FLOAT,
    INT,
    UINT,
    Elementwise,
    Node,
    Operand,
    as_node,
    cast,
    define,
    elementwise,
)


class Shortcut(NamedTuple):
    """Two ways to one value, between which `rounding.keep_rounding` chooses.

    A node of a shortcut has the arguments of both, and is the quick way until a choice is made.
    """

    quick: str
    arguments: int
    """How many of the first arguments are the quick way's."""
    strict: str


SHORTCUTS: dict[str, Shortcut] = {}
STRICT = {"multiply": "strict_multiply", "add": "strict_add"}
"""For an operation, one that rounds as Python does, and is never fused or reordered."""


def define_shortcut(name: str, quick: str, strict: str, more: int) -> None:
    """`strict` takes `more` arguments."""
    entry = ELEMENTWISE[quick]
    count = len(entry.partials)

    def leading(function: Any, extra: int) -> Any:
        return function and (lambda *args: function(*args[: count + extra]))

    partials = [*(leading(partial, 1) for partial in entry.partials), *[lambda *_: 0] * more]
    define(Elementwise(name, leading(entry.value, 0), partials))
    SHORTCUTS[name] = Shortcut(quick, count, strict)


def where(condition: Operand, a: Operand, b: Operand) -> Node:
    return elementwise("where", condition, a, b)


def sqrt(x: Operand) -> Node:
    return elementwise("sqrt", x)


def fma(a: Operand, b: Operand, c: Operand) -> Node:
    """a * b + c, rounded once."""
    return elementwise("fma", a, b, c)


def isnan(x: Node) -> Node:
    return x.ne(x)


def isfinite(x: Node) -> Node:
    return abs(cast(x, FLOAT)) < math.inf


def maximum(a: Operand, b: Operand) -> Node:
    """The greater, or NaN if either is."""
    a = as_node(a)
    return where((a >= b) | isnan(a), a, b)


def minimum(a: Operand, b: Operand) -> Node:
    a = as_node(a)
    return where((a <= b) | isnan(a), a, b)


def _binary(real: str | None, signed: str | None, unsigned: str | None = None) -> dict[str, str]:
    names = {FLOAT: real, INT: signed, UINT: unsigned or signed, BOOL: unsigned or signed}
    return {dtype: name + " {T} {0}, {1}" for dtype, name in names.items() if name}


def _intrinsic(name: str, arity: int = 1) -> dict[str, str]:
    operands = ", ".join(f"{{T}} {{{i}}}" for i in range(arity))
    return {FLOAT: f"call {{T}} @llvm.{name}.{{S}}({operands})"}


def _conversion(name: str, value: Callable[..., Any], result: str, **code: str) -> Elementwise:
    instructions = {dtype: text + " {T} {0} to {R}" for dtype, text in code.items()}
    return Elementwise(name, value, (), instructions, least=BOOL, result=result)


def _comparison(name: str, real: str, signed: str, unsigned: str) -> Elementwise:
    code = _binary(f"fcmp {real}", f"icmp {signed}", f"icmp {unsigned}")
    simplify = _integer_against_itself if name == "not_equal" else None
    return Elementwise(name, getattr(np, name), (), code, BOOL, BOOL, simplify)


def _integer_against_itself(a: Node, b: Node) -> Node | None:
    return as_node(False) if a is b and a.dtype != FLOAT else None


def _decided(x: Node) -> bool | None:
    """The one truth value of a constant, if it has only one."""
    if x.op != "const" or x.dtype != BOOL:
        return None
    return True if x.attrs[0].all() else None if x.attrs[0].any() else False


def _logical(absorbing: bool) -> Callable[[Node, Node], Node | None]:
    def simplify(a: Node, b: Node) -> Node | None:
        for one, other in ((a, b), (b, a)):
            if (truth := _decided(one)) is not None:
                return as_node(absorbing) if truth == absorbing else other
        return None

    return simplify


def _known_choice(condition: Node, a: Node, b: Node) -> Node | None:
    truth = True if a is b else _decided(condition)
    return None if truth is None else a if truth else b


def _by_reciprocal(a: Node, b: Node) -> Node | None:
    """Division is many times slower than multiplication, so a shared divisor is inverted once."""
    if a.size <= 8 or "to_float64" in (a.op, b.op):  # a ratio of integers may be a whole number
        return None
    if b.op == "const":
        size = np.abs(b.attrs[0])
        if ((size > 0) & (size < 1e-300)).any():
            return None
    elif a.size <= b.size:
        return None
    return elementwise("divide_by_reciprocal", a, 1.0 / b, a, b)


def _fma(a: Any, b: Any, c: Any) -> Any:
    """Dekker's exact product, since NumPy has no fused operation."""

    def halves(x: Any) -> tuple[Any, Any]:
        high = x * 134217729.0 - (x * 134217729.0 - x)
        return high, x - high

    (a1, a2), (b1, b2) = halves(a), halves(b)
    product = a * b
    total = product + c
    share = total - product
    error = (a1 * b1 - product + a1 * b2 + a2 * b1 + a2 * b2) + (
        (product - (total - share)) + (c - share)
    )
    return np.where(np.isfinite(error) & (error != 0), total + error, total)


def _quotient(a: Any, b: Any) -> Any:
    return (a - np.fmod(a, b)) // b


def quotient(a: Operand, b: Operand) -> Node:
    """Integer division towards zero; 0 for a divisor of 0, as in NumPy."""
    a, b = as_node(a), as_node(b)
    negates = b.eq(-1) if UINT not in (a.dtype, b.dtype) else as_node(False)
    # The processor traps on these two divisors, even in a lane that is idle.
    ordinary = elementwise("quotient", a, where(b.eq(0) | negates, 1, b))
    return where(b.eq(0), 0, where(negates, 0 - a, ordinary))


define(
    Elementwise("add", np.add, (lambda *_: 1, lambda *_: 1), _binary("fadd", "add"), INT),
    Elementwise(
        "subtract", np.subtract, (lambda *_: 1, lambda *_: -1), _binary("fsub", "sub"), INT
    ),
    Elementwise(
        "multiply",
        np.multiply,
        (lambda _, a, b: b, lambda _, a, b: a),
        _binary("fmul", "mul"),
        INT,
    ),
    Elementwise(
        "divide",
        np.divide,
        (lambda _, a, b: 1.0 / b, lambda y, a, b: (1.0 / b, -y)),
        _binary("fdiv", None),
        simplify=_by_reciprocal,
    ),
    Elementwise("quotient", _quotient, (), _binary(None, "sdiv", "udiv"), INT),
    Elementwise(
        "negative",
        np.negative,
        (lambda *_: -1,),
        {FLOAT: "fneg {T} {0}", **dict.fromkeys((INT, UINT), "sub {T} zeroinitializer, {0}")},
        INT,
    ),
    Elementwise(
        "absolute",
        np.absolute,
        (lambda _, x: where(x < 0, -1.0, 1.0),),
        _intrinsic("fabs"),
        INT,
        simplify=lambda x: None if x.dtype == FLOAT else where(x < 0, -x, x),
    ),
    # A distance of zero, as on a kernel matrix's diagonal, must not spoil the whole gradient.
    Elementwise("sqrt", np.sqrt, (lambda y, _: where(y.eq(0), 0.0, 0.5 / y),), _intrinsic("sqrt")),
    Elementwise(
        "fma",
        _fma,
        (lambda _, a, b, c: b, lambda _, a, b, c: a, lambda *_: 1),
        _intrinsic("fma", 3),
    ),
    Elementwise(
        "copysign",
        np.copysign,
        (lambda y, a, _: where((y < 0).eq(a < 0), 1.0, -1.0), lambda *_: 0),
        _intrinsic("copysign", 2),
    ),
    Elementwise("without_gradient", np.positive, (), lambda x: x),
    Elementwise(
        "approximately",
        lambda x, error: x + np.zeros_like(error),
        (lambda *_: 1, lambda *_: 0),
        lambda x, _: x,
    ),
    Elementwise("floor", np.floor, (), _intrinsic("floor")),
    Elementwise("ceil", np.ceil, (), _intrinsic("ceil")),
    Elementwise("trunc", np.trunc, (), _intrinsic("trunc")),
    Elementwise("rint", np.rint, (), _intrinsic("rint")),
    Elementwise(
        "where",
        np.where,
        (None, lambda _, c, a, b: c, lambda _, c, a, b: ~c),
        dict.fromkeys((BOOL,), "select {T} {0}, {R} {1}, {R} {2}"),
        BOOL,
        simplify=_known_choice,
    ),
    _comparison("less", "olt", "slt", "ult"),
    _comparison("less_equal", "ole", "sle", "ule"),
    _comparison("equal", "oeq", "eq", "eq"),
    _comparison("not_equal", "une", "ne", "ne"),
    Elementwise(
        "bitwise_and", np.bitwise_and, (), _binary(None, "and"), BOOL, simplify=_logical(False)
    ),
    Elementwise(
        "bitwise_or", np.bitwise_or, (), _binary(None, "or"), BOOL, simplify=_logical(True)
    ),
    Elementwise("bitwise_xor", np.bitwise_xor, (), _binary(None, "xor"), BOOL),
    Elementwise(
        "invert",
        np.invert,
        least=BOOL,
        simplify=lambda x: x ^ (True if x.dtype == BOOL else cast(-1, x.dtype)),
    ),
    # Shifts by 0 to 63 only.
    Elementwise("left_shift", np.left_shift, (), _binary(None, "shl"), INT),
    Elementwise("right_shift", np.right_shift, (), _binary(None, "ashr", "lshr"), INT),
    _conversion(
        "to_float64",
        lambda x: x.astype(FLOAT),
        FLOAT,
        int64="sitofp",
        uint64="uitofp",
        bool="uitofp",
    ),
    _conversion(
        "to_int64", lambda x: x.astype(INT), INT, float64="fptosi", uint64="bitcast", bool="zext"
    ),
    _conversion(
        "to_uint64", lambda x: x.astype(UINT), UINT, float64="fptoui", int64="bitcast", bool="zext"
    ),
    _conversion("bits_of", lambda x: x.view(INT), INT, float64="bitcast"),
    _conversion("from_bits", lambda x: x.view(FLOAT), FLOAT, int64="bitcast", uint64="bitcast"),
)
define(*(replace(ELEMENTWISE[quick], name=strict) for quick, strict in STRICT.items()))
define_shortcut("divide_by_reciprocal", "multiply", "divide", 2)


def without_gradient(x: Node) -> Node:
    """The same floats in a new node, which counts as a constant when it is differentiated."""
    return Node("without_gradient", (x,), (), *x.type)


def approximately(x: Node, error: Operand) -> Node:
    """A solver's result, from which SciPy's may differ by that much. Only the checks read it."""
    return elementwise("approximately", x, error)
