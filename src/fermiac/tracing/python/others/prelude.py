"""The loops of the families, written in Python so that they can be interpreted."""

from typing import Any


def repeated(times: Any, step: Any, state: Any) -> Any:
    for i in range(times):
        state = step(i, state)
    return state


def sought(read: Any, rewind: Any, passed: Any, latest: Any, k: Any) -> Any:
    """Item k of entries that are read in turn. `passed` counts those read, and those kept."""
    if k + 1 < passed[1]:
        rewind()
    while passed[1] <= k:
        latest[0], kept = read(passed[0])
        passed[0] += 1
        passed[1] += kept
    return latest[0]


def for_each(function: Any, items: Any) -> None:
    for item in items:
        function(item)


def for_each_index(function: Any, item: Any, count: Any) -> None:
    for k in range(count):
        function(item(k))
