"""Where a value is finite and smooth, so is its gradient; where that is lost, the node is found."""

import numpy as np
import pytest
from interpreting import graph_of
from scipy import special

import fermiac as fm
from fermiac.backends.evaluator import evaluate
from fermiac.graph.diagnosis import node_with_nan_gradient, node_without_derivative
from fermiac.graph.gradient import value_and_gradient
from fermiac.graph.nodes import elementwise, placeholder
from fermiac.graph.program import seal

DOSES = np.array([0.0, 0.2, 1.0, 4.0])
TIMES = np.array([-900.0, -1.0, 0.5, 900.0])
EDGES = np.array([-np.inf, 0.0, 1.0, np.inf])
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def gradient(function, point):
    graph, data = graph_of(lambda p: np.sum(function(p)), len(point))
    inputs = [placeholder(*type) for type in graph.inputs]
    backward, more = seal(inputs, value_and_gradient(graph, inputs, [0])[1])
    return evaluate(backward, [x[None] for x in (np.array(point), *data, *more)])[0][0]


def differences(function, point):
    steps = 1e-6 * np.eye(len(point))
    return [(np.sum(function(point + h)) - np.sum(function(point - h))) / 2e-6 for h in steps]


@pytest.mark.parametrize(
    "function",
    [
        lambda p: p[1] / (1 + np.exp(p[0] * TIMES)),
        lambda p: 1 / (1 + (p[0] / DOSES) ** p[1]),
        lambda p: 1 / (1 + p[0] / (p[1] * DOSES)),
        lambda p: 1 / (1 + np.exp(-p[1] * (np.log(DOSES) - p[0]))),
        lambda p: (DOSES / p[0]) ** p[1] + DOSES ** p[0] + np.cbrt(p[0] * DOSES),
        lambda p: np.exp(-np.exp(p[0] * TIMES + p[1])),
        lambda p: np.logaddexp(p[0] * np.log(DOSES), np.log(p[1] * DOSES + DOSES[::-1])),
        lambda p: np.exp(special.logsumexp(np.log(np.outer(DOSES, p)), axis=1)),
        lambda p: np.tanh(p[0] / DOSES) + np.arctan(p[1] * EDGES) + np.arctan2(p[0], p[1] * EDGES),
        lambda p: special.i0e(p[0] * 10.0 ** (TIMES / 9)) * special.kve(1, p[1] * 1e12) * 1e6,
        lambda p: 1 / (1 + np.exp(-np.column_stack([np.ones(4), np.log(DOSES)]) @ p)),
        lambda p: np.log(1 / (1 + np.exp(500 + p[0]))) + np.log((1 + np.exp(450 + p[0])) ** -p[1]),
        lambda p: special.ndtr((EDGES - p[0]) / p[1]),
        lambda p: special.rel_entr(p[0] * DOSES, p[1] * DOSES),
        lambda p: special.gammainc(p[1], p[0] * abs(EDGES)),
        lambda p: np.arcsin(np.exp(-p[0] * DOSES)) / np.cosh(p[1] * TIMES),
    ],
)
def test_an_infinity_inside_a_finite_value(function):
    point = np.array([1.3, 0.6])
    np.testing.assert_allclose(gradient(function, point), differences(function, point), 1e-6, 1e-8)


@pytest.mark.parametrize(
    "radius",
    [np.linalg.norm, lambda p: np.hypot(*p), lambda p: np.sqrt(p @ p), lambda p: (p @ p) ** 0.5],
)
def test_a_distance_of_zero_inside_a_square(radius):
    def function(p):
        r = radius(p)
        return r**2 * np.cos(2 * np.arctan2(p[1], p[0])) + np.exp(-(r**2)) + r**2.5 + p[0]

    assert gradient(function, [0.0, 0.0]).tolist() == [1, 0]


def test_the_square_of_a_root_has_its_slope_at_zero():
    assert gradient(lambda p: np.sqrt(3 * p) ** 2, [0.0]) == 3


@pytest.mark.parametrize("function", [lambda p: 1 / (1 + 1 / p), lambda p: np.cbrt(p) ** 3])
def test_a_slope_that_an_infinity_hides_is_not_called_zero(function):
    assert np.isnan(gradient(function, [0.0])).all()


def test_a_pole_of_higher_order_has_a_slope_of_zero():
    assert gradient(lambda p: 1 / (1 + (2 / p) ** 2) + np.exp(-1 / p**2), [0.0]) == 0


def test_a_curve_with_a_control_of_no_dose_is_fitted():
    doses = np.tile(DOSES, 5)
    response = 1 / (1 + (0.8 / doses) ** 1.5)

    def log_density(middle, steepness):
        return -1e3 * np.sum((response - 1 / (1 + (middle / doses) ** steepness)) ** 2)

    best = fm.mode(log_density, {"middle": fm.positive(), "steepness": fm.positive()}, seed=1)
    assert (best["middle"], best["steepness"]) == pytest.approx((0.8, 1.5), rel=1e-4)


def test_the_node_at_which_a_gradient_becomes_nan():
    x, y = placeholder(), placeholder()
    log = elementwise("log", x * y)
    output = log + x
    assert node_with_nan_gradient([x, y], output, [1e-320, 1.0], evaluate) is log
    assert node_with_nan_gradient([x, y], output, [4.0, 1.0], evaluate) is None
    assert node_without_derivative([x, y], output) is None


def test_the_node_that_has_no_derivative():
    x = placeholder()
    tail = elementwise("gamma_tail", 1.0, 2.0, x)  # which tail is a flag
    assert node_without_derivative([x], elementwise("exp", tail) + x) is tail
