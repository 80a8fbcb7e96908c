"""Climbs from many starts, and describes the distinct peaks that it reaches."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from fermiac.backends.kernel import Kernel
from fermiac.graph.gradient import NotDifferentiableError
from fermiac.model.parameters import Floats
from fermiac.numerics.mixture import Mixture, curvature_scale
from fermiac.numerics.optimisers.lbfgs import LBFGS, Optimum
from fermiac.tracing.control import map_rows
from fermiac.tracing.subroutine import Subroutine
from fermiac.tracing.tracer import Array

_MOST_MODES = 128
_MOST_ORDINARY = 6
_DEEP = 60.0  # log mass below the heaviest's, at which a peak is of no account
_WORTH_COMPILING, _HESSIAN_WORK = 1e9, 8e9
_ROUND_WORK = 4e5
_ENOUGH_HITS = 30


@dataclass
class Surface:
    """A log density over positions, in traced code and at the rows of an array."""

    log_density: Callable[[Array], Array]
    evaluate: Callable[[Floats], Floats]
    cost: float
    limit: Floats
    """How far from 0 each coordinate may go."""

    @functools.cached_property
    def differentiated(self) -> Subroutine | None:
        try:
            return Subroutine.of(self.log_density, np.zeros(len(self.limit))).with_gradient()
        except NotDifferentiableError:
            return None

    def with_gradient(self, position: Array) -> tuple[Array, Array]:
        if self.differentiated:
            return self.differentiated.inlined(position)  # type: ignore[no-any-return]
        steps, height = 1e-8 * (abs(position) + 1), self.log_density(position)
        axes = np.eye(len(position))
        rises = map_rows(lambda axis: self.log_density(position + axis * steps), axes) - height
        return height, np.where(np.isfinite(rises), rises / steps, 0.0)

    @functools.cached_property
    def gradients(self) -> Callable[[Floats], Floats]:
        kernel = Kernel(lambda _, position, __: self.with_gradient(position)[1])
        return lambda positions: kernel(None, positions)


@dataclass
class Mode:
    position: Floats
    height: float
    widths: Floats
    """How far each coordinate alone can go before the log density falls by a half."""
    scale: Floats
    """The covariance of a normal density that fits it."""
    is_pole: bool = False
    """Whether it is sharper than the climb could resolve."""

    @functools.cached_property
    def log_volume(self) -> float:
        return float(0.5 * np.linalg.slogdet(2 * math.pi * self.scale)[1])

    @property
    def log_mass(self) -> float:
        return self.height + self.log_volume

    def log_share(self, log_density: float) -> float:
        """Of the points that fall on it, from a proposal with this density at its top."""
        return log_density + self.log_volume + 0.2 * len(self.widths)


def miss_chance(log_shares: Floats, points: float) -> Floats:
    """How much of a peak's mass to doubt, when this share of the points falls on it."""
    seen = points * np.exp(np.minimum(log_shares, 0)) / _ENOUGH_HITS
    # In many dimensions a guess at a mass may be so far out that no small doubt would be small.
    return np.where(seen < 10, np.exp(-8 * seen), 0)


def points_to_see(log_shares: Floats) -> Floats:
    return np.asarray(_ENOUGH_HITS * np.exp(-np.clip(log_shares, -600, 0)))


def _shares(modes: Sequence[Mode]) -> Floats:
    """By mass, but none under a tenth of an equal one."""
    masses = np.array([mode.log_mass for mode in modes])
    shares = np.maximum(np.exp(masses - np.logaddexp.reduce(masses)), 0.1 / len(modes))
    return np.asarray(shares / shares.sum())


def mixture_at(modes: Sequence[Mode], freedom: float) -> Mixture:
    """Laplace's approximation at each."""
    centres, scales = [mode.position for mode in modes], [mode.scale for mode in modes]
    return Mixture.of(_shares(modes), centres, scales, freedom)


