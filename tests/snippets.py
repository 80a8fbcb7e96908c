"""Runs a line of NumPy both plainly and traced, and compares values and gradients.

A snippet is statements separated by semicolons, of which the last is its result. It may use the
parameters `x` and `y` (6 each), `a` and `b` (scalars), `M` (3×4), `T` (2×3×4), `S` (3×3, positive
definite), the integers `i` (0 to 5) and `k` (6, each 0 to 5), and the data in `DATA`.
"""

import ast
import operator
import warnings

import numpy as np
import pandas as pd
import scipy.integrate
import scipy.interpolate
import scipy.linalg
import scipy.ndimage
import scipy.signal
import scipy.sparse
import scipy.spatial

from fermiac.backends.evaluator import evaluate
from fermiac.backends.runner import Runner
from fermiac.graph.arrays import reduce
from fermiac.graph.gradient import value_and_gradient
from fermiac.graph.nodes import FLOAT, cast, placeholder
from fermiac.graph.program import freeze, seal
from fermiac.tracing.rules import rule_for
from fermiac.tracing.tracer import Tracer, is_traced, node_of

SIZE, LANES = 50, 3
_rng = np.random.default_rng(0)
DATA = {
    "d": _rng.normal(size=6),
    "D": _rng.normal(size=(6, 3)),
    "g": np.array([2, 0, 1, 2, 2, 0]),
    "grid": np.linspace(-2, 2, 40),
    "knots": np.sort(_rng.uniform(-2, 2, 40)),
    "frame": pd.DataFrame(_rng.normal(size=(6, 2)), columns=["u", "v"]),
    "np": np,
    "P": np.polynomial,
    "la": np.linalg,
    "sl": scipy.linalg,
    "si": scipy.interpolate,
    "integrate": scipy.integrate,
    "signal": scipy.signal,
    "ndimage": scipy.ndimage,
    "sparse": scipy.sparse,
    "distance": scipy.spatial.distance,
    "nan": np.nan,
    "inf": np.inf,
}


def _call(function, *args, **kwargs):
    owner = getattr(function, "__self__", None)
    rule = is_traced([owner, args, list(kwargs.values())]) and rule_for(function)
    return (rule or function)(*args, **kwargs)


def _index(x, index):
    if x is np.r_ or x is np.c_:
        return _call(x.__getitem__, index)
    ends = [index.start, index.stop] if isinstance(index, slice) else index
    return rule_for(operator.getitem)(x, index) if is_traced(ends) else x[index]


class _Dispatch(ast.NodeTransformer):
    """Sends calls and indexing to the rules, which NumPy's own dispatch does not always reach."""

    def visit_Call(self, node):
        self.generic_visit(node)
        return ast.Call(ast.Name("_call", ast.Load()), [node.func, *node.args], node.keywords)

    def visit_Subscript(self, node):
        self.generic_visit(node)
        if not isinstance(node.ctx, ast.Load):
            return node
        index = ast.Subscript(ast.Name("_s", ast.Load()), node.slice, ast.Load())
        return ast.Call(ast.Name("_index", ast.Load()), [node.value, index], [])


def function_of(snippet):
    head, _, last = snippet.rpartition("; ")
    tree = _Dispatch().visit(ast.parse(f"{head}\nresult = ({last})"))
    code = compile(ast.fix_missing_locations(tree), "<snippet>", "exec")

    def function(p):
        p = p.copy()
        names = {"x": p[:6], "y": p[6:12], "a": p[12], "b": p[13], "M": p[14:26].reshape(3, 4)}
        names |= {"T": p[26:].reshape(2, 3, 4), "S": names["M"] @ names["M"].T + np.eye(3)}
        names["k"] = np.floor(abs(p[26:32]) * 37 % 6).astype(int)
        names |= {"i": names["k"][0], "_call": _call, "_index": _index, "_s": np.s_, **DATA}
        exec(code, names)
        result = names["result"]
        return list(result) if isinstance(result, tuple) else [result]

    return function


def traced_graph(function, size=SIZE):
    """The results, a weighted sum of those that are finite and its gradient; and the data."""
    p = placeholder((size,))
    results = [node_of(result) for result in function(Tracer(p))]
    terms = [node_of(_weighted(Tracer(cast(x, FLOAT)))) for x in results]
    graph, data = freeze([p], [reduce("sum", node_of(terms)), *results])
    inputs = [placeholder(*type) for type in graph.inputs]
    outputs, gradient = value_and_gradient(graph, inputs, [0])
    graph, more = seal(inputs, [*outputs[1:], *gradient])
    return graph, data + more


def _weighted(x):
    weights = np.cos(np.arange(x.size) + 1.0).reshape(x.shape)
    return np.sum(np.where(np.isfinite(x), x, 0.0) * weights)


def check(function, size=SIZE, compiled=True):
    rng = np.random.default_rng(1)
    points, directions = rng.normal(size=(2, LANES, size))
    graph, data = traced_graph(function, size)
    runs = [evaluate(graph, [points, *(x[None] for x in data)])]
    if compiled:
        runs.append(Runner(graph, [False] + [True] * len(data))(LANES, [points, *data]))
    for lane, (point, direction) in enumerate(zip(points, directions, strict=True)):
        with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
            expected, up, down = (
                [np.asarray(x) for x in function(point + step * direction)]
                for step in (0, 1e-6, -1e-6)
            )
        slope = (sum(map(_weighted, up)) - sum(map(_weighted, down))) / 2e-6
        for run in runs:
            *values, gradient = (x[lane % len(x)] for x in run)
            for got, want in zip(values, expected, strict=True):
                assert (got.shape, got.dtype.kind) == (want.shape, want.dtype.kind)
                np.testing.assert_allclose(got, want, rtol=1e-9, atol=1e-11)
            np.testing.assert_allclose(gradient @ direction, slope, rtol=2e-5, atol=2e-6)


def table(text):
    return [line.strip() for line in text.strip().splitlines() if line.strip()]
