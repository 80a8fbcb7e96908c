"""Transitions along one coordinate. Each works entry by entry, so also on a whole colour."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from fermiac.mcmc.settings.gibbs import GIBBS
from fermiac.tracing.control import loop, repeat, select
from fermiac.tracing.random import Generator
from fermiac.tracing.tracer import Array


class Axis(NamedTuple):
    jump: Any
    """How far the coordinate usually moves."""
    discrete: Any
    lower: Any
    upper: Any
    centre: Any
    spread: Any
    """Of a logistic law that covers the coordinate's own."""


class Point(NamedTuple):
    x: Any
    log_density: Any


Along = Callable[[Array], Array]
Line = Callable[[Generator, Along, Point, Axis, Array], Point]
"""`line(rng, log_density, here, axis, wanted)`. Entries that aren't wanted may end anywhere."""


def slice_step(rng: Generator, log_density: Along, here: Point, axis: Axis, wanted: Array) -> Point:
    """Neal 2003, "Slice sampling": a bracket about the point shrinks until a try is in the slice.

    Shrinking costs only the logarithm of the excess width. So in place of stepping out, the bracket
    starts wide, and now and then far wider. An integer stands for the unit interval about it.
    """
    shape = np.shape(here.x)
    level = here.log_density - rng.standard_exponential(shape)
    origin = here.x + np.where(axis.discrete, rng.random(shape) - 0.5, 0.0)
    width = GIBBS.bracket * axis.jump / np.sqrt(rng.random(shape))
    low = origin - width * rng.random(shape)

    def attempt(i: Array, state: tuple[Point, Array, Array, Array]) -> tuple[Array, Any]:
        found, waiting, low, high = state
        point = low + (high - low) * rng.random(shape)
        x = np.where(waiting, np.where(axis.discrete, np.rint(point), point), found.x)
        log_p = log_density(x)
        inside = waiting & (log_p >= level) & (log_p > -np.inf)
        waiting = waiting & ~inside
        low, high = select(point < origin, (point, high), (low, point))
        state = select(inside, Point(x, log_p), found), waiting, low, high
        return waiting.any() & (i < GIBBS.most_shrinks), state

    return loop(attempt, (here, np.broadcast_to(wanted, shape), low, low + width))[0]


def grid_step(points: int) -> Line:
    """Choose among a grid through the point, in proportion to the mass that each stands for.

    The choice is exact because every point of a grid would have drawn that grid with the same
    chance. Half of the grids span the whole axis, evenly in a logistic law's quantiles. The others
    are near the point, with a random spacing and the point at a random place among them.
    """

    def line(rng: Generator, log_density: Along, here: Point, axis: Axis, _: Array) -> Point:
        shape = np.shape(here.x)
        is_near = rng.random(shape) < 0.5
        spacing = GIBBS.near_grid / points * axis.jump / np.sqrt(rng.random(shape))
        ahead = np.floor(points * rng.random(shape))
        standard = (here.x - axis.centre) / axis.spread
        quantile = 1 / (1 + np.exp(-standard))

        def candidate(i: Array) -> tuple[Array, Array]:
            steps = np.where(i < ahead, i + 1, i + 1 - points)
            u = quantile + (i + 1) / points
            u = np.clip(u - np.floor(u), 1e-300, 1 - 1e-16)
            below, above = np.log(u), np.log(1 - u)
            far = axis.centre + axis.spread * (below - above), -below - above
            return select(is_near, (here.x + steps * spacing, 0.0), far)

        cell = np.where(is_near, 0.0, abs(standard) + 2 * np.log1p(np.exp(-abs(standard))))
        return _chosen(rng, log_density, here, here.log_density + cell, candidate, points - 1)

    return line


def lattice_step(points: int, is_every_value: bool) -> Line:
    """Choose among the integers that are a whole number of strides away, over the whole range."""

    def line(rng: Generator, log_density: Along, here: Point, axis: Axis, _: Array) -> Point:
        first: Array = axis.lower
        stride: Array = 1.0
        if not is_every_value:
            bounded = axis.upper - axis.lower < 2.0**53
            stride = np.where(bounded, np.ceil((axis.upper - axis.lower + 1) / points), 0.0)
            first = np.where(bounded, axis.lower + (here.x - axis.lower) % stride, here.x)

        def candidate(i: Array) -> tuple[Array, Array]:
            return np.broadcast_to(first + i * stride, np.shape(here.x)), 0

        nowhere = np.full(np.shape(here.x), -np.inf)
        return _chosen(rng, log_density, Point(here.x, nowhere), nowhere, candidate, points)

    return line


def _chosen(
    rng: Generator,
    log_density: Along,
    first: Point,
    log_mass: Array,
    candidate: Callable[[Array], tuple[Array, Array]],
    count: int,
) -> Point:
    """One of `first` and of `count` pairs (point, log of its cell's size), chosen in one pass."""

    def offer(i: Array, state: tuple[Point, Array, Array]) -> tuple[Point, Array, Array]:
        chosen, top, total = state  # the total mass so far, in units of the greatest
        x, log_size = candidate(i)
        log_p = log_density(x)
        log_mass = log_p + log_size
        ratio = np.where(log_mass > -np.inf, np.exp(-abs(log_mass - top)), 0.0)
        higher = log_mass > top
        total = np.where(higher, total * ratio + 1, total + ratio)
        taken = rng.random(np.shape(x)) * total < np.where(higher, 1.0, ratio)
        return select(taken, Point(x, log_p), chosen), np.where(higher, log_mass, top), total

    return repeat(count, offer, (first, log_mass, np.ones(np.shape(first.x))))[0]
