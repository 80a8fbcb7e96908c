"""The parts of `numpy.linalg.svd`, for one matrix."""

import numpy as np

from fermiac.graph import linalg
from fermiac.graph.arithmetic import without_gradient
from fermiac.graph.arrays import row, transpose
from fermiac.graph.control import scan
from fermiac.graph.nodes import UINT, Node, cast, elementwise
from fermiac.tracing.random.bits import Stream
from fermiac.tracing.tracer import Array, Tracer, node_of

_UNSTEADY_BITS = 24  # rounding must not move a sign, or it would be taken to explain a difference


def singular_values(a: Node) -> list[Node]:
    return [linalg.svd(a if a.shape[0] >= a.shape[1] else transpose(a))[1]]


def decomposition(a: Node, full_matrices: bool) -> list[Node]:
    """U, s and Vᵀ.

    LAPACK's signs can't be reproduced. Ours change at random with the matrix, so a function that
    depends on them differs from the user's own at half of the points at which they are compared.
    """
    m, n = a.shape
    if m < n:
        v, s, ut = decomposition(transpose(a), full_matrices)
        return [transpose(ut), s, transpose(v)]
    total = abs(Tracer(a)).ravel() @ np.sqrt(np.arange(2.0, a.size + 2))
    seed = cast(elementwise("bits_of", without_gradient(total.node)) >> _UNSTEADY_BITS, UINT)
    signs = np.where(Tracer(Stream(seed, seed | 1).words((m,)) >> 63) == 0, 1.0, -1.0)
    u, values, vectors = map(Tracer, linalg.svd(a))
    whole = np.hstack([u, _complement(u)]) if full_matrices and m > n else u
    return [node_of(whole * signs[: whole.shape[1]]), values.node, node_of((vectors * signs[:n]).T)]


def _complement(u: Array) -> Array:
    """An orthonormal basis for what orthonormal columns leave, by Householder's reflections."""
    m, n = u.shape

    def reflect(j: Node, state: list[Node]) -> list[Node]:
        work: Array = Tracer(state[0])
        column = row(state[0], j)
        pivot = Tracer(row(column, j))
        normal = np.where(Tracer(j) == np.arange(m), np.where(pivot < 0, -1, 1), 0) + Tracer(column)
        return [node_of(work - np.outer(work @ normal, normal) / (1 + abs(pivot)))]

    return Tracer(scan(n, reflect, [node_of(np.vstack([u.T, np.eye(m)]))])[0])[n:, n:]
