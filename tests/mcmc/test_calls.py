"""Functions that run uncompiled: batches, gradients, blobs, exceptions and state."""

import copy
import math
import multiprocessing
import sys
import time
import traceback
import warnings
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import cloudpickle
import numpy as np
import pytest

import fermiac as fm
from fermiac.mcmc.chains import Chains

LIMIT = 4.5  # standard errors
X0 = np.array([0.3, -0.2])
NAMED = {"mu": fm.real(2), "s": fm.positive()}
SHORT = {"draws": 120, "seed": 0}
both_ways = pytest.mark.parametrize("compile", [True, False], ids=["compiled", "uncompiled"])
OFFSET = np.zeros(2)


def normal(x, centre=0.0, scale=1.0):
    return -0.5 * np.sum(((x - centre) / scale) ** 2, axis=-1)


def normal_and_gamma(mu, s, centre=0.0, shape=3.0):
    return normal(mu, centre) + (shape - 1) * np.log(s) - s


def assert_mean(draws, name, mean):
    assert np.max(abs(draws[name].mean(axis=(0, 1)) - mean) / draws.mcse[name]) < LIMIT


def assert_same(a, b):
    for name in a:
        np.testing.assert_array_equal(a[name], b[name])


def test_a_solver_is_called_as_it_is_and_the_note_names_its_line():
    from scipy.optimize import nnls

    def logp(x):
        root = nnls([[1.0]], [x + 1e3])[0][0] - 1e3  # raises for our wildest probes
        return -0.5 * (root - 2) ** 2

    draws = fm.sample(logp, 0.0, **SHORT)
    assert not draws.compiled
    assert f"line {logp.__code__.co_firstlineno + 1}" in draws.compile_note
    assert_mean(draws, "x", 2)


@both_ways
def test_args_and_kwargs_in_both_forms(compile):
    options = {"compile": compile, "seed": 0}
    assert_mean(fm.sample(normal, X0, args=(3,), kwargs={"scale": 0.1}, **options), "x", 3)
    draws = fm.sample(normal_and_gamma, NAMED, args=[-2.0], kwargs={"shape": 5}, **options)
    assert_mean(draws, "mu", -2)
    assert_mean(draws, "s", 5)


@both_ways
def test_changed_data_is_seen_and_nothing_of_the_users_is_changed(compile):
    data = {"y": np.zeros(2), "log": []}

    def logp(x, data):
        x -= data["y"]
        return normal(x)

    for centre in (0, 4):
        data["y"][:], start = centre, X0.copy()
        before = copy.deepcopy(data)
        assert_mean(fm.sample(logp, start, args=(data,), compile=compile, seed=0), "x", centre)
        np.testing.assert_equal((data, start), (before, X0))


def test_vectorized_makes_few_calls():
    sizes = []

    def batch(mu, s):
        sizes.append(len(s))
        return normal_and_gamma(mu, s)

    draws = fm.sample(batch, NAMED, vectorized=True, compile=False, seed=0)
    assert_mean(draws, "s", 3)
    assert sum(sizes) == draws.evaluations > 20 * len(sizes)


@both_ways
def test_vectorized_through_scipy_which_drops_an_axis_of_one(compile):
    from scipy import stats

    law = stats.multivariate_normal([1, 2])
    draws = fm.sample(lambda x: law.logpdf(x), X0, vectorized=True, compile=compile, seed=0)
    assert draws.compiled == compile
    assert_mean(draws, "x", [1, 2])


def test_vectorized_must_give_a_row_for_each_point():
    with pytest.raises(fm.InputError, match="a row for each"):
        fm.sample(lambda x: -np.sum(x**2), X0, vectorized=True, compile=False)


class Tensor:
    """Like PyTorch's, it gives up its numbers only once detached."""

    def __init__(self, value):
        self.value = np.asarray(value, np.float32)

    def __array__(self, *args, **kwargs):
        raise RuntimeError("Can't call numpy() on Tensor that requires grad.")

    def detach(self):
        return self

    cpu = detach

    def numpy(self):
        return self.value


class DeviceArray:
    """Like JAX's, it is only convertible."""

    def __init__(self, value):
        self.value = np.asarray(value, np.float32)

    def __array__(self, dtype=None, copy=None):
        return self.value.astype(dtype or np.float32)


def into_one_buffer(mu, s, out=np.zeros(3)):  # noqa: B008
    out[:2], out[2] = -mu, 2 / s - 1
    return normal_and_gamma(mu, s), out


GRADIENTS = {
    "function": (normal_and_gamma, lambda mu, s: {"s": 2 / s - 1, "mu": -mu}),
    "JAX": (
        lambda mu, s: (DeviceArray(normal_and_gamma(mu, s)), (DeviceArray(-mu), 2 / s - 1)),
        True,
    ),
    "PyTorch": (
        lambda mu, s: (Tensor(normal_and_gamma(mu, s)), [Tensor(-mu), Tensor(2 / s - 1)]),
        True,
    ),
    "BridgeStan": (into_one_buffer, True),
}


