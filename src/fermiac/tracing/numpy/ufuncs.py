"""NumPy's ufuncs. One that is not an entry of the graph is composed from some."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from fermiac.graph import arithmetic
from fermiac.graph.arithmetic import isfinite, isnan, maximum, minimum, quotient
from fermiac.graph.arrays import reduce
from fermiac.graph.control import while_loop
from fermiac.graph.nodes import (
    BOOL,
    ELEMENTWISE,
    FLOAT,
    INT,
    UINT,
    Node,
    as_node,
    broadcast,
    cast,
    common_dtype,
    dtype_for,
    elementwise,
)
from fermiac.tracing.numpy.masked import Masked, entrywise
from fermiac.tracing.numpy.ranges import bounds
from fermiac.tracing.rules import Rule, implements
from fermiac.tracing.tracer import (
    Array,
    InexactError,
    Tracer,
    UntraceableError,
    node_of,
    raise_if_any,
    traced,
    writable,
)

_select = arithmetic.where
_LN2 = math.log(2)
_EXPONENT_BITS = 6


def graph_type(dtype: Any) -> str:
    """The graph's type for a `dtype=` argument."""
    try:
        return dtype_for(np.dtype(dtype))
    except TypeError as error:
        raise UntraceableError(str(error)) from None


def deliver(result: Array, out: Array) -> Array:
    """Honour an `out=` argument."""
    [out] = out if isinstance(out, tuple) else [out]
    if out is None:
        return result
    out = writable(out)
    if not np.can_cast(result.dtype, out.dtype, "same_kind"):
        raise TypeError(f"cannot cast a result of type {result.dtype} to {out.dtype}")
    out.assign(result)
    return out


def with_options(ufunc: np.ufunc, plain: Rule) -> Rule:
    """A ufunc's full interface, given a rule for its inputs alone."""
    lifted, count = plain if ufunc.signature else entrywise(plain), ufunc.nin

    def general(*args: Any, out: Any = None, where: Any = True, dtype: Any = None) -> Any:
        inputs, out = args[:count], args[count:] or out
        if dtype is not None:
            inputs = tuple(traced(np.asarray, x, dtype) for x in inputs)
        result = lifted(*inputs)
        if where is not True and out is not None:
            result = choose(where, result, writable(out[0] if isinstance(out, tuple) else out))
        return deliver(result, out)

    def rule(*args: Any, **options: Any) -> Any:
        if options or len(args) != count or Masked in map(type, args):
            return general(*args, **options)
        return plain(*args)

    return rule


def _operand(x: Array) -> Any:
    """Python's integers stay as they are, for `elementwise` to fold."""
    return x if type(x) is int and 0 <= x < 2**63 else node_of(x)


def graph_entry(name: str) -> Rule | None:
    """The rule that applies an entry of the graph."""
    if name not in ELEMENTWISE:
        return None
    return lambda *inputs: Tracer(elementwise(name, *map(_operand, inputs)))


def _on_nodes(function: Callable[..., Node]) -> Rule:
    return lambda *inputs: Tracer(function(*map(node_of, inputs)))


choose = entrywise(_on_nodes(_select))


def _arithmetic(name: str, on_truths: str) -> Rule:
    def rule(x: Array, y: Array) -> Tracer:
        a, b = _operand(x), _operand(y)
        truths = type(a) is type(b) is Node and a.dtype == b.dtype == BOOL
        return Tracer(elementwise(on_truths if truths else name, a, b))

    return rule


def _real(x: Node) -> Node:
    return cast(x, FLOAT)


def _truth(x: Node) -> Node:
    return cast(x, BOOL)


def _rounding(name: str) -> Callable[[Node], Node]:
    return lambda x: elementwise(name, x) if x.dtype == FLOAT else x


def _signbit(x: Node) -> Node:
    return elementwise("bits_of", _real(x)) < 0


