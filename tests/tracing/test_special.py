"""The rules composed for `scipy.special` and `math`, against the functions they stand for."""

import itertools
import math
import subprocess
import sys

import numpy as np
import pytest
from old_scipy import allowing_old_faults
from scipy import special

from fermiac.backends.runner import Runner
from fermiac.graph.gradient import value_and_gradient
from fermiac.graph.nodes import placeholder
from fermiac.graph.program import seal
from fermiac.tracing.tracer import Tracer, UntraceableError, node_of, raise_hook, traced


def run(inputs, outputs, args):
    graph, data = seal(inputs, outputs)
    shared = [False] * len(args) + [True] * len(data)
    return Runner(graph, shared)(len(args[0]), [*args, *data])


def on_each(function, *args):
    """The traced function, compiled, on each row of the arguments."""
    inputs = [placeholder(x.shape[1:], x.dtype.name) for x in args]
    return run(inputs, [node_of(function(*map(Tracer, inputs)))], args)[0]


def grid(*axes):
    return [np.array(column) for column in zip(*itertools.product(*axes), strict=True)]


REALS = [-7.3, -2.0, -1.0, -0.4, 0.0, 1e-9, 0.6, 1.0, 2.0, 5.0, 11.5]
COUNTS, SIZES, CHANCES = [-1, 0, 1, 4, 9], [0.3, 1.0, 7.5], [-0.1, 0.0, 0.02, 0.7, 1.0]
ENTRYWISE = {
    **dict.fromkeys(["loggamma", "rgamma", "gammasgn", "exp10", "cosm1", "factorial"], (REALS,)),
    **dict.fromkeys(["zeta", "digamma", "log1p", "expm1", "cbrt", "exp2"], (REALS,)),
    **dict.fromkeys(["chdtr", "chdtrc"], (SIZES, REALS)),
    **dict.fromkeys(["gdtr", "gdtrc", "fdtr", "fdtrc"], (SIZES, SIZES, REALS)),
    **dict.fromkeys(["pdtr", "pdtrc", "comb", "perm", "huber", "pseudo_huber"], (REALS, REALS)),
    **dict.fromkeys(["bdtr", "bdtrc", "nbdtr", "nbdtrc"], (COUNTS, [1, 4, 20], CHANCES[1:])),
    **dict.fromkeys(["kl_div", "inv_boxcox", "inv_boxcox1p"], (REALS, REALS)),
    **dict.fromkeys(["k0", "k1", "k0e", "k1e"], (REALS,)),
    "kn": (COUNTS, SIZES),
    "polygamma": ([0, 1, 2, 5], [-7.3, 1e-9, 0.6, 11.5, 1e8]),
}


@pytest.mark.parametrize("name", allowing_old_faults(ENTRYWISE))
def test_compositions_match_scipy(name):
    function, args = getattr(special, name), grid(*ENTRYWISE[name])
    got = on_each(lambda *x: traced(function, *x), *args)
    agree = np.isclose(got, function(*args), rtol=1e-11, atol=1e-300, equal_nan=True)
    assert agree.all(), np.array([*args, got, function(*args)]).T[~agree]


WEIGHTS = np.array([0.2, 0.0, 1.5, 0.7])
WHOLE_ARRAYS = {
    "all": lambda call, x: call(special.logsumexp, x),
    "pairs": lambda call, x: call(special.logsumexp, x, axis=0),
    "pairs kept": lambda call, x: call(special.logsumexp, x, -3, keepdims=True),
    "list": lambda call, x: call(special.logsumexp, [x[0], x[1], 2 * x[0]], axis=0),
    "scalar": lambda call, x: call(special.logsumexp, x[0, 0, 0]),
    "axes": lambda call, x: call(special.logsumexp, x, axis=(0, 2), keepdims=True),
    "weights": lambda call, x: call(special.logsumexp, x, axis=-1, b=WEIGHTS),
    "traced weights": lambda call, x: call(special.logsumexp, WEIGHTS, 2, np.tanh(x) + 1.5),
    "signed": lambda call, x: np.multiply(*call(special.logsumexp, x, 2, WEIGHTS - 1, False, True)),
    "masked": lambda call, x: call(special.logsumexp, x[x < 0.5]),
    "softmax": lambda call, x: call(special.softmax, x),
    "softmax by axis": lambda call, x: call(special.softmax, x, axis=1),
    "log_softmax": lambda call, x: call(special.log_softmax, x, axis=-1),
    "multigammaln": lambda call, x: call(special.multigammaln, np.tanh(x) + 3, 4),
    "repetition": lambda call, x: call(special.comb, np.tanh(x) + 3, 2, repetition=True),
    "order 1": lambda call, x: call(special.ive, 1, np.tanh(x)),
    "jv": lambda call, x: call(special.jv, 0, np.tanh(x)),
    "inv_boxcox at 0": lambda call, x: call(special.inv_boxcox, 2.0, np.tanh(x) * 1e-5),
}


