"""What a traced value is in the real call, beyond the shape and 64-bit type of its node.

Python's numbers raise where NumPy's give infinity, and its integers never wrap. NumPy's narrow
types wrap early. A pandas column is matched by label. Rules ignore all this; the interpreter
applies it to each operation that the user wrote.
"""

from typing import Any, NamedTuple

import numpy as np

from fermiac.graph.nodes import FLOAT, Node, cast, const
from fermiac.tracing.narrow import narrow_type
from fermiac.tracing.tracer import InexactError, Tracer, may_raise, node_of

BIG = np.dtype(object)
"""A Python integer that may be too big for 64 bits, held in a float: exact below `EXACT`."""
EXACT = 2.0**53
LARGEST = 2**63 - 2**50
"""Of a Python integer that is held in 64 bits. No call is long enough to cross the room that is
left in small steps, so counting needs no checks."""


class Kind(NamedTuple):
    python: Any = False
    """Whether it is one of Python's own numbers: a bool, a traced one, or None if not known."""
    dtype: np.dtype[Any] | None = None
    """Its type, if that isn't its node's. Python's floats and small integers take no notice."""
    labels: tuple[Any, ...] | None = None
    """The pandas index of each axis."""


NUMPY, PYTHON, PYTHON_BIG = Kind(), Kind(True), Kind(True, BIG)


def kind_of(x: Any) -> Kind:
    if isinstance(x, Tracer):
        return Kind(x.python, x.storage.declared, x.labels)
    if type(x) in (float, int, bool):
        return PYTHON_BIG if type(x) is int and abs(x) >= LARGEST else PYTHON
    axes = getattr(x, "axes", None) if type(x).__module__.startswith("pandas") else None
    return Kind(False, narrow_type(getattr(x, "dtype", None)), axes and tuple(axes))


def is_big(x: Any) -> bool:
    return x.storage.declared is BIG if isinstance(x, Tracer) else kind_of(x) is PYTHON_BIG


def with_kind(x: Any, kind: Kind) -> Any:
    """A new Tracer with the value of a node or Tracer."""
    source = x if isinstance(x, Tracer) else Tracer(node_of(x))
    result = source.mapped(lambda node: cast(node, FLOAT) if kind.dtype is BIG else node)
    result.python, result.storage.declared, result.labels = kind
    return result


def relabelled(x: Tracer, labels: tuple[Any, ...] | None = None, python: Any = False) -> Tracer:
    """The same entries under other labels."""
    result = x.alias()
    result.labels, result.python = labels, python
    return result


def as_python(x: Any) -> Any:
    """The result of something that gives Python's own numbers."""
    if isinstance(x, tuple | list):
        return type(x)(map(as_python, x))
    return with_kind(x, PYTHON) if isinstance(x, Tracer) and x.python is not True else x


def unboxed(x: Any) -> Any:
    """The Python numbers that `item` and `tolist` make of NumPy's."""
    if isinstance(x, list):
        return list(map(unboxed, x))
    if isinstance(x, Tracer) and x.python is not True and x.dtype.kind in "iu":
        check_size(x)
    return as_python(x)


def check_size(x: Tracer) -> None:
    """For numbers that are about to become Python's integers."""
    large = (x >= LARGEST) | (x <= -LARGEST) if x.dtype.kind != "u" else x >= LARGEST
    may_raise(node_of(large.any()), InexactError("an integer is too big for 64 bits"))


def real_dtype(x: Tracer) -> np.dtype[Any]:
    declared = x.storage.declared
    return x.dtype if declared is None else np.dtype(int) if declared is BIG else declared


def same_labels(a: Any, b: Any) -> bool:
    """For two indexes. One that isn't known, such as a traced slice's, equals only itself."""
    return a is b or (hasattr(a, "equals") and bool(a.equals(b)))


def joint_kind(items: list[tuple[Kind, str]]) -> Kind | None:
    """For a value that is one of several, given their kinds and their nodes' types, if any fits."""
    kinds = [kind for kind, _ in items]
    first = kinds[0]
    python = first.python if all(kind.python is first.python for kind in kinds) else None
    for kind in kinds:
        a, b = first.labels or (), kind.labels or ()
        if len(a) != len(b) or not all(map(same_labels, a, b)):
            return None
    declared = {kind.dtype for kind in kinds if kind.dtype is not None}
    plain = [(kind, dtype) for kind, dtype in items if kind.dtype is None]
    if not declared:
        return Kind(python, None, first.labels)
    dtype, has_float = declared.pop(), any(dtype == FLOAT for _, dtype in plain)
    if dtype is BIG and not declared:
        return Kind(python, None if has_float else BIG)
    weak = all(kind.python is True for kind, _ in plain)
    if weak and not declared and (dtype.kind == "f" or not has_float):
        return Kind(python, dtype, first.labels)
    floats = all(other.kind == "f" for other in (dtype, *declared))
    return Kind(python, None, first.labels) if floats else None


def numbers_kind(items: list[Any]) -> tuple[Kind, Node]:
    """For a list of Python's numbers and NumPy's wide ones: their joint kind, and their values."""
    examples = list({(type(x), is_big(x)): x for x in items}.values())
    kind = joint_kind([(kind_of(x), FLOAT if isinstance(x, float) else "") for x in examples])
    assert kind is not None
    return kind, const(np.array(items, float) if any(map(is_big, examples)) else items)
