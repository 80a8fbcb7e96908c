"""Ways to tell whether a compiled function gives what the user's own does."""

import functools
import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fermiac.backends.evaluator import Evaluator
from fermiac.graph.nodes import UINT, placeholder
from fermiac.graph.program import seal
from fermiac.tracing.random import Generator
from fermiac.tracing.tracer import Tracer, node_of
from fermiac.tracing.trees import leaves

_MOST_REPLAYED = 100_000  # draws; a few seconds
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

    NumPy still judges the arguments, and chooses the type of each draw. It adds to `users` the
    packages that draw from it.
    """

    class TooLong(BaseException):
        """A replay is far slower than NumPy, so a very long one is given up."""

    def __init__(self, users: set[str], counter: np.uint64, increment: np.uint64) -> None:
        super().__init__(np.random.SFC64(0))
        self._counter, self._increment, self._users = counter, increment, users
        self._numpy, self._left = np.random.default_rng(0), _MOST_REPLAYED

    def __getattribute__(self, name: str) -> Any:
        if not name.startswith("_"):
            self._users.add(str(sys._getframe(1).f_globals.get("__name__")).partition(".")[0])
        if name.startswith("_") or not hasattr(Generator, name):
            return super().__getattribute__(name)
        return functools.partial(self._draw, name)

    def _draw(self, name: str, *args: Any, out: Any = None, **kwargs: Any) -> Any:
        self._left -= 1
        if self._left < 0:
            raise Replay.TooLong
        if name == "shuffle":
            args[0][:] = self._draw("permutation", *args, **kwargs)
            return None
        kwargs |= {} if out is None else {"size": out.shape}
        like = getattr(self._numpy, name)(*args, **kwargs)
        floats = [x for x in args if isinstance(x, float)]
        form = name, tuple(float if isinstance(x, float) else x for x in args), (*kwargs.items(),)
        is_plain = all(type(x) in (type, int, bool, str) for x in (*form[1], *kwargs.values()))
        evaluator, data = (_drawing if is_plain else _drawing.__wrapped__)(*form)
        batches = [np.asarray(x)[None] for x in (self._counter, self._increment, *floats, *data)]
        value, self._counter = (x[0] for x in evaluator(batches))
        if out is not None:
            out[...] = value
            return out
        return value.astype(like.dtype) if isinstance(like, np.ndarray) else type(like)(value)


@functools.lru_cache(64, typed=True)
def _drawing(name: str, args: tuple[Any, ...], kwargs: Any) -> tuple[Evaluator, list[Any]]:
    """One draw as a function of the generator's state, and of the arguments marked `float`."""
    state = [placeholder((), UINT) for _ in range(2)]
    given = {i: placeholder() for i, x in enumerate(args) if x is float}
    rng = Generator(*map(Tracer, state))
    args = tuple(Tracer(given[i]) if i in given else x for i, x in enumerate(args))
    result = getattr(rng, name)(*args, **dict(kwargs))
    graph, data = seal([*state, *given.values()], [node_of(result), rng.counter.node])
    return Evaluator(graph), data
