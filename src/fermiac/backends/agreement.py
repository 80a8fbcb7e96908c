"""Ways to tell whether a compiled function gives what the user's own does."""

import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fermiac.backends.evaluator import evaluate
from fermiac.graph.program import seal
from fermiac.tracing.random import Generator
from fermiac.tracing.tracer import node_of
from fermiac.tracing.trees import leaves

COMPARED = 200  # draws from each of two distributions
_GREATEST_LEAD = 62  # Kolmogorov and Smirnov's statistic, in draws: by chance, once in 10^8


def flat(record: Any) -> NDArray[np.float64]:
    return np.concatenate([np.asarray(x, float).ravel() for x in leaves(record)])


def agree(a: NDArray[Any], b: NDArray[Any], allowed: Any) -> bool:
    with np.errstate(invalid="ignore"):
        return bool(((abs(a - b) <= allowed) | (a == b) | ~((a > -np.inf) | (b > -np.inf))).all())


def look_alike(ours: NDArray[Any], theirs: NDArray[Any]) -> bool:
    """Whether each column of two sets of `COMPARED` draws may have one distribution."""
    both = np.concatenate([ours, theirs]).astype(np.float32)  # so that rounding makes ties
    order = np.argsort(both, axis=0)
    lead = np.cumsum(np.where(order < COMPARED, 1, -1), axis=0)[:-1]
    both = np.take_along_axis(both, order, axis=0)
    return not (abs(lead[both[1:] > both[:-1]]) > _GREATEST_LEAD).any()


class Replay(np.random.Generator):
    """A NumPy generator that draws what a lane's traced generator would.

    It adds to `users` the packages that draw from it.
    """

    def __init__(self, users: set[str], counter: np.uint64, increment: np.uint64) -> None:
        super().__init__(np.random.SFC64(0))
        self._counter, self._increment, self._users = counter, increment, users

    def __getattribute__(self, name: str) -> Any:
        if not name.startswith("_"):
            self._users.add(str(sys._getframe(1).f_globals.get("__name__")).partition(".")[0])
        if name.startswith("_") or not hasattr(Generator, name):
            return super().__getattribute__(name)

        def draw(*args: Any, **kwargs: Any) -> Any:
            rng = Generator(self._counter, self._increment)
            result = (
                rng.permutation(*args) if name == "shuffle" else getattr(rng, name)(*args, **kwargs)
            )
            graph, data = seal([], [node_of(result), rng.counter.node])
            value, self._counter = (x[0] for x in evaluate(graph, [x[None] for x in data]))
            if name != "shuffle":
                return value.copy() if value.shape else value.item()
            args[0][:] = value
            return None

        return draw
