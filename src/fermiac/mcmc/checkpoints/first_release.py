"""Reads the record of a run that the first release began, which has version 1.

That release resumed by replaying warm-up, so its stores hold no checkpoint that can be used. Their
settings, seed, fingerprint and draws can, and the first new commit replaces the rest.
"""

import io
from typing import Any

import numpy as np

import fermiac
from fermiac.backends.kernel import Streams
from fermiac.mcmc.checkpoints.fingerprint import Values
from fermiac.model.parameters import Floats
from fermiac.model.target import Target
from fermiac.tracing.trees import leaves

DEPTH = 700.0
"""Densities this far below the highest underflow, which its compiler sometimes got wrong."""

_OPTIONS = {
    "NUTS": ("target_accept", "max_depth"),
    "HMC": ("steps", "step_size", "target_accept"),
    "Metropolis": ("proposal", "scale"),
    "Gibbs": ("updates", "scan", "record_path"),
    "Griddy": ("points",),
    "Ensemble": ("stretch",),
}


def options(method: Any, name: str) -> tuple[str, tuple[str, ...]]:
    """It listed every option that a method then had, and gave a user's subclass its own name."""
    public = getattr(fermiac, name, None)
    if public is None or type(method) is public:
        return name, _OPTIONS.get(name, ())
    ours, fields = (getattr(x, "__dataclass_fields__", ()) for x in (public, method))
    return type(method).__name__, (*_OPTIONS.get(name, ()), *(x for x in fields if x not in ours))


def record_fields(run: dict[str, Any]) -> dict[str, Any]:
    """Those of today's `Record`."""
    retries = [attempt["diverged"] for attempt in run["attempts"][:-1]]
    return {
        "version": 1,
        "settings": run["settings"],
        "seed": run["seed"],
        "fallback": run["mismatch"] and f"The function runs uncompiled: {run['mismatch']}",
        "goal": run["goal"],
        "finished": run["finished"],
        "state": {"thin": run["thin"], "retries": retries},
        "files": run["witnesses"],
    }


def values(content: bytes) -> Values:
    """From two .npy files, one after the other."""
    file = io.BytesIO(content)
    return Values(np.load(file), np.load(file))


def helper_values(target: Target, points: Floats) -> Floats:
    """It drew from conditionals and proposals with a kernel's generator, and not NumPy's."""
    natural, parts = target.space.natural(points)[0], [np.zeros(0)]
    for function, point in target.helpers:
        streams = Streams.new(np.random.SeedSequence(0), len(points))
        parts += [np.ravel(x) for x in leaves(function.batch(point(natural), streams))]
    return np.concatenate(parts, dtype=float)
