"""`numpy.linalg`, for single matrices and stacks of them."""

import functools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.linalg import LinAlgError

from fermiac.graph import linalg
from fermiac.graph.arrays import reshape, transpose
from fermiac.graph.control import map_rows
from fermiac.graph.nodes import FLOAT, Node, broadcast, cast, known
from fermiac.tracing.numpy.creation import asarray
from fermiac.tracing.numpy.singular import decomposition, singular_values
from fermiac.tracing.numpy.ufuncs import choose
from fermiac.tracing.rules import implements
from fermiac.tracing.tracer import (
    Array,
    InexactError,
    Tracer,
    UntraceableError,
    as_tracer,
    may_raise,
    node_of,
    traced,
)

_LEAST_PIVOT = 1e-14  # relative; below it, rounding can't be told from a loss of rank


class SlogdetResult(NamedTuple):
    sign: Array
    logabsdet: Array


class EighResult(NamedTuple):
    eigenvalues: Array
    eigenvectors: Array


class SVDResult(NamedTuple):
    U: Array
    S: Array
    Vh: Array


def square(a: Array) -> Node:
    x = cast(node_of(a), FLOAT)
    if x.ndim < 2 or x.shape[-1] != x.shape[-2]:
        raise LinAlgError("Last 2 dimensions of the array must be square")
    return x


def each(function: Callable[..., Sequence[Node]], *matrices: Node) -> list[Array]:
    """Apply a function of matrices to stacks of them."""
    batch = np.broadcast_shapes(*(x.shape[:-2] for x in matrices))
    if not batch:
        return [Tracer(x) for x in function(*matrices)]
    stacks = [
        reshape(broadcast(x, batch + x.shape[-2:]), (math.prod(batch), *x.shape[-2:]))
        for x in matrices
    ]
    return [Tracer(reshape(x, batch + x.shape[1:])) for x in map_rows(function, *stacks)]


def refuse(failed: Array, message: str) -> None:
    may_raise(node_of(failed.any() if failed.ndim else failed), LinAlgError(message))


@implements(np.linalg.cholesky)
def cholesky(a: Array, *, upper: bool = False) -> Array:
    [factor] = each(lambda x: [linalg.cholesky(transpose(x) if upper else x)], square(a))
    refuse(np.isnan(factor[..., -1, -1]), "Matrix is not positive definite")
    return factor.mT if upper else factor


@implements(np.linalg.solve)
def solve(a: Array, b: Array) -> Array:
    x, y = square(a), as_tracer(b)
    columns = node_of(y[:, None] if y.ndim == 1 else y)
    solution, singular = each(lambda x, y: [linalg.solve(x, y), linalg.is_singular(x)], x, columns)
    refuse(singular, "Singular matrix")
    return solution[..., 0] if y.ndim == 1 else solution


@implements(np.linalg.inv)
def inv(a: Array) -> Array:
    inverse, singular = each(lambda x: [linalg.inverse(x), linalg.is_singular(x)], square(a))
    refuse(singular, "Singular matrix")
    return inverse


@implements(np.linalg.slogdet)
def _slogdet(a: Array) -> SlogdetResult:
    return SlogdetResult(*each(linalg.slogdet, square(a)))


@implements(np.linalg.det)
def det(a: Array) -> Array:
    return each(lambda x: [linalg.determinant(x)], square(a))[0]


@implements(np.linalg.eigh)
def eigh(a: Array, UPLO: str = "L") -> EighResult:
    lower = UPLO.upper() == "L"
    return EighResult(*each(lambda x: linalg.eigh(x if lower else transpose(x)), square(a)))


@implements(np.linalg.eigvalsh)
def _eigvalsh(a: Array, UPLO: str = "L") -> Array:
    return eigh(a, UPLO).eigenvalues


