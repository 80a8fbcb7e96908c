"""Seeded random programs that mix every kind of operation in the graph."""

import numpy as np

from fermiac.graph import arrays, control
from fermiac.graph.arithmetic import maximum, sqrt, where
from fermiac.graph.nodes import FLOAT, INT, broadcast, cast, const, elementwise, placeholder
from fermiac.graph.products import matmul
from fermiac.graph.program import seal

SHAPES = [(), (2,), (5,), (11,), (11, 2), (5, 11), (2, 5), (11, 1), (2, 5, 2)]


class Builder:
    """Each method makes a value of the shape asked for, from the values in `pool`."""

    def __init__(self, seed, differentiable):
        self.rng = np.random.default_rng(seed)
        self.differentiable = differentiable

    def pick(self, options):
        return options[self.rng.integers(len(options))]

    def value(self, pool, shape, depth):
        if depth == 0:
            return self.leaf(pool, shape)
        rules = [self.unary, self.binary, self.binary, self.select, self.reduction, self.product]
        rules += [self.updated, self.scattered, self.gathered, self.joined, self.transposed]
        rules += [self.scanned, self.branched, self.mapped, self.called]
        rules += [] if self.differentiable else [self.repeated]
        result = self.pick(rules)(pool, shape, depth - 1)
        pool.append(result)
        return result

    def leaf(self, pool, shape):
        alike = [x for x in pool if x.shape == shape]
        if alike and self.rng.random() < 0.8:
            return self.pick(alike[-4:])
        x = self.pick(pool)
        strides = tuple(int(s) for s in self.rng.integers(-2, 4, len(shape)))
        if sum((n - 1) * abs(s) for n, s in zip(shape, strides, strict=True)) < x.size:
            return arrays.window(x, shape, strides, self.position(pool, x.size))
        return arrays.gather(x, self.rng.integers(x.size, size=shape)) + self.data(shape)

    def data(self, shape):
        return const(self.rng.normal(size=shape))

    def position(self, pool, size):
        """Fixed, or computed in each lane and often out of range."""
        if self.rng.random() < 0.5:
            return int(self.rng.integers(size))
        return cast(arrays.gather(self.pick(pool), 0) * 3.7 + 0.123, INT)

    def unary(self, pool, shape, depth):
        x = self.value(pool, shape, depth)
        named = [lambda x, f=f: elementwise(f, x) for f in ("sin", "tanh", "negative")]
        return self.pick([*named, lambda x: sqrt(x * x + 1), lambda x: x / (x * x + 2)])(x)

    def binary(self, pool, shape, depth):
        a = self.value(pool, shape, depth)
        b = self.value(pool, shape[self.rng.integers(len(shape) + 1) :], depth)
        return self.pick([a + b, a - b, a * b, a / (abs(b) + 1), maximum(a, b + 0.0123)])

    def select(self, pool, shape, depth):
        x = self.value(pool, shape, depth) + 0.0123
        return where(x > 0, elementwise("log", sqrt(x) + 1), self.leaf(pool, shape))

    def reduction(self, pool, shape, depth):
        if len(shape) > 2:
            return self.leaf(pool, shape)
        axis = int(self.rng.integers(len(shape) + 1))
        x = self.value(pool, (*shape[:axis], self.pick([2, 5, 11]), *shape[axis:]), depth)
        return arrays.reduce(self.pick(["sum", "sum", "max", "min"]), x, [axis]) * 0.5

    def product(self, pool, shape, depth):
        if len(shape) > 2:
            return self.leaf(pool, shape)
        inner = self.pick([2, 5, 11])
        a = self.pick([self.data, lambda s: self.value(pool, s, depth)])((*shape[:1], inner))
        return matmul(a, self.value(pool, (inner, *shape[1:]), depth)) * 0.3

    def updated(self, pool, shape, depth):
        x = self.value(pool, shape, depth)
        if not shape:
            return x
        index = arrays.clamped(self.position(pool, shape[0]), shape[0])
        return arrays.with_row(x, index, self.value([*pool, x], shape[1:], depth))

    def scattered(self, pool, shape, depth):
        x, some = self.value(pool, shape, depth), self.pick(SHAPES[:5])
        positions = self.rng.integers(x.size, size=some) + const(0) + self.position(pool, 1)
        return arrays.scatter(x, positions, self.value(pool, some, depth), self.rng.random() < 0.5)

    def gathered(self, pool, shape, depth):
        x = self.value(pool, self.pick(SHAPES), depth)
        return arrays.gather(
            x, const(self.rng.integers(x.size, size=shape)) + self.position(pool, 1)
        )

    def joined(self, pool, shape, depth):
        if not shape or shape[-1] < 2:
            return self.leaf(pool, shape)
        parts = [self.value(pool, (*shape[:-1], n), depth) for n in (1, shape[-1] - 1)]
        return arrays.concatenate(parts, len(shape) - 1)

    def transposed(self, pool, shape, depth):
        return arrays.transpose(self.value(pool, shape[::-1], depth))

    def carried(self, pool, shape, depth):
        """A state, and a body that swaps and changes it."""
        state = [self.value(pool, shape, depth), self.leaf(pool, shape), self.leaf(pool, ())]

        def body(carried, i=0):
            inner = [*pool, carried[2] + cast(i, FLOAT) * 0.1, *carried[:2]]
            changed = elementwise("tanh", self.value(inner, shape, depth))
            if shape:
                part = self.leaf(inner, shape[1:])
                index = arrays.clamped(i, shape[0])
                changed = self.pick([changed, arrays.with_row(carried[0], index, part)])
            pair = self.pick([[changed, carried[0]], [changed, carried[1]], [carried[1], changed]])
            return [*pair, elementwise("sin", self.leaf(inner, ()))]

        return state, body

    def scanned(self, pool, shape, depth):
        state, body = self.carried(pool, shape, depth)
        a, b, c = control.scan(self.pick([1, 3, 6]), lambda i, s: body(s, i), state)
        return a + b * c

    def branched(self, pool, shape, depth):
        state, body = self.carried(pool, shape, depth)
        a, b, c = control.when(self.leaf(pool, ()) > 0.0123, body, state)
        condition = self.leaf(pool, ()) < 0.0123
        return control.cond(condition, lambda: [a * c], lambda: [a + b])[0]

    def repeated(self, pool, shape, depth):
        state, body = self.carried(pool, shape, depth)
        passes = elementwise("sin", self.leaf(pool, ()) + 0.1) * 4
        a, b, c = control.while_loop(passes > 0, lambda i, s: [i < passes, *body(s, i)], state)
        return a + b * c

    def mapped(self, pool, shape, depth):
        if not shape:
            return self.leaf(pool, shape)
        x = self.value(pool, shape, depth)
        return control.map_rows(lambda r: [self.value([*pool, r], shape[1:], depth)], x)[0]

    def called(self, pool, shape, depth):
        args = [self.leaf(pool, self.pick(SHAPES)), self.data((5,))]
        inputs = [placeholder(x.shape) for x in args]
        graph, data = seal(inputs, [broadcast(self.value(list(inputs), shape, depth + 1), shape)])
        return control.call(graph, args + [const(array) for array in data])[0]


def random_graph(seed, differentiable=False):
    """A graph of (vector, matrix, *data) whose first output is a scalar, and its data."""
    builder = Builder(seed, differentiable)
    inputs = [placeholder((5,)), placeholder((11, 2))]
    pool = list(inputs)
    results = [builder.value(pool, builder.pick(SHAPES), 3) for _ in range(3)]
    total = sum(arrays.reduce("sum", x * builder.data(x.shape)) for x in results)
    return seal(inputs, [total, *results])


def random_inputs(seed, lanes):
    rng = np.random.default_rng([seed, 1])
    return [rng.normal(size=(lanes, 5)), rng.normal(size=(lanes, 11, 2))]
