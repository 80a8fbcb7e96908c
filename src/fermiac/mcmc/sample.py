"""`sample`: from a log density to checked draws. This file tells the story of a fit."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from contextlib import ExitStack
from functools import partial
from os import PathLike
from typing import TYPE_CHECKING, Any

from fermiac.errors import InputError
from fermiac.mcmc.checks.report import draws_so_far, finished_draws
from fermiac.mcmc.coordinates.search import search
from fermiac.mcmc.method import Method
from fermiac.mcmc.race import RacingRun
from fermiac.mcmc.request import checked_request
from fermiac.model import arguments
from fermiac.model.arguments import Seed
from fermiac.model.calling import Calling
from fermiac.model.running import Supervisor
from fermiac.model.space import Space
from fermiac.model.target import Target
from fermiac.results.draws import Draws

if TYPE_CHECKING:
    from multiprocessing.pool import Pool


def sample(
    logp: Callable[..., Any] | None,
    params: Any,
    *,
    args: Sequence[Any] = (),
    kwargs: dict[str, Any] | None = None,
    method: Method | None = None,
    ess: float = 1000,
    draws: int | None = None,
    max_evaluations: int | None = None,
    chains: int | None = None,
    warmup: int | None = None,
    thin: int = 1,
    start: Any = None,
    seed: Seed = None,
    store: str | PathLike[str] | None = None,
    compile: bool = True,
    vectorized: bool = False,
    gradient: Callable[..., Any] | bool | None = None,
    device: str = "cpu",
    executor: Executor | Pool | None = None,
    progress: bool | None = None,
) -> Draws:
    """Draw from a distribution by Markov chain Monte Carlo, given its log density.

    The run goes on until every parameter's bulk and tail effective sample size reach `ess` and the
    chains agree. Ctrl-C returns the draws so far. An exception from `logp` is raised as it is, with
    the draws so far as its ``result``.

    Parameters
    ----------
    logp : callable or None
        The log density at one point, up to a constant, on the natural scale. It may return a tuple,
        whose further entries are kept as ``draws["blobs"]``. It may be None only with `Gibbs` and
        a full conditional for every parameter.
    params : dict or array_like
        Either a dict of kinds, as in ``{"mu": fm.real(), "tau": fm.positive()}``, and `logp` takes
        those names; or a start ``x0``, with a row for each chain if it has two axes, and
        ``logp(x, *args)`` takes one number or vector.
    args : tuple, optional
        Further positional arguments of `logp`, such as data.
    kwargs : dict, optional
        Further keyword arguments of `logp`.
    method : Method, optional
        Such as ``fm.NUTS()``, ``fm.Metropolis()`` or ``fm.Gibbs(...)``. The default is NUTS, or
        tempering for several modes, Gibbs steps for integers, and a fitted proposal for a function
        with no gradient.
    ess : float, default 1000
        The goal: the least effective sample size of any component, over all the chains.
    draws : int, optional
        Keep exactly this many draws in each chain, in place of a goal.
    max_evaluations : int, optional
        The most evaluations of `logp`, the search and warm-up included. A run that needs more
        raises `ConvergenceError`, with the draws so far.
    chains : int, optional
        The number of chains. The default is 16, or the number of starts if that is more, or
        thousands on a GPU. An uncompiled function gets fewer, longer chains, unless `draws` is
        given.
    warmup : int, optional
        Steps of warm-up (burn-in), which tune the method and are not kept. By default it lasts
        until the chains have mixed.
    thin : int, default 1
        Keep one step in this many. A long run with a goal may thin further, and says so.
    start : dict or array_like, optional
        A value by name, or one for each chain. Only with ``warmup=0`` do the chains begin exactly
        there; otherwise the search for modes begins there.
    seed : int, SeedSequence or Generator, optional
        The same seed gives the same draws, on any number of threads or workers.
    store : str or path, optional
        A folder for the draws and checkpoints. The same call resumes a run that was killed, or
        returns one that finished; a higher `ess` or `draws` extends it. `load` opens it.
    compile : bool, default True
        With False, `logp` is called by Python. That also happens if it can't be compiled, and the
        result's ``compile_note`` says why.
    vectorized : bool, default False
        Whether `logp` takes a batch of points, along a first axis, and returns a value for each.
    gradient : callable or bool, optional
        For a function that can't be compiled: a function of the same arguments that returns its
        gradient, or True if `logp` returns ``(value, gradient)``.
    device : {"cpu", "cuda"}, default "cpu"
        Where compiled code runs.
    executor : concurrent.futures.Executor or multiprocessing.Pool, optional
        Workers that share the calls of `logp`, or the chains if it compiles.
    progress : bool, optional
        Whether to show a progress bar. By default one appears after two seconds, in a terminal or
        a notebook.

    Returns
    -------
    Draws
        A mapping from each name to an array of shape (chain, draw, ...), with diagnostics.

    Raises
    ------
    ConvergenceError
        If the goal can't be met, or the draws can't be trusted. They are in its ``result``.
    InputError
        If an argument is at fault, or the density is plainly improper.

    Warns
    -----
    ConvergenceWarning
        In place of that error, with `draws` or after Ctrl-C.

    Examples
    --------
    >>> import numpy as np
    >>> import fermiac as fm
    >>> y = np.array([4.1, 5.3, 4.7, 5.9, 5.0])
    >>> def logp(mu, sigma):
    ...     return -len(y) * np.log(sigma) - 0.5 * np.sum((y - mu) ** 2) / sigma**2 - sigma
    >>> draws = fm.sample(logp, {"mu": fm.real(), "sigma": fm.positive()}, seed=1)
    >>> draws.method, draws.chains, draws.problems
    ('NUTS', 16, [])
    >>> round(draws["mu"].mean())
    5
    """
    space, args = Space(params), arguments.arguments_of(args)
    if logp is None and not getattr(method, "updates", None):
        raise InputError("logp may be None only with fm.Gibbs and a conditional for each parameter")
    start = params if start is None and not space.named else start
    calling = arguments.calling(compile, device, executor, vectorized)
    request = checked_request(
        space,
        method,
        ess,
        draws,
        max_evaluations,
        chains,
        warmup,
        thin,
        start,
        seed,
        device,
        store is not None,
    )
    supervisor, stored = Supervisor(progress), None

    def fit(calling: Calling) -> Draws:
        """If compiled code turns out to disagree with `logp`, this is called again without it."""
        with supervisor.clock.stage("warmup"):
            # Trace the function, and compile it as a density of unconstrained coordinates.
            target = Target(logp, space, calling, args, kwargs, gradient)
            if target.fills_a_cache(request.given):
                target = Target(logp, space, calling, args, kwargs, gradient)
                target.evaluations += 1
            if stored is None:
                # Search for its walls, periods, modes and scales, and choose a method to suit them.
                starts = search(request, target)
                run = RacingRun(request, starts, request.sampler(target, starts), supervisor)
            elif (finished := stored.finished_draws(target)) is not None:
                return finished
            else:  # the same two steps, unless a checkpoint is past them
                run = stored.run(target, supervisor)

        def work() -> Draws:
            run.draw()  # warm up, then draw and check until the goal is met or is out of reach
            return finished_draws(run)  # make the last checks, and gather the result

        return supervisor.keeping_work(work, partial(draws_so_far, run))

    with ExitStack() as stack:
        if store is not None:
            from fermiac.mcmc.checkpoints.resuming import stored_fit

            stored = stack.enter_context(stored_fit(store, request, space, calling, bool(gradient)))
            calling = stored.calling
        return supervisor.run(fit, calling, must_meet_goal=draws is None)
