"""The absolute spectral gap: one minus the largest modulus of an eigenvalue other than 1.

Eigenvalues are found class by class, and from a symmetric matrix where the class is reversible:
those of a chain with a strong drift are otherwise lost to rounding. A gap too small to show beside
1 is read from a power of the matrix, where it has grown.
"""

from math import expm1, ldexp, log1p, log2

import numpy as np
from numpy.typing import ArrayLike

from fermiac.errors import ConvergenceError
from fermiac.methods.markov import balance, elimination, powers, solving
from fermiac.methods.markov.common import Floats, Matrix, dense, is_dense, moves, sparse
from fermiac.methods.markov.structure import Classes

_MOST_DENSE = 3000  # states of a sparse class whose eigenvalues are all computed
_CLEAR_GAP = 1e-6  # one that rounding leaves nine digits of
_LEAST_SPARSE_GAP = 1e-11
_MOST_SQUARINGS = 1100
_MOST_WORK = 4e9  # entries touched by Arnoldi's method
_BASIS = 24
_NUDGE = 1e-15
_AGREEMENT = 1e-4


def spectral_gap(classes: Classes) -> float:
    if len(classes.closed) > 1 or classes.periods[0] > 1:
        return 0.0
    matrix = classes.matrix
    rows, columns, values = moves(matrix)
    crossing = classes.of_state[rows] != classes.of_state[columns]
    leaving = np.bincount(rows, values * crossing, matrix.shape[0]).astype(float)
    alone = (classes.sizes == 1)[classes.of_state] & ~classes.recurrent
    gap = float(leaving[alone].min(initial=1))
    for number in np.flatnonzero(classes.sizes > 1):
        leak = None if classes.is_closed[number] else leaving[classes.members(number)]
        gap = min(gap, _class_gap(classes.block(number), leak))
    return gap


def _class_gap(block: Matrix, leak: Floats | None) -> float:
    """``leak`` is the chance of leaving the class from each state, if it is not closed."""
    size = block.shape[0]
    rank = 2 if leak is None else 1
    weights = balance.balanced_weights(block, np.zeros(1, np.intp), _NUDGE)
    symmetric = weights is not None
    if not is_dense(block) and size > _MOST_DENSE:
        top = np.ones(size) if weights is None else np.sqrt(weights.shares())
        return _sparse_gap(block, top if leak is None else None, symmetric)
    block = dense(block)
    scale = np.ones(size)
    if leak is None and not symmetric:
        scale = np.sqrt(np.maximum(solving.stationary(block), elimination.NEGLIGIBLE))
    # With the outside as one more state, rows sum to 1 and powers stay accurate.
    chain = block if leak is None else np.block([[block, leak[:, None]], [np.zeros(size), 1]])
    squarings = 0
    while squarings < _MOST_SQUARINGS:
        block = chain[:size, :size]
        similar = np.sqrt(block) * np.sqrt(block.T) if symmetric else scale[:, None] * block / scale
        gap = _dense_gap(similar, rank, symmetric)
        if gap >= _CLEAR_GAP:
            if not symmetric:
                _check_conditioning(similar, rank, gap)
            return -expm1(ldexp(log1p(-gap), -squarings)) if squarings else gap
        more = int(log2(0.01 / max(gap, 1e-13)))
        chain, squarings = powers.power(chain, 2**more), squarings + more
    return 0.0


def _gap_of(eigenvalues: ArrayLike, rank: int) -> float:
    return float(1 - np.sort(np.abs(eigenvalues))[-rank])


def _dense_gap(matrix: Floats, rank: int, symmetric: bool) -> float:
    return _gap_of((np.linalg.eigvalsh if symmetric else np.linalg.eigvals)(matrix), rank)


def _check_conditioning(matrix: Floats, rank: int, gap: float) -> None:
    rng = np.random.default_rng(0)
    order = rng.permutation(len(matrix))
    nudged = (matrix * (1 + _NUDGE * rng.standard_normal(matrix.shape)))[order][:, order]
    other = _dense_gap(nudged.T, rank, symmetric=False)
    if abs(other - gap) > _AGREEMENT * gap:
        raise ConvergenceError(
            "The spectral gap of this chain is too sensitive to rounding to be found: two "
            f"computations gave {gap:.6g} and {other:.6g}. Use mixing_time() instead."
        )


def _sparse_gap(block: Matrix, top: Floats | None, symmetric: bool) -> float:
    """``top`` is the eigenvector of the eigenvalue 1, for a closed class."""
    from scipy.linalg import eigvalsh_tridiagonal

    size = block.shape[0]
    rows, columns, _ = moves(block)
    if symmetric:
        block = sparse(block.sqrt() * block.T.sqrt())
    if symmetric and np.abs(rows - columns).max() == 1:
        bands = block.diagonal(), block.diagonal(1)
        ends = [
            eigvalsh_tridiagonal(*bands, select="i", select_range=(at, at), tol=1e-17)
            for at in (0, size - 1 if top is None else size - 2)
        ]
        gap = _gap_of(np.concatenate(ends), 1)
    else:
        gap = _arnoldi_gap(block, top, symmetric)
    if gap < _LEAST_SPARSE_GAP:
        raise ConvergenceError(
            f"The spectral gap is under {_LEAST_SPARSE_GAP:g}, too small to find accurately "
            f"for a sparse class of {size:,} states."
        )
    return gap


def _arnoldi_gap(block: Matrix, top: Floats | None, symmetric: bool) -> float:
    """Two runs must agree, since one can settle on an eigenvalue that is not the largest."""
    from scipy.sparse.linalg import ArpackError, LinearOperator, eigs, eigsh

    size = block.shape[0]
    # The eigenvalue 1 is removed by its known vector, or a second one beside it would pass unseen.
    removed = np.zeros(size) if top is None else top / np.linalg.norm(top)
    rest = LinearOperator(block.shape, lambda x: block @ x - removed * (removed @ x), dtype=float)
    restarts = int(_MOST_WORK / (_BASIS * (block.nnz + _BASIS * size))) + 1
    failure = ConvergenceError(
        f"Can't find the spectral gap of a sparse class of {size:,} states: its largest "
        "eigenvalues lie too close together. Use mixing_time(start=...) instead."
    )
    gaps = []
    for start in np.random.default_rng(0).standard_normal((2, size)):
        try:
            found = (eigsh if symmetric else eigs)(
                rest,
                1,
                v0=start,
                ncv=_BASIS,
                maxiter=restarts,
                tol=1e-12,
                return_eigenvectors=False,
            )
        except ArpackError:
            raise failure from None
        gaps.append(_gap_of(found, 1))
    if abs(gaps[0] - gaps[1]) > _AGREEMENT * max(gaps[0], _LEAST_SPARSE_GAP):
        raise failure
    return gaps[0]
