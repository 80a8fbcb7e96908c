"""The sparse Hessian of minus the log density, by differences of its gradient.

One pass along every axis finds its pattern. After that, axes that share no row are moved together
(Curtis, Powell and Reid 1974), so each further point takes only a few gradients.
"""

from __future__ import annotations

import functools
import itertools

import numpy as np
from numpy.typing import NDArray

from fermiac.mcmc.reparameterisation.cholesky import Indices, Pattern, minimum_degree
from fermiac.mcmc.settings.reparameterisation import REPARAMETERISATION
from fermiac.model.parameters import Floats
from fermiac.model.target import Target

_BATCH = 2**16  # entries, which then stay in the cache


class SparseHessian:
    """Its entries are at (`rows`, `columns`), each pair once, among the latent coordinates."""

    def __init__(
        self,
        target: Target,
        point: Floats,
        widths: Floats,
        pattern: Pattern,
        entries: tuple[Indices, Indices, Floats],
    ) -> None:
        self._target, self.widths, self.pattern = target, widths, pattern
        rows, columns, self._first = entries
        # A row with many entries is read from its own column, which is moved alone.
        degrees = np.bincount(np.r_[rows, columns], minlength=len(point))
        is_hub = degrees**2 > max(4 * len(point), 400)
        self.rows, self.columns = np.where(is_hub[rows], [columns, rows], [rows, columns])
        self._colours = _colours(self.rows, self.columns, is_hub)
        signs = np.random.default_rng(0).choice([-1, 1], len(point))  # what was dropped cancels
        self._steps = REPARAMETERISATION.change_step * widths * signs * (degrees > 0)
        self._offset = self._first - self._by_colours(point)

    @staticmethod
    def about(
        target: Target,
        point: Floats,
        is_latent: NDArray[np.bool_],
        widths: Floats,
        most_products: float,
    ) -> SparseHessian | None:
        """With the entries that matter at this point, if those can be factorised at that cost."""
        if (found := _entries(target, point, is_latent, widths, 4 * most_products)) is None:
            return None
        (rows, columns, values), widths = found, widths.copy()
        is_curved = (rows == columns) & (values > 0)
        widths[rows[is_curved]] = values[is_curved] ** -0.5
        strengths = abs(values) * widths[rows] * widths[columns]
        for weakest in REPARAMETERISATION.weakest:
            is_kept = (strengths > weakest) & (rows != columns)
            pairs = np.column_stack([rows, columns])[is_kept]
            if pattern := minimum_degree(len(point), pairs, most_products):
                is_kept |= rows == columns
                entries = rows[is_kept], columns[is_kept], values[is_kept]
                return SparseHessian(target, point, widths, pattern, entries)
        return None

    def at(self, point: Floats) -> Floats:
        return np.asarray(self._by_colours(point) + self._offset)

    @functools.cached_property
    def places(self) -> Indices:
        """Of its entries, among the pattern's."""
        return self.pattern.places(self.rows, self.columns)

    def laid_out(self, values: Floats) -> Floats:
        """As the pattern's entries. A hyperparameter has a column of the identity."""
        entries = np.zeros(self.pattern.size)
        entries[self.pattern.starts[:-1]] = 1
        entries[self.places] = values
        return entries

    def _by_colours(self, point: Floats) -> Floats:
        further = point + self._steps
        moved = np.tile(point, (self._colours.max() + 2, 1))
        moved[self._colours, np.arange(len(point))] = further
        gradients = self._target.gradients(moved)
        with np.errstate(all="ignore"):
            changes = gradients[self._colours[self.columns], self.rows] - gradients[-1, self.rows]
            return np.asarray(changes / (point - further)[self.columns])


def _entries(
    target: Target, point: Floats, is_latent: NDArray[np.bool_], widths: Floats, most: float
) -> tuple[Indices, Indices, Floats] | None:
    """The diagonal, and the pairs that stand out in either of their rows, unless too many do."""
    size, latent, found = len(point), np.flatnonzero(is_latent), []
    middle = target.gradients(point[None])
    further = point + REPARAMETERISATION.difference_step * widths
    levels, count = np.zeros(size), max(_BATCH // size // 16, 1) * 16
    for axes in np.split(latent, range(count, len(latent), count)):
        moved = np.tile(point, (len(axes), 1))
        moved[np.arange(len(axes)), axes] = further[axes]
        with np.errstate(all="ignore"):
            block = (target.gradients(moved) - middle) / (point - further)[axes, None]
        block[:, ~is_latent] = 0
        for axis, row in zip(axes, block, strict=True):
            columns, levels[axis] = _outstanding(row)
            columns = np.append(columns[columns != axis], axis)
            found.append((np.full(len(columns), axis), columns, row[columns]))
            if (most := most - len(columns) + 1) < 0:
                return None
    rows, columns, values = map(np.concatenate, zip(*found, strict=True))
    # A level that is left out leaves a little on the diagonal, to stand for the sum that it pins.
    level = levels[rows] * (levels[columns] != 0)
    values -= level
    values += (
        np.minimum(level, REPARAMETERISATION.pinning * values) * (rows == columns) * (level > 0)
    )
    keys = np.maximum(rows, columns) * size + np.minimum(rows, columns)
    once = np.unique(keys, return_index=True)[1]
    return rows[once], columns[once], values[once]


def _outstanding(row: Floats) -> tuple[Indices, float]:
    """The entries to keep, and any level that most share, as from a soft sum to zero."""
    columns = np.flatnonzero(row)
    if len(columns) <= REPARAMETERISATION.dense_row:
        return columns, 0.0
    entries = row[columns]
    sample = entries[:: len(entries) // 64]
    median = sample[np.argsort(abs(sample))[len(sample) // 2]]
    differs = abs(entries - median) > 1e-3 * abs(median)
    if 2 * differs.sum() < len(entries):
        return columns[differs], median
    return columns[abs(entries) > 2 * abs(median)], 0.0


def _colours(rows: Indices, columns: Indices, is_hub: NDArray[np.bool_]) -> Indices:
    """For each axis, such that no row but a hub's has two entries of one colour."""
    touched: list[list[int]] = [[] for _ in is_hub]
    for i, j in np.column_stack([rows, columns])[~is_hub[columns]].tolist():
        touched[i].append(j)
        touched[j].append(i)
    in_row: list[set[int]] = [set() for _ in is_hub]
    colours = np.zeros(len(is_hub), np.intp)
    for axis, its_rows in enumerate(touched):
        taken = set().union(*(in_row[i] for i in its_rows))
        colours[axis] = colour = next(k for k in itertools.count() if k not in taken)
        for i in its_rows:
            in_row[i].add(colour)
    colours[is_hub] = colours.max() + 1 + np.arange(is_hub.sum())
    return colours