def _sign(x: Node) -> Node:
    return _select(x > 0, 1, _select(x < 0, -1, _select(x.eq(0), 0, x)))


def _fmod(a: Node, b: Node) -> Node:
    """The remainder with the sign of `a`."""
    if FLOAT not in (a.dtype, b.dtype):
        return _select(b.eq(0), 0, a - quotient(a, b) * b)
    return elementwise("fmod", a, b)


def _divmod(a: Node, b: Node) -> tuple[Node, Node]:
    rest = _fmod(a, b)
    behind = rest.ne(0) & (rest < 0).ne(b < 0)
    if rest.dtype == FLOAT:
        whole = elementwise("copysign", elementwise("rint", (a - rest) / b), a / b)
        times = _select(b.eq(0), a / b, whole)
        rest = _select(rest.eq(0), elementwise("copysign", rest, b), rest)
    else:
        times = quotient(a, b)
        if min(bounds(cast(a, INT))[0], bounds(cast(b, INT))[0]) >= 0 or rest.dtype == UINT:
            return times, rest
    return _select(behind, times - 1, times), _select(behind, rest + b, rest)


def _power(x: Node, y: Node) -> Node:
    x = cast(x, common_dtype([x.dtype, y.dtype, INT]))
    if x.dtype == FLOAT:
        return elementwise("power", x, y)
    y = cast(y, INT)
    message = "Integers to negative integer powers are not allowed."
    raise_if_any(y < 0, ValueError(message))
    if y.op != "const" or y.shape:
        beyond = (y >= 2**_EXPONENT_BITS) & (abs(x) > 1)
        raise_if_any(beyond, InexactError("a power of an integer wraps"))
    return whole_power(x, y)


def whole_power(x: Node, y: Node) -> Node:
    """By repeated squaring. Past `_EXPONENT_BITS`, a traced exponent suits only 0, 1 and -1."""
    fixed = int(y.attrs[0]) if y.op == "const" and not y.shape else None
    y = _select(y < 2**_EXPONENT_BITS, y, 2 + (y & 1))
    result = broadcast(cast(1, x.dtype), x.shape)
    for bit in range(_EXPONENT_BITS if fixed is None else fixed.bit_length()):
        if fixed is None:
            result = result * _select((y & 1 << bit).ne(0), x, 1)
        elif fixed >> bit & 1:
            result = result * x if fixed & ((1 << bit) - 1) else x
        x = x * x
    return result


def _shift(name: str) -> Callable[[Node, Node], Node]:
    def shift(a: Node, b: Node) -> Node:
        fits = (b >= 0) & (b < 64)
        beyond = _select(a < 0, -1, 0) if name == "right_shift" and a.dtype == INT else 0
        return _select(fits, elementwise(name, a, _select(fits, b, 0)), beyond)

    return shift


def _nextafter(x: Node, towards: Node) -> Node:
    x = _real(x)
    bits = elementwise("bits_of", x) + _select((x < towards).eq(x > 0), 1, -1)
    beside = _select(
        x.eq(0), elementwise("copysign", 5e-324, towards), elementwise("from_bits", bits)
    )
    # As a step from x, it has the derivative of x.
    moved = _select(
        isfinite(x), x + (beside - elementwise("from_bits", elementwise("bits_of", x))), beside
    )
    return _select(x.eq(towards) | isnan(towards), towards, _select(isnan(x), x, moved))


@implements(np.frexp)
def _frexp(x: Array) -> tuple[Array, Array]:
    node = _real(node_of(x))
    lift = _select(abs(node) < 1e-300, 64, 0)  # out of the subnormal range
    lifted = node * _power(as_node(2.0), lift)
    exponent = (elementwise("bits_of", abs(lifted)) >> 52) - 1022
    exponent = _select(isfinite(node) & node.ne(0.0), exponent, lift)
    scale = elementwise("from_bits", (1025 - exponent) << 52)
    return Tracer(lifted * scale * 0.25), Tracer(exponent - lift)


