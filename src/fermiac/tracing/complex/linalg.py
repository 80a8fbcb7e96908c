"""Complex matrices. Most work is done on a real matrix that multiplies as the complex one does."""

import math
from typing import Any

import numpy as np

from fermiac.graph.arithmetic import without_gradient
from fermiac.tracing.complex.registry import as_complex, extends, refusal
from fermiac.tracing.complex.values import Complex
from fermiac.tracing.control import get_row, repeat
from fermiac.tracing.numpy import linalg
from fermiac.tracing.tracer import Array, InexactError, Tracer, raise_if_any, traced

_LEAST_GAP = 1e-7  # relative; across a smaller one, vectors that are chosen may not be orthogonal


def _square(a: Array) -> Array:
    z = as_complex(a)
    linalg.square(z.real)
    return z


def _as_columns(z: Array) -> Array:
    """Each row becomes two: its real part and its imaginary part."""
    return np.stack([z.real, z.imag], -2).reshape(*z.shape[:-2], -1, z.shape[-1])


def _from_columns(x: Array) -> Array:
    return Complex(x[..., ::2, :].copy(), x[..., 1::2, :].copy())


def _embedded(z: Array) -> Array:
    """Each entry x + iy becomes the block [[x, -y], [y, x]]."""
    halves = [_as_columns(z), _as_columns(Complex(-z.imag, z.real))]
    return np.stack(halves, -1).reshape(*z.shape[:-2], 2 * z.shape[-2], -1)


def _small_determinant(z: Array) -> Array:
    return z[..., 0, 0] * z[..., 1, 1] - z[..., 0, 1] * z[..., 1, 0]


@extends("solve", "numpy.linalg")
def _solve(_: Any, a: Array, b: Array) -> Array:
    z, given = _square(a), as_complex(b)
    columns = _as_columns(given[:, None] if given.ndim == 1 else given)
    solution = _from_columns(linalg.solve(_embedded(z), columns))
    return solution[..., 0] if given.ndim == 1 else solution


@extends("inv", "numpy.linalg")
def _inv(function: Any, a: Array) -> Array:
    z = _square(a)
    if z.shape[-1] != 2:
        return _solve(function, z, np.eye(z.shape[-1]))
    determinant = _small_determinant(z)
    linalg.refuse(determinant == 0, "Singular matrix")
    cofactors = z[..., ::-1, ::-1].mT * np.array([[1.0, -1.0], [-1.0, 1.0]])
    return cofactors / np.expand_dims(determinant, (-2, -1))


def _row(z: Array, index: Array) -> Array:
    return Complex(*get_row((z.real, z.imag), index))


def _pivots(z: Array) -> Array:
    """Numbers whose product is the determinant, by elimination with partial pivoting."""
    places = np.arange(z.shape[-1])

    def eliminate(j: Array, state: tuple[Tracer, Tracer]) -> tuple[Array, Array]:
        work: Array = Complex(*state)
        best = np.where(places >= j, abs(_row(work.T, j)), -1.0).argmax()
        # A row that is negated as it is exchanged leaves the determinant as it was.
        top, rows = _row(work, best), places[:, None]
        work = np.where(rows == j, top, np.where(rows == best, -_row(work, j), work))
        pivot = _row(top, j)
        factors = np.where((places > j) & (pivot != 0), _row(work.T, j) / pivot, 0.0)
        work = work - factors[:, None] * top
        return work.real, work.imag

    def of_matrix(x: Any, y: Any) -> list[Any]:
        rows = repeat(len(places) - 1, eliminate, (Tracer(x), Tracer(y)))
        return [part.diagonal().node for part in rows]

    return Complex(*linalg.each(of_matrix, z.real.node, z.imag.node))


@extends("det", "numpy.linalg")
def _det(_: Any, a: Array) -> Array:
    z = _square(a)
    return _small_determinant(z) if z.shape[-1] == 2 else _pivots(z).prod(-1)


