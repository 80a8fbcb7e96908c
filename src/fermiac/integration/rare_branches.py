"""Finds a rare outcome of a trial that could move its mean, but that a run has hardly met.

The user's own function is called with chosen draws forced into their tails, or between the values
that it compares them with. As in coverage-guided testing, a trial that takes a new branch is forced
further. If the result changes enormously, the forcing is relaxed as far as it can be, which gives
the outcome's chance. A guard that changes little is never remarked on.
"""

from __future__ import annotations

import contextlib
import functools
import linecache
import math
import sys
from collections import Counter, deque
from collections.abc import Iterator, Mapping
from types import FrameType
from typing import Any, NamedTuple

import numpy as np

from fermiac.backends.agreement import flat
from fermiac.backends.watchdog import TimeLimit
from fermiac.integration.forced_draws import ForcedGenerator, Forcing, Site
from fermiac.integration.noting_draws import Instruction
from fermiac.integration.tails import RAREST
from fermiac.model.function import Function
from fermiac.model.parameters import Floats

_HITS = 20  # an outcome that is expected this often speaks for itself in the run's error
_SEEDS = 3  # trials that are forced in each way, since the other draws may decide the effect
_USUAL = 32  # unforced trials, which show what branches are common and lead on to others
_USUAL_DRAWS = 1000  # after which there are no more of those: about 10 ms
_SHARE = 1 / 8  # of the run's trials, that may be spent on looking, since they may be slow
_REPEATS = 32  # of a forced trial, with other seeds
_FEW = 4  # forced draws. An outcome that rests on more is rarely common enough to matter
_MOST_DRAWS = 1_000_000  # calls of the generator: a few seconds
_LONGER = 10  # a forced trial that draws so many times as often as usual may never end
_TAILS = ("low", "high")
_LEVELS = np.geomspace(0.5, RAREST, 12)  # then the step beyond the worst is cut finer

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
        for seed, forcings in search.enormous_trials():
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

    def enormous_trials(self) -> Iterator[tuple[int, dict[Site, Forcing]]]:
        """The seed and the forcings of each that lies far enough from the mean to be weighed."""
        queue: deque[tuple[int, Forcings, ForcedGenerator]] = deque()
        usual: set[Any] = set()
        for seed in range(_USUAL):
            if seed < _SEEDS or self._draws < _USUAL_DRAWS:
                rng = self._run(seed, {})[1]
                if seed < _SEEDS or not _branches(rng) <= usual:
                    queue.append((seed, {}, rng))
                usual |= _branches(rng)
        seen, left = set(usual), max(self._trials * _SHARE, _USUAL * _SEEDS)
        while queue:
            seed, base, reached = queue.popleft()
            is_first = seed < _SEEDS and not base
            sites = [x for x in reached.counts if is_first or _is_open(x, reached, usual)]
            for forcings in _further(base, sites, reached):
                if (left := left - 1) < 0:
                    return
                effect, rng = self._run(seed, forcings)
                if effect >= self._least_effect:
                    each = {site: forcings.get(site, forcings.get(None)) for site in rng.counts}
                    yield seed, {site: x for site, x in each.items() if x}
                if None not in forcings and not _branches(rng) <= seen:
                    seen |= _branches(rng)
                    queue.append((seed, forcings, rng))

    def weighed(self, seed: int, forcings: dict[Site, Forcing]) -> Shortfall | None:
        if not self._is_new("all", forcings):
            return None
        needed = {
            site: x._replace(last=min(x.last, self._counts[site])) for site, x in forcings.items()
        }
        ways = 1.0
        for site in list(needed):
            ways *= self._narrow(seed, needed, site)
        count = sum(x.last - x.first for x in needed.values())
        # Many draws that only just suffice are a slope, which the run's own error allows for.
        if not count or (count > _FEW and self._run(seed, needed)[0] < _HITS * self._least_effect):
            return None
        found = [self._each_far_out(seed, needed, ways)] if self._is_new("each", needed) else []
        spared = self._run(seed, forcings)[1].rough - needed.keys()  # which saves loading SciPy
        forcings = {site: x for site, x in forcings.items() if site not in spared}
        movable = sum(self._counts[site] for site, x in forcings.items() if x.where in _TAILS)
        if movable > 1:
            found.append(self._shifted_together(seed, forcings))
        # Either way may miss most of the outcome, and neither overstates it much.
        return max(filter(None, found), key=lambda x: x.shift, default=None)

    def _is_new(self, way: str, forcings: dict[Site, Forcing]) -> bool:
        kind = way, frozenset((site, x.where, x.first, x.last) for site, x in forcings.items())
        is_new = kind not in self._weighed
        self._weighed.add(kind)
        return is_new

    def _each_far_out(
        self, seed: int, forcings: dict[Site, Forcing], ways: float
    ) -> Shortfall | None:
        """For an outcome that needs every one of these draws to pass a test of its own."""
        forcings = {site: x._replace(level=RAREST) for site, x in forcings.items()}
        for site in forcings:
            self._relax(seed, forcings, site)
        effect, rng = self._run(seed, forcings)
        chance = ways * rng.chance
        if chance * effect <= _excusable(0) or chance * self._trials > _HITS * _REPEATS:
            return None
        return self._shortfall(seed, forcings, ways, range(seed, seed + _REPEATS))

    def _shifted_together(self, seed: int, forcings: dict[Site, Forcing]) -> Shortfall | None:
        """For one that any of the draws may help towards, as in a sum: by importance sampling."""

        def shifted(shift: float) -> dict[Site, Forcing]:
            return {
                site: x._replace(shift=shift) if x.where in _TAILS else x._replace(level=RAREST)
                for site, x in forcings.items()
            }

        low, high = 0.01, 8.0
        while high > 1.05 * low:
            middle = math.sqrt(low * high)
            is_enough = self._run(seed, shifted(middle))[0] >= self._least_effect
            low, high = (low, middle) if is_enough else (middle, high)
        forcings = shifted(high)
        for site in list(forcings):
            others = {other: x for other, x in forcings.items() if other != site}
            if others and self._run(seed, others)[0] >= self._least_effect:
                forcings = others
        effect, rng = self._run(seed, forcings)
        if effect * rng.chance < 1e-4:  # one weight may be that far below their mean
            return None
        # The shift was fitted to this seed, whose own weight would bias the mean.
        return self._shortfall(seed, forcings, 1.0, range(_USUAL, _USUAL + _REPEATS))

    def _shortfall(
        self, seed: int, forcings: dict[Site, Forcing], ways: float, seeds: range
    ) -> Shortfall | None:
        """From several seeds, since the other draws may decide whether there is an effect."""
        runs = [self._run(other, forcings) for other in seeds]
        effects, chances = np.transpose([(effect, rng.chance) for effect, rng in runs])
        chances *= ways * (effects >= self._least_effect) / _REPEATS
        hits, shift = self._trials * chances.sum(), chances @ effects
        if not (hits < _HITS and shift > _excusable(hits)):
            return None
        return Shortfall(
            1.5 * _HITS * self._trials / hits,
            f"{self._place(seed, forcings)}: an outcome with a chance of about "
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

        @functools.cache
        def harm(forcing: Forcing) -> float:
            effect, rng = self._run(seed, {**forcings, site: forcing})
            return math.log(effect) + rng.log_chance if effect >= self._least_effect else -math.inf

        if isinstance(forcings[site].where, str):
            worst = max((forcings[site]._replace(level=x) for x in _LEVELS), key=harm)
            for step in (_LEVELS[0] / _LEVELS[1]) ** (0.5 ** np.arange(1, 9)):
                level = min((worst.level or RAREST) * step, 0.5)
                worst = max(worst, worst._replace(level=level), key=harm)
            forcings[site] = worst

    def _place(self, seed: int, forcings: dict[Site, Forcing]) -> str:
        """The line at which the forced trial leaves the usual one's path, or else of the draw."""
        site = list(forcings)[-1]
        without: Forcings = {other: x for other, x in forcings.items() if other != site}
        files = {code.co_filename for each in forcings for code, _ in each}
        forced, usual = (self._path(seed, x, files) for x in (forcings, {**without, None: None}))
        fork = next(
            (i for i, pair in enumerate(zip(forced, usual, strict=False)) if len({*pair}) > 1), 0
        )
        code, offset = forced[fork - 1] if fork else site[0]
        line = next(line for start, end, line in code.co_lines() if start <= offset < end)
        text = linecache.getline(code.co_filename, line or 0).strip()
        return f"{code.co_filename}, line {line}" + f" (`{text}`)" * bool(text)

    def _path(self, seed: int, forcings: Any, files: set[str]) -> list[Instruction]:
        """The instructions that one trial carries out, in the files of the user's draws."""
        path: list[Instruction] = []

        def note(frame: FrameType, event: str, _: Any) -> Any:
            if frame.f_code.co_filename not in files or len(path) > _MOST_DRAWS:
                return None
            if not frame.f_builtins:  # a named tuple's constructor, whose file is also "<string>"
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


def _branches(rng: ForcedGenerator) -> set[Any]:
    """The sites that a trial drew at, and the outcomes of its tests of their draws."""
    return {*rng.counts, *((site, *x) for site, tests in rng.tests.items() for x in tests.outcomes)}


def _is_open(site: Site, rng: ForcedGenerator, usual: set[Any]) -> bool:
    """Unless the usual trials show every test of its draws going both ways."""
    outcomes = rng.tests[site].outcomes
    return not outcomes or any((site, test, not x) not in usual for test, x in outcomes)


def _further(base: Forcings, sites: list[Site], rng: ForcedGenerator) -> Iterator[Forcings]:
    """The ways to force one more of those sites, and then all of the rest at once."""
    sites = [site for site in sites if site not in base]
    for site in sites:
        places: list[Any] = [*_TAILS, "middle", *rng.tests[site].windows()]
        for where in places:
            yield {**base, site: Forcing(where)}
            if 1 < rng.counts[site] <= _FEW:  # as in `u, v = rng.random(2)`, each has its own role
                for i in range(rng.counts[site]):
                    yield {**base, site: Forcing(where, first=i, last=i + 1)}
    if len(sites) > 1:
        yield from ({**base, None: Forcing(where)} for where in (*_TAILS, "middle"))
    if len(sites) > 1 and not base:  # as for a load and a strength
        for tail, opposite in (_TAILS, _TAILS[::-1]):
            yield from ({site: Forcing(opposite), None: Forcing(tail)} for site in sites)


def _excusable(hits: float) -> float:
    """The shift, in errors, that a run which expects so many hits has likely allowed for."""
    return 0.5 + 1.5 * math.sqrt(hits)
