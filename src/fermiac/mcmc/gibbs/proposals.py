"""Proposals that the user chooses, on the natural scale: a function, or a distribution."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from fermiac.backends.kernel import Kernel
from fermiac.errors import InputError
from fermiac.mcmc.gibbs.block import Block, Given, count_evaluation
from fermiac.mcmc.gibbs.drawing import Drawing, values_by_name
from fermiac.mcmc.gibbs.sweep import MoveUpdate
from fermiac.mcmc.kernels.metropolis import accept_or_stay, metropolis_test
from fermiac.mcmc.move import Chain, Move, Report
from fermiac.mcmc.settings.gibbs import GIBBS
from fermiac.model.parameters import Floats, Integer
from fermiac.model.returns import numbers
from fermiac.tracing.control import map_rows, when
from fermiac.tracing.distribution import Distribution, as_distribution
from fermiac.tracing.random import Generator
from fermiac.tracing.tracer import Array


class Proposing(Move, ABC):
    """The Hastings term is for the natural scale, so the Jacobians are taken out of the odds."""

    def __init__(self, block: Block) -> None:
        super().__init__(self._step, steps_per_draw=4)
        self.block = block

    @abstractmethod
    def propose(self, rng: Generator, values: dict[str, Array]) -> tuple[dict[str, Array], Array]:
        """Traced: the block's new values, and log q(here | there) - log q(there | here)."""

    def _step(
        self, rng: Generator, density: Any, chain: Chain, tuning: Any
    ) -> tuple[Chain, Report]:
        space, given = self.block.space, density
        assert isinstance(given, Given)
        values, log_jacobian = space.constrain(chain.position)
        proposed, log_ratio = self.propose(rng, given.values | values)
        parts = []
        for name, parameter in space.parameters.items():
            part = np.ravel(parameter.unconstrain(proposed[name]))
            # A round trip would move a value that stays by a rounding error.
            stays = (proposed[name] == values[name]).all()
            parts.append(np.where(stays, chain.position[space.slices[name]], part))
        position = np.concatenate(parts)

        def test(_: Any) -> tuple[Chain, Array]:
            ratio = log_ratio + log_jacobian - space.constrain(position)[1]
            return accept_or_stay(rng, density, chain, position, ratio)

        allowed = np.isfinite(position).all()
        when(~allowed, lambda _: count_evaluation(given.whole), None)
        after, chance = when(allowed, test, (chain, 0.0))
        return after, {"acceptance_rate": chance}


class OwnProposal(Proposing):
    def __init__(self, block: Block, function: Callable[..., Any]) -> None:
        super().__init__(block)
        kinds = block.space.parameters
        values = {name: (np.zeros(p.shape), False) for name, p in kinds.items()}
        self._drawing = Drawing(block.target, function, "the proposal", self._pick, (values, 0.0))

    def _pick(self, result: Any) -> Any:
        """Each value with whether it was proposed, since a dict may leave some out."""
        kinds = self.block.space.parameters
        if type(result) is float and math.isnan(result):
            result = result, result
        if not (isinstance(result, tuple) and len(result) == 2):
            raise InputError(
                "the proposal must return the new point and log q(x | y) - log q(y | x), which "
                "is 0 if it is symmetric, as in (x + rng.normal(), 0)"
            )
        point, log_ratio = result
        named = kinds
        if isinstance(point, Mapping):
            if unknown := [name for name in point if name not in kinds]:
                raise InputError(
                    f"the proposal gives {unknown[0]!r}; it may move {', '.join(kinds)}"
                )
            named = {name: kinds[name] for name in point}
        given = values_by_name(point, named, "the proposal")
        values = {n: (given.get(n, np.zeros(p.shape)), n in given) for n, p in kinds.items()}
        return values, numbers(log_ratio, "the proposal").sum()

    def propose(self, rng: Generator, values: dict[str, Array]) -> tuple[dict[str, Array], Array]:
        pairs, log_ratio = self._drawing(rng, values)
        return {n: np.where(given, x, values[n]) for n, (x, given) in pairs.items()}, log_ratio


