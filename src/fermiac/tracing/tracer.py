"""A stand-in for a NumPy array that records what is done to it.

Nodes never change, and arrays do. So a `Tracer` is a `Layout` over a `Storage`, which holds the
current node of the base array. Views share a storage, as they share memory in NumPy, and a write
through any of them replaces its node. A value with no axes behaves as a NumPy scalar.
"""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable, Iterable, Iterator
from contextvars import ContextVar
from typing import Any, NamedTuple, TypeAlias
from weakref import WeakValueDictionary

import numpy as np
from numpy.typing import NDArray

from fermiac.graph.arithmetic import where
from fermiac.graph.arrays import gather, reduce, scatter, stack, update
from fermiac.graph.nodes import (
    FLOAT,
    Node,
    Shape,
    broadcast,
    c_strides,
    cast,
    const,
    known,
    next_serial,
    view,
)
from fermiac.tracing.narrow import held_as, narrow_type
from fermiac.tracing.rules import complex_rules, rule_for

Array: TypeAlias = Any
"""In traced code: a Tracer, or anything that NumPy takes as an array."""

_LARGE = 10_000  # smaller constants that are equal are merged when the graph is closed
_snapshots: WeakValueDictionary[Any, NDArray[Any]] = WeakValueDictionary()


class UntraceableError(Exception):
    """The code does something that can't be put in a graph."""


class InexactError(Exception):
    """Given to `may_raise` where compiled code can't hold Python's value. No handler sees it."""


class EscalatedError(InexactError):
    """For a warning. It counts only where the user's function makes errors of warnings."""


class Layout(NamedTuple):
    """Entry `i` lies at `offset + i · strides` of the flattened base array, always in range."""

    shape: Shape
    strides: Shape
    """In entries, not bytes."""
    offset: Node | int = 0


class Storage:
    """The current value of a base array. Its shape and type never change."""

    __slots__ = ("birth", "borrowed", "declared", "node", "serial")

    def __init__(self, node: Node, borrowed: bool = False) -> None:
        self.node = node
        self.serial, self.birth = next_serial(), birthplace.get()
        self.borrowed = borrowed
        """Whether it is a snapshot of a real array, which would not see a write."""
        self.declared: np.dtype[Any] | None = None
        """The real array's type, if it isn't the node's."""

    def write(self, place: Layout | Node, value: Node, add: bool = False) -> None:
        """Assign, or add, at a layout or at flat positions. Every change comes through here."""
        if self.borrowed:
            raise UntraceableError("a write to a view of an array that isn't traced")
        hook = write_hook.get()
        predicate = hook(self) if hook else None
        narrow = narrow_type(self.declared)
        value = cast(value if narrow is None or add else held_as(value, narrow), self.node.dtype)
        value = broadcast(value, place.shape)
        if predicate is not None:
            value = where(predicate, value, cast(0, value.dtype) if add else self.read(place))
        if isinstance(place, Layout):
            self.node = update(self.node, value, place.strides, place.offset, add)
        else:
            self.node = scatter(self.node, place, value, add)
        if add and narrow is not None:
            self.node = held_as(self.node, narrow)

    def read(self, place: Layout | Node) -> Node:
        return view(self.node, *place) if isinstance(place, Layout) else gather(self.node, place)


birthplace: ContextVar[Any] = ContextVar("birthplace", default=None)
"""What new storages record as their `birth`: the path that the interpreter is on."""

write_hook: ContextVar[Callable[[Storage], Node | None] | None] = ContextVar("write", default=None)
"""Told of a storage just before it changes. Returns the scalar bool under which the write happens,
or None if it always does."""

promote_hook: ContextVar[Callable[[NDArray[Any]], Tracer] | None] = ContextVar(
    "promote", default=None
)
"""Gives the Tracer that stands for a real array from now on, when a rule has to write to it, as for
`out=`, `np.add.at` or `np.fill_diagonal`."""

raise_hook: ContextVar[Callable[[Node, Exception], None] | None] = ContextVar("raise", default=None)
"""Receives the reports of `may_raise`."""


def may_raise(condition: Node, exception: Exception) -> None:
    """Report that NumPy would raise here if a scalar bool holds. The traced code carries on."""
    hook, value = raise_hook.get(), known(condition)
    if hook and (value is None or value):
        hook(condition, exception)


def raise_if_any(wrong: Array, exception: Exception) -> None:
    """`may_raise`, for an array of truth values."""
    if raise_hook.get():
        node = node_of(wrong)
        may_raise(reduce("sum", node) > 0 if node.shape else node, exception)


def may_warn(condition: Array, message: str) -> None:
    """Report that SciPy would warn here, which matters only if warnings are set to be errors."""
    raise_if_any(condition, EscalatedError(f"a warning may be an error: {message}"))


def traced(function: Any, *args: Any, **kwargs: Any) -> Any:
    """Call the traced version of a function."""
    if holds_complex(args) or (kwargs and holds_complex(kwargs.values())):
        return complex_rules().call(function, *args, **kwargs)
    rule = rule_for(function)
    if rule is None:
        raise UntraceableError(f"{getattr(function, '__name__', function)} can't be compiled")
    return rule(*args, **kwargs)


