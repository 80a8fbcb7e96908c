"""Where to look for modes: at all distances from those known, and at their mirror images."""

from __future__ import annotations

import math

import numpy as np
from numpy.typing import NDArray

from fermiac.model.constants import signed_numbers
from fermiac.model.parameters import Floats
from fermiac.model.space import Space
from fermiac.numerics.modes.mode import Mode


def spread_about(
    centres: Floats, transformed: NDArray[np.bool_], rng: np.random.Generator
) -> Floats:
    """A point for each centre, at distances that suit a density of unknown scale."""
    count, size = centres.shape

    def either(a: Floats | float, b: Floats | float) -> Floats:
        return np.where(rng.random((count, 1)) < 0.5, a, b)

    spread = np.resize([1.0, 3, 10, 30, 100, 1000], count)[:, None] * either(
        1, 0.1 * abs(centres) + 1e-3
    )
    # On a logarithmic scale, a distance of 10 is already enormous.
    spread = np.where(transformed, np.log1p(spread), spread)
    # Half move along a few coordinates only, and so stay inside the walls of the others.
    moves = rng.random(centres.shape) < either(1, 1.5 / size)
    return np.asarray(centres + moves * spread * rng.normal(size=centres.shape))[moves.any(axis=1)]


def around_modes(
    modes: list[Mode], transformed: NDArray[np.bool_], count: int, rng: np.random.Generator
) -> Floats:
    """About `count` points."""
    places = np.array([mode.position for mode in modes])
    rows, size = max(count // 16, 2), places.shape[1]

    def some(times: int = 1) -> Floats:
        return np.asarray(places[rng.integers(len(places), size=times * rows)])

    def distances(least: float, most: float, times: int = 1) -> Floats:
        return np.asarray(least * (most / least) ** rng.random((times * rows, 1)))

    def capped(steps: Floats) -> Floats:
        return (
            np.where(transformed, np.arcsinh(steps / 4) * 4, steps) if transformed.any() else steps
        )

    reach = np.ptp(places, axis=0) + np.max([mode.widths for mode in modes], axis=0)
    noise = rng.random((6 * rows, size)) * 2 - 1
    signs = np.sign(noise[:rows, :1])
    along = np.where(rng.random((rows, size)) < 1 / size, reach, 0)
    near = some(6) + capped(distances(2, 300, 6) * reach * noise / (1 + 2 * (len(places) > 1)))
    trials = [
        near,
        spread_about(some(4), transformed, rng),
        some() + capped(signs * distances(2, 3000) * along),
        some() + capped(signs * distances(2, 3000) * reach),
        some() + capped(signs * distances(1, 3000)),
        # Densities with several modes are often symmetric in signs, or have harmonics.
        np.where(rng.random((rows, size)) < 2 * rng.random((rows, 1)), -1, 1) * some(),
        some() * np.where(transformed, 1, signs * distances(0.03, 30) * (noise[:rows, -1:] > -0.9)),
    ]
    return np.concatenate(trials)


def beyond(modes: list[Mode], count: int, rng: np.random.Generator) -> Floats:
    """Points in all directions, from where a normal density underflows to 100 times as far."""
    places, widths = np.array([(mode.position, mode.widths) for mode in modes]).transpose(1, 0, 2)
    rows, steps = np.arange(count) % len(modes), rng.normal(size=(count, places.shape[1]))
    lengths = 38 * 100 ** rng.random(count) / np.sqrt(np.einsum("ij,ij->i", steps, steps))
    return np.asarray(places[rows] + lengths[:, None] * steps * widths[rows])


def at_constants(
    space: Space,
    constants: list[Floats],
    modes: list[Mode],
    count: int,
    rng: np.random.Generator,
) -> Floats:
    """Points made of the numbers in the user's function, and completed from the known modes.

    No slope leads to a mode that is narrow or far away, but its place may be written there.
    """
    size, places = space.dimension, np.array([mode.position for mode in modes])
    constants = [x for x in constants if x.size <= 1024]  # a larger array is data
    numbers = signed_numbers(constants)
    alike = rng.permutation(numbers)[: count // 4, None] * np.ones(size)
    mixed = rng.choice(numbers, (min(count // 2, len(numbers) ** min(size, 4)), size))
    mixed[rng.random(mixed.shape) < 0.15] = np.nan
    tables = [y.reshape(-1, size) for x in constants for y in (x, x.T)[: x.ndim] if size in x.shape]
    rows = rng.permutation(np.concatenate([np.zeros((1, size)), *tables]))[: count // 4]
    trials = np.concatenate([rows, -rows, alike, mixed])
    for name, parameter in space.parameters.items():
        part = trials[:, space.slices[name]]
        if parameter.size == math.prod(parameter.shape):
            part[:] = space.unconstrain(name, part.reshape(-1, *parameter.shape))
    return np.where(
        np.isfinite(trials), trials, places[rng.integers(len(places), size=len(trials))]
    )
