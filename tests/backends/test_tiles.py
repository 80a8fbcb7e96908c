"""Long sums go a tile of rows at a time, and are shared among threads."""

import threading

import numpy as np
import pytest
from long_densities import SIZE, random_density
from scipy import special

import fermiac as fm
from fermiac.backends import cpu
from fermiac.backends.evaluator import evaluate
from fermiac.backends.kernel import Kernel
from fermiac.backends.llvm.tiling import tiled
from fermiac.tracing import subroutine
from fermiac.tracing.python import interpret
from fermiac.tracing.subroutine import Subroutine


def models(rows):
    rng = np.random.default_rng(rows)
    X, y = rng.normal(size=(rows, 6)), rng.integers(2, size=rows)
    x, group = X[:, 0].copy(), rng.integers(6, size=rows)

    def guarded(p):
        if p[0] < -1:
            return -np.inf
        return np.sum(y * (X @ p) - np.exp(X @ p))

    def columns(p):
        scores = X @ np.outer(p, p[:2])
        return np.sum(np.sin(scores[:, 0]) * np.cos(scores[:, 1]))

    def two_passes(p):
        values = np.sin(X @ p)
        return np.sum(np.cos(values - values.mean()))

    divided = {
        "logistic": lambda p: np.sum(y * (X @ p) - np.logaddexp(0, X @ p)),
        "groups": lambda p: np.sum(special.log_expit(p[group] + p[0] * x)) + p @ p,
        "mixture": lambda p: special.logsumexp(-((x[:, None] - p) ** 2), axis=1).sum(),
        "by rows and columns": lambda p: np.sum(np.exp(-((x - p[:, None]) ** 2))),
        "stacked": lambda p: np.sum(np.sin(np.column_stack([p[0] * x, np.exp(p[1] * x)]))),
        "guarded": guarded,
        "columns": columns,
    }
    left = {
        "two passes": two_passes,
        "running": lambda p: np.sum(np.sin(np.cumsum(np.sin(X @ p)))),
        "neighbours": lambda p: np.sum(np.cos(np.diff(np.sin(X @ p)))),
        "reversed": lambda p: np.sin(X @ p) @ np.sin(X @ p)[::-1],
    }
    return divided, left


def with_gradient(function, size=6):
    return Subroutine.of(lambda p: interpret(function, p), np.zeros(size)).with_gradient()


def evaluated_gradients(both, points):
    return evaluate(both.graph, [points, *(x.attrs[0][None] for x in both.data)])[1]


POINTS = 0.6 * np.random.default_rng(0).normal(size=(11, 6))
CASES = [(name, 6007) for group in models(2) for name in group]
CASES += [("logistic", rows) for rows in (1001, 1500, 4001, 20_000)]


@pytest.mark.parametrize(("name", "rows"), CASES)
def test_values_and_gradients_are_those_of_the_whole_sum(name, rows):
    divided, left = models(rows)
    function = (divided | left)[name]
    both = with_gradient(function)
    values, gradients = Kernel(lambda _, p, __: both(p))(None, POINTS)
    np.testing.assert_allclose(values, [function(p) for p in POINTS], rtol=1e-10)
    np.testing.assert_allclose(gradients, evaluated_gradients(both, POINTS), rtol=1e-9, atol=1e-9)
    if name in divided and rows > 5000:
        assert any(step.op == "parts" for step in tiled(both.graph).all_steps())


@pytest.mark.parametrize("seed", range(25))
def test_a_random_density_keeps_its_values_and_gradients(monkeypatch, seed):
    function, source = random_density(seed)
    points = 0.5 * np.random.default_rng(seed).normal(size=(3, SIZE))
    both = with_gradient(function, SIZE)
    values, gradients = Kernel(lambda _, p, __: both(p))(None, points)
    own = [function(p) for p in points]
    np.testing.assert_allclose(values, own, rtol=1e-9, atol=1e-8, err_msg=source)
    monkeypatch.setattr(subroutine, "compress_squares", list)
    expected = evaluated_gradients(with_gradient(function, SIZE), points)[np.isfinite(own)]
    allowed = 1e-9 * abs(expected).max(initial=1)
    np.testing.assert_allclose(gradients[np.isfinite(own)], expected, atol=allowed, err_msg=source)


