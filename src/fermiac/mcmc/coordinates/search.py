"""The search before a fit, in coordinates that suit the density's walls and angles.

They are chosen before the search, and it is made again if what it finds shows a better choice.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from fermiac.backends.placement import off_the_gpu
from fermiac.mcmc.coordinates import angles, bounds, probed_walls
from fermiac.mcmc.method import Method
from fermiac.mcmc.race import may_change_method
from fermiac.mcmc.request import Request
from fermiac.model.parameters import Floats
from fermiac.model.space import Space, Support
from fermiac.model.target import Target
from fermiac.numerics.modes.starts import Starts

_TUNED = {"NUTS", "HMC", "Fitted", "Tempering"}
_CYCLING = {"sin", "cos", "tan", "sinpi", "cospi", "floor", "ceil", "rint", "trunc", "fmod"}


def search(
    request: Request, target: Target, once: Callable[[Request, Target], Starts] = Request.search
) -> Starts:
    """Leaves the target, which is in its declared space, in the coordinates of the starts."""
    request.apply_limit(target)
    target.may_forgo_gradient = may_change_method(request, target)
    with off_the_gpu():
        given = _choose(request, target)
    starts, may_turn = once(replace(request, given=given), target), True
    if not target.function.compiled and _may_take_walls(request):
        space, rng = target.space, np.random.default_rng(request.stream(0, 2))
        if walls := probed_walls.found_walls(target, starts, rng):
            target.place_in(space.within(space.support | walls))
            given = target.space.carried(space, starts.positions[:16])
            starts = once(replace(request, given=given), target)
    kind = type(request.method).__name__
    may_jump = kind == "Fitted" or (request.method is None and bool(target.why_no_gradient))
    while (space := target.space).support:
        with off_the_gpu(), target.probing():
            sound = bounds.sound_walls(target, starts)
            support = angles.suited_angles(
                target, starts, sound, may_turn, _moved_by_the_user(request.method, space), may_jump
            )
        if _is_same(support, space.support):
            break
        target.place_in(space.within(support))
        if request.warmup == 0 or not _is_same(sound, space.support):
            given = _users_starts(request, target.space)
        else:
            given = target.space.carried(space, starts.positions[:16])
        starts, may_turn = once(replace(request, given=given), target), False
    starts.notes += angles.notes_on_folding(target, starts)
    return starts


def _choose(request: Request, target: Target) -> Floats | None:
    """Place the target in its first coordinates, and give the user's starts in those."""
    space, given = target.space, request.given
    if not target.has_density:
        return given
    support = arcs = angles.first_arcs(space, given)
    if target.function.compiled and _may_take_walls(request):
        support = bounds.found_walls(target, given) | arcs
    if support:
        walled = space.within(support)
        given = _users_starts(request, walled)
        # If no start is inside, the search says so in the user's terms.
        target.place_in(walled if given is None or len(given) else space.within(arcs))
        given = given if target.space is walled else _users_starts(request, target.space)
    if not (arcs or _may_cycle(target)):
        return given
    if not (
        found := angles.first_angles(target, given, np.random.default_rng(request.stream(0, 1)))
    ):
        return given
    target.place_in(space.within(target.space.support | found))
    return _users_starts(request, target.space)


def _users_starts(request: Request, space: Space) -> Floats | None:
    return None if request.given is None else bounds.starts_inside(space, request.given)


def _may_take_walls(request: Request) -> bool:
    """Other methods take steps that the user sized or is studying, so their coordinates stay."""
    method, kind = request.method, type(request.method)
    is_ours = kind.__module__.startswith("fermiac.") and kind.__name__ in _TUNED
    tunes_itself = method is None or (is_ours and getattr(method, "step_size", None) is None)
    return tunes_itself and request.warmup != 0


def _moved_by_the_user(method: Method | None, space: Space) -> set[str]:
    """The parameters that have a conditional or a proposal of the user's own."""
    updates = getattr(method, "updates", None) or {tuple(space.parameters): method}
    return {
        name
        for names, update in updates.items()
        if callable(update) or getattr(update, "proposal", None) is not None
        for name in ([names] if isinstance(names, str) else names)
    }


def _may_cycle(target: Target) -> bool:
    """Compiled code repeats only through a wave, a rounding, a loop or a solver."""
    return not target.function.compiled or any(
        step.op.removeprefix("strict_") in _CYCLING
        or step.op == "while"
        or (step.op == "call" and len(step.attrs) > 1)
        for step in target.function.graph.all_steps()
    )


def _is_same(a: Support, b: Support) -> bool:
    return all(np.array_equal(a[name], b[name], equal_nan=True) for name in a)
