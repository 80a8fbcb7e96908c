"""NVIDIA's driver, through `cuda-bindings`. Every call goes through `call`, which checks it."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import time
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fermiac.errors import InputError

BLOCK = 64  # threads; small, so that a few thousand chains spread over many multiprocessors
_SPIN = 0.002  # seconds of waiting, after which it sleeps between looks
_NAP = 0.0005
_NOT_READY = "CUDA_ERROR_NOT_READY"


@functools.cache
def bindings() -> Any:
    try:
        from cuda.bindings import driver
    except ImportError as error:
        raise InputError(
            "device='cuda' needs NVIDIA's Python bindings: pip install cuda-bindings"
        ) from error
    return driver


def call(name: str, *args: Any) -> Any:
    """What a driver function returns after its status: one value, or a list of any other number."""
    status, *results = getattr(bindings(), name)(*args)
    _check(name, status)
    return results[0] if len(results) == 1 else results


def _check(name: str, status: Any) -> None:
    if status.name == "CUDA_ERROR_OUT_OF_MEMORY":
        raise InputError(
            f"the GPU is out of memory (in {name}). Free some, use fewer chains, or use "
            "device='cpu'"
        )
    if status.name != "CUDA_SUCCESS":
        raise RuntimeError(f"the CUDA driver failed in {name}: {status.name}")


@functools.cache
def _first_gpu() -> tuple[Any, int]:
    """Its primary context, which other libraries share, and its number of multiprocessors."""
    attributes = bindings().CUdevice_attribute
    try:
        call("cuInit", 0)
        device = call("cuDeviceGet", 0)
        count = call(
            "cuDeviceGetAttribute", attributes.CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, device
        )
        return call("cuDevicePrimaryCtxRetain", device), count
    except (RuntimeError, OSError) as error:  # the bindings raise if no driver is installed
        raise InputError(
            f"device='cuda' found no NVIDIA GPU with a working driver ({str(error).rstrip('.')}). "
            "Check that nvidia-smi lists one, or use device='cpu'"
        ) from error


class Session:
    """The streams, memory and code of one run. Use it only while it is `current`."""

    def __init__(self) -> None:
        self._context, self._multiprocessors = _first_gpu()
        self._owned: list[tuple[str, Any]] = []
        """What must be given back, each after the function that does so."""

    @contextlib.contextmanager
    def current(self) -> Iterator[None]:
        call("cuCtxPushCurrent", self._context)
        try:
            yield
        finally:
            call("cuCtxPopCurrent")

    def close(self) -> None:
        with self.current():
            while self._owned:
                call(*self._owned.pop())

    @functools.cached_property
    def _streams(self) -> list[Any]:
        """One for the work, and one by which the stop flag overtakes it."""
        flag = int(bindings().CUstream_flags.CU_STREAM_NON_BLOCKING)
        return [self._own("cuStreamDestroy", call("cuStreamCreate", flag)) for _ in range(2)]

    def _own(self, release: str, handle: Any) -> Any:
        self._owned.append((release, handle))
        return handle

    def free_bytes(self) -> int:
        return int(call("cuMemGetInfo")[0])

    def allocate(self, size: int) -> int:
        return int(self._own("cuMemFree", int(call("cuMemAlloc", max(size, 8)))))

    def free(self, address: int) -> None:
        self._owned = [x for x in self._owned if x[0] != "cuMemFree" or x[1] != address]
        call("cuMemFree", address)

    def load(self, ptx: bytes, name: str) -> tuple[Any, int]:
        """A kernel, and how many of its threads the card runs at once."""
        text = np.frombuffer(ptx + b"\0", np.uint8)
        module = self._own("cuModuleUnload", call("cuModuleLoadData", text.ctypes.data))
        function = call("cuModuleGetFunction", module, name.encode())
        blocks = call("cuOccupancyMaxActiveBlocksPerMultiprocessor", function, BLOCK, 0)
        return function, max(blocks, 1) * BLOCK * self._multiprocessors

    def upload(self, address: int, array: NDArray[Any], stream: int = 0) -> None:
        if array.nbytes:
            where = address, array.ctypes.data, array.nbytes
            call("cuMemcpyHtoDAsync", *where, self._streams[stream])
            call("cuStreamSynchronize", self._streams[stream])  # or the array might be freed first

    def download(self, array: NDArray[Any], address: int) -> None:
        """The array is filled by the time that `finish` returns."""
        if array.nbytes:
            call("cuMemcpyDtoHAsync", array.ctypes.data, address, array.nbytes, self._streams[0])

    def launch(self, function: Any, blocks: int, words: tuple[int, ...]) -> None:
        parameters = words, (ctypes.c_ulonglong,) * len(words)
        grid, block, stream = (blocks, 1, 1), (BLOCK, 1, 1), self._streams[0]
        call("cuLaunchKernel", function, *grid, *block, 0, stream, parameters, 0)

    def wait(self) -> None:
        """Like `finish`, but free to hear Ctrl-C."""
        start = time.perf_counter()
        while (status := bindings().cuStreamQuery(self._streams[0])[0]).name == _NOT_READY:
            if time.perf_counter() - start > _SPIN:
                time.sleep(_NAP)
        _check("a kernel", status)

    def finish(self) -> None:
        call("cuStreamSynchronize", self._streams[0])

    def stop(self, flag: int) -> None:
        """Raise the flag at that address, and wait for the kernels that watch it."""
        self.upload(flag, np.ones(1, np.int64), stream=1)
        self.finish()
