"""`sample`: from a log density to checked draws."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from os import PathLike
from typing import TYPE_CHECKING, Any

import numpy as np

from fermiac.backends.kernel import Stopwatch, stopwatch
from fermiac.backends.memory import require
from fermiac.backends.placement import off_the_gpu
from fermiac.backends.user_function import Calling, MismatchError, checked
from fermiac.errors import InputError, report_problems
from fermiac.mcmc import many_chains
from fermiac.mcmc.checks.report import (
    beyond_floats,
    check_at_the_end,
    draws_of,
    missed_mass,
)
from fermiac.mcmc.default import default_method
from fermiac.mcmc.many_chains import CHAINS
from fermiac.mcmc.method import Method
from fermiac.mcmc.run import Clock, Run
from fermiac.model import arguments
from fermiac.model.arguments import Seed, seed_sequence, whole_number
from fermiac.model.parameters import Floats
from fermiac.model.progress import Progress
from fermiac.model.space import Space
from fermiac.model.target import Target
from fermiac.numerics.modes.starts import find_starts
from fermiac.results.draws import Draws

if TYPE_CHECKING:
    from fermiac.mcmc.checkpoints.manifest import Manifest

_COPIES = 4  # of the draws: positions, values, and the scratch of joining and diagnosing them


def sample(
    logp: Callable[..., Any] | None,
    params: Any,
    *,
    args: Sequence[Any] = (),
    kwargs: dict[str, Any] | None = None,
    method: Method | None = None,
    ess: float = 1000,
    draws: int | None = None,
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
    executor: Executor | None = None,
    progress: bool | None = None,
) -> Draws:
    """Draw from the distribution whose log density, up to a constant, is `logp`.

    `params` is either a dict of kinds, as in ``{"mu": fm.real(), "tau": fm.positive()}``, and
    `logp` takes those names; or a start `x0`, and `logp(x, *args)` takes one number or vector.

    The run goes on until every parameter's bulk and tail effective sample size reach `ess` and the
    chains agree, and raises `ConvergenceError` if they can't. With `draws`, it keeps exactly that
    many in each chain, and warns of any problem. Ctrl-C returns the draws so far. An exception from
    `logp` is raised as it is, with the draws so far as its `result`.

    `warmup` is a number of steps; by default it lasts until the chains have mixed. `start` is a
    value by name, or one for each chain; only with ``warmup=0`` do the chains begin exactly there.
    `vectorized` says that `logp` takes a batch of points. `gradient` is for a function that can't
    be compiled: a function of the same arguments, or True if `logp` returns (value, gradient).

    With `store`, the draws go to that folder as they are made. The same call resumes a run that
    was killed, or returns one that finished; a higher `ess` or `draws` extends it.
    """
    space = Space(params)
    if not (method is None or isinstance(method, Method)):
        raise InputError(
            f"method must be a method such as fm.NUTS() or fm.Metropolis(), not {method!r}"
        )
    if logp is None and not getattr(method, "updates", None):
        raise InputError("logp may be None only with fm.Gibbs and a conditional for each parameter")
    if not (isinstance(ess, int | float | np.number) and 1 <= ess < np.inf):
        raise InputError(f"ess must be a number of 1 or more, not {ess!r}")
    if not isinstance(args, tuple | list):
        raise InputError(f"args must be a tuple, as in args=(data,), not {type(args).__name__}")
    start = params if start is None and not space.named else start
    given = None if start is None else space.given(start)
    job = _Job(
        method,
        float(ess),
        None if draws is None else whole_number("draws", draws),
        max(
            many_chains.default_chains(device, ess, space.dimension),
            0 if given is None else len(given),
            method.usual_chains(space) if method else 0,
        )
        if chains is None
        else whole_number("chains", chains),
        None if warmup is None else whole_number("warmup", warmup, least=0),
        whole_number("thin", thin),
        given,
        seed_sequence(seed),
        Clock(Stopwatch()),
        Progress(progress),
    )
    first = 256 if device == "cpu" else many_chains.FIRST_LOOK
    kept = job.chains * job.draws if job.draws else max(2 * ess, first * job.chains)
    kept = kept if store is None else min(kept, first * job.chains)
    require(
        8 * _COPIES * kept * (space.dimension + 4),
        f"keeping {kept:,.0f} draws",
        "Ask for fewer, or use thin=.",
    )

    def attempt(calling: Calling) -> Draws:
        if job.manifest:
            job.manifest.begin(calling)
        with job.clock.stage("warmup"):
            target = Target(logp, space, calling, args, kwargs, gradient)
            if target.fills_a_cache(given):
                target = Target(logp, space, calling, args, kwargs, gradient)
                target.evaluations += 1
        return job.run(target)

    calling = arguments.calling(compile, device, executor, vectorized)
    token = stopwatch.set(job.clock.watch)
    try:
        with job.progress, contextlib.ExitStack() as stack:
            if store is not None:
                settings = {"params": repr(space.parameters), "compile": bool(compile)}
                settings |= {"device": device, "gradient": bool(gradient), "start": given}
                job.open(stack, store, settings, seed is not None)
            result = checked(attempt, calling)
    finally:
        stopwatch.reset(token)
    report_problems(result, must_meet_goal=job.draws is None and not job.interrupted)
    return result


@dataclass
class _Job:
    method: Method | None
    ess: float
    draws: int | None
    chains: int
    warmup: int | None
    thin: int
    given: Floats | None
    seed: np.random.SeedSequence
    clock: Clock
    progress: Progress
    interrupted: bool = False
    manifest: Manifest | None = None

    def open(
        self, stack: contextlib.ExitStack, store: Any, settings: dict[str, Any], has_seed: bool
    ) -> None:
        from fermiac.mcmc.checkpoints.manifest import manifest_at

        settings |= {name: getattr(self, name) for name in ("method", "chains", "warmup", "thin")}
        self.manifest = stack.enter_context(manifest_at(store, settings, self.seed, has_seed))
        self.seed = self.manifest.seed

    def run(self, target: Target) -> Draws:
        seeds, manifest = seed_sequence(self.seed).spawn(2), self.manifest
        set_up = manifest.setting_up(target, self.given) if manifest else contextlib.nullcontext()
        with self.clock.stage("warmup"), set_up:
            lanes = self.chains if self.warmup == 0 else max(self.chains, CHAINS)
            rng = np.random.default_rng(seeds[0])
            few_given = self.given is None or len(self.given) <= many_chains.SUPERCHAINS
            nested = many_chains.are_many(lanes) and few_given
            with off_the_gpu():
                count = many_chains.SUPERCHAINS if nested else lanes
                starts = find_starts(target, self.given, count, self.warmup == 0, rng)
            if nested:
                starts.positions = many_chains.shared_starts(starts.positions, lanes)
            method = self.method or default_method(target, starts)
            sampler = method.sampler(target, starts, self.chains, seeds[1])
        sampler.layout = many_chains.Layout(  # type: ignore[attr-defined,unused-ignore]
            self.chains, many_chains.SUPERCHAINS * many_chains.are_many(self.chains)
        )
        sampler.notes[:0] = starts.notes
        run = Run(sampler, self.clock, self.progress, self.thin)
        if manifest:
            from fermiac.mcmc.checkpoints.run import StoredRun

            manifest.check_sampler(target, starts)
            run = StoredRun(run, manifest, self.ess, self.draws)
            if (finished := run.finished()) is not None:
                return finished
        try:
            if self.draws is None:
                run.until_good(self.ess, self.warmup)
            else:
                run.of_length(self.draws, self.warmup)
            with self.clock.stage("sampling"):
                check_at_the_end(run)
                problems = missed_mass(run, starts.modes) + beyond_floats(run)
            return draws_of(run, problems)
        except KeyboardInterrupt:
            if not run.chunks:
                raise
            self.interrupted = True
            return draws_of(
                run, ["The run was interrupted before its draws were checked."], whole=False
            )
        except MismatchError:
            raise
        except Exception as error:
            with contextlib.suppress(AttributeError):
                problem = f"The run was ended by {error!r}."
                error.result = draws_of(run, [problem], whole=False) if run.chunks else None  # type: ignore[attr-defined]
            raise
