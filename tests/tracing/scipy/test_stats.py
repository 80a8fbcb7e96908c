import math

import numpy as np
import pytest
from fitting import FALSE_ALARM, draws, fit
from old_scipy import allowing_old_faults
from scipy import linalg, stats

from fermiac.backends.evaluator import evaluate
from fermiac.graph.gradient import value_and_gradient
from fermiac.graph.nodes import UINT, placeholder
from fermiac.graph.program import seal
from fermiac.tracing.python import interpret_with_events
from fermiac.tracing.random import Generator
from fermiac.tracing.scipy.stats import UNIVARIATE
from fermiac.tracing.tracer import InexactError, Tracer, UntraceableError, node_of, traced

inf, nan = math.inf, math.nan
pytestmark = pytest.mark.filterwarnings("ignore")

# Shape parameters to try. Gradients are checked at the first, and the last ones are special cases.
ONE = [(2.5,), (0.6,), (1.0,), (2.0,)]
TWO = [(2.5, 3.5), (0.6, 0.7), (1.0, 1.0), (2.0, 40.0)]
ANY_SIGN = [(0.3,), (-0.4,), (0.0,), (1.0,), (-1.0,)]
SHAPES = {
    "truncnorm": [(-1.0, 2.0), (0.5, inf), (-inf, -9.0), (30.0, 32.0)],
    "loguniform": [(0.5, 8.0)],
    "reciprocal": [(0.5, 8.0)],
    "triang": [(0.3,), (0.0,), (1.0,)],
    "t": [*ONE, (1e9,), (inf,)],
    "skewnorm": ANY_SIGN,
    "genextreme": ANY_SIGN,
    "genpareto": ANY_SIGN,
    "bernoulli": [(0.3,), (0.9,), (0.0,), (1.0,)],
    "binom": [(12, 0.3), (900, 0.99), (5, 0.0), (5, 1.0), (0, 0.5)],
    "poisson": [(3.5,), (400.0,), (0.0,)],
    "nbinom": [(2.5, 0.3), (40.0, 0.9), (3.0, 1.0)],
    "geom": [(0.3,), (0.9993,)],
    "betabinom": [(12, 2.5, 0.7)],
    "hypergeom": [(30, 12, 25), (30, 12, 5)],
    "randint": [(-3, 9)],
    "gengamma": [*TWO, (2.5, -1.5)],
    "zipf": [(4.5,), (3.0,)],
    "logser": [(0.3,), (0.9,)],
}
METHODS = ["logpdf", "pdf", "cdf", "sf", "logcdf", "logsf", "ppf", "isf"]
LEVELS = np.array([1e-6, 1e-3, 0.12, 0.31, 0.52, 0.77, 0.93, 0.999, 1 - 1e-6])


def shapes_for(name):
    return SHAPES.get(name) or [[()], ONE, TWO][getattr(stats, name).numargs]


def graph_of(function, args):
    inputs = [placeholder(np.shape(x)) for x in args]
    return seal(inputs, [node_of(function(*map(Tracer, inputs)))])


def run(function, *args):
    graph, data = graph_of(function, args)
    return evaluate(graph, [np.asarray(x, float)[None] for x in args] + [x[None] for x in data])[0][
        0
    ]


def check_gradient(function, reference, *args, wrt=None):
    """Of the sum, along one random direction in each argument, against central differences."""
    graph, data = graph_of(lambda *x: np.sum(function(*x)), args)
    inputs, wrt = [placeholder(*t) for t in graph.inputs], wrt or range(len(args))
    graph, more = seal(inputs, value_and_gradient(graph, inputs, wrt)[1])
    batch = [np.asarray(x, float)[None] for x in args] + [x[None] for x in data + more]
    for i, [gradient] in zip(wrt, evaluate(graph, batch), strict=True):
        step = np.random.default_rng(i).uniform(0.5e-6, 1e-6, gradient.shape)
        step = step + step.T if step.shape == step.T.shape else step
        up, down = (
            np.sum(reference(*args[:i], args[i] + s, *args[i + 1 :])) for s in (step, -step)
        )
        assert np.sum(gradient * step) == pytest.approx((up - down) / 2, rel=1e-4, abs=1e-11), i