def test_any_number_of_threads_gives_the_same_bits(monkeypatch):
    both = with_gradient(models(30_011)[0]["logistic"])
    kernel, found = Kernel(lambda _, p, __: both(p)), []
    for threads in (1, 2, 5, 9):
        monkeypatch.setenv("FERMIAC_THREADS", str(threads))
        found += [np.column_stack(kernel(None, POINTS)) for _ in range(10)]
    assert all(np.array_equal(x, found[0]) for x in found)


def test_one_block_of_lanes_is_given_every_thread(monkeypatch):
    both = with_gradient(models(30_011)[0]["logistic"])
    kernel, entered = Kernel(lambda _, p, __: both(p)), []
    code = kernel.prepare(None, POINTS[:1]).code
    entry, meeting = code._entry, threading.Barrier(3, timeout=30)
    monkeypatch.setattr(
        code, "_entry", lambda *args: (entered.append(meeting.wait()), entry(*args))
    )
    monkeypatch.setenv("FERMIAC_THREADS", "3")
    kernel(None, POINTS[:1])
    assert sorted(entered) == [0, 1, 2]


@pytest.mark.parametrize("rows", [8, 1000])
@pytest.mark.parametrize("shift", [0.0, -50.0, -700.0, 900.0, -np.inf, np.inf, np.nan])
def test_a_sum_of_logarithms_as_one_keeps_its_relative_accuracy(rows, shift):
    x = np.random.default_rng(0).normal(size=rows)
    scales = np.array([0.0, 1e-3, 1.0, 5.0])

    def total(scale):
        return np.sum(-2 * np.logaddexp(0, shift + scale * x))

    with np.errstate(invalid="ignore"):
        expected = [total(scale) for scale in scales]
    np.testing.assert_allclose(
        Kernel(lambda _, s, __: total(s))(None, scales), expected, rtol=1e-13
    )


@pytest.mark.parametrize("rows", [300, 6007])
def test_rows_that_are_predicted_for_certain_leave_the_others_their_digits(rows):
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.normal(size=rows), rng.random(rows) < 0.2])
    y = np.maximum(rng.random(rows) < 0.5, X[:, 1])

    def logp(p):
        return np.sum(y * (X @ p) - np.logaddexp(0, X @ p))

    both, points = with_gradient(logp, 2), np.array([[0.1, 1e8], [0.1, 1e13], [0.1, 1e30]])
    values, _ = Kernel(lambda _, p, __: both(p))(None, points)
    np.testing.assert_allclose(values, [logp(p) for p in points], rtol=1e-12)


def test_a_wide_model_takes_narrower_vectors_on_spare_cores_and_the_draws_stay(monkeypatch):
    rng, widths, found = np.random.default_rng(0), set(), []
    y, scale = rng.normal(size=600), 1 + rng.random(600)
    launch = cpu.Code.launch
    monkeypatch.setattr(cpu.Code, "launch", lambda c, *a: (widths.add(c.width), launch(c, *a)))

    def logp(x):
        near = np.logaddexp(-0.5 * ((y - x) / scale) ** 2, -0.3 * (y + x) ** 2 - 1)
        return np.sum(np.where(x > 0, 0.5, 0.6) * -(x**2) + near)

    for threads in (1, 4, 16):
        monkeypatch.setenv("FERMIAC_THREADS", str(threads))
        with pytest.warns(fm.ConvergenceWarning):
            found.append(fm.sample(logp, np.zeros(600), draws=5, warmup=20, seed=1)["x"])
    assert all(np.array_equal(x, found[0]) for x in found)
    assert min(widths) <= 4
