"""Runs on a real Dask cluster of two worker processes, which listens on loopback only."""

import logging
import multiprocessing
import os
import signal
from concurrent.futures import Executor, Future, ProcessPoolExecutor

import numpy as np
import pytest

import fermiac as fm
from fermiac.backends import cluster, workers
from fermiac.backends.kernel import Kernel
from fermiac.backends.placement import placed
from fermiac.backends.workers import Parcel, Workers

distributed = pytest.importorskip("distributed")
DATA = np.random.default_rng(0).normal(size=5000)


@pytest.fixture(scope="module")
def client():
    settings = {"n_workers": 2, "threads_per_worker": 2, "silence_logs": logging.CRITICAL}
    with (
        distributed.LocalCluster(
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
            **settings,
        ) as local,
        distributed.Client(local, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture
def eager(monkeypatch):
    """Every launch of several blocks counts as worth sending."""
    monkeypatch.setattr(cluster, "_LEAST_TASK", 1e-12)
    monkeypatch.setattr(cluster, "_SECONDS_PER_BYTE", 0)


def watched(client, before_each=lambda count: None):
    """Dask's executor, and the parcels that each of its tasks carried."""
    executor, carried = client.get_executor(), []
    submit = executor.submit

    def recording(function, nonce, sealed, **aim):
        carried.append(sealed.args[1])
        before_each(len(carried))
        return submit(function, nonce, sealed, **aim)

    executor.submit = recording
    return executor, carried


def robust(x):
    return -np.log1p((DATA - x[0]) ** 2).sum() - x[1] ** 2


def draws(**options):
    return fm.sample(robust, [0.0, 0.0], chains=24, draws=100, warmup=60, seed=1, **options)["x"]


def integral(**options):
    found = fm.integrate(lambda x: np.sin(x @ x), [(0, 1)] * 3, n=70_001, seed=1, **options)
    return found.value, found.error


def simulation(**options):
    found = fm.simulate(lambda rng: rng.normal(size=2) > 1, n=30_000, seed=1, **options)
    return found.value, found.error


def expectation(**options):
    normal = fm.Discrete([0.2, 0.3, 0.5])
    return fm.expect(lambda k: k**2, normal, n=20_000, seed=1, **options).value


def weighted(**options):
    return fm.importance(lambda x: -abs(x).sum(), np.ones(2), n=5000, seed=1, **options)["x"]


def calls(**options):
    data = DATA.copy()
    found = fm.simulate(lambda rng: rng.choice(data) ** 2, n=4096, seed=1, compile=False, **options)
    return found.value, found.error


@pytest.mark.parametrize("job", [draws, integral, simulation, expectation, weighted, calls])
def test_results_are_identical_to_a_run_without_it(client, eager, job):
    executor, tasks = watched(client)
    assert np.array_equal(job(executor=executor), job())
    assert len(tasks) >= 4


def test_small_launches_stay_here_and_long_ones_do_not(client):
    """A first launch is judged by its arithmetic, so no clock has a say."""
    executor, tasks = watched(client)
    table = np.arange(100_000.0)
    with placed(executor=executor):
        Kernel(lambda _, x, __: x**2)(None, np.arange(64.0))
        assert not tasks
        Kernel(lambda _, x, __: np.cos(table * x).sum())(None, np.arange(256.0))
    assert tasks


def test_large_data_travels_once_to_each_worker(client, eager):
    executor, tasks = watched(client)
    table = np.random.default_rng(5).random(200_000)
    kernel = Kernel(lambda _, x, shift: np.cos(table * x).sum() + shift)
    with placed(executor=executor):
        found = [kernel(None, np.arange(64.0), shift) for shift in np.arange(6.0)]
    assert np.array_equal(found[5], kernel(None, np.arange(64.0), 5.0))
    heavy = [parcel for task in tasks for parcel in task if len(parcel.pickled) > table.nbytes]
    assert len(tasks) >= 24 and 1 <= len(heavy) <= 2


@pytest.mark.parametrize("job", [draws, calls])
def test_results_survive_a_killed_worker(client, eager, job):
    client.wait_for_workers(2)
    victim, killed = min(client.run(os.getpid).values()), []

    def kill(count):
        if count == 11:  # with tasks of the same launch under way
            os.kill(victim, signal.SIGKILL if hasattr(signal, "SIGKILL") else signal.SIGTERM)
            killed.append(count)

    executor, tasks = watched(client, kill)
    assert np.array_equal(job(executor=executor), job())
    assert killed and len(tasks) > 11
    assert victim not in client.run(os.getpid, on_error="ignore").values()


def test_a_pool_of_processes_serves_too(eager):
    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as pool:
        assert np.array_equal(simulation(executor=pool), simulation())
        assert pool._processes


def test_an_exception_comes_back_from_a_worker(client):
    def fails(x):
        raise KeyError("no such table")

    with pytest.raises(KeyError, match="no such table"):
        fm.sample(fails, 0.0, compile=False, executor=client.get_executor())


class Forgetful(Executor):
    """Each task meets a new worker."""

    def submit(self, function, *args):
        workers._kept.clear()
        future = Future()
        future.set_result(function(*args))
        return future


def test_tasks_finish_even_if_no_worker_keeps_anything():
    found = Workers(Forgetful()).map(lambda kept, i: kept[0][i], [Parcel.of(DATA)], [3, 1])
    assert found == [DATA[3], DATA[1]]


def test_a_worker_forgets_old_parcels(monkeypatch):
    monkeypatch.setattr(workers, "_SPARE", 0)
    monkeypatch.setattr(workers, "_kept", {})
    for shift in range(10):
        parcel = Parcel.of(DATA + shift)
        workers._work(b"", workers._Sealed(([parcel.key], [parcel])))
    assert parcel.key in workers._kept and len(workers._kept) <= 2
