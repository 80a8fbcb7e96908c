"""The words through which the threads of one launch, and Python, speak to one another."""

import ctypes
import functools
import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray


class ControlBlock:
    """Positions in a thread's row of words."""

    STOP, LANES, SHARE, CONTROLS, THREAD_COUNT, GIVE_WAY = range(6)
    """Ctrl-C sets the first. A thread takes `SHARE` lanes at a time, a power of two."""
    BUSY, PARTS_LEFT, PARTS_DONE, CODE, JOB = range(16, 21)
    """Other threads poll these, so they are in a cache line apart."""
    NEXT_LANE = 32
    """The first not yet taken. All threads use that of the first thread."""
    WORDS = 48


_TURNS = 32  # at least, for each thread; contending for every block would outlast a short one


def new_control_blocks(threads: int, lanes: int, width: int) -> NDArray[np.int64]:
    share = width << max((lanes // (width * threads * _TURNS)).bit_length() - 1, 0)
    controls = np.zeros((threads, ControlBlock.WORDS), np.int64)
    controls[:, : ControlBlock.GIVE_WAY + 1] = [
        0,
        lanes,
        share,
        controls.ctypes.data,
        threads,
        _give_way(),
    ]
    return controls


@functools.cache
def _give_way() -> Any:
    """The address of the system's function that lets another thread run."""
    if sys.platform == "win32":
        return ctypes.cast(ctypes.windll.kernel32.SwitchToThread, ctypes.c_void_p).value
    return ctypes.cast(ctypes.CDLL(None).sched_yield, ctypes.c_void_p).value
