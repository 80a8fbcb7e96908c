"""Whole runs with device="cuda": on the mock driver always, and on a GPU where there is one."""

import _thread
import contextlib
import functools
import re
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import invariance
import numpy as np
import pytest
from mock_gpu import MockDriver, Status, mock_gpu
from scipy import special

import fermiac as fm
from fermiac.backends.cuda import driver, gpu
from fermiac.backends.kernel import Kernel, Streams
from fermiac.backends.placement import placed
from fermiac.errors import InputError
from fermiac.tracing.control import loop

CUDA = {"device": "cuda", "seed": 1}


@functools.cache
def has_gpu():
    with contextlib.suppress(InputError):
        return bool(driver.Session())
    return False


@pytest.fixture(params=["mock", "real"])
def device(request, monkeypatch):
    if request.param == "real":
        if not has_gpu():
            pytest.skip("there is no GPU")
        yield
        return
    monkeypatch.setattr(gpu, "_THREADS", 2**13)
    with mock_gpu():
        yield


@pytest.fixture
def mock():
    with mock_gpu() as mock:
        yield mock


@pytest.mark.parametrize("method", [fm.NUTS(), fm.Metropolis()], ids=["NUTS", "Metropolis"])
def test_chains_that_start_at_exact_draws_stay_exact(device, method):
    with placed("cuda"):
        worst, moved = invariance.after_steps(method, count=50_000)
    assert worst < invariance.LIMIT and moved > 0.5


def test_sample_runs_thousands_of_short_chains(device):
    params = {"s": fm.positive(), "x": fm.real()}
    draws = fm.sample(lambda s, x: 2 * np.log(s) - s - 0.5 * (x - s) ** 2, params, **CUDA)
    assert draws.chains == 2048 and draws.draws <= 128 and not draws.problems
    for name in params:
        assert abs(draws[name].mean() - 3) < 4 * draws.mcse[name]
        assert draws.nested_rhat[name] < 1.005
    assert abs(draws["s"].var() - 3) < 0.15 and "Nested R-hat" in str(draws)


def test_a_high_goal_is_met_although_only_some_chains_are_judged(device):
    draws = fm.sample(lambda x: -0.5 * x**2, 0.0, ess=140_000, **CUDA)
    assert draws.chains == 4096 and min(draws.ess_bulk["x"], draws.ess_tail["x"]) >= 140_000
    assert abs(draws["x"].mean()) < 4 * draws.mcse["x"]


def test_chains_that_remember_their_start_are_caught(device):
    with pytest.warns(fm.ConvergenceWarning, match="nested R-hat"):
        start = {"x": np.linspace(-30, 30, 16)}
        options = {"start": start, "warmup": 0, "draws": 32, "method": fm.Metropolis()}
        fm.sample(lambda x: -0.5 * x**2, {"x": fm.real()}, **options, **CUDA)


def test_a_net_has_the_same_points_as_on_the_cpu(device):
    def f(x):
        return np.array([np.exp(-x @ x), x[0]])

    options = {"limits": [(0, 1)] * 8, "n": 2**17 + 77, "method": "qmc", "seed": 1}
    found, expected = fm.integrate(f, device="cuda", **options), fm.integrate(f, **options)
    np.testing.assert_allclose(found.value, expected.value, rtol=1e-13)
    exact = (special.erf(1) * np.pi**0.5 / 2) ** 8
    assert abs(found.value[0] - exact) < 4 * found.error[0]


def test_simulated_errors_are_those_of_independent_trials(device):
    found = fm.simulate(lambda rng: rng.random(4) < 0.3, n=10**6, **CUDA)
    assert (abs(found.value - 0.3) < 4 * found.error).all()
    assert found.error == pytest.approx((0.21 / 10**6) ** 0.5, rel=0.1)


def test_expect_and_importance(device):
    found = fm.expect(lambda k: k**2, fm.Discrete([0.2, 0.3, 0.5]), rtol=3e-3, **CUDA)
    assert abs(found.value - 2.3) < 4 * found.error
    evidence = fm.importance(lambda x: -abs(x).sum(), np.ones(2), n=20_000, **CUDA).log_evidence
    assert abs(evidence.value - np.log(4)) < 4 * evidence.error


def test_a_value_that_is_not_finite_survives_the_merging(device):
    with pytest.raises(InputError, match="NaN"):
        fm.simulate(lambda rng: np.sqrt(rng.random() - 3e-5), n=10**6, **CUDA)


