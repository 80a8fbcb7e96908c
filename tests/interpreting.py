"""Compares an interpreted function with the function itself."""

import numpy as np

from fermiac.backends.evaluator import evaluate
from fermiac.graph.gradient import value_and_gradient
from fermiac.graph.nodes import FLOAT, cast, placeholder
from fermiac.graph.program import freeze, seal
from fermiac.tracing.python import interpret
from fermiac.tracing.tracer import Tracer, node_of


def graph_of(function, size, *args):
    """The graph of a function of one vector, and its data. Of a tuple, the first item counts."""
    x = placeholder((size,))
    result = interpret(function, Tracer(x), *args)
    return freeze([x], [cast(node_of(result[0] if isinstance(result, tuple) else result), FLOAT)])


def plain_value(function, point, args=()):
    try:
        with np.errstate(all="ignore"):
            value = function(np.array(point, dtype=float), *args)
    except (ValueError, ArithmeticError, AssertionError, LookupError):
        return np.nan
    return float(value[0] if isinstance(value, tuple) else value)


def check(function, points, args=(), gradient=True):
    """Values must match at every point, and gradients wherever the function is smooth."""
    points = np.asarray(points, dtype=float)
    graph, data = graph_of(function, points.shape[1], *args)
    arrays = [points, *(array[None] for array in data)]
    expected = [plain_value(function, point, args) for point in points]
    values = np.broadcast_to(evaluate(graph, arrays)[0], len(points))
    np.testing.assert_allclose(values, expected, rtol=1e-9, atol=1e-9)
    if gradient:
        inputs = [placeholder(*type) for type in graph.inputs]
        backward, constants = seal(inputs, value_and_gradient(graph, inputs, [0])[1])
        [slopes] = evaluate(backward, [*arrays, *(array[None] for array in constants)])
        for point, slope in zip(points, np.broadcast_to(slopes, points.shape), strict=True):
            _check_slope(lambda x: plain_value(function, x, args), point, slope)
    return graph


def _check_slope(function, point, slope):
    step = 1e-6 * np.random.default_rng(0).normal(size=point.size) * (np.abs(point) + 1e-3)
    below, at, above = (function(point + side * step) for side in (-1, 0, 1))
    if np.isfinite([below, at, above]).all() and np.isclose(above - at, at - below, 1e-2, 1e-12):
        noise = 1e-13 * (abs(at) + 1)
        np.testing.assert_allclose(slope @ step, (above - below) / 2, rtol=1e-4, atol=noise)


def operations(graph):
    return [step.op for step in graph.all_steps()]