def find_peaks(
    surface: Surface, starts: Floats, steps: int, is_ordinary: Callable[[Mode], bool]
) -> tuple[list[Mode], bool, int]:
    """The peaks, heaviest first; whether they seem to be all; and the evaluations in climbing.

    The search ends after a few peaks that are `ordinary`: ripples that any rule will sample well.
    """
    if starts.shape[1] == 1:
        locations, calls = _climb_a_line(surface, starts, 2 * steps), 0
    else:
        climb = LBFGS(surface.with_gradient)
        calls = 1 if surface.differentiated else starts.shape[1] + 1
        locations = climb(starts, steps, 1e-5)
    evaluations = int(locations.evaluations.sum())
    failed = ~np.isfinite(locations.height) | (abs(locations.position) > surface.limit).any(axis=1)
    positions, heights = np.where(failed[:, None], starts, locations.position), locations.height
    if failed.any():
        heights[failed] = surface.evaluate(starts[failed])
    left = np.argsort(-heights, kind="stable")
    left = left[np.isfinite(heights[left])]
    modes: list[Mode] = []
    ordinary = lonely = 0
    while len(left) and len(modes) < _MOST_MODES and max(ordinary, lonely) < _MOST_ORDINARY:
        top, left = left[0], left[1:]
        if modes and heights[top] < modes[0].height - _DEEP - 10 * starts.shape[1]:
            left = left[:0]
            break
        mode = described(surface, positions[top], float(heights[top]))
        settled = locations.settled[top]
        # A climb stalls where the scales are very unequal, and gets on once it knows them.
        for _ in range(3 * (mode.widths.max() > 30 * mode.widths.min() and not mode.is_pole)):
            further = climb(mode.position[None], steps, 1e-5, mode.widths)
            evaluations += int(further.evaluations[0])
            is_inside = (abs(further.position) < surface.limit).all()
            if not (mode.height + 0.1 < further.height[0] < np.inf and is_inside):
                break
            mode, settled = (
                described(surface, further.position[0], further.height[0]),
                further.settled[0],
            )
        mode.is_pole |= not settled and mode.widths.min() < 1e-9
        apart = _is_apart(surface, mode, positions[left], heights[left])
        left, top_again = left[apart], mode.position[None]
        if not all(_is_apart(surface, p, top_again, np.array([mode.height]))[0] for p in modes[:4]):
            ordinary += 1
            continue
        modes.append(mode)
        dull = mode.is_pole or is_ordinary(mode)
        ordinary += dull
        lonely += not dull and bool(apart.all()) and mode.log_mass > modes[0].log_mass - 7
    # Several peaks that only one climb each has reached suggest others that none has.
    complete = lonely < 3 and not (len(left) and len(modes) == _MOST_MODES)
    modes.sort(key=lambda mode: -mode.log_mass)
    heavy = [mode for mode in modes if mode.log_mass > modes[0].log_mass - _DEEP]
    return heavy, complete, calls * evaluations


def _climb_a_line(surface: Surface, starts: Floats, steps: int) -> Optimum:
    """By trying a step each way, which for one variable is quicker than compiling a climber."""
    x, heights = starts.copy(), surface.evaluate(starts)
    reach = 0.05 * abs(x[:, 0]) + np.where(surface.limit < 1e3, 0.1, 1e-100)
    going = np.flatnonzero(np.isfinite(heights))
    for _ in range(min(steps, 80)):
        if not len(going):
            break
        trials = x[going, 0] + np.array([[-1], [1]]) * reach[going]
        found = surface.evaluate(trials.reshape(-1, 1)).reshape(2, -1)
        found = np.where(found < np.inf, found, -np.inf)
        best, rises = found.argmax(axis=0), found - heights[going]
        rose = rises.max(axis=0) > 0
        x[going[rose], 0] = np.choose(best, trials)[rose]
        heights[going[rose]] = found.max(axis=0)[rose]
        reach[going] *= np.where(rose, 1.5, 0.2)
        level = (abs(rises) < 1e-2).all(axis=0) & (~rose | (abs(rises) < 1e-4).all(axis=0))
        going = going[~level & (reach[going] > 1e-16 * abs(x[going, 0]))]
    return Optimum(x, heights, ~np.isin(np.arange(len(x)), going), np.zeros(len(x), int))


def described(surface: Surface, position: Floats, height: float) -> Mode:
    size = len(position)
    axes = np.concatenate([np.eye(size), -np.eye(size)])

    least = 1e-16 * abs(position) + 1e-100
    near, far = np.log(np.tile(least, 2)), np.log(np.tile(surface.limit, 2))
    # A round costs more than a few points do, unless the function is slow.
    parts = int(np.clip(_ROUND_WORK / (2 * size * (surface.cost + 200 * size)), 2, 16))
    while (far - near).max() > 0.15:
        stride = (far - near) / parts
        reach = np.exp(near + stride * np.arange(1, parts)[:, None])
        heights = surface.evaluate((position + reach[..., None] * axes).reshape(-1, size))
        high = np.logical_and.accumulate(heights.reshape(reach.shape) > height - 0.5)
        near = near + stride * high.sum(axis=0)
        far = near + stride
    widths = np.exp((near + far) / 2).reshape(2, size).mean(axis=0)

    def by_differences(positions: Floats) -> Floats:
        nearby = (positions[:, None] + 1e-2 * widths * axes).reshape(-1, size)
        ahead, behind = surface.evaluate(nearby).reshape(-1, 2, size).transpose(1, 0, 2)
        with np.errstate(invalid="ignore"):
            return np.asarray((ahead - behind) / (2e-2 * widths))

    scale, work = np.diag(widths**2), 4 * size**2 * (surface.cost + 2000 * size)
    if work > _WORTH_COMPILING and surface.differentiated:
        scale = curvature_scale(surface.gradients, position, widths)
    elif size > 1 and work < _HESSIAN_WORK:
        scale = curvature_scale(by_differences, position, widths)
    return Mode(position, height, widths, scale, bool((widths < 1e3 * least).any()))


def _is_apart(
    surface: Surface, mode: Mode, positions: Floats, heights: Floats
) -> NDArray[np.bool_]:
    """Which of these lower summits have a valley between them and the peak."""
    apart = np.asarray((abs(positions - mode.position) > 0.5 * mode.widths).any(axis=1))
    joined = np.flatnonzero(apart)
    for share in (0.52, 0.23, 0.81, 0.97):
        if len(joined):
            between = surface.evaluate(mode.position + share * (positions[joined] - mode.position))
            joined = joined[between > heights[joined] - 1]
    apart[joined] = False
    return apart
