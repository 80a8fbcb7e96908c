"""The update that draws a block from the user's own full conditional."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from fermiac.backends.plain import describe
from fermiac.errors import InputError
from fermiac.mcmc.gibbs.block import Block, count_evaluation
from fermiac.mcmc.gibbs.contradiction import contradiction
from fermiac.mcmc.gibbs.drawing import Drawing, values_by_name
from fermiac.mcmc.gibbs.sweep import State, Update
from fermiac.mcmc.move import Report
from fermiac.model.parameters import Floats
from fermiac.tracing.control import when
from fermiac.tracing.random import Generator


class Conditional(Update):
    """Each chain's `own` is whether it has drawn a value that is not allowed, and which."""

    def __init__(self, block: Block, function: Callable[..., Any]) -> None:
        super().__init__(block, "the conditional")
        self._parameters = parameters = block.space.parameters
        self._what = what = f"the conditional of {', '.join(block.names)}"
        self._drawing = Drawing(
            block.target,
            function,
            what,
            pick=lambda result: values_by_name(result, parameters, what),
            returns={name: np.zeros(p.shape) for name, p in parameters.items()},
        )

    def initial(self, chains: int) -> Any:
        shapes = {name: (chains, *p.shape) for name, p in self._parameters.items()}
        return np.zeros(chains, dtype=bool), {name: np.zeros(s) for name, s in shapes.items()}

    def apply(
        self, rng: Generator, density: Any, state: State, own: Any, tuning: Any
    ) -> tuple[State, Any, Report]:
        drawn = self._drawing(rng, state.values)
        values, coordinates, allowed = dict(state.values), dict(state.coordinates), np.True_
        for name, parameter in self._parameters.items():
            value = parameter.off_the_edge(drawn[name])
            values[name] = value.astype(values[name].dtype)
            coordinates[name] = np.ravel(parameter.unconstrain(value))
            allowed = allowed & np.isfinite(coordinates[name]).all()
        after = State(values, coordinates)
        if self.recorder:
            self.recorder.visit(after.position())
        count_evaluation(density)

        def note_fault(_: Any) -> Any:
            # One that was handed a bad value is not to blame.
            return np.isfinite(state.position()).all(), drawn

        return after, when(~allowed & ~own[0], note_fault, own), {}

    def inspect(self, own: Any) -> None:
        failed, values = own
        if failed.any():
            drawn = describe({name: x[failed.argmax()] for name, x in values.items()})
            kinds = ", ".join(map(repr, self._parameters.values()))
            raise InputError(f"{self._what} drew {drawn}, which is not inside {kinds}")

    def examine(self, positions: Floats, rng: np.random.Generator) -> str:
        # One that reads its own block is a transition, whose draws need not follow the density.
        if set(self._drawing.reads) & set(self.block.names) or not self.block.target.has_density:
            return ""
        if evidence := contradiction(self.block, self._drawing, positions, rng):
            raise InputError(
                f"{self._what} contradicts logp: {evidence}. Check both, and mind that NumPy "
                "takes a standard deviation, not a variance, and a scale, not a rate"
            )
        return ""
