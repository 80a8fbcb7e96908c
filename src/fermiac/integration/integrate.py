"""`integrate`: the integral of a function over a box, whose limits may be infinite."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from typing import TYPE_CHECKING, Any

import numpy as np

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
from fermiac.model.calling import Calling
from fermiac.model.parameters import Floats
from fermiac.model.pointwise import one_per_lane
from fermiac.results.curves import integrand_curve
from fermiac.results.estimate import Estimate
from fermiac.tracing.distribution import Distribution, as_distribution

if TYPE_CHECKING:
    from multiprocessing.pool import Pool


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
    executor: Executor | Pool | None = None,
    progress: bool | None = None,
) -> Estimate:
    """The integral of a function over a box, by Monte Carlo or quasi-Monte Carlo.

    The function is first searched for peaks and singularities, whatever the method.

    Parameters
    ----------
    f : callable
        ``f(x, *args, **kwargs)`` for one point. It returns a number, a boolean or an array.
    limits : pair, or list of pairs
        With (lower, upper), x is a float. With a pair for each coordinate, x is a vector. A limit
        may be infinite.
    method : {"auto", "hit-or-miss", "mean", "qmc", "vegas"}, default "auto"
        How the points are placed. "auto" takes whichever of a Sobol net, a VEGAS grid and adaptive
        importance sampling a pilot run shows to be cheapest.
    proposal : distribution, optional
        A SciPy distribution or one of fermiac's samplers, of density q. The answer is then the mean
        of f / q over its draws.
    n : int, optional
        Rest the answer on exactly this many points, and warn of problems in place of raising.
    rtol : float, default 1e-3
        Without `n`, the run goes on until ``error <= atol + rtol * abs(value)``.
    atol : float, optional
        By default, a value that cancels to nearly zero ends at a tenth of `rtol` times the
        integral of ``abs(f)``.
    max_evaluations : int, optional
        The most points in one run, not counting those that choose its length. By default, a few
        minutes' worth.
    args, kwargs : tuple and dict, optional
        Further arguments of the function.
    seed : int, SeedSequence or Generator, optional
        A seed gives the same result on any number of threads or workers.
    compile : bool, default True
        With False the function runs uncompiled, as does any that can't be compiled.
    vectorized : bool, default False
        Whether the function takes a batch of points along a first axis, and returns a row for each.
    device : {"cpu", "cuda"}, default "cpu"
        Where the compiled code runs.
    executor : concurrent.futures.Executor or multiprocessing.Pool, optional
        Workers that share the evaluations.
    progress : bool, optional
        Whether to show a bar. By default, long work in a terminal or notebook does.

    Returns
    -------
    Estimate
        Its `value`, one standard `error`, `interval(0.95)` and `problems`. Ctrl-C returns the
        estimate so far.

    Raises
    ------
    ConvergenceError
        If the goal can't be trusted, or is beyond `max_evaluations`. Its `result` is the estimate
        so far.
    InputError
        If an argument is wrong, or the function is NaN or infinite where that matters.

    Examples
    --------
    >>> import fermiac as fm
    >>> area = fm.integrate(lambda x: 3 * x**2, (0, 2), seed=1)
    >>> round(area.value, 2)
    8.0
    >>> disc = fm.integrate(lambda x: x @ x < 1, [(-1, 1), (-1, 1)], rtol=1e-4, seed=1)
    >>> round(disc.value, 2)
    3.14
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
