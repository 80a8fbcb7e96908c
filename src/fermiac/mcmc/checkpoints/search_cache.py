"""The values that a costly search for modes has asked for, kept until the run's first commit.

The search declares no state, but its seed decides its course. So after a kill it starts again, and
is answered from here for as long as it asks about the same points. This is only a cache: if it is
unreadable, or is another model's, the search calls the function.
"""

from __future__ import annotations

import hashlib
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from fermiac.mcmc.checkpoints.fingerprint import Values, density_difference
from fermiac.mcmc.settings.checkpoints import CHECKPOINTS
from fermiac.model.parameters import Floats
from fermiac.model.target import Target
from fermiac.storage import folder, records


class SearchCache:
    def __init__(self, root: Path) -> None:
        self._path, self._due = root / folder.RESUME / "search.npz", 0.0
        self._saved: dict[str, Any] = {}
        with suppress(OSError, records.UnreadableError):
            self._saved = records.unpacked(self._path.read_bytes())
        self.seed: list[Any] | None = self._saved.get("seed")
        self._known: dict[str, list[Any]] = {}
        """The results of each batch so far, by a digest of its number and its points."""
        self._fingerprint: Values | None = None

    @contextmanager
    def answering(self, target: Target, seed: list[Any]) -> Iterator[None]:
        """Stand between the search and an uncompiled function."""
        self.seed, self._due = seed, time.monotonic() + CHECKPOINTS.pause
        names = () if target.function.compiled else ("evaluate", "gradients")
        if names and self._saved and not self._is_from(target):
            self._saved = {}
        for name in names:
            setattr(target, name, partial(self._answer, target, name, getattr(target, name)))
        try:
            yield
        finally:
            for name in names:
                delattr(target, name)

    def _is_from(self, target: Target) -> bool:
        old = Values(*self._saved["fingerprint"])
        return old.points.shape[1] == target.space.dimension and not density_difference(target, old)

    def _answer(
        self, target: Target, name: str, function: Callable[[Floats], Floats], points: Floats
    ) -> Floats:
        # With the batch's number, since a second call at one point is there to measure noise.
        label = f"{name} {len(self._known)} {points.shape}".encode()
        key = hashlib.sha256(label + points.tobytes()).hexdigest()[:16]
        if is_known := len(points) > 0 and key in self._saved.get("results", ()):
            values = np.array(self._saved["results"][key], float)
            target.evaluations += len(points)
        else:
            values = function(points)
        self._known[key] = values.tolist()
        if name == "evaluate" and not self._fingerprint and np.isfinite(values).any():
            self._fingerprint = Values(points[np.isfinite(values)], values[np.isfinite(values)])
        if not is_known and self._fingerprint and time.monotonic() >= self._due:
            self._save(self._fingerprint)
        return values

    def _save(self, fingerprint: Values) -> None:
        start = time.monotonic()
        data = {"seed": self.seed, "fingerprint": fingerprint, "results": self._known}
        self._path.parent.mkdir(exist_ok=True)
        folder.write_file(self._path, records.packed(data))
        now = time.monotonic()
        self._due = now + max(CHECKPOINTS.pause, (now - start) / CHECKPOINTS.overhead)
