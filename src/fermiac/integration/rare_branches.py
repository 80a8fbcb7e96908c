"""Finds a rare outcome of a trial that could move its mean, but that a run has hardly met.

The user's own function is called with chosen draws forced into their tails, or between the values
that it compares them with. If that changes the result enormously, the forcing is relaxed as far as
it can be, which gives the outcome's chance. A guard that changes little is never remarked on.
"""

from __future__ import annotations

import contextlib
import functools
import itertools
import linecache
import math
import sys
from collections import Counter
from collections.abc import Iterator, Mapping
from types import FrameType
from typing import Any, NamedTuple

import numpy as np

from fermiac.backends.agreement import flat
from fermiac.backends.watchdog import TimeLimit
from fermiac.integration.forced_draws import RAREST, ForcedGenerator, Forcing, Site
from fermiac.model.function import Function
from fermiac.model.parameters import Floats

_HITS = 20  # an outcome that is expected this often speaks for itself in the run's error
_SEEDS = 3  # trials that are forced in each way, since the other draws may decide the effect
_MOST_FORCED = 4  # draws, that one outcome may rest on
_MOST_DRAWS = 1_000_000  # calls of the generator: a few seconds
_LONGER = 10  # a forced trial that draws so many times as often as usual may never end
_LEVELS = np.geomspace(0.5, RAREST, 12)  # then each step near the worst is cut in 16

Forcings = Mapping[Any, Forcing | None]


class Shortfall(NamedTuple):
    trials: float
    """How many it would take to weigh the outcome."""
    text: str
    shift: float
    """How far it would move the mean, in errors."""


def unseen_branch(
    function: Function, trials: int, value: Floats, error: Floats
) -> Shortfall | None:
    """None if no outcome that is too rare for this many trials could move the mean by its error."""
    search = _Search(function, trials, value, error)
    with contextlib.suppress(_OutOfDraws):
        for seed in range(_SEEDS):
            for forcings in search.candidates(seed):
                if found := search.weighed(seed, forcings):
                    return found
    return None


class _OutOfDraws(Exception):
    pass


