"""`importance`: weighted draws from a proposal, the user's or one fitted to the target."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fermiac.backends.memory import limit, require
from fermiac.backends.placement import off_the_gpu
from fermiac.backends.plain import take
from fermiac.backends.user_function import Calling, checked
from fermiac.errors import InputError, report_problems
from fermiac.integration.accumulator import MOST_NUMBERS
from fermiac.integration.job import arguments_of
from fermiac.integration.proposals import Batch, Fitted, Given
from fermiac.integration.vector_function import VectorFunction
from fermiac.model import arguments
from fermiac.model.arguments import Seed, seed_sequence, whole_number
from fermiac.model.curves import log_density_curve
from fermiac.model.parameters import Floats
from fermiac.model.progress import Progress
from fermiac.model.space import Space
from fermiac.results.apply import bind
from fermiac.results.weighted import Weighted
from fermiac.tracing.distribution import as_distribution
from fermiac.tracing.trees import leaves, tree_map

_ESS, _SLOW_ESS = 100_000, 10_000
_MOST_KEPT = 2**26  # numbers that a run keeps to reach a goal
_MOST_IN_DOUBT = 2**23  # to see whether a problem goes away
_MOST_CALLS = 2**22  # of a function that isn't compiled
_COPIES = 4


def importance(
    logp: Callable[..., Any],
    params: Any = None,
    *,
    proposal: Any = None,
    n: int | None = None,
    ess: float | None = None,
    start: Any = None,
    args: Sequence[Any] = (),
    kwargs: dict[str, Any] | None = None,
    seed: Seed = None,
    compile: bool = True,
    vectorized: bool = False,
    device: str = "cpu",
    executor: Executor | None = None,
    progress: bool | None = None,
) -> Weighted:
    """Weighted draws for the distribution whose log density, up to a constant, is `logp`.

    Give a `proposal` distribution, for `logp(x, *args)`; or `params` and any `start` as for
    `sample`, and a mixture of Student t components is fitted to the target's modes.

    The run aims at an effective sample size of `ess` (by default 100,000, or a tenth of that if the
    draws are costly), and raises `ConvergenceError` if the weights can't be trusted. With `n` it
    makes exactly that many draws, and warns instead. Ctrl-C returns the draws so far.
    """
    if hasattr(params, "rvs") or hasattr(params, "traced_distribution") or hasattr(params, "icdf"):
        params, proposal = None, params
    if params is None and proposal is None:
        raise InputError("give a proposal distribution, or params for one to be fitted")
    if proposal is not None and isinstance(params, Mapping):
        raise InputError("a proposal draws one point x, so it can't go with named params")
    run = _Run(
        None if n is None else whole_number("n", n, 2),
        None if ess is None else whole_number("ess", ess),
        Progress(progress),
    )
    args, root = arguments_of(args), seed_sequence(seed)
    law = None if proposal is None else as_distribution(proposal, "proposal")

    def attempt(calling: Calling) -> Weighted:
        own = seed_sequence(root)
        if law is not None:
            shape = None if params is None else Space(params).parameters["x"].shape
            return run.weighted(Given(logp, law, shape, calling, args, kwargs), own)
        given = params if start is None and not isinstance(params, Mapping) else start
        return run.weighted(Fitted(logp, Space(params), given, calling, args, kwargs), own)

    with run.progress:
        result = checked(attempt, arguments.calling(compile, device, executor, vectorized))
    report_problems(result, must_meet_goal=n is None and not run.interrupted)
    return result


@dataclass
class _Run:
    n: int | None
    ess: int | None
    progress: Progress
    interrupted: bool = False

    def weighted(self, source: Given | Fitted, seed: np.random.SeedSequence) -> Weighted:
        target, width = source.target, source.target.space.dimension + 2
        if self.n is not None:
            require(8 * _COPIES * self.n * width, f"keeping {self.n:,} draws", "Ask for fewer.")
        with off_the_gpu():
            source.prepare(seed.spawn(1)[0])
        most = min(_MOST_KEPT if self.ess is None else limit() / 8 / _COPIES, 2**40) // width
        most = int(most if target.compiled else min(most, _MOST_CALLS))
        goal = self.ess or (_ESS if target.compiled else _SLOW_ESS)
        least = self.ess or goal / 10
        n = self.n or 2**14 // (1 if target.compiled else 8)
        result = self._drawn(source, n, seed)
        # Earlier draws only choose the length: stopping on their own ESS would be biased.
        for attempt in range(0 if self.n else 3):
            if self.interrupted or (attempt and result.ess >= least and not result.problems):
                break
            each = n / result.ess
            wanted = 1.2 * each * (goal if each < 10 else least)
            most = min(most, _MOST_IN_DOUBT // width) if result.problems else most
            if attempt and (n >= most or wanted > 4 * most):
                break
            n = int(min(max(wanted, 4 * n * bool(attempt), 1024), 64 * n, most))
            result = self._drawn(source, n, seed)
        if self.interrupted:
            result.problems.append("The run was interrupted before its draws were checked.")
        elif not (self.n or result.problems) and result.ess < least:
            result.problems.append(
                f"The {n:,} draws are worth {result.ess:,.0f}, short of {least:,.0f}. Give a "
                "closer proposal, a lower ess, or n."
            )
        return result

    def _drawn(self, source: Given | Fitted, n: int, seed: np.random.SeedSequence) -> Weighted:
        target, batches = source.target, []
        size = max(MOST_NUMBERS // target.space.dimension, 1024) if target.compiled else 1024
        try:
            for done in range(0, n, size):
                batches.append(source.draw(min(size, n - done), seed.spawn(1)[0]))
                self.progress.update("importance", min(done + size, n), n)
        except KeyboardInterrupt:
            if not batches:
                raise
            self.interrupted = True
        drawn: Batch = tree_map(lambda *parts: np.concatenate(parts), *batches)
        target.refuse_infinity(drawn.positions, drawn.target)
        with np.errstate(invalid="ignore"):
            logs = drawn.target - drawn.proposal
        logs[~np.isfinite(logs)] = -np.inf
        some = [0, 1, int(logs.argmax())]
        target.check(drawn.positions[some], drawn.target[some])
        if logs.max() == -np.inf:
            target.call(drawn.positions[0])
            raise InputError(
                f"the log density is not finite at any of the {len(logs):,} draws, such as "
                f"{target.space.describe(drawn.positions[0])}; the proposal must cover the target"
            )
        notes = []
        if (undefined := np.isnan(drawn.target)).any():
            notes.append(
                f"The log density was NaN at {undefined.sum():,} draws, such as "
                f"{target.space.describe(drawn.positions[undefined.argmax()])}; they weigh 0."
            )
        values, log_jacobian = source.natural(drawn.positions)
        log_evidence = float(logs.max() + np.log(np.exp(logs - logs.max()).mean()))
        return Weighted(
            values,
            logs,
            outputs=functools.partial(_outputs, compile=target.function.calling.compile),
            random=functools.partial(_generator, seed.spawn(1)[0]),
            log_proposal=drawn.proposal - log_jacobian,
            log_density=log_density_curve(target),
            missed=source.missed(len(logs), log_evidence),
            most_k=source.most_k,
            method=source.name,
            notes=notes,
            evaluations=(self.n and len(logs)) or source.evaluations + target.evaluations,
            compiled=target.compiled,
            compile_note=target.function.note,
        )


def _generator(own: np.random.SeedSequence, seed: Seed) -> np.random.Generator:
    return np.random.default_rng(own.spawn(1)[0] if seed is None else seed_sequence(seed))


def _outputs(
    f: Callable[..., Any], draws: Mapping[str, NDArray[Any]], strict: bool, compile: bool
) -> tuple[Floats, str]:
    """If `strict`, they must be finite."""
    named, columns = bind(f, draws, {})
    # A function of one argument, whatever it calls it, is traced better without a wrapper.
    points = dict(columns) if named is f else tuple(columns.values())

    def attempt(calling: Calling) -> tuple[Floats, str]:
        function = VectorFunction(f, take(points, 0), calling)
        values = function.batch(points)
        some = np.linspace(0, len(leaves(points)[0]) - 1, 4).astype(int)
        function.check(take(points, some), values[some])
        if strict and not (finite := np.isfinite(values).all(axis=1)).all():
            function.refuse(take(points, finite.argmin()), values[finite.argmin()])
        return values.reshape(-1, *function.shape), function.note

    return checked(attempt, Calling(compile))
