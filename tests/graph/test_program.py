import pickle

import numpy as np
import pytest

from fermiac.backends.evaluator import evaluate
from fermiac.backends.kernel import Kernel
from fermiac.graph.arithmetic import sqrt, where
from fermiac.graph.arrays import gather, reduce
from fermiac.graph.control import scan, while_loop
from fermiac.graph.gradient import NotDifferentiableError, value_and_gradient
from fermiac.graph.nodes import const, elementwise, placeholder
from fermiac.graph.products import matmul
from fermiac.graph.program import freeze, seal


def frozen(function, shape=(3,)):
    x = placeholder(shape)
    return freeze([x], [function(x)])


def gradient_at(function, point):
    graph, data = frozen(function, np.shape(point))
    inputs = [placeholder(*type) for type in graph.inputs]
    graph, more = seal(inputs, value_and_gradient(graph, inputs, [0])[1])
    return evaluate(graph, [np.asarray(x)[None] for x in (point, *data, *more)])[0][0]


def test_graphs_are_equal_whatever_their_data_and_survive_pickling():
    def model(y, scale):
        return frozen(lambda x: reduce("sum", (x - const(y)) * scale))[0]

    graph = model([1.0, 2, 3], 0.5)
    assert graph == model([4.0, 5, 7], 1.0) == pickle.loads(pickle.dumps(graph))
    assert graph != frozen(lambda x: reduce("max", x))[0]


def test_work_on_data_alone_is_done_while_tracing():
    graph, data = frozen(lambda x: reduce("sum", x * sqrt(const([1.0, 4, 9]))))
    assert "sqrt" not in str(graph)
    assert data[-1].tolist() == [1, 2, 3]


def test_the_printer_shows_loop_bodies():
    text = str(frozen(lambda x: scan(4, lambda _, s: [s[0] * x], [x])[0])[0])
    assert "= scan(" in text
    assert "      v3: float64[3] = multiply(v1, v2)" in text


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (lambda x: where(x > 0, elementwise("log", x) * sqrt(x), -x * x), [4, 0, 1]),
        (lambda x: gather(sqrt(x) * 2.0, np.array([2, 2])), [0, 0, 2]),
        (
            lambda x: where(reduce("sum", x) > 0, matmul(sqrt(x) * const(np.eye(3)), x), x),
            [1, 1, 1],
        ),
    ],
)
def test_an_unused_branch_never_spoils_the_gradient(function, expected):
    assert gradient_at(lambda x: reduce("sum", function(x)), [-2.0, 0, 1]).tolist() == expected


def test_a_while_loop_has_a_gradient():
    def doubled(x):
        return while_loop(True, lambda _, s: [s[0] < 9, s[0] * 2], [x])[0]

    assert gradient_at(doubled, 1.0) == 32


def test_a_scan_of_computed_length_has_no_gradient():
    with pytest.raises(NotDifferentiableError):
        gradient_at(lambda x: scan(x, lambda _, s: [s[0] * 2], [x])[0], 1.0)


def test_a_long_product_is_summed_in_chunks():
    rng = np.random.default_rng(0)
    matrix, vectors = rng.normal(size=(11, 5003)), rng.normal(size=(3, 5003))
    product = Kernel(lambda _, v, __: matrix @ v)(None, vectors)
    np.testing.assert_allclose(product, vectors @ matrix.T, rtol=1e-10)
