"""The entries of a draw whose size isn't known, one at a time.

They are the numbers that the same draw gives for a fixed size, so a replay can't tell the two
apart. A draw has *stages*, such as the two gammas of a beta, and each stage takes its stretch of
the stream for all the entries before the next begins.
"""

from collections.abc import Callable
from typing import Any

from fermiac.graph.arithmetic import maximum, where
from fermiac.graph.arrays import reshape
from fermiac.graph.nodes import UINT, Node, Shape, cast
from fermiac.tracing.random import loops
from fermiac.tracing.random.bits import Stream
from fermiac.tracing.random.generator import Generator
from fermiac.tracing.tracer import Array, Tracer, UntraceableError

_FIXED = (Stream.uniform, Stream.exponential, Stream.below)


class _Words(Stream):
    """A stream whose every word comes from a stage of its own."""

    def __init__(self, next_word: Callable[[], Node]) -> None:
        self._next_word = next_word

    def words(self, shape: Shape = ()) -> Node:
        return reshape(self._next_word(), shape)


class Entry(Generator):
    """Asked for a single number, it gives entry `index` of a draw of `size` numbers.

    `cursor(k)` is an array that holds the counter for stage k. A stage of rejections moves it on,
    and so must be asked for its entries in turn.
    """

    def __init__(
        self, increment: Node, size: Node, index: Node, cursor: Callable[[int], Array], varied: bool
    ) -> None:
        self._increment, self._size, self._index, self._cursor = increment, size, index, cursor
        self._varied = varied  # whether the parameters differ between entries
        self.stages: list[Node | None] = []
        """The number of words that each has taken, or None if it takes them as it needs them."""

    def _stage(self, words: Node | None) -> Array:
        self.stages.append(words)
        return self._cursor(len(self.stages) - 1)

    def _stream(self, words: Node, index: Node) -> Stream:
        start = self._stage(words)[0].node
        return Stream(start + cast(index, UINT) * self._increment, self._increment)

    def _in_turn(self, draw: Callable[..., Any], *args: Any) -> Any:
        cursor = self._stage(None)
        stream = Stream(cursor[0].node, self._increment)
        result = draw(stream, *args)
        cursor[0] = Tracer(stream.counter)
        return result

    def _advance(self, draw: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        if draw in _FIXED:
            return draw(_Words(lambda: self._stream(self._size, self._index).words()), *args)
        if draw is Stream.normal:
            pairs = maximum((self._size + 1) >> 1, 1)
            is_cosine = self._index < pairs
            pair = where(is_cosine, self._index, self._index - pairs)
            both = _Words(lambda: self._stream(pairs, pair).words()).normal_pairs()
            return reshape(where(is_cosine, *both), *args)
        if draw is not loops.gamma:
            return self._in_turn(draw, *args)
        if self._varied:  # every entry takes a further word if the shape of any is small
            raise UntraceableError("a random number of gammas can't each have their own shape")
        return self._in_turn(loops.gamma_factor, *args), self._in_turn(loops.gamma_exponent, *args)
