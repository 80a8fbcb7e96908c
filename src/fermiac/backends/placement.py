"""Where the kernels of a run are launched: on this processor, on an executor, or on a GPU."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple, TypeAlias

from numpy.typing import NDArray

from fermiac.graph.nodes import BOOL, INT
from fermiac.graph.program import Graph

Arrays: TypeAlias = Sequence[NDArray[Any]]
Launch: TypeAlias = Callable[[int, Arrays, Arrays], None]
"""Given the number of lanes and the inputs, fills the outputs. All are C arrays of 8-byte words."""


def stored(dtype: str) -> str:
    """The type in which compiled code reads and writes such values."""
    return INT if dtype == BOOL else dtype


class Program(NamedTuple):
    graph: Graph
    shared: tuple[bool, ...]
    """Which inputs are the same for all lanes."""
    width: int | None
    data: Arrays
    """The values of the last inputs, which never change."""
    merge: Graph | None = None
    """If set, a lane's work is done in parts. The first two inputs are a part's index and their
    number, and this joins the outputs of two parts, which it is given stacked."""


class Placement:
    """This processor, unless a subclass says otherwise."""

    is_gpu = False
    speed = 1
    """Roughly how many times the usual arithmetic fits in the same wait."""

    def launcher(self, program: Program) -> Launch:
        from fermiac.backends import cpu  # LLVM is loaded only when something is compiled

        code = cpu.compile_kernel(program.graph, program.shared, program.width)

        def launch(lanes: int, inputs: Arrays, outputs: Arrays) -> None:
            code.for_all_cores(lanes).launch(lanes, [*inputs, *program.data, *outputs])

        return launch


HERE = Placement()
placement: ContextVar[Placement] = ContextVar("placement", default=HERE)


@contextmanager
def placed(device: str = "cpu", executor: Executor | None = None) -> Iterator[None]:
    with ExitStack() as stack:
        chosen = HERE
        if device == "cuda":
            from fermiac.backends.cuda.gpu import Gpu

            chosen = stack.enter_context(Gpu())
        elif executor is not None:
            from fermiac.backends.cluster import Cluster

            chosen = Cluster(executor)
        stack.callback(placement.reset, placement.set(chosen))
        yield


@contextmanager
def off_the_gpu() -> Iterator[None]:
    """For a method's searches and bookkeeping, whose few lanes or many bytes suit the CPU."""
    token = placement.set(HERE if placement.get().is_gpu else placement.get())
    try:
        yield
    finally:
        placement.reset(token)
