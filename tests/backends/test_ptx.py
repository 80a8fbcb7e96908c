"""The code for a GPU: its values, run on this processor, its layout, and that ptxas takes it."""

import re
import shutil
import subprocess

import numpy as np
import pytest
from mock_gpu import mock_gpu
from random_graphs import random_graph, random_inputs

import fermiac as fm
from fermiac.backends.cuda import ptx
from fermiac.backends.evaluator import evaluate
from fermiac.backends.kernel import Kernel
from fermiac.backends.placement import placed
from fermiac.backends.runner import Runner
from fermiac.graph.nodes import ELEMENTWISE, elementwise, placeholder
from fermiac.graph.program import seal
from fermiac.tracing.subroutine import Subroutine

RNG = np.random.default_rng(0)
X, Y = RNG.normal(size=(300, 7)), RNG.random(300) < 0.5
needs_ptxas = pytest.mark.skipif(not shutil.which("ptxas"), reason="ptxas is not installed")


def assemble(text, folder):
    (folder / "kernel.ptx").write_text(text)
    command = ["ptxas", "-O0", "-arch=sm_90", "kernel.ptx", "-o", "kernel.cubin"]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    assert ".extern" not in text  # the driver has no library to link with


def ptx_of(graph, shared):
    return ptx.build.__wrapped__(graph, tuple(shared), False).objects[0].decode()


@pytest.mark.parametrize("seed", range(200, 220))
def test_random_graphs_equal_the_evaluator(seed):
    (graph, data), inputs = random_graph(seed), random_inputs(seed, 70)
    with mock_gpu(), placed("cuda"):
        results = Runner(graph, [False, False] + [True] * len(data), data=data)(70, inputs)
    for got, want in zip(results, evaluate(graph, inputs + [x[None] for x in data]), strict=True):
        np.testing.assert_allclose(got, np.broadcast_to(want, got.shape), rtol=1e-8, atol=1e-9)


@needs_ptxas
@pytest.mark.parametrize("seed", range(200, 204))
def test_random_graphs_assemble(seed, tmp_path):
    graph, data = random_graph(seed)
    assemble(ptx_of(graph, [False, False] + [True] * len(data)), tmp_path)


@needs_ptxas
def test_whole_runs_assemble(tmp_path):
    with mock_gpu(real_ptx=True) as gpu:
        fm.sample(lambda x: -(x**4).sum(), np.zeros(2), chains=16, device="cuda", seed=0)
        fm.integrate(lambda x: np.sin(x), (0, 1), n=2048, method="qmc", device="cuda", seed=0)
    assert len(gpu.loaded) >= 4
    for text in gpu.loaded:
        assemble(text, tmp_path)


def test_routines_keep_their_rounding():
    """ptxas may fuse a multiply and an add unless they name a rounding, as routines must."""
    x = placeholder()
    assert callable(ELEMENTWISE["log"].code)
    text = ptx_of(seal([x], [elementwise("log", x)])[0], [False])
    assert re.search(r"\b(add|sub|mul)\.rn\.f64", text)
    assert not re.search(r"\b(add|sub|mul)\.f64", text)


def test_neighbouring_threads_use_neighbouring_addresses():
    kernel = Kernel(lambda _, x, __: x[::-1] @ x)
    rows = 1000.0 * np.arange(1, 65)[:, None] + np.arange(40)
    with mock_gpu() as gpu, placed("cuda"):
        kernel(None, rows)
        [(words, _)] = gpu.memory.values()
    workspace = words.view(float)[-64 - rows.size : -64].reshape(2, 40, 32)
    assert np.array_equal(workspace, rows.reshape(2, 32, 40).transpose(0, 2, 1))


def logistic(beta):
    return np.sum(Y * (X @ beta) - np.logaddexp(0, X @ beta))


def transposed(beta):
    return -np.log1p((Y - beta[0] - beta @ X.T) ** 2).sum()


def guarded(beta):
    p = 1 / (1 + np.exp(-(X @ beta)))
    return np.where(Y, np.log(p), np.log(1 - p)).sum()


@pytest.mark.parametrize("model", [logistic, transposed, guarded])
def test_a_regression_and_its_gradient_keep_no_row_of_the_data(model):
    both = Subroutine.of(model, np.zeros(7)).with_gradient()
    kernel, betas = Kernel(lambda _, beta, __: both(beta)), RNG.normal(size=(5, 7))
    expected = kernel(None, betas)
    with mock_gpu(), placed("cuda"):
        for got, want in zip(kernel(None, betas), expected, strict=True):
            np.testing.assert_allclose(got, want, rtol=1e-10)
    graph = kernel.runner.graph
    shared = (False, *[True] * (len(graph.inputs) - 1))
    assert ptx.linked("kernel", graph, shared, False)[1] < len(X) < kernel.runner.code.workspace


@pytest.mark.parametrize("shapes", [(90, 3, 2), (2, 90, 3), (3, 2, 90), (1, 90, 4), (4, 90, 1)])
def test_long_products(shapes):
    a, b = RNG.normal(size=(3, *shapes[:2])), RNG.normal(size=(3, *shapes[1:]))
    with mock_gpu(), placed("cuda"):
        found = Kernel(lambda _, pair, __: pair[0] @ pair[1])(None, (a, b))
    np.testing.assert_allclose(found, a @ b, atol=1e-12)