def plainly(function, *args, **kwargs):
    return function(*args, **kwargs)


@pytest.mark.parametrize("case", WHOLE_ARRAYS.values(), ids=WHOLE_ARRAYS)
def test_array_functions_and_their_gradients(case):
    x, direction = np.random.default_rng(0).normal(size=(2, 2, 3, 4))
    points = np.array([x, 1000 * x])
    expected = np.array([case(plainly, point) for point in points])
    got = on_each(lambda x: case(traced, x), points)
    assert got.shape == expected.shape
    np.testing.assert_allclose(got, expected, rtol=1e-12, atol=1e-15)

    def total(call, x):
        return np.sum(np.sin(case(call, x)))

    given = placeholder(x.shape)
    graph, data = seal([given], [node_of(total(traced, Tracer(given)))])
    _, gradient = value_and_gradient(graph, [given, *map(node_of, data)], [0])
    slope = (total(plainly, x + 1e-6 * direction) - total(plainly, x - 1e-6 * direction)) / 2e-6
    assert (run([given], gradient, [x[None]])[0] * direction).sum() == pytest.approx(
        slope, abs=1e-7
    )


@pytest.mark.parametrize("length", [2, 3])
def test_logsumexp_of_infinities(length):
    rows = np.array(grid(*[[-np.inf, 0.5, np.inf, np.nan]] * length)).T
    got = on_each(lambda x: traced(special.logsumexp, x, axis=0), rows)
    with np.errstate(invalid="ignore"):
        np.testing.assert_allclose(got, np.logaddexp.reduce(rows, 1), rtol=1e-15)


def test_what_has_no_rule_is_refused():
    x = Tracer(placeholder())
    with pytest.raises(UntraceableError, match="exact"):
        traced(special.comb, x, 2, exact=True)
    with pytest.raises(UntraceableError, match="orders 0 and 1"):
        traced(special.jv, 2, x)


NUMBERS = [*REALS, 800.0, math.inf, -math.inf, math.nan]
MATH = [
    *itertools.product(
        """fabs cbrt sqrt exp exp2 expm1 log log2 log10 log1p sin cos tan asin acos atan sinh cosh
        tanh asinh acosh atanh degrees radians isnan isinf isfinite floor ceil trunc erf erfc gamma
        lgamma""".split(),  # noqa: SIM905
        [(NUMBERS,)],
    ),
    *itertools.product(["pow", "atan2", "copysign", "fmod", "hypot", "isclose"], [(NUMBERS,) * 2]),
    *itertools.product(["comb", "perm"], [(COUNTS, COUNTS)]),
    ("log", (REALS, [-1.0, 0.5, 10.0])),
    ("hypot", (SIZES, REALS, SIZES)),
    ("ldexp", (REALS, COUNTS)),
    ("factorial", (COUNTS,)),
]


@pytest.mark.parametrize(("name", "axes"), MATH, ids=[name for name, _ in MATH])
def test_math_gives_and_raises_what_python_does(name, axes):
    function, args, reports = getattr(math, name), grid(*axes), []
    inputs = [placeholder((), x.dtype.name) for x in args]
    token = raise_hook.set(lambda condition, error: reports.append((condition, type(error))))
    try:
        result = node_of(traced(function, *map(Tracer, inputs)))
    finally:
        raise_hook.reset(token)
    values, *raised = run(inputs, [result, *(condition for condition, _ in reports)], args)
    for i, point in enumerate(zip(*(x.tolist() for x in args), strict=True)):
        kinds = [kind for (_, kind), happens in zip(reports, raised, strict=True) if happens[i]]
        if kinds:
            with pytest.raises(kinds[0]):
                function(*point)
        else:
            assert values[i] == pytest.approx(function(*point), rel=1e-13, nan_ok=True), point


@pytest.mark.parametrize(
    "case",
    [
        lambda call, x: call(math.fsum, x),
        lambda call, x: call(math.fsum, (v * v for v in x)),
        lambda call, x: call(math.fsum, x[x > 0]),
        lambda call, x: call(math.prod, x, start=2),
        lambda call, x: call(math.prod, [x[0], 3, x[2]]),
        lambda call, x: call(math.dist, x, [1, 2, 3]),
    ],
)
def test_math_on_sequences(case):
    x = np.array([0.5, -1.25, 3.0])
    assert on_each(lambda x: case(traced, x), x[None])[0] == pytest.approx(case(plainly, x))


def test_math_leaves_scipy_unloaded():
    code = """if True:
        import math, sys
        from fermiac.graph.nodes import placeholder
        from fermiac.tracing.tracer import Tracer, traced
        traced(math.lgamma, traced(math.erf, Tracer(placeholder())))
        assert "scipy" not in sys.modules
    """
    subprocess.run([sys.executable, "-c", code], check=True)
