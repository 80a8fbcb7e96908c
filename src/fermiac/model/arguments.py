"""Checks of the arguments that every method takes."""

from __future__ import annotations

import numbers
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from fermiac.errors import InputError

if TYPE_CHECKING:
    from fermiac.model.calling import Calling

Seed: TypeAlias = int | np.random.SeedSequence | np.random.Generator | None


def seed_sequence(seed: Seed) -> np.random.SeedSequence:
    """A sequence of our own to spawn from. A generator is moved on, and nothing else is changed."""
    if isinstance(seed, np.random.Generator):
        return np.random.SeedSequence(seed.integers(2**63, size=4).tolist())
    if isinstance(seed, np.random.SeedSequence):
        return np.random.SeedSequence(seed.entropy, spawn_key=seed.spawn_key)
    if seed is None or (isinstance(seed, int | np.integer) and seed >= 0):
        return np.random.SeedSequence(None if seed is None else int(seed))
    raise InputError(
        f"seed must be an int of 0 or more, a SeedSequence or a Generator, not {seed!r}"
    )


def whole_number(name: str, value: Any, least: int = 1, most: float = 2**62) -> int:
    """A count, which may be written as 1e6."""
    is_number = isinstance(value, numbers.Real) and not isinstance(value, bool)
    if not (is_number and least <= value <= most and value == int(value)):
        limits = f"of {least} or more" if most == 2**62 else f"from {least} to {most:,.0f}"
        raise InputError(f"{name} must be a whole number {limits}, not {value!r}")
    return int(value)


def arguments_of(args: Any) -> tuple[Any, ...]:
    if not isinstance(args, tuple | list):
        raise InputError(f"args must be a tuple, as in args=(data,), not {type(args).__name__}")
    return tuple(args)


def calling(compile: bool, device: str, executor: Any, vectorized: bool = False) -> Calling:
    # Programs that only count and seed, such as Markov chains, have no need of the tracer.
    from concurrent.futures import Executor

    from fermiac.model.calling import Calling

    if not (isinstance(device, str) and device in ("cpu", "cuda")):
        raise InputError(
            f"device must be 'cpu' or 'cuda', not {device!r}; CUDA_VISIBLE_DEVICES chooses a GPU"
        )
    if device == "cuda" and not compile:
        raise InputError("device='cuda' runs only compiled code, so it can't go with compile=False")
    if device == "cuda" and executor is not None:
        raise InputError("give either device='cuda' or an executor, not both")
    if not (executor is None or isinstance(executor, Executor)):
        if isinstance(executor, type) or not hasattr(executor, "apply_async"):
            raise InputError(
                "executor must be a concurrent.futures.Executor, such as ProcessPoolExecutor(), "
                f"or a multiprocessing.Pool(), not {type(executor).__name__}"
            )
        from fermiac.backends.pools import PoolExecutor

        executor = PoolExecutor(executor)
    return Calling(bool(compile), executor=executor, vectorized=bool(vectorized), device=device)
