"""The words through which the threads of one launch, and Python, speak to one another."""

import ctypes
import functools
import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray


class Seat:
    """Positions in a thread's row of words."""

    STOP, LANES, NEXT_LANE, SEATS, SEAT_COUNT, GIVE_WAY = range(6)
    """Ctrl-C sets the first. Only the first seat's `NEXT_LANE` is used."""
    BUSY, PARTS_LEFT, PARTS_DONE, CODE, JOB = range(16, 21)
    """Other threads poll these, so they are in a cache line apart."""
    WORDS = 32


def new_seats(threads: int, lanes: int) -> NDArray[np.int64]:
    seats = np.zeros((threads, Seat.WORDS), np.int64)
    seats[:, : Seat.GIVE_WAY + 1] = [0, lanes, 0, seats.ctypes.data, threads, _give_way()]
    return seats


@functools.cache
def _give_way() -> Any:
    """The address of the system's function that lets another thread run."""
    if sys.platform == "win32":
        return ctypes.cast(ctypes.windll.kernel32.SwitchToThread, ctypes.c_void_p).value
    return ctypes.cast(ctypes.CDLL(None).sched_yield, ctypes.c_void_p).value