class Independent(Proposing):
    """One distribution of all the block's entries in order, or of each; or one by name."""

    def __init__(self, block: Block, proposal: Any) -> None:
        super().__init__(block)
        kinds = block.space.parameters
        self._laws: dict[tuple[str, ...], Distribution]
        if isinstance(proposal, Mapping) and set(proposal) != set(kinds):
            raise InputError(f"the proposal needs a distribution for each of {', '.join(kinds)}")
        if isinstance(proposal, Mapping):
            self._laws = {(name,): as_distribution(proposal[name], "proposal") for name in kinds}
        elif (law := as_distribution(proposal, "proposal")).shape:
            self._laws = {block.names: law}
        else:
            self._laws = {(name,): law for name in kinds}
        for names, law in self._laws.items():
            self._check(names, law)
            if not law.compiled:
                block.target.uncompiled_helper = "The proposal runs uncompiled."

    def _check(self, names: tuple[str, ...], law: Distribution) -> None:
        kinds = [self.block.space.parameters[name] for name in names]
        entries, listed = sum(math.prod(p.shape) for p in kinds), ", ".join(names)
        if law.shape and math.prod(law.shape) != entries:
            raise InputError(
                f"the proposal draws the shape {law.shape}, for {entries} entries in {listed}"
            )
        if any(law.discrete != isinstance(p, Integer) for p in kinds):
            raise InputError(
                f"the proposal for {listed} must be discrete for integers and continuous for the "
                "rest; it may be a dict with a distribution for each name"
            )
        if not law.shape and entries != kinds[0].size:
            raise InputError(
                f"independent entries are never inside {kinds[0]!r}; {listed} needs a proposal of "
                "the whole value, such as scipy.stats.dirichlet or wishart"
            )

    def propose(self, rng: Generator, values: dict[str, Array]) -> tuple[dict[str, Array], Array]:
        proposed: dict[str, Array] = {}
        log_ratio: Array = 0
        for names, law in self._laws.items():
            here = np.concatenate([np.ravel(values[name]) for name in names])
            if law.shape:
                here, there = here.reshape(law.shape), law.draw(rng)
            else:
                there = _draws(rng, law, len(here))
            back = np.sum(law.log_density(here))
            # A chain that starts where nothing is proposed takes any way out.
            log_ratio = log_ratio + np.where(back == -np.inf, np.inf, back)
            log_ratio = log_ratio - np.sum(law.log_density(there))
            proposed |= self._split(names, np.ravel(there).astype(float))
        return proposed, log_ratio

    def _split(self, names: tuple[str, ...], entries: Array) -> dict[str, Array]:
        parts, start = {}, 0
        for name in names:
            shape = self.block.space.parameters[name].shape
            parts[name] = entries[start : start + math.prod(shape)].reshape(shape)
            start += math.prod(shape)
        return parts

    def _log_proposal(self, _: None, position: Array, __: None) -> Array:
        """Traced: the proposal's density on the unconstrained scale."""
        values, total = self.block.space.constrain(position)
        for names, law in self._laws.items():
            here = np.concatenate([np.ravel(values[name]) for name in names])
            total = total + np.sum(law.log_density(here.reshape(law.shape or here.shape)))
        return total

    def uncovered(self, positions: Floats, rng: np.random.Generator) -> str:
        """Chains never see mass that is hardly ever proposed, so random walks look for some."""
        target, place, space = self.block.target, self.block.coordinates, self.block.space
        count = target.budget.evaluations(GIBBS.search_walks)
        here = np.resize(positions, (count, positions.shape[1]))
        log_ps, log_proposal = target.evaluate(here), Kernel(self._log_proposal)
        first, usual = here.copy(), log_ps - log_proposal(None, here[:, place])
        spread = here[:, place].std(axis=0)
        spread = np.where(spread > 0, spread, 1.0) + space.discrete
        for _ in range(16):
            step = spread * rng.standard_normal((count, len(place))) / len(place) ** 0.5
            step *= np.exp(rng.uniform(-1, 2.5, (count, 1)))
            there = here.copy()
            there[:, place] += np.where(space.discrete, np.rint(step), step)
            above = target.evaluate(there)
            taken = metropolis_test(rng, above - log_ps)[0]
            here[taken], log_ps[taken] = there[taken], above[taken]
        excess = log_ps - log_proposal(None, here[:, place]) - usual
        if (missed := excess > math.log(GIBBS.unreached)).sum() < max(GIBBS.missable * count, 3):
            return ""
        nearest = here[missed][abs(here - first)[missed].sum(axis=1).argmin()]
        return (
            f"The proposal hardly ever draws points such as {target.space.describe(nearest)}, "
            f"which hold about {missed.mean():.1%} of the mass or more. Give it heavier tails."
        )


def _draws(rng: Generator, law: Distribution, count: int) -> Array:
    return law.draw(rng)[None] if count == 1 else map_rows(lambda _: law.draw(rng), np.zeros(count))


class ProposalUpdate(MoveUpdate):
    def __init__(self, block: Block, proposal: Any) -> None:
        is_function = callable(proposal) and not any(
            hasattr(proposal, name) for name in ("rvs", "sample", "resample")
        )
        move = OwnProposal(block, proposal) if is_function else Independent(block, proposal)
        super().__init__(block, move, "Metropolis")

    def examine(self, positions: Floats, rng: np.random.Generator) -> str:
        if not isinstance(self.move, Independent):
            return ""
        with self.block.target.probing(), np.errstate(all="ignore"):
            return self.move.uncovered(positions, rng)