def _is_array_like(x: Any) -> bool:
    return isinstance(x, (Tracer, float, int, Node, list, tuple, range, complex)) or any(
        hasattr(x, name) for name in ("__array__", "tocoo")
    )


def _forward(function: Any) -> Callable[..., Any]:
    return lambda x, y: traced(function, x, y) if _is_array_like(y) else NotImplemented


def _operators(ufunc: Any) -> tuple[Callable[..., Any], Callable[..., Any], Callable[..., Any]]:
    """The forward, reflected and in-place forms of an operator."""

    def reflected(x: Tracer, y: Any) -> Any:
        return traced(ufunc, y, x) if _is_array_like(y) else NotImplemented

    def in_place(x: Tracer, y: Any) -> Any:
        return traced(ufunc, x, y, out=x) if x.ndim else NotImplemented

    return _forward(ufunc), reflected, in_place


def _unary(function: Any) -> Callable[..., Any]:
    return lambda x: traced(function, x)


class Tracer:
    """A mutable array with NumPy's semantics. `Tracer(node)` is a new array of that value."""

    __slots__ = ("_layout", "labels", "python", "storage")
    __array_priority__ = 1000
    __pandas_priority__ = 5000  # above a DataFrame's, so that pandas leaves operators to us

    def __init__(self, node: Node) -> None:
        self.storage = Storage(node)
        self._layout: Layout | None = None
        self.python: Any = False
        self.labels: tuple[Any, ...] | None = None
        """These two are as in `Kind`."""

    @staticmethod
    def over(storage: Storage, layout: Layout | None = None) -> Tracer:
        """A view of a storage; by default the whole of it."""
        tracer = Tracer.__new__(Tracer)
        tracer.storage, tracer._layout = storage, layout
        tracer.python, tracer.labels = False, None
        return tracer

    @property
    def node(self) -> Node:
        """Its value now."""
        return self.storage.node if self._layout is None else view(self.storage.node, *self._layout)

    @property
    def layout(self) -> Layout:
        return self._layout or Layout(self.shape, c_strides(self.shape))

    @property
    def shape(self) -> Shape:
        return (self._layout or self.storage.node).shape

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(self.storage.node.dtype)

    def alias(self) -> Tracer:
        """Another view of the same entries."""
        return Tracer.over(self.storage, self._layout)

    def mapped(self, function: Callable[[Node], Node]) -> Tracer:
        """A new array, from a function that works entry by entry."""
        return Tracer(function(self.node))

    def assign(self, value: Array) -> None:
        """`self[...] = value`."""
        self.storage.write(self.layout, node_of(value))

    def __repr__(self) -> str:
        return f"<traced {self.dtype}{list(self.shape)}>"

    def __format__(self, spec: str) -> str:
        return repr(self)

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("len() of unsized object")
        return self.shape[0]

    def __iter__(self) -> Iterator[Any]:
        return (self[i] for i in range(len(self)))

    def __getitem__(self, index: Any) -> Any:
        return traced(operator.getitem, self, index)

    def __setitem__(self, index: Any, value: Array) -> None:
        traced(operator.setitem, self, index, value)

    def __getattr__(self, name: str) -> Any:
        member = None if name.startswith("_") else getattr(np.ndarray, name, None)
        if member is None:
            raise AttributeError(f"an array has no attribute {name!r}")
        return functools.partial(traced, member, self) if callable(member) else traced(member, self)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Any, **kwargs: Any) -> Any:
        return traced(ufunc if method == "__call__" else getattr(ufunc, method), *args, **kwargs)

    def __array_function__(self, function: Any, _: Any, args: Any, kwargs: Any) -> Any:
        return traced(function, *args, **kwargs)

    def _concrete(self, use: str) -> NDArray[Any]:
        value = known(self.node)
        if value is None:
            raise UntraceableError(f"a value that depends on the parameters was used as {use}")
        return value

    def __bool__(self) -> bool:
        return bool(self._concrete("a Python bool"))

    def __float__(self) -> float:
        return float(self._concrete("a Python float"))

    def __int__(self) -> int:
        return int(self._concrete("a Python int"))

    def __index__(self) -> int:
        return operator.index(self._concrete("a size or a Python index"))

    def __hash__(self) -> int:
        raise UntraceableError("a traced value was used as a key")

    def __array__(self, *args: Any, **kwargs: Any) -> NDArray[Any]:
        raise UntraceableError("a traced value was handed to code that needs a real array")

    def __contains__(self, value: Array) -> bool:
        return bool((self == value).any())

    def __copy__(self) -> Any:
        return self.copy()

    def __deepcopy__(self, _: Any) -> Any:
        return self.copy()

    def __round__(self, digits: int | None = None) -> Any:
        return self.round().astype(int) if digits is None else self.round(digits)

    __add__, __radd__, __iadd__ = _operators(np.add)
    __sub__, __rsub__, __isub__ = _operators(np.subtract)
    __mul__, __rmul__, __imul__ = _operators(np.multiply)
    __truediv__, __rtruediv__, __itruediv__ = _operators(np.divide)
    __floordiv__, __rfloordiv__, __ifloordiv__ = _operators(np.floor_divide)
    __mod__, __rmod__, __imod__ = _operators(np.remainder)
    __pow__, __rpow__, __ipow__ = _operators(np.power)
    __matmul__, __rmatmul__, __imatmul__ = _operators(np.matmul)
    __and__, __rand__, __iand__ = _operators(np.bitwise_and)
    __or__, __ror__, __ior__ = _operators(np.bitwise_or)
    __xor__, __rxor__, __ixor__ = _operators(np.bitwise_xor)
    __lshift__, __rlshift__, __ilshift__ = _operators(np.left_shift)
    __rshift__, __rrshift__, __irshift__ = _operators(np.right_shift)
    __divmod__, __rdivmod__ = _operators(np.divmod)[:2]
    __lt__, __le__ = _forward(np.less), _forward(np.less_equal)
    __gt__, __ge__ = _forward(np.greater), _forward(np.greater_equal)
    __eq__, __ne__ = _forward(np.equal), _forward(np.not_equal)
    __neg__, __pos__ = _unary(np.negative), _unary(np.positive)
    __abs__, __invert__ = _unary(np.absolute), _unary(np.invert)


