"""What a call of `sample` asks for, and the first two steps of its fit: starts and a sampler."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fermiac.backends.memory import require
from fermiac.backends.placement import off_the_gpu
from fermiac.errors import InputError
from fermiac.mcmc.default import default_method
from fermiac.mcmc.many_chains import Layout, default_chains
from fermiac.mcmc.method import Method
from fermiac.mcmc.rationing import searched
from fermiac.mcmc.sampler import Sampler
from fermiac.mcmc.settings.run import RUN
from fermiac.model.arguments import Seed, seed_sequence, whole_number
from fermiac.model.parameters import Floats
from fermiac.model.space import Space
from fermiac.model.target import Target
from fermiac.numerics.modes.starts import Starts, find_starts

_COPIES = 4  # of the draws: positions, values, and the scratch of joining and diagnosing them


@dataclass(frozen=True, eq=False)
class Request:
    """The arguments of `sample`, checked."""

    method: Method | None
    ess: float
    draws: int | None
    max_evaluations: int | None
    layout: Layout
    warmup: int | None
    thin: int
    given: Floats | None
    """The user's starts, as positions."""
    seed: np.random.SeedSequence
    has_seed: bool
    """Whether the user gave one."""
    chains_are_free: bool = False
    """Whether the number of chains was neither given nor implied, so that it may be lowered."""

    def with_chains(self, chains: int) -> Request:
        """For a stored run, which goes on with those that it has."""
        return replace(self, layout=replace(self.layout, chains=chains), chains_are_free=False)

    def allows_more_than(self, evaluations: int | None) -> bool:
        return evaluations is not None and (self.max_evaluations or math.inf) > evaluations

    def apply_limit(self, target: Target, sampler: Sampler | None = None) -> None:
        """From now on, the evaluations of these two count towards `max_evaluations`."""
        quota = target.quota
        quota.most = self.max_evaluations or math.inf
        quota.counted = lambda: target.evaluations + (sampler.evaluations if sampler else 0)
        if not target.function.compiled:  # a stored run's limit is on all its calls together
            quota.calls = quota.spent

    def search(self, target: Target) -> Starts:
        """Find the modes and the scales, and a start for each chain that takes part in warm-up."""
        self.apply_limit(target)
        chains, superchains = self._layout_for(target).chains, self.layout.superchains
        as_given = self.warmup == 0
        count = chains if as_given else max(chains, RUN.chains)
        shared = superchains and (self.given is None or len(self.given) <= superchains)
        rng = np.random.default_rng(self.stream(0))
        # The user's own method may need no gradient; if it does, a faulty one shows in the run.
        uses_gradient = self.method is None
        count = superchains if shared else count

        def search() -> Starts:
            given = self.given
            if given is not None and chains < self.layout.chains:
                given = _some_walkers(target, given, count)
            return find_starts(target, given, count, as_given, rng, uses_gradient)

        with off_the_gpu():
            starts = searched(search, target, count, rng) if self.max_evaluations else search()
        if target.function.compiled:  # until the run begins: a store's fingerprint isn't counted
            target.quota.most = math.inf
        if shared:
            rows = np.repeat(np.arange(superchains), chains // superchains)
            starts.positions = starts.positions[np.resize(rows, chains)]
        return starts

    def sampler(self, target: Target, starts: Starts, stream: tuple[int, ...] = (1,)) -> Sampler:
        """The chains of the user's method, or else of the one that suits the target."""
        method = self.method or default_method(target, starts)
        layout = self._layout_for(target, method)
        sampler = method.sampler(target, starts, layout.chains, self.stream(*stream))
        sampler.layout = layout
        return sampler

    def _layout_for(self, target: Target, method: Method | None = None) -> Layout:
        """R-hat needs each chain to be long, so where calls are costly the chains are few."""
        if target.function.compiled or not self.chains_are_free:
            return self.layout
        from fermiac.mcmc.fitted.sampler import Fitted

        if not (self.method is None or isinstance(self.method, Fitted)):
            return self.layout
        if not isinstance(method, Fitted):
            return Layout(RUN.chains)
        return Layout(next(count for ess, count in RUN.costly_chains if self.ess >= ess))

    def stream(self, *key: int) -> np.random.SeedSequence:
        """An independent child of the seed: 0 is the search's, and 1 the sampler's."""
        return np.random.SeedSequence(self.seed.entropy, spawn_key=(*self.seed.spawn_key, *key))


def _some_walkers(target: Target, given: Floats, count: int) -> Floats:
    """Evenly spaced rows, among which some have a density, without a call at all the others."""
    stride = -(-len(given) // count)
    if stride == 1 or np.isnan(given).any():
        return given[::stride]
    with target.probing():
        parts = (given[first::stride] for first in range(stride))
        return next((x for x in parts if np.isfinite(target.evaluate(x)).any()), given[::stride])


def checked_request(
    space: Space,
    method: Any,
    ess: Any,
    draws: Any,
    max_evaluations: Any,
    chains: Any,
    warmup: Any,
    thin: Any,
    start: Any,
    seed: Seed,
    device: str,
    is_stored: bool,
) -> Request:
    """Refuse bad arguments, and a run whose draws would not fit in memory."""
    if not (method is None or isinstance(method, Method)):
        raise InputError(
            f"method must be a method such as fm.NUTS() or fm.Metropolis(), not {method!r}"
        )
    if not (isinstance(ess, int | float | np.number) and 1 <= ess < np.inf):
        raise InputError(f"ess must be a number of 1 or more, not {ess!r}")
    given = None if start is None else space.given(start)
    chains_are_free = chains is None and draws is None and warmup != 0
    if chains is None:
        chains = max(
            default_chains(device, float(ess), space.dimension),
            0 if given is None else len(given),
            method.usual_chains(space) if method else 0,
        )
    request = Request(
        method,
        float(ess),
        None if draws is None else whole_number("draws", draws),
        None if max_evaluations is None else whole_number("max_evaluations", max_evaluations),
        layout := Layout.on(device, whole_number("chains", chains)),
        None if warmup is None else whole_number("warmup", warmup, least=0),
        whole_number("thin", thin),
        given,
        seed_sequence(seed),
        seed is not None,
        chains_are_free,
    )
    first = layout.chains * (RUN.first_short_draws if layout.superchains else RUN.first_draws.least)
    kept = layout.chains * request.draws if request.draws else max(2 * ess, first)
    kept = min(kept, first) if is_stored else kept
    require(
        8 * _COPIES * kept * (space.dimension + 4),
        f"keeping {kept:,.0f} draws",
        "Ask for fewer, or use thin=.",
    )
    return request