@implements(np.linalg.eigvals)
def _eigvals(a: Array) -> Array:
    """For the usual test of a covariance: ascending, and only for a symmetric matrix."""
    x = Tracer(square(a))
    refuse(~np.isfinite(x), "Array must not contain infs or NaNs")
    symmetric = abs(x - x.mT).max((-2, -1)) <= 1e-12 * abs(x).max((-2, -1))
    values = _only_if(symmetric[..., None], _eigvalsh(0.5 * (x + x.mT)), "symmetric")
    return values.astype(np.linalg.eigvals([[1.0]]).dtype)  # complex from NumPy 2.5 on


@implements(np.linalg.svd)
def svd(
    a: Array, full_matrices: bool = True, compute_uv: bool = True, hermitian: bool = False
) -> Any:
    x = Tracer(cast(node_of(a), FLOAT))
    if x.ndim < 2 or not x.size:
        raise LinAlgError("Array must be at least two-dimensional, and not empty")
    x = np.tril(x) + np.tril(x, -1).mT if hermitian else x
    refuse(np.isnan(x), "SVD did not converge")
    may_raise(node_of(np.isinf(x).any()), InexactError("a matrix is not finite"))
    if not compute_uv:
        return each(singular_values, x.node)[0]
    result = SVDResult(*each(lambda y: decomposition(y, full_matrices), x.node))
    may_raise(node_of((result.S == 0).any()), InexactError("a singular value is 0"))
    return result


@implements(np.linalg.svdvals)
def svdvals(x: Array) -> Array:
    return svd(x, compute_uv=False)


@implements(np.linalg.matrix_rank)
def _matrix_rank(
    A: Array, tol: Array = None, hermitian: bool = False, *, rtol: Array = None
) -> Any:
    s = svd(A, compute_uv=False, hermitian=hermitian)
    if tol is None:
        tol = s[..., 0] * (max(np.shape(A)[-2:]) * np.finfo(float).eps if rtol is None else rtol)
    return (s > as_tracer(tol)[..., None]).sum(-1)


@implements(np.linalg.cond)
def _cond(x: Array, p: Any = None) -> Array:
    if p in (None, 2, -2):
        s = svdvals(x)
        ratio = s[..., -1] / s[..., 0] if p == -2 else s[..., 0] / s[..., -1]
    else:
        [inverse] = each(lambda y: [linalg.inverse(y)], square(x))
        ratio = norm(x, p, (-2, -1)) * norm(inverse, p, (-2, -1))
    return choose(np.isnan(ratio) & ~np.isnan(as_tracer(x)).any((-2, -1)), math.inf, ratio)


def _only_if(suitable: Array, value: Array, quality: str) -> Array:
    may_raise(node_of(~suitable.all()), InexactError(f"a matrix is not {quality}"))
    return choose(suitable, value, math.nan)


