"""Types and the few matrix operations that differ between dense and sparse storage.

A dense matrix needs only NumPy, since SciPy takes longer to import than most answers take to find.
"""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from fermiac.markov.settings import SETTINGS

Floats: TypeAlias = NDArray[np.float64]
Indices: TypeAlias = NDArray[np.integer[Any]]
Mask: TypeAlias = NDArray[np.bool_]
Matrix: TypeAlias = Any  # a 2-D array, or a SciPy CSR array with no stored zeros


class Unsolved(Exception):
    """A method can't vouch for its answer, or would cost too much. A message is for the user."""


def is_dense(matrix: Matrix) -> bool:
    return isinstance(matrix, np.ndarray)


def dense(matrix: Matrix) -> Floats:
    return np.asarray(matrix if is_dense(matrix) else matrix.toarray())


def sparse(matrix: Any, shape: tuple[int, int] | None = None) -> Matrix:
    from scipy.sparse import csr_array

    if is_dense(matrix):  # several times quicker than SciPy's own conversion
        matrix, shape = _compressed(matrix), matrix.shape
    return csr_array(matrix, shape=shape)


def _compressed(matrix: Matrix) -> tuple[Floats, Indices, Indices]:
    """The values, columns and starts of rows, as CSR stores them."""
    if not is_dense(matrix):
        return matrix.data, matrix.indices, matrix.indptr
    present, index = matrix != 0, np.int32 if matrix.size < 2**31 else np.int64
    starts: Indices = np.zeros(len(matrix) + 1, index)
    starts[1:] = present.sum(axis=1, dtype=index).cumsum()
    columns = np.tile(np.arange(matrix.shape[1], dtype=index), (len(matrix), 1))
    return matrix[present], columns[present], starts


def entries(matrix: Matrix) -> tuple[Indices, Indices, Floats]:
    """The row, column and value of each nonzero entry, row by row."""
    values, columns, starts = _compressed(matrix)
    return np.arange(len(starts) - 1, dtype=columns.dtype).repeat(np.diff(starts)), columns, values


def assembled(like: Matrix, rows: Indices, columns: Indices, values: Floats) -> Matrix:
    """A matrix of the same shape and storage as ``like``. Entries in one place are added up."""
    if not is_dense(like):
        return sparse((values, (rows, columns)), like.shape)
    return np.bincount(rows * len(like) + columns, values, like.size).reshape(like.shape)


def moves(matrix: Matrix) -> tuple[Indices, Indices, Floats]:
    """The entries off the diagonal."""
    rows, columns, values = entries(matrix)
    away = rows != columns
    return rows[away], columns[away], values[away]


def restricted(matrix: Matrix, states: Indices) -> Matrix:
    """The rows and columns of ``states``, which are in rising order."""
    return matrix if len(states) == matrix.shape[0] else reordered(matrix, states)


def reordered(matrix: Matrix, states: Indices, out: Floats | None = None) -> Matrix:
    """A copy of the rows and columns of ``states``, in that order."""
    if not is_dense(matrix):
        return matrix[states][:, states]
    out = np.empty((len(states), len(states))) if out is None else out
    step = SETTINGS.cached // len(matrix) + 1
    for first in range(0, len(states), step):
        band = slice(first, first + step)
        matrix[states[band]].take(states, axis=1, out=out[band], mode="wrap")  # so unbuffered
    return out


def ranges(starts: Indices, lengths: Indices) -> Indices:
    """``arange(start, start + length)`` for each pair, end to end."""
    offsets = np.cumsum(lengths) - lengths
    return np.asarray(np.arange(lengths.sum()) + np.repeat(starts - offsets, lengths))