@pytest.mark.parametrize("style", GRADIENTS)
def test_own_gradient(style):
    logp, gradient = GRADIENTS[style]
    draws = fm.sample(logp, NAMED, gradient=gradient, compile=False, draws=40, warmup=40, seed=0)
    assert draws.method == "NUTS"
    assert draws.stats["n_steps"].mean() < 10
    assert_mean(draws, "s", 3)
    assert "blobs" not in draws.extras


@pytest.mark.parametrize(
    ("gradient", "cause"),
    [
        (lambda x: x, r"wrong in x\[0\]"),
        (lambda x: -x * [1, 2], r"wrong in x\[1\]"),
        (lambda x: np.zeros(2), r"wrong in x\[0\]"),
        (lambda x: -x[:1], "an array for each parameter"),
        (lambda x: None, "an array for each parameter"),
        (True, r"\(value, gradient\)"),
        ("exact", "function or True"),
    ],
)
def test_a_wrong_gradient_is_named(gradient, cause):
    with pytest.raises(fm.InputError, match=cause):
        fm.sample(normal, np.zeros(2), gradient=gradient, compile=False, seed=0)


def with_blobs(x):
    if x[0] < -1:
        return -np.inf
    return normal(x), x[0] + x[1], 2 * x[0]


BLOBS = {
    "two numbers": (with_blobs, lambda x: np.stack([x.sum(-1), 2 * x[..., 0]], -1)),
    "one number": (lambda x: (normal(x), x[1]), lambda x: x[..., 1]),
    "an array": (lambda x: (normal(x), 3 * x) if x[0] > -1 else (-np.inf, None), lambda x: 3 * x),
    "a list": (lambda x: (normal(x), [x[1], 1.0]), lambda x: x[..., ::-1] ** [1, 0]),
    "text": (
        lambda x: (normal(x), "up" if x[0] > 0 else "down"),
        lambda x: np.where(x[..., 0] > 0, "up", "down"),
    ),
}


@both_ways
@pytest.mark.parametrize("name", BLOBS)
def test_blobs_go_with_their_draws(name, compile):
    logp, expected = BLOBS[name]
    draws = fm.sample(logp, X0, compile=compile, **SHORT)
    assert draws.compiled == compile
    blobs, want = draws["blobs"], expected(draws["x"])
    assert blobs.shape == want.shape
    assert (blobs == want).all() if name == "text" else np.allclose(blobs, want)


@both_ways
def test_blobs_of_any_kind(compile):
    draws = fm.sample(lambda x: (normal(x), {"a": x[0]}, x, None), X0, compile=compile, **SHORT)
    record, point, nothing = draws["blobs"][3, 7]
    assert record["a"] == point[0] == draws["x"][3, 7, 0]
    assert nothing is None


def test_blobs_are_those_of_the_call_that_made_the_draw():
    rng = np.random.default_rng(0)

    def logp(x):
        noise = rng.normal(0, 0.1)
        return normal(x) + noise, noise

    draws = fm.sample(logp, X0, **SHORT)
    np.testing.assert_allclose(draws.stats["lp"], normal(draws["x"]) + draws["blobs"])


def test_vectorized_blobs_as_emcee_returns_them():
    draws = fm.sample(
        lambda xs: [(normal(x), x[0]) for x in xs], X0, vectorized=True, compile=False, **SHORT
    )
    np.testing.assert_array_equal(draws["blobs"], draws["x"][..., 0])


class SolverError(Exception):
    def __init__(self, code, step):
        super().__init__(f"code {code} at step {step}")


def fails_in_the_tail(x):
    if x[0] > 2.5:
        raise SolverError(3, 4)
    return normal(x)


def told(error):
    return "".join(traceback.format_exception(error))


@pytest.mark.parametrize("options", [{}, {"compile": False}], ids=str)
def test_an_exception_has_its_traceback_and_point(options):
    with pytest.raises(SolverError) as caught:
        fm.sample(fails_in_the_tail, X0, seed=0, **options)
    assert "fails_in_the_tail" in told(caught.value)
    assert "called at x = [" in told(caught.value)
    assert hasattr(caught.value, "result")


def test_a_vectorized_exception_names_the_one_point():
    def batch(x):
        if (x[:, 0] > 2.5).any():
            raise KeyError("off the table")
        return normal(x)

    with pytest.raises(KeyError) as caught:
        fm.sample(batch, X0, vectorized=True, compile=False, seed=0)
    assert caught.value.__notes__[0].count(",") == 1


def after_calls(count, error):
    calls = []

    def logp(x):
        calls.append(None)
        if len(calls) > count:
            raise error
        return normal(x), x[0]

    return logp


def test_an_exception_keeps_the_draws_so_far():
    with pytest.raises(OSError, match="licence") as caught:
        fm.sample(after_calls(8000, OSError("licence")), X0, ess=1e5, compile=False, seed=0)
    assert caught.value.result.draws > 100
    assert_mean(caught.value.result, "x", 0)


