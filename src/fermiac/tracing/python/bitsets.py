"""Python integers that serve as sets of more than 62 bits, held in several words.

A shift that is known to reach so far makes one. Bitwise operators, tests of equality and truth
tests keep every bit. For anything else it becomes an ordinary big integer, held in a float.
"""

from __future__ import annotations

import functools
import operator
from dataclasses import dataclass
from typing import Any

import numpy as np

from fermiac.graph.nodes import UINT, cast
from fermiac.tracing.kinds import PYTHON, PYTHON_BIG, with_kind
from fermiac.tracing.tracer import InexactError, Tracer, UntraceableError, node_of, raise_if_any

MOST_BITS = 960  # so that a float can stand for any of them
_WORD = 64
_KEEP_BITS = {
    id(getattr(operator, name))
    for stem in ("and", "or", "xor", "rshift", "eq", "ne", "invert", "not")
    for name in (f"__{stem}__", f"__i{stem}__")
    if hasattr(operator, name)
} | {id(bool)}


@dataclass(frozen=True, eq=False)
class Bits:
    words: tuple[Any, ...]
    """Traced uint64 scalars, the lowest first."""
    inverted: bool = False
    """Whether it stands for `~x`, where x is the number that the words make."""

    def __hash__(self) -> int:
        raise UntraceableError("a traced value was used as a key")

    def __eq__(self, other: object) -> bool:
        raise UntraceableError("a container of big integers is searched")

    def padded(self, count: int) -> tuple[Any, ...]:
        return (*self.words, *[_word(0)] * (count - len(self.words)))

    def any(self) -> Any:
        return (functools.reduce(operator.or_, self.words) != 0) | self.inverted


def _word(x: Any) -> Tracer:
    return Tracer(cast(node_of(np.uint64(x) if type(x) is int else x), UINT))


def keeps_bits(function: Any) -> bool:
    return id(function) in _KEEP_BITS


def as_number(x: Any) -> Any:
    if not isinstance(x, Bits):
        return x
    value = sum(word.astype(float) * 2.0 ** (_WORD * i) for i, word in enumerate(x.words))
    return with_kind(-1.0 - value if x.inverted else value, PYTHON_BIG)


def as_bits(x: Any) -> Bits | None:
    """For one of Python's integers whose every bit is known."""
    if isinstance(x, Bits):
        return x
    if type(x) is int and x.bit_length() <= MOST_BITS:
        n = max(x, ~x)
        starts = range(0, max(n.bit_length(), 1), _WORD)
        return Bits(tuple(_word(n >> start & (1 << _WORD) - 1) for start in starts), x < 0)
    return None


def _operand(x: Any) -> Bits | None:
    if _is_count(x):
        raise_if_any(x < 0, InexactError("a negative integer meets a big one"))
        return Bits((_word(x),))
    return as_bits(x)


def shifted(x: Any, by: Any, bits: int) -> Bits:
    """`x << by`, for an x in 64 bits and a result in so many."""
    raise_if_any(x < 0, InexactError("a negative integer is shifted far"))
    return Bits(tuple(_moved(_word(x), by - start) for start in range(0, bits, _WORD)))


def _moved(word: Any, left: Any) -> Any:
    """NumPy's shifts give 0 for a count that is negative or too large."""
    left = Tracer(node_of(left))
    return (word << left) | (word >> -left)


def binary(name: str, a: Any, b: Any) -> Any:
    """An operator with a `Bits` on either side, or NotImplemented if it needs them as numbers."""
    x, y = _operand(a), None if name == "rshift" else _operand(b)
    if name == "rshift" and x and not x.inverted and (type(b) is int or _is_count(b)):
        raise_if_any(b < 0, ValueError("negative shift count"))
        count = len(x.words)
        parts = [
            [_moved(x.words[j], _WORD * (j - i) - b) for j in range(i, count)] for i in range(count)
        ]
        return Bits(tuple(functools.reduce(operator.or_, words) for words in parts))
    if x is None or y is None:
        return NotImplemented
    x, y = (y, x) if x.inverted else (x, y)
    if x.inverted or (y.inverted and name != "and"):
        return NotImplemented
    count = max(len(x.words), len(y.words))
    pairs = zip(x.padded(count), y.padded(count), strict=True)
    if name in ("eq", "ne"):
        differ = Bits(tuple(u ^ v for u, v in pairs)).any()
        return with_kind(differ if name == "ne" else ~differ, PYTHON)
    function = getattr(operator, f"__{name}__")
    words = tuple(function(u, ~v if y.inverted else v) for u, v in pairs)
    if name == "and" and any(type(mask) is int and 0 <= mask < 2**62 for mask in (a, b)):
        return with_kind(words[0].astype(int), PYTHON)
    return Bits(words)


def _is_count(x: Any) -> bool:
    return isinstance(x, Tracer) and x.python is True and x.dtype.kind == "i"