@extends("slogdet", "numpy.linalg")
def _slogdet(_: Any, a: Array) -> linalg.SlogdetResult:
    pivots = _pivots(_square(a))
    return linalg.SlogdetResult(np.sign(pivots).prod(-1), np.log(abs(pivots)).sum(-1))


def _hermitian(a: Array, lower: bool) -> Array:
    """The embedded matrix that one triangle stands for."""
    z = _square(a)
    z = z if lower else z.mT.conj()
    return _embedded(Complex(np.tril(z.real), np.tril(z.imag, -1)))


@extends("cholesky", "numpy.linalg")
def _cholesky(_: Any, a: Array, *, upper: bool = False) -> Array:
    factor = _from_columns(linalg.cholesky(_hermitian(a, not upper))[..., ::2])
    return factor.mT.conj() if upper else factor


@extends("eigvalsh", "numpy.linalg")
def _eigvalsh(_: Any, a: Array, UPLO: str = "L") -> Array:
    """The embedded matrix has each of them twice."""
    return linalg.eigh(_hermitian(a, UPLO.upper() == "L")).eigenvalues[..., ::2].copy()


@extends("eigh", "numpy.linalg")
def _eigh(_: Any, a: Array, UPLO: str = "L") -> linalg.EighResult:
    """The vectors' phases may differ from LAPACK's, as their signs may for a real matrix.

    The embedded matrix's vectors have no derivatives, since its values repeat. So they are held
    fixed, and perturbed to first order by a change of zero.
    """
    lower = _hermitian(a, UPLO.upper() == "L")
    whole = lower + np.tril(lower, -1).mT
    fixed = whole.mapped(without_gradient)
    values, vectors = (x[..., ::2] for x in linalg.eigh(fixed))
    gaps, vectors = values[..., None, :] - values[..., None], _from_columns(vectors)
    is_diagonal = np.eye(values.shape[-1], dtype=bool)
    repeats = ~is_diagonal & (abs(gaps) <= _LEAST_GAP * abs(values).max(-1)[..., None, None])
    raise_if_any(repeats, InexactError("a complex matrix has a repeated eigenvalue"))
    change = vectors.mT.conj() @ _from_columns((whole - fixed)[..., ::2]) @ vectors
    turns = change * np.where(is_diagonal, 0.0, 1 / gaps)
    return linalg.EighResult(values + change.real.diagonal(0, -2, -1), vectors + vectors @ turns)


@extends("norm vector_norm", "numpy.linalg")
def _norm(function: Any, x: Array, *args: Any, **kwargs: Any) -> Array:
    z, (order, axis) = as_complex(x), (*args, None, None)[:2]
    order, axis = kwargs.get("ord", order), kwargs.get("axis", axis)
    of_matrix = function.__name__ == "norm" and (z.ndim if axis is None else np.size(axis)) == 2
    if of_matrix and order not in (None, "fro", 1, -1, math.inf, -math.inf):
        raise refusal(function)
    return traced(function, abs(z), *args, **kwargs)


@extends("solve inv det norm eigh eigvalsh", "scipy.linalg")
def _as_in_numpy(function: Any, *args: Array, check_finite: bool = True, **options: Any) -> Array:
    count = 2 if function.__name__ == "solve" else 1
    if len(args) > count and function.__name__ != "norm":
        raise refusal(function)
    for x in args[:count] if check_finite else ():
        failed = ~np.isfinite(as_complex(x))
        raise_if_any(failed, ValueError("array must not contain infs or NaNs"))
    options = {key: x for key, x in options.items() if not key.startswith("overwrite")}
    return traced(getattr(np.linalg, function.__name__), *args, **options)


@extends("expm", "scipy.linalg")
def _expm(function: Any, A: Array) -> Array:
    return _from_columns(traced(function, _embedded(_square(A)))[..., ::2])
