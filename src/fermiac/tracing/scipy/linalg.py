"""`scipy.linalg`."""

import math
from typing import Any

import numpy as np
import scipy.linalg

from fermiac.graph import linalg as graph
from fermiac.graph.arrays import transpose
from fermiac.graph.control import scan, when
from fermiac.graph.nodes import Node
from fermiac.graph.products import matmul
from fermiac.tracing.numpy import linalg
from fermiac.tracing.numpy.creation import array, asarray
from fermiac.tracing.numpy.rearranging import by_positions
from fermiac.tracing.numpy.shapes import concatenate, ravel
from fermiac.tracing.numpy.ufuncs import choose
from fermiac.tracing.rules import implements
from fermiac.tracing.tracer import Array, Tracer, UntraceableError, may_raise, node_of

_PADE_ORDER = 7  # exact to rounding for norms below 0.95 (Higham, SIAM J. Matrix Anal. 26, 2005)
_MOST_SQUARINGS = 64


def _checked(a: Array, check_finite: bool) -> Array:
    x = asarray(a, float)
    # A factor that exists is finite, and one that doesn't has been reported.
    if check_finite and x.storage.node.op != "cholesky":
        may_raise(node_of(~np.isfinite(x).all()), ValueError("array must not contain infs or NaNs"))
    return x


def _matrix(a: Array, check_finite: bool) -> Array:
    return np.atleast_2d(_checked(a, check_finite))


@implements(scipy.linalg.cholesky)
def _cholesky(
    a: Array, lower: bool = False, overwrite_a: bool = False, check_finite: bool = True
) -> Array:
    return linalg.cholesky(_matrix(a, check_finite), upper=not lower)


@implements(scipy.linalg.cho_factor)
def _cho_factor(a: Array, lower: bool = False, *args: Any, **options: Any) -> tuple[Array, bool]:
    """SciPy promises nothing of the other triangle, which here is zero."""
    return _cholesky(a, lower, *args, **options), lower


@implements(scipy.linalg.cho_solve)
def _cho_solve(
    c_and_lower: Any, b: Array, overwrite_b: bool = False, check_finite: bool = True
) -> Array:
    c, lower = c_and_lower
    factor = _matrix(c, check_finite).node
    factor = factor if lower else transpose(factor)
    half = graph.solve_triangular(factor, _checked(b, check_finite).node)
    return Tracer(graph.solve_triangular(transpose(factor), half, lower=False))


@implements(scipy.linalg.solve_triangular)
def _solve_triangular(
    a: Array,
    b: Array,
    trans: int | str = 0,
    lower: bool = False,
    unit_diagonal: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
) -> Array:
    t, y = _matrix(a, check_finite), _checked(b, check_finite)
    if not unit_diagonal and t.storage.node.op != "cholesky":
        linalg.refuse(t.diagonal() == 0, "singular matrix")
    t, lower = (t, bool(lower)) if trans in (0, "N") else (t.T, not lower)
    return Tracer(graph.solve_triangular(t.node, y.node, lower, bool(unit_diagonal)))


@implements(scipy.linalg.solve)
def _solve(
    a: Array,
    b: Array,
    lower: bool = False,
    overwrite_a: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
    assume_a: str | None = None,
    transposed: bool = False,
) -> Array:
    x, y = _matrix(a, check_finite), np.atleast_1d(_checked(b, check_finite))
    if assume_a in ("pos", "positive definite"):
        return _cho_solve(_cho_factor(x, lower, check_finite=False), y, check_finite=False)
    if assume_a in ("lower triangular", "upper triangular"):
        return _solve_triangular(x, y, int(transposed), assume_a[0] == "l", check_finite=False)
    if assume_a in ("sym", "symmetric", "her", "hermitian"):
        given = np.tri(x.shape[-1], dtype=bool)
        x = choose(given if lower else given.T, x, x.mT)
    elif assume_a not in (None, "gen", "general"):
        raise UntraceableError(f"solve can't be compiled with assume_a={assume_a!r}")
    return linalg.solve(x.mT if transposed else x, y)


