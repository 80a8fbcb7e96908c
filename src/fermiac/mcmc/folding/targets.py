"""Densities with fewer modes than the user's, whose draws can be turned into draws of it."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from fermiac.backends.kernel import Kernel
from fermiac.mcmc.settings.folding import FOLDING
from fermiac.model.budget import Budget
from fermiac.model.parameters import Floats
from fermiac.model.target import Target
from fermiac.numerics.modes.labelling import Labelling
from fermiac.numerics.modes.mode import Cells, Mode
from fermiac.tracing.control import get_row, repeat
from fermiac.tracing.subroutine import Subroutine
from fermiac.tracing.tracer import Array


class _Derived(Target):
    """Another density of the same user's function. A subclass writes the two traced methods."""

    def __init__(self, base: Target) -> None:
        self.base = base
        self._values = Kernel(lambda _, position, __: self.log_density(position))
        self.values_and_gradients = Kernel(lambda _, position, __: self.with_gradient(position))

    def __getattr__(self, name: str) -> Any:
        return getattr(self.base, name)

    @property
    def evaluations(self) -> int:
        return self.base.evaluations

    @evaluations.setter
    def evaluations(self, count: int) -> None:
        self.base.evaluations = count

    @property
    def why_no_gradient(self) -> str:
        return self.base.why_no_gradient


class OneLabelling(_Derived):
    """The density where the components are in order, and zero elsewhere."""

    def __init__(self, base: Target, labelling: Labelling) -> None:
        super().__init__(base)
        self._labelling = labelling

    def _walled(self, position: Array, value: Array) -> Array:
        keys = self._labelling.keys(self.space, position)
        return np.where(np.all(keys[1:] >= keys[:-1]), value, -np.inf)

    def log_density(self, position: Array) -> Array:
        return self._walled(position, self.base.log_density(position))

    def with_gradient(self, position: Array) -> tuple[Array, Array]:
        value, gradient = self.base.with_gradient(position)
        return self._walled(position, value), gradient


class Aligned(_Derived):
    """The density times a weight that keeps a mode's narrow components under their own labels.

    Under another label, one would meet a metric that is too wide for it, and its chain would stick.
    Each of those labels in turn picks among the components that are left, by their likeness to its
    own (Plackett 1975). So the weights of a point's relabellings sum to 1, and draws that are put
    in order are unaffected.
    """

    def __init__(self, base: Target, labelling: Labelling, mode: Mode) -> None:
        super().__init__(base)
        values, spreads = labelling.components(base.space, mode)
        logs, size = np.log(spreads), labelling.size
        narrowness = (logs.mean(axis=0) - logs).max(axis=1) * size / (size - 1)
        order = np.argsort(-narrowness)
        self.held = order[: min((narrowness > np.log(FOLDING.narrower)).sum(), size - 1)]
        self._labelling, self._slots = labelling, labelling.slots[order]
        self._centres, self._spreads = values[self.held, None], spreads[self.held, None]

    def log_weight(self, positions: Array) -> Array:
        """With any leading axes. It can be traced."""
        entries = self._labelling.entries(self.space, positions)[..., self._slots]
        steps = (entries[..., None, :, :] - self._centres) / self._spreads
        likeness = np.triu(np.ones(steps.shape[-3:-1])) / (1 + np.mean(steps**2, axis=-1)) ** 2
        own = np.sum(np.eye(*steps.shape[-3:-1]) * likeness, axis=-1)
        return np.sum(np.log(own / np.sum(likeness, axis=-1)), axis=-1)

    @functools.cached_property
    def _weight_and_slope(self) -> Subroutine:
        return Subroutine.of(self.log_weight, np.zeros(self.space.dimension)).with_gradient()

    def log_density(self, position: Array) -> Array:
        return self.with_gradient(position)[0]

    def with_gradient(self, position: Array) -> tuple[Array, Array]:
        value, gradient = self.base.with_gradient(position)
        weight, slope = self._weight_and_slope(position)
        return value + weight, gradient + slope


class Overlay(_Derived):
    """The sum of the density's parts, each shifted and scaled from its cell onto the first mode.

    A draw of the sum, sent back to a cell in proportion to that cell's term, is a draw of the
    density (the Warp-U map of Wang, Jones and Meng 2022). Parts of a like shape make one mode.
    """

    def __init__(self, base: Target, modes: list[Mode]) -> None:
        super().__init__(base)
        self.cells = cells = Cells(modes)
        self._scales = cells.widths / cells.widths[0]
        self._shifts = cells.centres - self._scales * cells.centres[0]
        self._log_jacobians = cells.log_volumes - cells.log_volumes[0]

    @property
    def budget(self) -> Budget:
        count = len(self._scales)
        return self.base.budget.with_overhead(4 * count * self._scales.size, times=count)

    def log_density(self, position: Array) -> Array:
        return self.with_gradient(position)[0]

    def with_gradient(self, position: Array) -> tuple[Array, Array]:
        def add(k: Array, before: tuple[Array, Array]) -> tuple[Array, Array]:
            scale, shift, log_jacobian = get_row(
                (self._scales, self._shifts, self._log_jacobians), k
            )
            value, gradient = self.base.with_gradient(point := shift + scale * position)
            counts = (np.argmax(self.cells.scores(point)) == k) & np.isfinite(value)
            value = np.where(counts, value + log_jacobian, -np.inf)
            total = np.where(counts, np.logaddexp(before[0], value), before[0])
            share = np.exp(value - total)
            change = np.where(share > 0, share * (scale * gradient - before[1]), 0.0)
            return total, before[1] + change

        return repeat(len(self._scales), add, (-np.inf, np.zeros(len(position))))

    def folded(self, positions: Floats) -> Floats:
        labels = self.cells.labels(positions)
        return np.asarray((positions - self._shifts[labels]) / self._scales[labels])

    def unfolded(self, positions: Floats, uniforms: Floats) -> tuple[Floats, Floats]:
        """For each row, a point of the user's density and the log density there."""
        values = np.full((len(self._scales), len(positions)), -np.inf)
        for k, (scale, shift) in enumerate(zip(self._scales, self._shifts, strict=True)):
            points = shift + scale * positions
            inside = np.flatnonzero(self.cells.labels(points) == k)
            values[k, inside] = self.base.evaluate(points[inside]) if len(inside) else 0
        terms = np.where(values < np.inf, values, -np.inf) + self._log_jacobians[:, None]
        sums = np.exp(terms - terms.max(axis=0)).cumsum(axis=0)
        chosen = (sums <= uniforms * sums[-1]).sum(axis=0)
        points = self._shifts[chosen] + self._scales[chosen] * positions
        return points, values[chosen, np.arange(len(points))]
