"""A stand-in for NVIDIA's driver, whose card is this processor.

It runs each kernel's own LLVM module, the one that became its PTX, one thread after another. It is
stricter than the driver: new memory holds NaN, copies are bounded, overruns and leaks are found,
and results can be read only once the kernels have been waited for.
"""

import contextlib
import ctypes
import enum
import re
from concurrent.futures import ThreadPoolExecutor, wait

import llvmlite.binding as llvm
import numpy as np
import pytest

from fermiac.backends import native
from fermiac.backends.cuda import driver, ptx

Status = enum.Enum(
    "CUresult",
    "CUDA_SUCCESS CUDA_ERROR_NOT_READY CUDA_ERROR_OUT_OF_MEMORY CUDA_ERROR_NO_DEVICE "
    "CUDA_ERROR_ILLEGAL_ADDRESS",
)
OK = Status.CUDA_SUCCESS
GUARD, POISON = 64, np.uint64(0x7FF8DEADDEADDEAD)
REGISTERS = ("tid", "ntid", "ctaid", "nctaid")
GRID = """
define void @grid(ptr %space, ptr %stop, ptr %pointers, i64 %count, i64 %parts,
    i32 %n, i32 %size) {{
entry:
  store i32 %n, ptr @nctaid
  store i32 %size, ptr @ntid
  %all = mul i32 %n, %size
  br label %thread
thread:
  %left = phi i32 [%all, %entry], [%t, %thread]
  %t = sub i32 %left, 1
  %block = udiv i32 %t, %size
  %within = urem i32 %t, %size
  store i32 %block, ptr @ctaid
  store i32 %within, ptr @tid
  call void @{name}(ptr %space, ptr %stop, ptr %pointers, i64 %count, i64 %parts)
  %more = icmp sgt i32 %t, 0
  br i1 %more, label %thread, label %done
done:
  ret void
}}"""
MODULES, ENGINES = {}, {}


def on_this_processor(name):
    if name not in ENGINES:
        ir = re.sub(r"declare .*@llvm\.nvvm\.read.*", "", MODULES[name]).replace("ptx_kernel ", "")
        ir = re.sub(
            r"call i32 @llvm\.nvvm\.read\.ptx\.sreg\.(\w+)\.x\(\)", r"load i32, ptr @\1", ir
        )
        ir += "".join(f"\n@{register} = internal global i32 0" for register in REGISTERS)
        machine = native.target_machine()
        module = native.optimised(ir + GRID.format(name=name), machine)
        ENGINES[name] = llvm.create_mcjit_compiler(module, machine)
        ENGINES[name].finalize_object()
    signature = ctypes.CFUNCTYPE(None, *[ctypes.c_uint64] * 5, ctypes.c_int, ctypes.c_int)
    return signature(ENGINES[name].get_function_address("grid"))


