"""The variates that need a loop: gamma, von Mises, Zipf, Poisson and binomial.

Lanes gain nothing from a squeeze that only some of them pass, so each attempt runs the full test.
Every loop goes on while a comparison is true, and so ends on NaN.
"""

import math
from collections.abc import Callable, Sequence

import numpy as np

from fermiac.graph.arithmetic import minimum, sqrt, where
from fermiac.graph.arrays import empty, gather, reduce, reshape, row, with_row, zeros
from fermiac.graph.control import scan, when, while_loop
from fermiac.graph.maths.exponential import exp, log, log1p
from fermiac.graph.maths.trigonometric import cospi, sinpi
from fermiac.graph.nodes import (
    FLOAT,
    INT,
    Node,
    Operand,
    Shape,
    broadcast,
    cast,
    const,
    elementwise,
)
from fermiac.tracing.random.bits import Stream

LARGEST_MEAN = 2.0**63 - 10 * 2.0**31.5  # of a count that fits an int64; NumPy's limit
_BEYOND_INT64 = 2.0**63
_SEARCHED_BELOW = 10.0  # counts of a smaller mean are found by walking up from zero
_NEGLIGIBLE = 1e-18  # rounding can leave a walk with probability to spare; it stops here
_HAT_MARGIN = 1.01  # Hörmann's rounded constants leave the hat a little too low for some means
_HALF_LOG_2PI = 0.5 * math.log(2 * math.pi)
_STIRLING_ERRORS = np.array(
    [math.lgamma(x) - (x - 0.5) * math.log(x) + x - _HALF_LOG_2PI for x in range(1, 17)]
)


def _floor(x: Operand) -> Node:
    return elementwise("floor", x)


def _expm1(x: Operand) -> Node:
    return elementwise("expm1", x)


def _each(
    stream: Stream, draw: Callable[..., Node], shape: Shape, dtype: str, *parameters: Node
) -> Node:
    """`draw(stream, *scalars)` for one entry after another, so that none waits for the rest."""
    count = math.prod(shape)
    if count == 0:
        return empty(shape, dtype)
    flat = [
        reshape(x, ()) if x.size == 1 else reshape(broadcast(x, shape), (count,))
        for x in parameters
    ]
    if count == 1:
        return reshape(draw(stream, *flat), shape)

    def step(i: Node, state: list[Node]) -> list[Node]:
        inner = Stream(state[0], stream.increment)
        value = draw(inner, *(row(x, i) if x.shape else x for x in flat))
        return [inner.counter, with_row(state[1], i, value)]

    stream.counter, values = scan(count, step, [stream.counter, empty((count,), dtype)])
    return reshape(values, shape)


def _while(start: Node, body: Callable[..., Sequence[Node]], *state: Operand) -> Sequence[Operand]:
    """`while_loop` over `body(*state)`, left out if it is known never to start."""
    if start.op == "const" and not start.attrs[0]:
        return state
    return while_loop(start, lambda _, carried: body(*carried), state)


def _until_accepted(
    stream: Stream, attempt: Callable[[Stream], tuple[Node, Node]], start: Node, unused: Operand
) -> Node:
    """The first value of `value, rejected = attempt(stream)` that stands, in lanes that start."""

    def step(counter: Node, _: Node) -> list[Node]:
        inner = Stream(counter, stream.increment)
        value, rejected = attempt(inner)
        return [rejected, inner.counter, value]

    counter, value = _while(start, step, stream.counter, unused)
    stream.counter = cast(counter, stream.counter.dtype)
    return cast(value, FLOAT)


def gamma(stream: Stream, shape: Shape, a: Node) -> tuple[Node, Node]:
    """A gamma variate as `factor * exp(exponent)`, since a tiny shape's would underflow."""
    factor = gamma_factor(stream, shape, a)
    return factor, gamma_exponent(stream, shape, a) if factor.size else factor