def test_ctrl_c_returns_the_draws_and_blobs_without_another_call():
    with pytest.warns(fm.ConvergenceWarning, match="interrupted"):
        draws = fm.sample(after_calls(8000, KeyboardInterrupt), X0, ess=1e5, compile=False, seed=0)
    np.testing.assert_array_equal(draws["blobs"], draws["x"][..., 0])


def test_ctrl_c_just_after_thinning_returns_the_thinned_draws(monkeypatch):
    advance, thins = Chains.advance, []

    def until_thinned(self, count, thin):
        thins.append(thin)
        if thin > thins[0]:
            raise KeyboardInterrupt
        return advance(self, count, thin)

    monkeypatch.setattr(Chains, "advance", until_thinned)
    with pytest.warns(fm.ConvergenceWarning, match="interrupted"):
        draws = fm.sample(normal, X0, method=fm.Metropolis(scale=0.05), seed=0)
    assert any("was kept" in note for note in draws.notes)
    np.testing.assert_allclose(draws.stats["lp"], normal(draws["x"]))


@both_ways
def test_our_wild_probes_raise_nothing(compile):
    def logp(x):
        if abs(x).max() > 12:
            raise ValueError("outside the table")
        return normal(x)

    for seed in range(3):
        assert not fm.sample(logp, X0, compile=compile, seed=seed).problems


def test_a_probe_that_never_returns_is_given_up():
    def logp(x):
        while abs(x) > 300:
            time.sleep(0.001)
        return -x * x / 2

    assert_mean(fm.sample(logp, 0.0, **SHORT), "x", 0)


def test_math_domain_errors_are_walls():
    assert_mean(fm.sample(lambda x: math.log(x) - x, 1.0, compile=False, seed=0), "x", 2)


@pytest.mark.parametrize("source", ["generator", "global"])
def test_a_noisy_function_is_not_frozen_and_gets_a_note(source):
    noise = np.random.default_rng(0).normal if source == "generator" else np.random.normal
    # Frozen at one value of the noise, x would have that mean and a variance of 1.
    draws = fm.sample(lambda x: -0.5 * (x - noise(0, 0.5)) ** 2, 0.0, ess=2000, seed=0)
    assert not draws.compiled
    assert "different values" in " ".join(draws.notes)
    square = draws.expect(lambda x: x**2)
    assert abs(square.value - 1.25) < (LIMIT + 1) * square.error


def test_a_function_that_drifts_is_refused():
    calls = []

    def logp(x):
        calls.append(None)
        return normal(x) + 1e-3 * len(calls)

    with pytest.raises(fm.ConvergenceError, match="changed during the run"):
        fm.sample(logp, X0, ess=200, seed=0)


def test_a_function_that_disagrees_with_its_compiled_form_is_called_as_it_is(monkeypatch):
    from fermiac.model import trace

    honest = trace.interpret_with_events
    monkeypatch.setattr(trace, "interpret_with_events", lambda f, x: honest(f, x - 1))
    draws = fm.sample(normal, X0, seed=0)
    assert "compiled" in draws.compile_note
    assert_mean(draws, "x", 0)


@pytest.fixture(scope="module", params=["fork", "spawn", "threads"])
def pool(request):
    if request.param not in [*multiprocessing.get_all_start_methods(), "threads"]:
        pytest.skip("not on this system")
    if request.param == "threads":
        executor = ThreadPoolExecutor(2)
    else:
        executor = ProcessPoolExecutor(2, multiprocessing.get_context(request.param))
    if request.param == "spawn":  # its workers can't import this module
        cloudpickle.register_pickle_by_value(sys.modules[__name__])
    with executor, warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*fork.*", DeprecationWarning)
        executor.shares_globals = request.param != "fork"
        yield executor
    if request.param == "spawn":
        cloudpickle.unregister_pickle_by_value(sys.modules[__name__])


def test_an_executor_gives_the_same_draws_for_a_closure(pool):
    table = np.linspace(0, 2, 20_000)  # too heavy to send with every task
    logp = lambda x: (normal(x, table.mean()), lambda: x[0])  # noqa: E731
    draws = fm.sample(logp, X0, executor=pool, compile=False, **SHORT)
    assert_same(draws, fm.sample(logp, X0, compile=False, **SHORT))
    assert draws["blobs"][2, 5]() == draws["x"][2, 5, 0]


def test_an_exception_in_a_worker_has_its_traceback_and_point(pool):
    with pytest.raises(SolverError, match="code 3") as caught:
        fm.sample(fails_in_the_tail, X0, executor=pool, compile=False, seed=0)
    assert "raise SolverError(3, 4)" in told(caught.value)
    assert "called at x = [" in told(caught.value)


def reads_a_global(x):
    return normal(x, OFFSET)


def test_workers_with_old_global_data_are_not_trusted(pool, monkeypatch):
    list(pool.map(abs, range(8)))
    monkeypatch.setitem(globals(), "OFFSET", np.ones(2))
    if pool.shares_globals:
        assert_mean(fm.sample(reads_a_global, X0, executor=pool, compile=False, **SHORT), "x", 1)
        return
    with pytest.raises(fm.InputError, match="old copies of global data"):
        fm.sample(reads_a_global, X0, executor=pool, compile=False)
