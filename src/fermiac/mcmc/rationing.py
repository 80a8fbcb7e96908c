"""Shares `max_evaluations` among the search, warm-up and sampling, so that a run ends with draws.

A limit that would have been enough changes nothing. A tighter one cuts the search or warm-up short,
and the result then has that among its problems.
"""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress

import numpy as np

from fermiac.mcmc.adaptation.warm_up import Stage, WarmUp
from fermiac.mcmc.move import Chunk
from fermiac.mcmc.sampler import Sampler
from fermiac.mcmc.settings.run import RUN
from fermiac.model.quota import OutOfEvaluationsError, Quota
from fermiac.model.target import Target
from fermiac.numerics.density import Density
from fermiac.numerics.modes.mode import Mode
from fermiac.numerics.modes.starts import Starts


def searched(
    search: Callable[[], Starts], target: Target, count: int, rng: np.random.Generator
) -> Starts:
    """The result of the search; or, if it needs too much, starts about its highest point so far."""
    quota, size = target.quota, target.space.dimension
    end = max(RUN.search_share * quota.most, quota.most - RUN.after_search * (size + 2))
    try:
        with quota.up_to(end):
            return search()
    except OutOfEvaluationsError:
        value, position = target.highest
        if value == -np.inf:
            raise
    quota.cut("search for modes")
    starts = Starts(np.tile(position, (count, 1)), np.ones(size))
    if not target.space.discrete.any():
        density, end = Density.of(target), _end_of_warm_up(quota, quota.spent)
        with suppress(OutOfEvaluationsError), quota.up_to(end), target.probing():
            mode = Mode.at(density, position, value)
            starts.widths, starts.positions = mode.widths, mode.scatter(density, count, rng)
            mode.measure_curvature(density)
            starts.modes = [mode]
    return starts


def warm_up(
    sampler: Sampler, length: int | None, progress: Callable[[int], None], began_at: int
) -> None:
    """As the sampler's own, but once its share is spent, the tuning is frozen as it stands."""
    quota = sampler.target.quota

    def paced(stage: Stage) -> Stage:
        def draw(count: int, thin: int) -> Chunk:
            quota.admit(sampler.chains * thin)
            safe = quota.left / (sampler.chains * thin * RUN.longest_step)
            return (stage.draw or sampler.advance)(int(min(count, max(safe, 1))), thin)

        return stage._replace(draw=draw)

    try:
        with quota.up_to(min(_end_of_warm_up(quota, began_at), quota.most - RUN.first_draw)):
            sampler.warming.run(sampler, [*map(paced, sampler.stages(length))], progress)
    except OutOfEvaluationsError:
        quota.cut("warm-up")
        sampler.warming = WarmUp()
        sampler.warm_up(0, progress)


def _end_of_warm_up(quota: Quota, began_at: int) -> float:
    return began_at + RUN.warm_up_share * (quota.most - began_at)


def affordable_draws(sampler: Sampler, spent: int, length: int) -> int:
    """Further draws in each chain, given what the first `length` took. Their cost varies."""
    left = sampler.target.quota.left
    draws = left * length / max(spent, 1) if length else 1
    # Calls into Python are refused one by one, so there the very last can be used.
    if draws < 1 and (left < 0 or not sampler.budget.calls_python):
        return 0
    return int(max(min(draws / 2, length), 1))
