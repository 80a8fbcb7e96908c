"""Types and the few matrix operations that differ between dense and sparse storage."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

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

    return csr_array(matrix, shape=shape)


def entries(matrix: Matrix) -> tuple[Indices, Indices, Floats]:
    """The row, column and value of each nonzero entry, row by row."""
    stored = sparse(matrix)
    rows = np.repeat(np.arange(stored.shape[0], dtype=stored.indices.dtype), np.diff(stored.indptr))
    return rows, stored.indices, stored.data


def moves(matrix: Matrix) -> tuple[Indices, Indices, Floats]:
    """The entries off the diagonal."""
    rows, columns, values = entries(matrix)
    away = rows != columns
    return rows[away], columns[away], values[away]


def restricted(matrix: Matrix, states: Indices) -> Matrix:
    """The rows and columns of ``states``, which are in rising order."""
    return matrix if len(states) == matrix.shape[0] else matrix[states][:, states]


def ranges(starts: Indices, lengths: Indices) -> Indices:
    """``arange(start, start + length)`` for each pair, end to end."""
    offsets = np.cumsum(lengths) - lengths
    return np.asarray(np.arange(lengths.sum()) + np.repeat(starts - offsets, lengths))
