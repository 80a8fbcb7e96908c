"""Refuses a store that another call made: one with other settings, or another model or data."""

from __future__ import annotations

from typing import Any

import numpy as np

from fermiac.mcmc.checkpoints import fingerprint, first_release
from fermiac.mcmc.checkpoints.fingerprint import Values
from fermiac.mcmc.checkpoints.identity import described
from fermiac.mcmc.checkpoints.manifest import Manifest
from fermiac.mcmc.checkpoints.tables import chunk_of
from fermiac.mcmc.coordinates.angles import unrepeated
from fermiac.mcmc.coordinates.bounds import breach
from fermiac.mcmc.request import Request
from fermiac.mcmc.settings.checkpoints import CHECKPOINTS
from fermiac.model.calling import Calling
from fermiac.model.entrywise import Ranges
from fermiac.model.parameters import Floats
from fermiac.model.space import Space, Support
from fermiac.model.target import Target
from fermiac.storage.records import UnreadableError

_ANOTHER = "is from another model or other data"


def settings_of(
    request: Request, space: Space, calling: Calling, has_gradient: bool, version: int
) -> dict[str, str]:
    """All that must stay the same in a run, as a record of that version has it."""
    start = request.given
    if start is not None and version > 1:  # its logarithms may differ in the last digit
        with np.errstate(over="ignore"):
            start = start.astype(np.float32)
    settings: dict[str, Any] = {
        "params": repr(space.parameters),
        "compile": calling.compile,
        "device": calling.device,
        "gradient": has_gradient,
        "start": start,
        "method": request.method,
        "chains": request.layout.chains,
        "warmup": request.warmup,
        "thin": request.thin,
    }
    shown = [first_release.options] if version == 1 else []
    return {name: described(value, *shown) for name, value in settings.items()}


def check_settings(manifest: Manifest, settings: dict[str, str]) -> None:
    for name, new in settings.items():
        if (old := manifest.record.settings.get(name, new)) != new:
            raise manifest.refusal(f"holds a run with {name} {old}, not {new}")


def stored_support(manifest: Manifest) -> Support:
    try:
        return {name: Ranges(**ranges) for name, ranges in manifest.read("support").items()}
    except UnreadableError as error:
        raise manifest.refusal(
            f"can't be resumed, since its coordinates are lost: {error}"
        ) from None


def check_density(manifest: Manifest, target: Target) -> None:
    """At the fingerprint's points, and at some of the latest draws."""
    is_old = manifest.record.version == 1
    options = {"depth": first_release.DEPTH} if is_old else {}
    found = [
        fingerprint.density_difference(target, _values(manifest, purpose), **options)
        for purpose in ("density", "wide")
        if purpose in manifest.record.files
    ]
    if manifest.store and manifest.has_draws and not any(found):
        draws = fingerprint.of_draws(
            target, chunk_of(manifest.store.table, target.space, slice(-16, None))
        )
        # A sampler may sum a log density in its own way.
        found.append(fingerprint.density_difference(target, draws, CHECKPOINTS.gross))
    if target.space.support and not any(found):  # the fingerprint's points are all within it
        found.append(_beyond_the_support(target, _values(manifest, "density").points[0]))
    for difference in filter(None, found):
        raise manifest.refusal(f"{_ANOTHER}: {difference}")


def _beyond_the_support(target: Target, position: Floats) -> str:
    before = target.evaluations
    with target.probing():
        where, label = breach(target, position), unrepeated(target, position)
    target.evaluations = before
    if label:
        return f"it is no longer periodic in {label}"
    return where and f"it had no density at {where}"


def check_helpers(manifest: Manifest, target: Target) -> None:
    """The user's conditionals and proposals, which a target has once its sampler is built."""
    if "helpers" not in manifest.record.files:
        return
    points, old = _values(manifest, "helpers")
    if manifest.record.version > 1:
        differ = fingerprint.helpers_differ(old, fingerprint.of_helpers(target, points).values)
    elif (
        manifest.store and manifest.store.facts.get("compiled", target.compiled) == target.compiled
    ):
        differ = fingerprint.helpers_differ(old, first_release.helper_values(target, points), 1e-9)
    else:  # compiled code and NumPy make other use of a seed
        differ = False
    if differ:
        raise manifest.refusal(f"{_ANOTHER}: a conditional or proposal differs")


def _values(manifest: Manifest, purpose: str) -> Values:
    try:
        if manifest.record.version == 1:
            return first_release.values(manifest.content(purpose))
        return Values(*manifest.read(purpose))
    except (UnreadableError, ValueError, EOFError) as error:
        raise manifest.refusal(
            f"can't be resumed, since its fingerprint is lost: {error}"
        ) from None
