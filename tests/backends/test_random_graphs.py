import numpy as np
import pytest
from random_graphs import random_graph, random_inputs

from fermiac.backends.evaluator import evaluate
from fermiac.backends.runner import Runner
from fermiac.graph.gradient import value_and_gradient
from fermiac.graph.nodes import placeholder
from fermiac.graph.program import seal

LANES = 11  # a full block and a part of one


def check_compiled(graph, data, seed):
    inputs = random_inputs(seed, LANES)
    expected = evaluate(graph, inputs + [array[None] for array in data])
    width = (None, None, 1, 2, 4, 8)[seed % 6]
    runner = Runner(graph, [False, False] + [True] * len(data), width)
    for got, want in zip(runner(LANES, inputs + data), expected, strict=True):
        np.testing.assert_allclose(got, np.broadcast_to(want, got.shape), rtol=1e-8, atol=1e-9)


def gradient_graph(seed):
    graph, data = random_graph(seed, differentiable=True)
    inputs = [placeholder(*type) for type in graph.inputs]
    outputs, gradients = value_and_gradient(graph, inputs, [0, 1])
    graph, more = seal(inputs, [outputs[0], *gradients])
    return graph, data + more


@pytest.mark.parametrize("seed", range(40))
def test_compiled_equals_evaluator(seed):
    check_compiled(*random_graph(seed), seed)


@pytest.mark.parametrize("seed", range(100, 120))
def test_compiled_gradient_equals_evaluator(seed):
    check_compiled(*gradient_graph(seed), seed)


@pytest.mark.parametrize("seed", range(100, 160))
def test_gradient_equals_finite_differences(seed):
    graph, data = gradient_graph(seed)
    point, direction = random_inputs(seed, 4), random_inputs(seed + 1000, 4)

    def at(step):
        moved = [x + step * d for x, d in zip(point, direction, strict=True)]
        return evaluate(graph, moved + [array[None] for array in data])

    pairs = zip(at(0)[1:], direction, strict=True)
    slope = sum((g * d).reshape(4, -1).sum(axis=1) for g, d in pairs)
    difference = (at(1e-7)[0] - at(-1e-7)[0]) / 2e-7
    np.testing.assert_allclose(slope, np.broadcast_to(difference, 4), rtol=1e-5, atol=1e-5)
