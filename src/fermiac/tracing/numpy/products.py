"""Products of vectors, matrices and tensors. All come down to one batched matrix product."""

import itertools
import math
import operator
import string
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from fermiac.graph import linalg, products
from fermiac.graph.arrays import reduce, reshape, transpose, zeros
from fermiac.graph.control import map_rows
from fermiac.graph.nodes import BOOL, Node, c_strides, cast, view
from fermiac.tracing.numpy.creation import array
from fermiac.tracing.numpy.indexing import setitem
from fermiac.tracing.numpy.masked import Masked, in_common
from fermiac.tracing.numpy.shapes import ravel
from fermiac.tracing.numpy.ufuncs import choose, deliver
from fermiac.tracing.rules import implements
from fermiac.tracing.tracer import Array, Tracer, UntraceableError, as_tracer, node_of, raise_if_any

_Term = tuple[Node, str]  # an array, and a letter for each of its axes
_WORTH_BLOCKING = 64  # multiplications in one product of a batch
_LETTERS = string.ascii_letters


def _arranged(term: _Term, *groups: str) -> Node:
    """With one axis for each group of letters."""
    x, letters = term
    sizes = dict(zip(letters, x.shape, strict=True))
    ordered = transpose(x, [letters.index(letter) for letter in "".join(groups)])
    return reshape(ordered, tuple(math.prod(sizes[c] for c in group) for group in groups))


def _summed(term: _Term, needed: str) -> _Term:
    x, letters = term
    gone = [axis for axis, letter in enumerate(letters) if letter not in needed]
    return (reduce("sum", x, gone), "".join(c for c in letters if c in needed)) if gone else term


def _pair(a: _Term, b: _Term, needed: str) -> _Term:
    a, b = _summed(a, needed + b[1]), _summed(b, needed + a[1])
    batch = "".join(c for c in a[1] if c in b[1] and c in needed)
    inner = "".join(c for c in a[1] if c not in needed)
    rows, columns = ("".join(c for c in x[1] if c not in batch + inner) for x in (a, b))
    left, right = _arranged(a, batch, rows, inner), _arranged(b, batch, inner, columns)
    (count, m, k), n = left.shape, right.shape[2]
    if count == 1:
        product = products.matmul(reshape(left, (m, k)), reshape(right, (k, n)))
    elif min(m, k, n) > 1 and m * k * n > _WORTH_BLOCKING:
        [product] = map_rows(lambda x, y: [products.matmul(x, y)], left, right)
    else:
        terms = reshape(left, (count, m, k, 1)) * reshape(right, (count, 1, k, n))
        product = reduce("sum", terms, [2])
    sizes = dict(zip(a[1] + b[1], a[0].shape + b[0].shape, strict=True))
    letters = batch + rows + columns
    return reshape(product, tuple(sizes[c] for c in letters)), letters


def _distinct(term: _Term, sizes: dict[str, int]) -> _Term:
    """Take the diagonal over a repeated letter, and drop the axes that are broadcast."""
    x, letters = term
    strides: dict[str, int] = {}
    for letter, n, stride in zip(letters, x.shape, c_strides(x.shape), strict=True):
        if n not in (1, sizes[letter]):
            raise ValueError(f"axes of lengths {n} and {sizes[letter]} don't match in a product")
        if n == sizes[letter]:
            strides[letter] = strides.get(letter, 0) + stride
    return view(x, tuple(sizes[c] for c in strides), tuple(strides.values())), "".join(strides)


def _contract(given: list[_Term], output: str) -> Tracer:
    """Multiply the terms, cheapest pair first, and sum over the letters not in `output`."""
    axes = [pair for x, letters in given for pair in zip(letters, x.shape, strict=True)]
    sizes = dict(sorted(axes, key=lambda pair: pair[1] != 1))
    terms = [_distinct(term, sizes) for term in given]

    def cost(pair: tuple[int, int]) -> int:
        return math.prod(sizes[c] for c in set(terms[pair[0]][1] + terms[pair[1]][1]))

    while len(terms) > 1:
        i, j = min(itertools.combinations(range(len(terms)), 2), key=cost)
        b, a = terms.pop(j), terms.pop(i)
        terms.append(_pair(a, b, output + "".join(letters for _, letters in terms)))
    result = _arranged(_summed(terms[0], output), *output)
    return Tracer(cast(result, BOOL) if all(x.dtype == BOOL for x, _ in given) else result)


@implements(np.einsum)
def einsum(subscripts: str, *operands: Array, optimize: Any = False, out: Array = None) -> Array:
    if not isinstance(subscripts, str):
        raise UntraceableError("einsum needs its subscripts as a string")
    inputs, arrow, output = subscripts.replace(" ", "").partition("->")
    if not arrow:
        output = "..." + "".join(sorted(c for c in inputs if c.isalpha() and inputs.count(c) == 1))
    spare = "".join(c for c in _LETTERS if c not in subscripts)
    terms, most = [], 0
    for letters, x in zip(inputs.split(","), map(node_of, operands), strict=True):
        hidden = x.ndim - len(letters.replace("...", ""))
        terms.append((x, letters.replace("...", spare[:hidden][::-1])))
        most = max(most, hidden)
    return deliver(_contract(terms, output.replace("...", spare[:most][::-1])), out)


@implements(np.tensordot)
def tensordot(a: Array, b: Array, axes: Any = 2) -> Array:
    x, y = node_of(a), node_of(b)
    mine, theirs = axes if np.iterable(axes) else (range(-axes, 0), range(axes))
    pairs = dict(
        zip(normalize_axis_tuple(theirs, y.ndim), normalize_axis_tuple(mine, x.ndim), strict=True)
    )
    if any(y.shape[j] != x.shape[i] for j, i in pairs.items()):
        raise ValueError(f"shapes {x.shape} and {y.shape} are not aligned")
    left = _LETTERS[: x.ndim]
    right = "".join(_LETTERS[pairs.get(axis, x.ndim + axis)] for axis in range(y.ndim))
    output = "".join(c for c in left + right if (c in left) != (c in right))
    return _contract([(x, left), (y, right)], output)


