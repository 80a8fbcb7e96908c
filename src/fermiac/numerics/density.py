"""What the optimisers and the search for modes need to know of a log density."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from fermiac.backends.kernel import Kernel
from fermiac.graph.gradient import NotDifferentiableError
from fermiac.model.budget import Budget
from fermiac.model.parameters import Floats
from fermiac.model.quota import Quota
from fermiac.numerics.optimisers.lbfgs import LBFGS
from fermiac.numerics.settings import NUMERICS
from fermiac.tracing.subroutine import Subroutine
from fermiac.tracing.tracer import Array

if TYPE_CHECKING:
    from fermiac.model.target import Target


@dataclass(eq=False)
class Density:
    """A log density of a vector, which need not be normalised. The first three fields suffice."""

    evaluate: Callable[[Floats], Floats]
    """Its value at each row."""
    budget: Budget
    limit: Floats
    """How far from 0 each coordinate may go. A limit under 1,000 marks a logarithmic scale."""
    with_gradient: Callable[[Array], tuple[Array, Array]] | None = None
    """Traced: its value and gradient at one position."""
    gradients: Callable[[Floats], Floats] | None = None
    """The gradient at each row, if that needs no more compiling."""
    count: Callable[[int], None] = lambda evaluations: None
    """Is told of the evaluations that were not made through `evaluate` or `gradients`."""
    noise: float = 0.0
    """The most that two evaluations at one point differ by."""
    free: NDArray[np.bool_] | bool = True
    """The coordinates that an optimiser may move: all but the integers."""
    quota: Quota = field(default_factory=Quota)
    """The user's limit. `evaluate` keeps to it; a compiled loop must be told to."""

    @staticmethod
    def of(target: Target) -> Density:
        def count(evaluations: int) -> None:
            target.evaluations += evaluations

        limit = np.where(target.space.transformed, NUMERICS.log_limit, NUMERICS.limit)
        density = Density(target.evaluate, target.budget, limit, count=count, noise=target.noise)
        density.free, density.quota = ~target.space.discrete, target.function.calling.quota
        if not target.why_no_gradient:
            density.with_gradient, density.gradients = target.with_gradient, target.gradients
        return density

    def differentiated(self, log_density: Callable[[Array], Array]) -> Density:
        """Take the gradient from a traced form of the density, if it has one. Returns `self`.

        One variable is maximised sooner without, since nothing need then be compiled.
        """
        if self.dimension > 1 and not self.budget.calls_python:
            try:
                both = Subroutine.of(log_density, np.zeros(self.dimension)).with_gradient()
            except NotDifferentiableError:
                return self
            self.with_gradient = both.inlined
        return self

    @property
    def dimension(self) -> int:
        return len(self.limit)

    @property
    def logarithmic(self) -> NDArray[np.bool_]:
        return self.limit < 1e3

    def values(self, positions: Floats) -> Floats:
        """At positions with any leading axes, with -inf in place of NaN or an overflow."""
        if not positions.size:
            return np.zeros(positions.shape[:-1])
        values = self.evaluate(positions.reshape(-1, self.dimension))
        return np.where(values < np.inf, values, -np.inf).reshape(positions.shape[:-1])

    def gradients_in_place_of(self, evaluations: int) -> Callable[[Floats], Floats] | None:
        """The gradient at each row, unless so many values would cost less than compiling it."""
        price = self.budget.with_overhead(NUMERICS.work_per_coordinate * self.dimension)
        both = self.with_gradient
        if both and not self.gradients and not price.affords(evaluations, NUMERICS.compilation):
            kernel = Kernel(lambda _, position, __: both(position)[1])
            self.gradients = lambda positions: kernel(None, positions)
        return self.gradients

    @functools.cached_property
    def lbfgs(self) -> LBFGS | None:
        """Kept here so that it is compiled once. None unless there is a compiled gradient."""
        if self.with_gradient is None or self.budget.calls_python:
            return None
        return LBFGS(self.with_gradient)
