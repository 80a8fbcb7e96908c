"""`integrate`: the integral of a function over a box, whose limits may be infinite."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from typing import Any

import numpy as np

from fermiac.backends.user_function import Calling
from fermiac.errors import InputError
from fermiac.integration.box import Box
from fermiac.integration.cubature import over_box
from fermiac.integration.estimators import METHODS
from fermiac.integration.exact import of_a_constant
from fermiac.integration.goal import Goal
from fermiac.integration.integrand import Integrand
from fermiac.integration.job import Job
from fermiac.model import arguments
from fermiac.model.arguments import Seed
from fermiac.model.curves import integrand_curve
from fermiac.model.parameters import Floats
from fermiac.model.pointwise import one_per_lane
from fermiac.results.estimate import Estimate
from fermiac.tracing.distribution import Distribution, as_distribution


def integrate(
    f: Callable[..., Any],
    limits: Any,
    *,
    method: str = "auto",
    proposal: Any = None,
    n: int | None = None,
    rtol: float = 1e-3,
    atol: float | None = None,
    max_evaluations: int | None = None,
    args: Sequence[Any] = (),
    kwargs: dict[str, Any] | None = None,
    seed: Seed = None,
    compile: bool = True,
    vectorized: bool = False,
    device: str = "cpu",
    executor: Executor | None = None,
    progress: bool | None = None,
) -> Estimate:
    """The integral of `f(x, *args)`, which may return a number, a boolean or an array.

    `limits` is (lower, upper), and x a float; or a list of such pairs, and x a vector. `method` is
    "auto", "hit-or-miss", "mean", "qmc" or "vegas". With a `proposal` distribution q, the answer is
    the mean of f / q.

    The run goes on until ``error <= atol + rtol * abs(value)``, and raises `ConvergenceError` if
    that can't be trusted, or would take more than `max_evaluations` (by default, minutes). With
    `n` the answer rests on exactly that many points, and problems are warnings. Either way `f` is
    first searched for peaks and singularities. Ctrl-C returns the estimate so far.
    """
    box = Box.of(limits)
    if not (isinstance(method, str) and method in METHODS):
        raise InputError(f"method must be one of {', '.join(map(repr, METHODS))}, not {method!r}")
    law = (
        None if proposal is None else _covering(as_distribution(proposal, "proposal"), box, method)
    )
    job = Job(Goal.of(n, rtol, atol, max_evaluations), seed, progress, args, kwargs)

    def attempt(calling: Calling) -> Estimate:
        if box.is_empty:
            inside = np.nan_to_num(box.start)
        else:
            inside = box.point(np.linspace(0.31, 0.43, box.dimension))[0]
        function = job.function(f, (inside.reshape(box.shape),), calling)
        if box.is_empty:
            return Estimate(np.zeros(function.shape), 0, compiled=function.compiled)
        volume = box.sign * np.prod(box.high - box.low)
        estimate = None if job.goal.n else of_a_constant(function, volume)
        estimate = estimate or over_box(
            job, Integrand(function, box), method, law, _hints(law, box)
        )
        estimate.integrand = integrand_curve(function, box.shape, np.c_[box.low, box.high])
        return estimate

    return job.answer(attempt, arguments.calling(compile, device, executor, vectorized))


def _hints(proposal: Distribution | None, box: Box) -> Floats | None:
    if proposal is None:
        return None
    count = 64 * (1 if proposal.shape else box.dimension)
    draws = one_per_lane(proposal.draw)(count, np.random.SeedSequence(0))
    return np.asarray(draws.reshape(64, -1))


def _covering(proposal: Distribution, box: Box, method: str) -> Distribution:
    if method not in ("auto", "mean"):
        raise InputError(f"a proposal goes with method='mean', not {method!r}; leave method= out")
    if proposal.discrete:
        raise InputError("proposal is discrete, and an integral needs a density; see fm.expect")
    if proposal.shape and math.prod(proposal.shape) != box.dimension:
        raise InputError(
            f"proposal draws the shape {proposal.shape}, and limits has {box.dimension} coordinates"
        )
    low, high = (np.broadcast_to(np.ravel(end), box.dimension) for end in proposal.support)
    slack = 1e-12 * box.length
    if (short := (low > box.low + slack) | (high < box.high - slack)).any():
        axis = short.argmax()
        raise InputError(
            f"proposal only draws from ({low[axis]:g}, {high[axis]:g}), so it would miss part "
            f"of the limits ({box.low[axis]:g}, {box.high[axis]:g}). Widen it, or narrow them"
        )
    return proposal
