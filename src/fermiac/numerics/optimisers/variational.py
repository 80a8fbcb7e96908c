"""Maximises mass in place of density, by fitting a normal with independent coordinates.

The objective is the evidence lower bound: the mean log density over the normal, plus its entropy.
It can't exceed the log of the density's integral, so it has a maximum even where the density has
none, and that lies in the body of a funnel and not in its neck. A few fixed draws stand for the
normal, so that L-BFGS applies (Giordano, Ingram and Broderick 2024).
"""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from fermiac.model.parameters import Floats
from fermiac.numerics.density import Density
from fermiac.numerics.optimisers.lbfgs import LBFGS
from fermiac.numerics.settings import NUMERICS
from fermiac.tracing.control import get_row, repeat
from fermiac.tracing.tracer import Array


class Normals(NamedTuple):
    """Each field has a row for each fit."""

    centre: Any
    widths: Any
    bound: Any
    """On the log of the mass that it covers, by the fixed draws."""

    def take(self, rows: Any) -> Normals:
        return Normals(*(column[rows] for column in self))

    def joined(self, other: Normals) -> Normals:
        return Normals(*map(np.concatenate, zip(self, other, strict=True)))

    def ranked(self) -> Normals:
        """Those with a finite bound, highest first."""
        order = np.argsort(-self.bound, kind="stable")
        return self.take(order[np.isfinite(self.bound[order])])


class Variational:
    """For a density with a compiled gradient. Its integers are held where they start."""

    def __init__(
        self, density: Density, rng: np.random.Generator, draws: int = NUMERICS.fixed_draws
    ) -> None:
        self.density, self._size = density, density.dimension
        self.free = np.broadcast_to(density.free, self._size)
        half = rng.normal(size=(draws // 2, self._size))
        half *= self.free / np.sqrt(np.mean(half**2, axis=0))
        self.draws = np.concatenate([half, -half])
        """Each coordinate's have a mean of 0 and a variance of 1."""
        self._lbfgs = LBFGS(self._with_gradient)

    def _with_gradient(self, both: Array) -> tuple[Array, Array]:
        """Of the bound, in the centre and the logs of the widths."""
        centre, logs = both[: self._size], both[self._size :]
        widths, with_gradient = np.exp(logs), self.density.with_gradient
        assert with_gradient

        def add(k: Array, sums: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
            step = widths * get_row(self.draws, k)
            value, gradient = with_gradient(centre + step)
            return sums[0] + value, sums[1] + gradient, sums[2] + gradient * step

        count, zeros = len(self.draws), np.zeros(self._size)
        value, pull, spread = repeat(count, add, (0.0, zeros, zeros))
        bound = value / count + self._entropy(logs)
        # A pole or an overflow is no mass.
        bound = np.where(bound < np.inf, bound, -np.inf)
        return bound, np.concatenate([pull / count, spread / count + 1])

    def _entropy(self, logs: Array) -> Array:
        return logs @ (1.0 * self.free) + self.free.sum() * 0.5 * math.log(2 * math.pi * math.e)

    def at(self, centres: Floats, widths: Floats) -> Normals:
        """With no fitting. The two broadcast, with any leading axes."""
        centres, widths = np.broadcast_arrays(centres, widths)
        values = self.density.values(centres[..., None, :] + widths[..., None, :] * self.draws)
        return Normals(centres, widths, values.mean(axis=-1) + self._entropy(np.log(widths)))

    def about(self, centres: Floats) -> Normals:
        """Round ones, each of the best among a few widths."""
        tried = self.at(centres, np.array(NUMERICS.first_normals)[:, None, None])
        return tried.take((tried.bound.argmax(axis=0), np.arange(len(centres))))

    def improved(self, normals: Normals, moving: Any = True) -> Normals:
        """After one leg of L-BFGS, in the scales of their own widths.

        `moving` says which of the centre's coordinates, and then of the widths, may change.
        """
        strides = np.minimum(normals.widths, np.where(self.density.logarithmic, 1, np.inf))
        scales = np.hstack([strides, np.full(strides.shape, 0.5**0.5)]) * np.tile(self.free, 2)
        starts = np.hstack([normals.centre, np.log(normals.widths)])
        self.density.quota.admit(len(self.draws) * NUMERICS.leg * len(starts))
        ends = self._lbfgs(starts, NUMERICS.leg, NUMERICS.leg_tolerance, scales * moving)
        self.density.count(len(self.draws) * int(ends.evaluations.sum()))
        centres, logs = np.hsplit(ends.position, 2)
        return Normals(centres, np.exp(logs.clip(-600, 600)), ends.value)

    def smoothed(self, widths: Floats) -> Density:
        """The bound as a density of the centre alone."""
        exact, steps = self.density.gradients, widths * self.draws
        assert exact

        def gradients(centres: Floats) -> Floats:
            return np.asarray(sum(exact(centres + step) for step in steps) / len(steps))

        return replace(
            self.density, evaluate=lambda x: self.at(x, widths).bound, gradients=gradients
        )

    @np.errstate(all="ignore")
    def judged(self, normal: Normals, signs: Floats) -> tuple[float, float]:
        """One normal's bound by fresh draws of ±1 width, and the variance of their log densities.

        Only correlations make those vary, by twice what they add to the log mass or somewhat less.
        """
        steps = np.multiply.outer([1, -1], signs * self.free * normal.widths)
        values = self.density.values(normal.centre + steps).mean(axis=0)
        if not len(values := values[np.isfinite(values)]):  # they may land beyond a wall
            return float(normal.bound), 0.0
        return float(values.mean() + self._entropy(np.log(normal.widths))), float(values.var())
