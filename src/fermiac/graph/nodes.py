"""Values under construction, and the table that says what each operation means.

A `Node` is an immutable array with a static shape, defined by an operation on earlier nodes.
Nodes describe the work of one replica: the lanes that run many replicas appear only in the back
ends. An operation on constants is done at once by NumPy, so work on data alone never reaches one.
"""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    from fermiac.graph.gradient import Pullback

BOOL, INT, UINT, FLOAT = "bool", "int64", "uint64", "float64"
SEVERAL = "several"  # the type of a loop or call, whose values are taken out by `result`
_PROMOTION = {BOOL: 0, INT: 1, UINT: 2, FLOAT: 3}

Shape: TypeAlias = tuple[int, ...]
Operand: TypeAlias = "Node | float | NDArray[Any] | np.generic"
Partial: TypeAlias = "Operand | tuple[Node, Node]"
"""A pair are factors that a cotangent meets in turn, where their own product could underflow."""

_serials = itertools.count()


def next_serial() -> int:
    """A number above that of every node made so far, and below that of every later one."""
    return next(_serials)


class Type(NamedTuple):
    shape: Shape
    dtype: str


class Node:
    """One array value. Operators build new nodes; `==` is identity, so use `eq` and `ne`."""

    __slots__ = ("args", "attrs", "dtype", "op", "serial", "shape")
    __array_ufunc__ = None  # so that `array + node` reaches `__radd__`

    def __init__(
        self, op: str, args: tuple[Node, ...], attrs: tuple[Any, ...], shape: Shape, dtype: str
    ) -> None:
        self.op, self.args, self.attrs, self.shape, self.dtype = op, args, attrs, shape, dtype
        self.serial = next(_serials)

    @property
    def type(self) -> Type:
        return Type(self.shape, self.dtype)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def __repr__(self) -> str:
        return f"<{self.op} {self.dtype}{list(self.shape)}>"

    def __bool__(self) -> bool:
        raise TypeError("a node has no truth value until it is run; use where, when or cond")

    def eq(self, other: Operand) -> Node:
        return elementwise("equal", self, other)

    def ne(self, other: Operand) -> Node:
        return elementwise("not_equal", self, other)

    def __neg__(self) -> Node:
        return elementwise("negative", self)

    def __abs__(self) -> Node:
        return elementwise("absolute", self)

    def __invert__(self) -> Node:
        return elementwise("invert", self)

    @staticmethod
    def _operator(name: str, reflected: bool = False) -> Callable[[Node, Operand], Node]:
        if reflected:
            return lambda self, other: elementwise(name, other, self)
        return lambda self, other: elementwise(name, self, other)

    __add__, __radd__ = _operator("add"), _operator("add", True)
    __sub__, __rsub__ = _operator("subtract"), _operator("subtract", True)
    __mul__, __rmul__ = _operator("multiply"), _operator("multiply", True)
    __truediv__, __rtruediv__ = _operator("divide"), _operator("divide", True)
    __and__, __rand__ = _operator("bitwise_and"), _operator("bitwise_and", True)
    __or__, __ror__ = _operator("bitwise_or"), _operator("bitwise_or", True)
    __xor__, __rxor__ = _operator("bitwise_xor"), _operator("bitwise_xor", True)
    __lshift__, __rlshift__ = _operator("left_shift"), _operator("left_shift", True)
    __rshift__, __rrshift__ = _operator("right_shift"), _operator("right_shift", True)
    __lt__, __gt__ = _operator("less"), _operator("less", True)
    __le__, __ge__ = _operator("less_equal"), _operator("less_equal", True)


@dataclass(frozen=True, eq=False)
class Op:
    """An operation on whole arrays."""

    name: str
    value: Callable[..., Any] | None = None
    """`value(step, *args)` in NumPy. Every array has a leading axis of lanes, or of length 1."""
    pull: Callable[[Pullback, Node, Any], None] | None = None
    """`pull(back, node, cotangent)` adds to the cotangents of the node's arguments."""
    expand: Callable[..., Node] | None = None
    """`expand(step, *args)`: the same value from simpler operations, for compiled back ends."""
    selects: bool = False
    """Whether some of an argument may have no effect on the result."""


@dataclass(frozen=True, eq=False)
class Elementwise:
    """An operation applied entry by entry, with NumPy's broadcasting."""

    name: str
    value: Callable[..., Any]
    """The NumPy or SciPy function of that meaning."""
    partials: Sequence[Callable[..., Partial] | None] = ()
    """For each argument `partial(result, *args)`, or None where it is not known. Empty if the
    operation is piecewise constant."""
    code: Mapping[str, str] | Callable[..., Node] = field(default_factory=dict)
    """An LLVM instruction for each operand type, or a routine on scalar nodes. A routine's
    arithmetic is compiled exactly as written, with no multiply and add fused unless by `fma`."""
    least: str = FLOAT
    """Operands are promoted to a common type, this one at least."""
    result: str | None = None
    """The type of the result, if not that of the operands."""
    simplify: Callable[..., Node | None] | None = None
    """`simplify(*args)`: a cheaper node of the same value, if there is one."""