@implements(scipy.linalg.inv)
def _inv(a: Array, overwrite_a: bool = False, check_finite: bool = True) -> Array:
    return linalg.inv(_checked(a, check_finite))


@implements(scipy.linalg.det)
def _det(a: Array, overwrite_a: bool = False, check_finite: bool = True) -> Array:
    return linalg.det(_checked(a, check_finite))


@implements(scipy.linalg.norm)
def _norm(
    a: Array, ord: Any = None, axis: Any = None, keepdims: bool = False, check_finite: bool = True
) -> Array:
    return linalg.norm(_checked(a, check_finite), ord, axis, keepdims)


@implements(scipy.linalg.eigh)
def _eigh(
    a: Array, *, lower: bool = True, eigvals_only: bool = False, check_finite: bool = True
) -> Array:
    values, vectors = linalg.eigh(_checked(a, check_finite), "L" if lower else "U")
    return values if eigvals_only else (values, vectors)


@implements(scipy.linalg.svd)
def _svd(
    a: Array,
    full_matrices: bool = True,
    compute_uv: bool = True,
    overwrite_a: bool = False,
    check_finite: bool = True,
    lapack_driver: str = "gesdd",
) -> Array:
    result = linalg.svd(_checked(a, check_finite), full_matrices, compute_uv)
    return tuple(result) if compute_uv else result


@implements(scipy.linalg.svdvals)
def _svdvals(a: Array, overwrite_a: bool = False, check_finite: bool = True) -> Array:
    return linalg.svdvals(_checked(a, check_finite))


implements(scipy.linalg.eigvalsh)(lambda a, **options: _eigh(a, eigvals_only=True, **options))
implements(scipy.linalg.pinv)(
    lambda a, check_finite=True, **options: linalg.pinv(_checked(a, check_finite), **options)
)
implements(scipy.linalg.circulant)(by_positions(scipy.linalg.circulant))


@implements(scipy.linalg.toeplitz)
def _toeplitz(c: Array, r: Array = None) -> Array:
    column = ravel(c)
    both = column if r is None else concatenate([column, r], None)
    n = len(column)
    return by_positions(lambda p: scipy.linalg.toeplitz(p[:n], None if r is None else p[n:]))(both)


@implements(scipy.linalg.block_diag)
def _block_diag(*arrs: Array) -> Array:
    blocks = [array(block, ndmin=2) for block in arrs]
    ends = np.cumsum([block.shape[1] for block in blocks])
    return concatenate(
        [
            np.pad(block, ((0, 0), (end - block.shape[1], ends[-1] - end)))
            for block, end in zip(blocks, ends, strict=True)
        ]
    )


@implements(scipy.linalg.solve_discrete_lyapunov)
def _solve_discrete_lyapunov(a: Array, q: Array, method: Any = None) -> Array:
    x = _matrix(a, True)
    return linalg.solve(np.eye(x.size) - np.kron(x, x), ravel(_checked(q, True))).reshape(x.shape)


def _exponential(a: Node) -> list[Node]:
    """Scaling and squaring, about a Padé approximant."""
    x, m = Tracer(a), _PADE_ORDER
    halvings = np.ceil(np.log2(abs(x).sum(0).max() / 0.95)).clip(0, None)
    x = x * choose(halvings <= _MOST_SQUARINGS, np.exp2(-halvings), math.nan)
    squares = [np.eye(len(x)), x @ x]
    squares += [squares[1] @ squares[1]]
    squares += [squares[1] @ squares[2]]
    even, odd = (
        sum(math.comb(m, k) / math.perm(2 * m, k) * squares[k // 2] for k in range(first, m + 1, 2))
        for first in (0, 1)
    )
    odd = x @ odd

    def squared(i: Node, state: list[Node]) -> list[Node]:
        return when(i < halvings.node, lambda power: [matmul(power[0], power[0])], state)

    return scan(_MOST_SQUARINGS, squared, [graph.solve(node_of(even - odd), node_of(even + odd))])


@implements(scipy.linalg.expm)
def _expm(A: Array) -> Array:
    return linalg.each(_exponential, linalg.square(A))[0]