def methods_of(name):
    family, dist = UNIVARIATE[name], getattr(stats, name)
    names = METHODS[:2] + METHODS[2:6] * bool(family.cdf or family.logcdf or family.logsf)
    names += METHODS[6:] * bool(family.quantile)
    return [getattr(dist, x.replace("pdf", "pmf") if family.discrete else x) for x in names]


def placing(name):
    return (2.0,) if UNIVARIATE[name].discrete else (0.5, 2.0)


def points_for(method, parameters):
    if method.__name__ in ("ppf", "isf"):
        return np.r_[LEVELS, 0, 1, -0.1, 1.1, nan]
    dist = method.__self__(*parameters)
    ends = np.array(dist.support(), float)
    x = np.r_[dist.ppf(LEVELS), dist.ppf(0.52) + 0.25, ends, ends - 1, ends + 1, nan]
    return x[~np.isinf(x)] if "p" in method.__name__ else np.r_[x, inf, -inf]


@pytest.mark.parametrize("name", allowing_old_faults(UNIVARIATE))
def test_a_family_agrees_with_scipy(name):
    for shapes in shapes_for(name):
        for method in methods_of(name):
            parameters = (*shapes, *placing(name))
            x = points_for(method, parameters)
            expected = method(x, *parameters)
            for result in (
                run(lambda *args, f=method: traced(f, *args), x, *parameters),
                run(lambda *args, f=method, x=x: traced(f, x, *args), *parameters),
            ):
                message = f"{method.__name__}{parameters} at {x}"
                np.testing.assert_allclose(result, expected, 1e-8, 1e-13, err_msg=message)


@pytest.mark.parametrize("name", UNIVARIATE)
def test_invalid_parameters_give_nan_where_scipy_does(name):
    good = (*shapes_for(name)[0], *placing(name))
    rows = [(*good[:i], x, *good[i + 1 :]) for i in range(len(good)) for x in (-1.5, 0, 1.5, nan)]
    columns = np.array(rows).T[..., None]
    for method in methods_of(name):
        x = np.array([-7, 0.75, 3, 4])
        result = run(lambda *args, f=method: traced(f, *args), x, *columns)
        invalid = np.isnan(method.__self__.support(*columns)[0])[:, 0]
        nans = np.isnan(method(x, *columns)) if method.__name__ == "logcdf" else True
        assert (np.isnan(result) == nans)[invalid].all(), method.__name__
        assert not np.isnan(result[~invalid]).all(1).any(), method.__name__


@pytest.mark.parametrize("name", UNIVARIATE)
def test_gradients_agree_with_finite_differences(name):
    shapes, discrete = shapes_for(name)[0], UNIVARIATE[name].discrete
    wrt = [i + 1 for i, x in enumerate(shapes) if type(x) is float]
    for method in methods_of(name):
        parameters = (*shapes, *placing(name))
        x = points_for(method, parameters)[2:7]
        x = x[np.isfinite(method(x, *parameters))]
        if not discrete or (wrt and method.__name__ not in ("ppf", "isf")):
            call = lambda *args, f=method: traced(f, *args)  # noqa: E731
            check_gradient(call, method, x, *parameters, wrt=wrt if discrete else None)


@pytest.mark.parametrize("name", [x for x, f in UNIVARIATE.items() if f.draw or f.quantile])
def test_draws_fit_their_family(name):
    dist = getattr(stats, name)
    for shapes in shapes_for(name)[:2]:
        parameters = (*shapes, *placing(name))
        values = draws(lambda rng, *x: traced(dist.rvs, *x, size=2, random_state=rng), *parameters)
        assert fit(values, dist(*parameters)) > FALSE_ALARM


@pytest.mark.parametrize(
    ("method", "x", "shapes", "expected"),
    [
        (stats.norm.logsf, 1e3, (), -5e5 - math.log(1e3 * math.sqrt(2 * math.pi)) - 1e-6),
        (stats.norm.logcdf, 20.0, (), -math.erfc(20 / math.sqrt(2)) / 2),
        (stats.weibull_min.logsf, 1e3, (2,), -1e6),
        (stats.weibull_min.logcdf, 1e-100, (2,), -200 * math.log(10)),
        (stats.gamma.logcdf, 100.0, (1,), -math.exp(-100)),
        (stats.cauchy.sf, 1e100, (), 1e-100 / math.pi),
        (stats.logistic.logsf, 2e3, (), -2e3),
        (stats.expon.isf, 1e-300, (), 300 * math.log(10)),
        (stats.halfnorm.ppf, 1e-30, (), 1e-30 * math.sqrt(math.pi / 2)),
    ],
)
def test_far_tails_keep_their_digits(method, x, shapes, expected):
    assert run(lambda x: traced(method, x, *shapes), x) == pytest.approx(expected, 1e-11, 0)


