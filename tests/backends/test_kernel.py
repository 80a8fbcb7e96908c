import gc
import os
import re
import signal
import threading
import warnings
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import fermiac as fm
from fermiac.backends import cpu, native
from fermiac.backends.kernel import Kernel, Streams
from fermiac.backends.plain import Plain
from fermiac.backends.runner import Runner
from fermiac.graph.control import Opaque, call_opaque
from fermiac.graph.nodes import FLOAT, Type
from fermiac.tracing.control import empty, loop, map_rows, repeat, set_row, when
from fermiac.tracing.tracer import Tracer


def streams(lanes):
    return Streams.new(np.random.SeedSequence(1), lanes)


def walk_until(rng, edge, _):
    def step(i, x):
        x = when(rng.random() < 0.5, lambda x: x + rng.standard_normal(), x)
        return abs(x) < edge, x

    return loop(step, 0.0), rng.random()


def test_a_lanes_draws_do_not_depend_on_its_neighbours():
    edges = np.linspace(1, 9, 19)
    kernel = Kernel(walk_until)
    first = kernel(streams(19), edges)
    second = kernel(streams(19), np.where(np.arange(19) % 3, 20.0, edges))
    alone = Kernel(walk_until, alone=True)(streams(1), edges[:1])
    for a, b, c in zip(first, second, alone, strict=True):
        assert np.array_equal(a[::3], b[::3])
        assert a[0] == c[0]
    assert (abs(first[0]) >= edges).all()


def test_each_lane_writes_at_its_own_cursor_and_never_out_of_bounds():
    def count_down(_, n, __):
        def step(i, kept):
            set_row(kept, n - 1 - i, np.stack([i, n]))
            return i + 1 < n, kept

        return loop(step, np.zeros((6, 2), dtype=int), start=n > 0)

    rows = Kernel(count_down)(None, np.array([0, 2, 6, 1000]))
    assert rows[:, :, 0].tolist() == [
        [0] * 6,
        [1, 0, 0, 0, 0, 0],
        [5, 4, 3, 2, 1, 0],
        [999, 998, 997, 996, 995, 994],
    ]


def test_map_draws_afresh_for_each_row():
    kernel = Kernel(lambda rng, *_: map_rows(lambda x: x + rng.random(), np.arange(5.0)))
    rows = kernel(streams(3))
    assert (np.floor(rows) == np.arange(5)).all()
    assert len(np.unique(rows % 1)) == 15


def test_an_opaque_call_sees_active_lanes_only():
    seen = []
    double = Opaque(lambda x: [seen.extend(x) or 2 * x], (Type((), FLOAT),))

    def kernel(_, x, __):
        return when(x > 0, lambda x: Tracer(call_opaque(double, [x.node])[0]), x)

    assert Kernel(kernel)(None, np.array([1.0, -1, 3])).tolist() == [2, -1, 6]
    assert seen == [1, 3]


def test_a_long_recursion_updates_in_place():
    def recursion(_, x, __):
        def step(t, h):
            set_row(h, t + 1, 0.5 * h[t] + x)
            return h

        h = empty((100_001,))
        h[0] = 0.0
        return repeat(100_000, step, h)[-1]

    kernel = Kernel(recursion)
    assert kernel(None, np.array([1.0, 2.0])) == pytest.approx([2, 4])
    assert kernel.runner.code.workspace < 110_000


def test_code_uses_the_hosts_vector_registers():
    kernel = Kernel(walk_until)
    kernel(streams(8), np.ones(8))
    register = {8: r"%zmm\d", 4: r"%ymm\d", 2: r"%xmm\d|v\d+\.2d|\.2d"}[native.vector_width()]
    assert len(re.findall(register, kernel.runner.code.assembly())) > 100


def test_blocks_are_shared_among_threads(monkeypatch):
    """Each thread waits at the door for the other, so one alone could never finish."""
    monkeypatch.setenv("FERMIAC_THREADS", "2")
    kernel = Kernel(walk_until)
    expected = kernel(streams(64), np.full(64, 30.0))
    code, door = kernel.runner.code, threading.Barrier(2, timeout=10)
    entry, entered = code._entry, set()

    def together(*args):
        door.wait()
        entered.add(threading.get_ident())
        entry(*args)

    monkeypatch.setattr(code, "_entry", together)
    assert np.array_equal(kernel(streams(64), np.full(64, 30.0)), expected)
    assert len(entered) == 2


