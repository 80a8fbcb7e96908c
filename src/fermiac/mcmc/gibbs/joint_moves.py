"""Metropolis moves of many parameters together, which lead from mode to mode."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from fermiac.mcmc.kernels.metropolis import accept_or_stay, metropolis_test
from fermiac.mcmc.move import Adaptation, Chain, Density, Move, Report, Window
from fermiac.mcmc.settings.gibbs import GIBBS
from fermiac.model.parameters import Floats
from fermiac.model.space import Space
from fermiac.numerics.modes.mode import Mode
from fermiac.numerics.settings import NUMERICS
from fermiac.tracing.control import get_row, repeat, select, when
from fermiac.tracing.random import Generator
from fermiac.tracing.tracer import Array


def joint_jumps(discrete: NDArray[np.bool_], tries: int) -> Move:
    """By the difference of two past points (ter Braak and Vrugt 2008).

    Any jump is as likely as its reverse, so the Metropolis test needs no correction.
    """

    def kernel(rng: Generator, density: Density, chain: Chain, past: Any) -> tuple[Chain, Report]:
        def jump(_: Array, chain: Chain) -> Chain:
            there, here = (get_row(past, rng.integers(len(past))) for _ in range(2))
            # A whole difference leads from mode to mode, and part of one along a ridge.
            step = (there - here) * np.minimum(2 * rng.random(), 1.0) ** 2
            step = np.where(discrete, np.rint(step), step)
            return accept_or_stay(rng, density, chain, chain.position + step)[0]

        return repeat(tries, jump, chain), {}

    return Move(kernel, Archive(len(discrete)))


class Archive(Adaptation):
    """Its tuning is a row for each past point."""

    checkpointed = ("anchors",)

    def __init__(self, dimension: int) -> None:
        super().__init__(np.zeros((GIBBS.archive, dimension)))
        self.anchors: Floats | None = None
        """Always kept, since a light mode may have no chain in it for a while."""

    def adapt(self, window: Window, own: Any) -> Any:
        rows = window.positions.reshape(-1, self.tuning.shape[1])
        self.tuning = rows[np.linspace(0, len(rows) - 1, GIBBS.archive).astype(int)]
        if self.anchors is not None:
            self.tuning[:: GIBBS.archive // GIBBS.anchors] = self.anchors
        return own


def region_jumps(discrete: NDArray[np.bool_]) -> Move:
    """Shifts and scales the point as would take one region of mass onto another.

    Any ordered pair of them is as likely as its reverse, which undoes the jump.
    """

    def kernel(rng: Generator, density: Density, chain: Chain, tuning: Any) -> tuple[Chain, Report]:
        count, regions = tuning

        def jump(_: Array, chain: Chain) -> Chain:
            first = rng.integers(count)
            here = get_row(regions, first)
            there = get_row(regions, (first + 1 + rng.integers(count - 1)) % count)
            scale = np.where(discrete, 1.0, there[1] / here[1])
            position = there[0] + scale * (chain.position - here[0])
            value = density.log_density(position)
            accepted, _ = metropolis_test(rng, value - chain.log_density + np.log(scale).sum())
            return select(accepted, Chain(position, value, chain.own), chain)

        return when(count > 1, lambda chain: repeat(count + 1, jump, chain), chain), {}

    return Move(kernel, Regions(len(discrete)))


class Regions(Adaptation):
    """Its tuning is how many there are, and tables of their centres and widths."""

    def __init__(self, dimension: int) -> None:
        table = np.ones((NUMERICS.regions, dimension))
        super().__init__((np.array(0), (table, table)))

    def learn(self, modes: list[Mode]) -> None:
        rows = [(mode.position, mode.widths) for mode in modes[: NUMERICS.regions]]
        tables = (np.resize(x, self.tuning[1][0].shape) for x in zip(*rows, strict=True))
        self.tuning = np.array(len(rows)), tuple(tables)


def reflections(space: Space) -> Move | None:
    """Reflects all the values of an array of integers within their range, as in flipping spins.

    It takes one such array or all of them, about a random point of a circle of their values. Each
    is its own inverse, and together they make any shift. It is None if there is no such array.
    """
    (lower, upper), places = space.bounds(), np.arange(space.dimension)
    is_bounded = space.discrete & (upper - lower < GIBBS.enumeration.most)
    parts = [is_bounded & (places >= x.start) & (places < x.stop) for x in space.slices.values()]
    if not (parts := [part for part in parts if part.sum() > 1]) and is_bounded.sum() < 2:
        return None
    choices = np.array(parts + [is_bounded] * (len(parts) != 1))
    first, counts = np.where(is_bounded, lower, 0), np.where(is_bounded, upper - lower + 1, 1)

    def kernel(rng: Generator, density: Density, chain: Chain, _: Any) -> tuple[Chain, Report]:
        chosen = get_row(choices, rng.integers(len(choices)))
        image = np.floor(rng.random() * counts) + first - chain.position
        image = first + np.where(image < 0, image + counts, image)
        return accept_or_stay(rng, density, chain, np.where(chosen, image, chain.position))[0], {}

    return Move(kernel)
