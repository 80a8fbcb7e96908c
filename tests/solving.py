"""Compares a compiled function that calls a solver with the function itself."""

import warnings

import numpy as np
from interpreting import graph_of

from fermiac.backends.evaluator import evaluate
from fermiac.graph.gradient import value_and_gradient
from fermiac.graph.nodes import placeholder
from fermiac.graph.program import seal


def own_values(function, points):
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        return np.array([function(point) for point in points], dtype=float)


def differences(function, points, step=1e-5):
    moves = step * np.eye(points.shape[1])
    rises = [own_values(function, points + h) - own_values(function, points - h) for h in moves]
    return np.transpose(rises) / (2 * step)


def compare(function, points, rtol=1e-10, slopes=differences, slope_rtol=1e-5):
    """Values against the function's own, and gradients against `slopes(function, points)`."""
    points = np.asarray(points, dtype=float).reshape(len(points), -1)
    graph, data = graph_of(function, points.shape[1])
    inputs = [placeholder(*type) for type in graph.inputs]
    if slopes:
        [value], [gradient] = value_and_gradient(graph, inputs, [0])
        graph = seal(inputs, [value, gradient], arrays_too=True)[0]
    found = evaluate(graph, [points, *(array[None] for array in data)])
    expected = own_values(function, points)
    np.testing.assert_allclose(np.broadcast_to(found[0], len(points)), expected, rtol, rtol / 100)
    if slopes:
        gradients = np.broadcast_to(found[1], points.shape)
        np.testing.assert_allclose(gradients, slopes(function, points), slope_rtol, slope_rtol / 10)
    return graph
