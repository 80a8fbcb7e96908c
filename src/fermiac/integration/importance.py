"""`importance`: weighted draws from a proposal, the user's or one fitted to the target."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from fermiac.backends.memory import limit, require
from fermiac.backends.placement import off_the_gpu
from fermiac.backends.plain import take
from fermiac.errors import InputError
from fermiac.integration.accumulator import MOST_NUMBERS
from fermiac.integration.proposals import AdaptiveProposal, Batch, GivenProposal, Proposal
from fermiac.integration.settings import SETTINGS
from fermiac.integration.vector_function import VectorFunction
from fermiac.model import arguments
from fermiac.model.arguments import Seed, arguments_of, seed_sequence, whole_number
from fermiac.model.calling import Calling, checked
from fermiac.model.parameters import Floats
from fermiac.model.progress import Progress
from fermiac.model.running import Supervisor
from fermiac.model.space import Space
from fermiac.results.apply import bind
from fermiac.results.curves import log_density_curve
from fermiac.results.weighted import Weighted
from fermiac.tracing.distribution import as_distribution
from fermiac.tracing.trees import leaves, tree_map

if TYPE_CHECKING:
    from multiprocessing.pool import Pool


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
    executor: Executor | Pool | None = None,
    progress: bool | None = None,
) -> Weighted:
    """Weighted draws for the distribution whose log density, up to a constant, is `logp`.

    Give a `proposal` distribution, or `params`, to which a mixture of Student t components is then
    fitted. Ctrl-C returns the draws so far.

    Parameters
    ----------
    logp : callable
        The log density of one point: ``logp(x, *args)``, or with the names in `params`.
    params : dict, float or array, optional
        The parameters, or a start `x0`, as for `sample`. Beside a `proposal` of scalars, an array
        gives the shape of `x`, and the proposal applies to each entry.
    proposal : distribution, optional
        A SciPy distribution, or one of our samplers. It must cover the target's tails.
    n : int, optional
        Make exactly this many draws, and warn of any problem in place of raising.
    ess : int, optional
        The effective sample size to reach: by default 100,000, or a tenth of that if the draws are
        costly.
    start : dict or array, optional
        Where the search for modes begins, as for `sample`.
    args : tuple
        Further arguments of `logp`.
    kwargs : dict, optional
        Its keyword arguments.
    seed : int, SeedSequence or Generator, optional
        The same seed gives the same draws.
    compile : bool
        If False, `logp` is called uncompiled.
    vectorized : bool
        Whether `logp` takes a batch of points.
    device : {"cpu", "cuda"}
        Where the draws are made.
    executor : concurrent.futures.Executor or multiprocessing.Pool, optional
        Workers to share the draws among.
    progress : bool, optional
        Whether to show a bar. By default, on long work in a terminal or notebook.

    Returns
    -------
    Weighted
        The draws by name, with `expect`, `log_evidence`, `ess`, `pareto_k` and `resample`.

    Raises
    ------
    ConvergenceError
        If `n` isn't given, and the weights can't be trusted or `ess` can't be reached.

    Examples
    --------
    >>> import fermiac as fm
    >>> w = fm.importance(lambda x: -0.5 * (x - 3) ** 2, 0.0, seed=1)
    >>> print(f"{w.expect(lambda x: x).value:.1f} {w.log_evidence.value:.1f}")
    3.0 0.9
    """
    if hasattr(params, "rvs") or hasattr(params, "traced_distribution") or hasattr(params, "icdf"):
        params, proposal = None, params
    if params is None and proposal is None:
        raise InputError("give a proposal distribution, or params for one to be fitted")
    if proposal is not None and isinstance(params, Mapping):
        raise InputError("a proposal draws one point x, so it can't go with named params")
    n = None if n is None else whole_number("n", n, 2)
    ess = None if ess is None else whole_number("ess", ess)
    args, root, supervisor = arguments_of(args), seed_sequence(seed), Supervisor(progress)
    law = None if proposal is None else as_distribution(proposal, "proposal")

    def attempt(calling: Calling) -> Weighted:
        source: Proposal
        if law is None:
            given = params if start is None and not isinstance(params, Mapping) else start
            source = AdaptiveProposal(logp, Space(params), given, calling, args, kwargs)
        else:
            shape = None if params is None else Space(params).parameters["x"].shape
            source = GivenProposal(logp, law, shape, calling, args, kwargs)
        run = _Run(source, n, ess, seed_sequence(root), supervisor.progress)
        return supervisor.keeping_work(run.finish, run.so_far)

    calling = arguments.calling(compile, device, executor, vectorized)
    return supervisor.run(attempt, calling, must_meet_goal=n is None)


@dataclass
class _Run:
    proposal: Proposal
    n: int | None
    ess: int | None
    seed: np.random.SeedSequence
    progress: Progress
    batches: list[Batch] = field(default_factory=list)
    """Of the latest sample that has any."""

    def finish(self) -> Weighted:
        if self.n is not None:
            require(self.n * self._bytes_per_draw, f"keeping {self.n:,} draws", "Ask for fewer.")
        with off_the_gpu():
            self.proposal.prepare(self.seed.spawn(1)[0])
        return self._sample(self.n) if self.n else self._until_good()

    def so_far(self, problem: str) -> Weighted | None:
        if not (self.batches and np.isfinite(self._joined().log_weights()).any()):
            return None
        result = self._weighted()
        result.problems.append(problem)
        return result

    @property
    def _bytes_per_draw(self) -> int:
        return 8 * SETTINGS.copies * (self.proposal.target.space.dimension + 2)

    def _until_good(self) -> Weighted:
        """Earlier samples only choose the length: stopping on their own ESS would be biased."""
        budget, size = self.proposal.target.budget, self.proposal.target.space.dimension
        usual = SETTINGS.most_kept // (size + 2)
        most = min(limit(), 2**45) // self._bytes_per_draw if self.ess else usual
        most = min(most, budget.evaluations(SETTINGS.importance_draws))
        goal = self.ess or budget.evaluations(SETTINGS.importance_ess)
        least = self.ess or goal / 10
        result = self._sample(n := budget.evaluations(SETTINGS.importance_pilot))
        for attempt in range(3):
            if attempt and result.ess >= least and not result.problems:
                break
            each = n / result.ess
            wanted = 1.2 * each * (goal if each < 10 else least)
            # Less is spent only to see whether a problem goes away.
            most = min(most, usual // 8) if result.problems else most
            if attempt and (n >= most or wanted > 4 * most):
                break
            n = int(min(max(wanted, 4 * n * bool(attempt), 1024), 64 * n, most))
            result = self._sample(n)
        if not result.problems and result.ess < least:
            result.problems.append(
                f"The {n:,} draws are worth {result.ess:,.0f}, short of {least:,.0f}. Give a "
                "closer proposal, a lower ess, or n."
            )
        return result

    def _sample(self, n: int) -> Weighted:
        """So many fresh draws, checked against the user's own function."""
        target, batches = self.proposal.target, []
        size = max(MOST_NUMBERS // target.space.dimension, 1024)
        size = min(size, target.budget.evaluations(SETTINGS.importance_batch))
        for done in range(0, n, size):
            batches.append(self.proposal.draw(min(size, n - done), self.seed.spawn(1)[0]))
            self.batches = batches
            self.progress.update("importance", min(done + size, n), n)
        drawn = self._joined()
        log_weights = drawn.log_weights()
        target.refuse_infinity(drawn.positions, drawn.target)
        some = [0, 1, int(log_weights.argmax())]
        target.check(drawn.positions[some], drawn.target[some])
        if log_weights.max() == -np.inf:
            target.call(drawn.positions[0])
            raise InputError(
                f"the log density is not finite at any of the {n:,} draws, such as "
                f"{target.space.describe(drawn.positions[0])}; the proposal must cover the target"
            )
        return self._weighted()

    def _joined(self) -> Batch:
        if len(self.batches) > 1:
            self.batches = [tree_map(lambda *parts: np.concatenate(parts), *self.batches)]
        return self.batches[0]

    def _weighted(self) -> Weighted:
        proposal, target = self.proposal, self.proposal.target
        drawn, notes = self._joined(), []
        log_weights = drawn.log_weights()
        if (undefined := np.isnan(drawn.target)).any():
            notes.append(
                f"The log density was NaN at {undefined.sum():,} draws, such as "
                f"{target.space.describe(drawn.positions[undefined.argmax()])}; they weigh 0."
            )
        values, log_jacobian = target.space.natural(drawn.positions)
        n, top = len(log_weights), log_weights.max()
        return Weighted(
            values,
            log_weights,
            outputs=functools.partial(_outputs, compile=target.function.calling.compile),
            random=functools.partial(_generator, self.seed.spawn(1)[0]),
            log_proposal=drawn.proposal - log_jacobian,
            log_density=log_density_curve(target),
            angles=target.space.angles,
            missed=proposal.missed(n, float(top + np.log(np.exp(log_weights - top).mean()))),
            most_k=proposal.most_k,
            method=proposal.name,
            notes=notes,
            evaluations=n if self.n else proposal.evaluations + target.evaluations,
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