class _Search:
    def __init__(self, function: Function, trials: int, value: Floats, error: Floats) -> None:
        self._function, self._trials, self._value = function, trials, value
        self._error = np.maximum(error, 1e-15 * abs(value) + 1e-300)
        self._time_limit, self._draws, self._longest = TimeLimit(), 0, _LONGER**3
        self._reached: set[Site] = set()
        self._counts: Counter[Site] = Counter()
        self._weighed: set[Any] = set()
        self._least_effect = _excusable(_HITS) * trials / _HITS

    def _run(self, seed: int, forcings: Forcings) -> tuple[float, ForcedGenerator]:
        """How many errors the trial's result lies from the mean; 0 if it has no result."""
        if self._draws > _MOST_DRAWS:
            raise _OutOfDraws
        most = self._longest if forcings else _MOST_DRAWS / 4
        rng, effect = ForcedGenerator(seed, forcings, most), 0.0
        with contextlib.suppress(Exception, ForcedGenerator.TooLong), np.errstate(all="ignore"):
            call = functools.partial(self._function.plain.map, (), [rng])
            [result] = self._time_limit.timed(call, 1, are_probes=bool(forcings))
            effects = abs(flat(self._function.pick(result)) - self._value) / self._error
            effect = float(effects.max(where=np.isfinite(effects), initial=0))
        if not forcings:
            if rng.calls > most:
                raise _OutOfDraws
            self._longest = max(self._longest, _LONGER * rng.calls)
        self._draws += rng.calls
        self._counts |= Counter(rng.counts)  # the most, since an outcome may end its trial early
        return effect, rng

    def candidates(self, seed: int) -> Iterator[Forcings]:
        usual = self._run(seed, {})[1]
        free: dict[Site | None, Forcing | None] = dict.fromkeys(usual.counts)
        tails = Forcing("low"), Forcing("high")
        for site in usual.counts:
            cuts = sorted(usual.thresholds.get(site, ()))
            windows = [(x, x) for x in cuts if x.is_integer()] + [*itertools.pairwise(cuts)]
            for forcing in (*tails, *map(Forcing, windows)):
                yield (alone := free | {site: forcing})
                # Sites that only the forced trial reaches may hold the next of several tests.
                if self._reached - usual.counts.keys():
                    yield from (alone | {None: tail} for tail in tails)
        if len(usual.counts) > 1:
            yield from ({None: tail} for tail in tails)

    def weighed(self, seed: int, forcings: Forcings) -> Shortfall | None:
        effect, rng = self._run(seed, forcings)
        self._reached = set(rng.counts)
        if effect < self._least_effect:
            return None
        each = {site: forcings.get(site, forcings.get(None)) for site in rng.counts}
        needed = {site: x._replace(last=self._counts[site]) for site, x in each.items() if x}
        ways = 1.0
        for site in list(needed):
            ways *= self._narrow(seed, needed, site)
        if not 0 < sum(x.last - x.first for x in needed.values()) <= _MOST_FORCED:
            return None
        if (kind := frozenset((site, x.where) for site, x in needed.items())) in self._weighed:
            return None
        self._weighed.add(kind)
        for site in needed:
            needed[site] = needed[site]._replace(level=RAREST)
        for site in needed:
            self._relax(seed, needed, site)
        effect, rng = self._run(seed, needed)
        hits = self._trials * ways * rng.chance
        if hits >= _HITS or ways * rng.chance * effect <= _excusable(hits):
            return None
        # The other draws may decide whether the outcome has its effect.
        others = (self._run(other, needed) for other in range(seed, seed + 8 * _SEEDS))
        shift = ways * np.mean([effect * rng.chance for effect, rng in others])
        if shift <= _excusable(hits):
            return None
        return Shortfall(
            1.5 * _HITS * self._trials / hits,
            f"{self._place(seed, needed)}: an outcome with a chance of about "
            f"{hits / self._trials:.1g} would move the mean by {shift:.2g} times its error, and "
            f"{self._trials:,} trials are too few to weigh it. Work out that case apart, and "
            "multiply it by its chance.",
            float(shift),
        )

    def _narrow(self, seed: int, forcings: dict[Site, Forcing], site: Site) -> float:
        """Force as few of a site's draws as keep the effect. Returns how many such choices do."""
        forcing, ways = forcings.pop(site), 1.0
        if forcings and self._run(seed, forcings)[0] >= self._least_effect:
            return ways
        while forcing.last - forcing.first > 1:
            middle = int(forcing.first + forcing.last) // 2
            halves = forcing._replace(last=middle), forcing._replace(first=middle)
            effects = [self._run(seed, {**forcings, site: half})[0] for half in halves]
            if max(effects) < self._least_effect:
                break
            forcing, ways = halves[int(np.argmax(effects))], ways * sum(effects) / max(effects)
        forcings[site] = forcing
        return ways

    def _relax(self, seed: int, forcings: dict[Site, Forcing], site: Site) -> None:
        """Move a tail to the level at which it does the most harm."""

        def harm(forcing: Forcing) -> float:
            effect, rng = self._run(seed, {**forcings, site: forcing})
            return effect * rng.chance if effect >= self._least_effect else 0.0

        if isinstance(forcings[site].where, str):
            worst = max((forcings[site]._replace(level=x) for x in _LEVELS), key=harm)
            finer = np.minimum(np.geomspace(1, _LEVELS[0] / _LEVELS[1], 17) * worst.level, 0.5)
            forcings[site] = max((worst._replace(level=x) for x in finer), key=harm)

    def _place(self, seed: int, forcings: dict[Site, Forcing]) -> str:
        """The line at which the forced trial leaves the usual one's path, or else of the draw."""
        site = list(forcings)[-1]
        without: Forcings = {other: x for other, x in forcings.items() if other != site}
        forced, usual = (self._path(seed, x) for x in (forcings, {**without, None: None}))
        fork = next(
            (i for i, pair in enumerate(zip(forced, usual, strict=False)) if len({*pair}) > 1), 0
        )
        code, offset = forced[fork - 1] if fork else site
        line = next(line for start, end, line in code.co_lines() if start <= offset < end)
        text = linecache.getline(code.co_filename, line or 0).strip()
        return f"{code.co_filename}, line {line}" + f" (`{text}`)" * bool(text)

    def _path(self, seed: int, forcings: Any) -> list[Site]:
        """The instructions that one trial carries out, in the files of the user's draws."""
        files = {code.co_filename for code, _ in self._reached}
        path: list[Site] = []

        def note(frame: FrameType, event: str, _: Any) -> Any:
            if frame.f_code.co_filename not in files or len(path) > _MOST_DRAWS:
                return None
            frame.f_trace_opcodes = True
            path.append((frame.f_code, max(frame.f_lasti, 0)))
            return note

        before, self._draws = sys.gettrace(), 0
        sys._getframe().f_trace_opcodes = True  # without which Python 3.12 reports none
        sys.settrace(note)
        try:
            self._run(seed, forcings)
        finally:
            sys.settrace(before)
        return path


def _excusable(hits: float) -> float:
    """The shift, in errors, that a run which expects so many hits has likely allowed for."""
    return 0.5 + 1.5 * math.sqrt(hits)
