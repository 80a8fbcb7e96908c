"""A set of running chains, as the loop that decides when to stop sees them."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple

import numpy as np

from fermiac.mcmc.adaptation.convergence import have_mixed
from fermiac.mcmc.adaptation.warm_up import Stage, WarmUp, listed, span_of
from fermiac.mcmc.many_chains import Layout
from fermiac.mcmc.move import Chunk
from fermiac.mcmc.settings.kernels import KERNELS
from fermiac.model.parameters import Floats
from fermiac.model.state import Stateful
from fermiac.model.target import Target
from fermiac.results.estimate import Estimate
from fermiac.tracing.control import Cell, select, when
from fermiac.tracing.tracer import Array


class Sampler(Stateful, ABC):
    """Chains that can be warmed up and advanced.

    A subclass writes `advance`, and lists in `checkpointed` each attribute that changes as it runs.

    Parameters
    ----------
    name : str
        For ``draws.method``.
    target : Target
        As `Method.sampler` was given it.
    chains : int
        How many chains `advance` returns.

    Examples
    --------
    >>> import numpy as np
    >>> from fermiac.extend import Chunk, Sampler
    >>> class ExactNormal(Sampler):
    ...     checkpointed = ("rng",)
    ...     def __init__(self, target, chains, seed):
    ...         super().__init__("Exact", target, chains)
    ...         self.rng = np.random.default_rng(seed)
    ...     def advance(self, count, thin):
    ...         x = self.rng.normal(size=(self.chains, self.target.space.dimension))
    ...         return Chunk(x[:, None], self.evaluate(x)[:, None], {})
    """

    weighs_modes = False
    """Whether its own `shortfall` judges the weights of the modes."""
    has_funnel = False
    """Whether warm-up has found one."""
    checkpointed: ClassVar[tuple[str, ...]] = (
        "notes",
        "evaluations",
        "steps_per_draw",
        "nan_at",
        "nan_gradient_at",
        "_nan_gradient_log_density",
        "warming",
    )

    def __init__(self, name: str, target: Target, chains: int) -> None:
        self.name, self.target, self.chains = name, target, chains
        self.layout = Layout(chains)
        """`sample` sets it once the sampler is built."""
        self.notes: list[str] = []
        """What was done, for the summary."""
        self.evaluations = 0
        self.budget = target.budget
        """The price of one evaluation, with the sampler's own work for it."""
        self.steps_per_draw = 1
        """Roughly how many steps make a fresh draw."""
        self.warming = WarmUp()
        self.walls = 0
        """How many evaluations found no density, in the last chunk."""
        self.nan_at: Floats | None = None
        """A position at which the density was NaN."""
        self.nan_gradient_at: Floats | None = None
        """Of those at which the density was finite and its gradient not, the most probable."""
        self._nan_gradient_log_density = -np.inf

    def stages(self, length: int | None) -> list[Stage]:
        """A warm-up of that many steps, or of as many as it takes, that ends with tuning frozen.

        This one tunes nothing: it only discards draws.
        """
        if length is not None:
            return [Stage(listed([span_of(length, self.steps_per_draw)] if length else []))]
        steps = self.steps_per_draw
        spans = [
            span_of(draws * steps, steps) for draws in KERNELS.windows[len(KERNELS.early_depths) :]
        ]
        evaluations = self.budget.scaled(self.layout.scale).evaluations(KERNELS.warm_up)
        return [Stage(listed(spans), have_mixed, evaluations)]

    def warm_up(self, length: int | None, progress: Callable[[int], None]) -> None:
        """Go through the `stages`, or through what is left of them if restored in mid-way."""
        self.warming.run(self, self.stages(length), progress)

    @abstractmethod
    def advance(self, count: int, thin: int) -> Chunk:
        """Make the next draws.

        It returns within a fraction of a second where it can, and how it divides a run between
        calls doesn't change the draws.

        Parameters
        ----------
        count : int
            The most draws for each chain. It makes at least one.
        thin : int
            Each draw is the last of this many steps.

        Returns
        -------
        Chunk
        """

    def evaluate(self, positions: Floats) -> Floats:
        """The log density, from plain NumPy. It counts as the sampler's own work.

        Parameters
        ----------
        positions : array of shape (points, dimension)
            On the unconstrained scale.

        Returns
        -------
        array of shape (points,)
            Finite or -inf, which stands for NaN too.
        """
        values = self.target.evaluate(positions)
        self.target.evaluations -= len(positions)
        self.evaluations += len(positions)
        if (nans := np.isnan(values)).any():
            self.nan_at = positions[nans][0]
        return np.where(values < np.inf, values, -np.inf)

    def prepare_retry(self, diverged: bool) -> str:
        """After a failed run: get ready for a surer one, and say how; or return "" if it can't."""
        return ""

    def log_evidence(self) -> Estimate | None:
        return None

    def shortfall(self, draws: Chunk, goal: float) -> list[tuple[float, str]]:
        """Faults that a longer run may mend, each after the factor by which it must grow."""
        return []

    def path(self) -> Floats | None:
        """The positions after each single update, by chain and step, if they were recorded."""
        return None

    def may_miss_a_neck(self) -> bool:
        """Whether the chains could all stay out of a funnel's neck and show no sign of it."""
        return False

    def problems(self) -> list[str]:
        """Faults that only the method can see, in plain sentences."""
        return []

    def new_log(self, lanes: int) -> Log:
        counts, positions = np.zeros(lanes, int), np.zeros((lanes, self.target.space.dimension))
        best = np.full(lanes, self._nan_gradient_log_density)
        return Log(counts, counts, np.zeros(lanes), positions, best, positions)

    def read_log(self, log: Log) -> None:
        self.evaluations += int(log.evaluations.sum())
        self.walls = int(log.walls.sum())
        self.target.refuse_infinity(log.odd_position, log.odd_value)
        # A point that is itself not finite is the sampler's own overflow.
        nans = log.odd_position[np.isnan(log.odd_value) & np.isfinite(log.odd_position).all(axis=1)]
        if len(nans):
            self.nan_at = nans[abs(nans).max(axis=1).argmin()]
        best = log.nan_gradient_value.argmax()
        if log.nan_gradient_value[best] > self._nan_gradient_log_density:
            self._nan_gradient_log_density = float(log.nan_gradient_value[best])
            self.nan_gradient_at = log.nan_gradient_position[best].copy()


