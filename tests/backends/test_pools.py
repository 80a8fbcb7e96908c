"""A `multiprocessing` pool serves as an executor."""

import multiprocessing
import os
import threading
from concurrent.futures import BrokenExecutor
from multiprocessing.pool import ThreadPool

import numpy as np
import pytest
from scipy import stats

import fermiac as fm


def new_pool():
    return multiprocessing.get_context("spawn").Pool(2)


@pytest.fixture(scope="module", params=[new_pool, lambda: ThreadPool(2)], ids=["Pool", "threads"])
def pool(request):
    with request.param() as pool:
        yield pool


def test_a_closure_is_sampled_in_the_workers_and_gives_the_same_draws(pool):
    centre = np.array([1.0, -2.0])

    def logp(x):
        return -0.5 * np.sum((x - centre) ** 2), os.getpid(), threading.get_native_id()

    options = {"compile": False, "seed": 1, "ess": 200}
    there, here = (fm.sample(logp, np.zeros(2), executor=e, **options) for e in (pool, None))
    np.testing.assert_array_equal(there["x"], here["x"])
    assert not (there["blobs"] == here["blobs"]).all(axis=-1).any()


@pytest.mark.parametrize(
    "call",
    [
        lambda **o: fm.integrate(lambda x: x * x, (0, 1), **o),
        lambda **o: fm.expect(lambda x: x * x, stats.norm(), **o),
        lambda **o: fm.simulate(lambda rng: rng.random(), **o),
        lambda **o: fm.importance(lambda x: -x * x, proposal=stats.norm(), **o).log_evidence,
    ],
)
def test_every_function_takes_a_pool(pool, call):
    options = {"n": 512, "compile": False, "seed": 1}
    assert call(executor=pool, **options).value == call(**options).value


def test_the_functions_exception_arrives(pool):
    with pytest.raises(KeyError, match="absent"):
        fm.sample(lambda x: {}["absent"], 0.0, compile=False, executor=pool)


def test_threads_take_what_cannot_be_pickled():
    lock = threading.Lock()
    with ThreadPool(2) as pool:
        found = fm.simulate(lambda rng: rng.random() + lock.locked(), n=64, executor=pool, seed=1)
    assert 0 < found.value < 1


def test_a_closed_pool_is_named():
    with ThreadPool(1) as pool:
        pass
    with pytest.raises(fm.InputError, match="closed"):
        fm.sample(lambda x: -x * x, 0.0, compile=False, executor=pool)


def test_a_worker_that_dies_does_not_hang_the_run():
    with new_pool() as pool, pytest.raises(BrokenExecutor, match="exit code 3"):
        fm.sample(lambda x: os._exit(3), 0.0, compile=False, executor=pool)
