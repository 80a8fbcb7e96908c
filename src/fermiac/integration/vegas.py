"""VEGAS with adaptive stratification (Lepage 2021, "Adaptive multidimensional integration").

Each axis gets a grid whose bins hold equal numbers of points, narrow where the integrand is large.
The cube is then cut into cells, and a cell gets more lanes the more its values vary. Each lane
fills its cell with a scrambled Sobol net.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple, Self

import numpy as np

from fermiac.graph import arrays
from fermiac.integration.accumulator import MOST_NUMBERS, power_of_two
from fermiac.integration.settings import SETTINGS
from fermiac.integration.sobol import Design, Net
from fermiac.model.parameters import Floats
from fermiac.numerics.density import Density
from fermiac.numerics.mixture import evened, laplace_weights
from fermiac.numerics.modes.mode import Mode
from fermiac.numerics.weights import tempered
from fermiac.results.weighted import effective_size, normalised
from fermiac.tracing.control import when
from fermiac.tracing.tracer import Array, Tracer, node_of

_LEAST_LANES = 6  # in a cell, so that its variance can be estimated


class Grid(NamedTuple):
    """Each bin's lower edge and width, in a row for each axis."""

    edges: Any
    widths: Any
    is_even: Any = False

    @staticmethod
    def even(dimension: int) -> Grid:
        # What a coarse bin wastes is multiplied over the axes.
        bins = 128 if dimension <= 20 else 512
        edges = np.tile(np.arange(bins) / bins, (dimension, 1))
        return Grid(edges, np.full_like(edges, 1 / bins), True)

    @property
    def _bins(self) -> int:
        return int(self.edges.shape[1])

    @property
    def _levels(self) -> Floats:
        return np.linspace(0, 1, self._bins + 1)

    @property
    def _knots(self) -> Floats:
        return np.c_[self.edges, np.ones(len(self.edges))]  # type: ignore[no-any-return]

    @property
    def _least_even_share(self) -> float:
        return min(0.01 + 0.05 / len(self.edges), 0.25 / len(self.edges))

    def point(self, y: Array) -> tuple[Array, Array]:
        """Traced: the point of the cube, and the Jacobian."""
        bins = self._bins

        def looked_up(state: tuple[Array, Array]) -> tuple[Array, Array]:
            y = state[0]  # the carried array, which is then changed in place
            place = np.minimum(np.floor(y * bins), bins - 1)
            index = node_of(place.astype(int) + bins * np.arange(len(y)))
            edge, width = (Tracer(arrays.gather(node_of(x.ravel()), index)) for x in self[:2])
            return edge + width * (y * bins - place), np.prod(bins * width)

        return when(~self.is_even, looked_up, (y, 1.0))

    def inverse(self, u: Floats) -> Floats:
        levels = self._levels
        return np.array([np.interp(*pair, levels) for pair in zip(u.T, self._knots, strict=True)]).T

    def at_quantiles(self, points: Floats, weights: Floats, even_share: float) -> Grid:
        """For a column of weighted points on each axis, mixed with a uniform distribution."""
        rows, even_share = [], max(even_share, self._least_even_share)
        for column, masses in zip(points.T, weights.T, strict=True):
            order = np.argsort(column, kind="stable")
            u, shares = column[order], np.cumsum(masses[order]) - masses[order] / 2
            shares = (1 - even_share) * shares + even_share * u
            rows.append((np.r_[0, shares, 1], np.r_[0, u, 1]))
        return self._through(rows)

    def refined(self, y: Floats, weights: Floats) -> Grid:
        """For least variance, given the weights at the points y that were mapped through it."""
        bins, squares, rows = self._bins, weights**2, []
        # Noise in a grid adds variance along every axis, so few points get a broad smoothing.
        reach = np.clip(4 * bins * y.shape[1] / effective_size(weights), 2, bins / 8)
        bell = np.exp(-0.5 * (np.arange(1 - bins // 2, bins // 2) / reach) ** 2)
        for column, knots in zip((y * bins).astype(np.int16).T, self._knots, strict=True):
            sums, counts = (
                np.convolve(np.bincount(column, w, bins), bell, "same") for w in (squares, None)
            )
            wanted = np.sqrt(sums / np.maximum(counts, 1e-9))
            wanted = wanted / wanted.sum() + self._least_even_share * np.diff(knots)
            rows.append((np.append(0, np.cumsum(wanted)) / wanted.sum(), knots))
        return self._through(rows)

    def _through(self, rows: list[tuple[Floats, Floats]]) -> Grid:
        """Given for each axis the shares of the points that are wanted below some places."""
        levels = self._levels
        knots = np.array([_graded(np.interp(levels, *row), levels) for row in rows])
        return Grid(knots[:, :-1], np.diff(knots))


def _graded(edges: Floats, levels: Floats) -> Floats:
    """With no bin far wider than its neighbour.

    A wide bin beside a jump may hide a sliver of the integrand, which hardly any point would hit.
    """
    while len(edges := edges[np.diff(edges, prepend=-1) > 0]) > 2:
        reach = SETTINGS.steepest_grid * np.diff(edges)
        onward, back = edges[1:-1] + reach[:-1], edges[1:-1] - reach[1:]
        wide_after, wide_before = (
            a > 1.5 * SETTINGS.steepest_grid * b
            for a, b in ((reach[1:], reach[:-1]), (reach[:-1], reach[1:]))
        )
        if not (wide_after.any() or wide_before.any()):
            break
        edges = np.sort(np.concatenate([edges, onward[wide_after], back[wide_before]]))
    return np.asarray(np.interp(levels * (len(edges) - 1), np.arange(len(edges)), edges))


def slices_through(density: Density, modes: list[Mode], count: int) -> tuple[Floats, Floats]:
    """For each axis, a column of `count` positions about each mode, and one of their weights.

    They are slices through the top, widened to allow for correlation: for a product, its marginals.
    """
    z, size = np.sinh(np.linspace(-4.5, 4.5, count))[:, None], density.dimension
    groups = np.array_split(np.eye(size)[:, None], min(count * size**2 // MOST_NUMBERS + 1, size))
    shares = evened(laplace_weights(modes))
    positions, weights = [], []
    for mode, share in zip(modes, shares, strict=True):
        lines = [density.values(mode.position + z * mode.widths * axes) for axes in groups]
        falls = np.concatenate(lines).T - mode.log_density
        masses = np.exp(np.minimum(falls, 5)) * np.gradient(z, axis=0) + 1e-300
        positions.append(mode.position + z * np.sqrt(mode.scale.diagonal()))
        weights.append(share * masses / masses.sum(axis=0))
    return np.concatenate(positions), np.concatenate(weights)


class Mapped(Net):
    """A net through a grid. Its tables are the grid and those of `on_cube`.

    An even grid is passed over, so that one kernel serves before a grid is trained, and after.
    """

    def _in_cell(self, y: Array, cell: Any, tables: Any) -> tuple[Array, Array]:
        u, jacobian = tables[0].point(y)
        x, values = self.on_cube(u, tables[1])
        return x, values * jacobian

    def through(self, grid: Grid) -> Self:
        other = self.fresh("vegas", (grid, self.tables[1]))
        other.budget = self.budget.with_overhead(SETTINGS.map_cost * self.dimension)
        return other


class Training(NamedTuple):
    grid: Grid
    points: Floats
    """Uniform in the cube, before the grid."""
    values: Floats
    """The sum of the absolute weighted values at each."""
    evaluations: int


def train(
    net: Mapped, grid: Grid, count: int, rng: np.random.Generator, is_safe: Callable[[Grid], bool]
) -> Training:
    """The best of the grids met in refining one, for as long as they are safe."""
    best, best_share, stalled = None, -1.0, 0
    for done in range(1, SETTINGS.training_rounds + 1):
        y, values = net.through(grid).scattered(count, rng)
        if not values.any():
            best = best or Training(grid, y, values, 0)
            break
        with np.errstate(divide="ignore"):
            logs = np.log(values)
        share = effective_size(normalised(logs)) / count
        is_telling = best_share * count > SETTINGS.least_ess
        stalled += is_telling and share < 1.1 * best_share
        if share > best_share or not is_telling:
            best, best_share = Training(grid, y, values, 0), share
        # With many axes poor weights have a long tail, and a round may stall by chance.
        if stalled >= 2 + (share < 0.5) * (net.dimension // 25) or (
            done == 1 and not is_safe(grid)
        ):
            break
        if not is_safe(grid := grid.refined(y, tempered(logs, count / 30)[0])):
            break
    assert best is not None
    return best._replace(evaluations=done * count)


class Stratified(Mapped):
    """A net for each lane, in the lane's cell."""

    training: Training

    def _whole_cells(self, lanes: int) -> Any:
        return np.tile(np.arange(2 * self.dimension + 1) >= self.dimension, (lanes, 1)) * 1.0

    def _in_cell(self, y: Array, cell: Any, tables: Any) -> tuple[Array, Array]:
        corner, sides, weight = cell[: len(y)], cell[len(y) : -1], cell[-1]
        x, values = super()._in_cell(corner + sides * y, None, tables)
        return x, values * weight

    def _design(self, n: int) -> tuple[Design, int]:
        each = power_of_two(n / self.lanes)
        lanes, (grid, points, values, _) = n // each, self.training
        cells = power_of_two(min(SETTINGS.most_cells, lanes / (2 * _LEAST_LANES)))
        # The axes whose grids are least even are halved first.
        uneven = np.argsort(np.log(grid.widths + 1e-300).mean(axis=1))
        halved = np.resize(uneven, cells.bit_length() - 1)
        parts = 2 ** np.bincount(halved, minlength=self.dimension)
        strides = np.cumprod(parts) // parts
        homes, values = (points * parts).astype(int) @ strides, values / (values.max() or 1)
        counts = np.maximum(np.bincount(homes, minlength=cells), 1)
        means = np.bincount(homes, values, cells) / counts
        spreads = np.sqrt(np.bincount(homes, (values - means[homes]) ** 2, cells) / counts)
        wanted = np.cumsum(spreads**SETTINGS.damping + 1e-12)
        least = min(_LEAST_LANES, lanes)
        sizes = least + np.diff(np.rint(wanted / wanted[-1] * (lanes - least * cells)), prepend=0)
        cell = np.repeat(np.arange(cells), sizes.astype(int))
        corners, weights = cell[:, None] // strides % parts / parts, lanes / cells / sizes[cell]
        table = np.column_stack([corners, np.broadcast_to(1 / parts, corners.shape), weights])
        return Design(lanes, 1, tuple(np.searchsorted(cell, np.arange(cells))), table), each
