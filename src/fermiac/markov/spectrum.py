"""The absolute spectral gap: one minus the largest modulus of an eigenvalue other than 1.

Eigenvalues are found class by class, and from a symmetric matrix where the class is reversible:
those of a chain with a strong drift are otherwise lost to rounding. A gap too small to show beside
1 is read from a power of the matrix, where it has grown.
"""

from contextlib import suppress
from math import expm1, ldexp, log1p, log2

import numpy as np
from numpy.typing import ArrayLike

from fermiac.errors import ConvergenceError
from fermiac.markov import arnoldi, balance, powers, solving
from fermiac.markov.common import (
    Floats,
    Matrix,
    Unsolved,
    dense,
    entries,
    is_dense,
    moves,
    sparse,
)
from fermiac.markov.settings import SETTINGS
from fermiac.markov.structure import Classes
from fermiac.markov.wide import Wide

_NUDGE = 1e-15


def spectral_gap(classes: Classes) -> float:
    if len(classes.closed) > 1 or classes.periods[0] > 1:
        return 0.0
    matrix = classes.matrix
    if len(classes.is_closed) == 1 < matrix.shape[0]:
        return _class_gap(matrix, None)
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
    scale = _scale(block, weights) if leak is None else None
    if not is_dense(block) and size > SETTINGS.most_eigenvalues:
        return _sparse_gap(_similar(block, scale, symmetric), scale, symmetric)
    if size > SETTINGS.dense_eigenvalues and not symmetric:
        with suppress(Unsolved):
            similar = _similar(block, scale, symmetric)
            if (gap := arnoldi.gap(similar, scale, symmetric, size**3)) >= SETTINGS.clear_gap:
                return gap
    block = dense(block)
    # With the outside as one more state, rows sum to 1 and powers stay accurate.
    chain = block if leak is None else np.block([[block, leak[:, None]], [np.zeros(size), 1]])
    squarings = 0
    while squarings < SETTINGS.most_squarings:
        similar = _similar(chain[:size, :size], scale, symmetric)
        gap = _dense_gap(similar, rank, symmetric)
        if gap >= SETTINGS.clear_gap:
            if not symmetric:
                _check_conditioning(similar, rank, gap)
            return -expm1(ldexp(log1p(-gap), -squarings)) if squarings else gap
        more = int(log2(0.01 / max(gap, 1e-13)))
        chain, squarings = powers.power(chain, 2**more), squarings + more
    return 0.0


def _scale(block: Matrix, weights: Wide | None) -> Floats:
    """The root of the stationary law: scaled by it, a matrix is as near to symmetric as can be."""
    try:
        law = solving.stationary(block) if weights is None else weights.normalised()
    except ConvergenceError:
        return np.ones(block.shape[0])
    return np.sqrt(np.maximum(law, SETTINGS.negligible))


def _similar(block: Matrix, scale: Floats | None, symmetric: bool) -> Matrix:
    """A matrix with the same eigenvalues, where rounding moves them less."""
    if symmetric:
        return block**0.5 * block.T**0.5
    if scale is None:
        return block
    if is_dense(block):
        return scale[:, None] * block / scale
    rows, columns, values = entries(block)
    return sparse((scale[rows] * values / scale[columns], columns, block.indptr), block.shape)


def _gap_of(eigenvalues: ArrayLike, rank: int) -> float:
    return float(1 - np.sort(np.abs(eigenvalues))[-rank])


def _dense_gap(matrix: Floats, rank: int, symmetric: bool) -> float:
    return _gap_of((np.linalg.eigvalsh if symmetric else np.linalg.eigvals)(matrix), rank)


def _check_conditioning(matrix: Floats, rank: int, gap: float) -> None:
    rng = np.random.default_rng(0)
    order = rng.permutation(len(matrix))
    nudged = (matrix * (1 + _NUDGE * rng.standard_normal(matrix.shape)))[order][:, order]
    other = _dense_gap(nudged.T, rank, symmetric=False)
    if abs(other - gap) > SETTINGS.gap_tolerance * gap:
        raise ConvergenceError(
            "The spectral gap of this chain is too sensitive to rounding to be found: two "
            f"computations gave {gap:.6g} and {other:.6g}. Use mixing_time() instead."
        )


def _sparse_gap(block: Matrix, top: Floats | None, symmetric: bool) -> float:
    """``top`` is the eigenvector of the eigenvalue 1, for a closed class."""
    from scipy.linalg import eigvalsh_tridiagonal

    size = block.shape[0]
    rows, columns, _ = moves(block)
    if symmetric and np.abs(rows - columns).max() == 1:
        bands = block.diagonal(), block.diagonal(1)
        ends = [
            eigvalsh_tridiagonal(*bands, select="i", select_range=(at, at), tol=1e-17)
            for at in (0, size - 1 if top is None else size - 2)
        ]
        gap = _gap_of(np.concatenate(ends), 1)
    else:
        try:
            gap = arnoldi.gap(block, top, symmetric, SETTINGS.most_moves / 2)
        except Unsolved:
            raise ConvergenceError(
                f"Can't find the spectral gap of a sparse class of {size:,} states: its largest "
                "eigenvalues lie too close together. Use mixing_time(start=...) instead."
            ) from None
    if gap < SETTINGS.least_sparse_gap:
        raise ConvergenceError(
            f"The spectral gap is under {SETTINGS.least_sparse_gap:g}, too small to find "
            f"accurately for a sparse class of {size:,} states."
        )
    return gap
