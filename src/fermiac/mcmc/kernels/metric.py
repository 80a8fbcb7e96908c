"""The metric: a linear map A under which the target looks like a standard normal.

The inverse mass matrix of Hamiltonian dynamics, or the covariance of a random walk's steps, is
A Aᵀ, where A = diag(scale) (I + Σ (λ_k - 1) u_k u_kᵀ): a scale for each coordinate, and an
eigenvalue λ along each of a few orthonormal directions u. Only directions that need it are kept, so
one form is dense for correlated parameters, diagonal for independent ones, and of low rank in high
dimension.
"""

from __future__ import annotations

import functools
from typing import Any, NamedTuple

import numpy as np

from fermiac.mcmc.settings.kernels import KERNELS
from fermiac.model.parameters import Floats
from fermiac.tracing.control import get_row, repeat
from fermiac.tracing.subroutine import Subroutine
from fermiac.tracing.tracer import Array

_GROUP = 4  # directions that share one pass over a vector


class Metric(NamedTuple):
    scale: Any
    directions: Any
    eigenvalues: Any
    rank: Any
    """How many of the directions are in use."""

    @staticmethod
    def diagonal(scale: Floats) -> Metric:
        size = len(scale)
        low_rank = KERNELS.low_rank if size <= KERNELS.low_rank_up_to else 1
        room = size if size <= KERNELS.dense_up_to else low_rank
        room += (_first_group(size) - room) % min(size, _GROUP)
        return Metric(scale, np.zeros((room, size)), np.ones(room), 0)

    def times(self, z: Array) -> Array:
        """Traced: A z, a step from a standard one."""
        return self.scale * self._rescaled(z)

    def transposed_times(self, gradient: Array) -> Array:
        """Traced: Aᵀ g, the gradient in standard coordinates."""
        return self._rescaled(self.scale * gradient)

    def _rescaled(self, x: Array) -> Array:
        if len(x) == 1:
            return x
        rescaling = _rescaling(len(x), len(self.eigenvalues))
        return rescaling.inlined(x, self.directions, self.eigenvalues, self.rank)

    def widths(self) -> Floats:
        """The standard deviation that it expects of each coordinate."""
        return np.asarray(self.scale * np.sqrt(1 + (self.eigenvalues**2 - 1) @ self.directions**2))


def _first_group(size: int) -> int:
    """The directions that are applied even if unused. Long vectors seldom need many."""
    return min(size, _GROUP if size <= KERNELS.dense_up_to else 2)


@functools.lru_cache(16)
def _rescaling(size: int, room: int) -> Subroutine:
    """Traced once, since a sampler applies its metric in many places."""
    first = _first_group(size)

    def rescaled(x: Array, directions: Array, eigenvalues: Array, rank: Array) -> Array:
        def added(start: Array, count: int, x: Array, total: Array) -> Array:
            for k in range(count):
                u, factor = get_row((directions, eigenvalues), start + k)
                total = total + (factor - 1) * (u @ x) * u
            return total

        def further(i: Array, total: Array) -> Array:
            return added(first + i * _GROUP, _GROUP, total, total)

        # The directions are orthogonal, so a group's shares of x are the same at any stage. The
        # first stays out of the loop, and so shares its passes with the caller's.
        rest = x if room == first else repeat((rank - first + _GROUP - 1) // _GROUP, further, x)
        return added(0, first, x, rest)

    return Subroutine.of(rescaled, np.zeros(size), np.zeros((room, size)), np.zeros(room), 0)