OPS: dict[str, Op] = {}
ELEMENTWISE: dict[str, Elementwise] = {}


def define(*entries: Op | Elementwise) -> None:
    for entry in entries:
        if isinstance(entry, Op):
            OPS[entry.name] = entry
        else:
            ELEMENTWISE[entry.name] = entry


def placeholder(shape: Shape = (), dtype: str = FLOAT) -> Node:
    """An input of a graph."""
    return Node("input", (), (), shape, dtype)


def dtype_for(dtype: np.dtype[Any]) -> str:
    """The graph type that holds values of a NumPy type."""
    if dtype.kind not in "biuf":
        raise TypeError(f"values of type {dtype} can't be compiled")
    return UINT if dtype == np.uint64 else {"b": BOOL, "f": FLOAT}.get(dtype.kind, INT)


def const(value: Any, dtype: str | None = None) -> Node:
    """A snapshot of a number or array."""
    if type(value) is float or (type(value) is int and abs(value) < 2**63):
        dtype = dtype or (FLOAT if type(value) is float else INT)
        return Node("const", (), (np.array(value, dtype),), (), dtype)
    array = np.array(value, dtype=dtype or dtype_for(np.asarray(value).dtype), order="C")
    return _wrap(array, dtype or array.dtype.name)


def _wrap(array: NDArray[Any], dtype: str) -> Node:
    return Node("const", (), (array,), array.shape, dtype)


def as_node(value: Operand) -> Node:
    return value if isinstance(value, Node) else const(value)


def known(node: Node) -> NDArray[Any] | None:
    """The value of a constant, broadcast or not, and None for any other node. Never write to it."""
    if node.op == "const":
        return np.asarray(node.attrs[0])
    if node.op == "view" and all(arg.op == "const" for arg in node.args):
        return np.asarray(_value_of(node)[0])
    return None


def _value_of(node: Node) -> Any:
    value = OPS[node.op].value
    assert value is not None
    with np.errstate(all="ignore"):
        return value(node, *(np.asarray(known(arg))[None] for arg in node.args))


def make(op: str, args: Sequence[Node], attrs: tuple[Any, ...], shape: Shape, dtype: str) -> Node:
    """A node of an `Op`, or its value if the arguments are constants."""
    if 0 in shape:
        return const(np.empty(shape), dtype)
    node = Node(op, tuple(args), attrs, shape, dtype)
    if all(known(arg) is not None for arg in args):
        return const(_value_of(node)[0], dtype)
    return node


def common_dtype(dtypes: Iterable[str]) -> str:
    return max(dtypes, key=_PROMOTION.__getitem__)


def cast(value: Operand, dtype: str) -> Node:
    """Convert as `astype` does. A float out of an integer's range gives some integer."""
    node = as_node(value)
    if node.dtype == dtype:
        return node
    return node.ne(0) if dtype == BOOL else _broadcasting(f"to_{dtype}", [node], dtype)


# The integers that change nothing as (first, second) operand. Floats are never looked at: they may
# be data, and a graph that depended on their values could not be reused with other data.
_NEUTRAL = {"add": (0, 0), "subtract": (None, 0), "multiply": (1, 1), "divide": (None, 1)}


def elementwise(name: str, *operands: Operand) -> Node:
    """Apply an entry of `ELEMENTWISE`, promoting and broadcasting its operands."""
    entry = ELEMENTWISE[name]
    first = name == "where"  # its condition takes no part in the promotion
    args = [x if isinstance(x, Node) else const(x) for x in operands]
    dtype = entry.least
    for arg in args[first:]:
        dtype = arg.dtype if _PROMOTION[arg.dtype] > _PROMOTION[dtype] else dtype
    for side, neutral in enumerate(_NEUTRAL.get(name, ())):
        if type(operands[side]) is int and operands[side] == neutral:
            return cast(args[1 - side], dtype)
    if name == "divide" and type(by := operands[1]) is int and by > 0 and not by & (by - 1):
        return elementwise("multiply", args[0], 1 / by)  # exact, and many times faster
    for i, arg in enumerate(args):
        if arg.dtype != (wanted := BOOL if i < first else dtype):
            is_small = type(whole := operands[i]) is int and 0 <= whole < 2**53
            args[i] = const(whole, wanted) if is_small else cast(arg, wanted)
    return _broadcasting(name, args, entry.result or dtype)