def gamma_factor(stream: Stream, shape: Shape, a: Node) -> Node:
    return _each(stream, _marsaglia_tsang, shape, FLOAT, where(a < 1, a + 1, a))


def gamma_exponent(stream: Stream, shape: Shape, a: Node) -> Node:
    small = a < 1

    def lower(state: list[Node]) -> list[Node]:
        inner = Stream(state[0], stream.increment)
        exponent = where(small, -inner.exponential(shape) / a, 0.0)
        return [inner.counter, exponent]

    stream.counter, exponent = when(reduce("sum", small), lower, [stream.counter, zeros(shape)])
    return exponent


def _marsaglia_tsang(stream: Stream, a: Node) -> Node:
    """Marsaglia and Tsang 2000, "A simple method for generating gamma variables"; a >= 1."""
    d = a - 1 / 3
    c = 1.0 / sqrt(9.0 * d)

    def attempt(stream: Stream) -> tuple[Node, Node]:
        t = c * stream.normal()
        square = t * t
        # What is left of log(1 + t) after three terms; the series keeps a huge shape exact.
        rest = log1p(t) - t + square * (0.5 - t * (1 / 3))
        rest = where(square < 1e-10, square * square * (0.2 * t - 0.25), rest)
        return t, (t <= -1.0) | (log(stream.uniform()) > 3.0 * d * rest)

    t = _until_accepted(stream, attempt, const(True), 0.0)
    return d * ((1.0 + t) * (1.0 + t) * (1.0 + t))


def von_mises(stream: Stream, shape: Shape, kappa: Node) -> Node:
    return _each(stream, _best_fisher, shape, FLOAT, kappa)


def _best_fisher(stream: Stream, kappa: Node) -> Node:
    """Best and Fisher 1979, in half angles so that nothing cancels; s is their 1 / r."""
    root = sqrt(1.0 + 4.0 * kappa * kappa)
    s, rest = 2.0 * kappa / (1.0 + root), (1.0 + 1.0 / (root + 2.0 * kappa)) / (1.0 + root)

    def attempt(stream: Stream) -> tuple[Node, Node]:
        u = stream.uniform() - 0.5
        cosine = cospi(u)
        c = 1.0 / (rest + 2.0 * s * cosine * cosine)
        return sinpi(u) / cosine, log(stream.uniform() / c) > 1.0 - c

    tangent = _until_accepted(stream, attempt, const(True), 0.0)
    return 2.0 * elementwise("arctan", sqrt(rest / (1.0 + s)) * tangent)


def zipf(stream: Stream, shape: Shape, a: Node) -> Node:
    return _each(stream, _devroye, shape, INT, a)


def _devroye(stream: Stream, a: Node) -> Node:
    """Devroye 1986, section X.6.1. As in NumPy, a draw too big for an int64 is rejected."""
    power = a - 1.0
    reach, highest = -_expm1(-power * math.log(_BEYOND_INT64)), -_expm1(-power * math.log(2))

    def attempt(stream: Stream) -> tuple[Node, Node]:
        k = _floor(exp(-log1p(-reach * stream.uniform()) / power))
        share = -k * _expm1(-power * log1p(1.0 / k))
        return k, (stream.uniform() * share > highest) | (k >= _BEYOND_INT64)

    return cast(_until_accepted(stream, attempt, a > 1.0, 1.0), INT)


def _walk(stream: Stream, start: Node, first: Node, ratio: Callable[[Node], Node]) -> Node:
    """Inversion, given P(0) and `ratio(k)` = P(k) / P(k - 1)."""

    def step(k: Node, p: Node, u: Node) -> list[Node]:
        k, u = k + 1.0, u - p
        p = p * ratio(k)
        return [(u > p) & (p > _NEGLIGIBLE), k, p, u]

    u = stream.uniform()
    return cast(_while(start & (u > first), step, 0.0, first, u)[0], INT)


