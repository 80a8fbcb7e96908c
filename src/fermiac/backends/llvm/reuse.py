"""Chooses the vectors that are computed in place of one that is no longer needed.

That spares the cache a buffer, and a loop the copy of its new state over the old. The choice only
affects speed, since the emitter copies whatever it may not overwrite.
"""

from collections import defaultdict
from collections.abc import Mapping

from fermiac.backends.llvm.schedule import LOOPS, Schedule, overwritten
from fermiac.graph.nodes import ELEMENTWISE


def donors(schedule: Schedule, homes: Mapping[int, int]) -> dict[int, int]:
    """For some vectors, the value whose buffer each takes.

    `homes[output]` is the input that an output will be copied over.
    """
    graph, steps = schedule.graph, schedule.steps
    free = _freed_by_stage(schedule)
    bound_for = {_first_in_buffer(schedule, output, {}): home for output, home in homes.items()}
    chosen: dict[int, int] = {}
    idle_state: list[int] = []
    for stage, freed in zip(schedule.stages, free, strict=True):
        scratch = []
        for value in freed:
            first = _first_in_buffer(schedule, value, chosen)
            if first in homes.values():
                idle_state.append(value)
            elif stage.length and first in steps and steps[first].op != "literal":
                scratch.append(value)
        for value in stage.values if stage.length else ():
            is_vector = len(steps[value].shape) == 1
            if not is_vector or value not in schedule.stored or schedule.accumulates(value):
                continue
            home = bound_for.get(value)
            at_home = [x for x in idle_state if _first_in_buffer(schedule, x, chosen) == home]
            for donor in (*at_home, *scratch):
                if graph.type_of(donor) == graph.type_of(value):
                    chosen[value] = donor
                    (idle_state if donor in at_home else scratch).remove(donor)
                    break
    return chosen


def _first_in_buffer(schedule: Schedule, value: int, donors: Mapping[int, int]) -> int:
    """The start of the line of values that overwrite one another, ending with this one."""
    while step := schedule.steps.get(value):
        if step.op == "result" and (loop := schedule.steps[step.args[0]]).op in LOOPS:
            value = loop.args[1 + step.attrs[0]]
        elif step.op not in LOOPS and overwritten(step):
            value = step.args[0]
        elif value in donors:
            value = donors[value]
        else:
            break
    return value


def _freed_by_stage(schedule: Schedule) -> list[list[int]]:
    """The vectors that each stage is the first to be free to overwrite, entry by entry."""
    made, free_from = {}, defaultdict[int, int](int)
    never = len(schedule.stages)
    for index, stage in enumerate(schedule.stages):
        for value in stage.values:
            made[value], step = index, schedule.steps[value]
            for position, arg in enumerate(step.args):
                by_entry = step.op in ELEMENTWISE or step.op == "reduce" or position > 0
                by_entry &= schedule.graph.type_of(arg).shape == (stage.length,)
                base = schedule.base(arg)
                by_entry &= base == arg and made.get(arg) != index
                first = never if position in overwritten(step) else index + (not by_entry)
                free_from[base] = max(free_from[base], first)
    free_from.update({schedule.base(output): never for output in schedule.graph.outputs})
    freed: list[list[int]] = [[] for _ in range(never + 1)]
    for value in (*range(len(schedule.graph.inputs)), *sorted(schedule.stored & made.keys())):
        if len(schedule.graph.type_of(value).shape) == 1:
            freed[free_from[value]].append(value)
    return freed[:never]