_NEVER_COMPLEX = frozenset([Tracer, Node, float, int, bool, slice, type(None), np.float64])


def holds_complex(items: Iterable[Any]) -> bool:
    """Whether any is complex, names a complex type, or is a list or tuple that holds such."""
    for x in items:
        if type(x) in _NEVER_COMPLEX:
            continue
        if isinstance(x, list | tuple):
            found = holds_complex(x)
        elif isinstance(x, type):
            found = issubclass(x, complex | np.complexfloating)
        elif isinstance(x, str):
            found = x.startswith("complex") or x in ("D", "c16", "cdouble")
        else:
            dtype = x if isinstance(x, np.dtype) else getattr(x, "dtype", None)
            found = isinstance(x, complex) or getattr(dtype, "kind", "") == "c"
        if found:
            return True
    return False


def is_traced(x: Any) -> bool:
    """Whether it is a Tracer, or lists and tuples that hold one."""
    if isinstance(x, list | tuple):
        return any(map(is_traced, x))
    return isinstance(x, Tracer | Node)


def node_of(x: Array) -> Node:
    """The present value of a Tracer, number, array, pandas object or nested list of them."""
    if isinstance(x, Tracer):
        return x.node
    if isinstance(x, Node):
        return x
    if type(x) is float or (type(x) is int and not -(2**63) <= x < 2**64):
        return const(x, FLOAT)
    if type(x) is int:
        return const(x)
    if isinstance(x, np.ndarray) and x.dtype == object:
        return node_of(x.tolist()) if is_traced(x.tolist()) else const(real_array(x.tolist()))
    if is_traced(x):
        return stack([node_of(item) for item in x])
    return _snapshot(real_array(x))


def _snapshot(array: NDArray[Any]) -> Node:
    """A large array that is used many times, as in an unrolled loop, is stored once."""
    node = const(array)
    if array.size <= _LARGE:
        return node
    key = (array.ctypes.data, array.shape, array.strides, node.dtype)
    earlier = _snapshots.get(key)
    if earlier is not None and earlier.tobytes() == node.attrs[0].tobytes():
        return Node("const", (), (earlier,), *node.type)
    _snapshots[key] = node.attrs[0]
    return node


def real_array(x: Any) -> NDArray[Any]:
    """Data as a plain array of real numbers, provided that it behaves like one."""
    kind = type(x)
    if isinstance(x, np.ndarray):  # matrices, masked arrays and quantities redefine one of these
        plain = all(
            getattr(kind, m) is getattr(np.ndarray, m) for m in ("__mul__", "__array_ufunc__")
        )
    else:
        plain = not (hasattr(kind, "units") or hasattr(kind, "dims"))
    if not plain:
        raise UntraceableError(f"arithmetic on a {kind.__name__} differs from an array's")
    array = np.asarray(x)
    if array.dtype.kind not in "biuf":
        raise UntraceableError(f"values of type {array.dtype} can't be compiled")
    return array


def as_tracer(x: Array) -> Tracer:
    """A Tracer itself, and a snapshot of anything else."""
    if isinstance(x, Tracer):
        return x
    storage = Storage(node_of(x), borrowed=isinstance(x, np.ndarray))
    storage.declared = narrow_type(getattr(x, "dtype", None))
    return Tracer.over(storage)


def writable(x: Array) -> Tracer:
    """The Tracer through which to change an array in place."""
    if isinstance(x, Tracer):
        return x
    promote = promote_hook.get()
    if promote is None or not isinstance(x, np.ndarray):
        raise UntraceableError("a traced value was written into an array that isn't traced")
    return promote(x)
