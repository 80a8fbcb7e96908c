"""What the methods for systems of equations share."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from fermiac.graph.arrays import arange
from fermiac.graph.linalg import solve_triangular
from fermiac.tracing.control import empty, get_row, repeat, set_row
from fermiac.tracing.scipy.optimize.implicit import Equation
from fermiac.tracing.tracer import Array, Tracer, node_of


class Settings(NamedTuple):
    xtol: Array
    maxfev: Array
    relative_step: Array
    """Of the differences."""
    factor: Array
    """The first radius, relative to the size of the guess."""
    scales: Array
    """Of the unknowns; NaN to take them from the Jacobian."""


class Model(NamedTuple):
    """A linear model of the equations about a point, and the region in which it is trusted."""

    x: Array
    residual: Array
    jacobian: Array
    scales: Array
    radius: Array = 0.0
    size: Array = 0.0
    """The scaled norm of x."""
    has_moved: Array = False
    calls: Array = 1

    @staticmethod
    def at(f: Equation, x: Array) -> Model:
        return Model(x, f(x), np.zeros((len(x), len(x))), np.ones(len(x)))

    def moved(self, x: Array, residual: Array) -> Model:
        return self._replace(x=x, residual=residual, size=norm(self.scales * x), has_moved=True)


def norm(x: Array, axis: int | None = None) -> Array:
    """Scaled, since residuals in physical units may be too large or small to square."""
    largest = abs(x).max(axis)
    unit = np.where((largest > 0) & (largest < np.inf), largest, 1.0)
    return unit * np.sqrt(((x / unit) ** 2).sum(axis))


def with_new_jacobian(f: Equation, s: Model, settings: Settings) -> Model:
    """It is the equation's second output, if it has one, and otherwise found by differences."""
    n = len(s.x)

    def difference(j: Array, columns: Array) -> Array:
        entry = get_row(s.x, j)
        step = settings.relative_step * np.where(entry == 0, 1.0, abs(entry))
        moved = np.where(Tracer(arange(n)) == j, s.x + step, s.x)
        set_row(columns, j, (f(moved) - s.residual) / step)
        return columns

    if f.outputs > 1:
        jacobian, calls = f(s.x, 1), s.calls
    else:
        jacobian, calls = repeat(n, difference, empty((n, n))).T, s.calls + n
    norms = norm(jacobian, axis=0)
    scales = np.where(s.has_moved, np.fmax(s.scales, norms), np.where(norms == 0, 1.0, norms))
    scales = np.where(np.isnan(settings.scales), scales, settings.scales)
    size: Array = np.where(s.has_moved, s.size, norm(scales * s.x))
    radius = np.where(s.has_moved, s.radius, settings.factor * np.where(size == 0, 1.0, size))
    return s._replace(jacobian=jacobian, scales=scales, size=size, radius=radius, calls=calls)


def triangulated(matrix: Array, target: Array) -> tuple[Array, Array]:
    """R, and the first entries of Q.T @ target, by Householder's reflections."""
    m, n = matrix.shape
    rows = Tracer(arange(m))

    def reflect(j: Array, columns: Array) -> Array:
        column = np.where(rows >= j, get_row(columns, j), 0.0)
        length = norm(column)
        normal = column / np.where(get_row(column, j) < 0, -length, length) + (rows == j)
        reflected = columns - np.outer(columns @ normal / get_row(normal, j), normal)
        return np.where(length == 0, columns, reflected)

    columns = repeat(min(n, m - 1), reflect, np.vstack([matrix.T, target]))
    return np.triu(columns[:n, :n].T), columns[n, :n]


def substituted(triangle: Array, target: Array, lower: bool = False) -> Array:
    return Tracer(solve_triangular(node_of(triangle), node_of(target), lower=lower))
