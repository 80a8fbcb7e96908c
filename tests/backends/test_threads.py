import os
import threading
import weakref

import numpy as np
import pytest

from fermiac.backends import cpu, threads
from fermiac.backends.kernel import Kernel
from fermiac.errors import InputError
from fermiac.tracing.control import repeat


@pytest.mark.parametrize(
    ("limit", "expected"),
    [("150000 100000\n", 2), ("20000 100000\n", 1), ("max 100000\n", 64), (None, 64)],
)
def test_a_containers_quota_limits_the_threads(monkeypatch, tmp_path, limit, expected):
    if limit:
        (tmp_path / "cpu.max").write_text(limit)
    monkeypatch.setattr(threads, "_CONTAINER_LIMIT", tmp_path / "cpu.max")
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    monkeypatch.delenv("FERMIAC_THREADS", raising=False)
    assert threads.thread_count() == expected
    monkeypatch.setenv("FERMIAC_THREADS", "5")
    assert threads.thread_count() == 5


def test_a_thread_count_that_is_no_number_is_named(monkeypatch):
    monkeypatch.setenv("FERMIAC_THREADS", "all")
    with pytest.raises(InputError, match="FERMIAC_THREADS must be a whole number, not 'all'"):
        threads.thread_count()


def test_a_second_ctrl_c_leaves_a_running_thread_its_arrays(monkeypatch):
    kernel = Kernel(lambda _, x, __: repeat(10**6, lambda _, y: y * y, x))
    code, released = kernel.prepare(None, np.ones(1)).code, threading.Event()

    def interrupted(*_, **__):
        raise KeyboardInterrupt

    monkeypatch.setattr(code, "_entry", lambda *_: released.wait(30))
    monkeypatch.setattr(cpu, "wait", interrupted)
    arrays = [np.ones(1), np.empty(1)]
    output = weakref.ref(arrays[1])
    with pytest.raises(KeyboardInterrupt):
        code.launch(1, arrays)
    del arrays
    is_held = output() is not None
    released.set()
    assert is_held


@pytest.mark.parametrize("threads", [1, 2, 7])
@pytest.mark.parametrize("lanes", [1, 513, 65_536, 300_007])
def test_every_lane_is_run_however_threads_take_them(monkeypatch, threads, lanes):
    monkeypatch.setenv("FERMIAC_THREADS", str(threads))
    x, room = np.arange(lanes, dtype=float), np.full(lanes + 8, -1.0)
    Kernel(lambda _, x, __: np.exp(0 * x) + x)(None, x, out=room[:lanes])
    np.testing.assert_array_equal(room, [*(x + 1), *[-1] * 8])