@implements(np.linalg.matrix_power)
def _matrix_power(a: Array, n: int) -> Array:
    x, n = as_tracer(a) if n >= 0 else inv(a), abs(operator.index(n))
    if n < 2:
        return x if n else np.zeros_like(x) + np.eye(x.shape[-1], dtype=x.dtype)
    half = _matrix_power(x, n // 2)
    return half @ half @ x if n % 2 else half @ half


@implements(np.linalg.multi_dot)
def _multi_dot(arrays: Array) -> Array:
    factors = [as_tracer(x) for x in arrays]
    if factors[-1].size < factors[0].size:
        return functools.reduce(lambda product, x: x @ product, factors[::-1])
    return functools.reduce(np.matmul, factors)


def _root(squares: Array) -> Array:
    """The gradient of a norm at zero is taken to be zero."""
    return choose(squares == 0, 0.0, np.sqrt(squares))


@implements(np.linalg.norm)
def norm(x: Array, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Array:
    x = asarray(x, float)
    axes = tuple(range(x.ndim)) if axis is None else tuple(np.atleast_1d(axis).tolist())
    if ord in (None, "fro") or (ord == 2 and len(axes) == 1):
        return _root((x * x).sum(axes, keepdims=keepdims))
    if len(axes) == 1:
        if abs(ord) == math.inf:
            return (np.max if ord > 0 else np.min)(abs(x), axes, keepdims=keepdims)
        total = (abs(x) ** ord if ord else 1.0 * (x != 0)).sum(axes, keepdims=keepdims)
        return total ** (1 / ord) if ord else total
    if ord in (2, -2, "nuc"):
        s = svdvals(np.moveaxis(x, axes, (-2, -1)))
        size = s.sum(-1) if ord == "nuc" else s[..., 0 if ord == 2 else -1]
        return np.expand_dims(size, axes) if keepdims else size
    if ord not in (1, -1, math.inf, -math.inf):
        raise UntraceableError(f"a matrix norm with ord={ord!r} can't be compiled")
    sums = abs(x).sum(axes[abs(ord) != 1], keepdims=True)
    return (np.max if ord > 0 else np.min)(sums, axes, keepdims=keepdims)


@implements(np.linalg.lstsq)
def lstsq(a: Array, b: Array, rcond: float | None = None) -> tuple[Array, ...]:
    """A traced matrix must have full column rank."""
    x, y = asarray(a, float), asarray(b, float)
    rows, columns = x.shape
    if (value := known(x.node)) is not None:
        _, _, rank, singular = np.linalg.lstsq(value, np.zeros(rows), rcond)
        cut = np.finfo(float).eps * max(rows, columns) if rcond is None else max(rcond, 1e-16)
        solution = np.linalg.pinv(value, cut) @ y
    elif rows < columns:
        raise UntraceableError("lstsq can't be compiled for a wide matrix of parameters")
    else:
        solution, rank = _by_orthogonalising(x, y), columns
        singular = np.sqrt(np.linalg.eigvalsh(x.T @ x)[::-1])
    squares = np.atleast_1d(((y - x @ solution) ** 2).sum(0))
    return solution, squares if rank == columns < rows else np.empty(0), rank, singular


def _by_orthogonalising(x: Array, y: Array) -> Array:
    """Cholesky QR, with a second pass that wins back the digits lost in squaring the matrix."""
    gram = x.T @ x
    first = linalg.cholesky(gram.node)
    full_rank = (Tracer(first).diagonal() ** 2 > _LEAST_PIVOT * gram.diagonal()).all()
    rough = Tracer(linalg.solve_triangular(first, x.T.node))
    inner = linalg.solve(node_of(rough @ rough.T), node_of(rough @ y))
    solution = linalg.solve_triangular(transpose(first), inner, lower=False)
    return _only_if(full_rank, solution, "of full rank")


@implements(np.linalg.pinv)
def pinv(a: Array) -> Array:
    """Only for a matrix clearly of full rank, so that no singular value would be dropped."""
    x = asarray(a, float)
    rows, columns = x.shape
    if rows != columns:
        return _by_orthogonalising(x, np.eye(rows)) if rows > columns else pinv(x.T).T
    inverse = Tracer(linalg.inverse(x.node))
    return _only_if(norm(x) * norm(inverse) * _LEAST_PIVOT < 1, inverse, "of full rank")


@implements(np.linalg.vector_norm)
def _vector_norm(x: Array, *, axis: int | None = None, ord: float = 2) -> Array:
    return norm(asarray(x).ravel() if axis is None else x, ord, axis)


implements(np.linalg.matmul)(functools.partial(traced, np.matmul))
implements(np.linalg.outer)(functools.partial(traced, np.outer))
implements(np.linalg.cross)(functools.partial(traced, np.cross))
implements(np.linalg.vecdot)(functools.partial(traced, np.vecdot))
implements(np.linalg.trace)(lambda x, *, offset=0: x.trace(offset, -2, -1))
implements(np.linalg.diagonal)(lambda x, *, offset=0: x.diagonal(offset, -2, -1))
