"""VEGAS with adaptive stratification (Lepage 2021, "Adaptive multidimensional integration").

Each axis gets a grid whose bins hold equal numbers of points, narrow where the integrand is large.
The cube is then cut into cells, and a cell gets more lanes the more its values vary. Each lane
fills its cell with a scrambled Sobol net.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from fermiac.backends.kernel import Kernel
from fermiac.graph import arrays
from fermiac.methods.integration.adaptive import tempered
from fermiac.methods.integration.sobol import Design, Net, OnCube
from fermiac.methods.integration.tally import power_of_two
from fermiac.methods.parameters import Floats
from fermiac.results.weighted import effective_size, normalised
from fermiac.tracing.tracer import Array, Tracer, node_of

BINS = 128
_STEEPEST = 4  # ratio of neighbouring bins' widths
_MOST_ROUNDS = 20
_MOST_CELLS = 64
_LEAST_LANES = 6  # in a cell
_DAMPING = 0.75  # Lepage's β


class Grid(NamedTuple):
    """Each bin's lower edge and width, axis after axis."""

    edges: Any
    widths: Any

    @staticmethod
    def through(edges: Floats) -> Grid:
        """Through about these (d, BINS + 1) edges."""
        edges = np.array([_graded(row) for row in edges])
        return Grid(edges[:, :-1].ravel(), np.diff(edges).ravel())

    @staticmethod
    def even(dimension: int) -> Grid:
        return Grid.through(np.tile(np.linspace(0, 1, BINS + 1), (dimension, 1)))

    @staticmethod
    def at_quantiles(points: Floats, weights: Floats) -> Grid:
        """The marginals of weighted points of the cube."""
        rows = []
        for column in points.T:
            order = np.argsort(column)
            shares = np.cumsum(weights[order]) - weights[order] / 2
            rows.append(np.interp(np.arange(1, BINS) / BINS, shares, column[order]))
        return Grid.through(np.pad(rows, [(0, 0), (1, 1)], constant_values=(0, 1)))

    @property
    def knots(self) -> Floats:
        return np.pad(self.edges.reshape(-1, BINS), [(0, 0), (0, 1)], constant_values=1)

    def point(self, y: Array) -> tuple[Array, Array]:
        """Traced: the point of the cube, and the Jacobian."""
        place = np.minimum(np.floor(y * BINS), BINS - 1)
        index = node_of(place.astype(int) + BINS * np.arange(len(y)))
        edge, width = (Tracer(arrays.gather(node_of(table), index)) for table in self)
        return edge + width * (y * BINS - place), np.prod(BINS * width)

    def inverse(self, u: Floats) -> Floats:
        levels = np.linspace(0, 1, BINS + 1)
        return np.array([np.interp(*pair, levels) for pair in zip(u.T, self.knots, strict=True)]).T

    def refined(self, y: Floats, weights: Floats) -> Grid:
        """For least variance, given the weights at the points y that were mapped through it."""
        levels, worth, rows = np.linspace(0, 1, BINS + 1), effective_size(weights), []
        # Noise in a grid adds variance along every axis, so few points get a broad smoothing.
        reach = np.clip(4 * BINS * y.shape[1] / worth, 0.4, BINS / 8)
        smoothing = np.exp(-0.5 * (np.subtract.outer(*[np.arange(BINS)] * 2) / reach) ** 2)
        for column, knots in zip((y.T * BINS).astype(int), self.knots, strict=True):
            sums, counts = (np.bincount(column, w, BINS) for w in (weights**2, None))
            wanted = np.sqrt(smoothing @ sums / np.maximum(smoothing @ counts, 1e-9))
            wanted = wanted / wanted.sum() + (0.01 + 0.05 / y.shape[1]) * np.diff(knots)
            rows.append(np.interp(levels, np.append(0, np.cumsum(wanted)) / wanted.sum(), knots))
        return Grid.through(np.array(rows))