def _broadcasting(name: str, args: list[Node], dtype: str) -> Node:
    """Work at the smallest shape that holds the distinct values, and broadcast afterwards."""
    shape = distinct = _joint_shape(args)
    if 0 in shape:
        return const(np.empty(shape), dtype)
    if shape:
        args = [unexpanded(arg) if arg.shape else arg for arg in args]
        distinct = _joint_shape(args)
    entry = ELEMENTWISE[name]
    if args[0].op == "const" and all(arg.op == "const" for arg in args):
        with np.errstate(all="ignore"):
            value = entry.value(*(arg.attrs[0] for arg in args))
        return broadcast(_wrap(np.asarray(value, dtype, order="C"), dtype), shape)
    node = entry.simplify(*args) if entry.simplify else None
    if node is None:
        node = Node(name, tuple(args), (), distinct, dtype)
    return node if node.shape == shape else broadcast(node, shape)


def _joint_shape(args: Sequence[Node]) -> Shape:
    shape: Shape = ()
    for arg in args:
        if arg.shape and arg.shape != shape:
            shape = np.broadcast_shapes(shape, arg.shape) if shape else arg.shape
    return shape


@functools.lru_cache(1024)
def c_strides(shape: Shape) -> Shape:
    """Strides, in elements, of a contiguous array; 0 along an axis of length 1."""
    return tuple(math.prod(shape[i + 1 :]) if n > 1 else 0 for i, n in enumerate(shape))


def view(x: Node, shape: Shape, strides: Shape, offset: Node | int = 0) -> Node:
    """Entry `i` is `x.flat[offset + i · strides]`. The caller keeps that in range."""
    strides = tuple(stride if n > 1 else 0 for n, stride in zip(shape, strides, strict=True))
    if 0 in shape:
        return const(np.empty(shape), x.dtype)
    if isinstance(offset, Node) and offset.op == "const":
        offset = int(offset.attrs[0])
    if shape == x.shape and strides == c_strides(shape):
        return x
    if x.op == "view" and (composed := _composed(x, shape, strides, offset)):
        return view(x.args[0], shape, composed[0], x.args[1] + composed[1])
    if x.op != "const" or isinstance(offset, Node):
        return Node("view", (x, as_node(offset)), (strides,), shape, x.dtype)
    # A repeated constant is stored once.
    distinct = tuple(n if stride else 1 for n, stride in zip(shape, strides, strict=True))
    if not any(strides):
        single = const(x.attrs[0].flat[offset], x.dtype) if x.shape else x
        return Node("view", (single, const(0)), (strides,), shape, x.dtype) if shape else single
    if distinct != x.shape or strides != c_strides(distinct):
        x = make("view", (x, const(offset)), (strides,), distinct, x.dtype)
    if distinct == shape:
        return x
    return Node("view", (x, const(0)), (c_strides(distinct),), shape, x.dtype)


def _composed(
    inner: Node, shape: Shape, strides: Shape, offset: Node | int
) -> tuple[Shape, Node | int] | None:
    """Strides and added offset that read a view of `inner` straight from `inner`'s own base."""
    inner_strides: Shape = inner.attrs[0]
    last = next(
        (s for n, s in zip(inner.shape[::-1], inner_strides[::-1], strict=True) if n > 1), 0
    )
    if inner_strides == tuple(last * stride for stride in c_strides(inner.shape)):
        return tuple(last * stride for stride in strides), offset * last if last else 0
    if isinstance(offset, Node):
        return None
    first = np.array(np.unravel_index(offset, inner.shape))
    steps = np.array([np.unravel_index(offset + s, inner.shape) for s in strides], dtype=int)
    steps = steps.reshape(-1, inner.ndim) - first
    reach = steps * (np.array(shape, dtype=int)[:, None] - 1)
    low, high = first + np.minimum(reach, 0).sum(0), first + np.maximum(reach, 0).sum(0)
    if (low < 0).any() or (high >= inner.shape).any():
        return None
    return tuple((steps @ inner_strides).tolist()), int(first @ inner_strides)


def broadcast(value: Operand, shape: Shape) -> Node:
    x = as_node(value)
    if x.shape == shape:
        return x
    if np.broadcast_shapes(x.shape, shape) != shape:
        raise ValueError(f"could not broadcast an array of shape {x.shape} into shape {shape}")
    return view(x, shape, (0,) * (len(shape) - x.ndim) + c_strides(x.shape))


def unexpanded(x: Node) -> Node:
    """The smallest array that broadcasts to `x`."""
    if x.op != "view":
        return view(x, (), ()) if x.size == 1 else x
    strides: Shape = x.attrs[0]
    lead = next((axis for axis, stride in enumerate(strides) if stride), x.ndim)
    shape = tuple(n if stride else 1 for n, stride in zip(x.shape, strides, strict=True))[lead:]
    return x if shape == x.shape else view(x.args[0], shape, strides[lead:], x.args[1])
