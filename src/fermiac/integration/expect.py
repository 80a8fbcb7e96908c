"""`expect` and `simulate`: the mean of a function of a distribution, and of a random trial."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor
from typing import TYPE_CHECKING, Any

import numpy as np

from fermiac.errors import InputError
from fermiac.integration.box import MOST_DIMENSIONS, Box
from fermiac.integration.cubature import over_box
from fermiac.integration.exact import Finite, Outcomes, of_a_constant, outcomes_of, over_outcomes
from fermiac.integration.goal import Goal
from fermiac.integration.integrand import Integrand
from fermiac.integration.job import Job
from fermiac.integration.settings import SETTINGS
from fermiac.integration.trials import over_trials
from fermiac.integration.vector_function import VectorFunction
from fermiac.model import arguments
from fermiac.model.arguments import Seed
from fermiac.model.calling import Calling
from fermiac.model.parameters import Floats
from fermiac.model.pointwise import Pointwise, one_per_lane
from fermiac.results.estimate import Estimate
from fermiac.tracing.distribution import Distribution, as_distribution

if TYPE_CHECKING:
    from multiprocessing.pool import Pool


def expect(
    g: Callable[..., Any],
    distribution: Any,
    *,
    method: str = "auto",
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
    """The expected value of a function of a random variable.

    Parameters
    ----------
    g : callable
        ``g(x, *args, **kwargs)`` for one draw. It returns a number, a boolean or an array.
    distribution : distribution
        A SciPy distribution, or one of fermiac's samplers.
    method : {"auto", "mean"}, default "auto"
        "auto" integrates over a continuous distribution and sums over a discrete one, which is
        quicker and finds rare events. "mean" averages over independent draws.
    n : int, optional
        Rest the answer on exactly this many points, and warn of problems in place of raising.
    rtol : float, default 1e-3
        Without `n`, the run goes on until ``error <= atol + rtol * abs(value)``.
    atol : float, optional
        By default, a value that cancels to nearly zero ends at a tenth of `rtol` times the
        mean of ``abs(g)``.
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
    >>> import scipy.stats
    >>> tail = fm.expect(lambda z: z > 6, scipy.stats.norm(), seed=1)
    >>> f"{tail.value:.0e}"
    '1e-09'
    >>> round(fm.expect(lambda k: k**2, scipy.stats.poisson(3)).value, 6)
    12.0
    """
    if isinstance(distribution, Finite) and distribution.values.dtype.kind not in "biuf":
        g = _by_index(g, distribution.values)
        distribution = type(distribution)(distribution.probabilities)
    law = as_distribution(distribution)
    if not (isinstance(method, str) and method in ("auto", "mean")):
        raise InputError(f"method must be 'auto' or 'mean', not {method!r}")
    job = Job(Goal.of(n, rtol, atol, max_evaluations), seed, progress, args, kwargs)

    def attempt(calling: Calling) -> Estimate:
        draws = one_per_lane(law.draw)(64, np.random.SeedSequence(0))
        function = job.function(g, (draws[0],), calling)
        if method == "auto" and law.discrete:
            return _summed(job, function, law, outcomes_of(distribution, law, draws[0]))
        if n is None and (estimate := of_a_constant(function)):
            return estimate
        if method == "mean" or draws[0].size > MOST_DIMENSIONS:
            return over_trials(job, function, law.draw)
        failed = []
        for estimate in _ways(job, function, law, draws):
            if not estimate.problems or job.supervisor.interrupted:
                return estimate
            failed.append(estimate)
        return failed[-1]

    return job.answer(attempt, arguments.calling(compile, device, executor, vectorized))


def _by_index(g: Callable[..., Any], labels: Any) -> Callable[..., Any]:
    return lambda index, *args, **kwargs: g(labels[index], *args, **kwargs)


def _summed(
    job: Job, function: VectorFunction, law: Distribution, outcomes: Outcomes | None
) -> Estimate:
    """With a fixed `n` the answer is from draws, and the sum shows whether they missed much."""
    exact = outcomes and over_outcomes(function, outcomes, job.goal.rtol)
    if exact and job.goal.n is None:
        return exact
    estimate = over_trials(job, function, law.draw)
    if exact and not estimate.problems:
        allowed = 6 * estimate.error + exact.error  # exceeded by chance twice in 10⁹
        if np.any(abs(estimate.value - exact.value) > allowed):
            estimate.problems.append(
                "The draws have missed rare outcomes that matter. Leave n out to sum over them all."
            )
    return estimate


def _ways(
    job: Job, function: VectorFunction, law: Distribution, draws: Floats
) -> Iterator[Estimate]:
    """Through the quantiles, which end at a chance of 1e-16; by the density; and by draws."""
    # SciPy's own quantiles may each take a search, so even its density is quicker. That takes a
    # whole batch of scalars at once, but only one vector at a time.
    has_formulas = law.compiled
    has_density = (has_formulas or not law.shape) and _fills_its_support(law, draws)
    if by_quantile := has_formulas and law.quantile is not None:
        cube = Box(np.zeros(law.shape), np.ones(law.shape))
        try:
            yield over_box(job, Integrand(function, cube, argument=law.quantile))
        except InputError:
            if not has_density:
                raise
        job.diverges = False
    if has_density:
        box = Box(*(np.broadcast_to(end, law.shape) for end in law.support))
        integrand = Integrand(function, box, log_density=law.log_density)
        yield over_box(job, integrand, hints=draws.reshape(len(draws), -1))
    if not (by_quantile or job.diverges):
        yield over_trials(job, function, law.draw)


def _fills_its_support(law: Distribution, draws: Floats) -> bool:
    """Not so on a simplex, or for a singular covariance."""
    if draws[0].size > SETTINGS.most_by_density or draws.ndim > 2:
        return False
    if law.shape and not np.isinf(law.support).all() and law.quantile is None:
        return False
    try:
        heights = Pointwise(law.log_density, draws[0])(draws)
    except InputError:
        return False
    return bool(np.isfinite(heights).all())


def simulate(
    trial: Callable[..., Any],
    *,
    n: int | None = None,
    rtol: float = 1e-3,
    atol: float | None = None,
    max_evaluations: int | None = None,
    args: Sequence[Any] = (),
    kwargs: dict[str, Any] | None = None,
    seed: Seed = None,
    compile: bool = True,
    device: str = "cpu",
    executor: Executor | Pool | None = None,
    progress: bool | None = None,
) -> Estimate:
    """The mean result of a random trial, over independent repeats.

    Before it stops, it looks for an outcome that is too rare for the run but could move the mean.
    It then goes on, or refuses and names the line. An exception in any trial is raised.

    Parameters
    ----------
    trial : callable
        ``trial(rng, *args, **kwargs)``, where `rng` has the methods of NumPy's `Generator`. It
        returns a number, a boolean or an array.
    n : int, optional
        Rest the answer on exactly this many trials, and warn of problems in place of raising.
    rtol : float, default 1e-3
        Without `n`, the run goes on until ``error <= atol + rtol * abs(value)``.
    atol : float, optional
        By default, a value that cancels to nearly zero ends at a tenth of `rtol` times the
        mean absolute result.
    max_evaluations : int, optional
        The most trials in one run, not counting those that choose its length. By default, a few
        minutes' worth.
    args, kwargs : tuple and dict, optional
        Further arguments of the function.
    seed : int, SeedSequence or Generator, optional
        A seed gives the same result on any number of threads or workers.
    compile : bool, default True
        With False the function runs uncompiled, as does any that can't be compiled.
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
    >>> def two_dice_make_seven(rng):
    ...     return rng.integers(1, 7) + rng.integers(1, 7) == 7
    >>> round(1 / fm.simulate(two_dice_make_seven, seed=1).value, 1)
    6.0
    """
    job = Job(Goal.of(n, rtol, atol, max_evaluations), seed, progress, args, kwargs)

    def attempt(calling: Calling) -> Estimate:
        function = job.function(trial, (), calling, random=True)
        return (None if n else of_a_constant(function)) or over_trials(job, function, None)

    return job.answer(attempt, arguments.calling(compile, device, executor))