def _graded(edges: Floats) -> Floats:
    """With no bin far wider than its neighbour.

    A wide bin beside a jump may hide a sliver of the integrand, which hardly any point would hit.
    """
    edges = np.unique(edges)
    while len(edges) > 2:
        reach = _STEEPEST * np.diff(edges)
        onward, back = edges[1:-1] + reach[:-1], edges[1:-1] - reach[1:]
        wide_after, wide_before = (
            a > 1.5 * _STEEPEST * b for a, b in ((reach[1:], reach[:-1]), (reach[:-1], reach[1:]))
        )
        if not (wide_after.any() or wide_before.any()):
            break
        edges = np.unique(np.concatenate([edges, onward[wide_after], back[wide_before]]))
    return np.interp(np.linspace(0, len(edges) - 1, BINS + 1), np.arange(len(edges)), edges)


def through_grid(on_cube: OnCube) -> OnCube:
    """Its tables are a grid and those of `on_cube`."""

    def mapped(y: Array, tables: Any) -> tuple[Array, Array]:
        u, jacobian = tables[0].point(y)
        x, values = on_cube(u, tables[1])
        return x, values * jacobian

    return mapped


class Training(NamedTuple):
    grid: Grid
    points: Floats
    """Uniform in the cube, before the grid."""
    values: Floats
    """The sum of the absolute weighted values at each."""
    evaluations: int


def train(
    on_cube: OnCube, tables: Any, grid: Grid, count: int, rng: np.random.Generator, fixed: bool
) -> Training:
    """The best of the grids met in refining one, unless it is `fixed`."""
    mapped = through_grid(on_cube)
    kernel = Kernel(lambda _, y, tables: np.sum(abs(mapped(y, tables)[1])))
    best, best_share, stalled = None, -1.0, 0
    for done in range(1, _MOST_ROUNDS + 1):  # noqa: B007
        y = rng.random((count, len(grid.edges) // BINS))
        values = np.nan_to_num(kernel(None, y, (grid, tables)), nan=0, posinf=0)
        if not values.any():
            best = best or Training(grid, y, values, 0)
            break
        with np.errstate(divide="ignore"):
            logs = np.log(values)
        share = effective_size(normalised(logs)) / count
        weights, power = tempered(logs, count / 30)
        stalled += power == 1 and (share < 1.1 * best_share)
        if share > best_share or power < 1:
            best, best_share = Training(grid, y, values, 0), share
        if fixed or stalled == 2:
            break
        grid = grid.refined(y, weights)
    assert best is not None
    return best._replace(evaluations=done * count)


class Stratified(Net):
    """A `Net` for each lane, in the lane's cell."""

    def __init__(self, net: Net, training: Training, rng: np.random.Generator) -> None:
        shape = net.dimension, len(net.centre)
        super().__init__("vegas", net.on_cube, net.tables, net.cost, shape, rng)
        self._training = training

    def _in_cell(self, u: Array, cell: Any, tables: Any) -> tuple[Array, Array]:
        corner, sides, weight = cell[: len(u)], cell[len(u) : -1], cell[-1]
        x, values = self.on_cube(corner + sides * u, tables)
        return x, values * weight

    def _design(self, n: int) -> tuple[Design, int]:
        each = power_of_two(n / self.lanes)
        lanes, (grid, points, values, _) = n // each, self._training
        cells = power_of_two(min(_MOST_CELLS, lanes / (2 * _LEAST_LANES)))
        # The axes whose grids are least even are halved first.
        uneven = np.argsort(np.log(grid.widths + 1e-300).reshape(-1, BINS).mean(axis=1))
        halved = np.resize(uneven, cells.bit_length() - 1)
        parts = 2 ** np.bincount(halved, minlength=self.dimension)
        strides = np.cumprod(parts) // parts
        homes, values = (points * parts).astype(int) @ strides, values / (values.max() or 1)
        counts = np.maximum(np.bincount(homes, minlength=cells), 1)
        means = np.bincount(homes, values, cells) / counts
        spreads = np.sqrt(np.bincount(homes, (values - means[homes]) ** 2, cells) / counts)
        wanted = np.cumsum(spreads**_DAMPING + 1e-12)
        least = min(_LEAST_LANES, lanes)
        sizes = least + np.diff(np.rint(wanted / wanted[-1] * (lanes - least * cells)), prepend=0)
        cell = np.repeat(np.arange(cells), sizes.astype(int))
        corners, weights = cell[:, None] // strides % parts / parts, lanes / cells / sizes[cell]
        table = np.column_stack([corners, np.broadcast_to(1 / parts, corners.shape), weights])
        return Design(lanes, 1, tuple(np.searchsorted(cell, np.arange(cells))), table), each
