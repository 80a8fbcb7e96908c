"""Some of a model's parameters, and their density when all the others are held fixed."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fermiac.graph.gradient import NotDifferentiableError
from fermiac.graph.nodes import FLOAT, INT, Node, const, placeholder
from fermiac.graph.program import ancestors, freeze
from fermiac.graph.squares import compress_squares
from fermiac.mcmc.gibbs.colouring import Colouring, colouring
from fermiac.mcmc.gibbs.terms import changing_terms, dependents, total
from fermiac.mcmc.sampler import Logged, is_unusable
from fermiac.model.budget import Budget
from fermiac.model.parameters import Integer
from fermiac.model.space import Space
from fermiac.model.target import Target
from fermiac.tracing.control import when
from fermiac.tracing.subroutine import Subroutine
from fermiac.tracing.tracer import Array, Tracer, node_of


def has_terms(target: Target) -> bool:
    """Whether the density's graph shows its terms, as a call into Python does not."""
    return not target.function.budget.calls_python


class Block:
    """Its position is that of a `space` of its own parameters alone."""

    def __init__(self, target: Target, names: Sequence[str]) -> None:
        whole = target.space
        self.target, self.names = target, tuple(names)
        self.space = Space({name: whole.parameters[name] for name in names})
        self.space.named = whole.named
        everywhere = np.arange(whole.dimension)
        self.coordinates = np.concatenate([everywhere[whole.slices[name]] for name in names])
        """Where its own lie in the whole position."""
        self.is_pruned = has_terms(target)
        self._position = placeholder((self.space.dimension,))
        self._others = {
            name: placeholder(parameter.shape, INT if isinstance(parameter, Integer) else FLOAT)
            for name, parameter in whole.parameters.items()
            if name not in names
        }

    @functools.cached_property
    def _log_density(self) -> Node:
        own, log_jacobian = self.space.constrain(Tracer(self._position))
        values = own | {name: Tracer(node) for name, node in self._others.items()}
        return node_of(self.target.function.inlined(self.space.point(values)) + log_jacobian)

    @functools.cached_property
    def joint(self) -> _Staged:
        """The terms that the block can change, added up."""
        [value] = compress_squares([total(changing_terms(self._log_density, self._position))])
        return _Staged(value, [self._position], self._others)

    @functools.cached_property
    def _colouring(self) -> Colouring | None:
        if not self.is_pruned or self.space.dimension == 1:
            return None
        terms = changing_terms(self._log_density, self._position, open_loops=True)
        return colouring(terms, self._position) if terms else None

    @property
    def colours(self) -> NDArray[Any] | None:
        """For each coordinate, if many at a time are independent given the rest."""
        return self._colouring.colours if self._colouring else None

    @functools.cached_property
    def coloured(self) -> _Staged:
        """Each coordinate's own terms, for those of one colour."""
        assert self._colouring
        colour = placeholder((), INT)
        return _Staged(
            self._colouring.by_coordinate(colour), [self._position, colour], self._others
        )

    @property
    def budget(self) -> Budget:
        """The price of one evaluation, of its own terms alone if it `is_pruned`."""
        return Budget.of(self.joint.each_time.graph) if self.is_pruned else self.target.budget

    @property
    def has_gradient(self) -> bool:
        if not self.is_pruned:
            return not self.target.why_no_gradient
        try:
            self.joint.each_time.with_gradient()
        except NotDifferentiableError:
            return False
        return True


class _Staged:
    """A function in two parts: what the other parameters fix is worked out only once."""

    def __init__(self, value: Node, inputs: list[Node], others: dict[str, Node]) -> None:
        moving = dependents([value], inputs)
        fixed = dependents([value], others.values()) - moving
        handed = [x for x in ancestors([value], fixed.__contains__) if x in fixed]
        self._names = list(others)
        self._once = _subroutine(list(others.values()), handed, (0,) * len(handed))
        self.each_time = _subroutine([*inputs, *handed], [value], 0)

    def fixed(self, values: dict[str, Array]) -> tuple[Array, ...]:
        return self._once(*(values[name] for name in self._names)) if self._once.structure else ()


def _subroutine(inputs: list[Node], outputs: list[Node], structure: Any) -> Subroutine:
    graph, data = freeze(inputs, outputs)
    return Subroutine(graph, tuple(map(const, data)), structure)


class Given:
    """Traced: a block's `Density`, up to a constant, when the others have these `values`.

    `whole_position` puts a position of the block among the others' coordinates.
    """

    def __init__(
        self,
        block: Block,
        values: dict[str, Array],
        whole: Logged,
        whole_position: Callable[[Array], Array],
        by_colour: bool,
    ) -> None:
        self.values, self.whole_position = values, whole_position
        self._block, self.whole = block, whole
        if block.is_pruned:
            staged = block.coloured if by_colour else block.joint
            self._function, self._fixed = staged.each_time, staged.fixed(values)

    def log_density(self, position: Array) -> Array:
        if not self._block.is_pruned:
            return self.whole.log_density(self.whole_position(position))
        return self._noted(position, self._function(position, self._fixed))

    def with_gradient(self, position: Array) -> tuple[Array, Array]:
        if not (self._block.is_pruned and self._block.has_gradient):
            value, gradient = self.whole.with_gradient(self.whole_position(position))
            return value, gradient[self._block.coordinates]
        value, gradient = self._function.with_gradient()(position, self._fixed)
        return self._noted(position, value, gradient), gradient

    def by_coordinate(self, position: Array, colour: Array) -> Array:
        """The log density of each coordinate of that colour. The other entries mean nothing."""
        return self._noted(position, self._function(position, colour, self._fixed))

    def _noted(self, position: Array, value: Array, gradient: Array = None) -> Array:
        def look_at_the_whole(_: None) -> None:
            there = self.whole_position(position)
            log_density = self.whole.log_density(there)
            if gradient is not None:
                self.whole.note_gradient(there, log_density, gradient)

        # NaN and +inf are reported to the user, so they must be those of the function as written.
        odd = ~(value.sum() < np.inf)
        if gradient is not None:
            odd |= is_unusable(gradient) & (value > -np.inf)
        when(odd, look_at_the_whole, None)
        finite = np.isfinite(value)
        count_evaluation(self.whole, walls=0 if value.shape else ~finite)
        return np.where(finite, value, -np.inf)


def count_evaluation(density: Logged, walls: Array = 0) -> None:
    """Traced: count work that stands in for one evaluation."""
    log = density.value
    density.value = log._replace(evaluations=log.evaluations + 1, walls=log.walls + walls)