class Log(NamedTuple):
    """What one lane has seen of the density."""

    evaluations: Any
    walls: Any
    odd_value: Any
    """The last NaN or +inf that the density gave, if any."""
    odd_position: Any
    nan_gradient_value: Any
    """The highest log density at which the gradient was NaN or infinite."""
    nan_gradient_position: Any


def is_unusable(vector: Array) -> Array:
    """Traced: whether an entry is NaN or infinite. A sum is the cheapest way to tell."""
    return ~np.isfinite(vector.sum())


class Logged(Cell):
    """The target as moves see it: NaN and +inf count as -inf. Keep it `ambient` while in use."""

    def __init__(self, target: Target, log: Log) -> None:
        super().__init__(log)
        self._target = target

    def log_density(self, position: Array) -> Array:
        return self._noted(position, self._target.log_density(position))

    def with_gradient(self, position: Array) -> tuple[Array, Array]:
        value, gradient = self._target.with_gradient(position)
        return self._noted(position, value, gradient), gradient

    def note_gradient(self, position: Array, value: Array, gradient: Array) -> None:
        log = self.value
        faulty = is_unusable(gradient) & (value > log.nan_gradient_value) & (value < np.inf)
        value, position = select(faulty, (value, position), log[4:])
        self.value = log._replace(nan_gradient_value=value, nan_gradient_position=position)

    def _noted(self, position: Array, value: Array, gradient: Array = None) -> Array:
        def note(_: None) -> None:
            odd = (value, position)
            if gradient is not None:
                self.note_gradient(position, value, gradient)
                odd = select(finite, self.value[2:4], odd)
            self.value = self.value._replace(odd_value=odd[0], odd_position=odd[1])

        finite, is_odd = np.isfinite(value), ~(value < np.inf)
        when(is_odd if gradient is None else is_odd | (finite & is_unusable(gradient)), note, None)
        log = self.value
        self.value = Log(log.evaluations + 1, log.walls + ~finite, *log[2:])
        return np.where(finite, value, -np.inf)