def _gcd(a: Node, b: Node) -> Node:
    def step(_: Node, pair: list[Node]) -> list[Node]:
        x, y = _select(pair[1].eq(0), pair[0], pair[1]), _fmod(*pair)
        return [reduce("sum", y.ne(0)) > 0, x, y]

    shape = np.broadcast_shapes(a.shape, b.shape)
    return while_loop(True, step, [broadcast(abs(x), shape) for x in (a, b)])[0]


_COMPOSED: dict[Any, Callable[..., Node]] = {
    np.positive: lambda x: x,
    np.conjugate: lambda x: x,
    np.absolute: lambda x: x if x.dtype == BOOL else abs(x),
    np.fabs: lambda x: abs(_real(x)),
    np.square: lambda x: x * x,
    np.reciprocal: lambda x: 1.0 / x if x.dtype == FLOAT else quotient(1, x),
    np.power: _power,
    np.float_power: lambda x, y: _power(_real(x), y),
    np.sign: _sign,
    np.signbit: _signbit,
    np.heaviside: lambda x, middle: _real(_select(x.eq(0), middle, maximum(_sign(x), 0))),
    np.logaddexp2: lambda a, b: elementwise("logaddexp", a * _LN2, b * _LN2) / _LN2,
    np.nextafter: _nextafter,
    np.spacing: lambda x: _nextafter(x, _select(x < 0, -math.inf, math.inf)) - x,
    np.gcd: _gcd,
    np.lcm: lambda a, b: abs(quotient(a, _gcd(a, b)) * b),
    np.ldexp: lambda x, n: x * _power(as_node(2.0), n),
    np.deg2rad: lambda x: x * (math.pi / 180),
    np.radians: lambda x: x * (math.pi / 180),
    np.rad2deg: lambda x: x * (180 / math.pi),
    np.degrees: lambda x: x * (180 / math.pi),
    np.floor: _rounding("floor"),
    np.ceil: _rounding("ceil"),
    np.trunc: _rounding("trunc"),
    np.fmod: _fmod,
    np.floor_divide: lambda a, b: _divmod(a, b)[0],
    np.remainder: lambda a, b: _divmod(a, b)[1],
    np.maximum: maximum,
    np.minimum: minimum,
    np.fmax: lambda a, b: _select((a >= b) | isnan(b), a, b),
    np.fmin: lambda a, b: _select((a <= b) | isnan(b), a, b),
    np.greater: lambda a, b: a > b,
    np.greater_equal: lambda a, b: a >= b,
    np.isnan: lambda x: isnan(_real(x)),
    np.isfinite: isfinite,
    np.isinf: lambda x: abs(_real(x)).eq(math.inf),
    np.isposinf: lambda x: x.eq(math.inf),
    np.isneginf: lambda x: x.eq(-math.inf),
    np.fix: _rounding("trunc"),
    np.logical_and: lambda a, b: _truth(a) & _truth(b),
    np.logical_or: lambda a, b: _truth(a) | _truth(b),
    np.logical_xor: lambda a, b: _truth(a) ^ _truth(b),
    np.logical_not: lambda x: ~_truth(x),
    np.left_shift: _shift("left_shift"),
    np.right_shift: _shift("right_shift"),
}
for _function, _composition in _COMPOSED.items():
    _rule = _on_nodes(_composition)
    implements(_function)(_rule if isinstance(_function, np.ufunc) else entrywise(_rule))
implements(np.add)(_arithmetic("add", "bitwise_or"))
implements(np.multiply)(_arithmetic("multiply", "bitwise_and"))
implements(np.divmod)(lambda a, b: tuple(map(Tracer, _divmod(node_of(a), node_of(b)))))
implements(np.modf)(
    lambda x: (choose(np.isinf(x), np.copysign(0.0, x), np.fmod(x, 1.0)), np.trunc(x * 1.0))
)