def test_ctrl_c_ends_a_kernel(device):
    endless = Kernel(lambda _, x, __: loop(lambda i, x: (x > 0, x + 1), x))
    with placed("cuda"):
        assert endless(None, -np.ones(3)).tolist() == [0, 0, 0]
        threading.Timer(0.1, _thread.interrupt_main).start()
        with pytest.raises(KeyboardInterrupt):
            endless(None, np.ones(3))
        assert endless(None, np.full(3, -2.0)).tolist() == [-1, -1, -1]


def test_sums_are_merged_on_the_card(mock):
    fm.simulate(lambda rng: rng.random(), n=4096, **CUDA)
    assert max(mock.launches) == 2**18 and max(mock.downloaded) == 8 * 1024


def test_data_is_sent_once(mock):
    table = np.arange(50_000.0)
    kernel = Kernel(lambda _, x, __: np.cos(x * table).sum())
    with placed("cuda"):
        for _ in range(3):
            kernel(None, np.ones(2))
    assert sum(size >= table.nbytes for size in mock.uploaded) == 1


def running_sums(rng, start, _):
    return start + np.cumsum(rng.random(100))


def test_lanes_are_divided_to_fit_the_memory(mock):
    def run():
        streams = Streams.new(np.random.SeedSequence(0), 3001)
        return Kernel(running_sums)(streams, np.arange(3001.0)), streams.counter

    mock.capacity = 500_000
    with placed("cuda"):
        found = run()
    assert len(mock.launches) > 5 and sum(mock.launches) == 3001
    assert all(map(np.array_equal, found, run()))


@pytest.mark.parametrize("size", [1000, 100_000], ids=["workspace", "data"])
def test_too_little_memory(mock, size):
    mock.capacity, table = 300_000, np.arange(float(size))
    with pytest.raises(InputError, match=r"needs [\d.]+ MB of the GPU's memory"), placed("cuda"):
        Kernel(lambda _, x, __: np.cumsum(x * table)[::-1] @ table)(None, np.ones(2))


FUNCTIONS = sorted(set(re.findall(r"\bcu[A-Z]\w+", Path(driver.__file__).read_text())))


@pytest.mark.parametrize("name", FUNCTIONS)
def test_every_status_is_checked(mock, name):
    mock.failing[name] = Status.CUDA_ERROR_ILLEGAL_ADDRESS
    with pytest.raises((RuntimeError, InputError), match="ILLEGAL_ADDRESS"), placed("cuda"):
        Kernel(lambda _, x, __: x + 1)(None, np.ones(2))


def test_the_mock_has_the_signatures_of_the_real_bindings():
    real = pytest.importorskip("cuda.bindings.driver")
    for name in FUNCTIONS:
        signature = re.sub(r"\[.*?\]+", "", getattr(real, name).__doc__.splitlines()[0])
        count = signature.count(",") + (not signature.endswith("()"))
        assert getattr(MockDriver, "_" + name).__code__.co_argcount - 1 == count, name
    for kind in (Status, MockDriver.CUdevice_attribute, MockDriver.CUstream_flags):
        theirs = getattr(real, kind.__name__)
        assert all(getattr(theirs, member.name).name == member.name for member in kind)


def test_no_gpu_and_no_memory_are_named(mock):
    mock.failing["cuMemAlloc"] = Status.CUDA_ERROR_OUT_OF_MEMORY
    with pytest.raises(InputError, match="GPU is out of memory"):
        fm.simulate(lambda rng: rng.random(), **CUDA)
    mock.failing["cuInit"] = Status.CUDA_ERROR_NO_DEVICE
    with pytest.raises(InputError, match=r"no NVIDIA GPU.*NO_DEVICE"):
        fm.sample(lambda x: -(x**2), 0.0, **CUDA)


def test_without_a_gpu_nothing_runs():
    if has_gpu():
        pytest.skip("there is a GPU")
    with pytest.raises(InputError, match=r"no NVIDIA GPU|cuda-bindings"):
        fm.integrate(lambda x: pytest.fail("it ran"), (0, 1), **CUDA)


def test_missing_bindings_are_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "cuda.bindings", None)
    with pytest.raises(InputError, match="pip install cuda-bindings"):
        driver.bindings.__wrapped__()


@pytest.mark.parametrize(
    ("logp", "options", "message"),
    [
        (lambda x: -float(f"{x**2}"), {}, "can't be compiled"),
        (lambda x: -(x**2), {"compile": False}, "compile=False"),
        (lambda x: -(x**2), {"executor": ThreadPoolExecutor()}, "not both"),
        (lambda x: -(x**2), {"device": "gpu"}, "'cpu' or 'cuda'"),
    ],
)
def test_it_never_runs_elsewhere(mock, logp, options, message):
    with pytest.raises(InputError, match=message):
        fm.sample(logp, 0.0, **{**CUDA, **options})
    assert not mock.launches
