"""Records of arrays: tuples, named tuples and dicts, nested at will. None holds nothing."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

_BRANCHES = (tuple, dict)


def leaves(tree: Any) -> list[Any]:
    return leaves_like(tree, tree)


def tree_map(function: Callable[..., Any], tree: Any, *others: Any) -> Any:
    """The record of `function(leaf, *other leaves)`, for records of one structure."""
    if isinstance(tree, dict):
        return {k: tree_map(function, part, *(o[k] for o in others)) for k, part in tree.items()}
    if isinstance(tree, tuple):
        parts = [tree_map(function, *group) for group in zip(tree, *others, strict=True)]
        return type(tree)(*parts) if hasattr(tree, "_fields") else tuple(parts)
    return None if tree is None else function(tree, *others)


def refill(tree: Any, values: Iterable[Any]) -> Any:
    """A record like `tree`, with other leaves."""
    return _filled(tree, iter(values))


def _filled(tree: Any, values: Iterator[Any]) -> Any:
    if isinstance(tree, tuple):
        return tuple.__new__(type(tree), [_filled(part, values) for part in tree])
    if isinstance(tree, dict):
        return {key: _filled(part, values) for key, part in tree.items()}
    return None if tree is None else next(values)


def leaves_like(tree: Any, other: Any) -> list[Any]:
    """The leaves of `other`, which must have the structure of `tree`, in that one's order."""
    found: list[Any] = []
    _gather(tree, other, found)
    return found


def _gather(tree: Any, other: Any, found: list[Any]) -> None:
    if isinstance(tree, tuple):
        for part, others in zip(tree, other, strict=True):
            if isinstance(part, _BRANCHES):
                _gather(part, others, found)
            elif part is not None:  # every launch comes here, so a leaf is spared a call
                found.append(others)
    elif isinstance(tree, dict):
        for key, part in tree.items():
            _gather(part, other[key], found)
    elif tree is not None:
        found.append(other)