def test_a_seed_gives_the_same_draws_on_any_number_of_threads_and_any_width(monkeypatch):
    def run(threads, width):
        monkeypatch.setenv("FERMIAC_THREADS", str(threads))
        monkeypatch.setattr(native, "vector_width", lambda: width)
        return fm.sample(lambda x: -(x**4).sum(), np.zeros(3), seed=5)["x"]

    draws = run(1, 8)
    assert np.array_equal(draws, run(2, 8))
    assert np.array_equal(draws, run(3, 8))
    assert abs(run(2, 4).std() / draws.std() - 1) < 0.05


def test_ctrl_c_ends_a_loop_that_would_never_end():
    kernel = Kernel(walk_until)
    kernel.prepare(streams(16), np.ones(16))
    threading.Timer(0.1, os.kill, (os.getpid(), signal.SIGINT)).start()
    with pytest.raises(KeyboardInterrupt):
        kernel(streams(16), np.full(16, np.inf))


def test_code_is_reused_for_a_new_lambda_and_new_data():
    def fit(seed):
        rng = np.random.default_rng(seed)
        y, centre, width = rng.normal(size=12), rng.normal(), 1 + rng.random()
        logp = lambda m: -np.sum((y - m) ** 4) - ((m - centre) / width) ** 2  # noqa: E731
        return fm.sample(logp, {"m": fm.real()}, seed=1)["m"].mean()

    first, built = fit(1), native.build.cache_info().misses
    assert fit(2) != first
    assert native.build.cache_info().misses == built


def test_code_is_freed_once_nothing_holds_it():
    kernel = Kernel(lambda _, x, __: x * 0.375)
    kernel(None, np.ones(1))
    code = weakref.ref(kernel.runner.code)
    del kernel
    cpu._code.cache_clear()
    gc.collect()
    assert code() is None


def test_code_on_disk_is_used_unless_damaged(tmp_path, monkeypatch):
    monkeypatch.setenv("FERMIAC_CACHE", str(tmp_path))
    kernel = Kernel(lambda _, x, __: x * 17.25 + 3)
    kernel(None, np.ones(1))
    graph, [file] = kernel.runner.graph, tmp_path.iterdir()
    written, honest = [], native.written
    monkeypatch.setattr(native, "written", lambda source: written.append(1) or honest(source))

    def as_a_new_process():
        native.build.cache_clear()
        cpu._code.cache_clear()
        return Runner(graph, [False])(1, [np.ones(1)])[0][0]

    assert (as_a_new_process(), len(written)) == (20.25, 0)
    file.write_bytes(file.read_bytes()[:-9])
    assert (as_a_new_process(), len(written)) == (20.25, 1)


def fit(seed):
    return fm.sample(lambda x: -(abs(x) ** (2.5 + seed)), 0.0, seed=seed)["x"]


def test_fits_from_several_threads_match_those_made_in_turn():
    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(fit, range(4)))
    assert all(np.array_equal(draws, fit(seed)) for seed, draws in enumerate(together))


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_child_can_sample():
    expected = fit(0)
    child = os.fork()
    if not child:
        signal.alarm(60)
        os._exit(int(not np.array_equal(fit(0), expected)))
    assert os.waitpid(child, 0)[1] == 0


def test_overlapping_calls_silence_only_their_own_warnings():
    """The first to start ends first, which is when saved filters would be restored wrongly."""
    started, may_end = ([threading.Event() for _ in range(2)] for _ in range(2))

    def noisy(i):
        started[i].set()
        may_end[i].wait(30)
        warnings.warn("from the function", stacklevel=1)
        return 0.0

    with warnings.catch_warnings(record=True) as heard, ThreadPoolExecutor(2) as pool:
        warnings.simplefilter("always")
        before, calls = list(warnings.filters), []
        for i in range(2):
            calls.append(pool.submit(Plain(noisy, (), {}).map, (np.array([i]),), [None]))
            started[i].wait(30)
        warnings.warn("from elsewhere", stacklevel=1)
        for i in range(2):
            may_end[i].set()
            calls[i].result()
        assert warnings.filters == before
    assert [str(x.message) for x in heard] == ["from elsewhere"]