def _masked_product(a: Tracer, b: Tracer) -> Array:
    if max(a.ndim, b.ndim) > 2:
        raise UntraceableError("this product has a size that depends on the parameters")
    if isinstance(a, Masked) and a.axis < a.ndim - 1 and not isinstance(b, Masked):
        return Masked(_matmul(a.full, b), reshape(a.mask, a.mask.shape[: b.ndim]))
    if isinstance(b, Masked) and b.axis and not isinstance(a, Masked):
        return Masked(_matmul(a, b.full), b.mask)
    raise_if_any(a.shape[-1] != b.shape[0], ValueError("the shapes are not aligned"))
    (left, right), mask = in_common([a, b.T])
    if mask.ndim > 1:
        raise UntraceableError("this product has a size that depends on the parameters")
    return _matmul(choose(mask, left, 0), choose(mask, right, 0).T)


def _is_sparse(x: Array) -> bool:
    return hasattr(type(x), "tocoo")


def _sparse_product(matrix: Any, x: Tracer) -> Tracer:
    stored = matrix.tocoo()
    if len(x) != stored.shape[1]:
        raise ValueError(f"shapes {stored.shape} and {x.shape} are not aligned")
    terms = x[stored.col] * stored.data.reshape(-1, *(1,) * (x.ndim - 1))
    product = Tracer(zeros((stored.shape[0], *x.shape[1:]), terms.dtype.name))
    setitem(product, stored.row, terms, add=True)
    return product


def _product(x: Node, y: Node) -> Node:
    """A vector times an inverse is a solve, whose gradient needs no cubic work."""
    if y.ndim == 1 and (matrix := linalg.inverted(x)) is not None:
        return linalg.solve(matrix, y)
    if x.ndim == 1 and (matrix := linalg.inverted(y)) is not None:
        return linalg.solve(matrix, x, turned=True)
    return products.matmul(x, y)


@implements(np.matmul, operator.matmul)
def _matmul(a: Array, b: Array) -> Array:
    if _is_sparse(a) or _is_sparse(b):
        return _sparse_product(a, as_tracer(b)) if _is_sparse(a) else _sparse_product(b.T, a.T).T
    if isinstance(a, Masked) or isinstance(b, Masked):
        return _masked_product(as_tracer(a), as_tracer(b))
    x, y = node_of(a), node_of(b)
    if max(x.ndim, y.ndim) <= 2:
        product = _product(x, y)
        return Tracer(cast(product, BOOL) if x.dtype == y.dtype == BOOL else product)
    if min(x.ndim, y.ndim) == 0 or x.shape[-1] != y.shape[-min(y.ndim, 2)]:
        raise ValueError(f"shapes {x.shape} and {y.shape} are not aligned")
    rows, columns = "i" * (x.ndim > 1), "k" * (y.ndim > 1)
    return einsum(f"...{rows}j,...j{columns}->...{rows}{columns}", x, y)


@implements(np.dot, np.ndarray.dot)
def _dot(a: Array, b: Array, out: Array = None) -> Array:
    x, y = as_tracer(a), as_tracer(b)
    if not (x.ndim and y.ndim):
        return deliver(x * y, out)
    return deliver(_matmul(x, y) if y.ndim <= 2 else tensordot(x, y, (-1, -2)), out)


@implements(np.inner)
def _inner(a: Array, b: Array) -> Array:
    x, y = as_tracer(a), as_tracer(b)
    return _dot(x, y) if not x.ndim or y.ndim <= 1 else tensordot(x, y, (-1, -1))


implements(np.vdot)(lambda a, b: _matmul(ravel(a), ravel(b)))
implements(np.outer)(lambda a, b, out=None: deliver(ravel(a)[:, None] * ravel(b), out))
implements(np.vecdot)(lambda a, b: einsum("...i,...i", a, b))
for _name, _subscripts in {"matvec": "...ij,...j", "vecmat": "...i,...ij"}.items():
    if hasattr(np, _name):
        implements(getattr(np, _name))(lambda a, b, rule=_subscripts: einsum(rule, a, b))


@implements(np.kron)
def _kron(a: Array, b: Array) -> Array:
    ndim = max(as_tracer(a).ndim, as_tracer(b).ndim)
    x, y = array(a, ndmin=ndim), array(b, ndmin=ndim)
    blocks = x[(slice(None), None) * ndim] * y[(None, slice(None)) * ndim]
    return blocks.reshape([m * n for m, n in zip(x.shape, y.shape, strict=True)])


@implements(np.cross)
def _cross(a: Array, b: Array, *, axis: int = -1) -> Array:
    x, y = (np.moveaxis(array(v), axis, -1) for v in (a, b))
    if x.shape[-1] == y.shape[-1] == 2:
        return x[..., 0] * y[..., 1] - x[..., 1] * y[..., 0]
    if not x.shape[-1] == y.shape[-1] == 3:
        raise UntraceableError("cross needs vectors of equal length, 2 or 3")
    ahead, behind = (..., [1, 2, 0]), (..., [2, 0, 1])
    return np.moveaxis(x[ahead] * y[behind] - x[behind] * y[ahead], -1, axis)


@implements(np.trace, np.ndarray.trace)
def _trace(a: Array, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Array:
    return as_tracer(a).diagonal(offset, axis1, axis2).sum(-1)