class MockDriver:
    CUdevice_attribute = enum.IntEnum(
        "CUdevice_attribute", {"CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT": 16}
    )
    CUstream_flags = enum.IntEnum("CUstream_flags", {"CU_STREAM_NON_BLOCKING": 1})

    def __init__(self):
        self.capacity = 2**32
        self.failing = {}
        """By the name of a function, the status that it gives instead of working."""
        self.loaded, self.launches, self.uploaded, self.downloaded = [], [], [], []
        self.memory, self.modules, self.streams, self.depth = {}, [], [], 0
        self._card, self._running = ThreadPoolExecutor(1), []

    def __getattr__(self, name):
        function = object.__getattribute__(self, "_" + name)

        def checked(*args):
            assert self.depth or name.startswith(("cuInit", "cuDevice", "cuCtxPush"))
            if name in self.failing:
                return (self.failing[name],)
            result = function(*args)
            return (
                result if isinstance(result, tuple) else (OK,) if result is None else (OK, result)
            )

        return checked

    def _cuInit(self, flags):
        assert flags == 0

    def _cuDeviceGet(self, ordinal):
        return "device"

    def _cuDeviceGetAttribute(self, attribute, device):
        return 3

    def _cuDevicePrimaryCtxRetain(self, device):
        return "context"

    def _cuCtxPushCurrent(self, context):
        self.depth += 1

    def _cuCtxPopCurrent(self):
        self.depth -= 1
        return "context"

    def _cuStreamCreate(self, flags):
        self.streams.append(object())
        return self.streams[-1]

    def _cuStreamDestroy(self, stream):
        self.streams.remove(stream)

    def _cuMemGetInfo(self):
        return OK, self.capacity - sum(size for _, size in self.memory.values()), self.capacity

    def _cuMemAlloc(self, size):
        assert size > 0 and size % 8 == 0
        if size > self._cuMemGetInfo()[1]:
            return Status.CUDA_ERROR_OUT_OF_MEMORY, None
        words = np.full(size // 8 + 2 * GUARD, POISON)
        self.memory[words.ctypes.data + 8 * GUARD] = words, size
        return words.ctypes.data + 8 * GUARD

    def _cuMemFree(self, address):
        assert all(future.done() for future in self._running)
        words, _ = self.memory.pop(address)
        assert (words[:GUARD] == POISON).all() and (words[-GUARD:] == POISON).all()

    def _holds(self, address, size):
        return any(at <= address <= at + n - size for at, (_, n) in self.memory.items())

    def _cuMemcpyHtoDAsync(self, target, source, size, stream):
        assert self._holds(target, size) and not self._holds(source, 1)
        if stream is self.streams[0]:
            wait(self._running)
        self.uploaded.append(size)
        ctypes.memmove(target, source, size)

    def _cuMemcpyDtoHAsync(self, target, source, size, stream):
        assert self._holds(source, size) and all(future.done() for future in self._running)
        self.downloaded.append(size)
        ctypes.memmove(target, source, size)

    def _cuModuleLoadData(self, address):
        self.modules.append(ctypes.string_at(address).decode())
        self.loaded.append(self.modules[-1])
        return self.modules[-1]

    def _cuModuleUnload(self, module):
        self.modules.remove(module)

    def _cuModuleGetFunction(self, module, name):
        assert f".entry {name.decode()}(" in module
        return on_this_processor(name.decode())

    def _cuOccupancyMaxActiveBlocksPerMultiprocessor(self, function, block, shared_bytes):
        return 2

    def _cuLaunchKernel(self, function, blocks, gy, gz, size, by, bz, shared, stream, given, extra):
        words, types = given
        assert (gy, gz, by, bz, shared, extra) == (1, 1, 1, 1, 0, 0) and blocks > 0
        assert stream is self.streams[0] and types == (ctypes.c_ulonglong,) * 5
        assert all(type(word) is int for word in words) and all(
            self._holds(x, 0) for x in words[:3]
        )
        self.launches.append(words[3])
        self._running.append(self._card.submit(function, *words, blocks, size))

    def _cuStreamQuery(self, stream):
        self._running = list(wait(self._running, timeout=0.01).not_done)
        return (Status.CUDA_ERROR_NOT_READY if self._running else OK,)

    def _cuStreamSynchronize(self, stream):
        if stream is self.streams[0]:
            wait(self._running)


@contextlib.contextmanager
def mock_gpu(real_ptx=False):
    """Unless `real_ptx`, the slow translation to PTX, which nothing here runs, is left out."""
    mock, assembly = MockDriver(), ptx.assembly

    def recorded(module):
        [name] = re.findall(r"define ptx_kernel void @(\w+)", ir := str(module))
        MODULES[name] = ir
        return assembly(module) if real_ptx else f".entry {name}("

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(driver, "bindings", lambda: mock)
        patch.setattr(driver, "_first_gpu", driver._first_gpu.__wrapped__)
        patch.setattr(ptx, "build", ptx.build.__wrapped__)
        patch.setattr(ptx, "assembly", recorded)
        yield mock
    assert mock.failing or not (mock.memory or mock.modules or mock.streams or mock.depth)