def _surprise(k: Node, excess: Node, mean: Node) -> Node:
    """-log(sqrt(2 pi mean) P(k)) for a Poisson law, with no cancellation: `excess` is k - mean."""
    r = 1.0 / (k + 1.0)
    s = r * r
    series = r * (1 / 12 - s * (1 / 360 - s * (1 / 1260 - s * (1 / 1680))))
    error = where(k < len(_STIRLING_ERRORS), gather(const(_STIRLING_ERRORS), k), series)
    return (k + 0.5) * log1p((excess + 1.0) * (1.0 / mean)) - (excess + 1.0) + error


def _transformed_rejection(
    stream: Stream,
    start: Node,
    mean: Node,
    hat: tuple[Node, Node, float, Node],
    log_probability: Callable[[Node, Node], Node],
    most: Operand,
) -> Node:
    """Hörmann 1993, "The transformed rejection method for generating Poisson random variables".

    It works on the distance from the mean's whole part, which a float holds exactly.
    """
    a, b, shift, height = hat
    whole = _floor(mean)
    fraction, height = mean - whole, _HAT_MARGIN * height

    def attempt(stream: Stream) -> tuple[Node, Node]:
        u = stream.uniform() - 0.5
        steep = 1.0 / (0.5 - abs(u))
        distance = _floor((2.0 * a * steep + b) * u + fraction + shift)
        k = whole + distance
        level = log(stream.uniform() * height / (a * steep * steep + b))
        return distance, (k < 0.0) | (k > most) | (level > log_probability(k, distance - fraction))

    return cast(whole, INT) + cast(_until_accepted(stream, attempt, start, 0.0), INT)


def poisson(stream: Stream, shape: Shape, mean: Node) -> Node:
    return _each(stream, _poisson, shape, INT, mean)


def _poisson(stream: Stream, mean: Node) -> Node:
    small, large = mean < _SEARCHED_BELOW, (mean >= _SEARCHED_BELOW) & (mean <= LARGEST_MEAN)
    walked = _walk(stream, small, exp(-mean), lambda k: mean / k)
    spread = sqrt(mean)
    b = 0.931 + 2.53 * spread
    height = (1.1239 + 1.1328 / (b - 3.4)) * math.sqrt(2 * math.pi) * spread
    hat = (0.02483 * b - 0.059, b, 0.43, height)
    accepted = _transformed_rejection(
        stream, large, mean, hat, lambda k, excess: -_surprise(k, excess, mean), math.inf
    )
    return where(small, walked, accepted)


def binomial(stream: Stream, shape: Shape, n: Node, p: Node) -> Node:
    return _each(stream, _binomial, shape, INT, n, p)


def _binomial(stream: Stream, trials: Node, chance: Node) -> Node:
    """The hat is from Hörmann 1993, "The generation of binomial random variates"."""
    n, p = cast(trials, FLOAT), minimum(chance, 1.0 - chance)
    mean, misses, odds = n * p, n - n * p, p / (1.0 - p)
    small, large = mean < _SEARCHED_BELOW, (mean >= _SEARCHED_BELOW) & (p > 0.0)
    first = exp(n * log1p(-p))
    walked = _walk(stream, small & (n > 0.0), first, lambda k: odds * (n + 1.0 - k) / k)

    def surprise(k: Node, excess: Node) -> Node:
        return _surprise(k, excess, mean) + _surprise(n - k, -excess, misses)

    def by_rejection(state: list[Node]) -> list[Node]:
        inner, spread = Stream(state[0], stream.increment), sqrt(mean * (1.0 - p))
        b = 1.15 + 2.53 * spread
        hat = (0.0248 * b + 0.01 * p - 0.0873, b, 0.5, (2.83 + 5.1 / b) * spread)
        mode = _floor(mean + p)
        least = surprise(mode, mode - mean)
        k = _transformed_rejection(
            inner, const(True), mean, hat, lambda k, excess: least - surprise(k, excess), n
        )
        return [inner.counter, k]

    stream.counter, k = when(large, by_rejection, [stream.counter, walked])
    return where(chance > 0.5, trials - k, k)
