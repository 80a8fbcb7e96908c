"""`mode`: climb from many starts, and polish the best summits."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from fermiac.backends.user_function import Calling, checked
from fermiac.errors import InputError
from fermiac.model.arguments import Seed, seed_sequence
from fermiac.model.parameters import Floats, Positive
from fermiac.model.space import Space
from fermiac.model.target import Target
from fermiac.numerics.maximum.integers import best_integers
from fermiac.numerics.maximum.polish import polished
from fermiac.numerics.maximum.surface import Point, Surface
from fermiac.numerics.modes.starts import finite_positions
from fermiac.numerics.modes.trials import spread_about

_SEARCH_WORK = 1e9
_CLIMBS = (16, 512)
_CLIMBS_OF_CALLS = (6, 32)
_NEAR = 8
_FINALISTS = 3
_CONTENDING = 10.0  # how far below the best a climb that stalled may be


def mode(
    logp: Callable[..., Any],
    params: Any,
    *,
    args: Sequence[Any] = (),
    kwargs: dict[str, Any] | None = None,
    start: Any = None,
    seed: Seed = 0,
    compile: bool = True,
) -> dict[str, Any]:
    """The values at which `logp` is highest: the MAP estimate, on the natural scale.

    The arguments are those of `sample`. It is the best of many climbs, from `start` and from widely
    spread points, and may lie on a bound or a wall. A density that is unbounded, or that has no
    peak, is refused.
    """
    space, seeds = Space(params), seed_sequence(seed)
    if not callable(logp):
        raise InputError(f"logp must be a function, not {type(logp).__name__}")
    if not isinstance(args, tuple | list):
        raise InputError(f"args must be a tuple, as in args=(data,), not {type(args).__name__}")
    start = params if start is None and not space.named else start
    given = np.full((1, space.dimension), np.nan) if start is None else space.given(start)

    def attempt(calling: Calling) -> Floats:
        target = Target(logp, space, calling, args, kwargs, jacobian=False)
        rng = np.random.default_rng(seeds)
        near, heights = finite_positions(target, given, max(_NEAR, len(given)), rng)
        target.check(near[:4], heights[:4])
        with target.probing():
            point = _search(Surface(target), near, rng)
        target.check(point.position[None], np.array([point.height]))
        return point.position

    values = space.natural(checked(attempt, Calling(bool(compile))))[0]
    return {name: x if x.shape else x.item() for name, x in values.items()}


def _search(surface: Surface, near: Floats, rng: np.random.Generator) -> Point:
    summits = surface.climb(_starts(surface, near, rng), 1e-8)
    finalists: list[Point] = []
    has_integers = surface.space.discrete.any()
    for row in np.argsort(-summits.height):
        point = Point(summits.position[row], float(summits.height[row]))
        if finalists and not has_integers and point.height < finalists[0].height - _CONTENDING:
            break
        if point.height > -np.inf and all(abs(point.height - p.height) > 1e-4 for p in finalists):
            finalists.append(point)
        if len(finalists) == (_FINALISTS if surface.target.compiled else 2):
            break
    finalists += _in_funnels(surface, finalists[0].position)
    if has_integers:
        finalists = [best_integers(surface, point) for point in finalists]
    return max((polished(surface, point, rng) for point in finalists), key=lambda p: p.height)


def _in_funnels(surface: Surface, best: Floats) -> list[Point]:
    """Points where the height keeps rising as a scale shrinks. Few climbs find so narrow a way."""
    space, compiled = surface.space, surface.target.compiled
    scales = [name for name, p in space.parameters.items() if isinstance(p, Positive)]
    axes = [axis for name in scales for axis in range(space.dimension)[space.slices[name]][:4]]
    axes = axes[: 16 if compiled else 4]
    if not axes or space.dimension == 1:
        return []
    held = np.arange(space.dimension) == np.array(axes)[:, None]
    rows, heights = np.tile(best, (len(axes), 1)), []
    for _ in range(3):
        rows, height = surface.climb(rows - 2.5 * held, 1e-6, 1.0 * ~held)[:2]
        heights.append(height)
    rising = (heights[2] > heights[1] + 0.5) & (heights[1] > heights[0] + 0.5)
    return list(map(Point, rows[rising], heights[2][rising]))


def _starts(surface: Surface, near: Floats, rng: np.random.Generator) -> Floats:
    """Points near the given ones and far from them; with every value of the integers, if few."""
    target, space = surface.target, surface.space
    calls = 3 if surface.has_gradient else 2 * space.dimension
    count = int(
        np.clip(_SEARCH_WORK / 100 / (calls * target.cost + 60 * space.dimension), *_CLIMBS)
    )
    if not target.compiled:
        count = int(np.clip(200 / calls, *_CLIMBS_OF_CALLS))
    trials = spread_about(np.resize(near, (8 * count, space.dimension)), space.transformed, rng)
    trials = space.random_integers(trials, rng)
    heights = target.evaluate(trials)
    usable = np.flatnonzero(np.isfinite(heights))
    # A narrow peak's foothills are high, and a distant one's may be very low.
    best = usable[np.argsort(-heights[usable])[: count // 4]]
    starts = np.concatenate([near, trials[np.union1d(best, usable[: count // 2])]])
    lower, upper = (end[space.discrete] for end in space.bounds())
    if space.discrete.any() and math.prod((upper - lower + 1).tolist()) <= 4 * count:
        values = list(itertools.product(*map(np.arange, lower, upper + 1)))
        every = np.resize(near, (len(values), space.dimension))
        every[:, space.discrete] = values
        starts = np.concatenate([starts, every])
    return starts