EDGE_DATA = np.r_[0.0, np.linspace(0.1, 3, 20)]


@pytest.mark.parametrize(
    "model",
    [
        lambda call, m, s: call(stats.truncnorm.logpdf, EDGE_DATA + 1, (1 - m) / s, inf, m, s),
        lambda call, m, s: call(stats.truncnorm.logpdf, EDGE_DATA, -m / s, (inf - m) / s, m, s),
        lambda call, m, s: call(stats.norm.cdf, np.array([-inf, 1, inf]), m, s),
        lambda call, m, s: call(stats.weibull_min.logsf, EDGE_DATA, m, scale=s),
        lambda call, m, s: call(stats.lognorm.cdf, EDGE_DATA, s, scale=m),
        lambda call, m, s: call(stats.gamma.logpdf, EDGE_DATA[1:], m / 0.7, scale=s),
        lambda call, m, s: call(stats.genpareto.logpdf, EDGE_DATA, m - 0.7, scale=s),
        lambda call, m, s: call(stats.poisson.logpmf, EDGE_DATA // 1, m * s * EDGE_DATA),
        lambda call, m, s: call(stats.poisson.logpmf, 2, (1 + EDGE_DATA) * np.exp(m * s)),
        lambda call, m, s: call(stats.gamma.logpdf, 2, m, scale=np.exp(s * EDGE_DATA)),
        lambda call, m, s: call(stats.multinomial.logpmf, [2, 0, 3], 5, [m, 0, 1 - m]),
        lambda call, m, s: call(stats.bernoulli.logpmf, EDGE_DATA > 1, m / s * EDGE_DATA / 3),
    ],
)
def test_edges_and_infinite_bounds_leave_gradients_finite(model):
    reference = lambda *x: model(lambda f, *args, **kwargs: f(*args, **kwargs), *x)  # noqa: E731
    np.testing.assert_allclose(run(lambda *x: model(traced, *x), 0.7, 1.3), reference(0.7, 1.3))
    check_gradient(lambda *x: model(traced, *x), reference, 0.7, 1.3)


X = np.array([[0.3, -1.0, 2.0], [1.5, 0.2, 0.1]])
COV = np.array([[2, 0.9, 0], [0.9, 1, -0.3], [0, -0.3, 0.5]])
SIMPLEX, COUNTS = np.array([0.2, 0.3, 0.5]), np.array([[1, 0, 4], [2, 2, 1]])
MATRICES = np.stack([COV @ COV, np.eye(3)], axis=-1)
JOINT = [
    ("multivariate_normal", X, (X[1], COV)),
    ("multivariate_normal", X[0], (X[1], SIMPLEX)),
    ("multivariate_normal", X[None], (X[1], 2.0)),
    ("multivariate_normal", X[0], (0.5, 2.0)),
    ("multivariate_t", X, (X[1], COV, 3.5)),
    ("dirichlet", SIMPLEX[:2], (SIMPLEX * 4,)),
    ("dirichlet", np.array([[0.2, 0.1], [0.3, 0.6]]), (SIMPLEX * 4,)),
    ("multinomial", COUNTS, (5, SIMPLEX)),
    *((name, COV @ COV, (4.5, COV)) for name in ("wishart", "invwishart")),
    *((name, MATRICES, (4.5, SIMPLEX)) for name in ("wishart", "invwishart")),
    ("wishart", SIMPLEX, (4.5, 2.0)),
]


@pytest.mark.parametrize(("name", "x", "parameters"), JOINT)
def test_a_multivariate_family_agrees_with_scipy(name, x, parameters):
    dist, density = getattr(stats, name), "logpmf" if name == "multinomial" else "logpdf"
    method, outside = getattr(dist, density), getattr(dist(*parameters), density)
    for result in (
        run(lambda *args: traced(method, *args), x, *parameters),
        run(lambda *args: getattr(traced(dist, *args), density)(x), *parameters),
        run(lambda x: traced(outside, x), x),
    ):
        np.testing.assert_allclose(result, outside(x), 1e-10, strict=True)
    if name != "multinomial":  # its parameters can't move freely; see the test of edges
        wrt = range(np.ndim(x) == 3, 1 + len(parameters))
        check_gradient(lambda *args: traced(method, *args), method, x, *parameters, wrt=wrt)
    drawn = draws(lambda rng: traced(dist.rvs, *parameters, random_state=rng), lanes=1)[0]
    assert drawn.shape == np.shape(dist.rvs(*parameters, random_state=0))


def test_points_outside_a_multivariate_support_have_no_density():
    counts = np.array([[1, 1, 1], [-1, 3, 3], [0.5, 0.5, 4]])
    assert (run(lambda x: traced(stats.multinomial.logpmf, x, 5, SIMPLEX), counts) == -inf).all()
    assert run(lambda x: traced(stats.dirichlet.logpdf, x, [2, 2, 2]), 2 * SIMPLEX) == -inf
    assert run(lambda x: traced(stats.wishart.logpdf, x, 4, COV), -COV) == -inf


@pytest.mark.parametrize(
    "model",
    [
        lambda call, x: call(stats.gamma.logpdf, x=X + 2, a=x, scale=3),
        lambda call, x: call(stats.poisson.pmf, k=COUNTS, mu=x),
        lambda call, x: call(stats.gamma(2, scale=[1, 3]).logsf, x),
        lambda call, x: call(stats.gamma, x, scale=3).logcdf(2),
        lambda call, x: call(stats.uniform.freeze, -x, 3).support(),
        lambda call, x: call(stats.norm.logpdf, x=[x, 2 * x]),
        lambda call, x: call(stats.norm.logpdf, (x * X)[x * X > 0], x).sum(),
        lambda call, x: call(stats.norm, x).logsf((x * X)[x * X > 0]).sum(),
        lambda call, x: call(stats.Normal().logccdf, x),
        lambda call, x: call(stats.Normal(mu=1, sigma=2).icdf, x / 2),
        lambda call, x: call(stats.Normal, mu=x, sigma=2).logpdf(X),
        lambda call, x: call(stats.Uniform(a=1, b=3).pdf, x * X),
        lambda call, x: call(stats.Uniform, a=-x, b=x).ccdf(X),
        lambda call, x: call(stats.multivariate_normal.pdf, x * X, cov=COV),
        lambda call, x: x * call(stats.nct.ppf, 0.9, 5, 1),
    ],
)
def test_every_way_of_calling(model):
    expected = model(lambda f, *args, **kwargs: f(*args, **kwargs), 1.25)
    np.testing.assert_allclose(run(lambda x: model(traced, x), 1.25), expected, 1e-12)


class Tilted(type(stats.norm)):
    def _logpdf(self, x):
        return super()._logpdf(x - 1)


@pytest.mark.parametrize(
    "method",
    [
        Tilted(name="norm").logpdf,
        Tilted(name="norm")(2).logpdf,
        type(stats.norm)(a=0, name="norm").logpdf,
        stats.nct(3, 1).logpdf,
        stats.beta(2, 3).ppf,
        stats.skewnorm(2).cdf,
    ],
)
def test_what_the_table_lacks_is_untraceable(method):
    with pytest.raises(UntraceableError):
        run(lambda x: traced(method, x), 0.5)


@pytest.mark.parametrize("method", [stats.norm.rvs, stats.nct(3, 1).rvs, stats.Normal().sample])
def test_drawing_without_our_generator_is_untraceable(method):
    with pytest.raises(UntraceableError, match="draws its own random numbers"):
        traced(method)


@pytest.mark.parametrize(
    ("model", "most"),
    [
        (lambda y, a, b: traced(stats.norm.logpdf, y, a, b), 5),
        (lambda y, a, b: traced(stats.poisson.logpmf, y // 1, a), 4),
        (lambda y, a, b: traced(stats.poisson.logpmf, y // 1, y * np.exp(a * y)), 12),
        (lambda y, a, b: traced(stats.gamma.logpdf, y, a, scale=b), 6),
    ],
)
def test_work_on_data_alone_is_done_while_tracing(model, most):
    graph, _ = graph_of(lambda a, b: model(EDGE_DATA[1:], a, b), (1.0, 1.0))
    per_observation = [step.op for step in graph.steps if step.shape]
    assert len(per_observation) <= most
    assert not {"log", "gammaln", "divide"} & set(per_observation)


MOVING = {"genextreme": [(2.0,), (-2.0,)], "genpareto": [(2.0,), (-2.0,)]}


@pytest.mark.parametrize("name", allowing_old_faults(UNIVARIATE))
def test_densities_at_and_just_beyond_the_ends_of_a_support(name):
    method, dist = methods_of(name)[0], getattr(stats, name)
    places = [(2.0,)] if UNIVARIATE[name].discrete else [(0.0, 1.0), (0.1, 0.3)]
    for parameters in ((*a, *b) for a in shapes_for(name) + MOVING.get(name, []) for b in places):
        ends = np.array(dist.support(*parameters), float)
        x = np.r_[ends, np.nextafter(ends, [-inf, inf])]
        x = x[(abs(x) > 1e-300) | (x == 0)]
        x = x[np.isfinite(x)] if UNIVARIATE[name].discrete else x
        result = run(lambda *args: traced(method, *args), x, *parameters)
        expected = method(x, *parameters)
        if name == "exponnorm":  # NaN before SciPy 1.18
            expected[x == -inf] = -inf
        np.testing.assert_allclose(result, expected, 1e-8, err_msg=f"{parameters}")


def error_of(function, x):
    """The type of what the compiled function raises."""
    state = [placeholder((), UINT) for _ in range(2)]
    given = placeholder()
    result = interpret_with_events(function, Generator(*map(Tracer, state)), Tracer(given))
    graph, data = seal([*state, given], [result.status])
    args = [np.uint64([1]), np.uint64([3]), np.array([x]), *(a[None] for a in data)]
    status = evaluate(graph, args)[0][0]
    return type(result.failures[status - 1].error) if status else None


def test_a_singular_matrix_that_scipy_allows_is_left_to_python():
    def function(rng, x):
        return stats.multivariate_t.logpdf([0, 1], shape=pair(x), df=3)

    assert error_of(function, np.float64(1)) is InexactError


def pair(x):
    return np.array([[1.0, x], [x, 1.0]])


@pytest.mark.parametrize(
    "function",
    [
        lambda rng, x: stats.norm.rvs(1, x, random_state=rng),
        lambda rng, x: stats.gamma(x).rvs(3, random_state=rng),
        lambda rng, x: stats.bernoulli.rvs(x, random_state=rng),
        lambda rng, x: stats.truncnorm.rvs(0, x, random_state=rng),
        lambda rng, x: stats.multivariate_normal.logpdf([0, 1], cov=pair(x)),
        lambda rng, x: stats.multivariate_normal.logpdf(
            [0, x], cov=[1, 2 * abs(x) - 1], mean=[0, 0]
        ),
        lambda rng, x: stats.multivariate_normal.logpdf([0, np.log(x)], [0, 0], pair(x / 9)),
        lambda rng, x: stats.multivariate_normal(cov=pair(x)).rvs(random_state=rng),
        lambda rng, x: stats.multivariate_normal.rvs(cov=pair(x), random_state=rng),
        lambda rng, x: stats.multivariate_t.logpdf([0, 1], shape=pair(0.8 * x), df=3),
        lambda rng, x: stats.dirichlet.logpdf([0.3, 0.7], [1, x]),
        lambda rng, x: stats.wishart.logpdf(np.stack([pair(x), pair(0)], -1), 3, np.eye(2)),
        lambda rng, x: stats.invwishart.logpdf(np.eye(2), 2 + x, pair(x / 2)),
        lambda rng, x: linalg.cho_solve(linalg.cho_factor(pair(x)), [1, 1 / x]),
        lambda rng, x: linalg.solve(pair(x), [1, 2]),
        lambda rng, x: linalg.solve(pair(x), [1, 2], assume_a="pos"),
        lambda rng, x: linalg.solve_triangular(x * pair(2), [1, np.sqrt(x)]),
        lambda rng, x: linalg.inv(pair(np.sqrt(x))),
        lambda rng, x: linalg.pinv(pair(np.log(x) + 9)),
        lambda rng, x: linalg.eigh(pair(1 / x))[0],
    ],
)
def test_scipys_errors_are_raised(function):
    for x in np.array([0.5, 0.0, 1.0, 2.0, -1.5]):
        try:
            function(np.random.default_rng(0), x)
            expected = None
        except ValueError as error:
            expected = type(error)
        assert error_of(function, x) is expected, x
